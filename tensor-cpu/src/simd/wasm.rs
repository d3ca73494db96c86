//! [`Vector`] on WebAssembly's 128-bit SIMD, which every current engine has.

use std::arch::wasm32::*;

use half::{bf16, f16};

use super::{Vector, arithmetic};

/// Defines a function in plain SIMD that the named instruction of relaxed SIMD may stand in for.
///
/// The npm package's build keeps it as a call to an export, for `xtask/bindgen/src/relaxed.rs` to find. The target feature
/// would not do: with it, LLVM also relaxes minima and maxima, which changes what they make of NaN.
macro_rules! relaxable {
    ($(#[$doc:meta])* $instruction:literal fn $name:ident($($operand:ident),*) $body:block) => {
        $(#[$doc])*
        #[cfg_attr(tensor_relaxed_simd, inline(never), unsafe(export_name = $instruction))]
        #[cfg_attr(not(tensor_relaxed_simd), inline(always))]
        #[allow(improper_ctypes_definitions, reason = "only this convention passes vectors as the instruction takes them")]
        extern "C" fn $name($($operand: v128),*) -> v128 $body
    };
}
pub(crate) use relaxable;

/// Four lanes. An engine without SIMD refuses the whole module, so these instructions can never fault.
#[derive(Clone, Copy)]
pub(crate) struct Simd128(v128);

arithmetic!(Simd128: Add add f32x4_add, Sub sub f32x4_sub, Mul mul f32x4_mul, Div div f32x4_div);

relaxable! {
    /// The engine may or may not round the product.
    "f32x4_relaxed_madd" fn multiply_add(value, factor, addend) {
        f32x4_add(f32x4_mul(value, factor), addend)
    }
}

impl Vector for Simd128 {
    const LANES: usize = 4;
    const PANEL_VECTORS: usize = 2;
    const IS_FUSED: bool = false;
    type Mask = v128;

    #[inline(always)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "simd128")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        enabled(body)
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self(f32x4_splat(value))
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: this reads just `LANES` elements, at any alignment.
        Self(unsafe { v128_load(from.cast()) })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: this writes just `LANES` elements, at any alignment.
        unsafe { v128_store(to.cast(), self.0) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: each arm reads just `count` elements.
        Self(unsafe {
            match count {
                0 => f32x4_splat(0.0),
                1 => v128_load32_zero(from.cast()),
                2 => v128_load64_zero(from.cast()),
                3 => v128_load32_lane::<2>(v128_load64_zero(from.cast()), from.add(2).cast()),
                _ => v128_load(from.cast()),
            }
        })
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: each arm writes just `count` elements.
        unsafe {
            match count {
                0 => {}
                1 => v128_store32_lane::<0>(self.0, to.cast()),
                2 => v128_store64_lane::<0>(self.0, to.cast()),
                3 => {
                    v128_store64_lane::<0>(self.0, to.cast());
                    v128_store32_lane::<2>(self.0, to.add(2).cast());
                }
                _ => self.store(to),
            }
        }
    }

    #[inline(always)]
    unsafe fn load_f16(from: *const f16) -> Self {
        // SAFETY: this reads just `LANES` 16-bit elements.
        let high = u32x4_shl(unsafe { u32x4_load_extend_u16x4(from.cast()) }, 16);
        let sign = v128_and(high, f32x4_splat(-0.0));
        // With the fields in their places, what is left is the difference of the exponents' biases, 112.
        let size = f32x4_mul(u32x4_shr(v128_xor(high, sign), 3), u32x4_splat((127 + 112) << 23));
        let beyond = v128_and(f32x4_ge(size, f32x4_splat(65536.0)), f32x4_splat(f32::INFINITY));
        Self(v128_or(v128_or(size, beyond), sign))
    }

    #[inline(always)]
    unsafe fn load_bf16(from: *const bf16) -> Self {
        // SAFETY: this reads just `LANES` 16-bit elements.
        Self(u32x4_shl(unsafe { u32x4_load_extend_u16x4(from.cast()) }, 16))
    }

    #[inline(always)]
    unsafe fn transpose_8x8(from: *const f32, from_stride: isize, to: *mut f32, to_stride: isize) {
        #[inline(always)]
        fn zip(a: v128, b: v128) -> [v128; 2] {
            [u32x4_shuffle::<0, 4, 1, 5>(a, b), u32x4_shuffle::<2, 6, 3, 7>(a, b)]
        }
        for (row, col) in [(0, 0), (0, 4), (4, 0), (4, 4)] {
            // SAFETY: every access lies within the 8 rows of 8 of its block.
            unsafe {
                let line = |i: isize| from.offset((row + i) * from_stride + col).cast();
                let even = zip(v128_load(line(0)), v128_load(line(2)));
                let odd = zip(v128_load(line(1)), v128_load(line(3)));
                let (low, high) = (zip(even[0], odd[0]), zip(even[1], odd[1]));
                for (i, line) in (0..).zip([low[0], low[1], high[0], high[1]]) {
                    v128_store(to.offset((col + i) * to_stride + row).cast(), line);
                }
            }
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(multiply_add(self.0, factor.0, addend.0))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self(f32x4_pmax(other.0, self.0))
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self(f32x4_pmin(other.0, self.0))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(f32x4_sqrt(self.0))
    }

    #[inline(always)]
    fn lt(self, other: Self) -> v128 {
        f32x4_lt(self.0, other.0)
    }

    #[inline(always)]
    fn eq(self, other: Self) -> v128 {
        f32x4_eq(self.0, other.0)
    }

    #[inline(always)]
    fn select(mask: v128, if_true: Self, if_false: Self) -> Self {
        Self(v128_bitselect(if_true.0, if_false.0, mask))
    }

    #[inline(always)]
    fn any(mask: v128) -> bool {
        v128_any_true(mask)
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(v128_and(self.0, other.0))
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        Self(v128_xor(self.0, other.0))
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        Self(u32x4_shl(self.0, 23))
    }

    #[inline(always)]
    fn shift_out_of_exponent(self) -> Self {
        Self(u32x4_shr(self.0, 23))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        let two = f32x4_add(self.0, u32x4_shuffle::<2, 3, 0, 1>(self.0, self.0));
        f32x4_extract_lane::<0>(two) + f32x4_extract_lane::<1>(two)
    }
}
