//! The element types of the sparse kernels, and a register of each.

use crate::simd::Vector;

/// An element type. Integers wrap.
pub(super) trait Number: Copy + Default + 'static {
    /// A register of them, given the instruction set's register of `f32`.
    type Lanes<V: Vector>: Lanes<Self>;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

/// What the kernels need of [`Vector`], for any [`Number`].
pub(super) trait Lanes<T>: Copy {
    const COUNT: usize;

    fn fill(value: T) -> Self;
    /// Reads `count` elements, or a whole register if there are more, and zeroes the other lanes.
    ///
    /// # Safety
    /// `from` must have `count.min(COUNT)` elements.
    unsafe fn read(from: *const T, count: usize) -> Self;
    /// As [`Lanes::read`], for at most a register's elements.
    ///
    /// # Safety
    /// `count` must be at most `COUNT`, and `from` must have that many elements.
    #[inline(always)]
    unsafe fn read_first(from: *const T, count: usize) -> Self {
        // SAFETY: `read` takes no more than the `count` elements.
        unsafe { Self::read(from, count) }
    }
    /// Writes `count` lanes, or all of them if there is room for more.
    ///
    /// # Safety
    /// `to` must have room for `count.min(COUNT)` elements.
    unsafe fn write(self, to: *mut T, count: usize);
    /// `self + a * b`.
    fn add_product(self, a: Self, b: Self) -> Self;
    fn add_lanes(self, other: Self) -> Self;
    fn total(self) -> T;
}

impl<V: Vector> Lanes<f32> for V {
    const COUNT: usize = V::LANES;

    #[inline(always)]
    fn fill(value: f32) -> Self {
        V::splat(value)
    }

    #[inline(always)]
    unsafe fn read(from: *const f32, count: usize) -> Self {
        // SAFETY: `COUNT` is `V::LANES`, so this reads `count.min(COUNT)` elements.
        unsafe { V::load_upto(from, count) }
    }

    #[inline(always)]
    unsafe fn read_first(from: *const f32, count: usize) -> Self {
        // SAFETY: `count` is at most `COUNT`, which is `V::LANES`, and just that many are read.
        unsafe { V::load_first(from, count) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, count: usize) {
        // SAFETY: `COUNT` is `V::LANES`, so this writes `count.min(COUNT)` elements.
        unsafe { self.store_upto(to, count) }
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }

    #[inline(always)]
    fn add_lanes(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn total(self) -> f32 {
        self.sum()
    }
}

/// The register of the other types, which the compiler vectorises.
#[derive(Clone, Copy)]
pub(super) struct Four<T>([T; 4]);

impl<T: Number> Lanes<T> for Four<T> {
    const COUNT: usize = 4;

    #[inline(always)]
    fn fill(value: T) -> Self {
        Self([value; 4])
    }

    #[inline(always)]
    unsafe fn read(from: *const T, count: usize) -> Self {
        // SAFETY: at most `count` elements are read.
        Self(std::array::from_fn(|lane| if lane < count { unsafe { *from.add(lane) } } else { T::default() }))
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut T, count: usize) {
        // SAFETY: at most `count` elements are written.
        (0..4).filter(|&lane| lane < count).for_each(|lane| unsafe { to.add(lane).write(self.0[lane]) });
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane].plus(a.0[lane].times(b.0[lane]))))
    }

    #[inline(always)]
    fn add_lanes(self, other: Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane].plus(other.0[lane])))
    }

    #[inline(always)]
    fn total(self) -> T {
        self.0[0].plus(self.0[2]).plus(self.0[1].plus(self.0[3]))
    }
}

macro_rules! numbers {
    ($($type:ty: $lanes:ty, $plus:path, $minus:path, $times:path;)*) => {$(
        impl Number for $type {
            type Lanes<V: Vector> = $lanes;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                $minus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}
numbers! {
    f32: V, std::ops::Add::add, std::ops::Sub::sub, std::ops::Mul::mul;
    f64: Four<f64>, std::ops::Add::add, std::ops::Sub::sub, std::ops::Mul::mul;
    i32: Four<i32>, i32::wrapping_add, i32::wrapping_sub, i32::wrapping_mul;
    i64: Four<i64>, i64::wrapping_add, i64::wrapping_sub, i64::wrapping_mul;
}
