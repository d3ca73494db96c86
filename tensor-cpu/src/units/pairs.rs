//! Vectors of *pairs*: words of two `bf16`s, the earlier in the low half. They travel as the bits of `f32` lanes.

use crate::simd::{Arithmetic, Vector};

/// A dot product of pairs that this processor has. Values come only from [`Units::find`](super::Units::find).
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum PairDot {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    /// In software, with the vectors of [`Isa::Wide`](crate::simd::Isa), so that any machine can test it.
    #[cfg(all(test, target_arch = "x86_64"))]
    Model,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// The instructions of a [`PairDot`]. Only [`dispatch!`] may name an implementation, which makes them safe to call.
///
/// Rounding is to the nearest, with ties to even. Numbers under 2^-126 may be taken for zero.
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code))]
pub(crate) trait Pairs<V: Vector>: Arithmetic<V> {
    /// The lanes of `first` and then those of `second`, rounded.
    fn narrow(first: V, second: V) -> V;
    /// A pair of each lane of `low` and the same lane of `high`, rounded.
    fn join(low: V, high: V) -> V;
}

/// Evaluates `$body` with `$pairs` naming the [`Pairs`] of `$dot` and `$vector` its vector, and with their instructions
/// enabled.
macro_rules! dispatch {
    ($dot:expr, $vector:ident, $pairs:ident => $body:expr) => {{
        #[allow(unused_imports)]
        use $crate::{simd as s, units::pairs as p};
        match $dot {
            #[cfg(target_arch = "x86_64")]
            p::PairDot::Avx512 => p::dispatch!(@as s::Avx512, p::x86::Bf16, $vector, $pairs => $body),
            #[cfg(all(test, target_arch = "x86_64"))]
            p::PairDot::Model => p::dispatch!(@as s::Portable<16, 4>, p::model::Bf16, $vector, $pairs => $body),
            #[cfg(target_arch = "aarch64")]
            p::PairDot::Neon => p::dispatch!(@as s::Baseline, p::arm::Bf16, $vector, $pairs => $body),
        }
    }};
    (@as $vector_type:ty, $pairs_type:ty, $vector:ident, $pairs:ident => $body:expr) => {{
        type $vector = $vector_type;
        type $pairs = $pairs_type;
        <$pairs as $crate::simd::Arithmetic<$vector>>::enabled(#[inline(always)] || $body)
    }};
}
pub(crate) use dispatch;

/// The two numbers of a pair.
#[cfg(all(test, target_arch = "x86_64"))]
pub(super) fn halves(word: u32) -> [f32; 2] {
    [word << 16, word & 0xffff_0000].map(f32::from_bits)
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{Arithmetic, Pairs};
    use crate::simd::Avx512;

    /// The type is only named where AVX512-BF16 was detected, and all the registers here are of one size.
    pub(crate) struct Bf16;

    impl Arithmetic<Avx512> for Bf16 {
        #[inline(always)]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            /// # Safety
            /// The processor has these features.
            #[inline(never)]
            #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl,avx512bf16")]
            fn with<R>(body: impl FnOnce() -> R) -> R {
                body()
            }
            // SAFETY: see the type.
            unsafe { with(body) }
        }

        #[inline(always)]
        fn add_product(sums: Avx512, left: Avx512, right: Avx512) -> Avx512 {
            // SAFETY: see the type.
            unsafe {
                let (left, right) = (transmute::<Avx512, __m512bh>(left), transmute::<Avx512, __m512bh>(right));
                transmute::<__m512, Avx512>(_mm512_dpbf16_ps(transmute::<Avx512, __m512>(sums), left, right))
            }
        }
    }

    impl Pairs<Avx512> for Bf16 {
        #[inline(always)]
        fn narrow(first: Avx512, second: Avx512) -> Avx512 {
            // SAFETY: see the type.
            unsafe {
                let (first, second) = (transmute::<Avx512, __m512>(first), transmute::<Avx512, __m512>(second));
                transmute::<__m512bh, Avx512>(_mm512_cvtne2ps_pbh(second, first))
            }
        }

        #[inline(always)]
        fn join(low: Avx512, high: Avx512) -> Avx512 {
            const WOVEN: [u16; 32] = [
                0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                14, 30, 15, 31,
            ];
            // SAFETY: see the type.
            unsafe {
                let both = transmute::<Avx512, __m512i>(Self::narrow(low, high));
                transmute::<__m512i, Avx512>(_mm512_permutexvar_epi16(transmute::<[u16; 32], __m512i>(WOVEN), both))
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
pub(crate) mod arm {
    use std::arch::aarch64::*;
    use std::arch::asm;
    use std::mem::transmute;

    use super::{Arithmetic, Pairs};
    use crate::simd::Baseline as Neon;

    /// The type is only named where Arm's `bf16` was detected, and all the registers here are of one size.
    pub(crate) struct Bf16;

    /// Stable Rust has no intrinsic for this, nor for the next.
    #[inline]
    #[target_feature(enable = "bf16")]
    fn bfdot(mut sums: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        // SAFETY: the instruction is enabled, and touches only these registers.
        unsafe {
            asm!("bfdot {:v}.4s, {:v}.8h, {:v}.8h", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
        }
        sums
    }

    #[inline]
    #[target_feature(enable = "bf16")]
    fn bfcvtn(floats: float32x4_t) -> uint16x8_t {
        let low_half;
        // SAFETY: the instruction is enabled, and touches only these registers.
        unsafe {
            asm!("bfcvtn {:v}.4h, {:v}.4s", lateout(vreg) low_half, in(vreg) floats, options(pure, nomem, nostack))
        };
        low_half
    }

    #[inline(always)]
    fn register(vector: Neon) -> float32x4_t {
        // SAFETY: see the type.
        unsafe { transmute::<Neon, float32x4_t>(vector) }
    }

    impl Arithmetic<Neon> for Bf16 {
        #[inline(always)]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            #[inline(never)]
            #[target_feature(enable = "bf16")]
            fn with<R>(body: impl FnOnce() -> R) -> R {
                body()
            }
            // SAFETY: see the type.
            unsafe { with(body) }
        }

        #[inline(always)]
        fn add_product(sums: Neon, left: Neon, right: Neon) -> Neon {
            // SAFETY: see the type.
            unsafe { transmute::<float32x4_t, Neon>(bfdot(register(sums), register(left), register(right))) }
        }
    }

    impl Pairs<Neon> for Bf16 {
        #[inline(always)]
        fn narrow(first: Neon, second: Neon) -> Neon {
            // SAFETY: see the type.
            unsafe {
                let (first, second) = (bfcvtn(register(first)), bfcvtn(register(second)));
                transmute::<uint16x8_t, Neon>(vcombine_u16(vget_low_u16(first), vget_low_u16(second)))
            }
        }

        #[inline(always)]
        fn join(low: Neon, high: Neon) -> Neon {
            // SAFETY: see the type.
            unsafe { transmute::<uint16x8_t, Neon>(vzip1q_u16(bfcvtn(register(low)), bfcvtn(register(high)))) }
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
pub(crate) mod model {
    use half::bf16;

    use super::{Arithmetic, Pairs, Vector, halves};

    type Wide = crate::simd::Portable<16, 4>;

    pub(crate) struct Bf16;

    fn from_lanes(lane: impl Fn(usize) -> f32) -> Wide {
        // SAFETY: the array has a vector's length.
        unsafe { Wide::load(std::array::from_fn::<_, 16, _>(lane).as_ptr()) }
    }

    fn pair(low: f32, high: f32) -> f32 {
        let [low, high] = [low, high].map(|value| u32::from(bf16::from_f32(value).to_bits()));
        f32::from_bits(high << 16 | low)
    }

    impl Arithmetic<Wide> for Bf16 {
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            Wide::enter(body)
        }

        fn add_product(sums: Wide, left: Wide, right: Wide) -> Wide {
            let (sums, left, right) = (sums.to_array(), left.to_array(), right.to_array());
            from_lanes(|lane| {
                let (a, b) = (halves(left[lane].to_bits()), halves(right[lane].to_bits()));
                sums[lane] + a[1] * b[1] + a[0] * b[0]
            })
        }
    }

    impl Pairs<Wide> for Bf16 {
        fn narrow(first: Wide, second: Wide) -> Wide {
            let both = [first.to_array(), second.to_array()];
            from_lanes(|lane| pair(both.as_flattened()[2 * lane], both.as_flattened()[2 * lane + 1]))
        }

        fn join(low: Wide, high: Wide) -> Wide {
            let (low, high) = (low.to_array(), high.to_array());
            from_lanes(|lane| pair(low[lane], high[lane]))
        }
    }
}
