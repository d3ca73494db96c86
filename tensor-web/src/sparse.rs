//! The operations that make or take a sparse tensor.

use js_sys::Array;
use tensor_autograd::prelude::*;
use tensor_core::Result;
use tensor_sparse::{Compressed, SparseTensor, Statistic};
use wasm_bindgen::prelude::*;

use crate::Thrown;
use crate::arguments::{Argument, Arguments, Operand, unknown};
use crate::handles::{Sparse, handle};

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
#[wasm_bindgen]
pub fn sparse(name: &str, values: Vec<JsValue>) -> Thrown<JsValue> {
    Arguments::with(name, values, |args| {
        let made = match name {
            "fromCoo" => {
                SparseTensor::from_coo(&indices(args, "the indices")?, &args.take("the values")?, &args.shape()?)
            }
            "fromCsr" => {
                let (offsets, indices) = (indices(args, "the offsets")?, indices(args, "the columns")?);
                let csr = Compressed { offsets, indices, values: args.take("the values")? };
                SparseTensor::from_csr(&csr, [args.take("the height")?, args.take("the width")?])
            }
            "fromDense" => SparseTensor::from_dense(&args.take("the tensor")?, args.take("the sparse rank")?),
            "concat" => SparseTensor::concat(&args.take::<Vec<SparseTensor<Var>>>("the parts")?, args.axis()?),
            _ => return to_dense(name, &args.take("the tensor")?, args),
        };
        Ok(Sparse(made?).into())
    })
}

fn to_dense(name: &str, x: &SparseTensor<Var>, args: &mut Arguments) -> Result<JsValue> {
    Ok(match name {
        "values" => handle(x.values()),
        "indices" => handle(x.indices()?),
        "toDense" => handle(x.to_dense()?),
        "matmul" => handle(x.matmul(&args.take("the other operand")?)?),
        "rmatmul" => handle(x.rmatmul(&args.take("the other operand")?)?),
        "toCsr" => {
            let csr = x.to_csr()?;
            Array::of3(&handle(csr.offsets), &handle(csr.indices), &handle(csr.values)).into()
        }
        _ => Sparse(to_sparse(name, x, args)?).into(),
    })
}

fn to_sparse(name: &str, x: &SparseTensor<Var>, args: &mut Arguments) -> Result<SparseTensor<Var>> {
    macro_rules! with_any_operand {
        ($method:ident) => {
            match args.peek() {
                Some(Argument::Sparse(_)) => x.$method(&args.take::<SparseTensor<Var>>("the operand")?),
                _ => match args.operand()? {
                    Operand::Number(number) => x.$method(number),
                    Operand::Dense(dense) => x.$method(&dense),
                },
            }
        };
    }
    let rank = x.rank();
    match name {
        "withValues" => x.with_values(args.take("the values")?),
        "add" => x.add(&args.take("the operand")?),
        "sub" => x.sub(&args.take("the operand")?),
        "mul" => with_any_operand!(mul),
        "addStored" => with_any_operand!(add_stored),
        "subStored" => with_any_operand!(sub_stored),
        "divStored" => with_any_operand!(div_stored),
        "sparseMatmul" => x.sparse_matmul(&args.take("the other operand")?),
        "sampledMatmul" => x.sampled_matmul(&args.take("the left operand")?, &args.take("the right operand")?),
        "sum" => x.sum(args.axes(rank)?, args.take("keep")?),
        "mean" => x.mean(args.axes(rank)?, args.take("keep")?),
        "min" => x.min(args.axes(rank)?, args.take("keep")?),
        "max" => x.max(args.axes(rank)?, args.take("keep")?),
        "reduceStored" => {
            x.reduce_stored(args.choice("the statistic", &STATISTICS)?, args.axes(rank)?, args.take("keep")?)
        }
        "softmaxStored" => x.softmax_stored(args.axis()?),
        "reshape" => x.reshape(&args.shape()?),
        "permute" => x.permute(args.axes(rank)?),
        "t" => x.t(),
        "slice" => x.slice(args.axis()?, args.take("start")?, args.take("end")?, args.take("the step")?),
        "indexSelect" => x.index_select(args.axis()?, &indices(args, "the indices")?),
        _ => unknown(),
    }
}
