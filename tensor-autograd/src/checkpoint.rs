//! Saving and resuming training, in safetensors files that are written atomically.
//!
//! # Format, version 1
//!
//! | Entry | Holds |
//! |---|---|
//! | metadata `tensor.checkpoint` | The format version |
//! | metadata `tensor.method/NAME` | The rule that updates a parameter: `SGD`, `SGD with momentum`, `Adam` or `AdamW` |
//! | metadata `tensor.streams` | The seed that new threads' generators come from, and how many have, with a space between |
//! | `NAME` | Each parameter and buffer, as in a PyTorch state dict |
//! | `training/steps` | The optimiser's step count, a `u64` |
//! | `training/random` | The seed and position of the thread's generator, two `u64` |
//! | `training/state/NAME/step` | How often a parameter has been updated, a `u64` |
//! | `training/state/NAME/KIND` | Its `momentum_buffer`, or `exp_avg` and `exp_avg_sq`; for a 16-bit parameter these are `f32`, and so is its `master` |
//!
//! Settings such as the learning rate are the program's, and are not saved. Files of release 0.1.0 have no metadata but
//! the version, and no `master`.

use std::collections::BTreeMap;
use std::path::Path;

use tensor_core::io::{Safetensors, load_safetensors, save_safetensors};
use tensor_core::prelude::*;
use tensor_core::{Error, Generator, Result};

use crate::module::assign_by_name;
use crate::optim::{MASTER, Optimizer, State};
use crate::random::{Streams, streams};
use crate::{Module, with_generator};

const VERSION_KEY: &str = "tensor.checkpoint";
const VERSION: &str = "1";
const METHOD_KEY: &str = "tensor.method/";
const STREAMS_KEY: &str = "tensor.streams";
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
    let Streams { seed, started } = *streams();
    let mut metadata =
        Metadata::from([(VERSION_KEY.into(), VERSION.into()), (STREAMS_KEY.into(), format!("{seed} {started}"))]);
    for (name, state) in &optimizer.states {
        metadata.insert(format!("{METHOD_KEY}{name}"), optimizer.method_of(name).description().0.into());
        add(&format!("state/{name}/step"), Tensor::scalar(state.steps));
        for (kind, tensor) in &state.tensors {
            add(&format!("state/{name}/{kind}"), tensor.clone());
        }
    }
    save_safetensors(path, &Safetensors { tensors, metadata })
}

/// Restores what [`save`] saved, into a module and an optimiser made as before. If the file does not fit them, as
/// when it holds the state of another kind of optimiser, that is an error and they are left as they were.
pub fn load(path: impl AsRef<Path>, module: &mut (impl Module + ?Sized), optimizer: &mut Optimizer) -> Result<()> {
    let path = path.as_ref();
    let (weights, training, metadata) = open(path)?;
    let restore = || {
        let mut training =
            training.ok_or_else(|| Error::Format("the file holds weights, but no training state".into()))?;
        let mut take =
            |name: &str| training.remove(name).ok_or_else(|| Error::Format(format!("{TRAINING}{name} is missing")));
        let (steps, random) = (take("steps")?.item()?, take("random")?);
        let random = Generator::from_state([random.get(&[0])?, random.get(&[1])?]);
        let states = states(training, &module.state_dict()?)?;
        states.iter().try_for_each(|(name, state)| check_method(name, state, &metadata, optimizer))?;
        let saved_streams = metadata.get(STREAMS_KEY).map(|text| parse_streams(text)).transpose()?;
        assign_by_name(module, &weights)?;
        (optimizer.steps, optimizer.states) = (steps, states);
        with_generator(|generator| *generator = random);
        if let Some(saved) = saved_streams {
            *streams() = saved;
        }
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
type Metadata = BTreeMap<String, String>;

/// The weights in a file; if it is a checkpoint, the other entries without their prefix; and its metadata.
fn open(path: &Path) -> Result<(Tensors, Option<Tensors>, Metadata)> {
    let Safetensors { tensors, metadata } = load_safetensors(path)?;
    match metadata.get(VERSION_KEY).map(String::as_str) {
        None => Ok((tensors, None, metadata)),
        Some(VERSION) => {
            let (training, weights): (Tensors, Tensors) =
                tensors.into_iter().partition(|(name, _)| name.starts_with(TRAINING));
            Ok((
                weights,
                Some(training.into_iter().map(|(name, tensor)| (name[TRAINING.len()..].to_owned(), tensor)).collect()),
                metadata,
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
        let parameter = parameters.get(name).filter(|own| own.shape() == saved.shape()).ok_or_else(unexpected)?;
        let mut tensor = parameter.cast(parameter.dtype().accumulator())?;
        tensor.assign(saved.cast(tensor.dtype()))?;
        state.tensors.insert(kind.to_owned(), tensor);
    }
    Ok(states)
}

/// Refuses the state of a parameter unless the rule that made it is the one that `optimizer` has for it.
fn check_method(name: &str, state: &State, metadata: &Metadata, optimizer: &Optimizer) -> Result<()> {
    let (method, needed) = optimizer.method_of(name).description();
    let kept: Vec<&str> = state.tensors.keys().map(String::as_str).filter(|kind| *kind != MASTER).collect();
    let saved = match metadata.get(&format!("{METHOD_KEY}{name}")) {
        Some(saved) if saved != method => format!("that of {saved}"),
        _ if kept != needed => format!("{kept:?}"),
        _ => return Ok(()),
    };
    Err(Error::Argument(format!(
        "the optimiser uses {method} on {name:?}, but the saved state is {saved}: `load_weights` takes the weights alone"
    )))
}

fn parse_streams(text: &str) -> Result<Streams> {
    let numbers = text.split_once(' ').and_then(|(seed, started)| seed.parse().ok().zip(started.parse().ok()));
    let (seed, started) =
        numbers.ok_or_else(|| Error::Format(format!("{STREAMS_KEY} is {text:?}, not two numbers")))?;
    Ok(Streams { seed, started })
}
