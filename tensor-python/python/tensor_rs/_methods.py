"""The methods of tensors. `cargo xtask test-python --update` writes this from tensor-bindings."""

# ruff: noqa: E501
# fmt: off

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._handles import flat, lift

if TYPE_CHECKING:
    import numpy.typing as npt

    from ._sparse import SparseTensor
    from ._tensor import Tensor

Array: TypeAlias = "Tensor | npt.NDArray[Any]"
Operand: TypeAlias = "Array | float"
Axes: TypeAlias = "int | Sequence[int] | None"


class DenseMethods(_native.Dense):
    __slots__ = ()

    def neg(self) -> Tensor:
        """`-x`."""
        return lift(_native.dense("neg", self))

    def abs(self) -> Tensor:
        """The absolute value."""
        return lift(_native.dense("abs", self))

    def sign(self) -> Tensor:
        """-1, 0 or 1."""
        return lift(_native.dense("sign", self))

    def floor(self) -> Tensor:
        """Rounds down."""
        return lift(_native.dense("floor", self))

    def ceil(self) -> Tensor:
        """Rounds up."""
        return lift(_native.dense("ceil", self))

    def round(self) -> Tensor:
        """Rounds to the nearest integer, and a tie to the even one."""
        return lift(_native.dense("round", self))

    def trunc(self) -> Tensor:
        """Rounds towards zero."""
        return lift(_native.dense("trunc", self))

    def sqrt(self) -> Tensor:
        """The square root."""
        return lift(_native.dense("sqrt", self))

    def rsqrt(self) -> Tensor:
        """`1 / sqrt(x)`."""
        return lift(_native.dense("rsqrt", self))

    def square(self) -> Tensor:
        """`x * x`."""
        return lift(_native.dense("square", self))

    def recip(self) -> Tensor:
        """`1 / x`."""
        return lift(_native.dense("recip", self))

    def exp(self) -> Tensor:
        """`e^x`."""
        return lift(_native.dense("exp", self))

    def expm1(self) -> Tensor:
        """`e^x - 1`."""
        return lift(_native.dense("expm1", self))

    def log(self) -> Tensor:
        """The natural logarithm."""
        return lift(_native.dense("log", self))

    def log1p(self) -> Tensor:
        """`log(1 + x)`."""
        return lift(_native.dense("log1p", self))

    def log2(self) -> Tensor:
        """The logarithm to base 2."""
        return lift(_native.dense("log2", self))

    def log10(self) -> Tensor:
        """The logarithm to base 10."""
        return lift(_native.dense("log10", self))

    def sin(self) -> Tensor:
        """The sine."""
        return lift(_native.dense("sin", self))

    def cos(self) -> Tensor:
        """The cosine."""
        return lift(_native.dense("cos", self))

    def tan(self) -> Tensor:
        """The tangent."""
        return lift(_native.dense("tan", self))

    def asin(self) -> Tensor:
        """The inverse sine."""
        return lift(_native.dense("asin", self))

    def acos(self) -> Tensor:
        """The inverse cosine."""
        return lift(_native.dense("acos", self))

    def atan(self) -> Tensor:
        """The inverse tangent."""
        return lift(_native.dense("atan", self))

    def sinh(self) -> Tensor:
        """The hyperbolic sine."""
        return lift(_native.dense("sinh", self))

    def cosh(self) -> Tensor:
        """The hyperbolic cosine."""
        return lift(_native.dense("cosh", self))

    def tanh(self) -> Tensor:
        """The hyperbolic tangent."""
        return lift(_native.dense("tanh", self))

    def erf(self) -> Tensor:
        """The error function."""
        return lift(_native.dense("erf", self))

    def sigmoid(self) -> Tensor:
        """The logistic function."""
        return lift(_native.dense("sigmoid", self))

    def silu(self) -> Tensor:
        """`x * sigmoid(x)`."""
        return lift(_native.dense("silu", self))

    def gelu(self) -> Tensor:
        """The exact GELU."""
        return lift(_native.dense("gelu", self))

    def relu(self) -> Tensor:
        """`max(x, 0)`."""
        return lift(_native.dense("relu", self))

    def softplus(self) -> Tensor:
        """`log(1 + e^x)`."""
        return lift(_native.dense("softplus", self))

    def is_nan(self) -> Tensor:
        """Whether each element is NaN."""
        return lift(_native.dense("is_nan", self))

    def is_inf(self) -> Tensor:
        """Whether each element is infinite."""
        return lift(_native.dense("is_inf", self))

    def not_(self) -> Tensor:
        """The logical or bitwise complement."""
        return lift(_native.dense("not", self))

    def add(self, other: Operand) -> Tensor:
        """The sum."""
        return lift(_native.dense("add", self, other))

    def sub(self, other: Operand) -> Tensor:
        """The difference."""
        return lift(_native.dense("sub", self, other))

    def mul(self, other: Operand) -> Tensor:
        """The product."""
        return lift(_native.dense("mul", self, other))

    def div(self, other: Operand) -> Tensor:
        """The quotient of floats. For integers see `div_floor` and `div_trunc`."""
        return lift(_native.dense("div", self, other))

    def div_floor(self, other: Operand) -> Tensor:
        """The quotient, rounded down."""
        return lift(_native.dense("div_floor", self, other))

    def div_trunc(self, other: Operand) -> Tensor:
        """The quotient, rounded towards zero."""
        return lift(_native.dense("div_trunc", self, other))

    def remainder(self, other: Operand) -> Tensor:
        """The remainder, with the sign of `other`."""
        return lift(_native.dense("remainder", self, other))

    def pow(self, other: Operand) -> Tensor:
        """The power."""
        return lift(_native.dense("pow", self, other))

    def minimum(self, other: Operand) -> Tensor:
        """The smaller of each pair."""
        return lift(_native.dense("minimum", self, other))

    def maximum(self, other: Operand) -> Tensor:
        """The larger of each pair."""
        return lift(_native.dense("maximum", self, other))

    def atan2(self, other: Operand) -> Tensor:
        """The angle of the point `(other, x)`."""
        return lift(_native.dense("atan2", self, other))

    def xor(self, other: Operand) -> Tensor:
        """Logical or bitwise exclusive or."""
        return lift(_native.dense("xor", self, other))

    def eq(self, other: Operand) -> Tensor:
        """`x == other`."""
        return lift(_native.dense("eq", self, other))

    def ne(self, other: Operand) -> Tensor:
        """`x != other`."""
        return lift(_native.dense("ne", self, other))

    def lt(self, other: Operand) -> Tensor:
        """`x < other`."""
        return lift(_native.dense("lt", self, other))

    def le(self, other: Operand) -> Tensor:
        """`x <= other`."""
        return lift(_native.dense("le", self, other))

    def gt(self, other: Operand) -> Tensor:
        """`x > other`."""
        return lift(_native.dense("gt", self, other))

    def ge(self, other: Operand) -> Tensor:
        """`x >= other`."""
        return lift(_native.dense("ge", self, other))

    def and_(self, other: Operand) -> Tensor:
        """Logical or bitwise and."""
        return lift(_native.dense("and", self, other))

    def or_(self, other: Operand) -> Tensor:
        """Logical or bitwise or."""
        return lift(_native.dense("or", self, other))

    def leaky_relu(self, slope: Operand = 0.01) -> Tensor:
        """`x`, times `slope` where it is negative."""
        return lift(_native.dense("leaky_relu", self, slope))

    def clamp(self, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """Each element, brought within the bounds that are given."""
        return lift(_native.dense("clamp", self, min, max))

    def where(self, yes: Operand, no: Operand) -> Tensor:
        """`yes` where this bool tensor is true, and `no` elsewhere."""
        return lift(_native.dense("where", self, yes, no))

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The sum along some axes, or all. That of integers or bools has 64 bits."""
        return lift(_native.dense("sum", self, axis, keepdims))

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The mean of floats."""
        return lift(_native.dense("mean", self, axis, keepdims))

    def prod(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The product."""
        return lift(_native.dense("prod", self, axis, keepdims))

    def min(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The smallest element."""
        return lift(_native.dense("min", self, axis, keepdims))

    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The largest element."""
        return lift(_native.dense("max", self, axis, keepdims))

    def all(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Whether all are true."""
        return lift(_native.dense("all", self, axis, keepdims))

    def any(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Whether any is true."""
        return lift(_native.dense("any", self, axis, keepdims))

    def logsumexp(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """`log(sum(exp(x)))`."""
        return lift(_native.dense("logsumexp", self, axis, keepdims))

    def var(self, axis: Axes = None, correction: int = 0, keepdims: bool = False) -> Tensor:
        """The variance, with `correction` taken from the count."""
        return lift(_native.dense("var", self, axis, correction, keepdims))

    def std(self, axis: Axes = None, correction: int = 0, keepdims: bool = False) -> Tensor:
        """The standard deviation, with `correction` taken from the count."""
        return lift(_native.dense("std", self, axis, correction, keepdims))

    def norm(self, p: float = 2, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The `p`-norm."""
        return lift(_native.dense("norm", self, p, axis, keepdims))

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The index of the largest element along an axis, or of all in row-major order."""
        return lift(_native.dense("argmax", self, axis, keepdims))

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The index of the smallest element along an axis, or of all in row-major order."""
        return lift(_native.dense("argmin", self, axis, keepdims))

    def cumsum(self, axis: int | None = None) -> Tensor:
        """The running sum along an axis, or of all elements in row-major order."""
        return lift(_native.dense("cumsum", self, axis))

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """The same elements in another shape, in which one size may be -1."""
        return lift(_native.dense("reshape", self, flat(shape)))

    def broadcast_to(self, *shape: int | Sequence[int]) -> Tensor:
        """The tensor repeated to a shape, without a copy."""
        return lift(_native.dense("broadcast_to", self, flat(shape)))

    def tile(self, *counts: int | Sequence[int]) -> Tensor:
        """The tensor tiled so many times along each axis."""
        return lift(_native.dense("tile", self, flat(counts)))

    def flatten(self, first: int = 0, last: int = -1) -> Tensor:
        """Merges the axes from `first` to `last`."""
        return lift(_native.dense("flatten", self, first, last))

    def squeeze(self, axis: Axes = None) -> Tensor:
        """Removes these axes of size 1, or all such."""
        return lift(_native.dense("squeeze", self, axis))

    def unsqueeze(self, axis: int) -> Tensor:
        """Inserts an axis of size 1."""
        return lift(_native.dense("unsqueeze", self, axis))

    def permute(self, *axes: int | Sequence[int]) -> Tensor:
        """The axes in another order."""
        return lift(_native.dense("permute", self, flat(axes)))

    def swapaxes(self, first: int, second: int) -> Tensor:
        """Swaps two axes."""
        return lift(_native.dense("swapaxes", self, first, second))

    def t(self) -> Tensor:
        """Swaps the last two axes."""
        return lift(_native.dense("t", self))

    def flip(self, axis: Axes = None) -> Tensor:
        """Reverses some axes, or all."""
        return lift(_native.dense("flip", self, axis))

    def select(self, axis: int, index: int) -> Tensor:
        """One position along an axis, which is removed."""
        return lift(_native.dense("select", self, axis, index))

    def slice(self, axis: int, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
        """Python's `start:end:step` along an axis."""
        return lift(_native.dense("slice", self, axis, start, end, step))

    def pad(self, padding: Sequence[Sequence[int]], fill: Operand | str = 0) -> Tensor:
        """Adds `(before, after)` elements to each of the last axes. `fill` may be "edge", "reflect" or "wrap"."""
        return lift(_native.dense("pad", self, padding, fill))

    def gather(self, axis: int, indices: Array) -> Tensor:
        """Picks one element along an axis for each index, as PyTorch's `gather`."""
        return lift(_native.dense("gather", self, axis, indices))

    def index_select(self, axis: int, indices: Array) -> Tensor:
        """Picks whole slices along an axis."""
        return lift(_native.dense("index_select", self, axis, indices))

    def scatter(self, axis: int, indices: Array, updates: Array) -> Tensor:
        """A copy with `updates` written where `gather` would read."""
        return lift(_native.dense("scatter", self, axis, indices, updates))

    def scatter_add(self, axis: int, indices: Array, updates: Array) -> Tensor:
        """A copy with `updates` added where `gather` would read."""
        return lift(_native.dense("scatter_add", self, axis, indices, updates))

    def one_hot(self, classes: int) -> Tensor:
        """A new last axis that marks each of these class indices."""
        return lift(_native.dense("one_hot", self, classes))

    def tril(self, diagonal: int = 0) -> Tensor:
        """The lower triangle of the last two axes."""
        return lift(_native.dense("tril", self, diagonal))

    def triu(self, diagonal: int = 0) -> Tensor:
        """The upper triangle of the last two axes."""
        return lift(_native.dense("triu", self, diagonal))

    def matmul(self, other: Array) -> Tensor:
        """The matrix product, whose leading axes broadcast."""
        return lift(_native.dense("matmul", self, other))

    def softmax(self, axis: int = -1) -> Tensor:
        """Exponentials that sum to one along an axis."""
        return lift(_native.dense("softmax", self, axis))

    def log_softmax(self, axis: int = -1) -> Tensor:
        """The logarithm of `softmax`, without underflow."""
        return lift(_native.dense("log_softmax", self, axis))

    def conv(self, weights: Array, bias: Array | None = None, stride: int = 1, padding: int = 0, dilation: int = 1, groups: int = 1) -> Tensor:
        """Convolves `[n, c, ...]` with weights `[o, c / groups, ...]`."""
        return lift(_native.dense("conv", self, weights, bias, stride, padding, dilation, groups))

    def conv_transpose(self, weights: Array, bias: Array | None = None, stride: int = 1, padding: int = 0, dilation: int = 1, groups: int = 1) -> Tensor:
        """The transpose of `conv`, with weights `[c, o / groups, ...]`."""
        return lift(_native.dense("conv_transpose", self, weights, bias, stride, padding, dilation, groups))

    def max_pool(self, window: Sequence[int], stride: int | None = None, padding: int = 0) -> Tensor:
        """The maximum of each window of `[n, c, ...]`. The stride is the window's size unless given."""
        return lift(_native.dense("max_pool", self, window, stride, padding))

    def avg_pool(self, window: Sequence[int], stride: int | None = None, padding: int = 0) -> Tensor:
        """The mean of each window."""
        return lift(_native.dense("avg_pool", self, window, stride, padding))

    def resize(self, sizes: Sequence[int], filter: str = "linear", antialias: bool = False) -> Tensor:
        """Interpolates the last axes to these sizes. `filter` may be "nearest", "linear" or "cubic"."""
        return lift(_native.dense("resize", self, sizes, filter, antialias))

    def attention(self, keys: Array, values: Array, mask: Array | None = None, scale: float | None = None, causal: bool = False) -> Tensor:
        """Scaled dot-product attention of these queries, all as `[batch, heads, tokens, size]`."""
        return lift(_native.dense("attention", self, keys, values, mask, scale, causal))

    def detach(self) -> Tensor:
        """The same value, through which no gradient flows."""
        return lift(_native.dense("detach", self))

    def split(self, sizes: Sequence[int], axis: int = 0) -> list[Tensor]:
        """Cuts an axis into parts of these sizes."""
        return lift(_native.dense("split", self, sizes, axis))

    def sort(self, axis: int = -1, descending: bool = False) -> list[Tensor]:
        """The sorted elements, and where each came from."""
        return lift(_native.dense("sort", self, axis, descending))

    def topk(self, k: int, axis: int = -1, largest: bool = True) -> list[Tensor]:
        """The `k` largest or smallest elements, and where each came from."""
        return lift(_native.dense("topk", self, k, axis, largest))

    def asinh(self) -> Tensor:
        """The inverse hyperbolic sine."""
        return lift(_native.dense("asinh", self))

    def acosh(self) -> Tensor:
        """The inverse hyperbolic cosine."""
        return lift(_native.dense("acosh", self))

    def atanh(self) -> Tensor:
        """The inverse hyperbolic tangent."""
        return lift(_native.dense("atanh", self))

    def is_finite(self) -> Tensor:
        """Whether each element is neither infinite nor NaN."""
        return lift(_native.dense("is_finite", self))

    def signbit(self) -> Tensor:
        """Whether each float is below 0 or is -0."""
        return lift(_native.dense("signbit", self))

    def copysign(self, other: Operand) -> Tensor:
        """The magnitude of each float, with the sign of `other`."""
        return lift(_native.dense("copysign", self, other))

    def hypot(self, other: Operand) -> Tensor:
        """`sqrt(x^2 + other^2)`, without overflow."""
        return lift(_native.dense("hypot", self, other))

    def logaddexp(self, other: Operand) -> Tensor:
        """`log(e^x + e^other)`, without overflow."""
        return lift(_native.dense("logaddexp", self, other))

    def shl(self, other: Operand) -> Tensor:
        """Shifts bits left."""
        return lift(_native.dense("shl", self, other))

    def shr(self, other: Operand) -> Tensor:
        """Shifts bits right."""
        return lift(_native.dense("shr", self, other))

    def isclose(self, other: Operand, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
        """Whether `|x - other| <= atol + rtol * |other|`."""
        return lift(_native.dense("isclose", self, other, rtol, atol))

    def median(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The median of floats along some axes, or all."""
        return lift(_native.dense("median", self, axis, keepdims))

    def count_nonzero(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """How many elements are not zero."""
        return lift(_native.dense("count_nonzero", self, axis, keepdims))

    def cumprod(self, axis: int | None = None) -> Tensor:
        """The running product along an axis, or of all elements in row-major order."""
        return lift(_native.dense("cumprod", self, axis))

    def diff(self, axis: int = -1) -> Tensor:
        """Each element less the one before it along an axis."""
        return lift(_native.dense("diff", self, axis))

    def argsort(self, axis: int = -1, descending: bool = False) -> Tensor:
        """The indices that sort an axis. Equal elements keep their order."""
        return lift(_native.dense("argsort", self, axis, descending))

    def searchsorted(self, values: Operand, side: str = "left") -> Tensor:
        """Where each of `values` goes in the sorted last axis: on the "left" or the "right" of equal elements."""
        return lift(_native.dense("searchsorted", self, values, side))

    def isin(self, others: Array) -> Tensor:
        """Whether each element equals any of `others`."""
        return lift(_native.dense("isin", self, others))

    def bincount(self, weights: Array | None = None, minlength: int = 0) -> Tensor:
        """How often each of 0, 1, 2 and so on occurs in this vector, or the sum of the `weights` beside it."""
        return lift(_native.dense("bincount", self, weights, minlength))

    def moveaxis(self, source: int, destination: int) -> Tensor:
        """Moves one axis to another position."""
        return lift(_native.dense("moveaxis", self, source, destination))

    def roll(self, shift: int, axis: int | None = None) -> Tensor:
        """Moves elements towards the end of an axis, or of all in row-major order, and the last ones round to the front."""
        return lift(_native.dense("roll", self, shift, axis))

    def repeat(self, count: int, axis: int | None = None) -> Tensor:
        """Repeats each element along an axis, or all in row-major order."""
        return lift(_native.dense("repeat", self, count, axis))

    def outer(self, other: Array) -> Tensor:
        """The product of each element of this vector with each of another."""
        return lift(_native.dense("outer", self, other))

    def vecdot(self, other: Array) -> Tensor:
        """The dot products along the last axis."""
        return lift(_native.dense("vecdot", self, other))

    def cross(self, other: Array) -> Tensor:
        """The cross products along the last axis."""
        return lift(_native.dense("cross", self, other))

    def diag(self, offset: int = 0) -> Tensor:
        """The matrix that has this vector as a diagonal, or a diagonal of this matrix."""
        return lift(_native.dense("diag", self, offset))

    def diagonal(self, offset: int = 0) -> Tensor:
        """A diagonal of the last two axes."""
        return lift(_native.dense("diagonal", self, offset))

    def diag_embed(self, offset: int = 0) -> Tensor:
        """The matrices that have the last axis as a diagonal."""
        return lift(_native.dense("diag_embed", self, offset))

    def trace(self, offset: int = 0) -> Tensor:
        """The sum of a diagonal of the last two axes."""
        return lift(_native.dense("trace", self, offset))

    def grid_sample(self, grid: Array, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = False) -> Tensor:
        """Reads `[n, c, h, w]` at the `(x, y)` of `[n, rows, columns, 2]`, each from -1 to 1. The options are PyTorch's."""
        return lift(_native.dense("grid_sample", self, grid, mode, padding_mode, align_corners))

    def nms(self, scores: Array, iou_threshold: float, classes: Array | None = None) -> Tensor:
        """The indices of these `[n, 4]` boxes, the best first, but for those that overlap a better one of their class."""
        return lift(_native.dense("nms", self, scores, iou_threshold, classes))

    def roi_align(self, boxes: Array, images: Array, size: Sequence[int], spatial_scale: float = 1.0, sampling_ratio: int = 0, aligned: bool = False) -> Tensor:
        """Pools `[k, 4]` boxes, each in one of these `[n, c, h, w]` images, to `[k, c, *size]`. The options are torchvision's."""
        return lift(_native.dense("roi_align", self, boxes, images, size, spatial_scale, sampling_ratio, aligned))

    def max_with_indices(self, axis: int, keepdims: bool = False) -> list[Tensor]:
        """The largest element along an axis, and where it first occurs."""
        return lift(_native.dense("max_with_indices", self, axis, keepdims))

    def min_with_indices(self, axis: int, keepdims: bool = False) -> list[Tensor]:
        """The smallest element along an axis, and where it first occurs."""
        return lift(_native.dense("min_with_indices", self, axis, keepdims))

    def unstack(self, axis: int = 0) -> list[Tensor]:
        """Each slice along an axis, without that axis."""
        return lift(_native.dense("unstack", self, axis))


class SparseMethods:
    _sparse: _native.Sparse

    def with_values(self, values: Array) -> SparseTensor:
        """The same positions with other values."""
        return lift(_native.sparse("with_values", self._sparse, values))

    def add(self, other: SparseTensor) -> SparseTensor:
        """The sum, over the positions that either stores."""
        return lift(_native.sparse("add", self._sparse, other))

    def sub(self, other: SparseTensor) -> SparseTensor:
        """The difference."""
        return lift(_native.sparse("sub", self._sparse, other))

    def mul(self, other: SparseTensor | Operand) -> SparseTensor:
        """The element-wise product."""
        return lift(_native.sparse("mul", self._sparse, other))

    def add_stored(self, other: SparseTensor | Operand) -> SparseTensor:
        """The sum at this tensor's positions."""
        return lift(_native.sparse("add_stored", self._sparse, other))

    def sub_stored(self, other: SparseTensor | Operand) -> SparseTensor:
        """The difference at this tensor's positions."""
        return lift(_native.sparse("sub_stored", self._sparse, other))

    def div_stored(self, other: SparseTensor | Operand) -> SparseTensor:
        """The quotient at this tensor's positions."""
        return lift(_native.sparse("div_stored", self._sparse, other))

    def sparse_matmul(self, other: SparseTensor) -> SparseTensor:
        """The matrix product with another sparse tensor."""
        return lift(_native.sparse("sparse_matmul", self._sparse, other))

    def sampled_matmul(self, left: Array, right: Array) -> SparseTensor:
        """`left @ right` at this tensor's positions."""
        return lift(_native.sparse("sampled_matmul", self._sparse, left, right))

    def sum(self, axis: Axes = None, keepdims: bool = False) -> SparseTensor:
        """The sum along some axes, or all."""
        return lift(_native.sparse("sum", self._sparse, axis, keepdims))

    def mean(self, axis: Axes = None, keepdims: bool = False) -> SparseTensor:
        """The mean, in which the zeros count."""
        return lift(_native.sparse("mean", self._sparse, axis, keepdims))

    def min(self, axis: Axes = None, keepdims: bool = False) -> SparseTensor:
        """The smallest element, among the zeros too."""
        return lift(_native.sparse("min", self._sparse, axis, keepdims))

    def max(self, axis: Axes = None, keepdims: bool = False) -> SparseTensor:
        """The largest element, among the zeros too."""
        return lift(_native.sparse("max", self._sparse, axis, keepdims))

    def reduce_stored(self, statistic: str, axis: Axes = None, keepdims: bool = False) -> SparseTensor:
        """A statistic of the stored entries, such as "sum", "mean", "max" or "logsumexp"."""
        return lift(_native.sparse("reduce_stored", self._sparse, statistic, axis, keepdims))

    def softmax_stored(self, axis: int = -1) -> SparseTensor:
        """The softmax of the stored entries along an axis."""
        return lift(_native.sparse("softmax_stored", self._sparse, axis))

    def reshape(self, *shape: int | Sequence[int]) -> SparseTensor:
        """The same elements in another shape."""
        return lift(_native.sparse("reshape", self._sparse, flat(shape)))

    def permute(self, *axes: int | Sequence[int]) -> SparseTensor:
        """The axes in another order."""
        return lift(_native.sparse("permute", self._sparse, flat(axes)))

    def t(self) -> SparseTensor:
        """Swaps the last two axes."""
        return lift(_native.sparse("t", self._sparse))

    def slice(self, axis: int, start: int, end: int, step: int = 1) -> SparseTensor:
        """Python's `start:end:step` along an axis."""
        return lift(_native.sparse("slice", self._sparse, axis, start, end, step))

    def index_select(self, axis: int, indices: Array) -> SparseTensor:
        """Picks whole slices along an axis."""
        return lift(_native.sparse("index_select", self._sparse, axis, indices))

    def indices(self) -> Tensor:
        """The positions of the stored entries, sorted."""
        return lift(_native.sparse("indices", self._sparse))

    def values(self) -> Tensor:
        """The stored entries, in the same order."""
        return lift(_native.sparse("values", self._sparse))

    def to_dense(self) -> Tensor:
        """The tensor with its zeros."""
        return lift(_native.sparse("to_dense", self._sparse))

    def matmul(self, dense: Array) -> Tensor:
        """`x @ dense`."""
        return lift(_native.sparse("matmul", self._sparse, dense))

    def rmatmul(self, dense: Array) -> Tensor:
        """`dense @ x`."""
        return lift(_native.sparse("rmatmul", self._sparse, dense))
