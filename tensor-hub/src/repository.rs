//! Fetches files from the Hugging Face Hub, or from the mirror in `HF_ENDPOINT`, into a cache under `HF_HOME`.

use std::path::{Component, Path, PathBuf};
use std::{env, fmt, fs};

use tensor_core::internal::{bail, ensure};
use tensor_onnx::ModelFile;
use url::Url;

use crate::download::{Download, home, under};
use crate::{Error, Result};

/// One revision of a model repository on the Hugging Face Hub.
pub struct Repository {
    name: String,
    revision: String,
    token: Option<String>,
    folder: PathBuf,
}

/// Splits `owner/repo/file` into the repository and the file's path within it.
pub fn split(address: &str) -> Result<(&str, &str)> {
    let Some((slash, _)) = address.match_indices('/').nth(1) else {
        bail!(Argument, "hf:{address} is not of the form hf:owner/repo/file");
    };
    check_parts(address)?;
    Ok((&address[..slash], &address[slash + 1..]))
}

/// Makes sure that a name cannot lead out of the cache.
fn check_parts(name: &str) -> Result<()> {
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && !part.contains(['\\', ':']);
    ensure!(name.split('/').all(is_plain), Argument, "{name:?} is not a valid name on the Hub");
    Ok(())
}

/// The repository path of a data file that the model `file` names.
fn beside(file: &str, location: &str) -> Result<String> {
    let mut parts: Vec<&str> = file.split('/').collect();
    parts.pop();
    for component in Path::new(location).components() {
        match component {
            Component::CurDir => {}
            Component::Normal(part) => parts.extend(part.to_str()),
            _ => bail!(Format, "the external data {location:?} lies outside the model's folder"),
        }
    }
    Ok(parts.join("/"))
}

impl Repository {
    /// `name` is `owner/repo`. The default token is `HF_TOKEN`, or else the one that `hf auth login` stored.
    pub fn new(name: &str, revision: &str, token: Option<&str>) -> Result<Self> {
        [name, revision].into_iter().try_for_each(check_parts)?;
        let home = home("HF_HOME", ".cache/huggingface")?;
        let token = token.map(String::from).or_else(|| env::var("HF_TOKEN").ok());
        let token =
            token.or_else(|| fs::read_to_string(home.join("token")).ok()).filter(|token| !token.trim().is_empty());
        let folder = home.join("tensor").join(name).join(revision.replace('/', "%2F"));
        Ok(Self { name: name.into(), revision: revision.into(), token, folder })
    }

    /// The local path of a file. One that is cached needs no network.
    pub fn file(&self, file: &str) -> Result<PathBuf> {
        check_parts(file)?;
        let path = self.folder.join(file);
        if !path.is_file() {
            self.download(file, &path)
                .map_err(|error| error.at(format!("cannot fetch {file} of {} at {}", self.name, self.revision)))?;
        }
        Ok(path)
    }

    /// The local path of an ONNX model, with its external data beside it.
    pub fn model(&self, file: &str) -> Result<PathBuf> {
        let model = self.file(file)?;
        for location in ModelFile::open(&model)?.external_files() {
            self.file(&beside(file, &location)?)?;
        }
        Ok(model)
    }

    fn download(&self, file: &str, path: &Path) -> Result<()> {
        let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let invalid = |cause| Error::Argument(format!("HF_ENDPOINT, {endpoint:?}, is not a web address: {cause}"));
        let parts = self.name.split('/').chain(["resolve", &self.revision]).chain(file.split('/'));
        let url = under(&Url::parse(&endpoint).map_err(invalid)?, parts)?;
        Download::new(&url, self.token.as_deref(), u64::MAX, path)?.keep()
    }
}

/// It leaves out the token.
impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Repository({} at {})", self.name, self.revision)
    }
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
