//! Dense tensors to and from `TensorProto`.

use tensor_core::internal::{ConstantExt, SharedBytes, StoredBytes, TensorExt};
use tensor_core::{Constant, DType, Tensor, TensorType, limits};

use super::Weights;
use super::dtype::{code_of, dtype_of};
use super::outline::{DOUBLE_DATA, FLOAT_DATA, Field, LARGE, RAW_DATA, reserve};
use super::weights::{blame, external_location};
use crate::error::ensure;
use crate::proto::TensorProto;
use crate::{Error, Result};

/// From this size an embedding table in external data is read row by row. A run needs few of a language model's rows,
/// and the rest can outweigh its other weights. A smaller table is not worth depending on the file for.
const LARGE_TABLE: u64 = 16 << 20;

/// A stored shape, and its number of elements.
pub(super) fn shape_of(dims: &[i64]) -> Result<(Vec<usize>, usize)> {
    let sizes = || {
        let shape: Vec<usize> = dims.iter().map(|&size| size.try_into().ok()).collect::<Option<_>>()?;
        let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))?;
        isize::try_from(count).is_ok().then_some((shape, count))
    };
    sizes().ok_or_else(|| Error::Format(format!("{dims:?} is not a valid shape")))
}

/// The bytes that a tensor takes as `raw_data`.
pub(super) fn stored_size(proto: &TensorProto) -> Result<u64> {
    let (dtype, (_, count)) = (dtype_of(proto.data_type().into())?, shape_of(&proto.dims)?);
    Ok((count as u128 * dtype.bits() as u128).div_ceil(8).try_into().unwrap_or(u64::MAX))
}

// Eight codes of `bits` bits fill `bits` bytes. Working in such groups needs no count of all the bits, which may not fit
// a 32-bit `usize`.

/// Spreads a stream of `bits`-wide codes, lowest bits first, to one a byte.
fn unpack(packed: &[u8], bits: usize, codes: &mut [u8]) {
    for (bytes, codes) in packed.chunks(bits).zip(codes.chunks_mut(8)) {
        let group = bytes.iter().rev().fold(0, |group, &byte| group << 8 | u64::from(byte));
        for (index, code) in codes.iter_mut().enumerate() {
            *code = (group >> (index * bits)) as u8 & ((1 << bits) - 1);
        }
    }
}

fn pack(codes: &[u8], bits: usize) -> Vec<u8> {
    let bytes_of = |codes: &[u8]| {
        let group = codes.iter().rev().fold(0, |group, &code| group << bits | u64::from(code & ((1 << bits) - 1)));
        group.to_le_bytes().into_iter().take((codes.len() * bits).div_ceil(8))
    };
    codes.chunks(8).flat_map(bytes_of).collect()
}

/// What `raw_data` would hold for a tensor that uses the field for its type.
fn typed_field(proto: &TensorProto, dtype: DType) -> Result<StoredBytes> {
    let size = dtype.size();
    let bytes = match dtype {
        DType::F32 | DType::Complex64 => low_bytes(&proto.float_data, 4, f32::to_le_bytes),
        DType::F64 | DType::Complex128 => low_bytes(&proto.double_data, 8, f64::to_le_bytes),
        DType::I64 => low_bytes(&proto.int64_data, size, i64::to_le_bytes),
        DType::U32 | DType::U64 => low_bytes(&proto.uint64_data, size, u64::to_le_bytes),
        DType::Bool => low_bytes(&proto.int32_data, size, |x| [u8::from(x != 0)]),
        _ if dtype.bits() == 6 => low_bytes(&proto.int32_data, size, i32::to_le_bytes).map(|codes| pack(&codes, 6)),
        // Each entry is the bit pattern of one element, or one byte of packed ones.
        _ => low_bytes(&proto.int32_data, size, i32::to_le_bytes),
    };
    Ok(SharedBytes::new(bytes?).into())
}

/// The first `size` bytes of each entry.
fn low_bytes<T: Copy, const N: usize>(entries: &[T], size: usize, bytes_of: impl Fn(T) -> [u8; N]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reserve(&mut bytes, entries.len() * size)?;
    entries.iter().for_each(|&entry| bytes.extend_from_slice(&bytes_of(entry)[..size]));
    Ok(bytes)
}

/// Where the elements of a tensor of numbers are.
enum Elements {
    /// In the form of `raw_data`.
    Raw(StoredBytes),
    /// In a list of varints, or in the field of another type.
    Encoded(Field),
}

impl Elements {
    fn into_raw(self, dtype: DType) -> Result<StoredBytes> {
        match self {
            Self::Raw(bytes) => Ok(bytes),
            Self::Encoded(field) => {
                let mut decoded = TensorProto::default();
                field.read_into(&mut decoded).and_then(|()| typed_field(&decoded, dtype))
            }
        }
    }
}

impl Weights {
    /// A stored tensor, checked but not yet read.
    pub fn constant(&mut self, proto: &TensorProto) -> Result<Constant> {
        self.decode(proto).map_err(blame(proto))
    }

    /// As [`Weights::constant`]. It also counts elements that are varints, for which it must read them.
    #[cfg(feature = "toolkit")]
    pub fn counted_constant(&mut self, proto: &TensorProto) -> Result<Constant> {
        let constant = self.constant(proto)?;
        if self.unread_size(proto) > 0 && matches!(self.elements(proto, constant.ty().dtype)?, Elements::Encoded(_)) {
            constant.load()?;
        }
        Ok(constant)
    }

    /// The elements as `raw_data` holds them, wherever they are stored. Strings have no such form.
    pub fn raw(&self, proto: &TensorProto) -> Result<StoredBytes> {
        let raw = |dtype| self.elements(proto, dtype)?.into_raw(dtype);
        dtype_of(proto.data_type().into()).and_then(raw).map_err(blame(proto))
    }

    fn elements(&self, proto: &TensorProto, dtype: DType) -> Result<Elements> {
        if let Some(bytes) = self.external_bytes(proto)? {
            return Ok(Elements::Raw(if bytes.size() < LARGE { bytes.read()?.into() } else { bytes }));
        }
        if let Some(raw) = proto.raw_data.as_ref().filter(|raw| !raw.is_empty()) {
            return Ok(Elements::Raw(SharedBytes::new(raw.clone()).into()));
        }
        let Some(field) = self.unread.field_of(proto)? else {
            return typed_field(proto, dtype).map(Elements::Raw);
        };
        Ok(match (field.number, dtype) {
            (RAW_DATA, _)
            | (FLOAT_DATA, DType::F32 | DType::Complex64)
            | (DOUBLE_DATA, DType::F64 | DType::Complex128) => Elements::Raw(field.bytes.clone()),
            _ => Elements::Encoded(field.clone()),
        })
    }

    fn decode(&self, proto: &TensorProto) -> Result<Constant> {
        ensure!(proto.segment.is_none(), Unsupported, "tensors stored in segments are not supported");
        let (dtype, (shape, _)) = (dtype_of(proto.data_type().into())?, shape_of(&proto.dims)?);
        limits::check_tensor(&TensorType::new(dtype, &shape))?;
        if dtype == DType::String {
            let strings = proto.string_data.iter().map(|bytes| str::from_utf8(bytes).map(String::from));
            let strings = strings.collect::<Result<_, _>>().map_err(|cause| Error::Format(cause.to_string()))?;
            return Ok(Tensor::from_strings(strings, &shape)?.into());
        }
        let size = stored_size(proto)?;
        match self.elements(proto, dtype)? {
            Elements::Raw(bytes) if size >= LARGE_TABLE && dtype.bits() >= 8 && external_location(proto).is_some() => {
                check_size(&bytes, size, dtype, &shape)?;
                Constant::from_stored_rows(bytes, dtype, &shape)
            }
            Elements::Raw(bytes) => constant_of(bytes, size, dtype, &shape),
            Elements::Encoded(field) => {
                let place = format!("tensor {:?}", proto.name());
                let encoded = Some((field.bytes.clone(), field.number));
                Ok(Constant::from_loader(dtype, &shape.clone(), encoded, move || {
                    let bytes = Elements::Encoded(field.clone()).into_raw(dtype);
                    let load = |bytes| constant_of(bytes, size, dtype, &shape)?.load();
                    bytes.and_then(load).map_err(|error| error.at(place.as_str()))
                }))
            }
        }
    }
}

fn check_size(bytes: &StoredBytes, size: u64, dtype: DType, shape: &[usize]) -> Result<()> {
    let found = bytes.size();
    ensure!(found == size, Format, "{dtype}{shape:?} needs {size} bytes of data, but has {found}");
    Ok(())
}

/// The tensor whose `raw_data` is `bytes`, of which there should be `size`.
fn constant_of(bytes: StoredBytes, size: u64, dtype: DType, shape: &[usize]) -> Result<Constant> {
    check_size(&bytes, size, dtype, shape)?;
    if dtype.bits() >= 8 {
        return Constant::from_stored(bytes, dtype, shape);
    }
    let own_shape = shape.to_vec();
    Ok(Constant::from_loader(dtype, shape, Some((bytes.clone(), RAW_DATA)), move || {
        Tensor::read_by(dtype, &own_shape, |codes| {
            bytes.read().map(|packed| unpack(packed.as_ref(), dtype.bits(), codes))
        })
    }))
}

impl TensorProto {
    /// The tensor that this message holds itself, not in an external file.
    pub fn to_tensor(&self) -> Result<Tensor> {
        Weights::default().constant(self)?.load()
    }

    /// The message for a tensor.
    pub fn from_tensor(name: &str, tensor: &Tensor) -> Result<Self> {
        let dtype = tensor.dtype();
        let mut proto = Self {
            name: Some(name.into()),
            data_type: Some(code_of(dtype)?),
            dims: tensor.shape().iter().map(|&size| size as i64).collect(),
            ..Self::default()
        };
        match dtype.bits() {
            0 => proto.string_data = tensor.to_strings()?.into_iter().map(Into::into).collect(),
            bits @ 1..8 => proto.raw_data = Some(pack(&tensor.to_bytes()?, bits).into()),
            _ => proto.raw_data = Some(tensor.to_bytes()?.into()),
        }
        Ok(proto)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_codes_fill_bytes_from_the_low_bits() {
        let cases: [(usize, &[u8], &[u8]); 3] = [
            (4, &[1, 2, 15], &[0x21, 0x0f]),
            (2, &[0, 1, 2, 3, 1, 0, 0, 2, 3], &[0b1110_0100, 0b1000_0001, 0b11]),
            (6, &[1, 0b11_1110, 0b11_0001, 3, 63], &[0b1000_0001, 0b0001_1111, 0b0000_1111, 63]),
        ];
        for (bits, codes, packed) in cases {
            assert_eq!(pack(codes, bits), packed);
            let mut unpacked = vec![0; codes.len()];
            unpack(packed, bits, &mut unpacked);
            assert_eq!(unpacked, codes);
        }
    }

    #[test]
    fn a_tensor_may_have_more_bits_than_a_usize_counts() {
        let count = isize::MAX as i64 / 4;
        let floats = TensorProto { data_type: Some(1), dims: vec![count], ..TensorProto::default() };
        assert_eq!(stored_size(&floats).unwrap(), count as u64 * 4);
    }
}
