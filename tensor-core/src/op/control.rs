//! Ops that hold a graph or a caller's code.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::key::Key;
use crate::{Compiler, Expr, Graph, Plan, Result, Value};

/// A part of an op that is compared by identity.
pub struct Shared<T: ?Sized> {
    value: Arc<T>,
    key: Key,
}

impl<T: ?Sized> Shared<T> {
    pub(crate) fn new(value: Arc<T>) -> Self {
        Self { value, key: Key::unique() }
    }
}

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), key: self.key }
    }
}

impl<T: ?Sized> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: ?Sized> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

impl<T: ?Sized> std::fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// A loop, with the conventions of ONNX's `Loop`.
///
/// The op takes `(max_trips: i64, proceed: bool, carried.., fixed..)`. The body takes
/// `(iteration: i64, proceed: bool, carried.., fixed..)`, the first two of rank 0, and gives
/// `(proceed, carried.., scanned..)`. The op gives the last carried values, then each scanned tensor stacked
/// along a new first axis.
#[derive(Clone, Debug)]
pub struct Loop {
    /// One iteration.
    pub body: Graph,
    /// How many values pass from one iteration to the next.
    pub carried: usize,
}

/// An operation on host values, written in Rust. Add it to a graph with [`Expr::custom`](crate::Expr::custom).
pub trait CustomOp: Send + Sync {
    /// A short name, for profiles and errors.
    fn name(&self) -> &str;

    /// Computes the outputs.
    fn run(&self, inputs: Vec<Value>) -> Result<Vec<Value>>;

    /// For an op that gives one random tensor, how to draw it from a generator that training seeds and saves.
    #[doc(hidden)]
    fn as_draw(&self) -> Option<&crate::random::Draw> {
        None
    }

    /// For an op that has a shape rule, the function that it stands for.
    #[doc(hidden)]
    fn as_function(&self) -> Option<&dyn super::hosted::HostFunction> {
        None
    }

    /// Whether equal inputs always give equal outputs, so that the op may run at compile time.
    fn is_pure(&self) -> bool {
        true
    }

    /// Whether `run` reads the elements of this input. If not, it may stay on its device.
    fn reads(&self, _input: usize) -> bool {
        true
    }

    /// The outputs as expressions, if there is such a form for these inputs. A plan for a device with memory of its own
    /// and arithmetic on the inputs' types takes it in place of `run`, which saves a trip to the host.
    fn decompose(&self, _inputs: &[Expr]) -> Result<Option<Vec<Expr>>> {
        Ok(None)
    }
}

/// An operation whose graph depends on the ranks or values of its inputs.
/// Add it to a graph with `Expr::deferred`.
pub trait DeferredOp: Send + Sync {
    /// A short name, for profiles and errors.
    fn name(&self) -> &str;

    /// A plan that takes `inputs` and gives the outputs. It is asked for on every run, so keep a cache.
    fn plan(&self, inputs: &[Value], compiler: &Compiler) -> Result<Arc<Plan>>;

    /// Whether `plan` reads the elements of this input, which must then be brought to the host.
    fn reads(&self, _input: usize, _value: &Value) -> bool {
        true
    }
}
