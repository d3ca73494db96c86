//! The Rust types that tensors convert to and from.

use half::{bf16, f16};

use super::{DType, Scalar};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is also an element type.
pub trait Element:
    sealed::Sealed + bytemuck::NoUninit + bytemuck::CheckedBitPattern + Default + Into<Scalar> + Send + Sync
{
    /// The run-time tag of this type.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty: $dtype:ident $variant:ident,)*) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl From<$rust> for Scalar {
            #[inline]
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

elements! {
    f64: F64 Float, f32: F32 Float, f16: F16 Float, bf16: BF16 Float,
    i64: I64 Int, i32: I32 Int, i16: I16 Int, i8: I8 Int,
    u64: U64 UInt, u32: U32 UInt, u16: U16 UInt, u8: U8 UInt,
    bool: Bool Bool,
}
