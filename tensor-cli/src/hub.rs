//! Fetches `hf:owner/repo/file` models from the Hugging Face Hub into its usual cache.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hf_hub::api::sync::ApiBuilder;
use hf_hub::{Repo, RepoType};

/// Splits `owner/repo/file` into the repository and the file's path within it.
fn split(address: &str) -> Result<(&str, &str)> {
    let Some((slash, _)) = address.match_indices('/').nth(1) else {
        bail!("hf:{address} is not of the form hf:owner/repo/file");
    };
    ensure!(
        address.split('/').all(|part| !matches!(part, "" | "." | "..")),
        "hf:{address} has an empty or dotted part"
    );
    Ok((&address[..slash], &address[slash + 1..]))
}

/// The repository path of a data file that the model `file` names.
fn beside(file: &str, location: &str) -> Result<String> {
    let mut parts: Vec<&str> = file.split('/').collect();
    parts.pop();
    for component in Path::new(location).components() {
        match component {
            Component::CurDir => {}
            Component::Normal(part) => parts.extend(part.to_str()),
            _ => bail!("the external data {location:?} lies outside the model's folder"),
        }
    }
    Ok(parts.join("/"))
}

/// The local path of a model, with its external data beside it. Cached files need no network.
pub fn fetch(address: &str, revision: &str, token: Option<&str>) -> Result<PathBuf> {
    let (repo, file) = split(address)?;
    let mut api = ApiBuilder::from_env();
    if let Some(token) = token {
        api = api.with_token(Some(token.into()));
    }
    let files = api.build()?.repo(Repo::with_revision(repo.into(), RepoType::Model, revision.into()));
    let get = |file: &str| files.get(file).with_context(|| format!("cannot fetch {file} of {repo} at {revision}"));
    let model = get(file)?;
    for location in tensor_onnx::ModelFile::open(&model)?.external_files() {
        get(&beside(file, &location)?)?;
    }
    Ok(model)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_splits_after_the_repository() {
        assert_eq!(split("me/net/onnx/model.onnx").unwrap(), ("me/net", "onnx/model.onnx"));
        for bad in ["me/net", "me/net/", "me//model.onnx", "me/net/../model.onnx"] {
            assert!(split(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn external_data_stays_in_the_models_folder() {
        assert_eq!(beside("onnx/model.onnx", "./data/w.bin").unwrap(), "onnx/data/w.bin");
        assert_eq!(beside("model.onnx", "w.bin").unwrap(), "w.bin");
        assert!(beside("onnx/model.onnx", "../w.bin").is_err());
        assert!(beside("onnx/model.onnx", "/w.bin").is_err());
    }
}
