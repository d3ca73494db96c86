//! The methods of a dense tensor that work along its axes: reductions, views, indexing and layers.

use tensor_autograd::prelude::*;
use tensor_core::op::{Attention, Conv, Pool};
use tensor_core::ops::{PadMode, Resize};
use tensor_core::{Error, Result};

use super::arguments::{Argument, Arguments, Axes, Fill, Operand, choose, either, unknown};
use super::elementwise;
use super::table::methods;

/// Applies an operation to the tensor, or the list of them, that is the first argument.
pub fn dense(name: &str, args: &mut Arguments) -> Result<Argument> {
    Ok(Argument::Dense(match name {
        "concat" => Var::concat(&args.take::<Vec<Var>>("the parts")?, args.take::<i64>("the axis")?),
        "stack" => Var::stack(&args.take::<Vec<Var>>("the parts")?, args.take::<i64>("the axis")?),
        "parameter" => parameter(&args.take("the tensor")?),
        "split" | "sort" | "topk" => {
            let parts = to_several(name, &args.take("the tensor")?, args)?;
            return Ok(Argument::List(parts.into_iter().map(Argument::Dense).collect()));
        }
        _ => to_one(name, &args.take("the tensor")?, args),
    }?))
}

methods! {
    TO_SEVERAL, fn to_several(name, x: Var, args) -> Vec<Var>, else unknown();

    /// Cuts an axis into parts of these sizes.
    split(sizes: Vec<usize>, axis: i64 = 0) => x.split(axis, sizes);
    /// The sorted elements, and where each came from.
    sort(axis: i64 = -1, descending: bool = false) => x.sort(axis, descending).map(pair);
    /// The `k` largest or smallest elements, and where each came from.
    topk(k: usize, axis: i64 = -1, largest: bool = true) => x.topk(k, axis, largest).map(pair);
}

methods! {
    TO_ONE, fn to_one(name, x: Var, args) -> Var, else elementwise::apply(name, x, args);

    /// The sum along some axes, or all. That of integers or bools has 64 bits.
    sum(axis: Axes = None, keepdims: bool = false) => x.sum(axis.of(x.ndim()?), keepdims);
    /// The mean of floats.
    mean(axis: Axes = None, keepdims: bool = false) => x.mean(axis.of(x.ndim()?), keepdims);
    /// The product.
    prod(axis: Axes = None, keepdims: bool = false) => x.prod(axis.of(x.ndim()?), keepdims);
    /// The smallest element.
    min(axis: Axes = None, keepdims: bool = false) => x.min(axis.of(x.ndim()?), keepdims);
    /// The largest element.
    max(axis: Axes = None, keepdims: bool = false) => x.max(axis.of(x.ndim()?), keepdims);
    /// Whether all are true.
    all(axis: Axes = None, keepdims: bool = false) => x.all(axis.of(x.ndim()?), keepdims);
    /// Whether any is true.
    any(axis: Axes = None, keepdims: bool = false) => x.any(axis.of(x.ndim()?), keepdims);
    /// `log(sum(exp(x)))`.
    logsumexp(axis: Axes = None, keepdims: bool = false) => x.logsumexp(axis.of(x.ndim()?), keepdims);
    /// The variance, with `correction` taken from the count.
    var(axis: Axes = None, correction: usize = 0, keepdims: bool = false) => x.var(axis.of(x.ndim()?), correction, keepdims);
    /// The standard deviation, with `correction` taken from the count.
    std(axis: Axes = None, correction: usize = 0, keepdims: bool = false) => x.std(axis.of(x.ndim()?), correction, keepdims);
    /// The `p`-norm.
    norm(p: f64 = 2, axis: Axes = None, keepdims: bool = false) => x.norm(p, axis.of(x.ndim()?), keepdims);
    /// The index of the largest element along an axis, or of all in row-major order.
    argmax(axis: Option<i64> = None, keepdims: bool = false) => along(x, axis, keepdims, |x, axis| x.argmax(axis, keepdims));
    /// The index of the smallest element along an axis, or of all in row-major order.
    argmin(axis: Option<i64> = None, keepdims: bool = false) => along(x, axis, keepdims, |x, axis| x.argmin(axis, keepdims));
    /// The running sum along an axis, or of all elements in row-major order.
    cumsum(axis: Option<i64> = None) => along(x, axis, false, |x, axis| x.cumsum(axis));

    /// The same elements in another shape, in which one size may be -1.
    reshape(shape: Vec<i64>) => x.reshape(shape);
    /// The tensor repeated to a shape, without a copy.
    broadcast_to(shape: Vec<usize>) => x.broadcast_to(shape);
    /// The tensor tiled so many times along each axis.
    tile(counts: Vec<usize>) => x.repeat(counts);
    /// Merges the axes from `first` to `last`.
    flatten(first: i64 = 0, last: i64 = -1) => x.flatten(first, last);
    /// Removes these axes of size 1, or all such.
    squeeze(axis: Axes = None) => match axis.0 {
        Some(axes) => x.squeeze(axes),
        None => x.reshape(x.dims()?.into_iter().filter(|size| size.known() != Some(1))),
    };
    /// Inserts an axis of size 1.
    unsqueeze(axis: i64) => x.unsqueeze(axis);
    /// The axes in another order.
    permute(axes: Vec<i64>) => x.permute(axes);
    /// Swaps two axes.
    swapaxes(first: i64, second: i64) => x.transpose(first, second);
    /// Swaps the last two axes.
    t() => x.t();
    /// Reverses some axes, or all.
    flip(axis: Axes = None) => x.flip(axis.of(x.ndim()?));
    /// One position along an axis, which is removed.
    select(axis: i64, index: i64) => x.select(axis, index);
    /// Python's `start:end:step` along an axis.
    slice(axis: i64, start: Option<i64> = None, end: Option<i64> = None, step: i64 = 1) => {
        let (first, last) = if step < 0 { (i64::MAX, i64::MIN) } else { (0, i64::MAX) };
        x.slice(axis, start.unwrap_or(first), end.unwrap_or(last), step)
    };
    /// Adds `(before, after)` elements to each of the last axes. `fill` may be "edge", "reflect" or "wrap".
    pad(padding: Vec<Vec<i64>>, fill: Fill = 0) => pad(x, padding, fill);

    /// Picks one element along an axis for each index, as PyTorch's `gather`.
    gather(axis: i64, indices: Var) => x.gather(axis, &indices);
    /// Picks whole slices along an axis.
    index_select(axis: i64, indices: Var) => x.index_select(axis, &indices);
    /// A copy with `updates` written where `gather` would read.
    scatter(axis: i64, indices: Var, updates: Var) => x.scatter(axis, &indices, &updates);
    /// A copy with `updates` added where `gather` would read.
    scatter_add(axis: i64, indices: Var, updates: Var) => x.scatter_add(axis, &indices, &updates);
    /// A new last axis that marks each of these class indices.
    one_hot(classes: usize) => x.one_hot(classes);
    /// The lower triangle of the last two axes.
    tril(diagonal: i64 = 0) => x.tril(diagonal);
    /// The upper triangle of the last two axes.
    triu(diagonal: i64 = 0) => x.triu(diagonal);

    /// The matrix product, whose leading axes broadcast.
    matmul(other: Var) => x.matmul(&other);
    /// Exponentials that sum to one along an axis.
    softmax(axis: i64 = -1) => x.softmax(axis);
    /// The logarithm of `softmax`, without underflow.
    log_softmax(axis: i64 = -1) => x.log_softmax(axis);
    /// Convolves `[n, c, ...]` with weights `[o, c / groups, ...]`.
    conv(weights: Var, bias: Option<Var> = None, stride: usize = 1, padding: usize = 0, dilation: usize = 1, groups: usize = 1) =>
        x.conv(&weights, bias.as_ref(), &convolution(x.ndim()?.saturating_sub(2), [stride, padding, dilation, groups]));
    /// The transpose of `conv`, with weights `[c, o / groups, ...]`.
    conv_transpose(weights: Var, bias: Option<Var> = None, stride: usize = 1, padding: usize = 0, dilation: usize = 1, groups: usize = 1) =>
        x.conv_transpose(&weights, bias.as_ref(), &convolution(x.ndim()?.saturating_sub(2), [stride, padding, dilation, groups]));
    /// The maximum of each window of `[n, c, ...]`. The stride is the window's size unless given.
    max_pool(window: Vec<usize>, stride: Option<usize> = None, padding: usize = 0) => pool(x, Pool::max(&window), stride, padding);
    /// The mean of each window.
    avg_pool(window: Vec<usize>, stride: Option<usize> = None, padding: usize = 0) => pool(x, Pool::mean(&window), stride, padding);
    /// Interpolates the last axes to these sizes. `filter` may be "nearest", "linear" or "cubic".
    resize(sizes: Vec<usize>, filter: String = "linear", antialias: bool = false) => {
        let filters = [("nearest", Resize::NEAREST), ("linear", Resize::LINEAR), ("cubic", Resize::CUBIC)];
        let how = choose("the filter", &filter, &filters)?;
        x.resize(sizes, if antialias { how.antialias() } else { how })
    };
    /// Scaled dot-product attention of these queries, all as `[batch, heads, tokens, size]`.
    attention(keys: Var, values: Var, mask: Option<Var> = None, scale: Option<f64> = None, causal: bool = false) => {
        let usual = (x.dim(-1)?.get()? as f64).sqrt().recip();
        x.attention(&keys, &values, mask.as_ref(), Attention::new(scale.unwrap_or(usual)).causal(causal))
    };

    /// The same value, through which no gradient flows.
    detach() => Ok(x.detach());
}

pub(super) fn pair((values, indices): (Var, Var)) -> Vec<Var> {
    vec![values, indices]
}

/// Applies `work` along an axis, or else along all the elements.
pub(super) fn along(
    x: &Var,
    axis: Option<i64>,
    keeps_rank: bool,
    work: impl Fn(&Var, i64) -> Result<Var>,
) -> Result<Var> {
    match axis {
        Some(axis) => work(x, axis),
        None if keeps_rank => work(&x.reshape(vec![-1i64])?, 0)?.reshape(vec![1i64; x.ndim()?]),
        None => work(&x.reshape(vec![-1i64])?, 0),
    }
}

fn pad(x: &Var, padding: Vec<Vec<i64>>, fill: Fill) -> Result<Var> {
    let pair = |ends: Vec<i64>| match ends[..] {
        [before, after] => Ok((before, after)),
        _ => Err(Error::Argument("the padding of an axis must be [before, after]".into())),
    };
    let padding = padding.into_iter().map(pair).collect::<Result<Vec<_>>>()?;
    let modes = [("edge", PadMode::Edge), ("reflect", PadMode::Reflect), ("wrap", PadMode::Wrap)];
    match fill {
        Fill::Mode(mode) => x.pad_with(padding, choose("the fill", &mode, &modes)?),
        Fill::Value(value) => either!(value; x.pad(padding, value)),
    }
}

pub(super) fn convolution(spatial: usize, [stride, padding, dilation, groups]: [usize; 4]) -> Conv {
    Conv::new(spatial).stride(stride).padding(padding).dilation(dilation).groups(groups)
}

fn pool(x: &Var, pool: Pool, stride: Option<usize>, padding: usize) -> Result<Var> {
    x.pool(&stride.into_iter().fold(pool, Pool::stride).padding(padding))
}

fn parameter(x: &Var) -> Result<Var> {
    match x.element_type()? {
        dtype if dtype.is_float() => Ok(Var::parameter(x.tensor()?.clone())),
        dtype => Err(Error::DType(format!("a parameter must be of a float type, not {dtype}"))),
    }
}
