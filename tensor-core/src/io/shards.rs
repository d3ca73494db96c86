//! Safetensors in several files, called *shards*, with a JSON index that says which holds each tensor.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::archive::Contents;
use super::draft::{Draft, Renamed};
use super::file::{self, malformed};
use super::safetensors::{self, Safetensors};
use crate::error::{bail, ensure};
use crate::storage::StoredBytes;
use crate::tensor::construct::byte_count;
use crate::{Result, Tensor};

/// How the name of an index ends.
const SUFFIX: &str = ".safetensors.index.json";

/// No header of a safetensors file is longer, and an index says less of each tensor.
const MAX_INDEX_BYTES: u64 = 100_000_000;

pub(super) fn is_index(path: &Path) -> bool {
    path.to_string_lossy().ends_with(".index.json")
}

/// The names of the tensors in each shard.
fn parse(index: &StoredBytes) -> Result<BTreeMap<String, Vec<String>>> {
    ensure!(index.size() <= MAX_INDEX_BYTES, Format, "the index is over the limit of {MAX_INDEX_BYTES} bytes");
    let index: Value = serde_json::from_slice(index.read()?.as_ref()).map_err(malformed)?;
    let Some(places) = index["weight_map"].as_object() else { bail!(Format, "the index has no \"weight_map\"") };
    let mut shards = BTreeMap::<String, Vec<String>>::new();
    for (name, shard) in places {
        // Any other path would let a downloaded index read files that are not the model's.
        let is_beside = |shard: &&str| Path::new(shard).file_name() == Some(OsStr::new(shard));
        let Some(shard) = shard.as_str().filter(is_beside) else {
            bail!(Format, "the index puts {name:?} in {shard}, which is not the name of a file beside it");
        };
        shards.entry(shard.into()).or_default().push(name.clone());
    }
    Ok(shards)
}

/// The entries that the index at `path` lists, and the free text of all its shards.
pub(super) fn list(path: &Path) -> Result<Contents> {
    let mut contents = Contents::default();
    for (shard, names) in file::open(path, parse)? {
        let mut own = file::open(&path.with_file_name(&shard), safetensors::list)?;
        for name in names {
            let Some(entry) = own.entries.remove(&name) else {
                bail!(Format, "{}: the index puts {name:?} in {shard}, which does not have it", path.display());
            };
            contents.entries.insert(name, entry);
        }
        contents.metadata.append(&mut own.metadata);
    }
    Ok(contents)
}

/// Writes the tensors as shards of at most `shard_bytes` each, and their index, as transformers does. A larger tensor has
/// a shard to itself.
///
/// For an `index` named `model.safetensors.index.json` the shards are `model-00001-of-00003.safetensors` and so on. No
/// file is replaced until all have been written. Shards of an earlier save that have other names are left.
pub fn save_sharded_safetensors(index: impl AsRef<Path>, contents: &Safetensors, shard_bytes: u64) -> Result<()> {
    let index = index.as_ref();
    let Some(stem) = index.file_name().and_then(OsStr::to_str).and_then(|name| name.strip_suffix(SUFFIX)) else {
        bail!(Argument, "the name of an index must end in {SUFFIX}, but is {}", index.display());
    };
    let (mut shards, mut held, mut total) = (Vec::<BTreeMap<String, Tensor>>::new(), 0u64, 0u64);
    for (name, tensor) in &contents.tensors {
        let bytes = byte_count(tensor.dtype(), tensor.shape())? as u64;
        (held, total) = (held.saturating_add(bytes), total.saturating_add(bytes));
        match shards.last_mut() {
            Some(shard) if held <= shard_bytes => drop(shard.insert(name.clone(), tensor.clone())),
            _ => {
                shards.push([(name.clone(), tensor.clone())].into());
                held = bytes;
            }
        }
    }

    let (count, mut drafts, mut places) = (shards.len(), Vec::new(), BTreeMap::new());
    for (tensors, number) in shards.into_iter().zip(1..) {
        let file = format!("{stem}-{number:05}-of-{count:05}.safetensors");
        places.extend(tensors.keys().map(|name| (name.clone(), file.clone())));
        let shard = Safetensors { tensors, metadata: contents.metadata.clone() };
        drafts.push(safetensors::draft(&index.with_file_name(file), &shard)?);
    }
    let listing = json!({"metadata": {"total_size": total}, "weight_map": places});
    drafts.push(Draft::write(index, &[], |writer| writeln!(writer, "{listing:#}"))?);
    let renamed: Vec<Renamed> = drafts.into_iter().map(Draft::rename).collect::<Result<_>>()?;
    renamed.into_iter().try_for_each(Renamed::sync)
}
