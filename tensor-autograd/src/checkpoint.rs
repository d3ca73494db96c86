//! Saving and resuming training, in safetensors files that are written atomically.
//!
//! # Format, version 1
//!
//! | Entry | Holds |
//! |---|---|
//! | metadata `tensor.checkpoint` | The format version |
//! | `NAME` | Each parameter and buffer, as in a PyTorch state dict |
//! | `training/steps` | The optimiser's step count, a `u64` |
//! | `training/random` | The seed and position of the thread's generator, two `u64` |
//! | `training/state/NAME/step` | How often a parameter has been updated, a `u64` |
//! | `training/state/NAME/KIND` | Its `momentum_buffer`, or `exp_avg` and `exp_avg_sq` |
//!
//! Settings such as the learning rate are the program's, and are not saved.

use std::collections::BTreeMap;
use std::path::Path;

use tensor_core::io::{Safetensors, load_safetensors, save_safetensors};
use tensor_core::prelude::*;
use tensor_core::{Error, Generator, Result};

use crate::optim::{Optimizer, State};
use crate::{Module, with_generator};

const VERSION_KEY: &str = "tensor.checkpoint";
const VERSION: &str = "1";
const TRAINING: &str = "training/";

/// Saves all that a run needs to continue bit for bit: the module, the optimiser's state and this thread's random state.
pub fn save(path: impl AsRef<Path>, module: &(impl Module + ?Sized), optimizer: &Optimizer) -> Result<()> {
    let mut tensors = module.state_dict()?;
    if let Some(name) = tensors.keys().find(|name| name.starts_with(TRAINING)) {
        return Err(Error::Argument(format!("the name {name:?} is reserved in a checkpoint")));
    }
    let mut add = |name: &str, tensor: Tensor| tensors.insert(format!("{TRAINING}{name}"), tensor);
    add("steps", Tensor::scalar(optimizer.steps));
    add("random", Tensor::vector(with_generator(|generator| generator.state())));
    for (name, state) in &optimizer.states {
        add(&format!("state/{name}/step"), Tensor::scalar(state.steps));
        for (kind, tensor) in &state.tensors {
            add(&format!("state/{name}/{kind}"), tensor.clone());
        }
    }
    save_safetensors(path, &Safetensors { tensors, metadata: [(VERSION_KEY.into(), VERSION.into())].into() })
}

/// Restores what [`save`] saved, into a module and an optimiser made as before. If the file does not fit them, they
/// are left as they were.
pub fn load(path: impl AsRef<Path>, module: &mut (impl Module + ?Sized), optimizer: &mut Optimizer) -> Result<()> {
    let path = path.as_ref();
    let (weights, training) = open(path)?;
    let restore = || {
        let mut training =
            training.ok_or_else(|| Error::Format("the file holds weights, but no training state".into()))?;
        let mut take =
            |name: &str| training.remove(name).ok_or_else(|| Error::Format(format!("{TRAINING}{name} is missing")));
        let (steps, random) = (take("steps")?.item()?, take("random")?);
        let random = Generator::from_state([random.get(&[0])?, random.get(&[1])?]);
        let states = states(training, &module.state_dict()?)?;
        module.load_state_dict(&weights)?;
        (optimizer.steps, optimizer.states) = (steps, states);
        with_generator(|generator| *generator = random);
        Ok(())
    };
    restore().map_err(|error: Error| error.at(path.display().to_string()))
}

/// Saves just the parameters and buffers, as a state dict that PyTorch can load.
pub fn save_weights(path: impl AsRef<Path>, module: &(impl Module + ?Sized)) -> Result<()> {
    save_safetensors(path, &Safetensors { tensors: module.state_dict()?, metadata: BTreeMap::new() })
}

/// Loads the parameters and buffers by name, from a checkpoint or a PyTorch state dict in safetensors.
pub fn load_weights(path: impl AsRef<Path>, module: &mut (impl Module + ?Sized)) -> Result<()> {
    let path = path.as_ref();
    module.load_state_dict(&open(path)?.0).map_err(|error| error.at(path.display().to_string()))
}

type Tensors = BTreeMap<String, Tensor>;

/// The weights in a file and, if it is a checkpoint, the other entries without their prefix.
fn open(path: &Path) -> Result<(Tensors, Option<Tensors>)> {
    let Safetensors { tensors, metadata } = load_safetensors(path)?;
    match metadata.get(VERSION_KEY).map(String::as_str) {
        None => Ok((tensors, None)),
        Some(VERSION) => {
            let (training, weights): (Tensors, Tensors) =
                tensors.into_iter().partition(|(name, _)| name.starts_with(TRAINING));
            Ok((
                weights,
                Some(training.into_iter().map(|(name, tensor)| (name[TRAINING.len()..].to_owned(), tensor)).collect()),
            ))
        }
        Some(other) => {
            let text = format!("the checkpoint has format version {other:?}, but this release reads only {VERSION}");
            Err(Error::Format(text).at(path.display().to_string()))
        }
    }
}

/// The optimiser's state for each parameter, laid out in memory like that parameter.
fn states(entries: Tensors, parameters: &Tensors) -> Result<BTreeMap<String, State>> {
    let mut states = BTreeMap::<String, State>::new();
    for (entry, saved) in entries {
        let unexpected = || Error::Format(format!("{TRAINING}{entry} fits no parameter"));
        let (name, kind) =
            entry.strip_prefix("state/").and_then(|rest| rest.rsplit_once('/')).ok_or_else(unexpected)?;
        let state = states.entry(name.to_owned()).or_default();
        if kind == "step" {
            state.steps = saved.item()?;
            continue;
        }
        let mut tensor =
            parameters.get(name).filter(|own| own.shape() == saved.shape()).ok_or_else(unexpected)?.clone();
        tensor.assign(saved.cast(tensor.dtype()))?;
        state.tensors.insert(kind.to_owned(), tensor);
    }
    Ok(states)
}
