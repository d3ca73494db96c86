//! [`Lanes`] on AVX2 and AVX-512, each with and without VNNI.

use std::arch::x86_64::*;

use super::Lanes;
use crate::simd::{Avx2, Avx512, Vector};

macro_rules! lanes {
    ($name:ident($register:ty), $float:ty, $features:literal, $vnni_features:literal,
     $set:ident, $load:ident, $store:ident, $add:ident, $mul:ident, $and:ident, $shift:ident, $convert:ident,
     $dot:ident, $pairs:ident, $add_halves:ident, $join:ident, $raise_halves:ident, $lower_halves:ident,
     $load_bytes:ident, $store_bytes:ident) => {
        /// The type is only named where its instructions were detected, so its intrinsics may run.
        #[derive(Clone, Copy)]
        pub(in crate::quant) struct $name<const VNNI: bool>($register);

        impl<const VNNI: bool> Lanes for $name<VNNI> {
            type Float = $float;
            const NARROW: bool = !VNNI;

            #[inline(always)]
            fn enter<R>(body: impl FnOnce() -> R) -> R {
                /// # Safety
                /// The processor has these features.
                #[inline(never)]
                #[target_feature(enable = $features)]
                fn without<R>(body: impl FnOnce() -> R) -> R {
                    body()
                }
                /// # Safety
                /// The processor has these features.
                #[inline(never)]
                #[target_feature(enable = $features, enable = $vnni_features)]
                fn with<R>(body: impl FnOnce() -> R) -> R {
                    body()
                }
                // SAFETY: see the type.
                unsafe { if VNNI { with(body) } else { without(body) } }
            }

            #[inline(always)]
            fn splat(value: i32) -> Self {
                // SAFETY: see the type.
                Self(unsafe { $set(value) })
            }

            #[inline(always)]
            unsafe fn load(from: *const i32) -> Self {
                // SAFETY: see the type; this reads just an element for each lane, at any alignment.
                Self(unsafe { $load(from.cast()) })
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut i32) {
                // SAFETY: see the type; this writes just an element for each lane.
                unsafe { $store(to.cast(), self.0) }
            }

            #[inline(always)]
            unsafe fn load_bytes(from: *const u8) -> Self {
                // SAFETY: see the type; this reads just a byte for each lane.
                Self(unsafe { $load_bytes(from) })
            }

            #[inline(always)]
            unsafe fn store_bytes(self, to: *mut u8) {
                // SAFETY: see the type; this writes just a byte for each lane.
                unsafe { $store_bytes(self.0, to) }
            }

            #[inline(always)]
            fn from_bits(floats: $float) -> Self {
                // SAFETY: see the type; the two are one size.
                unsafe { Self::load(std::ptr::from_ref(&floats).cast()) }
            }

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                // SAFETY: see the type.
                Self(unsafe { $add(self.0, other.0) })
            }

            #[inline(always)]
            fn mul(self, other: Self) -> Self {
                // SAFETY: see the type.
                Self(unsafe { $mul(self.0, other.0) })
            }

            #[inline(always)]
            fn and(self, other: Self) -> Self {
                // SAFETY: see the type.
                Self(unsafe { $and(self.0, other.0) })
            }

            #[inline(always)]
            fn shift(self, bits: u32) -> Self {
                // SAFETY: see the type.
                Self(unsafe { $shift(self.0, _mm_cvtsi32_si128(bits as i32)) })
            }

            #[inline(always)]
            fn to_floats(self) -> $float {
                // SAFETY: see the type; the register holds a vector's worth.
                unsafe { <$float>::load(std::ptr::from_ref(&$convert(self.0)).cast()) }
            }

            #[inline(always)]
            fn dot(self, unsigned: Self, signed: Self) -> Self {
                // SAFETY: see the type.
                Self(unsafe {
                    if VNNI {
                        $dot(self.0, unsigned.0, signed.0)
                    } else {
                        $add_halves(self.0, $pairs(unsigned.0, signed.0))
                    }
                })
            }

            #[inline(always)]
            fn signed_halves(self) -> [Self; 2] {
                // SAFETY: see the type.
                unsafe { [Self($lower_halves::<8>($raise_halves::<8>(self.0))), Self($lower_halves::<8>(self.0))] }
            }

            #[inline(always)]
            fn wide_dot(self, other: Self) -> Self {
                // SAFETY: see the type.
                Self(unsafe { $join(self.0, other.0) })
            }

            #[inline(always)]
            fn widen(self) -> Self {
                // SAFETY: see the type.
                if VNNI { self } else { Self(unsafe { $join(self.0, $set(0x0001_0001)) }) }
            }
        }
    };
}

/// # Safety
/// The processor must have AVX2, and `from` 8 bytes.
#[inline(always)]
unsafe fn load_8_bytes(from: *const u8) -> __m256i {
    // SAFETY: both instructions are within AVX2, and the load is of 8 bytes.
    unsafe { _mm256_cvtepu8_epi32(_mm_loadu_si64(from)) }
}

/// # Safety
/// The processor must have AVX2, and `to` room for 8 bytes.
#[inline(always)]
unsafe fn store_8_bytes(lanes: __m256i, to: *mut u8) {
    // SAFETY: the instructions are within AVX2, and the store is of 8 bytes.
    unsafe {
        let halves = _mm256_shuffle_epi8(lanes, _mm256_set1_epi32(0x0c08_0400));
        _mm_storeu_si64(to, _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves)));
    }
}

/// # Safety
/// The processor must have AVX-512 F, and `from` 16 bytes.
#[inline(always)]
unsafe fn load_16_bytes(from: *const u8) -> __m512i {
    // SAFETY: both instructions are within AVX-512 F, and the load is of 16 bytes.
    unsafe { _mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast())) }
}

/// # Safety
/// The processor must have AVX-512 F, and `to` room for 16 bytes.
#[inline(always)]
unsafe fn store_16_bytes(lanes: __m512i, to: *mut u8) {
    // SAFETY: both instructions are within AVX-512 F, and the store is of 16 bytes.
    unsafe { _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(lanes)) }
}

lanes!(
    Ymm(__m256i),
    Avx2,
    "avx2,fma,f16c",
    "avxvnni",
    _mm256_set1_epi32,
    _mm256_loadu_si256,
    _mm256_storeu_si256,
    _mm256_add_epi32,
    _mm256_mullo_epi32,
    _mm256_and_si256,
    _mm256_srl_epi32,
    _mm256_cvtepi32_ps,
    _mm256_dpbusd_avx_epi32,
    _mm256_maddubs_epi16,
    _mm256_add_epi16,
    _mm256_madd_epi16,
    _mm256_slli_epi16,
    _mm256_srai_epi16,
    load_8_bytes,
    store_8_bytes
);
lanes!(
    Zmm(__m512i),
    Avx512,
    "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl",
    "avx512vnni",
    _mm512_set1_epi32,
    _mm512_loadu_si512,
    _mm512_storeu_si512,
    _mm512_add_epi32,
    _mm512_mullo_epi32,
    _mm512_and_si512,
    _mm512_srl_epi32,
    _mm512_cvtepi32_ps,
    _mm512_dpbusd_epi32,
    _mm512_maddubs_epi16,
    _mm512_add_epi16,
    _mm512_madd_epi16,
    _mm512_slli_epi16,
    _mm512_srai_epi16,
    load_16_bytes,
    store_16_bytes
);
