//! The operations on dense tensors. JavaScript calls them all through one function, by name, which keeps the glue
//! small. To add one, write a line in [`method`] and one in `js/operations.ts` that passes the arguments in that order.

use js_sys::Array;
use tensor_autograd::prelude::*;
use tensor_core::op::{Attention, Conv, Pool};
use tensor_core::ops::{PadMode, Resize};
use tensor_core::{Error, Result};
use wasm_bindgen::prelude::*;

use crate::Thrown;
use crate::arguments::{Argument, Arguments, Operand, unknown};
use crate::handles::handle;

/// Evaluates `$call` with the next argument, whether that is a tensor or a number.
macro_rules! with_operand {
    ($args:ident, |$operand:ident| $call:expr) => {
        match $args.operand()? {
            Operand::Dense($operand) => $call,
            Operand::Number($operand) => $call,
        }
    };
}

/// Applies an operation to the tensor, or the list of them, that is the first argument.
#[wasm_bindgen]
pub fn dense(name: &str, values: Vec<JsValue>) -> Thrown<JsValue> {
    let handles = |tensors: Vec<Var>| Array::from_iter(tensors.into_iter().map(handle)).into();
    let pair = |(values, indices)| handles(vec![values, indices]);
    Arguments::with(name, values, |args| match name {
        // From several tensors.
        "concat" => Var::concat(&args.take::<Vec<Var>>("the parts")?, args.axis()?).map(handle),
        "stack" => Var::stack(&args.take::<Vec<Var>>("the parts")?, args.axis()?).map(handle),

        // To several tensors.
        "split" => tensor(args)?.split(args.axis()?, args.take::<Vec<usize>>("the sizes")?).map(handles),
        "sort" => tensor(args)?.sort(args.axis()?, args.take("descending")?).map(pair),
        "topk" => tensor(args)?.topk(args.take::<usize>("k")?, args.axis()?, args.take("largest")?).map(pair),

        _ => method(name, &tensor(args)?, args).map(handle),
    })
}

fn tensor(args: &mut Arguments) -> Result<Var> {
    args.take("the tensor")
}

/// The table of the operations from one tensor to another. Each reads its arguments from `args`, left to right.
fn method(name: &str, x: &Var, args: &mut Arguments) -> Result<Var> {
    match name {
        // Functions of each element.
        "neg" => x.neg(),
        "abs" => x.abs(),
        "sign" => x.sign(),
        "not" => x.not(),
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "round" => x.round(),
        "trunc" => x.trunc(),
        "sqrt" => x.sqrt(),
        "rsqrt" => x.rsqrt(),
        "square" => x.square(),
        "recip" => x.recip(),
        "exp" => x.exp(),
        "expm1" => x.expm1(),
        "log" => x.log(),
        "log1p" => x.log1p(),
        "log2" => x.log2(),
        "log10" => x.log10(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tan" => x.tan(),
        "asin" => x.asin(),
        "acos" => x.acos(),
        "atan" => x.atan(),
        "sinh" => x.sinh(),
        "cosh" => x.cosh(),
        "tanh" => x.tanh(),
        "erf" => x.erf(),
        "sigmoid" => x.sigmoid(),
        "silu" => x.silu(),
        "gelu" => x.gelu(),
        "relu" => x.relu(),
        "softplus" => x.softplus(),
        "is_nan" => x.is_nan(),
        "is_inf" => x.is_inf(),
        "cast" => x.cast(args.take("the dtype")?),

        // Functions of each element and of other tensors or numbers.
        "add" => with_operand!(args, |other| x.add(other)),
        "sub" => with_operand!(args, |other| x.sub(other)),
        "mul" => with_operand!(args, |other| x.mul(other)),
        "div" => with_operand!(args, |other| x.div(other)),
        "div_floor" => with_operand!(args, |other| x.div_floor(other)),
        "div_trunc" => with_operand!(args, |other| x.div_trunc(other)),
        "remainder" => with_operand!(args, |other| x.remainder(other)),
        "pow" => with_operand!(args, |other| x.pow(other)),
        "minimum" => with_operand!(args, |other| x.minimum(other)),
        "maximum" => with_operand!(args, |other| x.maximum(other)),
        "atan2" => with_operand!(args, |other| x.atan2(other)),
        "and" => with_operand!(args, |other| x.and(other)),
        "or" => with_operand!(args, |other| x.or(other)),
        "xor" => with_operand!(args, |other| x.xor(other)),
        "eq" => with_operand!(args, |other| x.eq(other)),
        "ne" => with_operand!(args, |other| x.ne(other)),
        "lt" => with_operand!(args, |other| x.lt(other)),
        "le" => with_operand!(args, |other| x.le(other)),
        "gt" => with_operand!(args, |other| x.gt(other)),
        "ge" => with_operand!(args, |other| x.ge(other)),
        "leaky_relu" => with_operand!(args, |other| x.leaky_relu(other)),
        "clamp" => with_operand!(args, |low| with_operand!(args, |high| x.clamp(low, high))),
        "where" => with_operand!(args, |yes| with_operand!(args, |no| x.where_(yes, no))),

        // Reductions.
        "sum" => x.sum(args.axes(x.ndim()?)?, args.take("keep")?),
        "mean" => x.mean(args.axes(x.ndim()?)?, args.take("keep")?),
        "prod" => x.prod(args.axes(x.ndim()?)?, args.take("keep")?),
        "min" => x.min(args.axes(x.ndim()?)?, args.take("keep")?),
        "max" => x.max(args.axes(x.ndim()?)?, args.take("keep")?),
        "all" => x.all(args.axes(x.ndim()?)?, args.take("keep")?),
        "any" => x.any(args.axes(x.ndim()?)?, args.take("keep")?),
        "logsumexp" => x.logsumexp(args.axes(x.ndim()?)?, args.take("keep")?),
        "variance" => x.var(args.axes(x.ndim()?)?, args.take("the correction")?, args.take("keep")?),
        "norm" => x.norm(args.take("p")?, args.axes(x.ndim()?)?, args.take("keep")?),
        "argmax" => x.argmax(args.axis()?, args.take("keep")?),
        "argmin" => x.argmin(args.axis()?, args.take("keep")?),
        "cumsum" => x.cumsum(args.axis()?),

        // Shapes and views.
        "reshape" => x.reshape(args.take::<Vec<i64>>("the shape")?),
        "broadcastTo" => x.broadcast_to(args.shape()?),
        "repeat" => x.repeat(args.take::<Vec<usize>>("the counts")?),
        "flatten" => x.flatten(args.axis()?, args.axis()?),
        "squeeze" => x.squeeze(args.axes(x.ndim()?)?),
        "unsqueeze" => x.unsqueeze(args.axis()?),
        "permute" => x.permute(args.axes(x.ndim()?)?),
        "transpose" => x.transpose(args.axis()?, args.axis()?),
        "flip" => x.flip(args.axes(x.ndim()?)?),
        "select" => x.select(args.axis()?, args.take::<i64>("the index")?),
        "t" => x.t(),
        "slice" => slice(x, args),
        "pad" => pad(x, args),

        // Indexing.
        "gather" => x.gather(args.axis()?, &args.take("the indices")?),
        "indexSelect" => x.index_select(args.axis()?, &args.take("the indices")?),
        "scatter" => x.scatter(args.axis()?, &args.take("the indices")?, &args.take("the updates")?),
        "scatterAdd" => x.scatter_add(args.axis()?, &args.take("the indices")?, &args.take("the updates")?),
        "oneHot" => x.one_hot(args.take::<usize>("the number of classes")?),
        "tril" => x.tril(args.take::<i64>("the diagonal")?),
        "triu" => x.triu(args.take::<i64>("the diagonal")?),

        // Layers.
        "matmul" => x.matmul(&args.take("the other operand")?),
        "softmax" => x.softmax(args.axis()?),
        "logSoftmax" => x.log_softmax(args.axis()?),
        "conv" => convolve(Var::conv, x, args),
        "convTranspose" => convolve(Var::conv_transpose, x, args),
        "maxPool" => pool(Pool::max, x, args),
        "avgPool" => pool(Pool::mean, x, args),
        "resize" => resize(x, args),
        "attention" => attention(x, args),

        // Gradients.
        "detach" => Ok(x.detach()),
        "parameter" => parameter(x),

        _ => unknown(),
    }
}

fn slice(x: &Var, args: &mut Arguments) -> Result<Var> {
    let (axis, step) = (args.axis()?, args.take::<i64>("the step")?);
    let (first, last) = if step < 0 { (i64::MAX, i64::MIN) } else { (0, i64::MAX) };
    let (start, end) = (args.take::<Option<i64>>("start")?, args.take::<Option<i64>>("end")?);
    x.slice(axis, start.unwrap_or(first), end.unwrap_or(last), step)
}

fn pad(x: &Var, args: &mut Arguments) -> Result<Var> {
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

fn resize(x: &Var, args: &mut Arguments) -> Result<Var> {
    let filters = [("nearest", Resize::NEAREST), ("linear", Resize::LINEAR), ("cubic", Resize::CUBIC)];
    let (sizes, how) = (args.take::<Vec<usize>>("the sizes")?, args.choice("the filter", &filters)?);
    x.resize(sizes, if args.take("antialias")? { how.antialias() } else { how })
}

fn attention(x: &Var, args: &mut Arguments) -> Result<Var> {
    let (keys, values, mask): (Var, Var, Option<Var>) =
        (args.take("the keys")?, args.take("the values")?, args.take("the mask")?);
    let how = Attention::new(args.take("the scale")?).causal(args.take("causal")?);
    x.attention(&keys, &values, mask.as_ref(), how)
}

fn convolve(apply: fn(&Var, &Var, Option<&Var>, &Conv) -> Result<Var>, x: &Var, args: &mut Arguments) -> Result<Var> {
    let (weights, bias): (Var, Option<Var>) = (args.take("the weights")?, args.take("the bias")?);
    apply(x, &weights, bias.as_ref(), &convolution(x.ndim()?.saturating_sub(2), args)?)
}

pub fn convolution(spatial: usize, args: &mut Arguments) -> Result<Conv> {
    let conv = Conv::new(spatial).stride(args.take("the stride")?).padding(args.take("the padding")?);
    Ok(conv.dilation(args.take("the dilation")?).groups(args.take("groups")?))
}

fn pool(over: fn(&[usize]) -> Pool, x: &Var, args: &mut Arguments) -> Result<Var> {
    let pool = over(&args.take::<Vec<usize>>("the window")?);
    let pool = match args.take("the stride")? {
        Some(stride) => pool.stride(stride),
        None => pool,
    };
    x.pool(&pool.padding(args.take("the padding")?))
}

fn parameter(x: &Var) -> Result<Var> {
    match x.element_type()? {
        dtype if dtype.is_float() => Ok(Var::parameter(x.tensor()?.clone())),
        dtype => Err(Error::DType(format!("a parameter must be of a float type, not {dtype}"))),
    }
}
