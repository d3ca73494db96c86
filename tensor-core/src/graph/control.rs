//! Building the ops whose output types come from their author or from a graph.

use std::sync::Arc;

use crate::error::ensure;
use crate::op::{CustomOp, DeferredOp, Loop, Op, Shared};
use crate::{Dim, Expr, Graph, Result, TensorType, Type, Value};

impl Expr {
    /// Applies an op written in Rust, whose outputs have the given types. A size in them may be one of the inputs',
    /// or [`Dim::unknown`] where it depends on data.
    pub fn custom(op: impl CustomOp + 'static, inputs: &[Self], types: Vec<Type>) -> Result<Vec<Self>> {
        Self::custom_shared(Shared::new(Arc::new(op)), inputs, types)
    }

    pub(super) fn custom_shared(op: Shared<dyn CustomOp>, inputs: &[Self], types: Vec<Type>) -> Result<Vec<Self>> {
        // Folding now makes data-dependent sizes known. If it fails, the run will say so, should it get here.
        if op.is_pure() && inputs.iter().all(Self::is_constant) && types.iter().all(|ty| ty.as_tensor().is_ok()) {
            let fold = || -> Result<Vec<Self>> {
                let values = inputs.iter().map(|input| input.value().map(Value::from)).collect::<Result<_>>()?;
                op.run(values)?.into_iter().map(|output| output.into_tensor().map(Self::from)).collect()
            };
            if let Some(outputs) = fold().ok().filter(|outputs| outputs.len() == types.len()) {
                return Ok(outputs);
            }
        }
        Self::opaque(Op::Custom(op), inputs, types)
    }

    /// Applies an op that is compiled at run time. The types are as for [`Expr::custom`].
    pub(crate) fn deferred(op: impl DeferredOp + 'static, inputs: &[Self], types: Vec<Type>) -> Result<Vec<Self>> {
        Self::opaque(Op::Deferred(Shared::new(Arc::new(op))), inputs, types)
    }

    /// Runs `yes` on `inputs` if this, a single bool, is true, and else `no`. The graphs may share constants with
    /// the one around them, but no other value or symbol: give their inputs [`Type::loosened`] types.
    pub fn branch(&self, yes: Graph, no: Graph, inputs: &[Self]) -> Result<Vec<Self>> {
        let counts = |graph: &Graph| (graph.inputs().len(), graph.outputs().len());
        let fits = counts(&yes) == counts(&no) && yes.inputs().len() == inputs.len();
        ensure!(fits, Argument, "the branches have {:?} and {:?} inputs and outputs", counts(&yes), counts(&no));
        let types: Vec<Type> = yes.outputs().iter().zip(no.outputs()).map(|(a, b)| a.ty().join(b.ty())).collect();
        Self::opaque(Op::If(Shared::new(Arc::new([yes, no]))), &[std::slice::from_ref(self), inputs].concat(), types)
    }

    /// Runs a [`Loop`] on `(max_trips, proceed, carried.., fixed..)`. Its body is closed, as in [`Expr::branch`].
    pub fn repeat_while(body: Loop, inputs: &[Self]) -> Result<Vec<Self>> {
        let (takes, gives, carried) = (body.body.inputs().len(), body.body.outputs().len(), body.carried);
        let fits = takes == inputs.len() && takes >= carried + 2 && gives > carried;
        ensure!(
            fits,
            Argument,
            "a body with {takes} inputs and {gives} outputs cannot carry {carried} of {}",
            inputs.len()
        );
        let (last, scanned) = body.body.outputs()[1..].split_at(carried);
        let stacked = |item: &Self| match item.ty().loosened() {
            Type::Tensor(ty) => TensorType::new(ty.dtype, [Dim::unknown()].into_iter().chain(ty.shape)).into(),
            _ => Type::Unknown,
        };
        let types = last.iter().zip(&inputs[2..]).map(|(last, first)| last.ty().join(first.ty()));
        let types: Vec<Type> = types.chain(scanned.iter().map(stacked)).collect();
        Self::opaque(Op::Loop(Shared::new(Arc::new(body))), inputs, types)
    }

    /// As [`Expr::repeat_while`], with the fixed inputs that are constants moved into the body, where they can be packed.
    pub(super) fn repeat_with_constants(Loop { body, carried }: Loop, inputs: &[&Self]) -> Result<Vec<Self>> {
        let moves = |index: usize| index >= 2 + carried && inputs[index].is_constant();
        let staying = || (0..inputs.len()).filter(|&index| !moves(index));
        let seen = (0..inputs.len()).map(|index| if moves(index) { inputs[index] } else { &body.inputs()[index] });
        let outputs = body.apply(&seen.collect::<Vec<_>>())?;
        let body = Graph::new(staying().map(|index| body.inputs()[index].clone()).collect(), outputs)?;
        Self::repeat_while(Loop { body, carried }, &staying().map(|index| inputs[index].clone()).collect::<Vec<_>>())
    }
}
