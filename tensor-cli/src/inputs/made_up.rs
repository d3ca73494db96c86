//! Makes up the inputs that a command is not given.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use tensor_core::prelude::*;
use tensor_core::{Generator, TensorType, Value};
use tensor_onnx::{Model, ModelFile, Size, ValueInfo, ValueType, toolkit};

use super::Inputs;
use crate::terminal::{printable, report};

/// The name of each size that is not a number. One that the model leaves unnamed is `INPUT.AXIS`.
fn open_sizes(input: &ValueInfo) -> impl Iterator<Item = (usize, String)> {
    input.shape().into_iter().flatten().enumerate().filter_map(|(axis, size)| match size {
        Size::Fixed(_) => None,
        Size::Named(name) => Some((axis, name.clone())),
        _ => Some((axis, format!("{}.{axis}", input.name))),
    })
}

/// The sizes of the inputs that are made up, by name.
struct Sizes {
    names: BTreeSet<String>,
    known: BTreeMap<String, usize>,
    /// Those that nothing fixed, and that are 1.
    guessed: BTreeSet<String>,
}

impl Sizes {
    /// Each comes from `dims`, or else from an input that is given.
    fn new(model: &Model, inputs: &Inputs, dims: &[(String, usize)]) -> Result<Self> {
        let (mut names, mut known) = (BTreeSet::new(), BTreeMap::new());
        for input in model.inputs() {
            let given =
                inputs.iter().find(|(name, _)| *name == input.name).and_then(|(_, value)| value.as_tensor().ok());
            for (axis, name) in open_sizes(input) {
                known.extend(given.and_then(|tensor| Some((name.clone(), *tensor.shape().get(axis)?))));
                names.insert(name);
            }
        }
        for (name, size) in dims {
            ensure!(names.contains(name), "no input has a size named {name:?}; the names are {names:?}");
            known.insert(name.clone(), *size);
        }
        Ok(Self { names, known, guessed: BTreeSet::new() })
    }

    fn get(&mut self, name: &str) -> usize {
        if let Some(size) = self.known.get(name).copied().or(name.parse().ok()) {
            return size;
        }
        // Exporters of decoders write a mask's length as a sum, or call it the total of a past and a new length.
        let terms = match name.strip_prefix("total_").map(|new| [format!("past_{new}"), new.into()]) {
            Some(terms) if terms.iter().all(|term| self.names.contains(term)) => terms.into(),
            _ => Vec::from_iter(name.split('+').map(|term| term.trim().to_owned())),
        };
        if terms.len() > 1 {
            return terms.iter().fold(0, |total, term| self.get(term).saturating_add(total));
        }
        self.guessed.extend(self.names.get(name).cloned());
        1
    }
}

/// Adds each missing input, and says so. Floats are random, and integers are 1, which serves as a token, a mask
/// and a length. A size that neither the user nor the graph fixes is 1.
///
/// Gives the advice for a run that fails on them, if any were missing.
pub fn fill_in(
    file: &ModelFile,
    model: &Model,
    inputs: &mut Inputs,
    dims: &[(String, usize)],
) -> Result<Option<String>> {
    let is_missing = |input: &&ValueInfo| {
        inputs.iter().all(|(name, _)| *name != input.name) && !matches!(input.ty, ValueType::Optional(_))
    };
    let (missing, mut sizes) =
        (Vec::from_iter(model.inputs().iter().filter(is_missing)), Sizes::new(model, inputs, dims)?);
    if missing.iter().flat_map(|input| open_sizes(input)).any(|(_, name)| !sizes.known.contains_key(&name)) {
        sizes.known = toolkit::forced_sizes(file).into_iter().chain(sizes.known).collect();
    }
    let (mut random, mut kinds) = (Generator::new(0), Vec::<(TensorType, Vec<&str>)>::new());
    for input in &missing {
        let ValueType::Tensor { dtype: Some(dtype), shape: Some(shape) } = &input.ty else {
            bail!("cannot make up the input {input}: give it with --input or --inputs");
        };
        let mut shape = Vec::from_iter(shape.iter().map(|size| if let Size::Fixed(size) = size { *size } else { 1 }));
        open_sizes(input).for_each(|(axis, name)| shape[axis] = sizes.get(&name));
        let tensor = match *dtype {
            DType::String => Tensor::from_strings(vec!["1".into()], &[])?.broadcast_to(&shape)?,
            dtype if dtype.is_float() => random.uniform(&shape, 0.0, 1.0, dtype)?,
            dtype => Tensor::ones(&shape, dtype)?,
        };
        match kinds.iter_mut().find(|(ty, _)| *ty == TensorType::from(&tensor)) {
            Some((_, names)) => names.push(&input.name),
            None => kinds.push(((&tensor).into(), vec![&input.name])),
        }
        inputs.push((input.name.clone(), Value::from(tensor)));
    }
    for (ty, names) in kinds {
        let names =
            if names.len() > 3 { format!("{} and {} more", names[0], names.len() - 1) } else { names.join(", ") };
        report(format_args!("made up {}: {ty}", printable(names)));
    }
    let options = String::from_iter(sizes.guessed.iter().map(|name| format!(" --dim {name}=N")));
    let sizes =
        if options.is_empty() { options } else { format!(" set the sizes that were taken to be 1 with{options}, or") };
    Ok((!missing.is_empty())
        .then(|| format!("the made-up inputs may not suit the model:{sizes} give real ones with --input")))
}
