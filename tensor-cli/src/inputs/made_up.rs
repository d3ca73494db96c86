//! Makes up the inputs that a benchmark is not given.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use tensor_core::prelude::*;
use tensor_core::{Generator, TensorType, Value};
use tensor_onnx::{Model, Size, ValueInfo, ValueType};

use super::Inputs;

fn declared_shape(input: &ValueInfo) -> &[Size] {
    match &input.ty {
        ValueType::Tensor { shape: Some(shape), .. } => shape,
        _ => &[],
    }
}

/// The size for each name: from `dims`, or else from an input that is given.
fn named_sizes<'a>(model: &'a Model, inputs: &Inputs, dims: &'a [(String, usize)]) -> Result<BTreeMap<&'a str, usize>> {
    let (mut names, mut sizes) = (BTreeSet::new(), BTreeMap::new());
    for input in model.inputs() {
        let given = inputs.iter().find(|(name, _)| *name == input.name).and_then(|(_, value)| value.as_tensor().ok());
        for (axis, size) in declared_shape(input).iter().enumerate() {
            if let Size::Named(name) = size {
                names.insert(name.as_str());
                sizes.extend(given.and_then(|tensor| Some((name.as_str(), *tensor.shape().get(axis)?))));
            }
        }
    }
    for (name, size) in dims {
        ensure!(names.contains(name.as_str()), "no input has a size named {name:?}; the names are {names:?}");
        sizes.insert(name, *size);
    }
    Ok(sizes)
}

/// Adds each missing input, and says so. Floats are random, and integers are 1, which serves as a token, a mask
/// and a length. A size that nothing fixes is 1.
pub fn fill_in(model: &Model, inputs: &mut Inputs, dims: &[(String, usize)]) -> Result<()> {
    let sizes = named_sizes(model, inputs, dims)?;
    let size = |size: &Size| match size {
        Size::Fixed(size) => *size,
        Size::Named(name) => sizes.get(name.as_str()).copied().unwrap_or(1),
        _ => 1,
    };
    let mut random = Generator::new(0);
    for input in model.inputs() {
        if inputs.iter().any(|(name, _)| *name == input.name) || matches!(input.ty, ValueType::Optional(_)) {
            continue;
        }
        let ValueType::Tensor { dtype: Some(dtype), shape: Some(shape) } = &input.ty else {
            bail!("cannot make up the input {input}: give it with --input or --inputs");
        };
        let shape: Vec<usize> = shape.iter().map(size).collect();
        let tensor = match *dtype {
            DType::String => Tensor::from_strings(vec!["1".into()], &[])?.broadcast_to(&shape)?,
            dtype if dtype.is_float() => random.uniform(&shape, 0.0, 1.0, dtype)?,
            dtype => Tensor::ones(&shape, dtype)?,
        };
        crate::terminal::report(format_args!(
            "made up {}: {}",
            crate::terminal::printable(&input.name),
            TensorType::from(&tensor)
        ));
        inputs.push((input.name.clone(), Value::from(tensor)));
    }
    Ok(())
}
