//! The operations that make a dense tensor from no other.

use tensor_autograd::prelude::*;
use tensor_autograd::with_generator;
use tensor_core::{Result, Scalar};

use super::arguments::{Arguments, Bytes, unknown};

/// Makes a tensor on `device`. The arguments start with its element type.
pub fn create(name: &str, device: &Device, args: &mut Arguments) -> Result<Tensor> {
    let dtype = args.take("the dtype")?;
    on_host(name, dtype, args)?.to(device)?.cast(dtype)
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
    if dtype.is_integer() && dtype != numbers.dtype() && !numbers.is_empty() {
        for extreme in [numbers.min(.., false)?, numbers.max(.., false)?] {
            Tensor::full(&[], extreme.to_scalars()?[0], dtype)?;
        }
    }
    numbers.cast(dtype)
}
