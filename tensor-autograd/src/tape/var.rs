//! The tensor that remembers how it was computed.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use tensor_core::grad::{Rule, Value};
use tensor_core::internal::OpExt;
use tensor_core::op::Op;
use tensor_core::ops::Outputs;
use tensor_core::prelude::*;
use tensor_core::{Dims, Error, Graph, Result, TensorType};

use super::node::{Function, Method, Node, Record, next_id};
use super::{is_recording, no_grad, recompute};

/// A tensor whose ops are recorded, so that [`Var::backward`] can differentiate them. It has all the methods of
/// core's prelude. Only what depends on a [`Var::parameter`] is recorded.
///
/// ```
/// use tensor_autograd::prelude::*;
///
/// let x = Var::parameter(Tensor::vector([1.0f32, 2.0]));
/// let gradients = x.mul(&x)?.sum(.., false)?.backward()?;
/// assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Var {
    pub(super) data: Data,
    pub(super) node: Option<Arc<Node>>,
    /// Shared by clones alone, and kept while a parameter is frozen. Parameters with one id are tied.
    pub(crate) id: u64,
}

#[derive(Clone, Debug)]
pub(super) enum Data {
    Tensor(Tensor),
    /// Inside [`trace`].
    Traced(Expr),
}

/// Runs `body` on stand-ins of the given types, whose sizes may be symbolic, and gives the graph of what it did.
/// Parameters become constants of the graph, which can then be compiled for inference or exported.
pub fn trace(inputs: &[TensorType], body: impl FnOnce(&[Var]) -> Result<Vec<Var>>) -> Result<Graph> {
    let inputs: Vec<Expr> = inputs.iter().cloned().map(Expr::input).collect();
    let stand_ins: Vec<Var> = inputs.iter().cloned().map(Var::traced).collect();
    Graph::new(inputs, no_grad(|| body(&stand_ins))?.iter().map(Var::expr).collect())
}

impl Var {
    /// A value to find gradients for. Its clones are the same parameter, which is how weights are tied.
    pub fn parameter(tensor: Tensor) -> Self {
        // A clone is a value of its own, which can be written even if `tensor` is a view.
        let mut parameter = Self::from(tensor.clone());
        parameter.set_trainable_alone(true);
        parameter
    }

    /// Freezes or thaws this parameter. Its gradient is that of every clone that is thawed too.
    pub(crate) fn set_trainable_alone(&mut self, is_trainable: bool) {
        if self.requires_grad() != is_trainable {
            self.node = is_trainable.then(|| Node::new(self.id, smallvec![], None));
        }
    }

    /// The value. There is none inside [`trace`].
    pub fn tensor(&self) -> Result<&Tensor> {
        match &self.data {
            Data::Tensor(tensor) => Ok(tensor),
            Data::Traced(_) => Err(no_value()),
        }
    }

    /// The value, to change without recording. A parameter stays the same parameter, and whatever was already
    /// computed from it keeps the old value.
    pub fn tensor_mut(&mut self) -> Result<&mut Tensor> {
        self.node.iter().for_each(|node| node.note_change());
        match &mut self.data {
            Data::Tensor(tensor) => Ok(tensor),
            Data::Traced(_) => Err(no_value()),
        }
    }

    /// As [`Var::tensor_mut`], to change this value alone even if it is a view of another.
    pub(crate) fn own_tensor(&mut self) -> Result<&mut Tensor> {
        let tensor = self.tensor_mut()?;
        *tensor = tensor.clone();
        Ok(tensor)
    }

    /// The size of each axis. Inside [`trace`] use [`Ops::dims`], whose sizes may be symbolic.
    pub fn shape(&self) -> Result<&[usize]> {
        self.tensor().map(Tensor::shape)
    }

    /// The elements in row-major order.
    pub fn to_vec<T: tensor_core::Element>(&self) -> Result<Vec<T>> {
        self.tensor()?.to_vec()
    }

    /// The only element.
    pub fn item<T: tensor_core::Element>(&self) -> Result<T> {
        self.tensor()?.item()
    }

    /// Whether gradients flow back through it.
    pub fn requires_grad(&self) -> bool {
        self.node.is_some()
    }

    /// The same value, through which no gradient flows.
    pub fn detach(&self) -> Self {
        Self { data: self.data.clone(), node: None, id: next_id() }
    }

    /// Applies a user's op.
    pub fn call(function: impl Function, inputs: &[&Self]) -> Result<Self> {
        let detached: Vec<Self> = inputs.iter().map(|input| input.detach()).collect();
        let output = no_grad(|| function.forward(&detached))?.detach();
        if !output.is_recorded_from(inputs) {
            return Ok(output);
        }
        let saved = if function.reads_output() { output.tensor()?.clone() } else { output.tensor()?.full_like(0)? };
        let values = inputs.iter().map(|input| input.tensor().ok().cloned()).collect();
        Ok(output.recorded(inputs, Record::new(Method::Custom(Box::new(function)), values, smallvec![Some(saved)])))
    }

    fn traced(expr: Expr) -> Self {
        Self { data: Data::Traced(expr), node: None, id: next_id() }
    }

    fn expr(&self) -> Expr {
        match &self.data {
            Data::Tensor(tensor) => tensor.lazy(),
            Data::Traced(expr) => expr.clone(),
        }
    }

    pub(super) fn is_recorded_from(&self, inputs: &[&Self]) -> bool {
        matches!(&self.data, Data::Tensor(tensor) if tensor.dtype().is_float())
            && inputs.iter().any(|input| input.requires_grad())
            && is_recording()
    }

    pub(super) fn recorded(self, inputs: &[&Self], record: Record) -> Self {
        Self {
            node: Some(Node::new(next_id(), inputs.iter().map(|input| input.node.clone()).collect(), Some(record))),
            ..self
        }
    }

    /// The `results` of `op`. Each that is of floats has a record of just the values that its gradient will read.
    fn results(results: &[Tensor], op: &Op, inputs: &[&Self], tensors: &[&Tensor]) -> Result<Outputs<Self>> {
        let record = |output: Self| {
            if !output.is_recorded_from(inputs) {
                return Ok(output);
            }
            let wanted: SmallVec<[bool; 8]> = inputs.iter().map(|input| input.requires_grad()).collect();
            let rule = Rule::new(op, tensors.iter().map(|&tensor| tensor.into()), &wanted)?;
            let mut record = recompute::record(Method::Rule(rule), inputs, results.len());
            if let (false, Method::Rule(rule)) = (record.is_repeated, &record.method) {
                let kept = |value, tensor: &Tensor| rule.reads(value).then(|| tensor.clone());
                record.inputs = tensors.iter().enumerate().map(|(index, x)| kept(Value::Input(index), x)).collect();
                record.outputs = results.iter().enumerate().map(|(index, y)| kept(Value::Output(index), y)).collect();
            }
            Ok(output.recorded(inputs, record))
        };
        results.iter().map(Self::from).map(record).collect()
    }
}

fn no_value() -> Error {
    Error::Unresolved("the value of a traced variable".into())
}

/// The values of the inputs, unless they or the op's parameters are being traced.
fn values<'a>(op: &mut Op, inputs: &[&'a Var]) -> Option<SmallVec<[&'a Tensor; 4]>> {
    let mut is_known = true;
    if !matches!(op, Op::Fused(_)) {
        op.visit_dims(&mut |dim| is_known &= dim.known().is_some());
    }
    let value = |input: &&'a Var| if let Data::Tensor(tensor) = &input.data { Some(tensor) } else { None };
    inputs.iter().map(value).collect::<Option<_>>().filter(|_| is_known)
}

impl Ops for Var {
    fn apply_many(mut op: Op, inputs: &[&Self]) -> Result<Outputs<Self>> {
        let Some(tensors) = values(&mut op, inputs) else {
            let exprs: Vec<Expr> = inputs.iter().map(|input| input.expr()).collect();
            return Ok(Expr::apply_many(op, &exprs.iter().collect::<Vec<_>>())?
                .into_iter()
                .map(Self::traced)
                .collect());
        };
        if is_recording()
            && inputs.iter().any(|input| input.requires_grad())
            && let Some(outputs) = Rule::in_parts(&op, inputs)?
        {
            return Ok(outputs);
        }
        Self::results(&Tensor::apply_many(op.clone(), &tensors)?, &op, inputs, &tensors)
    }

    fn lift(tensor: Tensor) -> Self {
        tensor.into()
    }

    fn tensor_type(&self) -> Result<TensorType> {
        match &self.data {
            Data::Tensor(tensor) => tensor.tensor_type(),
            Data::Traced(expr) => expr.tensor_type(),
        }
    }

    fn to_dims(&self) -> Result<Dims> {
        match &self.data {
            Data::Tensor(tensor) => tensor.to_dims(),
            Data::Traced(expr) => expr.to_dims(),
        }
    }

    fn marked_as_view(self) -> Self {
        match self.data {
            Data::Tensor(tensor) => Self { data: Data::Tensor(tensor.marked_as_view()), ..self },
            Data::Traced(_) => self,
        }
    }

    fn as_eager(&self) -> Option<&Tensor> {
        self.tensor().ok()
    }

    fn beside(mut self, other: &Self) -> Result<Self> {
        if let (Data::Tensor(own), Data::Tensor(other)) = (&mut self.data, &other.data) {
            self.node.iter().filter(|_| own.device() != other.device()).for_each(|node| node.note_change());
            *own = own.to(other.device())?;
        }
        Ok(self)
    }
}

/// A value that needs no gradient.
impl From<Tensor> for Var {
    fn from(tensor: Tensor) -> Self {
        Self { data: Data::Tensor(tensor), node: None, id: next_id() }
    }
}

impl From<&Tensor> for Var {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone().into()
    }
}

impl From<&Self> for Var {
    fn from(var: &Self) -> Self {
        var.clone()
    }
}

impl std::fmt::Debug for Var {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Var").field("value", &self.data).field("requires_grad", &self.requires_grad()).finish()
    }
}

/// Prints the elements, as a [`Tensor`] does.
impl std::fmt::Display for Var {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.data {
            Data::Tensor(tensor) => tensor.fmt(f),
            Data::Traced(expr) => write!(f, "<{}>", expr.ty()),
        }
    }
}
