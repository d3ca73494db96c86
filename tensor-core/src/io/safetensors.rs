//! The safetensors format: the length of a JSON header, that header, and the elements of each tensor in turn.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::archive::{Archive, Contents};
use super::draft::Draft;
use super::file::{self, malformed};
use super::shards::is_index;
use crate::error::{bail, ensure};
use crate::storage::StoredBytes;
use crate::{DType, Error, Result, Tensor, TensorType};

const TYPES: [(DType, &str); 19] = [
    (DType::F64, "F64"),
    (DType::F32, "F32"),
    (DType::F16, "F16"),
    (DType::BF16, "BF16"),
    (DType::I64, "I64"),
    (DType::I32, "I32"),
    (DType::I16, "I16"),
    (DType::I8, "I8"),
    (DType::U64, "U64"),
    (DType::U32, "U32"),
    (DType::U16, "U16"),
    (DType::U8, "U8"),
    (DType::Bool, "BOOL"),
    (DType::F8E4M3FN, "F8_E4M3"),
    (DType::F8E4M3FNUZ, "F8_E4M3FNUZ"),
    (DType::F8E5M2, "F8_E5M2"),
    (DType::F8E5M2FNUZ, "F8_E5M2FNUZ"),
    (DType::F8E8M0, "F8_E8M0"),
    (DType::Complex64, "C64"),
];

/// The header's entry for free text.
const METADATA: &str = "__metadata__";

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// The contents of a safetensors file.
#[derive(Clone, Debug, Default)]
pub struct Safetensors {
    /// The tensors, by name.
    pub tensors: BTreeMap<String, Tensor>,
    /// Free text, by key.
    pub metadata: BTreeMap<String, String>,
}

/// Reads a safetensors file or, for a name that ends in `.index.json`, the shards that this index lists.
///
/// A tensor of a type that [`DType`] lacks is left out, with a warning on standard error;
/// [`Archive`] gives an error for it instead, and reads only what is asked for.
pub fn load_safetensors(path: impl AsRef<Path>) -> Result<Safetensors> {
    let archive = Archive::open_safetensors(path)?;
    Ok(Safetensors { tensors: archive.read_all()?, metadata: archive.contents.metadata })
}

/// What the header says of one tensor.
struct Description {
    code: String,
    shape: Vec<usize>,
    /// Where its bytes start and end, counted from the end of the header.
    offsets: [u64; 2],
}

impl Description {
    fn parse(mut entry: Value) -> Result<Self> {
        let mut field = |name: &str| entry.get_mut(name).map(Value::take).unwrap_or_default();
        let lacks = |name: &str| Error::Format(format!("it has no valid {name}"));
        Ok(Self {
            code: serde_json::from_value(field("dtype")).map_err(|_| lacks("dtype"))?,
            shape: serde_json::from_value(field("shape")).map_err(|_| lacks("shape"))?,
            offsets: serde_json::from_value(field("data_offsets")).map_err(|_| lacks("data_offsets"))?,
        })
    }

    fn read(&self, bytes: &StoredBytes) -> Result<Tensor> {
        let Some(&(dtype, _)) = TYPES.iter().find(|(_, code)| *code == self.code) else {
            bail!(Unsupported, "the type {:?} is not an element type", self.code);
        };
        crate::limits::check_tensor(&TensorType::new(dtype, &self.shape))?;
        bytes.to_tensor(dtype, &self.shape)
    }
}

/// The header, and the bytes after it.
fn split(file: &StoredBytes) -> Result<(Map<String, Value>, StoredBytes)> {
    let cut_off = || Error::Format("this is not a safetensors file, or it is cut off".into());
    let len = u64::from_le_bytes(*file.head().first_chunk().ok_or_else(cut_off)?);
    let header = file.part(8, len).ok_or_else(cut_off)?;
    ensure!(len <= MAX_HEADER_BYTES, Format, "the header has {len} bytes, over the limit of {MAX_HEADER_BYTES}");
    let header = serde_json::from_slice(header.read()?.as_ref()).map_err(|cause| malformed(cause).at("the header"))?;
    Ok((header, file.part(8 + len, file.size() - 8 - len).ok_or_else(cut_off)?))
}

pub(super) fn list(file: &StoredBytes) -> Result<Contents> {
    let (mut header, data) = split(file)?;
    let metadata: Option<_> = serde_json::from_value(header.remove(METADATA).unwrap_or_default())
        .map_err(|cause| malformed(cause).at("the metadata"))?;
    let mut described = Vec::new();
    for (name, entry) in header {
        described.push((Description::parse(entry).map_err(|error| error.at(format!("{name:?}")))?, name));
    }
    described.sort_unstable_by_key(|(description, _)| description.offsets);

    // The tensors must fill the file exactly, so that a small file cannot ask for its bytes many times over.
    let (mut contents, mut filled) = (Contents { metadata: metadata.unwrap_or_default(), ..Contents::default() }, 0);
    for (description, name) in described {
        let [start, end] = description.offsets;
        ensure!(start == filled && end >= start, Format, "{name:?} lies from {start} to {end}, not from {filled} on");
        let Some(bytes) = data.part(start, end - start) else {
            bail!(Format, "{name:?} lies outside the file: was its download cut off?");
        };
        contents.entries.insert(name, Box::new(move || description.read(&bytes)));
        filled = end;
    }
    ensure!(filled == data.size(), Format, "the last {} bytes belong to no tensor", data.size() - filled);
    Ok(contents)
}

/// Writes a safetensors file.
pub fn save_safetensors(path: impl AsRef<Path>, contents: &Safetensors) -> Result<()> {
    let path = path.as_ref();
    ensure!(!is_index(path), Argument, "{} names an index of shards: give the size of a shard", path.display());
    draft(path, contents)?.commit()
}

pub(super) fn draft(path: &Path, contents: &Safetensors) -> Result<Draft> {
    // With the widest types first, every tensor is aligned for a reader that maps the file.
    let mut tensors = Vec::from_iter(&contents.tensors);
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size()));
    let (mut header, mut start) = (Map::new(), 0);
    for &(name, tensor) in &tensors {
        let Some(&(dtype, code)) = TYPES.iter().find(|(ours, _)| *ours == tensor.dtype()) else {
            bail!(DType, "{name:?} has the type {}, which cannot be saved as safetensors", tensor.dtype());
        };
        ensure!(name != METADATA, Argument, "safetensors reserves the name {name:?}");
        let end = start + crate::tensor::construct::byte_count(dtype, tensor.shape())? as u64;
        header.insert(name.clone(), json!({"dtype": code, "shape": tensor.shape(), "data_offsets": [start, end]}));
        start = end;
    }
    if !contents.metadata.is_empty() {
        header.insert(METADATA.into(), json!(contents.metadata));
    }
    let mut header = Value::from(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    let len = header.len() as u64;
    ensure!(
        len <= MAX_HEADER_BYTES,
        Argument,
        "the header would have {len} bytes, over the limit of {MAX_HEADER_BYTES}"
    );
    Draft::write(path, &[], |writer| {
        writer.write_all(&len.to_le_bytes())?;
        writer.write_all(&header)?;
        tensors.iter().try_for_each(|(_, tensor)| file::write_elements(tensor, writer))
    })
}
