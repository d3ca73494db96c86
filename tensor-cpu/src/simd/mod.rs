//! The vector type that every kernel is written over, and the run-time choice of its instruction set.
//!
//! A kernel is an `#[inline(always)]` function generic over [`Vector`]. [`dispatch!`] compiles it once per instruction
//! set, inside a function that has that set's target features. Whatever a kernel calls with vectors must be inlined
//! too, or go through [`Vector::enter`].

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod batch;
mod isa;
pub(crate) mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(not(any(target_arch = "aarch64", target_arch = "wasm32")))]
mod portable;
mod transpose;
#[cfg(target_arch = "wasm32")]
pub(crate) mod wasm;

use std::ops::{Add, Div, Mul, Sub};

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

pub(crate) use self::batch::Batch;
pub(crate) use self::isa::Isa;
#[cfg(not(any(target_arch = "aarch64", target_arch = "wasm32")))]
pub(crate) use self::portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use self::transpose::transpose_narrow;
pub(crate) use self::transpose::{Strided, copy_matrix};
#[cfg(target_arch = "x86_64")]
pub(crate) use self::{avx2::Avx2, avx512::Avx512};

/// The vector that every processor of the target's architecture can run.
#[cfg(target_arch = "aarch64")]
pub(crate) type Baseline = neon::Neon;
#[cfg(target_arch = "wasm32")]
pub(crate) type Baseline = wasm::Simd128;
#[cfg(not(any(target_arch = "aarch64", target_arch = "wasm32")))]
pub(crate) type Baseline = Portable<4, 2>;

/// The most lanes that any [`Vector`] has.
pub(crate) const MAX_LANES: usize = 16;
/// The `f32`s in a cache line.
pub(crate) const LINE: usize = 16;
pub(crate) const LINE_BYTES: usize = LINE * size_of::<f32>();

/// A register of `f32` lanes.
///
/// An implementation may only be named by [`dispatch!`], under the [`Isa`] that proves the processor can run it. That
/// is what makes its arithmetic safe to call. No method assumes any alignment beyond the element's own.
pub(crate) trait Vector:
    Copy + Send + Sync + 'static + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;
    /// The width of a matrix product's register tile, in vectors: 2 with 16 registers, 4 with 32.
    const PANEL_VECTORS: usize;
    /// The width of that tile, and so of a packed panel, in elements.
    const PANEL: usize = Self::LANES * Self::PANEL_VECTORS;

    /// Whether the instruction set has a multiply-add. Without one, `f32::mul_add` is a slow library call.
    const IS_FUSED: bool = true;

    /// One truth value per lane.
    type Mask: Copy;

    /// Runs `body`, which must be `#[inline(always)]`, as a function of its own with this instruction set enabled.
    fn enter<R>(body: impl FnOnce() -> R) -> R;

    fn splat(value: f32) -> Self;
    /// # Safety
    /// `from` must have `LANES` elements.
    unsafe fn load(from: *const f32) -> Self;
    /// # Safety
    /// `to` must have room for `LANES` elements.
    unsafe fn store(self, to: *mut f32);
    /// Loads `count` elements and zeroes the other lanes.
    ///
    /// # Safety
    /// `count` must be at most `LANES`, and `from` must have that many elements.
    unsafe fn load_first(from: *const f32, count: usize) -> Self;
    /// Stores the first `count` lanes.
    ///
    /// # Safety
    /// `count` must be at most `LANES`, and `to` must have room for that many elements.
    unsafe fn store_first(self, to: *mut f32, count: usize);
    /// # Safety
    /// `from` must have `LANES` elements.
    unsafe fn load_f16(from: *const f16) -> Self;
    /// # Safety
    /// `from` must have `LANES` elements.
    unsafe fn load_bf16(from: *const bf16) -> Self;
    /// Writes the transpose of an 8 x 8 block of 32-bit elements, bit for bit.
    ///
    /// # Safety
    /// Each pointer must have 8 rows of 8 elements, its stride apart, and the two blocks must not overlap.
    unsafe fn transpose_8x8(from: *const f32, from_stride: isize, to: *mut f32, to_stride: isize);

    /// `self * factor + addend`, rounded once where the hardware can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `if self > other { self } else { other }`: a NaN on either side gives `other`.
    fn max(self, other: Self) -> Self;
    /// `if self < other { self } else { other }`: a NaN on either side gives `other`.
    fn min(self, other: Self) -> Self;
    fn sqrt(self) -> Self;

    fn lt(self, other: Self) -> Self::Mask;
    fn eq(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;
    fn any(mask: Self::Mask) -> bool;

    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Shifts each lane's bits left by 23, which moves a small integer into the exponent field.
    fn shift_into_exponent(self) -> Self;
    /// Shifts each lane's bits right by 23, filling with zeros.
    fn shift_out_of_exponent(self) -> Self;

    /// The sum of the lanes, in a fixed order.
    fn sum(self) -> f32;

    /// The sum of the lanes of each vector, each in one fixed order.
    #[inline(always)]
    fn sums(vectors: [Self; 4]) -> [f32; 4] {
        [vectors[0].sum(), vectors[1].sum(), vectors[2].sum(), vectors[3].sum()]
    }

    /// Stores the lanes rounded to `f16`.
    ///
    /// # Safety
    /// `to` must have room for `LANES` elements.
    #[inline(always)]
    unsafe fn store_f16(self, to: *mut f16) {
        // SAFETY: the slice is those elements, and is only written.
        unsafe { std::slice::from_raw_parts_mut(to, Self::LANES) }
            .convert_from_f32_slice(&self.to_array()[..Self::LANES]);
    }

    /// The entry of the table for each lane, which must hold a whole number from 0 to 15.
    #[inline(always)]
    fn look_up(self, table: &[f32; 16]) -> Self {
        // SAFETY: no vector is longer than the array.
        unsafe { Self::load(self.to_array().map(|index| table[index as usize % 16]).as_ptr()) }
    }

    /// [`Vector::mul_add`] of scalars, for loops that the compiler vectorises.
    #[inline(always)]
    fn scalar_mul_add(a: f32, factor: f32, addend: f32) -> f32 {
        if Self::IS_FUSED { a.mul_add(factor, addend) } else { a * factor + addend }
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.and(Self::splat(f32::from_bits(0x7fff_ffff)))
    }

    /// The largest of the lanes, none of which may be NaN.
    #[inline(always)]
    fn largest(self) -> f32 {
        let mut lanes = self.to_array();
        let mut half = Self::LANES / 2;
        while half > 0 {
            for lane in 0..half {
                lanes[lane] = if lanes[lane] > lanes[lane + half] { lanes[lane] } else { lanes[lane + half] };
            }
            half /= 2;
        }
        lanes[0]
    }

    /// The larger, or NaN if either is.
    #[inline(always)]
    fn max_or_nan(self, other: Self) -> Self {
        Self::select(self.eq(self), self.max(other), self)
    }

    /// The smaller, or NaN if either is.
    #[inline(always)]
    fn min_or_nan(self, other: Self) -> Self {
        Self::select(self.eq(self), self.min(other), self)
    }

    /// True in the lanes below `count`.
    #[inline(always)]
    fn first_lanes(count: usize) -> Self::Mask {
        static INDICES: [f32; MAX_LANES] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        // SAFETY: no vector is longer than the array.
        unsafe { Self::load(INDICES.as_ptr()) }.lt(Self::splat(count as i32 as f32))
    }

    /// The sign bit of each lane.
    #[inline(always)]
    fn sign_bit(self) -> Self {
        self.and(Self::splat(-0.0))
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn to_array(self) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: no vector is longer than the array.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }

    /// Loads `count` elements, or a whole vector if there are more.
    ///
    /// # Safety
    /// `from` must have `count.min(LANES)` elements.
    #[inline(always)]
    unsafe fn load_upto(from: *const f32, count: usize) -> Self {
        // SAFETY: at most `count` elements are read.
        unsafe { if count >= Self::LANES { Self::load(from) } else { Self::load_first(from, count) } }
    }

    /// Stores `count` lanes, or all of them if there is room for more.
    ///
    /// # Safety
    /// `to` must have room for `count.min(LANES)` elements.
    #[inline(always)]
    unsafe fn store_upto(self, to: *mut f32, count: usize) {
        // SAFETY: at most `count` elements are written.
        unsafe { if count >= Self::LANES { self.store(to) } else { self.store_first(to, count) } }
    }
}

/// How a product's innermost loop multiplies: what one 32-bit lane of its operands stands for.
pub(crate) trait Arithmetic<V: Vector> {
    /// As [`Vector::enter`], with these instructions enabled too.
    fn enabled<R>(body: impl FnOnce() -> R) -> R;

    fn add_product(sums: V, left: V, right: V) -> V;
}

/// A lane is one `f32`.
pub(crate) struct Singles;

impl<V: Vector> Arithmetic<V> for Singles {
    #[inline(always)]
    fn enabled<R>(body: impl FnOnce() -> R) -> R {
        V::enter(body)
    }

    #[inline(always)]
    fn add_product(sums: V, left: V, right: V) -> V {
        left.mul_add(right, sums)
    }
}

/// Evaluates `$body` with `$vector` naming the [`Vector`] of `$isa`, and with that instruction set enabled.
macro_rules! dispatch {
    ($isa:expr, $vector:ident => $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx512 => $crate::simd::dispatch!(@as $crate::simd::Avx512, $vector => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx2 => $crate::simd::dispatch!(@as $crate::simd::Avx2, $vector => $body),
            $crate::simd::Isa::Baseline => $crate::simd::dispatch!(@as $crate::simd::Baseline, $vector => $body),
            #[cfg(all(test, target_arch = "x86_64"))]
            $crate::simd::Isa::Wide => $crate::simd::dispatch!(@as $crate::simd::Portable<16, 4>, $vector => $body),
        }
    };
    (@as $type:ty, $vector:ident => $body:expr) => {{
        #[allow(dead_code)]
        type $vector = $type;
        <$type as $crate::simd::Vector>::enter(#[inline(always)] || $body)
    }};
}
pub(crate) use dispatch;

/// Implements `+`, `-`, `*` and `/` for a wrapper around a register.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "wasm32"))]
macro_rules! arithmetic {
    ($type:ty: $($trait:ident $method:ident $intrinsic:ident),*) => {$(
        impl std::ops::$trait for $type {
            type Output = Self;

            #[inline(always)]
            #[allow(unused_unsafe, reason = "WebAssembly's intrinsics are safe")]
            fn $method(self, other: Self) -> Self {
                // SAFETY: the type is only named where its instruction set was detected.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "wasm32"))]
use arithmetic;

/// Asks for the cache line at `address` to be brought near the core. Any address will do.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    let _ = address;
}

/// As [`prefetch`], for a line that is wanted within a few hundred cycles.
#[inline(always)]
pub(crate) fn prefetch_near<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    let _ = address;
}

/// A floating-point type that kernels read and widen to `f32`.
pub(crate) trait Widen: Copy {
    /// Loads and widens one vector's worth.
    ///
    /// # Safety
    /// `from` must have `V::LANES` elements.
    unsafe fn load<V: Vector>(from: *const Self) -> V;
}

macro_rules! widen {
    ($($type:ty: $load:ident),*) => {$(
        impl Widen for $type {
            #[inline(always)]
            unsafe fn load<V: Vector>(from: *const Self) -> V {
                // SAFETY: each of these loads reads just `V::LANES` elements.
                unsafe { V::$load(from) }
            }
        }
    )*};
}
widen!(f32: load, f16: load_f16, bf16: load_bf16);
