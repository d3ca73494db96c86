//! Trees of named parameters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tensor_core::prelude::*;
use tensor_core::{Error, Result};
use wildmatch::WildMatch;

use crate::Var;

/// Something that holds parameters, perhaps inside other modules. [`module!`](crate::module!) implements it for a
/// struct; options, boxes, vectors and string-keyed maps of modules are modules too. Names follow PyTorch's: the
/// fields, indices and keys on the way to a parameter, joined by dots.
pub trait Module {
    /// Shows each parameter and buffer to `visit`, with its name after `prefix`.
    fn visit<'a>(&'a self, prefix: &str, visit: &mut dyn FnMut(&str, Leaf<'a>));

    /// As [`Module::visit`], to change them, and also showing each training flag.
    fn visit_mut<'a>(&'a mut self, prefix: &str, visit: &mut dyn FnMut(&str, LeafMut<'a>));

    /// The parameters, frozen ones too.
    fn parameters(&self) -> Vec<(String, &Var)> {
        let mut found = Vec::new();
        self.visit("", &mut |name, leaf| {
            if let Leaf::Parameter(parameter) = leaf {
                found.push((name.to_owned(), parameter));
            }
        });
        found
    }

    /// The parameters, to change.
    fn parameters_mut(&mut self) -> Vec<(String, &mut Var)> {
        let mut found = Vec::new();
        self.visit_mut("", &mut |name, leaf| {
            if let LeafMut::Parameter(parameter) = leaf {
                found.push((name.to_owned(), parameter));
            }
        });
        found
    }

    /// Switches dropout and batch statistics on, as they are at first.
    fn train(&mut self) {
        set_training(self, true);
    }

    /// Switches dropout and batch statistics off.
    fn eval(&mut self) {
        set_training(self, false);
    }

    /// Freezes or thaws the parameters whose names match `pattern`, in which `*` is any text, and those tied to them. It
    /// is an error if none matches.
    fn set_trainable(&mut self, pattern: &str, is_trainable: bool) -> Result<()> {
        let (matcher, parameters) = (WildMatch::new(pattern), self.parameters_mut());
        let matching = parameters.iter().filter(|(name, _)| matcher.matches(name));
        let chosen: BTreeSet<u64> = matching.map(|(_, parameter)| parameter.id).collect();
        if chosen.is_empty() {
            return Err(Error::Argument(format!("no parameter matches {pattern:?}")));
        }
        for (_, parameter) in parameters.into_iter().filter(|(_, parameter)| chosen.contains(&parameter.id)) {
            parameter.set_trainable_alone(is_trainable);
        }
        Ok(())
    }

    /// Moves the parameters and buffers to `device`.
    fn move_to(&mut self, device: &Device) -> Result<()> {
        tensors_mut(self)?.into_values().try_for_each(|tensor| tensor.to(device).map(|moved| *tensor = moved))
    }

    /// The values of the parameters and buffers.
    fn state_dict(&self) -> Result<BTreeMap<String, Tensor>> {
        let mut found = Vec::new();
        self.visit("", &mut |name, leaf| {
            let value = match leaf {
                Leaf::Parameter(parameter) => parameter.tensor().cloned(),
                Leaf::Buffer(buffer) => Ok(buffer.get()),
            };
            found.push(value.map(|value| (name.to_owned(), value)));
        });
        found.into_iter().collect()
    }

    /// Sets the parameters and buffers by name, casting floats to their present type. Unless the names and shapes all
    /// match, nothing changes, and the error lists every difference.
    fn load_state_dict(&mut self, state: &BTreeMap<String, Tensor>) -> Result<()> {
        assign_by_name(self, state)?;
        for mut tied in ties(self.parameters_mut()) {
            // As in PyTorch, the last name of a parameter decides its value.
            if let Some(((_, last), others)) = tied.split_last_mut().filter(|((_, last), _)| last.requires_grad()) {
                others.iter_mut().for_each(|(_, other)| **other = Var::clone(last));
            }
        }
        Ok(())
    }

    /// As [`Module::load_state_dict`], but it sets what fits and reports the rest, as when a pretrained model gets a new
    /// head. Parameters that are tied to one that is set take its value too.
    fn load_partial(&mut self, state: &BTreeMap<String, Tensor>) -> Result<Unmatched> {
        let mut own = tensors_mut(self)?;
        let unmatched = Unmatched::between(&own, state);
        own.retain(|name, tensor| state.get(name).is_some_and(|new| fits(new, tensor)));
        let loaded = BTreeSet::from_iter(own.keys().cloned());
        assign(own, state)?;
        for mut tied in ties(self.parameters_mut()) {
            if let Some(last) = tied.iter().rposition(|(name, _)| loaded.contains(name)) {
                let value = tied[last].1.tensor()?.clone();
                tied.iter_mut().try_for_each(|(_, other)| other.tensor_mut().map(|own| *own = value.clone()))?;
            }
        }
        Ok(unmatched)
    }
}

/// The names that [`Module::load_partial`] left alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unmatched {
    /// The module has them, and the state does not.
    pub missing: Vec<String>,
    /// The state has them, and the module does not.
    pub unexpected: Vec<String>,
    /// Both have them, in other shapes, or once as floats and once not.
    pub mismatched: Vec<String>,
}

fn fits(new: &Tensor, own: &Tensor) -> bool {
    new.shape() == own.shape() && new.dtype().is_float() == own.dtype().is_float()
}

impl Unmatched {
    fn between(own: &BTreeMap<String, &mut Tensor>, state: &BTreeMap<String, Tensor>) -> Self {
        let is_mismatched = |name: &&String| state.get(*name).is_some_and(|new| !fits(new, own[*name]));
        Self {
            missing: own.keys().filter(|name| !state.contains_key(*name)).cloned().collect(),
            unexpected: state.keys().filter(|name| !own.contains_key(*name)).cloned().collect(),
            mismatched: own.keys().filter(is_mismatched).cloned().collect(),
        }
    }
}

fn assign(own: BTreeMap<String, &mut Tensor>, state: &BTreeMap<String, Tensor>) -> Result<()> {
    own.into_iter().try_for_each(|(name, tensor)| tensor.assign(state[&name].to(tensor.device())?.cast(tensor.dtype())))
}

/// The parameters in groups that are tied: clones of one [`Var`], each with its name.
pub(crate) fn ties(parameters: Vec<(String, &mut Var)>) -> Vec<Vec<(String, &mut Var)>> {
    let mut groups: BTreeMap<u64, Vec<_>> = BTreeMap::new();
    for (name, parameter) in parameters {
        groups.entry(parameter.id).or_default().push((name, parameter));
    }
    groups.into_values().collect()
}

/// Gives each name of the module its own value from `state`, or fails with every difference between the two.
pub(crate) fn assign_by_name(module: &mut (impl Module + ?Sized), state: &BTreeMap<String, Tensor>) -> Result<()> {
    let mut left_out = BTreeSet::new();
    module.visit("", &mut |name, leaf| {
        if matches!(leaf, Leaf::Buffer(buffer) if buffer.is_optional) && !state.contains_key(name) {
            left_out.insert(name.to_owned());
        }
    });
    let mut own = tensors_mut(module)?;
    own.retain(|name, _| !left_out.contains(name));
    let Unmatched { missing, unexpected, mismatched } = Unmatched::between(&own, state);
    let mut faults = Vec::from_iter(unexpected.iter().map(|name| format!("{name:?} is not expected")));
    faults.extend(missing.iter().map(|name| format!("{name:?} is missing")));
    for name in &mismatched {
        faults.push(format!("{name:?} should be {}, but is {}", own[name].tensor_type()?, state[name].tensor_type()?));
    }
    if !faults.is_empty() {
        return Err(Error::Argument(format!("the state does not fit the module: {}", faults.join("; "))));
    }
    assign(own, state)
}

fn set_training(module: &mut (impl Module + ?Sized), is_training: bool) {
    module.visit_mut("", &mut |_, leaf| {
        if let LeafMut::Training(flag) = leaf {
            *flag = is_training;
        }
    });
}

fn tensors_mut(module: &mut (impl Module + ?Sized)) -> Result<BTreeMap<String, &mut Tensor>> {
    let mut found = Vec::new();
    module.visit_mut("", &mut |name, leaf| match leaf {
        LeafMut::Parameter(parameter) => found.push(parameter.own_tensor().map(|tensor| (name.to_owned(), tensor))),
        LeafMut::Buffer(tensor) => found.push(Ok((name.to_owned(), tensor))),
        LeafMut::Training(_) => {}
    });
    found.into_iter().collect()
}

/// A module that maps one tensor to another.
pub trait Layer: Module {
    /// Applies the module.
    fn forward(&self, x: &Var) -> Result<Var>;
}

/// What [`Module::visit`] finds.
#[non_exhaustive]
pub enum Leaf<'a> {
    /// A value that an optimiser changes, unless it is frozen.
    Parameter(&'a Var),
    /// A value that is saved but not trained.
    Buffer(&'a Buffer),
}

/// What [`Module::visit_mut`] finds.
#[non_exhaustive]
pub enum LeafMut<'a> {
    /// A value that an optimiser changes, unless it is frozen.
    Parameter(&'a mut Var),
    /// A value that is saved but not trained.
    Buffer(&'a mut Tensor),
    /// Whether a module is in training mode.
    Training(&'a mut bool),
}

/// A tensor that a module saves and may change in its forward pass, such as a running mean.
#[derive(Debug)]
pub struct Buffer {
    tensor: Mutex<Tensor>,
    is_optional: bool,
}

impl Buffer {
    /// A buffer with this first value.
    pub fn new(tensor: Tensor) -> Self {
        // A clone is a value of its own, which can be written even if `tensor` is a view.
        Self { tensor: Mutex::new(tensor.clone()), is_optional: false }
    }

    /// A buffer that keeps its value when a state without it is loaded. Release 0.1.0 left a graph's small running
    /// statistics out of its files.
    pub(crate) fn optional(tensor: Tensor) -> Self {
        Self { is_optional: true, ..Self::new(tensor) }
    }

    /// The value.
    pub fn get(&self) -> Tensor {
        self.lock().clone()
    }

    /// The value, to change.
    pub fn lock(&self) -> MutexGuard<'_, Tensor> {
        self.tensor.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Implements [`Module`] for a struct, given the fields that are modules, [`Var`]s or [`Buffer`]s. A `bool` field in the
/// list follows [`Module::train`] and [`Module::eval`].
///
/// ```
/// use tensor_autograd::{nn, prelude::*};
///
/// struct Net {
///     blocks: Vec<nn::Linear>,
///     gain: Var,
/// }
/// tensor_autograd::module!(Net { blocks, gain });
///
/// let net = Net { blocks: vec![nn::Linear::new(4, 4)?], gain: Var::parameter(Tensor::scalar(1.0f32)) };
/// let names: Vec<String> = net.parameters().into_iter().map(|(name, _)| name).collect();
/// assert_eq!(names, ["blocks.0.weight", "blocks.0.bias", "gain"]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[macro_export]
macro_rules! module {
    ($type:ty { $($field:ident),* $(,)? }) => {
        #[allow(unused_variables)]
        impl $crate::Module for $type {
            fn visit<'a>(&'a self, prefix: &str, visit: &mut dyn FnMut(&str, $crate::Leaf<'a>)) {
                $($crate::Module::visit(&self.$field, &$crate::Leaf::join(prefix, stringify!($field)), visit);)*
            }

            fn visit_mut<'a>(&'a mut self, prefix: &str, visit: &mut dyn FnMut(&str, $crate::LeafMut<'a>)) {
                $($crate::Module::visit_mut(&mut self.$field, &$crate::Leaf::join(prefix, stringify!($field)), visit);)*
            }
        }
    };
}

impl Leaf<'_> {
    /// The name of `part` within the module called `prefix`.
    pub fn join(prefix: &str, part: impl std::fmt::Display) -> String {
        if prefix.is_empty() { part.to_string() } else { format!("{prefix}.{part}") }
    }
}

/// Implements [`Module`] from the bodies of its two methods.
macro_rules! visits {
    ($([$($generics:tt)*] $type:ty, |$this:ident, $prefix:ident, $visit:ident| $shared:expr, $unique:expr;)*) => {$(
        #[allow(unused_variables)]
        impl<$($generics)*> $crate::Module for $type {
            fn visit<'a>(&'a self, $prefix: &str, $visit: &mut dyn FnMut(&str, $crate::Leaf<'a>)) {
                let $this = self;
                $shared
            }

            fn visit_mut<'a>(&'a mut self, $prefix: &str, $visit: &mut dyn FnMut(&str, $crate::LeafMut<'a>)) {
                let $this = self;
                $unique
            }
        }
    )*};
}
pub(crate) use visits;

visits! {
    [] Var, |this, prefix, visit| visit(prefix, Leaf::Parameter(this)), visit(prefix, LeafMut::Parameter(this));
    [] Buffer, |this, prefix, visit|
        visit(prefix, Leaf::Buffer(this)),
        visit(prefix, LeafMut::Buffer(this.tensor.get_mut().unwrap_or_else(PoisonError::into_inner)));
    [] bool, |this, prefix, visit| {}, visit(prefix, LeafMut::Training(this));
    [M: Module + ?Sized] Box<M>, |this, prefix, visit| M::visit(this, prefix, visit), M::visit_mut(this, prefix, visit);
    [M: Module] Option<M>, |this, prefix, visit|
        this.iter().for_each(|inner| inner.visit(prefix, visit)),
        this.iter_mut().for_each(|inner| inner.visit_mut(prefix, visit));
    [M: Module] Vec<M>, |this, prefix, visit|
        this.iter().enumerate().for_each(|(index, item)| item.visit(&Leaf::join(prefix, index), visit)),
        this.iter_mut().enumerate().for_each(|(index, item)| item.visit_mut(&Leaf::join(prefix, index), visit));
    [M: Module] BTreeMap<String, M>, |this, prefix, visit|
        this.iter().for_each(|(key, item)| item.visit(&Leaf::join(prefix, key), visit)),
        this.iter_mut().for_each(|(key, item)| item.visit_mut(&Leaf::join(prefix, key), visit));
}
