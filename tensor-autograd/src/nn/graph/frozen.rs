//! The ops of a graph that no gradient passes through. They are compiled, and run as they do in inference.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tensor_core::internal::GraphExt;
use tensor_core::op::Op;
use tensor_core::{Compiler, Dim, ExprId, Graph, Plan, Result, Value};

use super::carried::{Carried, is_half};
use crate::is_recording;
use crate::prelude::*;

/// A constant up to this many elements stays on the host, since an op may need it as sizes.
const SMALL: i64 = 64;

/// A frozen weight that has had more values than this, as an average of other weights has, is not packed again.
const MOST_VALUES: usize = 2;

/// Enough for training and evaluation, each with and without a gradient for the data.
const MOST_SPLITS: usize = 4;

/// What one of a graph's inputs is in a run.
#[derive(Clone, PartialEq)]
enum Role {
    /// A gradient flows to it.
    Recorded,
    /// It may differ from run to run.
    Varying,
    /// A frozen weight, which is compiled as this constant.
    Fixed(ExprId),
}

/// A graph, made ready for inputs with certain roles.
struct Split {
    outputs: Vec<ExprId>,
    roles: Vec<Role>,
    /// The compiled part, and the values of the graph that it gives.
    early: Option<(Plan, Vec<Expr>)>,
    /// The large constants of the rest, on the device.
    constants: Vec<(Expr, Tensor)>,
}

/// A frozen weight as it was last seen. While this clone lives, a write to the weight gives it other memory.
struct Seen {
    tensor: Tensor,
    constant: Expr,
    values: usize,
}

/// What a module has compiled so far.
pub(super) struct Frozen(Mutex<State>);

struct State {
    compiler: Compiler,
    /// By the number of the input.
    weights: HashMap<usize, Seen>,
    splits: Vec<Arc<Split>>,
}

impl Frozen {
    pub fn new(device: &Device) -> Self {
        Self(Mutex::new(State::new(device)))
    }

    /// The graph's outputs. Its first `data` inputs are data, and `is_frozen` says which of the others are frozen weights.
    pub fn apply(&self, graph: &Graph, inputs: &[Carried], data: usize, is_frozen: &[bool]) -> Result<Vec<Carried>> {
        let operands = Vec::from_iter(inputs);
        let Ok(tensors) = inputs.iter().map(|input| input.value.tensor()).collect::<Result<Vec<_>>>() else {
            // The module is being traced.
            return graph.apply(&operands);
        };
        graph.apply_after(&operands, &mut || {
            let split = self.0.lock().unwrap_or_else(PoisonError::into_inner).split(graph, inputs, data, is_frozen)?;
            let mut known =
                Vec::from_iter(split.constants.iter().map(|(expr, x)| (expr.clone(), Carried::lift(x.clone()))));
            if let Some((plan, values)) = &split.early {
                // The plan reads no 16-bit weight, but checks the type of each.
                let declared = |(&tensor, input): (&&Tensor, &Carried)| match input.is_widened() {
                    true => Tensor::zeros(&[], input.dtype)?.broadcast_to(tensor.shape()).map(Value::from),
                    false => Ok(tensor.clone().into()),
                };
                let outputs = plan.run(tensors.iter().zip(inputs).map(declared).collect::<Result<_>>()?)?;
                for (expr, output) in values.iter().zip(outputs) {
                    known.push((expr.clone(), Carried::data(&output.into_tensor()?.into())?));
                }
            }
            Ok(known)
        })
    }
}

impl std::fmt::Debug for Frozen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl State {
    fn new(device: &Device) -> Self {
        Self { compiler: Compiler::new(device), weights: HashMap::new(), splits: Vec::new() }
    }

    fn split(&mut self, graph: &Graph, inputs: &[Carried], data: usize, is_frozen: &[bool]) -> Result<Arc<Split>> {
        // The module is where its weights are.
        let device = inputs.get(data).map(|weight| weight.value.tensor()).transpose()?.map(Tensor::device);
        if let Some(device) = device.filter(|&device| device != self.compiler.device()) {
            *self = Self::new(device);
        }
        let mut role = |(index, input): (usize, &Carried)| match index.checked_sub(data) {
            _ if input.value.requires_grad() && is_recording() => Ok(Role::Recorded),
            Some(weight) if is_frozen[weight] => Ok(self.role_of_frozen(index, input.value.tensor()?)),
            _ => Ok(Role::Varying),
        };
        let roles = inputs.iter().enumerate().map(&mut role).collect::<Result<Vec<_>>>()?;
        let outputs = Vec::from_iter(graph.outputs().iter().map(Expr::id));
        if let Some(split) = self.splits.iter().find(|split| split.outputs == outputs && split.roles == roles) {
            return Ok(split.clone());
        }
        let split = Arc::new(self.compile(graph, data, outputs, roles)?);
        self.splits.insert(0, split.clone());
        self.splits.truncate(MOST_SPLITS);
        Ok(split)
    }

    fn role_of_frozen(&mut self, index: usize, tensor: &Tensor) -> Role {
        let values = match self.weights.get(&index) {
            Some(seen) if seen.values > MOST_VALUES => return Role::Varying,
            Some(seen) if seen.tensor.shares_memory(tensor) && seen.tensor.layout() == tensor.layout() => {
                return Role::Fixed(seen.constant.id());
            }
            other => other.map_or(1, |seen| seen.values + 1),
        };
        if values > 1 {
            self.splits.clear();
        }
        let constant = tensor.lazy();
        let role = if values > MOST_VALUES { Role::Varying } else { Role::Fixed(constant.id()) };
        self.weights.insert(index, Seen { tensor: tensor.clone(), constant, values });
        role
    }

    fn compile(&self, graph: &Graph, data: usize, outputs: Vec<ExprId>, roles: Vec<Role>) -> Result<Split> {
        let numbers = HashMap::<ExprId, usize>::from_iter(graph.inputs().iter().map(Expr::id).zip(0..));
        let role = |expr: &Expr| numbers.get(&expr.id()).map(|index| (index, &roles[*index]));
        let (early, rest) =
            graph.split(data, &|expr| matches!(role(expr), Some((_, Role::Recorded))) || runs_op_by_op(expr));
        let with_weights = early.rewrite(|expr, _| match role(expr) {
            Some((index, Role::Fixed(_))) => Ok(Some(self.weights[index].constant.clone())),
            _ => Ok(None),
        })?;
        let plan = (!early.outputs().is_empty()).then(|| self.compiler.compile(&with_weights)).transpose()?;
        let mut constants = Vec::new();
        for expr in rest {
            let Op::Constant(constant) = expr.op() else { continue };
            if constant.ty().dtype.is_real() && Dim::product(&constant.ty().shape).get()? > SMALL {
                let placed = self.splits.iter().flat_map(|split| &split.constants).find(|(other, _)| other.is(&expr));
                let tensor =
                    placed.map_or_else(|| constant.load()?.to(self.compiler.device()), |(_, x)| Ok(x.clone()))?;
                constants.push((expr, tensor));
            }
        }
        Ok(Split { outputs, roles, early: plan.map(|plan| (plan, early.outputs().to_vec())), constants })
    }
}

/// Whether training runs an op otherwise than a plan would: in `f32` and not 16 bits, or with the thread's random numbers.
fn runs_op_by_op(expr: &Expr) -> bool {
    let any_in = |graph: &Graph| graph.ops().iter().any(runs_op_by_op);
    match expr.op() {
        Op::Custom(custom) if custom.as_draw().is_some() => true,
        Op::If(branches) => branches.iter().any(any_in),
        Op::Loop(repeated) => any_in(&repeated.body),
        _ => expr.element_type().is_ok_and(is_half),
    }
}
