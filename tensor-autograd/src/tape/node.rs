//! One entry of the tape.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use smallvec::SmallVec;
use tensor_core::grad::Rule;
use tensor_core::{Error, Result, Tensor};

use super::Var;

/// An op with a gradient of the user's own. Apply it with [`Var::call`].
///
/// ```
/// use tensor_autograd::{Function, prelude::*};
/// use tensor_core::Result;
///
/// /// Rounds, but lets the gradient pass as if it did not.
/// struct StraightThrough;
///
/// impl Function for StraightThrough {
///     fn forward(&self, inputs: &[Var]) -> Result<Var> {
///         inputs[0].round()
///     }
///
///     fn backward(&self, _inputs: &[Var], _output: &Var, grad: &Var) -> Result<Vec<Option<Var>>> {
///         Ok(vec![Some(grad.clone())])
///     }
/// }
///
/// let x = Var::parameter(Tensor::scalar(2.2f32));
/// let gradients = Var::call(StraightThrough, &[&x])?.square()?.backward()?;
/// assert_eq!(gradients.get(&x).unwrap().item::<f32>()?, 4.0);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub trait Function: Send + Sync + 'static {
    /// Computes the output. Nothing that it does is recorded.
    fn forward(&self, inputs: &[Var]) -> Result<Var>;

    /// The gradient of each input, with its type and shape, or `None` for zero.
    fn backward(&self, inputs: &[Var], output: &Var, grad: &Var) -> Result<Vec<Option<Var>>>;

    /// Whether `backward` reads the elements of the output. If not, it gets zeros, and the memory is not kept.
    fn reads_output(&self) -> bool {
        true
    }
}

pub(super) struct Node {
    /// Greater than those of all its parents.
    pub id: u64,
    /// For each input, where its gradient goes. A leaf has none.
    pub parents: SmallVec<[Option<Arc<Node>>; 3]>,
    /// Taken by a backward pass that does not retain it.
    record: Mutex<Option<Arc<Record>>>,
    /// Whether repeating the op gives the value that the node's variables have.
    is_repeatable: AtomicBool,
}

/// What the backward pass needs of one op.
pub(super) struct Record {
    pub method: Method,
    pub inputs: SmallVec<[Option<Tensor>; 3]>,
    pub outputs: SmallVec<[Option<Tensor>; 1]>,
    /// Whether it is part of a [recomputed](super::recomputed) stretch, and so lacks the values that the stretch computes.
    pub is_repeated: bool,
}

impl Record {
    pub fn new(method: Method, inputs: SmallVec<[Option<Tensor>; 3]>, outputs: SmallVec<[Option<Tensor>; 1]>) -> Self {
        Self { method, inputs, outputs, is_repeated: false }
    }
}

#[expect(clippy::large_enum_variant, reason = "a record is on the heap already, and nearly all hold a rule")]
pub(super) enum Method {
    Rule(Rule),
    Custom(Box<dyn Function>),
    /// A product with these frozen weights, which are of a narrower type.
    Narrow(Tensor),
    /// These rows were read from a parameter of this shape.
    Lookup {
        rows: Vec<i64>,
        shape: Vec<usize>,
    },
}

impl Node {
    pub fn new(id: u64, parents: SmallVec<[Option<Arc<Node>>; 3]>, record: Option<Record>) -> Arc<Self> {
        let is_repeatable = record.as_ref().is_some_and(|record| record.is_repeated).into();
        Arc::new(Self { id, parents, record: Mutex::new(record.map(Arc::new)), is_repeatable })
    }

    /// The record, which the node then forgets unless it is to `retain` it.
    pub fn record(&self, retain: bool) -> Result<Arc<Record>> {
        let mut slot = self.record.lock().unwrap_or_else(PoisonError::into_inner);
        let freed = "an earlier backward pass freed part of this computation: use `Backward::retain`";
        (if retain { slot.clone() } else { slot.take() }).ok_or_else(|| Error::Argument(freed.into()))
    }

    pub fn is_repeatable(&self) -> bool {
        self.is_repeatable.load(Ordering::Relaxed)
    }

    /// Notes that a variable's value was changed or moved, so that later ops keep it.
    pub fn note_change(&self) {
        self.is_repeatable.store(false, Ordering::Relaxed);
    }
}

/// A number greater than all that came before it.
pub(super) fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Frees a tape of any depth without recursion.
impl Drop for Node {
    fn drop(&mut self) {
        let mut pending: SmallVec<[Arc<Self>; 8]> = self.parents.drain(..).flatten().collect();
        while let Some(parent) = pending.pop() {
            if let Some(mut parent) = Arc::into_inner(parent) {
                pending.extend(parent.parents.drain(..).flatten());
            }
        }
    }
}
