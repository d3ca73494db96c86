//! The immutable nodes that expressions point to.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::dim::{self, Symbol};
use crate::key::Key;
use crate::op::Op;
use crate::ops::Outputs;
use crate::{Expr, Tensor, Type};

pub(crate) struct Node {
    pub op: Op,
    pub inputs: SmallVec<[Expr; 2]>,
    pub types: Outputs<Type>,
    /// Equal for nodes that apply the same op to the same inputs, which a graph treats as one.
    pub key: Key,
    pub label: Option<Arc<str>>,
    /// Whether it has the same value on every run.
    pub is_constant: bool,
    /// The symbols in the op's parameters that are read from other values.
    pub measured: Vec<Symbol>,
    /// The value of a small constant, once computed.
    pub value: OnceLock<Tensor>,
}

thread_local! {
    static LABEL: RefCell<Option<Arc<str>>> = const { RefCell::new(None) };
    /// What the outermost `Node::drop` on this thread has yet to free.
    static DOOMED: RefCell<Option<Vec<Parts>>> = const { RefCell::new(None) };
}

/// The fields through which a node can keep other nodes alive.
type Parts = (Op, SmallVec<[Expr; 2]>, Outputs<Type>);

/// Gives `label` to the nodes that `build` makes on this thread.
pub(crate) fn labelled<R>(label: Option<Arc<str>>, build: impl FnOnce() -> R) -> R {
    let outer = LABEL.replace(label);
    let result = build();
    LABEL.set(outer);
    result
}

impl Node {
    pub fn new(op: Op, inputs: SmallVec<[Expr; 2]>, types: Outputs<Type>) -> Arc<Self> {
        let key = match &op {
            Op::Input => Key::unique(),
            _ => Key::of((&op, inputs.iter().map(Expr::key).collect::<SmallVec<[Key; 4]>>())),
        };
        let symbolic = op.symbolic_dims();
        let measured = dim::symbols(&symbolic).into_iter().filter(|symbol| symbol.source.is_some()).cloned().collect();
        let is_constant =
            !matches!(op, Op::Input | Op::Invalid(_) | Op::If(_) | Op::Loop(_) | Op::Custom(_) | Op::Deferred(_))
                && inputs.iter().all(Expr::is_constant)
                && symbolic.is_empty();
        let label = LABEL.with_borrow(Clone::clone);
        Arc::new(Self { op, inputs, types, key, label, is_constant, measured, value: OnceLock::new() })
    }

    pub fn outputs(self: &Arc<Self>) -> Outputs<Expr> {
        (0..self.types.len()).map(|index| Expr { node: self.clone(), index }).collect()
    }

    /// Says that `error` happened at this node.
    pub fn blame(&self, error: crate::Error) -> crate::Error {
        match &self.label {
            Some(label) => error.at(label.clone()),
            None => error,
        }
    }
}

/// Frees a chain of any length without recursion.
impl Drop for Node {
    fn drop(&mut self) {
        // The op holds these too, so their sources are freed with it below.
        self.measured.clear();
        let parts = (
            std::mem::replace(&mut self.op, Op::Input),
            std::mem::take(&mut self.inputs),
            std::mem::take(&mut self.types),
        );
        let is_outermost = DOOMED.try_with(|doomed| {
            let mut doomed = doomed.borrow_mut();
            let is_outermost = doomed.is_none();
            doomed.get_or_insert_default().push(parts);
            is_outermost
        });
        if is_outermost == Ok(true) {
            while let Some(parts) = DOOMED.with_borrow_mut(|doomed| doomed.as_mut()?.pop()) {
                drop(parts);
            }
            DOOMED.set(None);
        }
    }
}
