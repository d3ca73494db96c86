//! [`Vector`] as a plain array, which the compiler vectorises with whatever the target always has.

use half::{bf16, f16};

use super::Vector;

/// `LANES` lanes, with product tiles `PANEL_VECTORS` vectors wide.
#[derive(Clone, Copy)]
pub(crate) struct Portable<const LANES: usize, const PANEL_VECTORS: usize>([f32; LANES]);

impl<const N: usize, const P: usize> Portable<N, P> {
    #[inline]
    fn from_fn(lane: impl Fn(usize) -> f32) -> Self {
        let (mut lanes, mut i) = ([0.0; N], 0);
        // A `while` keeps unoptimised builds bearable.
        while i < N {
            lanes[i] = lane(i);
            i += 1;
        }
        Self(lanes)
    }

    #[inline]
    fn from_bits(lane: impl Fn(usize) -> u32) -> Self {
        Self::from_fn(|i| f32::from_bits(lane(i)))
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $op:tt),*) => {$(
        impl<const N: usize, const P: usize> std::ops::$trait for Portable<N, P> {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(|i| self.0[i] $op other.0[i])
            }
        }
    )*};
}
arithmetic!(Add add +, Sub sub -, Mul mul *, Div div /);

impl<const N: usize, const P: usize> Vector for Portable<N, P> {
    const LANES: usize = N;
    const PANEL_VECTORS: usize = P;
    const IS_FUSED: bool = cfg!(target_feature = "fma");
    /// All bits set in the lanes that are true.
    type Mask = Self;

    #[inline(never)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline]
    fn splat(value: f32) -> Self {
        Self([value; N])
    }

    #[inline]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the array is `LANES` elements, aligned as one.
        Self(unsafe { *from.cast() })
    }

    #[inline]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the array is `LANES` elements, aligned as one.
        unsafe { *to.cast() = self.0 }
    }

    #[inline(never)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: `i` is below `count`.
        Self::from_fn(|i| if i < count { unsafe { *from.add(i) } } else { 0.0 })
    }

    #[inline(never)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: just `count` elements are written, from an array of our own.
        unsafe { to.copy_from_nonoverlapping(self.0[..count].as_ptr(), count) }
    }

    #[inline(never)]
    unsafe fn load_f16(from: *const f16) -> Self {
        // SAFETY: `i` is below `LANES`.
        Self::from_fn(|i| unsafe { *from.add(i) }.to_f32())
    }

    #[inline]
    unsafe fn load_bf16(from: *const bf16) -> Self {
        // SAFETY: `i` is below `LANES`.
        Self::from_bits(|i| u32::from(unsafe { *from.add(i) }.to_bits()) << 16)
    }

    #[inline]
    unsafe fn transpose_8x8(from: *const f32, from_stride: isize, to: *mut f32, to_stride: isize) {
        for row in 0..8 {
            for col in 0..8 {
                // SAFETY: `row` and `col` are below 8.
                unsafe {
                    *to.cast::<u32>().offset(row * to_stride + col) = *from.offset(col * from_stride + row).cast()
                }
            }
        }
    }

    #[inline]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self::from_fn(|i| Self::scalar_mul_add(self.0[i], factor.0[i], addend.0[i]))
    }

    #[inline]
    fn max(self, other: Self) -> Self {
        Self::from_fn(|i| if self.0[i] > other.0[i] { self.0[i] } else { other.0[i] })
    }

    #[inline]
    fn min(self, other: Self) -> Self {
        Self::from_fn(|i| if self.0[i] < other.0[i] { self.0[i] } else { other.0[i] })
    }

    #[inline]
    fn sqrt(self) -> Self {
        Self::from_fn(|i| self.0[i].sqrt())
    }

    #[inline]
    fn lt(self, other: Self) -> Self {
        Self::from_bits(|i| if self.0[i] < other.0[i] { u32::MAX } else { 0 })
    }

    #[inline]
    fn eq(self, other: Self) -> Self {
        Self::from_bits(|i| if self.0[i] == other.0[i] { u32::MAX } else { 0 })
    }

    #[inline]
    fn select(mask: Self, if_true: Self, if_false: Self) -> Self {
        if_true.xor(if_false).and(mask).xor(if_false)
    }

    #[inline]
    fn any(mask: Self) -> bool {
        mask.0.iter().any(|lane| lane.to_bits() != 0)
    }

    #[inline]
    fn and(self, other: Self) -> Self {
        Self::from_bits(|i| self.0[i].to_bits() & other.0[i].to_bits())
    }

    #[inline]
    fn xor(self, other: Self) -> Self {
        Self::from_bits(|i| self.0[i].to_bits() ^ other.0[i].to_bits())
    }

    #[inline]
    fn shift_into_exponent(self) -> Self {
        Self::from_bits(|i| self.0[i].to_bits() << 23)
    }

    #[inline]
    fn shift_out_of_exponent(self) -> Self {
        Self::from_bits(|i| self.0[i].to_bits() >> 23)
    }

    #[inline]
    fn sum(self) -> f32 {
        self.0.iter().sum()
    }
}
