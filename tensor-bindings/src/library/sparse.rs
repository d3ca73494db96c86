//! The operations that make or take a sparse tensor.

use tensor_autograd::prelude::*;
use tensor_core::Result;
use tensor_sparse::{Compressed, SparseTensor, Statistic};

use super::arguments::{AnyOperand, Argument, Arguments, Axes, Operand, choose, unknown};
use super::table::methods;

type Sparse = SparseTensor<Var>;

const STATISTICS: [(&str, Statistic); 9] = [
    ("sum", Statistic::Sum),
    ("mean", Statistic::Mean),
    ("prod", Statistic::Product),
    ("min", Statistic::Min),
    ("max", Statistic::Max),
    ("sumSquare", Statistic::SumSquare),
    ("meanSquare", Statistic::MeanSquare),
    ("logSum", Statistic::LogSum),
    ("logsumexp", Statistic::LogSumExp),
];

fn indices(args: &mut Arguments, role: &str) -> Result<Tensor> {
    args.take::<Var>(role)?.tensor().cloned()
}

/// Makes a sparse tensor, or applies an operation to the one that is the first argument.
pub fn sparse(name: &str, args: &mut Arguments) -> Result<Argument> {
    Ok(Argument::Sparse(match name {
        "from_coo" => Sparse::from_coo(&indices(args, "the indices")?, &args.take("the values")?, &args.shape()?),
        "from_csr" => {
            let (offsets, indices) = (indices(args, "the offsets")?, indices(args, "the columns")?);
            let csr = Compressed { offsets, indices, values: args.take("the values")? };
            Sparse::from_csr(&csr, [args.take("the height")?, args.take("the width")?])
        }
        "from_dense" => Sparse::from_dense(&args.take("the tensor")?, args.take("the sparse rank")?),
        "concat" => Sparse::concat(&args.take::<Vec<Sparse>>("the parts")?, args.take::<i64>("the axis")?),
        "to_csr" => {
            let csr = args.take::<Sparse>("the tensor")?.to_csr()?;
            return Ok(Argument::List(
                [csr.offsets.into(), csr.indices.into(), csr.values].map(Argument::Dense).into(),
            ));
        }
        "indices" | "values" | "to_dense" | "matmul" | "rmatmul" => {
            return to_dense(name, &args.take("the tensor")?, args).map(Argument::Dense);
        }
        _ => to_sparse(name, &args.take("the tensor")?, args),
    }?))
}

/// Calls a method with an operand as what it is: sparse, dense or a number.
macro_rules! with_any {
    ($x:ident.$method:ident($other:ident)) => {
        match $other {
            AnyOperand::Sparse(sparse) => $x.$method(&sparse),
            AnyOperand::Other(Operand::Dense(dense)) => $x.$method(&dense),
            AnyOperand::Other(Operand::Number(number)) => $x.$method(number),
        }
    };
}

methods! {
    TO_DENSE, fn to_dense(name, x: Sparse, args) -> Var, else unknown();

    /// The positions of the stored entries, sorted.
    indices() => x.indices().map(Var::from);
    /// The stored entries, in the same order.
    values() => Ok(x.values().clone());
    /// The tensor with its zeros.
    to_dense() => x.to_dense();
    /// `x @ dense`.
    matmul(dense: Var) => x.matmul(&dense);
    /// `dense @ x`.
    rmatmul(dense: Var) => x.rmatmul(&dense);
}

methods! {
    TO_SPARSE, fn to_sparse(name, x: Sparse, args) -> Sparse, else unknown();

    /// The same positions with other values.
    with_values(values: Var) => x.with_values(values);
    /// The sum, over the positions that either stores.
    add(other: Sparse) => x.add(&other);
    /// The difference.
    sub(other: Sparse) => x.sub(&other);
    /// The element-wise product.
    mul(other: AnyOperand) => with_any!(x.mul(other));
    /// The sum at this tensor's positions.
    add_stored(other: AnyOperand) => with_any!(x.add_stored(other));
    /// The difference at this tensor's positions.
    sub_stored(other: AnyOperand) => with_any!(x.sub_stored(other));
    /// The quotient at this tensor's positions.
    div_stored(other: AnyOperand) => with_any!(x.div_stored(other));
    /// The matrix product with another sparse tensor.
    sparse_matmul(other: Sparse) => x.sparse_matmul(&other);
    /// `left @ right` at this tensor's positions.
    sampled_matmul(left: Var, right: Var) => x.sampled_matmul(&left, &right);
    /// The sum along some axes, or all.
    sum(axis: Axes = None, keepdims: bool = false) => x.sum(axis.of(x.rank()), keepdims);
    /// The mean, in which the zeros count.
    mean(axis: Axes = None, keepdims: bool = false) => x.mean(axis.of(x.rank()), keepdims);
    /// The smallest element, among the zeros too.
    min(axis: Axes = None, keepdims: bool = false) => x.min(axis.of(x.rank()), keepdims);
    /// The largest element, among the zeros too.
    max(axis: Axes = None, keepdims: bool = false) => x.max(axis.of(x.rank()), keepdims);
    /// A statistic of the stored entries, such as "sum", "mean", "max" or "logsumexp".
    reduce_stored(statistic: String, axis: Axes = None, keepdims: bool = false) =>
        x.reduce_stored(choose("the statistic", &statistic, &STATISTICS)?, axis.of(x.rank()), keepdims);
    /// The softmax of the stored entries along an axis.
    softmax_stored(axis: i64 = -1) => x.softmax_stored(axis);
    /// The same elements in another shape.
    reshape(shape: Vec<usize>) => x.reshape(&shape);
    /// The axes in another order.
    permute(axes: Vec<i64>) => x.permute(axes);
    /// Swaps the last two axes.
    t() => x.t();
    /// Python's `start:end:step` along an axis.
    slice(axis: i64, start: i64, end: i64, step: i64 = 1) => x.slice(axis, start, end, step);
    /// Picks whole slices along an axis.
    index_select(axis: i64, indices: Var) => x.index_select(axis, indices.tensor()?);
}
