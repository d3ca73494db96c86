//! NumPy's indexing: a *key* has a part for each axis, such as a position, a slice, a tensor of indices or a mask.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::{Argument, Elementwise, Indexing, Ops, Searching, Views};
use crate::error::{bail, ensure};
use crate::op::Axes;
use crate::op::shapes::{agree, broadcast};
use crate::{DType, Dim, Dims, Error, Result};

/// A key for [`Indexing::at`], [`Indexing::with_at`], [`Tensor::assign_at`](crate::Tensor::assign_at) and
/// [`Tensor::at_mut`](crate::Tensor::at_mut), in which each part means what it does in NumPy.
///
/// | NumPy | Here |
/// |---|---|
/// | `2`, `-1` | `2`, `-1` |
/// | `1:3`, `:-1`, `:` | `1..3`, `..-1`, `..` |
/// | `::2`, `5:1:-1` | `..;2`, `5..1;-1` |
/// | `None`, `...` | `None`, `...` |
/// | An array of integers or of bools | `&tensor` |
///
/// ```
/// use tensor_core::prelude::*;
///
/// let mut x = Tensor::arange(0, 12, 1)?.reshape([3, 4])?;
/// assert_eq!(x.at(idx![-1, ..;-2])?.to_vec::<i32>()?, [11, 9]);
/// x.assign_at(idx![1..3, ..;2], 7)?;
/// assert_eq!(x.at(idx![&x.gt(8)?])?.to_vec::<i32>()?, [9, 11]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[macro_export]
macro_rules! idx {
    (@[$($done:expr),*]) => {{
        // A negative end counts from the end of its axis, and a negative step runs backward.
        #[allow(clippy::reversed_empty_ranges)]
        let key = [$($done),*];
        key
    }};
    (@[$($done:expr),*] ... $(, $($rest:tt)*)?) => {
        $crate::idx!(@[$($done,)* $crate::ops::Subscript::Ellipsis] $($($rest)*)?)
    };
    (@[$($done:expr),*] None $(, $($rest:tt)*)?) => {
        $crate::idx!(@[$($done,)* $crate::ops::Subscript::NewAxis] $($($rest)*)?)
    };
    (@[$($done:expr),*] $range:expr; $step:expr $(, $($rest:tt)*)?) => {
        $crate::idx!(@[$($done,)* $crate::ops::Slice::from($range).step($step).into()] $($($rest)*)?)
    };
    (@[$($done:expr),*] $part:expr $(, $($rest:tt)*)?) => {
        $crate::idx!(@[$($done,)* $crate::ops::Subscript::from($part)] $($($rest)*)?)
    };
    (@$($rest:tt)*) => {
        compile_error!("a part of a key is an integer, a range with an optional `;step`, `None`, `...` or a tensor")
    };
    ($($parts:tt)*) => { $crate::idx!(@[] $($parts)*) };
}

/// Python's `start:end:step`. Bounds that are negative count from the end, and those out of range are clamped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
}

impl Slice {
    /// From `start` up to but not including `end`. A missing bound leaves that end open.
    pub fn new(start: Option<i64>, end: Option<i64>) -> Self {
        Self { start, end, step: 1 }
    }

    /// Sets the distance between elements. A negative one runs backward from the start.
    pub fn step(self, step: i64) -> Self {
        Self { step, ..self }
    }

    fn of<T: Ops>(self, x: &T, axis: usize) -> Result<T> {
        if self == Self::new(None, None) {
            return Ok(x.clone());
        }
        ensure!(self.step != 0, Argument, "the step of a slice cannot be 0");
        let (first, last) = if self.step < 0 { (i64::MAX, i64::MIN) } else { (0, i64::MAX) };
        x.slice(axis, self.start.unwrap_or(first), self.end.unwrap_or(last), self.step)
    }
}

/// One part of a key. [`idx!`](crate::idx) writes a list of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Subscript<T> {
    /// One position of an axis, which is dropped.
    At(i64),
    /// Evenly spaced positions of an axis.
    Slice(Slice),
    /// A new axis of size 1.
    NewAxis,
    /// The whole of every axis that the other parts leave.
    Ellipsis,
    /// Integer positions along one axis, or a bool mask over as many axes as it has.
    Tensor(T),
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Self {
        Self::new(None, None)
    }
}

/// An integer as a position or a bound. No axis is long enough to tell the largest ones apart.
fn saturated(integer: impl TryInto<i64>) -> i64 {
    integer.try_into().unwrap_or(i64::MAX)
}

macro_rules! positions {
    ($($integer:ty),*) => {$(
        impl<T> From<$integer> for Subscript<T> {
            fn from(position: $integer) -> Self {
                Self::At(saturated(position))
            }
        }

        impl From<Range<$integer>> for Slice {
            fn from(range: Range<$integer>) -> Self {
                Self::new(Some(saturated(range.start)), Some(saturated(range.end)))
            }
        }

        impl From<RangeFrom<$integer>> for Slice {
            fn from(range: RangeFrom<$integer>) -> Self {
                Self::new(Some(saturated(range.start)), None)
            }
        }

        impl From<RangeTo<$integer>> for Slice {
            fn from(range: RangeTo<$integer>) -> Self {
                Self::new(None, Some(saturated(range.end)))
            }
        }

        slices!(Range<$integer>, RangeFrom<$integer>, RangeTo<$integer>);
    )*};
}

macro_rules! slices {
    ($($range:ty),*) => {$(
        impl<T> From<$range> for Subscript<T> {
            fn from(range: $range) -> Self {
                Self::Slice(range.into())
            }
        }
    )*};
}
positions!(i32, i64, isize, usize);
slices!(RangeFull, Slice);

impl<T: Ops> From<&T> for Subscript<T> {
    fn from(tensor: &T) -> Self {
        Self::Tensor(tensor.clone())
    }
}

impl<T: Ops> Subscript<T> {
    /// How many axes of the indexed tensor it uses up.
    fn axes(&self) -> Result<usize> {
        match self {
            Self::NewAxis | Self::Ellipsis => Ok(0),
            Self::Tensor(mask) if mask.element_type()? == DType::Bool => mask.ndim(),
            Self::At(_) | Self::Slice(_) | Self::Tensor(_) => Ok(1),
        }
    }
}

/// Whether a key has only positions, slices and new axes, and so gives a view.
pub(crate) fn is_basic<T>(key: &[Subscript<T>]) -> bool {
    !key.iter().any(|part| matches!(part, Subscript::Tensor(_)))
}

/// What a key does to one axis.
enum Step<T> {
    Slice(Slice),
    Select(i64),
    /// These `i64` positions, all within the axis and not negative.
    Pick(T),
}

/// A key, fitted to a tensor.
struct Fitted<T> {
    /// The tensor with the key's new axes, and with the axes under each mask merged.
    x: T,
    /// One for each axis of `x`.
    steps: Vec<Step<T>>,
    /// The shape that the picks broadcast to.
    picked: Dims,
    /// How many sliced axes stand before that shape in the result: NumPy leaves it where the picks were if they stand
    /// together, and else puts it first.
    place: usize,
}

impl<T: Ops> Fitted<T> {
    fn new(x: &T, key: &[Subscript<T>]) -> Result<Self> {
        let used = key.iter().map(Subscript::axes).sum::<Result<usize>>()?;
        let Some(spare) = x.ndim()?.checked_sub(used) else {
            bail!(Index, "the key indexes {used} axes, which are too many for {:?}", x.dims()?);
        };
        let ellipses = key.iter().filter(|part| matches!(part, Subscript::Ellipsis)).count();
        ensure!(ellipses <= 1, Index, "a key can have only one `...`");

        let whole = || Step::Slice((..).into());
        let (mut x, mut steps, mut picking_parts) = (x.clone(), Vec::new(), Vec::new());
        for (number, part) in key.iter().enumerate() {
            let axis = steps.len();
            match part {
                Subscript::Ellipsis => steps.resize_with(axis + spare, whole),
                Subscript::NewAxis => {
                    x = x.unsqueeze(axis)?;
                    steps.push(whole());
                }
                &Subscript::Slice(slice) => steps.push(Step::Slice(slice)),
                &Subscript::At(position) => steps.push(Step::Select(position)),
                Subscript::Tensor(mask) if mask.element_type()? == DType::Bool => {
                    let (axes, shape) = (axis..axis + mask.ndim()?, mask.dims()?);
                    let sizes = &x.dims()?[axes.clone()];
                    ensure!(agree(&shape, sizes), Index, "a mask of {shape:?} does not fit axes of {sizes:?}");
                    x = x.reshape_axes(axes, [Dim::product(sizes)])?;
                    steps.push(Step::Pick(mask.reshape_axes(0..shape.len(), [x.dim(axis)?])?.nonzero()?.squeeze(0)?));
                }
                Subscript::Tensor(indices) => steps.push(Step::Pick(within(indices, x.dim(axis)?)?)),
            }
            // Beside a tensor, a position counts as a pick too.
            if matches!(part, Subscript::At(_) | Subscript::Tensor(_)) {
                picking_parts.push((number, axis));
            }
        }
        steps.resize_with(x.ndim()?, whole);

        let mut picked = Dims::new();
        for step in &steps {
            if let Step::Pick(indices) = step {
                let shape = indices.dims()?;
                picked = broadcast(&picked, &shape)
                    .map_err(|_| Error::Index(format!("indices of {picked:?} and {shape:?} do not broadcast")))?;
            }
        }
        let are_together = picking_parts.windows(2).all(|pair| pair[1].0 == pair[0].0 + 1);
        let place = picking_parts.first().filter(|_| are_together).map_or(0, |&(_, axis)| axis);
        Ok(Self { x, steps, picked, place })
    }

    fn read(self) -> Result<T> {
        // From the last axis, so that dropping one does not move those still to come.
        let mut x = self.x;
        for (axis, step) in self.steps.iter().enumerate().rev() {
            match *step {
                Step::Slice(slice) => x = slice.of(&x, axis)?,
                Step::Select(position) => x = x.select(axis, position)?,
                Step::Pick(_) => {}
            }
        }
        let (mut sliced, mut picks, mut position) = (Axes::new(), Axes::new(), None::<T>);
        for (axis, step) in self.steps.into_iter().filter(|step| !matches!(step, Step::Select(_))).enumerate() {
            let Step::Pick(indices) = step else {
                sliced.push(axis);
                continue;
            };
            picks.push(axis);
            position = Some(match position {
                Some(outer) => outer.mul(T::from_dim(x.dim(axis)?, DType::I64))?.add(indices)?,
                None => indices,
            });
        }
        let Some(position) = position else { return Ok(x.marked_as_view()) };
        let (before, after) = sliced.split_at(self.place);
        let table = x.permute([before, &picks, after].concat())?;
        let merged = self.place..self.place + picks.len();
        let len = Dim::product(&table.dims()?[merged.clone()]);
        table.reshape_axes(merged, [len])?.index_select(self.place, &position)
    }

    /// The row-major position of each element that [`Fitted::read`] gives, in the same shape. Nothing as large as the
    /// whole tensor is made: each axis adds its coordinates, times its stride.
    fn positions(self) -> Result<T> {
        let shape = self.x.dims()?;
        let slices = self.steps.iter().filter(|step| matches!(step, Step::Slice(_))).count();
        let (rank, mut sliced) = (slices + self.picked.len(), 0);
        let mut total = T::from_dim(0, DType::I64)?.beside(&self.x)?;
        for (axis, step) in self.steps.into_iter().enumerate() {
            let all = || T::iota(&shape[axis]);
            let coordinates = match step {
                Step::Select(position) => all()?.select(0, position)?,
                Step::Pick(indices) => indices.along(self.place + self.picked.len() - indices.ndim()?, rank)?,
                Step::Slice(slice) => {
                    let place = if sliced < self.place { sliced } else { sliced + self.picked.len() };
                    sliced += 1;
                    slice.of(&all()?, 0)?.along(place, rank)?
                }
            };
            total = total.add(coordinates.mul(T::from_dim(Dim::product(&shape[axis + 1..]), DType::I64)))?;
        }
        Ok(total)
    }
}

/// Indices into an axis of `size` as `i64`, made non-negative. One that is out of range is an error.
fn within<T: Ops>(indices: &T, size: Dim) -> Result<T> {
    let dtype = indices.element_type()?;
    ensure!(dtype.is_integer(), Index, "an index must be of integers or of bools, but is {dtype}");
    let signed = if dtype == DType::U64 { indices.minimum(i64::MAX)? } else { indices.clone() }.cast(DType::I64)?;
    // A lookup in a table whose entries all share one element checks the range, at no cost in the axis's size.
    let zeros = signed.scalar_like(0)?.broadcast_to([&size])?.index_select(0, &signed)?;
    signed.lt(0)?.where_(T::from_dim(size, DType::I64), zeros)?.add(signed)
}

pub(super) fn read<T: Ops>(x: &T, key: &[Subscript<T>]) -> Result<T> {
    Fitted::new(x, key)?.read()
}

/// `value` in the type of `x`. NumPy lets it have more axes than its place if those have size 1, so such axes go.
pub(crate) fn fitted_value<T: Ops>(x: &T, value: Argument<T>) -> Result<T> {
    let mut value = value.into_tensor(x)?;
    let (own, theirs) = (x.element_type()?, value.element_type()?);
    ensure!(own == theirs, DType, "cannot write {theirs} to a tensor of {own}: cast it first");
    while value.ndim()? > 0 && value.dim(0)? == 1 {
        value = value.squeeze(0)?;
    }
    Ok(value)
}

/// A write through a key, in the form that does least work.
pub(crate) enum Write<T> {
    /// One value goes wherever a mask, which broadcasts to the tensor, is true.
    Fill { mask: T, value: T },
    /// Each of a vector of values goes to its row-major position.
    Scatter { positions: T, values: T },
}

impl<T: Ops> Write<T> {
    pub fn new(x: &T, key: &[Subscript<T>], value: Argument<T>) -> Result<Self> {
        let (shape, value) = (x.dims()?, fitted_value(x, value)?);
        if let [Subscript::Tensor(mask)] = key
            && mask.element_type()? == DType::Bool
            && value.ndim()? == 0
            && shape.get(..mask.ndim()?).is_some_and(|sizes| agree(sizes, &mask.dims().unwrap_or_default()))
        {
            return Ok(Self::Fill { mask: mask.along(0, shape.len())?, value });
        }
        let positions = Fitted::new(x, key)?.positions()?;
        let part = positions.dims()?;
        let flat = |x: T| x.reshape_axes(0..part.len(), [Dim::product(&part)]);
        Ok(Self::Scatter { values: flat(value.broadcast_to(&part)?)?, positions: flat(positions)? })
    }

    pub fn applied_to(self, x: &T) -> Result<T> {
        match self {
            Self::Fill { mask, value } => mask.where_(value, x),
            Self::Scatter { positions, values } => {
                let shape = x.dims()?;
                let flat = x.reshape_axes(0..shape.len(), [Dim::product(&shape)])?;
                flat.scatter(0, &positions, &values)?.reshape_axes(0..1, shape)
            }
        }
    }
}
