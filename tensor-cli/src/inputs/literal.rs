//! An input whose elements are written on the command line, such as `--input sr=16000`.

use anyhow::{Result, bail, ensure};
use tensor_core::Scalar;
use tensor_core::prelude::*;
use tensor_onnx::{Size, ValueType};

fn number(text: &str) -> Option<Scalar> {
    let text = text.trim().to_ascii_lowercase();
    let integer = || text.parse().ok().map(Scalar::Int);
    text.parse()
        .ok()
        .map(|truth: bool| Scalar::Int(truth.into()))
        .or_else(integer)
        .or_else(|| text.parse().ok().map(Scalar::Float))
}

/// The tensor that `text` spells, if it is numbers with commas between them, or the input takes a string.
///
/// One number fills the input's shape, in which an open size is 1. Several lie along its last open axis.
pub fn parse(text: &str, declared: &ValueType) -> Result<Option<Tensor>> {
    let ValueType::Tensor { dtype: Some(dtype), shape } = declared else { return Ok(None) };
    let list = match text.split(',').map(number).collect::<Option<Vec<_>>>() {
        _ if *dtype == DType::String => Tensor::from_strings(vec![text.into()], &[1])?,
        Some(numbers) => {
            let list = Tensor::from_scalars(numbers.iter().copied(), *dtype, &[numbers.len()])?;
            let is_exact = |(held, given): (&Scalar, &Scalar)| held.to_f64() == given.to_f64();
            ensure!(
                dtype.is_float() || list.to_scalars()?.iter().zip(&numbers).all(is_exact),
                "{dtype} cannot hold {text}"
            );
            list
        }
        None => return Ok(None),
    };
    let Some(declared) = shape else { return Ok(Some(if list.len() == 1 { list.squeeze(0)? } else { list })) };
    let mut shape = Vec::from_iter(declared.iter().map(|size| if let Size::Fixed(size) = size { *size } else { 1 }));
    if list.len() == 1 {
        return Ok(Some(list.squeeze(0)?.broadcast_to(&shape)?));
    }
    if let Some(open) = declared.iter().rposition(|size| !matches!(size, Size::Fixed(_))) {
        shape[open] = list.len() / shape.iter().product::<usize>().max(1);
    }
    match list.reshape(&shape) {
        Ok(tensor) => Ok(Some(tensor)),
        Err(_) => bail!("{} numbers do not fill its shape", list.len()),
    }
}
