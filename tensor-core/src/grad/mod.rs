//! Derivatives of ops. Each rule is written with ops, so a gradient runs on any backend, fuses, and can be
//! differentiated again.

mod graph;
mod layers;
mod map;
mod sparse;
mod structure;

use smallvec::SmallVec;

pub use graph::gradients;
use map::MapRule;

use crate::decompose::decompose;
use crate::error::bail;
use crate::op::{Op, Reduction, SparseOp, Stage};
use crate::ops::Inputs;
use crate::prelude::*;
use crate::{Dim, Graph, Result, TensorType};

/// One gradient for each input of an op. `None` stands for zero, or for one that was not wanted.
#[doc(hidden)]
pub type InputGradients<T> = SmallVec<[Option<T>; 3]>;

/// How to differentiate one application of an op that has one output, and which of its values that takes.
#[doc(hidden)]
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
struct Call<'a, T> {
    rule: &'a Rule,
    inputs: &'a [Option<T>],
    output: Option<&'a T>,
    /// The gradient of the output.
    grad: &'a T,
}

impl<T: Ops> Call<'_, T> {
    fn input(&self, index: usize) -> Result<&T> {
        self.saved(self.inputs.get(index).and_then(Option::as_ref))
    }

    fn output(&self) -> Result<&T> {
        self.saved(self.output)
    }

    fn saved<'a>(&self, value: Option<&'a T>) -> Result<&'a T> {
        let Some(value) = value else {
            bail!(Argument, "the gradient of {} needs a value that was not kept", self.rule.op.name())
        };
        Ok(value)
    }

    fn shape(&self, index: usize) -> &[Dim] {
        &self.rule.inputs[index].shape
    }

    /// The gradient that `of` gives for each input that is wanted.
    fn each(&self, mut of: impl FnMut(usize) -> Result<T>) -> Result<InputGradients<T>> {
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
            Op::Fused(stages) if stages.len() == 2 => {
                let (Stage { op: head, operands }, tail) = (&stages[0], &stages[1]);
                let ((own, rest), (own_wanted, rest_wanted)) = (inputs.split_at(*operands), wanted.split_at(*operands));
                let between = crate::op::infer::infer(head, own)?.into_iter().chain(rest.iter().cloned());
                let tail = Self::new(&tail.op, between, &[&[own_wanted.contains(&true)], rest_wanted].concat())?;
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

    /// Whether [`Rule::apply`] needs the value of this input.
    pub fn reads_input(&self, index: usize) -> bool {
        match (&self.method, &self.op) {
            (Method::Map(map), _) => map.reads(index),
            (Method::Fused(rules), _) => match index.checked_sub(rules[0].inputs.len()) {
                Some(later) => rules[1].reads_input(later + 1),
                None => rules[0].reads_input(index) || self.recomputes(),
            },
            (_, Op::Identity | Op::View(_) | Op::Concat { .. } | Op::CumSum { .. } | Op::Softmax { .. }) => false,
            (_, Op::Reduce { op, .. }) => *op != Reduction::Sum,
            (_, Op::MatMul | Op::Conv(_) | Op::ConvTranspose(_) | Op::ConvWeightsGrad { .. }) => self.wanted[1 - index],
            (_, Op::Sparse(SparseOp::SpMM(_) | SparseOp::Sddmm(_))) => self.wanted[1 - index],
            (_, Op::Gather { .. } | Op::Scatter { combine: None | Some(Reduction::Sum), .. }) => index == 1,
            _ => true,
        }
    }

    /// Whether [`Rule::apply`] needs the value of the output.
    pub fn reads_output(&self) -> bool {
        match (&self.method, &self.op) {
            (Method::Map(map), _) => map.reads(self.inputs.len()),
            (Method::Fused(rules), _) => rules[1].reads_output(),
            (_, Op::Reduce { op, .. } | Op::Scatter { combine: Some(op), .. }) => {
                matches!(op, Reduction::Min | Reduction::Max)
            }
            (_, op) => matches!(op, Op::Softmax { .. }),
        }
    }

    /// Whether the value between two fused stages is needed, and so has to be computed again.
    fn recomputes(&self) -> bool {
        matches!(&self.method, Method::Fused(rules) if rules[0].reads_output() || rules[1].reads_input(0))
    }

    /// The gradients of the inputs, given that of the output and the values that the rule reads.
    /// An op that has no rule is an error.
    pub fn apply<T: Ops>(&self, inputs: &[Option<T>], output: Option<&T>, grad: &T) -> Result<InputGradients<T>> {
        let call = Call { rule: self, inputs, output, grad };
        match (&self.method, &self.op) {
            _ if !self.wanted.contains(&true) => Ok(self.wanted.iter().map(|_| None).collect()),
            (Method::Map(map), _) => map.apply(&call),
            (Method::Fused(rules), _) => self.through_stages(rules, &call),
            (_, Op::Identity) => call.each(|_| Ok(grad.clone())),
            (_, Op::View(view)) => call.each(|_| structure::view(view, call.shape(0), grad)),
            (_, &Op::Concat { axis }) => structure::concat(&call, axis),
            (_, &Op::Gather { axis }) => call.each(|_| structure::gather(&call, axis)),
            (_, &Op::Scatter { axis, combine }) => structure::scatter(&call, axis, combine),
            (_, Op::Reduce { op, axes }) => call.each(|_| structure::reduce(&call, *op, axes)),
            (_, &Op::CumSum { axis }) => call.each(|_| grad.flip(axis)?.cumsum(axis)?.flip(axis)),
            (_, Op::MatMul) => call.each(|side| layers::matmul(&call, side)),
            (_, Op::Conv(conv) | Op::ConvTranspose(conv) | Op::ConvWeightsGrad { conv, .. }) => {
                call.each(|side| layers::convolution(&call, conv, side))
            }
            (_, Op::Pool(pool)) => call.each(|_| T::apply(Op::PoolGrad(pool.clone()), &[call.input(0)?, grad])),
            (_, &Op::Softmax { axis, log }) => call.each(|_| layers::softmax(call.output()?, grad, axis, log)),
            (_, Op::Norm(norm)) => call.each(|index| layers::norm(&call, norm, index)),
            (_, Op::Sparse(SparseOp::SpMM(csr))) => call.each(|side| sparse::spmm(&call, csr, side)),
            (_, Op::Sparse(SparseOp::Sddmm(csr))) => call.each(|side| sparse::sddmm(&call, csr, side)),
            _ => self.through_decomposition(&call),
        }
    }

    fn through_stages<T: Ops>(&self, [head, tail]: &[Self; 2], call: &Call<T>) -> Result<InputGradients<T>> {
        let (own, rest) = call.inputs.split_at(head.inputs.len());
        let operands = || (0..own.len()).map(|index| call.input(index)).collect::<Result<Inputs<T>>>();
        let between = self.recomputes().then(|| T::apply(head.op.clone(), &operands()?)).transpose()?;
        let mut later = tail.apply(&[std::slice::from_ref(&between), rest].concat(), call.output, call.grad)?;
        let earlier = match later.remove(0) {
            Some(grad) => head.apply(own, between.as_ref(), &grad)?,
            None => own.iter().map(|_| None).collect(),
        };
        Ok(earlier.into_iter().chain(later).collect())
    }

    /// Differentiates the decomposition as a small graph, and applies that.
    fn through_decomposition<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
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
        let seed = input(&call.grad.tensor_type()?);
        let Some(outputs) = decompose(&self.op, &inputs.iter().collect::<Vec<_>>())? else {
            bail!(Unsupported, "{} has no gradient rule", self.op.name());
        };
        let wanted: Vec<Expr> =
            inputs.iter().zip(&self.wanted).filter(|(_, wanted)| **wanted).map(|(x, _)| x.clone()).collect();
        let found = gradients(&[(outputs[0].clone(), seed.clone())], &wanted)?;
        let values =
            (0..inputs.len()).map(|index| call.input(index)).chain([Ok(call.grad)]).collect::<Result<Inputs<T>>>()?;
        inputs.push(seed);
        let mut found = Graph::new(inputs, found)?.fused()?.apply(&values)?.into_iter();
        Ok(self.wanted.iter().map(|wanted| wanted.then(|| found.next())?).collect())
    }
}

/// Sums `grad` over the axes along which `shape` was broadcast to it.
fn unbroadcast<T: Ops>(grad: &T, shape: &[Dim]) -> Result<T> {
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

fn zeros<T: Ops>(like: &T, shape: &[Dim]) -> Result<T> {
    like.scalar_like(0)?.broadcast_to(shape)
}
