//! Combining elements along axes, and softmax.

use tensor_core::Result;
use tensor_core::op::{Axes, Reduction};
use tensor_core::ops::{Axis, AxisList};
use tensor_core::prelude::*;

use crate::pattern::Grouping;
use crate::tensor::{pick, sizes};
use crate::{SparseTensor, ensure};

/// What [`SparseTensor::reduce_stored`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Statistic {
    /// The sum.
    Sum,
    /// The mean of floats.
    Mean,
    /// The product.
    Product,
    /// The smallest element; NaN if any is.
    Min,
    /// The largest element; NaN if any is.
    Max,
    /// The sum of the squares.
    SumSquare,
    /// The mean of the squares.
    MeanSquare,
    /// `log(sum(x))`.
    LogSum,
    /// `log(sum(exp(x)))`, without overflow.
    LogSumExp,
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident $statistic:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self, axes: impl AxisList, keep: bool) -> Result<Self> {
            self.reduce_all(Statistic::$statistic, &axes.resolve_all(self.rank())?, keep)
        }
    )*};
}

/// Reductions over any axes, sparse or dense; `..` stands for all. With `keep`, those stay with size 1.
///
/// The elements that are not stored count as the zeros they are, so each result equals the dense one, in type too.
/// [`SparseTensor::reduce_stored`] leaves them out.
///
/// ```
/// use tensor_core::prelude::*;
/// use tensor_sparse::{SparseTensor, Statistic};
///
/// let x = SparseTensor::from_dense(&Tensor::vector([-2.0f32, 0.0, 0.0, -6.0]), 1)?;
/// assert_eq!(x.mean(0, false)?.to_dense()?.item::<f32>()?, -2.0);
/// assert_eq!(x.reduce_stored(Statistic::Mean, 0, false)?.to_dense()?.item::<f32>()?, -4.0);
/// # Ok::<(), tensor_core::Error>(())
/// ```
impl<T: Ops> SparseTensor<T> {
    reductions! {
        /// The sum.
        sum Sum;
        /// The mean of floats.
        mean Mean;
        /// The product.
        prod Product;
        /// The smallest element; NaN if any is.
        min Min;
        /// The largest element; NaN if any is.
        max Max;
        /// The sum of the squares.
        sum_square SumSquare;
        /// The mean of the squares.
        mean_square MeanSquare;
    }

    /// `log(sum(x))`. It is dense, because zeros alone give `-inf`.
    pub fn log_sum(&self, axes: impl AxisList, keep: bool) -> Result<T> {
        self.reduce(Statistic::LogSum, &axes.resolve_all(self.rank())?, keep, true)?.to_dense_with(f64::NEG_INFINITY)
    }

    /// `log(sum(exp(x)))`, without overflow. It is dense, because `n` zeros give `log(n)`.
    pub fn logsumexp(&self, axes: impl AxisList, keep: bool) -> Result<T> {
        let axes = axes.resolve_all(self.rank())?;
        self.reduce(Statistic::LogSumExp, &axes, keep, true)?.to_dense_with(self.extent(&axes).ln())
    }

    /// A statistic of the stored elements alone: a mean divides by their number. The result stores nothing where
    /// there are none.
    pub fn reduce_stored(&self, statistic: Statistic, axes: impl AxisList, keep: bool) -> Result<Self> {
        self.reduce(statistic, &axes.resolve_all(self.rank())?, keep, false)
    }

    /// Exponentials of the stored elements that sum to one along an axis, as if the others were `-inf`.
    pub fn softmax_stored(&self, axis: impl Axis) -> Result<Self> {
        let axis = axis.resolve(self.rank())?;
        if let Some(dense) = self.value_axis(axis) {
            return self.map_stored(|values| values.softmax(dense));
        }
        ensure!(self.dtype().is_float(), DType, "softmax needs floats, but got {}", self.dtype());
        let lanes = self.pattern.project((0..self.sparse_rank()).filter(|&other| other != axis), &self.device())?;
        let x = self.values.cast(self.dtype().accumulator())?;
        let peaks = fold(&lanes, Reduction::Max, &constant(&x), None)?;
        let weights = x.sub(pick(&peaks, lanes.targets()?))?.exp()?;
        self.with_values(weights.div(pick(&lanes.sum(&weights)?, lanes.targets()?))?.cast(self.dtype())?)
    }

    /// How many elements some axes hold.
    fn extent<'a>(&self, axes: impl IntoIterator<Item = &'a usize>) -> f64 {
        axes.into_iter().map(|&axis| self.shape()[axis] as f64).product()
    }

    fn reduce_all(&self, statistic: Statistic, axes: &Axes, keep: bool) -> Result<Self> {
        let result = self.reduce(statistic, axes, keep, true)?;
        if self.extent(axes) != 0.0 || matches!(statistic, Statistic::Sum | Statistic::SumSquare) {
            return Ok(result);
        }
        // With no elements, not even zeros, every result is the statistic's identity.
        let none = self.values.scalar_like(0)?.broadcast_to([0])?;
        let identity = match statistic {
            Statistic::Product => none.prod(0, false),
            Statistic::Min => none.min(0, false),
            Statistic::Max => none.max(0, false),
            _ => none.mean(0, false),
        };
        Self::from_dense(&identity?.broadcast_to(result.shape())?, result.sparse_rank())
    }

    /// The statistic wherever some entry contributes to it.
    fn reduce(&self, statistic: Statistic, axes: &Axes, keep: bool, counts_zeros: bool) -> Result<Self> {
        use Statistic::*;
        let (sparse, dense): (Vec<usize>, Vec<usize>) = axes.iter().partition(|&&axis| axis < self.sparse_rank());
        let kept = (0..self.sparse_rank()).map(|axis| (!sparse.contains(&axis)).then_some(axis));
        let groups = self.pattern.project(kept.filter(|axis| keep || axis.is_some()), &self.device())?;
        let within: Vec<usize> = dense.iter().filter_map(|&axis| self.value_axis(axis)).collect();

        let dtype = if matches!(statistic, Min | Max) { self.dtype() } else { self.dtype().total() };
        let needs_floats = matches!(statistic, Mean | MeanSquare | LogSum | LogSumExp);
        ensure!(dtype.is_float() || !needs_floats, DType, "{statistic:?} needs floats, but got {}", self.dtype());
        let wide = dtype.accumulator();
        let x = self.values.cast(wide)?;
        let x = if matches!(statistic, SumSquare | MeanSquare) { x.square()? } else { x };

        let per_group = |dtype: DType, of: &dyn Fn(usize) -> f64| {
            let values = Tensor::from_scalars(groups.sizes().into_iter().map(of), dtype, &[groups.pattern.len()])?;
            T::lift(values).beside(&x)?.along(0, x.ndim()?)
        };
        let sum = |x: &T| groups.sum(&x.sum(&within, true)?);
        let (lane, block) = (self.extent(&sparse), self.extent(&dense));
        let zeros = |stored: usize| if counts_zeros { (lane - stored as f64) * block } else { 0.0 };
        let combined = |op: Reduction| {
            let has_zeros = per_group(DType::Bool, &|stored| zeros(stored))?;
            let initial = has_zeros.where_(x.scalar_like(0), x.scalar_like(op.identity(wide)))?;
            fold(&groups, op, &x.reduce(op, &within, true)?, Some(initial))
        };
        let values = match statistic {
            Sum | SumSquare => sum(&x)?,
            LogSum => sum(&x)?.log()?,
            Mean | MeanSquare if !counts_zeros => sum(&x)?.div(per_group(wide, &|stored| stored as f64 * block))?,
            Mean | MeanSquare => sum(&x)?.div(lane * block)?,
            Product => combined(Reduction::Product)?,
            Min => combined(Reduction::Min)?,
            Max => combined(Reduction::Max)?,
            LogSumExp => {
                // All of a group's zeros add as much as one element that is the logarithm of their number.
                let rest = per_group(wide, &|stored| zeros(stored).ln())?;
                let peaks = fold(&groups, Reduction::Max, &constant(&x).max(&within, true)?, Some(rest.clone()))?;
                let shift = peaks.is_inf()?.where_(0, &peaks)?;
                let stored = sum(&x.sub(pick(&shift, groups.targets()?))?.exp()?)?;
                stored.add(rest.sub(&shift)?.exp())?.log()?.add(shift)?
            }
        };
        let values = values.cast(dtype)?;
        Self::new(groups.pattern.clone(), if keep { values } else { values.squeeze(within)? })
    }
}

/// Combines the slices of `x` in each group, and `initial`, which broadcasts to the result.
fn fold<T: Ops>(groups: &Grouping, op: Reduction, x: &T, initial: Option<T>) -> Result<T> {
    let initial = initial.map_or_else(|| x.scalar_like(op.identity(x.element_type()?)), Ok)?;
    let shape = [&[groups.pattern.len()], &sizes(x)?[1..]].concat();
    let targets = T::lift(groups.targets()?.clone()).along(0, shape.len())?;
    initial.broadcast_to(shape)?.scatter_with(0, &targets, x, Some(op))
}

/// The same value, with no gradient to work out for a shift that cancels.
fn constant<T: Ops>(x: &T) -> T {
    x.as_eager().map_or_else(|| x.clone(), |value| T::lift(value.clone()))
}
