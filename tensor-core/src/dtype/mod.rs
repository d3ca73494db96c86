//! Element types: their run-time tags, their Rust counterparts and single values.

mod element;
mod minifloat;
mod scalar;

pub use element::Element;
pub use scalar::Scalar;

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident $name:literal $bits:literal $class:ident,)*) => {
        /// The element type of a tensor. Types narrower than a byte take one byte each, in its low bits.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[DType] = &[$(Self::$variant),*];

            /// The short name, such as `f32`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The bits that carry one value; 0 for strings.
            #[inline]
            pub fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)* }
            }

            #[inline]
            fn class(self) -> Class {
                match self { $(Self::$variant => Class::$class,)* }
            }
        }
    };
}

#[derive(PartialEq)]
enum Class {
    Float,
    Signed,
    Unsigned,
    Other,
}

dtypes! {
    /// IEEE double precision.
    F64 "f64" 64 Float,
    /// IEEE single precision.
    F32 "f32" 32 Float,
    /// IEEE half precision.
    F16 "f16" 16 Float,
    /// The upper half of an `f32`.
    BF16 "bf16" 16 Float,
    /// Signed 64-bit integer.
    I64 "i64" 64 Signed,
    /// Signed 32-bit integer.
    I32 "i32" 32 Signed,
    /// Signed 16-bit integer.
    I16 "i16" 16 Signed,
    /// Signed 8-bit integer.
    I8 "i8" 8 Signed,
    /// Unsigned 64-bit integer.
    U64 "u64" 64 Unsigned,
    /// Unsigned 32-bit integer.
    U32 "u32" 32 Unsigned,
    /// Unsigned 16-bit integer.
    U16 "u16" 16 Unsigned,
    /// Unsigned 8-bit integer.
    U8 "u8" 8 Unsigned,
    /// A byte that is 0 or 1.
    Bool "bool" 8 Other,
    /// UTF-8 text, always in host memory. It can be moved, selected and compared.
    String "string" 0 Other,
    /// Signed 4-bit integer.
    I4 "i4" 4 Signed,
    /// Unsigned 4-bit integer.
    U4 "u4" 4 Unsigned,
    /// Signed 2-bit integer.
    I2 "i2" 2 Signed,
    /// Unsigned 2-bit integer.
    U2 "u2" 2 Unsigned,
    /// 8-bit float with no infinity.
    F8E4M3FN "f8e4m3fn" 8 Float,
    /// 8-bit float with no infinity and no negative zero.
    F8E4M3FNUZ "f8e4m3fnuz" 8 Float,
    /// 8-bit float with IEEE's special values.
    F8E5M2 "f8e5m2" 8 Float,
    /// 8-bit float with a wider range, no infinity and no negative zero.
    F8E5M2FNUZ "f8e5m2fnuz" 8 Float,
    /// An unsigned power of two.
    F8E8M0 "f8e8m0" 8 Float,
    /// 6-bit float with three mantissa bits; always finite.
    F6E2M3 "f6e2m3" 6 Float,
    /// 6-bit float with two mantissa bits; always finite.
    F6E3M2 "f6e3m2" 6 Float,
    /// 4-bit float; always finite.
    F4E2M1 "f4e2m1" 4 Float,
    /// A pair of `f32`. It can be moved and selected, but has no arithmetic.
    Complex64 "complex64" 64 Other,
    /// A pair of `f64`. It can be moved and selected, but has no arithmetic.
    Complex128 "complex128" 128 Other,
}

impl DType {
    /// The bytes that one element takes in memory; 0 for strings.
    #[inline]
    pub fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// Whether this is a real floating-point type.
    #[inline]
    pub fn is_float(self) -> bool {
        self.class() == Class::Float
    }

    /// Whether this is a signed or unsigned integer type.
    #[inline]
    pub fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    /// Whether this is an unsigned integer type.
    #[inline]
    pub fn is_unsigned(self) -> bool {
        self.class() == Class::Unsigned
    }

    /// Whether a [`Scalar`] can hold its values: floats, integers and bool.
    #[inline]
    pub fn is_real(self) -> bool {
        self.class() != Class::Other || self == Self::Bool
    }

    /// The type to sum in: `f32` for narrower floats, else this type.
    pub fn accumulator(self) -> Self {
        if self.is_float() && self != Self::F64 { Self::F32 } else { self }
    }

    /// The type of a sum or a product of many elements, as in NumPy: `u64` for unsigned integers, `i64` for signed ones
    /// and bool, else this type.
    #[inline]
    pub fn total(self) -> Self {
        match self.class() {
            Class::Unsigned => Self::U64,
            Class::Signed => Self::I64,
            _ if self == Self::Bool => Self::I64,
            _ => self,
        }
    }

    /// The lowest and the highest finite value.
    pub fn limits(self) -> (Scalar, Scalar) {
        let symmetric = |max: f64| (Scalar::Float(-max), Scalar::Float(max));
        match (self, self.class()) {
            (Self::F64, _) => symmetric(f64::MAX),
            (Self::F32, _) => symmetric(f32::MAX.into()),
            (Self::F16, _) => symmetric(half::f16::MAX.into()),
            (Self::BF16, _) => symmetric(half::bf16::MAX.into()),
            (Self::F8E8M0, _) => (Scalar::from_bits(self, 0), Scalar::from_bits(self, 254)),
            (_, Class::Float) => symmetric(minifloat::Format::of(self).max()),
            (_, Class::Signed) => {
                let spare = 64 - self.bits();
                (Scalar::Int(i64::MIN >> spare), Scalar::Int(i64::MAX >> spare))
            }
            (_, Class::Unsigned) => (Scalar::UInt(0), Scalar::UInt(u64::MAX >> (64 - self.bits()))),
            (_, Class::Other) => (Scalar::Bool(false), Scalar::Bool(true)),
        }
    }
}

impl std::fmt::Display for DType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}
