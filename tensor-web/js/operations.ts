/** The operations of a dense tensor that work along its axes: reductions, views, indexing and layers. */

import { Elementwise, type Operand } from "./elementwise.js";
import type { Tensor } from "./tensor.js";

/** An axis or several, counted from the end if negative. Left out, it means all of them. */
export type Axes = number | readonly number[];

/** The geometry of a convolution, which is the same along each spatial axis. */
export interface ConvOptions {
  stride?: number;
  padding?: number;
  dilation?: number;
  groups?: number;
}

/** @internal */
export function geometry({ stride = 1, padding = 0, dilation = 1, groups = 1 }: ConvOptions): number[] {
  return [stride, padding, dilation, groups];
}

/** The methods of {@link Tensor} that compute new tensors. They have NumPy's and PyTorch's meanings. */
export abstract class Operations extends Elementwise {
  /** The sum along some axes, which `keep` leaves in place with size 1. That of integers or bools has 64 bits. */
  sum(axes?: Axes, keep = false): Tensor {
    return this.apply("sum", axes, keep);
  }

  /** The mean of floats along some axes. */
  mean(axes?: Axes, keep = false): Tensor {
    return this.apply("mean", axes, keep);
  }

  /** The product along some axes. */
  prod(axes?: Axes, keep = false): Tensor {
    return this.apply("prod", axes, keep);
  }

  /** The smallest element along some axes. */
  min(axes?: Axes, keep = false): Tensor {
    return this.apply("min", axes, keep);
  }

  /** The largest element along some axes. */
  max(axes?: Axes, keep = false): Tensor {
    return this.apply("max", axes, keep);
  }

  /** Whether all are true along some axes. */
  all(axes?: Axes, keep = false): Tensor {
    return this.apply("all", axes, keep);
  }

  /** Whether any is true along some axes. */
  any(axes?: Axes, keep = false): Tensor {
    return this.apply("any", axes, keep);
  }

  /** `log(sum(exp(x)))` along some axes. */
  logsumexp(axes?: Axes, keep = false): Tensor {
    return this.apply("logsumexp", axes, keep);
  }

  /** The variance, with `correction` taken from the count. */
  variance(axes?: Axes, correction = 1, keep = false): Tensor {
    return this.apply("var", axes, correction, keep);
  }

  /** The `p`-norm. */
  norm(p = 2, axes?: Axes, keep = false): Tensor {
    return this.apply("norm", p, axes, keep);
  }

  /** The index of the largest element along an axis. */
  argmax(axis = -1, keep = false): Tensor {
    return this.apply("argmax", axis, keep);
  }

  /** The index of the smallest element along an axis. */
  argmin(axis = -1, keep = false): Tensor {
    return this.apply("argmin", axis, keep);
  }

  /** The running sum along an axis. */
  cumsum(axis = -1): Tensor {
    return this.apply("cumsum", axis);
  }

  /** The sorted elements, and where each came from. */
  sort(axis = -1, descending = false): [values: Tensor, indices: Tensor] {
    return this.apply("sort", axis, descending);
  }

  /** The `k` largest or smallest elements, and where each came from. */
  topk(k: number, axis = -1, largest = true): [values: Tensor, indices: Tensor] {
    return this.apply("topk", k, axis, largest);
  }

  /** The same elements in another shape, in which one size may be -1. */
  reshape(shape: readonly number[]): Tensor {
    return this.apply("reshape", shape);
  }

  /** The tensor repeated to a shape, without a copy. */
  broadcastTo(shape: readonly number[]): Tensor {
    return this.apply("broadcast_to", shape);
  }

  /** The tensor tiled so many times along each axis. */
  repeat(counts: readonly number[]): Tensor {
    return this.apply("tile", counts);
  }

  /** Merges the axes from `first` to `last`. */
  flatten(first = 0, last = -1): Tensor {
    return this.apply("flatten", first, last);
  }

  /** Removes axes of size 1. */
  squeeze(axes: Axes): Tensor {
    return this.apply("squeeze", axes);
  }

  /** Inserts an axis of size 1. */
  unsqueeze(axis: number): Tensor {
    return this.apply("unsqueeze", axis);
  }

  /** The axes in another order. */
  permute(axes: readonly number[]): Tensor {
    return this.apply("permute", axes);
  }

  /** Swaps two axes. */
  transpose(first: number, second: number): Tensor {
    return this.apply("swapaxes", first, second);
  }

  /** Swaps the last two axes. */
  t(): Tensor {
    return this.apply("t");
  }

  /** Reverses some axes. */
  flip(axes?: Axes): Tensor {
    return this.apply("flip", axes);
  }

  /** One position along an axis, which is removed. */
  select(axis: number, index: number): Tensor {
    return this.apply("select", axis, index);
  }

  /** Python's `start:end:step` along an axis. */
  slice(axis: number, start?: number, end?: number, step = 1): Tensor {
    return this.apply("slice", axis, start, end, step);
  }

  /** Cuts an axis into parts of these sizes. */
  split(axis: number, sizes: readonly number[]): Tensor[] {
    return this.apply("split", sizes, axis);
  }

  /** Adds `[before, after]` elements to each of the last axes. */
  pad(padding: readonly (readonly [number, number])[], fill: Operand | "edge" | "reflect" | "wrap" = 0): Tensor {
    return this.apply("pad", padding, fill);
  }

  /** Picks one element along an axis for each index, as PyTorch's `gather`. */
  gather(axis: number, indices: Tensor): Tensor {
    return this.apply("gather", axis, indices);
  }

  /** Picks whole slices along an axis. */
  indexSelect(axis: number, indices: Tensor): Tensor {
    return this.apply("index_select", axis, indices);
  }

  /** A copy with `updates` written where `gather` would read. */
  scatter(axis: number, indices: Tensor, updates: Tensor): Tensor {
    return this.apply("scatter", axis, indices, updates);
  }

  /** A copy with `updates` added where `gather` would read. */
  scatterAdd(axis: number, indices: Tensor, updates: Tensor): Tensor {
    return this.apply("scatter_add", axis, indices, updates);
  }

  /** A new last axis that marks each of these class indices. */
  oneHot(classes: number): Tensor {
    return this.apply("one_hot", classes);
  }

  /** The lower triangle of the last two axes. */
  tril(diagonal = 0): Tensor {
    return this.apply("tril", diagonal);
  }

  /** The upper triangle of the last two axes. */
  triu(diagonal = 0): Tensor {
    return this.apply("triu", diagonal);
  }

  /** The matrix product, whose leading axes broadcast. */
  matmul(other: Tensor): Tensor {
    return this.apply("matmul", other);
  }

  /** Exponentials that sum to one along an axis. */
  softmax(axis = -1): Tensor {
    return this.apply("softmax", axis);
  }

  /** The logarithm of `softmax`, without underflow. */
  logSoftmax(axis = -1): Tensor {
    return this.apply("log_softmax", axis);
  }

  /** Convolves `[n, c, ...]` with weights `[o, c / groups, ...]`. */
  conv(weights: Tensor, bias?: Tensor, options: ConvOptions = {}): Tensor {
    return this.apply("conv", weights, bias, ...geometry(options));
  }

  /** The transpose of `conv`, with weights `[c, o / groups, ...]`. */
  convTranspose(weights: Tensor, bias?: Tensor, options: ConvOptions = {}): Tensor {
    return this.apply("conv_transpose", weights, bias, ...geometry(options));
  }

  /** The maximum of each window of `[n, c, ...]`. The stride is the window's size unless given. */
  maxPool(window: readonly number[], stride?: number, padding = 0): Tensor {
    return this.apply("max_pool", window, stride, padding);
  }

  /** The mean of each window. */
  avgPool(window: readonly number[], stride?: number, padding = 0): Tensor {
    return this.apply("avg_pool", window, stride, padding);
  }

  /** Interpolates the last axes to these sizes. */
  resize(sizes: readonly number[], filter: "nearest" | "linear" | "cubic" = "linear", antialias = false): Tensor {
    return this.apply("resize", sizes, filter, antialias);
  }

  /** Scaled dot-product attention of these queries, all as `[batch, heads, tokens, size]`. */
  attention(keys: Tensor, values: Tensor, options: { mask?: Tensor; causal?: boolean; scale?: number } = {}): Tensor {
    return this.apply("attention", keys, values, options.mask, options.scale, options.causal ?? false);
  }

  /** The same value, through which no gradient flows. */
  detach(): Tensor {
    return this.apply("detach");
  }
}
