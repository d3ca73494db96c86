//! [`Vector`] on NEON, which every AArch64 processor has.

use std::arch::aarch64::*;
use std::arch::asm;

use half::{bf16, f16};

use super::{Vector, arithmetic};

/// Four lanes. NEON is part of the architecture, so its intrinsics may always run.
#[derive(Clone, Copy)]
pub(crate) struct Neon(float32x4_t);

arithmetic!(Neon: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl Neon {
    #[inline(always)]
    fn bits(self) -> uint32x4_t {
        // SAFETY: see the type.
        unsafe { vreinterpretq_u32_f32(self.0) }
    }

    #[inline(always)]
    fn from_bits(bits: uint32x4_t) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vreinterpretq_f32_u32(bits) })
    }
}

impl Vector for Neon {
    const LANES: usize = 4;
    const PANEL_VECTORS: usize = 4;
    type Mask = uint32x4_t;

    #[inline(never)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vdupq_n_f32(value) })
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: see the type; this reads just `LANES` elements, at any alignment.
        Self(unsafe { vld1q_f32(from) })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: see the type; this writes just `LANES` elements, at any alignment.
        unsafe { vst1q_f32(to, self.0) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: see the type; each arm reads just `count` elements.
        unsafe {
            let zero = vdupq_n_f32(0.0);
            Self(match count {
                0 => zero,
                1 => vld1q_lane_f32::<0>(from, zero),
                2 => vcombine_f32(vld1_f32(from), vget_low_f32(zero)),
                3 => vld1q_lane_f32::<2>(from.add(2), vcombine_f32(vld1_f32(from), vget_low_f32(zero))),
                _ => vld1q_f32(from),
            })
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: see the type; each arm writes just `count` elements.
        unsafe {
            match count {
                0 => {}
                1 => vst1q_lane_f32::<0>(to, self.0),
                2 => vst1_f32(to, vget_low_f32(self.0)),
                3 => {
                    vst1_f32(to, vget_low_f32(self.0));
                    vst1q_lane_f32::<2>(to.add(2), self.0);
                }
                _ => self.store(to),
            }
        }
    }

    #[inline(always)]
    unsafe fn load_f16(from: *const f16) -> Self {
        let wide;
        // SAFETY: see the type; this reads just `LANES` 16-bit elements.
        unsafe {
            let narrow = vld1_u16(from.cast());
            asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) narrow, options(pure, nomem, nostack));
        }
        Self(wide)
    }

    #[inline(always)]
    unsafe fn load_bf16(from: *const bf16) -> Self {
        // SAFETY: see the type; this reads just `LANES` 16-bit elements.
        Self::from_bits(unsafe { vshll_n_u16::<16>(vld1_u16(from.cast())) })
    }

    #[inline(always)]
    unsafe fn transpose_8x8(from: *const f32, from_stride: isize, to: *mut f32, to_stride: isize) {
        for (row, col) in [(0, 0), (0, 4), (4, 0), (4, 4)] {
            // SAFETY: see the type; every access lies within the 8 rows of 8 of its block.
            unsafe {
                let load = |i: isize| vld1q_f32(from.offset((row + i) * from_stride + col));
                let (even, odd) = (vzipq_f32(load(0), load(2)), vzipq_f32(load(1), load(3)));
                let (low, high) = (vzipq_f32(even.0, odd.0), vzipq_f32(even.1, odd.1));
                for (i, line) in (0..).zip([low.0, low.1, high.0, high.1]) {
                    vst1q_f32(to.offset((col + i) * to_stride + row), line);
                }
            }
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vfmaq_f32(addend.0, self.0, factor.0) })
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self::select(other.lt(self), self, other)
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self::select(self.lt(other), self, other)
    }

    #[inline(always)]
    fn max_or_nan(self, other: Self) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vmaxq_f32(self.0, other.0) })
    }

    #[inline(always)]
    fn min_or_nan(self, other: Self) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vminq_f32(self.0, other.0) })
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vsqrtq_f32(self.0) })
    }

    #[inline(always)]
    fn lt(self, other: Self) -> Self::Mask {
        // SAFETY: see the type.
        unsafe { vcltq_f32(self.0, other.0) }
    }

    #[inline(always)]
    fn eq(self, other: Self) -> Self::Mask {
        // SAFETY: see the type.
        unsafe { vceqq_f32(self.0, other.0) }
    }

    #[inline(always)]
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self {
        // SAFETY: see the type.
        Self(unsafe { vbslq_f32(mask, if_true.0, if_false.0) })
    }

    #[inline(always)]
    fn any(mask: Self::Mask) -> bool {
        // SAFETY: see the type.
        unsafe { vmaxvq_u32(mask) != 0 }
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        // SAFETY: see the type.
        Self::from_bits(unsafe { vandq_u32(self.bits(), other.bits()) })
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        // SAFETY: see the type.
        Self::from_bits(unsafe { veorq_u32(self.bits(), other.bits()) })
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        // SAFETY: see the type.
        Self::from_bits(unsafe { vshlq_n_u32::<23>(self.bits()) })
    }

    #[inline(always)]
    fn shift_out_of_exponent(self) -> Self {
        // SAFETY: see the type.
        Self::from_bits(unsafe { vshrq_n_u32::<23>(self.bits()) })
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        // SAFETY: see the type.
        unsafe { vaddvq_f32(self.0) }
    }
}
