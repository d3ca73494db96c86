//! [`Lanes`] on NEON, with and without the dot product of Armv8.2. Both multiply only signed bytes.

use std::arch::aarch64::*;
use std::arch::asm;

use super::Lanes;
use crate::simd::{Baseline, Vector};

/// NEON is part of the architecture, and `DOT` is only set where it was detected, so these instructions may run.
#[derive(Clone, Copy)]
pub(in crate::quant) struct Arm<const DOT: bool>(int32x4_t);

/// Stable Rust has no intrinsic for this.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the instruction is enabled, and touches only these registers.
    unsafe {
        asm!("sdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    }
    sums
}

impl<const DOT: bool> Lanes for Arm<DOT> {
    type Float = Baseline;
    const NARROW: bool = false;
    const BIAS: i32 = 128;

    #[inline(always)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "dotprod")]
        fn with<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: see the type.
        if DOT { unsafe { with(body) } } else { Baseline::enter(body) }
    }

    #[inline(always)]
    fn splat(value: i32) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vdupq_n_s32(value) })
    }

    #[inline(always)]
    unsafe fn load(from: *const i32) -> Self {
        // SAFETY: this reads just an element for each lane, at any alignment.
        Self(unsafe { from.cast::<int32x4_t>().read_unaligned() })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut i32) {
        // SAFETY: this writes just an element for each lane.
        unsafe { to.cast::<int32x4_t>().write_unaligned(self.0) }
    }

    #[inline(always)]
    unsafe fn load_bytes(from: *const u8) -> Self {
        // SAFETY: see the type; this reads just a byte for each lane.
        Self(unsafe {
            let bytes = vreinterpret_u8_u32(vdup_n_u32(from.cast::<u32>().read_unaligned()));
            vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes))))
        })
    }

    #[inline(always)]
    unsafe fn store_bytes(self, to: *mut u8) {
        // SAFETY: see the type; this writes just a byte for each lane.
        unsafe {
            let halves = vmovn_s32(self.0);
            let bytes = vreinterpret_u32_s8(vmovn_s16(vcombine_s16(halves, halves)));
            to.cast::<u32>().write_unaligned(vget_lane_u32::<0>(bytes));
        }
    }

    #[inline(always)]
    fn from_bits(floats: Baseline) -> Self {
        // SAFETY: the two are one size.
        unsafe { Self::load(std::ptr::from_ref(&floats).cast()) }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vaddq_s32(self.0, other.0) })
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vmulq_s32(self.0, other.0) })
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vandq_s32(self.0, other.0) })
    }

    #[inline(always)]
    fn shift(self, bits: u32) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(self.0), vdupq_n_s32(-(bits as i32)))) })
    }

    #[inline(always)]
    fn to_floats(self) -> Baseline {
        // SAFETY: see the type; the register holds a vector's worth.
        unsafe { Baseline::load(std::ptr::from_ref(&vcvtq_f32_s32(self.0)).cast()) }
    }

    #[inline(always)]
    fn dot(self, unsigned: Self, signed: Self) -> Self {
        // SAFETY: see the type.
        Self(unsafe {
            let (a, b) = (vreinterpretq_s8_s32(unsigned.0), vreinterpretq_s8_s32(signed.0));
            if DOT {
                sdot(self.0, a, b)
            } else {
                let (low, high) = (vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
                vaddq_s32(self.0, vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)))
            }
        })
    }

    #[inline(always)]
    fn widen(self) -> Self {
        self
    }

    #[inline(always)]
    fn biased(self) -> Self {
        // SAFETY: see the type.
        Self(unsafe { veorq_s32(self.0, vreinterpretq_s32_u8(vdupq_n_u8(0x80))) })
    }
}
