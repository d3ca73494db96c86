//! What runs each op of a finished graph. Kernels pack their constants here, and the other constants are computed.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::Action;
use super::control::Control;
use super::sizing::size_arithmetic;
use crate::backend::{ConstantOperand, Operand};
use crate::graph::node::Node;
use crate::key::Key;
use crate::op::{Op, View};
use crate::{Compiler, DType, Dim, Error, Expr, Graph, Layout, Result, Tensor, Value};

/// A node that a run computes, and how.
pub(super) struct Choice {
    pub node: Arc<Node>,
    pub action: Action,
    /// For each input, its value or placeholder if it is a constant.
    pub constants: SmallVec<[Option<Arc<Value>>; 4]>,
    /// For each input that is not a constant, the axis that the kernel reads it along.
    pub reads_along: SmallVec<[Option<usize>; 4]>,
}

/// The value that `expr` only gives another type to.
pub(super) fn origin(mut expr: &Expr) -> &Expr {
    while matches!(expr.op(), Op::Identity) && !expr.is_constant() {
        expr = &expr.inputs()[0];
    }
    expr
}

/// Whether `expr` is an input of the graph, at most reshaped.
fn is_input(expr: &Expr) -> bool {
    let mut source = origin(expr);
    while matches!(source.op(), Op::View(View::Reshape(_))) {
        source = origin(&source.inputs()[0]);
    }
    matches!(source.op(), Op::Input)
}

/// A choice for each op that is neither a constant, an input nor an identity, each after those that it needs.
pub(super) fn choose(graph: &Graph, compiler: &Compiler) -> Result<Vec<Choice>> {
    let sizing = if compiler.device().uses_host_memory() { FxHashSet::default() } else { size_arithmetic(graph) };
    let chooser = Chooser { compiler, sizing };
    let is_step = |node: &Arc<Node>| !node.is_constant && !matches!(node.op, Op::Input | Op::Identity);
    let choose = |node: Arc<Node>| {
        crate::limits::check()?;
        match chooser.choose(&node) {
            Err(error) if matches!(error.root(), Error::Index(_) | Error::Shape(_)) => {
                Ok(Choice { node, action: Action::Fail(error), constants: smallvec![], reads_along: smallvec![] })
            }
            other => other.map_err(|error| node.blame(error)),
        }
    };
    graph.nodes().into_iter().filter(is_step).map(choose).collect()
}

/// The value of a constant, on the compiler's device. Its plans share it.
pub(super) fn resident(constant: &Expr, compiler: &Compiler) -> Result<Arc<Value>> {
    let operand = ConstantOperand { expr: constant, cache: &compiler.constants };
    let device = compiler.device();
    operand.made_once("resident", || Ok(Value::from(operand.mapped_or_loaded(device)?.to(device)?)))
}

struct Chooser<'a> {
    compiler: &'a Compiler,
    sizing: FxHashSet<Key>,
}

impl Chooser<'_> {
    fn choose(&self, node: &Arc<Node>) -> Result<Choice> {
        let action = self.action(node)?;
        let kernel = if let Action::Kernel(kernel) = &action { Some(kernel) } else { None };
        let operands = if kernel.is_some() { self.operands(node)? } else { Vec::new() };
        let (mut constants, mut reads_along) = (SmallVec::new(), SmallVec::new());
        for (index, input) in node.inputs.iter().enumerate() {
            constants.push(match kernel {
                _ if !input.is_constant() => None,
                Some(kernel) if kernel.absorbs(index) => Some(self.placeholder(input)?),
                _ => Some(resident(input, self.compiler)?),
            });
            let axis = kernel
                .filter(|_| !input.is_constant())
                .and_then(|kernel| kernel.reads_along(&node.op, &operands, index));
            reads_along.push(axis.filter(|&axis| axis < operands[index].rank()));
        }
        Ok(Choice { node: node.clone(), action, constants, reads_along })
    }

    fn operands<'a>(&'a self, node: &'a Node) -> Result<Vec<Operand<'a>>> {
        let operand = |expr: &'a Expr| {
            let constant = expr.is_constant().then(|| ConstantOperand { expr, cache: &self.compiler.constants });
            Ok(Operand::from(expr.ty().as_tensor()?).with_constant(constant))
        };
        node.inputs.iter().map(operand).collect()
    }

    fn action(&self, node: &Node) -> Result<Action> {
        let has_strings =
            node.inputs.iter().any(|input| input.ty().as_tensor().is_ok_and(|ty| ty.dtype == DType::String));
        Ok(match &node.op {
            Op::Invalid(error) => return Err(Error::clone(error)),
            Op::View(_) => Action::View,
            Op::Values { .. } | Op::Iota(_) => Action::Generate,
            _ if self.sizing.contains(&node.key) => Action::Sizing,
            op @ (Op::If(_) | Op::Loop(_) | Op::Custom(_) | Op::Deferred(_)) => {
                let types = node.types.iter().map(crate::Type::loosened).collect();
                Action::Control(Box::new(Control::compile(op, self.compiler)?), types)
            }
            _ if has_strings => Action::Fallback,
            &Op::Concat { axis } => Action::Concat { axis, extends_input: is_input(&node.inputs[0]) },
            op => {
                let kernel = self.compiler.device().backend().kernel(op, &self.operands(node)?)?;
                kernel.map_or(Action::Fallback, Action::Kernel)
            }
        })
    }

    /// A tensor with the type and shape of `expr` and the memory of one element.
    fn placeholder(&self, expr: &Expr) -> Result<Arc<Value>> {
        let ty = expr.ty().as_tensor()?;
        let shape = ty.shape.iter().map(Dim::size).collect::<Result<Vec<_>>>()?;
        let element = Tensor::filled_by(ty.dtype, &[], |bytes| bytes.fill(0))?.to(self.compiler.device())?;
        Ok(Arc::new(element.with_layout(Layout::contiguous(&[]).broadcast(&shape)).into()))
    }
}
