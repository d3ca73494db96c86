//! Several vectors that go through a calculation in step.
//!
//! A polynomial is one long chain of dependent operations, and a core looks only so far ahead to overlap one
//! vector's chain with the next. Interleaving a few puts independent operations side by side.

use std::ops::{Add, Div, Mul, Sub};

use super::Vector;

/// `N` vectors.
#[derive(Clone, Copy)]
pub(crate) struct Batch<V, const N: usize>(pub [V; N]);

/// The batch of `$element` for each index `$i`.
macro_rules! each {
    ($i:ident => $element:expr) => {{
        let $i = 0;
        let mut all = [$element; N];
        for $i in 1..N {
            all[$i] = $element;
        }
        Batch(all)
    }};
}

impl<V: Vector, const N: usize> Batch<V, N> {
    /// Loads vectors that start `stride` elements apart.
    ///
    /// # Safety
    /// There must be `V::LANES` elements at each of the `N` starts.
    #[inline(always)]
    pub unsafe fn load(from: *const f32, stride: usize) -> Self {
        // SAFETY: `i` is below `N`, so this is one of the starts.
        unsafe { each!(i => V::load(from.add(i * stride))) }
    }

    /// Stores vectors that start `stride` elements apart.
    ///
    /// # Safety
    /// There must be room for `V::LANES` elements at each of the `N` starts.
    #[inline(always)]
    pub unsafe fn store(self, to: *mut f32, stride: usize) {
        for i in 0..N {
            // SAFETY: `i` is below `N`, so this is one of the starts.
            unsafe { self.0[i].store(to.add(i * stride)) }
        }
    }

    #[inline(always)]
    pub fn repeat(vector: V) -> Self {
        Self([vector; N])
    }

    /// The sum of the vectors.
    #[inline(always)]
    pub fn total(self) -> V {
        let mut total = self.0[0];
        for i in 1..N {
            total = total + self.0[i];
        }
        total
    }

    /// Applies `apply` to the arguments' vectors one at a time.
    #[inline(always)]
    pub fn zip(self, other: Self, apply: impl Fn(V, V) -> V) -> Self {
        each!(i => apply(self.0[i], other.0[i]))
    }

    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self::repeat(V::splat(value))
    }

    #[inline(always)]
    pub fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    pub fn select(mask: Batch<V::Mask, N>, if_true: Self, if_false: Self) -> Self {
        each!(i => V::select(mask.0[i], if_true.0[i], if_false.0[i]))
    }
}

/// Gives a batch the methods of [`Vector`] with these names.
macro_rules! methods {
    ($($name:ident($($argument:ident),*) -> $result:ty;)*) => {
        impl<V: Vector, const N: usize> Batch<V, N> {$(
            #[inline(always)]
            pub fn $name(self, $($argument: Self),*) -> Batch<$result, N> {
                each!(i => self.0[i].$name($($argument.0[i]),*))
            }
        )*}
    };
}
methods! {
    mul_add(factor, addend) -> V;
    max(other) -> V;
    min(other) -> V;
    and(other) -> V;
    xor(other) -> V;
    abs() -> V;
    sqrt() -> V;
    sign_bit() -> V;
    shift_into_exponent() -> V;
    shift_out_of_exponent() -> V;
    lt(other) -> V::Mask;
    eq(other) -> V::Mask;
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<V: Vector, const N: usize> $trait for Batch<V, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(i => self.0[i].$method(other.0[i]))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);
