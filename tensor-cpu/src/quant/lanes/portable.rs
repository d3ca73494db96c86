//! [`Lanes`] as a plain array.

use std::array::from_fn;

use super::Lanes;
use crate::simd::{Portable, Vector};

#[derive(Clone, Copy)]
pub(in crate::quant) struct Plain<const LANES: usize, const PANEL_VECTORS: usize>([i32; LANES]);

impl<const N: usize, const P: usize> Lanes for Plain<N, P> {
    type Float = Portable<N, P>;
    const NARROW: bool = false;

    #[inline(never)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline]
    fn splat(value: i32) -> Self {
        Self([value; N])
    }

    #[inline]
    unsafe fn load(from: *const i32) -> Self {
        // SAFETY: this reads just an element for each lane, at any alignment.
        Self(unsafe { from.cast::<[i32; N]>().read_unaligned() })
    }

    #[inline]
    unsafe fn store(self, to: *mut i32) {
        // SAFETY: this writes just an element for each lane.
        unsafe { to.cast::<[i32; N]>().write_unaligned(self.0) }
    }

    #[inline]
    unsafe fn load_bytes(from: *const u8) -> Self {
        // SAFETY: this reads just a byte for each lane.
        Self(unsafe { from.cast::<[u8; N]>().read() }.map(i32::from))
    }

    #[inline]
    unsafe fn store_bytes(self, to: *mut u8) {
        // SAFETY: this writes just a byte for each lane.
        unsafe { to.cast::<[u8; N]>().write(self.0.map(|lane| lane as u8)) }
    }

    #[inline]
    fn from_bits(floats: Self::Float) -> Self {
        let floats = floats.to_array();
        Self(from_fn(|i| floats[i].to_bits() as i32))
    }

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i].wrapping_add(other.0[i])))
    }

    #[inline]
    fn mul(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i].wrapping_mul(other.0[i])))
    }

    #[inline]
    fn and(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i] & other.0[i]))
    }

    #[inline]
    fn shift(self, bits: u32) -> Self {
        Self(self.0.map(|lane| (lane as u32 >> bits) as i32))
    }

    #[inline]
    fn to_floats(self) -> Self::Float {
        // SAFETY: the array has a vector's length.
        unsafe { Portable::load(self.0.map(|lane| lane as f32).as_ptr()) }
    }

    #[inline]
    fn dot(self, unsigned: Self, signed: Self) -> Self {
        let lane = |i: usize| {
            let product = |byte: u32| (unsigned.0[i] >> byte & 0xff) * (signed.0[i] << (24 - byte) >> 24);
            self.0[i].wrapping_add(product(0) + product(8) + product(16) + product(24))
        };
        Self(from_fn(lane))
    }

    #[inline]
    fn widen(self) -> Self {
        self
    }
}
