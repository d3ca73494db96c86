//! The safetensors format.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use safetensors::{Dtype, SafeTensors};

use super::file::{self, malformed};
use crate::error::bail;
use crate::{DType, Result, Tensor};

const TYPES: [(DType, Dtype); 19] = [
    (DType::F64, Dtype::F64),
    (DType::F32, Dtype::F32),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::I64, Dtype::I64),
    (DType::I32, Dtype::I32),
    (DType::I16, Dtype::I16),
    (DType::I8, Dtype::I8),
    (DType::U64, Dtype::U64),
    (DType::U32, Dtype::U32),
    (DType::U16, Dtype::U16),
    (DType::U8, Dtype::U8),
    (DType::Bool, Dtype::BOOL),
    (DType::F8E4M3FN, Dtype::F8_E4M3),
    (DType::F8E4M3FNUZ, Dtype::F8_E4M3FNUZ),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F8E5M2FNUZ, Dtype::F8_E5M2FNUZ),
    (DType::F8E8M0, Dtype::F8_E8M0),
    (DType::Complex64, Dtype::C64),
];

/// The contents of a safetensors file.
#[derive(Clone, Debug, Default)]
pub struct Safetensors {
    /// The tensors, by name.
    pub tensors: BTreeMap<String, Tensor>,
    /// Free text, by key.
    pub metadata: BTreeMap<String, String>,
}

/// Opens a safetensors file. The tensors point into it, so nothing is read until it is used; the file may be
/// replaced or deleted meanwhile, but not changed in place.
pub fn load_safetensors(path: impl AsRef<Path>) -> Result<Safetensors> {
    file::load(path.as_ref(), |bytes| {
        let (_, header) = SafeTensors::read_metadata(bytes.as_ref()).map_err(malformed)?;
        let data = bytes.as_ref().len() - header.data_len();
        let mut tensors = BTreeMap::new();
        for (name, info) in header.tensors() {
            let Some(&(dtype, _)) = TYPES.iter().find(|(_, theirs)| *theirs == info.dtype) else {
                bail!(Unsupported, "{name:?} has the packed type {}", info.dtype);
            };
            let Some(own) = bytes.slice(data + info.data_offsets.0..data + info.data_offsets.1) else {
                bail!(Format, "{name:?} lies outside the file");
            };
            crate::limits::check_tensor(&crate::TensorType::new(dtype, &info.shape))
                .map_err(|error| error.at(format!("{name:?}")))?;
            tensors.insert(name, Tensor::from_shared(own, dtype, &info.shape)?);
        }
        Ok(Safetensors { tensors, metadata: header.metadata().clone().into_iter().flatten().collect() })
    })
}

/// Writes a safetensors file.
pub fn save_safetensors(path: impl AsRef<Path>, contents: &Safetensors) -> Result<()> {
    let mut entries = Vec::new();
    for (name, tensor) in &contents.tensors {
        let Some(&(_, dtype)) = TYPES.iter().find(|(ours, _)| *ours == tensor.dtype()) else {
            bail!(DType, "{name:?} has the type {}, which cannot be saved as safetensors", tensor.dtype());
        };
        if name == "__metadata__" {
            bail!(Argument, "safetensors reserves the name {name:?}");
        }
        entries.push((name, Entry { dtype, shape: tensor.shape(), bytes: tensor.to_bytes()? }));
    }
    let metadata = (!contents.metadata.is_empty()).then(|| contents.metadata.clone().into_iter().collect());
    let bytes = safetensors::serialize(entries, metadata).map_err(malformed)?;
    file::save(path.as_ref(), |writer| writer.write_all(&bytes))
}

struct Entry<'a> {
    dtype: Dtype,
    shape: &'a [usize],
    bytes: Vec<u8>,
}

impl safetensors::View for Entry<'_> {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.bytes)
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}
