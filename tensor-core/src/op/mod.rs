//! The instruction set shared by eager tensors, graphs, gradients and backends.
//!
//! Most users call the methods of the [`prelude`](crate::prelude) and never name an [`Op`]. Backends match
//! on it. The documentation of each variant is the contract between the two; core checks shapes and types
//! against it before a kernel runs.
//!
//! The parameters of an op, [`Instr`] among them, are closed: a kernel that takes an op must understand all of it. New
//! behaviour comes as a new [`Op`], which a backend may decline, or as a new [`Unary`] or [`Binary`], which `eval` defines.

pub(crate) mod control;
pub(crate) mod fused;
pub(crate) mod hosted;
pub(crate) mod infer;
mod map;
mod scalar;
pub(crate) mod shapes;
pub(crate) mod sparse;
mod window;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use control::DeferredOp;
pub use control::{CustomOp, Loop, Shared};
pub(crate) use fused::chain_layers;
pub use fused::{Fused, Precision, Stage};
pub use map::{Binary, Instr, Program, Reg, Unary};
pub(crate) use sparse::Sides;
pub use sparse::{Csr, SparseOp};
pub use window::{Conv, Pool, PoolAxis, PoolKind, Sweep};

pub use crate::composite::pad::Pad;
pub use crate::composite::recurrent::{Cell, Recurrent};
pub use crate::composite::top_k::TopK;
use crate::composite::{core_op, host_op};
use crate::{Constant, DType, Dim, Dims, Error, Graph};

/// A short list of axes.
pub type Axes = SmallVec<[usize; 5]>;

/// One operation. Axes are non-negative, and indices are `i64` or `i32` and count from the end if negative.
#[derive(Clone, Debug, Hash)]
#[non_exhaustive]
pub enum Op {
    /// An input of a graph.
    Input,
    /// A value fixed when the graph was built.
    Constant(Constant),
    /// A small integer or bool tensor whose elements are worked out on the host.
    Values {
        /// The element type.
        dtype: DType,
        /// The shape.
        shape: Axes,
        /// The elements in row-major order.
        values: Dims,
    },
    /// The `i64` vector `0..len`, made on the host.
    Iota(Dim),
    /// Its input, unchanged.
    Identity,
    /// An expression whose construction failed. Using it gives the error.
    #[doc(hidden)]
    Invalid(Shared<Error>),

    /// Another view of the input's memory. Backends never see it.
    View(View),

    /// Primitive: a scalar program at each position of the broadcast inputs. The output may have any strides,
    /// and may be larger than the inputs, which then broadcast to it.
    Map(Program),
    /// Primitive: combines along `axes`, which are sorted and stay with size 1. Narrow floats sum in `f32`.
    Reduce {
        /// How two elements combine.
        op: Reduction,
        /// The axes to combine along.
        axes: Axes,
    },
    /// Primitive: `[.., m, k]` by `[.., k, n]`, both of rank 2 or more. The leading axes broadcast.
    MatMul,
    /// Primitive: `(data, indices)` of equal rank give `out[i, j, k] = data[i, indices[i, j, k], k]` for axis 1.
    /// The other axes broadcast. An index out of range is an error.
    Gather {
        /// The axis that the indices select along.
        axis: usize,
    },
    /// Primitive: `(data, indices, updates)` of equal rank give `data` with
    /// `out[i, indices[i, j, k], k] = updates[i, j, k]` for axis 1, in order of `j`. The indices broadcast to
    /// the updates, whose other axes are those of `data`.
    ///
    /// The kernel finds the output already holding `data`, and gets a placeholder as that input.
    Scatter {
        /// The axis that the indices select along.
        axis: usize,
        /// How an update combines with what is there; `None` replaces it.
        combine: Option<Reduction>,
    },

    /// Joins the inputs along an axis. Core does it with copying maps.
    Concat {
        /// The axis to join along.
        axis: usize,
    },
    /// `(x [n, c, ..], w [o, c / groups, ..])` give `[n, o, ..]`: cross-correlation with zero padding.
    Conv(Conv),
    /// `(x [n, c, ..], w [c, o / groups, ..])` give `[n, o, ..]`. Padding is cut from the full result; where it is
    /// negative, zeros are added.
    ConvTranspose(Conv),
    /// `x [n, c, ..]` gives the maximum or the mean of each window.
    Pool(Pool),
    /// Softmax, or its logarithm. A row that is all `-inf` gives NaN.
    Softmax {
        /// The axis that sums to one.
        axis: usize,
        /// Whether to give the logarithm.
        log: bool,
    },
    /// `(x, scale?, bias?)`: normalises over trailing axes. Scale and bias broadcast to `x`.
    Norm(Norm),
    /// `(q [b, hq, s, d], k [b, hk, t, d], v [b, hk, t, e], mask?)` give `[b, hq, s, e]`. Each run of `hq / hk`
    /// query heads shares a key head. The mask has rank 4, broadcasts to `[b, hq, s, t]` and is added to the
    /// scaled scores.
    Attention(Attention),
    /// `(q, k, v, mask?, is_seen?, sinks?, lengths?)`: as [`Op::Attention`], with more done to the scores. [`Scoring`] says
    /// which of the optional inputs there are. The keys and values may share another float type, as a narrow cache does.
    AttentionWith(Attention, Scoring),
    /// The `i64` index of the extreme along an axis, which stays with size 1. NaN counts as the extreme.
    ArgReduce {
        /// The axis to search.
        axis: usize,
        /// Whether to find the largest rather than the smallest.
        max: bool,
        /// Whether the last of equal elements wins rather than the first.
        last: bool,
    },
    /// Running sums, each including its own element.
    CumSum {
        /// The axis to sum along.
        axis: usize,
    },
    /// The `i64` indices that sort an axis. Equal elements keep their order, and NaN counts as largest.
    ArgSort {
        /// The axis to sort.
        axis: usize,
        /// Whether the largest comes first.
        descending: bool,
    },
    /// `x` gives the largest or the smallest elements along an axis, in the order of [`Op::ArgSort`], and then their `i64`
    /// indices.
    TopK(TopK),
    /// `(x, value?)` give `x` continued past the ends of its axes. The value broadcasts to the result.
    Pad(Pad),
    /// `(x, indices [places, taps], weights [places, taps])` give `x` resized to so many places along an axis: for axis 1,
    /// `out[i, j, k]` is the sum over `t` of `weights[j, t] * x[i, indices[j, t], k]`. The indices are `i64`, and one
    /// outside the axis stands for its nearest end. `x` has the weights' float type, or is `u8` beside weights of `f32`.
    Resample {
        /// The axis to resize.
        axis: usize,
    },
    /// `(x [n, c, pixels], indices [n, taps, places], weights [n, taps, places])` give `[n, c, places]`: `out[i, j, k]` is
    /// the sum over `t` of `weights[i, t, k] * x[i, j, indices[i, t, k]]`. The indices are as for [`Op::Resample`]. A tap
    /// whose weight is 0 is left out, even if its pixel is infinite.
    Sample,
    /// [`RecurrentInputs`](crate::backend::RecurrentInputs) give the hidden state after each step,
    /// `[steps, batch, size]`, and then each last state.
    Recurrent(Arc<Recurrent>),
    /// `(x, scale, zero)`, broadcast, give `round(x / scale) + zero`, saturated to the integer type of `zero`.
    Quantize,
    /// `(q, scale, zero)`, broadcast, give `(q - zero) * scale` in the float type of `scale`.
    Dequantize,
    /// `(a, b, a_zero, b_zero)`, each pair `u8` or `i8`, give the exact `i32` product of `a - a_zero` and
    /// `b - b_zero`. The zeros broadcast to `[.., m, 1]` and `[.., 1, n]`.
    IntMatMul,
    /// `(x, w, x_zero, w_zero)`, each pair `u8` or `i8`, give the exact `i32` convolution of `x - x_zero` with
    /// `w - w_zero`. `x_zero` has one element, and `w_zero` is a vector of one, or of one per output channel.
    IntConv(Conv),
    /// `(a [.., k], codes [n, blocks, bytes], scales [n, blocks], zeros [n, blocks]?)` give `[.., n]`: the product
    /// with block-quantised weights `(code - zero) * scale`. Codes are packed into `u8` from the low bits up,
    /// and the last block may reach past `k`. Scales and zeros have the type of `a`; the default zero is
    /// `2^(bits - 1)`.
    BlockMatMul(BlockFormat),
    /// `(a, codes, scales, levels [16])`: as [`Op::BlockMatMul`] with 4-bit codes, for weights `levels[code] * scale`.
    TableMatMul {
        /// The codes that share a scale.
        block: usize,
    },
    /// `(x, grad)` give the gradient of the weights of a convolution of `x` whose output has gradient `grad`.
    ConvWeightsGrad {
        /// The convolution.
        conv: Conv,
        /// The weights' spatial sizes.
        size: Dims,
    },
    /// `(x, grad)` give the gradient of `x` through pooling. That of a maximum goes to its first occurrence.
    PoolGrad(Pool),
    /// `(x, grad, scale?)` give the gradient of `x` through a normalisation.
    NormGrad(Norm),
    /// `(q, k, v, grad, mask?, is_seen?)` give the gradients of `q`, `k` and `v` through attention, whose scoring has nothing
    /// else. Those of `k` and `v` are given for each query head, and are yet to be summed over the heads that share them.
    AttentionGrad(Attention, Scoring),
    /// A product or a sum with the values of a sparse matrix.
    Sparse(SparseOp),
    /// An op with a map before or after it. The compiler makes one only if the backend has a kernel for it.
    Fused(Arc<Fused>),
    /// Layers that each take the result of the one before as their input 0; [`chain_layers`] deals out the other
    /// inputs. Only a backend's own [rewrite](crate::backend::Backend::rewrite) makes one.
    Chain(Arc<[Fused]>),

    /// `(condition, inputs..)` runs the first graph on the inputs if the condition holds, else the second.
    If(Shared<[Graph; 2]>),
    /// Runs a graph repeatedly.
    Loop(Shared<Loop>),
    /// An operation that runs on the host. Backends never see it.
    Custom(Shared<dyn CustomOp>),
    /// An operation that is compiled once its inputs are at hand.
    #[doc(hidden)]
    Deferred(Shared<dyn DeferredOp>),
}

/// A change of shape and strides.
#[derive(Clone, Debug, Hash, PartialEq)]
#[non_exhaustive]
pub enum View {
    /// The same elements in row-major order, in this shape. It copies if strides cannot express that.
    Reshape(Dims),
    /// Output axis `i` is input axis `axes[i]`.
    Permute(Axes),
    /// `len` elements of an axis, `step` apart, from `start`.
    Slice {
        /// The axis to cut.
        axis: usize,
        /// The first index.
        start: Dim,
        /// How many elements.
        len: Dim,
        /// The distance between them; negative to go backward.
        step: Dim,
    },
    /// The input repeated to fill this shape.
    Broadcast(Dims),
    /// Sliding windows: `axis` counts the windows, and a new last axis runs within each.
    Window {
        /// The axis to slide along.
        axis: usize,
        /// The elements in a window.
        size: Dim,
        /// The distance between windows.
        step: usize,
        /// The distance between a window's elements.
        dilation: usize,
    },
    /// The same bytes as another type. If its size differs, the last axis grows or shrinks to match.
    Bitcast(DType),
}

/// A way to combine elements. `Min` and `Max` propagate NaN; on bool they are "all" and "any".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// Addition.
    Sum,
    /// Multiplication.
    Product,
    /// The smaller.
    Min,
    /// The larger.
    Max,
}

/// Layer or RMS normalisation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Norm {
    /// Whether the mean is subtracted first (layer normalisation) or not (RMS).
    pub centre: bool,
    /// How many trailing axes are normalised together.
    pub axes: usize,
    /// Added to the mean square before its root is taken.
    pub epsilon: f64,
}

impl Hash for Norm {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.centre, self.axes, self.epsilon.to_bits()).hash(state);
    }
}

/// Scaled dot-product attention.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The factor on the scores.
    pub scale: f64,
    /// Whether query `i` sees only the keys up to `i + t - s`, so that the last query sees them all.
    pub causal: bool,
    /// Whether a row whose weights would be NaN, as when every key is masked with `-inf`, gives zeros.
    pub zero_masked_rows: bool,
}

impl Attention {
    /// With this factor on the scores, usually `1 / sqrt(d)`, and every key seen.
    pub fn new(scale: f64) -> Self {
        Self { scale, causal: false, zero_masked_rows: false }
    }

    /// Sets whether a query sees only the keys up to its own position.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }
}

impl Hash for Attention {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.scale.to_bits(), self.causal, self.zero_masked_rows).hash(state);
    }
}

/// What [`Op::AttentionWith`] does to the scaled scores before their softmax, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scoring {
    /// Squashes each score `s` to `cap * tanh(s / cap)`.
    pub soft_cap: Option<f64>,
    /// Adds a mask, which has rank 4 and broadcasts to `[b, hq, s, t]`.
    pub has_mask: bool,
    /// Takes a bool tensor shaped like a mask. Where it is false the score becomes `-inf`, even if it was NaN.
    pub has_is_seen: bool,
    /// Takes a vector with a *sink* for each query head: the score of one more key, whose value is zero.
    pub has_sinks: bool,
    /// Takes an `i64` for each entry of the batch, which then has only so many of the first keys, in place of `t`. It is
    /// clamped to what there is. The values after those must be finite.
    pub has_lengths: bool,
    /// Hides from query `i` the keys up to `i + t - s - window`, so that a causal query sees this many at most.
    pub window: Option<usize>,
}

impl Scoring {
    /// The `mask`, `is_seen`, `sinks` and `lengths` among the inputs after `v`, or `None` if those are too few or too many.
    pub fn optional<'a, T>(&self, inputs: &'a [T]) -> Option<[Option<&'a T>; 4]> {
        let present = [self.has_mask, self.has_is_seen, self.has_sinks, self.has_lengths];
        let mut rest = inputs.iter();
        (present.iter().filter(|&&has| has).count() == inputs.len())
            .then(|| present.map(|has| if has { rest.next() } else { None }))
    }
}

impl Hash for Scoring {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.soft_cap.map(f64::to_bits), self.has_mask, self.has_is_seen, self.has_sinks).hash(state);
        (self.has_lengths, self.window).hash(state);
    }
}

/// How the weights of [`Op::BlockMatMul`] are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockFormat {
    /// The bits of a code: 2, 4 or 8.
    pub bits: usize,
    /// The codes that share a scale.
    pub block: usize,
    /// Whether a kernel may round `a` to 8 bits, block by block.
    pub int8_activations: bool,
}

impl Op {
    /// A short name, for profiles and errors.
    pub fn name(&self) -> String {
        let name = match self {
            Self::Input => "Input",
            Self::Constant(_) => "Constant",
            Self::Values { .. } => "Values",
            Self::Iota(_) => "Iota",
            Self::Identity => "Identity",
            Self::Invalid(_) => "Invalid",
            Self::View(View::Reshape(_)) => "Reshape",
            Self::View(View::Permute(_)) => "Permute",
            Self::View(View::Slice { .. }) => "Slice",
            Self::View(View::Broadcast(_)) => "Broadcast",
            Self::View(View::Window { .. }) => "Window",
            Self::View(View::Bitcast(_)) => "Bitcast",
            Self::Map(_) => "Map",
            Self::Reduce { .. } => "Reduce",
            Self::MatMul => "MatMul",
            Self::Gather { .. } => "Gather",
            Self::Scatter { .. } => "Scatter",
            Self::Concat { .. } => "Concat",
            Self::Conv(_) => "Conv",
            Self::ConvTranspose(_) => "ConvTranspose",
            Self::Pool(_) => "Pool",
            Self::Softmax { .. } => "Softmax",
            Self::Norm(_) => "Norm",
            Self::Attention(_) | Self::AttentionWith(..) => "Attention",
            Self::ArgReduce { .. } => "ArgReduce",
            Self::CumSum { .. } => "CumSum",
            Self::ArgSort { .. } => "ArgSort",
            Self::TopK(_) => "TopK",
            Self::Pad(_) => "Pad",
            Self::Resample { .. } => "Resample",
            Self::Sample => "Sample",
            Self::Recurrent(_) => "Recurrent",
            Self::Quantize => "Quantize",
            Self::Dequantize => "Dequantize",
            Self::IntMatMul => "IntMatMul",
            Self::IntConv(_) => "IntConv",
            Self::BlockMatMul(_) => "BlockMatMul",
            Self::TableMatMul { .. } => "TableMatMul",
            Self::ConvWeightsGrad { .. } => "ConvWeightsGrad",
            Self::PoolGrad(_) => "PoolGrad",
            Self::NormGrad(_) => "NormGrad",
            Self::AttentionGrad(..) => "AttentionGrad",
            Self::Sparse(op) => op.name(),
            Self::Fused(fused) => return fused.name(),
            Self::Chain(layers) => return layers.iter().map(Fused::name).collect::<Vec<_>>().join("+"),
            Self::If(_) => "If",
            Self::Loop(_) => "Loop",
            Self::Custom(op) => op.name(),
            Self::Deferred(op) => op.name(),
        };
        name.to_owned()
    }

    /// Calls `visit` on each integer parameter that may be symbolic. At run time a kernel sees them all known.
    pub(crate) fn visit_dims(&mut self, visit: &mut dyn FnMut(&mut Dim)) {
        match self {
            Self::Values { values: dims, .. } | Self::View(View::Reshape(dims) | View::Broadcast(dims)) => {
                dims.iter_mut().for_each(visit);
            }
            Self::Iota(dim) | Self::View(View::Window { size: dim, .. }) => visit(dim),
            Self::View(View::Slice { start, len, step, .. }) => [start, len, step].into_iter().for_each(visit),
            Self::Conv(conv) | Self::ConvTranspose(conv) | Self::IntConv(conv) => conv.padding_mut().for_each(visit),
            Self::ConvWeightsGrad { conv, size } => conv.padding_mut().chain(size).for_each(visit),
            Self::Pool(pool) | Self::PoolGrad(pool) => pool
                .axes
                .iter_mut()
                .flat_map(|axis| [&mut axis.sweep.pad_before, &mut axis.sweep.pad_after, &mut axis.overhang])
                .for_each(visit),
            Self::Fused(fused) => Arc::make_mut(fused).core.visit_dims(visit),
            Self::Chain(layers) => Arc::make_mut(layers).iter_mut().for_each(|layer| layer.core.visit_dims(visit)),
            Self::TopK(top) => visit(&mut top.count),
            Self::Pad(pad) => pad.amounts.iter_mut().flatten().for_each(visit),
            Self::View(View::Permute(_) | View::Bitcast(_))
            | Self::Input
            | Self::Constant(_)
            | Self::Identity
            | Self::Invalid(_)
            | Self::Concat { .. }
            | Self::If(_)
            | Self::Loop(_)
            | Self::Custom(_)
            | Self::Deferred(_)
            | host_op!()
            | Self::Softmax { .. }
            | Self::Norm(_)
            | Self::NormGrad(_)
            | Self::AttentionGrad(..)
            | Self::Attention(_)
            | Self::AttentionWith(..)
            | Self::ArgReduce { .. }
            | Self::Resample { .. }
            | Self::Sample
            | Self::Recurrent(_)
            | Self::Sparse(_)
            | Self::Quantize
            | Self::Dequantize
            | Self::IntMatMul
            | Self::BlockMatMul(_)
            | Self::TableMatMul { .. } => {}
        }
    }

    /// The parameters that are not known yet, in the order of [`Op::visit_dims`].
    pub(crate) fn symbolic_dims(&self) -> Vec<Dim> {
        let mut found = Vec::new();
        if !matches!(self, Self::Map(_) | Self::Constant(_)) {
            self.clone().visit_dims(&mut |dim| found.extend(dim.known().is_none().then(|| dim.clone())));
        }
        found
    }

    /// Whether a backend may be asked for a kernel for this op.
    pub(crate) fn takes_kernel(&self) -> bool {
        !matches!(self, core_op!())
    }
}
