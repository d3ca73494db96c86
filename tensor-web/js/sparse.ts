/** Sparse tensors. */

import { Sparse } from "../wasm/tensor.js";
import type { DType } from "./data.js";
import type { Operand } from "./elementwise.js";
import type { Axes } from "./operations.js";
import { Resource, lowerAll, scope } from "./resource.js";
import { engine } from "./runtime.js";
import { type Tensor, lift } from "./tensor.js";

export type Statistic = "sum" | "mean" | "prod" | "min" | "max" | "sumSquare" | "meanSquare" | "logSum" | "logsumexp";

function call<R = SparseTensor>(name: string, ...values: unknown[]): R {
  const result: unknown = engine().sparse(name, lowerAll(values));
  return result instanceof Sparse ? (new SparseTensor(result, true) as R) : lift(result);
}

/**
 * A tensor that stores only some of its entries. The values may be on either backend, and gradients flow through them;
 * indices are on the wasm backend. A method whose name ends in `Stored` sees only the stored entries.
 */
export class SparseTensor extends Resource<Sparse> {
  get [Symbol.toStringTag](): string {
    return "SparseTensor";
  }

  /** From integer `indices` `[entries, sparse axes]` in any order, and `values` `[entries, ...]`. Duplicates sum. */
  static fromCoo(indices: Tensor, values: Tensor, shape: readonly number[]): SparseTensor {
    return call("from_coo", indices, values, shape);
  }

  /** From the compressed rows of a matrix. */
  static fromCsr(offsets: Tensor, columns: Tensor, values: Tensor, shape: readonly [number, number]): SparseTensor {
    return call("from_csr", offsets, columns, values, ...shape);
  }

  /** The entries of a dense tensor that are not zero. Axes after the first `sparseRank` stay dense. */
  static fromDense(dense: Tensor, sparseRank = dense.shape.length): SparseTensor {
    return call("from_dense", dense, sparseRank);
  }

  /** Joins tensors along an axis. */
  static concat(parts: readonly SparseTensor[], axis = 0): SparseTensor {
    return call("concat", parts, axis);
  }

  /** The size of each axis. */
  get shape(): number[] {
    return [...this.handle.shape()];
  }

  /** The element type. */
  get dtype(): DType {
    return this.handle.dtype();
  }

  /** The number of stored entries. */
  get nnz(): number {
    return this.handle.nnz();
  }

  /** The positions of the stored entries, sorted. */
  indices(): Tensor {
    return call("indices", this);
  }

  /** The stored entries, in the same order. */
  values(): Tensor {
    return call("values", this);
  }

  /** The tensor with its zeros. */
  toDense(): Tensor {
    return call("to_dense", this);
  }

  /** The compressed rows of a matrix. */
  toCsr(): [offsets: Tensor, columns: Tensor, values: Tensor] {
    return call("to_csr", this);
  }

  /** The same positions with other values. */
  withValues(values: Tensor): SparseTensor {
    return call("with_values", this, values);
  }

  /** Applies a function to the stored values. */
  mapStored(change: (values: Tensor) => Tensor): SparseTensor {
    return scope(() => this.withValues(change(this.values())));
  }

  /** The sum, over the positions that either stores. */
  add(other: SparseTensor): SparseTensor {
    return call("add", this, other);
  }

  /** The difference. */
  sub(other: SparseTensor): SparseTensor {
    return call("sub", this, other);
  }

  /** The element-wise product. */
  mul(other: SparseTensor | Operand): SparseTensor {
    return call("mul", this, other);
  }

  /** The sum at this tensor's positions. */
  addStored(other: SparseTensor | Operand): SparseTensor {
    return call("add_stored", this, other);
  }

  /** The difference at this tensor's positions. */
  subStored(other: SparseTensor | Operand): SparseTensor {
    return call("sub_stored", this, other);
  }

  /** The quotient at this tensor's positions. */
  divStored(other: SparseTensor | Operand): SparseTensor {
    return call("div_stored", this, other);
  }

  /** `this @ dense`. */
  matmul(dense: Tensor): Tensor {
    return call("matmul", this, dense);
  }

  /** `dense @ this`. */
  rmatmul(dense: Tensor): Tensor {
    return call("rmatmul", this, dense);
  }

  /** The matrix product with another sparse tensor. */
  sparseMatmul(other: SparseTensor): SparseTensor {
    return call("sparse_matmul", this, other);
  }

  /** `left @ right` at this tensor's positions. */
  sampledMatmul(left: Tensor, right: Tensor): SparseTensor {
    return call("sampled_matmul", this, left, right);
  }

  /** The sum along some axes. */
  sum(axes?: Axes, keep = false): SparseTensor {
    return call("sum", this, axes, keep);
  }

  /** The mean, in which the zeros count. */
  mean(axes?: Axes, keep = false): SparseTensor {
    return call("mean", this, axes, keep);
  }

  /** The smallest element, among the zeros too. */
  min(axes?: Axes, keep = false): SparseTensor {
    return call("min", this, axes, keep);
  }

  /** The largest element, among the zeros too. */
  max(axes?: Axes, keep = false): SparseTensor {
    return call("max", this, axes, keep);
  }

  /** A statistic of the stored entries. */
  reduceStored(statistic: Statistic, axes?: Axes, keep = false): SparseTensor {
    return call("reduce_stored", this, statistic, axes, keep);
  }

  /** The softmax of the stored entries along an axis. */
  softmaxStored(axis = -1): SparseTensor {
    return call("softmax_stored", this, axis);
  }

  /** The same elements in another shape. */
  reshape(shape: readonly number[]): SparseTensor {
    return call("reshape", this, shape);
  }

  /** The axes in another order. */
  permute(axes: readonly number[]): SparseTensor {
    return call("permute", this, axes);
  }

  /** Swaps the last two axes. */
  t(): SparseTensor {
    return call("t", this);
  }

  /** Python's `start:end:step` along an axis. */
  slice(axis: number, start: number, end: number, step = 1): SparseTensor {
    return call("slice", this, axis, start, end, step);
  }

  /** Picks whole slices along an axis. */
  indexSelect(axis: number, indices: Tensor): SparseTensor {
    return call("index_select", this, axis, indices);
  }
}
