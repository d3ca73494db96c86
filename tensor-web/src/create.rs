//! The operations that make a dense tensor from no other.

use tensor_autograd::prelude::*;
use tensor_autograd::{manual_seed, with_generator};
use tensor_core::{Result, Scalar};
use wasm_bindgen::prelude::*;

use crate::Thrown;
use crate::arguments::{Arguments, Bytes, unknown};
use crate::handles::handle;

/// Makes a tensor. The arguments start with its backend and its element type.
#[wasm_bindgen]
pub fn create(name: &str, values: Vec<JsValue>) -> Thrown<JsValue> {
    Arguments::with(name, values, |args| {
        let (device, dtype) = (args.device()?, args.take("the dtype")?);
        Ok(handle(on_host(name, dtype, args)?.to(&device)?.cast(dtype)?))
    })
}

fn on_host(name: &str, dtype: DType, args: &mut Arguments) -> Result<Tensor> {
    match name {
        "from" if dtype == DType::String => Tensor::from_strings(args.take("the data")?, &args.shape()?),
        "from" => {
            let (Bytes(bytes), shape) = (args.take("the data")?, args.shape()?);
            let stored = Tensor::from_bytes(&bytes, args.take("the data's type")?, &shape)?;
            converted(&stored, dtype)
        }
        "full" => Tensor::full(&args.shape()?, args.take::<Scalar>("the value")?, dtype),
        "eye" => Tensor::eye(args.take("the size")?, dtype),
        "arange" => {
            converted(&Tensor::arange::<f64>(args.take("start")?, args.take("end")?, args.take("step")?)?, dtype)
        }
        "linspace" => Tensor::linspace(args.take("start")?, args.take("end")?, args.take("count")?, dtype),
        "rand" => with_generator(|random| random.uniform(&args.shape()?, 0.0, 1.0, dtype)),
        "randn" => with_generator(|random| random.normal(&args.shape()?, 0.0, 1.0, dtype)),
        "randint" => {
            with_generator(|random| random.integers(&args.shape()?, args.take("low")?, args.take("high")?, dtype))
        }
        _ => unknown(),
    }
}

/// `numbers` as `dtype`, which must hold them if it is an integer type.
fn converted(numbers: &Tensor, dtype: DType) -> Result<Tensor> {
    let numbers = numbers.to(&tensor_cpu::device_with_threads(1))?;
    if dtype.is_integer() && dtype != numbers.dtype() && !numbers.is_empty() {
        for extreme in [numbers.min(.., false)?, numbers.max(.., false)?] {
            Tensor::full(&[], extreme.to_scalars()?[0], dtype)?;
        }
    }
    numbers.cast(dtype)
}

/// Restarts the stream of random numbers.
#[wasm_bindgen]
pub fn seed(values: Vec<JsValue>) -> Thrown<()> {
    Arguments::with("seed", values, |args| args.take::<i64>("the seed").map(|seed| manual_seed(seed as u64)))
}
