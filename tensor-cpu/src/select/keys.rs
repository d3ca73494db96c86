//! Elements of any number type as unsigned *keys* that order as they do, so that one kernel serves them all.

use tensor_core::DType;

/// Whether [`Reader`] takes this type.
pub(crate) fn is_ordered(dtype: DType) -> bool {
    use DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    matches!(dtype, F16 | BF16 | F32 | F64 | I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64 | Bool)
}

/// The key of every NaN, which is above that of any number of a float type.
pub(super) const NAN: u64 = u64::MAX;

/// Turns elements of one type into keys. Both zeros of a float type have one key.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    dtype: DType,
    /// The type's sign bit, or 0 if it has none.
    sign: u64,
    /// The bits of infinity, for a float type.
    infinity: Option<u64>,
}

impl Reader {
    /// For a type that [`is_ordered`].
    pub fn new(dtype: DType) -> Self {
        let infinity = dtype.is_float().then(|| tensor_core::Scalar::Float(f64::INFINITY).to_bits(dtype));
        let is_signed = !dtype.is_unsigned() && dtype != DType::Bool;
        Self { dtype, sign: u64::from(is_signed) << (8 * dtype.size() - 1), infinity }
    }

    pub fn has_nan(&self) -> bool {
        self.infinity.is_some()
    }

    /// Fills `keys` with those of the elements that lie `stride` apart from `first`.
    ///
    /// # Safety
    /// There must be that many elements of the reader's type.
    #[inline(always)]
    pub unsafe fn read(&self, first: *const u8, stride: isize, keys: &mut [u64]) {
        #[allow(clippy::useless_conversion, reason = "one of the types is u64")]
        // SAFETY: `at` is below the number of keys. With a stride that it knows, the compiler loads whole vectors.
        unsafe {
            crate::layout::by_size!(self.dtype.size(), T => if stride == 1 {
                keys.iter_mut().enumerate().for_each(|(at, key)| *key = u64::from(*first.cast::<T>().add(at)));
            } else {
                (0..).zip(keys.iter_mut()).for_each(|(at, key)| *key = u64::from(*first.cast::<T>().offset(at * stride)));
            });
        }
        let sign = self.sign;
        match self.infinity {
            // Flipping the sign bit turns two's complement into an offset from the lowest value.
            None => keys.iter_mut().for_each(|key| *key ^= sign),
            // A float is a sign and a magnitude, so its key lies that far below or above the key of zero.
            Some(infinity) => keys.iter_mut().for_each(|key| {
                let magnitude = *key & !sign;
                let ordered = if *key & sign == 0 { sign + magnitude } else { sign - magnitude };
                *key = if magnitude > infinity { NAN } else { ordered };
            }),
        }
    }
}
