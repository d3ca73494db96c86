//! [`Lanes`] on WebAssembly's 128-bit SIMD, whose dot product is of pairs of 16-bit integers. Relaxed SIMD adds one of
//! bytes, for an unsigned operand of seven bits.

use std::arch::wasm32::*;

use super::Lanes;
use crate::simd::wasm::relaxable;
use crate::simd::{Baseline, Vector};

#[derive(Clone, Copy)]
pub(in crate::quant) struct Wasm(v128);

#[inline(always)]
fn dot_add(signed: v128, unsigned: v128, sums: v128) -> v128 {
    let even = i32x4_dot_i16x8(v128_and(unsigned, u16x8_splat(0xff)), i16x8_shr(i16x8_shl(signed, 8), 8));
    let odd = i32x4_dot_i16x8(u16x8_shr(unsigned, 8), i16x8_shr(signed, 8));
    i32x4_add(sums, i32x4_add(even, odd))
}

relaxable! {
    /// Engines agree on it as long as no unsigned byte is over 127.
    "i32x4_relaxed_dot_i8x16_i7x16_add" fn seven_bit_dot_add(signed, unsigned, sums) {
        dot_add(signed, unsigned, sums)
    }
}

impl Lanes for Wasm {
    type Float = Baseline;
    const NARROW: bool = false;

    #[inline(always)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        Baseline::enter(body)
    }

    #[inline(always)]
    fn splat(value: i32) -> Self {
        Self(i32x4_splat(value))
    }

    #[inline(always)]
    unsafe fn load(from: *const i32) -> Self {
        // SAFETY: this reads just an element for each lane, at any alignment.
        Self(unsafe { v128_load(from.cast()) })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut i32) {
        // SAFETY: this writes just an element for each lane.
        unsafe { v128_store(to.cast(), self.0) }
    }

    #[inline(always)]
    unsafe fn load_bytes(from: *const u8) -> Self {
        // SAFETY: this reads just a byte for each lane.
        Self(u32x4_extend_low_u16x8(u16x8_extend_low_u8x16(unsafe { v128_load32_zero(from.cast()) })))
    }

    #[inline(always)]
    unsafe fn store_bytes(self, to: *mut u8) {
        let bytes = u8x16_shuffle::<0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12>(self.0, self.0);
        // SAFETY: this writes just a byte for each lane.
        unsafe { v128_store32_lane::<0>(bytes, to.cast()) }
    }

    #[inline(always)]
    fn from_bits(floats: Baseline) -> Self {
        // SAFETY: the two are one size.
        unsafe { Self::load(std::ptr::from_ref(&floats).cast()) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(i32x4_add(self.0, other.0))
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(i32x4_mul(self.0, other.0))
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self(v128_and(self.0, other.0))
    }

    #[inline(always)]
    fn shift(self, bits: u32) -> Self {
        Self(u32x4_shr(self.0, bits))
    }

    #[inline(always)]
    fn to_floats(self) -> Baseline {
        // SAFETY: the register holds a vector's worth.
        unsafe { Baseline::load(std::ptr::from_ref(&f32x4_convert_i32x4(self.0)).cast()) }
    }

    #[inline(always)]
    fn dot(self, unsigned: Self, signed: Self) -> Self {
        Self(dot_add(signed.0, unsigned.0, self.0))
    }

    #[inline(always)]
    fn seven_bit_dot(self, unsigned: Self, signed: Self) -> Self {
        Self(seven_bit_dot_add(signed.0, unsigned.0, self.0))
    }

    #[inline(always)]
    fn widen(self) -> Self {
        self
    }
}
