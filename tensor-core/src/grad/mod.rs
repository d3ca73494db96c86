//! Derivatives of ops. Each rule is written with ops, so a gradient runs on any backend, fuses, and can be
//! differentiated again. A composite's rule is in its own file.

mod graph;
mod map;
mod structure;

use smallvec::SmallVec;

pub use graph::gradients;
use map::MapRule;

use crate::composite::{decompose, match_op};
use crate::error::bail;
use crate::op::hosted::HostFunction;
use crate::op::{Op, Reduction, Stage};
use crate::ops::{Inputs, Outputs};
use crate::prelude::*;
use crate::{Dim, Graph, Result, TensorType};

/// One gradient for each input of an op. `None` stands for zero, or for one that was not wanted.
pub type InputGradients<T> = SmallVec<[Option<T>; 3]>;

/// A value of one application of an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// The input of this number.
    Input(usize),
    /// The output of this number.
    Output(usize),
}

impl Value {
    /// For a product of two inputs: whether this is one whose partner is `wanted`.
    pub(crate) fn is_other_factor(self, wanted: &[bool]) -> bool {
        matches!(self, Self::Input(index) if wanted[1 - index])
    }
}

/// How to differentiate one application of an op, and which of its values that takes.
///
/// It serves an op whose only output of floats is its first. See [`Rule::in_parts`] for the others.
pub struct Rule {
    op: Op,
    inputs: SmallVec<[TensorType; 2]>,
    wanted: SmallVec<[bool; 8]>,
    method: Method,
}

enum Method {
    Direct,
    Map(MapRule),
    /// A product with an epilogue, each with its rule.
    Fused(Box<[Rule; 2]>),
}

/// What a rule works from.
pub(crate) struct Call<'a, T> {
    rule: &'a Rule,
    inputs: &'a [Option<T>],
    outputs: &'a [Option<T>],
    /// The gradient of the first output.
    pub grad: &'a T,
}

impl<T: Ops> Call<'_, T> {
    pub fn input(&self, index: usize) -> Result<&T> {
        self.saved(self.inputs.get(index).and_then(Option::as_ref))
    }

    pub fn output(&self, index: usize) -> Result<&T> {
        self.saved(self.outputs.get(index).and_then(Option::as_ref))
    }

    pub fn input_count(&self) -> usize {
        self.rule.inputs.len()
    }

    /// Whether there is such an input, and it gets a gradient.
    pub fn is_wanted(&self, index: usize) -> bool {
        self.rule.wanted.get(index) == Some(&true)
    }

    /// The gradients that the op's decomposition has.
    pub fn through_decomposition(&self) -> Result<InputGradients<T>> {
        self.rule.through_decomposition(self)
    }

    fn saved<'a>(&self, value: Option<&'a T>) -> Result<&'a T> {
        let Some(value) = value else {
            bail!(Argument, "the gradient of {} needs a value that was not kept", self.rule.op.name())
        };
        Ok(value)
    }

    pub fn shape(&self, index: usize) -> &[Dim] {
        &self.rule.inputs[index].shape
    }

    /// The gradient that `of` gives for each input that is wanted.
    pub fn each(&self, mut of: impl FnMut(usize) -> Result<T>) -> Result<InputGradients<T>> {
        self.rule.wanted.iter().enumerate().map(|(index, wanted)| wanted.then(|| of(index)).transpose()).collect()
    }
}

impl Rule {
    /// The rule for `op` on inputs of these types. Only floats among the `wanted` inputs get a gradient.
    pub fn new(op: &Op, inputs: impl IntoIterator<Item = TensorType>, wanted: &[bool]) -> Result<Self> {
        let inputs: SmallVec<[TensorType; 2]> = inputs.into_iter().collect();
        let wanted: SmallVec<[bool; 8]> =
            inputs.iter().zip(wanted).map(|(ty, &wanted)| wanted && ty.dtype.is_float()).collect();
        let method = match op {
            Op::Map(program) => Method::Map(MapRule::new(program, &inputs, &wanted)?),
            Op::Fused(fused) if fused.prologue.is_some() != fused.epilogue.is_some() => {
                let as_map = |stage: &Stage| Op::Map(stage.program.clone());
                let (head, operands, tail) = match &fused.prologue {
                    Some(prologue) => (&as_map(prologue), &prologue.operands, fused.core.clone()),
                    None => (&fused.core, &fused.operands, fused.epilogue.as_ref().map_or(Op::Identity, as_map)),
                };
                let ((own, rest), (own_wanted, rest_wanted)) = (inputs.split_at(*operands), wanted.split_at(*operands));
                let between = crate::op::infer::infer(head, own)?.into_iter().chain(rest.iter().cloned());
                let tail = Self::new(&tail, between, &[&[own_wanted.contains(&true)], rest_wanted].concat())?;
                Method::Fused(Box::new([Self::new(head, own.iter().cloned(), own_wanted)?, tail]))
            }
            _ => Method::Direct,
        };
        Ok(Self { op: op.clone(), inputs, wanted, method })
    }

    /// The op that this is the rule of.
    pub fn op(&self) -> &Op {
        &self.op
    }

    /// The outputs of `op` by way of its decomposition, if it may have several of floats. Such an op has no rule, and is
    /// differentiated as its parts.
    pub fn in_parts<T: Ops>(op: &Op, inputs: &[&T]) -> Result<Option<Outputs<T>>> {
        if !matches!(op, Op::Recurrent(_) | Op::AttentionGrad(..)) {
            return Ok(None);
        }
        crate::op::infer::infer(op, &inputs.iter().map(|input| input.tensor_type()).collect::<Result<Vec<_>>>()?)?;
        decompose(op, inputs)
    }

    /// Whether [`Rule::apply`] needs this value.
    pub fn reads(&self, value: Value) -> bool {
        match (&self.method, value) {
            (Method::Map(map), Value::Input(index)) => map.reads(index),
            (Method::Map(map), Value::Output(_)) => map.reads(self.inputs.len()),
            (Method::Fused(rules), Value::Input(index)) => match index.checked_sub(rules[0].inputs.len()) {
                Some(later) => rules[1].reads(Value::Input(later + 1)),
                None => rules[0].reads(value) || self.recomputes(),
            },
            (Method::Fused(rules), Value::Output(_)) => rules[1].reads(value),
            (Method::Direct, _) => self.reads_directly(value),
        }
    }

    fn reads_directly(&self, value: Value) -> bool {
        let is_input = matches!(value, Value::Input(_));
        match_op!(&self.op, composite => composite.gradient_reads(value, &self.wanted),
            Op::MatMul => value.is_other_factor(&self.wanted),
            Op::Gather { .. } | Op::Scatter { combine: None | Some(Reduction::Sum), .. } => value == Value::Input(1),
            Op::Reduce { op, .. } | Op::Scatter { combine: Some(op), .. } => match op {
                Reduction::Sum => false,
                Reduction::Product => is_input,
                Reduction::Min | Reduction::Max => true,
            },
            op @ core_op!() => matches!(op, Op::Custom(custom) if custom.as_function().is_some()),
            Op::Map(_) | Op::CumSum { .. } | Op::ArgSort { .. } => false,
        )
    }

    /// Whether the value between two fused stages is needed, and so has to be computed again.
    fn recomputes(&self) -> bool {
        matches!(&self.method, Method::Fused(rules) if rules[0].reads(Value::Output(0)) || rules[1].reads(Value::Input(0)))
    }

    /// The gradients of the inputs, given that of the first output and the values that the rule reads.
    /// An op that has no rule is an error.
    pub fn apply<T: Ops>(&self, inputs: &[Option<T>], outputs: &[Option<T>], grad: &T) -> Result<InputGradients<T>> {
        let call = &Call { rule: self, inputs, outputs, grad };
        match &self.method {
            _ if !self.wanted.contains(&true) => return Ok(self.wanted.iter().map(|_| None).collect()),
            Method::Map(map) => return map.apply(call),
            Method::Fused(rules) => return self.through_stages(rules, call),
            Method::Direct => {}
        }
        match_op!(&self.op, composite => composite.gradient(call),
            Op::Identity => call.each(|_| Ok(grad.clone())),
            Op::View(view) => call.each(|_| structure::view(view, call.shape(0), grad)),
            &Op::Concat { axis } => structure::concat(call, axis),
            &Op::Gather { axis } => call.each(|_| structure::gather(call, axis)),
            &Op::Scatter { axis, combine } => structure::scatter(call, axis, combine),
            Op::Reduce { op, axes } => call.each(|_| structure::reduce(call, *op, axes)),
            &Op::CumSum { axis } => call.each(|_| grad.flip(axis)?.cumsum(axis)?.flip(axis)),
            Op::MatMul => call.each(|side| structure::matmul(call, side)),
            Op::Custom(custom) => self.through_function(custom.as_function(), call),
            // A map has a method of its own, and a graph's branches and loops are unrolled before they get here.
            Op::Input | Op::Constant(_) | Op::Values { .. } | Op::Iota(_) | Op::Invalid(_) | Op::ArgSort { .. }
            | Op::Map(_) | Op::If(_) | Op::Loop(_) | Op::Deferred(_) => {
                bail!(Unsupported, "{} has no gradient rule", self.op.name())
            }
        )
    }

    fn through_stages<T: Ops>(&self, [head, tail]: &[Self; 2], call: &Call<T>) -> Result<InputGradients<T>> {
        let (own, rest) = call.inputs.split_at(head.inputs.len());
        let operands = || (0..own.len()).map(|index| call.input(index)).collect::<Result<Inputs<T>>>();
        let between = self.recomputes().then(|| T::apply(head.op.clone(), &operands()?)).transpose()?;
        let mut later = tail.apply(&[std::slice::from_ref(&between), rest].concat(), call.outputs, call.grad)?;
        let earlier = match later.remove(0) {
            Some(grad) => head.apply(own, std::slice::from_ref(&between), &grad)?,
            None => own.iter().map(|_| None).collect(),
        };
        Ok(earlier.into_iter().chain(later).collect())
    }

    /// Differentiates the decomposition as a small graph, and applies that.
    fn through_decomposition<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        self.through_graph(call, None, &|inputs, seed, _| {
            let Some(outputs) = decompose(&self.op, &inputs.iter().collect::<Vec<_>>())? else {
                bail!(Unsupported, "{} has no gradient rule", self.op.name());
            };
            let wanted: Vec<Expr> =
                inputs.iter().zip(&self.wanted).filter(|(_, wanted)| **wanted).map(|(x, _)| x.clone()).collect();
            gradients(&[(outputs[0].clone(), seed.clone())], &wanted)
        })
    }

    /// Applies the gradients that a host function gives as expressions.
    fn through_function<T: Ops>(
        &self,
        function: Option<&dyn HostFunction>,
        call: &Call<T>,
    ) -> Result<InputGradients<T>> {
        let Some(function) = function else { bail!(Unsupported, "{} has no gradient rule", self.op.name()) };
        self.through_graph(call, Some(call.output(0)?), &|inputs, seed, output| {
            let found = function.gradients(inputs, output, seed)?;
            let of = |index: usize| match found.get(index) {
                Some(gradient) => unbroadcast(gradient, &inputs[index].dims()?),
                None => bail!(Unsupported, "{} has no gradient rule for its input {index}", function.name()),
            };
            (0..inputs.len()).filter(|&index| self.wanted[index]).map(of).collect()
        })
    }

    /// Applies the graph that `build` makes of stand-ins for the inputs, the output's gradient and the output, which is
    /// there to read only if it is given. The graph has an output for each input that is wanted.
    fn through_graph<T: Ops>(&self, call: &Call<T>, output: Option<&T>, build: &Build) -> Result<InputGradients<T>> {
        let mut symbols: Vec<(Dim, Dim)> = Vec::new();
        let mut input = |ty: &TensorType| {
            let sizes = ty.shape.iter().map(|size| {
                if size.known().is_none() && !symbols.iter().any(|(outer, _)| outer == size) {
                    symbols.push((size.clone(), Dim::unknown()));
                }
                symbols.iter().find(|(outer, _)| outer == size).map_or(size, |(_, own)| own).clone()
            });
            Expr::input(TensorType::new(ty.dtype, sizes))
        };
        let mut inputs: Vec<Expr> = self.inputs.iter().map(&mut input).collect();
        let result_type = call.grad.tensor_type()?;
        let (seed, result) = (input(&result_type), input(&result_type));
        let found = build(&inputs, &seed, &result)?;
        let mut values = (0..inputs.len()).map(|index| call.input(index)).collect::<Result<Inputs<T>>>()?;
        values.extend([call.grad].into_iter().chain(output));
        inputs.extend([seed].into_iter().chain(output.map(|_| result)));
        let mut found = Graph::new(inputs, found)?.fused()?.apply(&values)?.into_iter();
        Ok(self.wanted.iter().map(|wanted| wanted.then(|| found.next())?).collect())
    }
}

/// See [`Rule::through_graph`].
type Build<'a> = dyn Fn(&[Expr], &Expr, &Expr) -> Result<Vec<Expr>> + 'a;

/// Sums `grad` over the axes along which `shape` was broadcast to it.
pub(crate) fn unbroadcast<T: Ops>(grad: &T, shape: &[Dim]) -> Result<T> {
    let full = grad.dims()?;
    if full.as_slice() == shape {
        return Ok(grad.clone());
    }
    let extra = full.len() - shape.len();
    let is_summed = |axis: &usize| *axis < extra || (shape[axis - extra] == 1 && full[*axis] != 1);
    let mut grad = grad.sum((0..full.len()).filter(is_summed).collect::<crate::op::Axes>(), true)?;
    // A symbolic size may or may not turn out to be 1, so its axis is split into the repeats and the rest.
    for (axis, size) in (extra..).zip(shape).filter(|(axis, size)| size.known().is_none() && **size != full[*axis]) {
        grad = grad.reshape_axes(axis..axis + 1, [&full[axis].div_floor(size), size])?.sum(axis, false)?;
    }
    grad.reshape_axes(0..full.len(), shape)
}

pub(crate) fn zeros<T: Ops>(like: &T, shape: &[Dim]) -> Result<T> {
    like.scalar_like(0)?.broadcast_to(shape)
}
