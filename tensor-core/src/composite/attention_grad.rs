//! The gradient of attention, which needs the scores of only a few queries at a time.

use smallvec::smallvec;

use super::attention::{Attend, grouped, weights};
use super::{Composite, widen};
use crate::error::ensure;
use crate::op::infer::Types;
use crate::op::shapes::*;
use crate::op::{Attention, Scoring};
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Dim, Result, TensorType};

/// The queries whose scores the decomposition holds at once. So many make products that keep a GPU busy.
const QUERY_BLOCK: usize = 512;

/// [`Op::AttentionGrad`](crate::op::Op::AttentionGrad).
pub(crate) struct AttentionGrad<'a>(pub &'a Attention, pub &'a Scoring);

/// Whether the op serves attention with this scoring.
pub(super) fn covers(scoring: &Scoring) -> bool {
    Scoring { has_mask: false, has_is_seen: false, ..*scoring } == Scoring::default()
}

impl Composite for AttentionGrad<'_> {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let ([q, k, v, grad], masks) = at_least("AttentionGrad", inputs, 2)?;
        ensure!(covers(self.1), Argument, "AttentionGrad cannot score with {:?}", self.1);
        let output = Attend(self.0, Some(self.1)).infer(&[&inputs[..3], masks].concat())?.swap_remove(0);
        check_gradient(grad, &output.shape)?;
        let dtype = float("AttentionGrad", [q, k, v, grad])?;
        let for_each_head = |x: &TensorType| TensorType::new(dtype, q.shape[..2].iter().chain(&x.shape[2..]));
        Ok([q, k, v].into_iter().map(for_each_head).collect())
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        let (dtype, queries) = (inputs[0].element_type()?, inputs[0].dim(2)?);
        let [of_q, of_k, of_v] = match queries.size() {
            Ok(count) if count > QUERY_BLOCK => self.in_blocks(inputs, count)?,
            _ => self.of_queries(inputs, inputs[1].dim(2)? - queries)?,
        };
        Ok(smallvec![of_q.cast(dtype)?, of_k.cast(dtype)?, of_v.cast(dtype)?])
    }
}

impl AttentionGrad<'_> {
    fn in_blocks<T: Ops>(&self, inputs: &[&T], queries: usize) -> Result<[T; 3]> {
        let block = |start: usize| {
            let count = QUERY_BLOCK.min(queries - start);
            let own_rows = |(index, input): (usize, &&T)| match index {
                1 | 2 => Ok((*input).clone()),
                // A mask may have one row for all queries.
                _ => input
                    .broadcast_to([input.dim(0)?, input.dim(1)?, queries.into(), input.dim(3)?])?
                    .narrow(2, start, count),
            };
            let parts = inputs.iter().enumerate().map(own_rows).collect::<Result<Vec<T>>>()?;
            self.of_queries(&Vec::from_iter(&parts), inputs[1].dim(2)? - queries + start)
        };
        let [first, mut of_k, mut of_v] = block(0)?;
        let mut of_q = vec![first];
        for start in (QUERY_BLOCK..queries).step_by(QUERY_BLOCK) {
            let [rows, more_of_k, more_of_v] = block(start)?;
            of_q.push(rows);
            (of_k, of_v) = (of_k.add(more_of_k)?, of_v.add(more_of_v)?);
        }
        Ok([T::concat(&of_q, 2)?, of_k, of_v])
    }

    fn of_queries<T: Ops>(&self, inputs: &[&T], lead: Dim) -> Result<[T; 3]> {
        let (q, k, v, grad) = (widen(inputs[0])?, widen(inputs[1])?, widen(inputs[2])?, widen(inputs[3])?);
        let weights = weights(self.0, self.1, [&q, &k], &inputs[4..], lead)?;
        // Through the softmax: each weight times how far its own gradient is above the row's weighted mean of those.
        let of_weights = grouped(&grad, &v.t()?)?;
        let mean = weights.mul(&of_weights)?.sum(3, true)?;
        let of_scores = of_weights.sub(mean)?.mul(&weights)?.mul(self.0.scale)?;
        Ok([grouped(&of_scores, &k)?, of_scores.t()?.matmul(&q)?, weights.t()?.matmul(&grad)?])
    }
}
