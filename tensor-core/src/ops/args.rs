//! The kinds of argument that the operator methods accept.

use std::ops::{Range, RangeFull};

use half::{bf16, f16};

use super::{Inputs, Ops};
use crate::error::{bail, ensure};
use crate::op::{Axes, Instr};
use crate::tensor::layout::copied;
use crate::{DType, Result, Scalar};

mod sealed {
    pub trait Sealed {}
}

/// An axis, as any integer. A negative one counts from the end.
pub trait Axis: Copy + sealed::Sealed {
    /// The axis as a number below `rank`.
    fn resolve(self, rank: usize) -> Result<usize>;
}

/// Several axes: one [`Axis`], a list or range of them, or `..` for all.
pub trait AxisList: sealed::Sealed {
    /// The axes as distinct numbers below `rank`, in the order given.
    fn resolve_all(self, rank: usize) -> Result<Axes>;
}

macro_rules! axes {
    ($($integer:ty),*) => {$(
        impl sealed::Sealed for $integer {}

        impl Axis for $integer {
            #[inline]
            fn resolve(self, rank: usize) -> Result<usize> {
                let (axis, count) = (self as i128, rank as i128);
                ensure!((-count..count).contains(&axis), Shape, "axis {axis} is out of range for rank {rank}");
                Ok(if axis < 0 { axis + count } else { axis } as usize)
            }
        }

        impl AxisList for $integer {
            #[inline]
            fn resolve_all(self, rank: usize) -> Result<Axes> {
                Ok(copied(&[self.resolve(rank)?]))
            }
        }
    )*};
}
axes!(i32, i64, isize, usize);

fn distinct(axes: impl IntoIterator<Item: Axis>, rank: usize) -> Result<Axes> {
    let mut resolved = Axes::new();
    for axis in axes {
        let axis = axis.resolve(rank)?;
        ensure!(!resolved.contains(&axis), Shape, "axis {axis} is given twice");
        resolved.push(axis);
    }
    Ok(resolved)
}

macro_rules! axis_lists {
    ($([$($generics:tt)*] $list:ty;)*) => {$(
        impl<$($generics)*> sealed::Sealed for $list {}

        impl<$($generics)*> AxisList for $list {
            fn resolve_all(self, rank: usize) -> Result<Axes> {
                distinct(self.iter().copied(), rank)
            }
        }
    )*};
}
axis_lists! {
    [A: Axis, const N: usize] [A; N];
    [A: Axis, const N: usize] &[A; N];
    [A: Axis] &[A];
    [A: Axis] Vec<A>;
    [A: Axis] &Vec<A>;
    [] Axes;
    [] &Axes;
}

impl sealed::Sealed for Range<usize> {}

impl AxisList for Range<usize> {
    fn resolve_all(self, rank: usize) -> Result<Axes> {
        distinct(self, rank)
    }
}

impl sealed::Sealed for RangeFull {}

impl AxisList for RangeFull {
    fn resolve_all(self, rank: usize) -> Result<Axes> {
        Ok((0..rank).collect())
    }
}

/// An operand of an element-wise method: a `T`, a reference to one, the result of a call that makes one, or a
/// number, which takes the element type of the other operand.
pub trait Arg<T> {
    #[doc(hidden)]
    fn argument<'a>(self) -> Result<Argument<'a, T>>
    where
        Self: 'a;
}

/// An operand as a method receives it. No path leads here from outside, so no other crate can implement [`Arg`].
pub enum Argument<'a, T> {
    Borrowed(&'a T),
    Owned(T),
    Scalar(Scalar),
}

impl<T: Ops> Argument<'_, T> {
    #[inline]
    pub(crate) fn tensor(&self) -> Option<&T> {
        match self {
            Self::Borrowed(tensor) => Some(tensor),
            Self::Owned(tensor) => Some(tensor),
            Self::Scalar(_) => None,
        }
    }

    /// The operand as a tensor. A number takes the type of `x`, which must hold it.
    pub(crate) fn into_tensor(self, x: &T) -> Result<T> {
        match self {
            Self::Borrowed(tensor) => Ok(tensor.clone()),
            Self::Owned(tensor) => Ok(tensor),
            Self::Scalar(number) => {
                self.instr(x.element_type()?, &mut Inputs::new())?;
                x.scalar_like(number)
            }
        }
    }

    /// The instruction that loads the operand. A tensor joins `inputs`, and a number becomes a `dtype`.
    #[inline]
    pub(crate) fn instr<'a>(&'a self, dtype: DType, inputs: &mut Inputs<'a, T>) -> Result<Instr> {
        let &Self::Scalar(value) = self else {
            inputs.extend(self.tensor());
            return Ok(Instr::Input(inputs.len() - 1));
        };
        let cast = value.cast(dtype);
        if !dtype.is_real() || !dtype.is_float() && cast.to_f64() != value.to_f64() {
            bail!(DType, "{value} is not a value of type {dtype}: cast the tensor first");
        }
        Ok(Instr::Const(dtype, cast))
    }
}

impl<T: Ops> Arg<T> for T {
    #[inline]
    fn argument<'a>(self) -> Result<Argument<'a, T>> {
        Ok(Argument::Owned(self))
    }
}

impl<T: Ops> Arg<T> for &T {
    #[inline]
    fn argument<'a>(self) -> Result<Argument<'a, T>>
    where
        Self: 'a,
    {
        Ok(Argument::Borrowed(self))
    }
}

impl<T: Ops> Arg<T> for Result<T> {
    #[inline]
    fn argument<'a>(self) -> Result<Argument<'a, T>> {
        self.map(Argument::Owned)
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl<T: Ops> Arg<T> for $number {
            #[inline]
            fn argument<'a>(self) -> Result<Argument<'a, T>> {
                Ok(Argument::Scalar(self.into()))
            }
        }
    )*};
}
numbers!(Scalar, f64, f32, f16, bf16, i64, i32, i16, i8, u64, u32, u16, u8, usize, bool);
