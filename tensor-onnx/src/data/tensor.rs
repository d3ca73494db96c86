//! Dense tensors to and from `TensorProto`.

use tensor_core::storage::SharedBytes;
use tensor_core::{Constant, DType, Tensor, TensorType, limits};

use super::Weights;
use super::dtype::{code_of, dtype_of};
use crate::error::ensure;
use crate::proto::TensorProto;
use crate::{Error, Result};

/// A stored shape, and its number of elements. Even in bits, that cannot overflow.
pub(super) fn shape_of(dims: &[i64]) -> Result<(Vec<usize>, usize)> {
    let sizes = || {
        let shape: Vec<usize> = dims.iter().map(|&size| size.try_into().ok()).collect::<Option<_>>()?;
        let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))?;
        count.checked_mul(DType::Complex128.bits()).map(|_| (shape, count))
    };
    sizes().ok_or_else(|| Error::Format(format!("{dims:?} is not a valid shape")))
}

/// Spreads a stream of `bits`-wide codes, lowest bits first, to one a byte. `packed` must hold `count`.
fn unpack(packed: &[u8], bits: usize, count: usize) -> Vec<u8> {
    let code = |index: usize| {
        let (byte, shift) = (index * bits / 8, index * bits % 8);
        let pair = u16::from_le_bytes([packed[byte], packed.get(byte + 1).copied().unwrap_or(0)]);
        (pair >> shift) as u8 & ((1 << bits) - 1)
    };
    (0..count).map(code).collect()
}

fn pack(codes: &[u8], bits: usize) -> Vec<u8> {
    let mut packed = vec![0; (codes.len() * bits).div_ceil(8)];
    for (index, &code) in codes.iter().enumerate() {
        let parts = (u16::from(code & ((1 << bits) - 1)) << (index * bits % 8)).to_le_bytes();
        packed[index * bits / 8..].iter_mut().zip(parts).for_each(|(byte, part)| *byte |= part);
    }
    packed
}

/// What `raw_data` would hold for a tensor that uses the field for its type.
fn typed_field(proto: &TensorProto, dtype: DType) -> Vec<u8> {
    let size = dtype.size();
    match dtype {
        DType::F32 | DType::Complex64 => proto.float_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::F64 | DType::Complex128 => proto.double_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::I64 => proto.int64_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
        DType::U32 | DType::U64 => {
            proto.uint64_data.iter().flat_map(|x| x.to_le_bytes().into_iter().take(size)).collect()
        }
        DType::Bool => proto.int32_data.iter().map(|&x| u8::from(x != 0)).collect(),
        _ if dtype.bits() == 6 => pack(&proto.int32_data.iter().map(|&x| x as u8).collect::<Vec<_>>(), 6),
        // Each entry is the bit pattern of one element, or one byte of packed ones.
        _ => proto.int32_data.iter().flat_map(|x| x.to_le_bytes().into_iter().take(size)).collect(),
    }
}

impl Weights {
    /// A stored tensor, checked but not yet read.
    pub fn constant(&mut self, proto: &TensorProto) -> Result<Constant> {
        self.decode(proto).map_err(|error| error.at(format!("tensor {:?}", proto.name())))
    }

    /// The elements as `raw_data` holds them, wherever they are stored. Strings have no such form.
    pub fn raw(&mut self, proto: &TensorProto) -> Result<SharedBytes> {
        let mut read = || {
            let (dtype, (_, count)) = (dtype_of(proto.data_type().into())?, shape_of(&proto.dims)?);
            let bytes = self.bytes(proto, (count * dtype.bits()).div_ceil(8))?;
            Ok(bytes.unwrap_or_else(|| SharedBytes::new(typed_field(proto, dtype))))
        };
        read().map_err(|error: Error| error.at(format!("tensor {:?}", proto.name())))
    }

    fn decode(&mut self, proto: &TensorProto) -> Result<Constant> {
        ensure!(proto.segment.is_none(), Unsupported, "tensors stored in segments are not supported");
        let (dtype, (shape, count)) = (dtype_of(proto.data_type().into())?, shape_of(&proto.dims)?);
        limits::check_tensor(&TensorType::new(dtype, &shape))?;
        if dtype == DType::String {
            let strings = proto.string_data.iter().map(|bytes| str::from_utf8(bytes).map(String::from));
            let strings = strings.collect::<Result<_, _>>().map_err(|cause| Error::Format(cause.to_string()))?;
            return Ok(Tensor::from_strings(strings, &shape)?.into());
        }
        let size = (count * dtype.bits()).div_ceil(8);
        let bytes = self.bytes(proto, size)?.unwrap_or_else(|| SharedBytes::new(typed_field(proto, dtype)));
        let found = bytes.as_ref().len();
        ensure!(found == size, Format, "{dtype}{shape:?} needs {size} bytes of data, but has {found}");
        if dtype.bits() >= 8 {
            return Constant::from_shared(bytes, dtype, &shape);
        }
        Ok(Constant::from_loader(dtype, &shape.clone(), move || {
            let codes = unpack(bytes.as_ref(), dtype.bits(), count);
            bytes.evict();
            Tensor::from_bytes(&codes, dtype, &shape)
        }))
    }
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
            (2, &[0, 1, 2, 3, 1], &[0b1110_0100, 0b01]),
            (6, &[1, 0b11_1110, 0b11_0001, 3, 63], &[0b1000_0001, 0b0001_1111, 0b0000_1111, 63]),
        ];
        for (bits, codes, packed) in cases {
            assert_eq!(pack(codes, bits), packed);
            assert_eq!(unpack(packed, bits, codes.len()), codes);
        }
    }
}
