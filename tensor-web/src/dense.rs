//! The operations on dense tensors.

use js_sys::Array;
use tensor_autograd::prelude::*;
use tensor_core::op::{Attention, Conv, Pool};
use tensor_core::ops::{PadMode, Resize};
use tensor_core::{Error, Result};
use wasm_bindgen::prelude::*;

use crate::Thrown;
use crate::arguments::{Argument, Arguments, Operand, unknown};
use crate::handles::handle;

/// Applies an operation to the tensor, or the list of them, that is the first argument.
#[wasm_bindgen]
pub fn dense(name: &str, values: Vec<JsValue>) -> Thrown<JsValue> {
    Arguments::with(name, values, |args| {
        let several = |parts: Vec<Var>| Array::from_iter(parts.into_iter().map(handle)).into();
        let pair = |(values, indices)| several(vec![values, indices]);
        match name {
            "concat" => return Var::concat(&args.take::<Vec<Var>>("the parts")?, args.axis()?).map(handle),
            "stack" => return Var::stack(&args.take::<Vec<Var>>("the parts")?, args.axis()?).map(handle),
            _ => {}
        }
        let x: Var = args.take("the tensor")?;
        match name {
            "split" => x.split(args.axis()?, args.take::<Vec<usize>>("the sizes")?).map(several),
            "sort" => x.sort(args.axis()?, args.take("descending")?).map(pair),
            "topk" => x.topk(args.take::<usize>("k")?, args.axis()?, args.take("largest")?).map(pair),
            _ => elementwise(name, &x, args).map(handle),
        }
    })
}

/// Evaluates `$call` with the next argument, whether that is a tensor or a number.
macro_rules! with_operand {
    ($args:ident, |$operand:ident| $call:expr) => {
        match $args.operand()? {
            Operand::Dense($operand) => $call,
            Operand::Number($operand) => $call,
        }
    };
}

fn elementwise(name: &str, x: &Var, args: &mut Arguments) -> Result<Var> {
    macro_rules! unary {
        ($($method:ident)*) => {
            match name {
                $(stringify!($method) => return x.$method(),)*
                _ => {}
            }
        };
    }
    macro_rules! binary {
        ($($method:ident)*) => {
            match name {
                $(stringify!($method) => return with_operand!(args, |other| x.$method(other)),)*
                _ => {}
            }
        };
    }
    unary!(neg abs sign not floor ceil round trunc sqrt rsqrt square recip exp expm1 log log1p log2 log10);
    unary!(sin cos tan asin acos atan sinh cosh tanh erf sigmoid silu gelu relu softplus is_nan is_inf t);
    binary!(add sub mul div div_floor div_trunc remainder pow minimum maximum atan2 and or xor eq ne lt le gt ge leaky_relu);
    match name {
        "cast" => x.cast(args.take("the dtype")?),
        "clamp" => with_operand!(args, |low| with_operand!(args, |high| x.clamp(low, high))),
        "where" => with_operand!(args, |yes| with_operand!(args, |no| x.where_(yes, no))),
        "detach" => Ok(x.detach()),
        "parameter" if x.element_type()?.is_float() => Ok(Var::parameter(x.tensor()?.clone())),
        "parameter" => Err(Error::DType(format!("a parameter must be of a float type, not {}", x.element_type()?))),
        _ => reduction(name, x, args),
    }
}

fn reduction(name: &str, x: &Var, args: &mut Arguments) -> Result<Var> {
    let rank = x.ndim()?;
    match name {
        "sum" => x.sum(args.axes(rank)?, args.take("keep")?),
        "mean" => x.mean(args.axes(rank)?, args.take("keep")?),
        "prod" => x.prod(args.axes(rank)?, args.take("keep")?),
        "min" => x.min(args.axes(rank)?, args.take("keep")?),
        "max" => x.max(args.axes(rank)?, args.take("keep")?),
        "all" => x.all(args.axes(rank)?, args.take("keep")?),
        "any" => x.any(args.axes(rank)?, args.take("keep")?),
        "logsumexp" => x.logsumexp(args.axes(rank)?, args.take("keep")?),
        "variance" => x.var(args.axes(rank)?, args.take("the correction")?, args.take("keep")?),
        "norm" => x.norm(args.take("p")?, args.axes(rank)?, args.take("keep")?),
        "argmax" => x.argmax(args.axis()?, args.take("keep")?),
        "argmin" => x.argmin(args.axis()?, args.take("keep")?),
        "cumsum" => x.cumsum(args.axis()?),
        _ => arrangement(name, x, args),
    }
}

fn arrangement(name: &str, x: &Var, args: &mut Arguments) -> Result<Var> {
    let rank = x.ndim()?;
    match name {
        "reshape" => x.reshape(args.take::<Vec<i64>>("the shape")?),
        "broadcastTo" => x.broadcast_to(args.shape()?),
        "repeat" => x.repeat(args.take::<Vec<usize>>("the counts")?),
        "flatten" => x.flatten(args.axis()?, args.axis()?),
        "squeeze" => x.squeeze(args.axes(rank)?),
        "unsqueeze" => x.unsqueeze(args.axis()?),
        "permute" => x.permute(args.axes(rank)?),
        "transpose" => x.transpose(args.axis()?, args.axis()?),
        "flip" => x.flip(args.axes(rank)?),
        "select" => x.select(args.axis()?, args.take::<i64>("the index")?),
        "slice" => {
            let (axis, step) = (args.axis()?, args.take::<i64>("the step")?);
            let (first, last) = if step < 0 { (i64::MAX, i64::MIN) } else { (0, i64::MAX) };
            let (start, end) = (args.take::<Option<i64>>("start")?, args.take::<Option<i64>>("end")?);
            x.slice(axis, start.unwrap_or(first), end.unwrap_or(last), step)
        }
        "pad" => {
            let pair = |ends: Vec<i64>| match ends[..] {
                [before, after] => Ok((before, after)),
                _ => Err(Error::Argument("the padding of an axis must be [before, after]".into())),
            };
            let padding = args.take::<Vec<_>>("the padding")?.into_iter().map(pair).collect::<Result<Vec<_>>>()?;
            let modes = [("edge", PadMode::Edge), ("reflect", PadMode::Reflect), ("wrap", PadMode::Wrap)];
            match args.peek() {
                Some(Argument::Text(_)) => x.pad_with(padding, args.choice("the fill", &modes)?),
                _ => with_operand!(args, |fill| x.pad(padding, fill)),
            }
        }
        "gather" => x.gather(args.axis()?, &args.take("the indices")?),
        "indexSelect" => x.index_select(args.axis()?, &args.take("the indices")?),
        "scatter" => x.scatter(args.axis()?, &args.take("the indices")?, &args.take("the updates")?),
        "scatterAdd" => x.scatter_add(args.axis()?, &args.take("the indices")?, &args.take("the updates")?),
        "oneHot" => x.one_hot(args.take::<usize>("the number of classes")?),
        "tril" => x.tril(args.take::<i64>("the diagonal")?),
        "triu" => x.triu(args.take::<i64>("the diagonal")?),
        _ => layer(name, x, args),
    }
}

fn layer(name: &str, x: &Var, args: &mut Arguments) -> Result<Var> {
    match name {
        "matmul" => x.matmul(&args.take("the other operand")?),
        "softmax" => x.softmax(args.axis()?),
        "logSoftmax" => x.log_softmax(args.axis()?),
        "conv" | "convTranspose" => {
            let (weights, bias): (Var, Option<Var>) = (args.take("the weights")?, args.take("the bias")?);
            let conv = convolution(x.ndim()?.saturating_sub(2), args)?;
            (if name == "conv" { Var::conv } else { Var::conv_transpose })(x, &weights, bias.as_ref(), &conv)
        }
        "maxPool" | "avgPool" => {
            let size: Vec<usize> = args.take("the window")?;
            let pool = if name == "maxPool" { Pool::max(&size) } else { Pool::mean(&size) };
            let pool = match args.take("the stride")? {
                Some(stride) => pool.stride(stride),
                None => pool,
            };
            x.pool(&pool.padding(args.take("the padding")?))
        }
        "resize" => {
            let filters = [("nearest", Resize::NEAREST), ("linear", Resize::LINEAR), ("cubic", Resize::CUBIC)];
            let (sizes, how) = (args.take::<Vec<usize>>("the sizes")?, args.choice("the filter", &filters)?);
            x.resize(sizes, if args.take("antialias")? { how.antialias() } else { how })
        }
        "attention" => {
            let (keys, values, mask): (Var, Var, Option<Var>) =
                (args.take("the keys")?, args.take("the values")?, args.take("the mask")?);
            let how = Attention::new(args.take("the scale")?).causal(args.take("causal")?);
            x.attention(&keys, &values, mask.as_ref(), how)
        }
        _ => unknown(),
    }
}

pub fn convolution(spatial: usize, args: &mut Arguments) -> Result<Conv> {
    let conv = Conv::new(spatial).stride(args.take("the stride")?).padding(args.take("the padding")?);
    Ok(conv.dilation(args.take("the dilation")?).groups(args.take("groups")?))
}
