//! Ops that stand for several others, and decompose into just those.

use smallvec::{SmallVec, smallvec};

use super::{Composite, one};
use crate::error::ensure;
use crate::op::infer::{Types, infer, map};
use crate::op::shapes::{agree, at_least};
use crate::op::{Fused, Op, chain_layers};
use crate::ops::{Ops, Outputs, only};
use crate::{Result, TensorType};

/// [`Op::Chain`].
pub(crate) struct Chain<'a>(pub &'a [Fused]);

/// The inputs of a part that follows another.
fn following<T: Clone>(before: T, own: &[T]) -> SmallVec<[T; 4]> {
    [before].into_iter().chain(own.iter().cloned()).collect()
}

impl Composite for Fused {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let (parts, core) = (self.parts(inputs)?, &self.core);
        let is_core =
            core.takes_kernel() && !matches!(core, Op::Map(_) | Op::Scatter { .. } | Op::Fused(_) | Op::Chain(_));
        ensure!(is_core, Argument, "{} cannot be the core of a fused op", core.name());
        let results = match parts.prologue {
            Some((program, own)) => infer(core, &following(map(program, own)?, parts.operands))?,
            None => infer(core, parts.operands)?,
        };
        let result = only(core, results)?;
        let Some((program, own)) = parts.epilogue else { return Ok(smallvec![result]) };
        let after = map(program, &following(result.clone(), own))?;
        ensure!(agree(&result.shape, &after.shape), Shape, "an epilogue cannot change {result} to {after}");
        Ok(smallvec![after])
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let (parts, core) = (self.parts(inputs)?, self.core.clone());
        let result = match parts.prologue {
            Some((program, own)) => {
                T::apply(core, &following(&T::apply(Op::Map(program.clone()), own)?, parts.operands))?
            }
            None => T::apply(core, parts.operands)?,
        };
        one(match parts.epilogue {
            Some((program, own)) => T::apply(Op::Map(program.clone()), &following(&result, own)),
            None => Ok(result),
        })
    }
}

impl Composite for Chain<'_> {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let (([x], _), layers) = (at_least("a chain", inputs, usize::MAX)?, chain_layers(self.0, inputs)?);
        one(layers
            .into_iter()
            .try_fold(x.clone(), |before, (layer, own)| only(&layer.core, layer.infer(&following(before, own))?)))
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let apply = |before: T, (layer, own): (&Fused, &[&T])| T::apply(layer.clone().into(), &following(&before, own));
        one(chain_layers(self.0, inputs)?.into_iter().try_fold(inputs[0].clone(), apply))
    }
}
