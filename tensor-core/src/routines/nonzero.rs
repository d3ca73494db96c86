//! The coordinates of a mask's true elements.

use crate::op::hosted::HostFunction;
use crate::prelude::*;
use crate::{Dim, Result, TensorType};

/// A bool tensor gives `[rank, count]`.
pub(crate) struct NonZero;

impl HostFunction for NonZero {
    fn name(&self) -> &str {
        "NonZero"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::I64, [inputs[0].shape.len().into(), Dim::unknown()])])
    }

    fn compute(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (shape, bytes) = (inputs[0].shape(), inputs[0].contiguous()?.bitcast(DType::U8)?);
        let flags = bytes.as_slice::<u8>()?;
        // A byte holds the count of each run, which lets the compiler add whole vectors of them.
        let count =
            flags.chunks(128).map(|run| usize::from(run.iter().fold(0, |sum: u8, &flag| sum.wrapping_add(flag)))).sum();
        let mut coordinates = Tensor::zeros(&[shape.len(), count], DType::I64)?;
        if let (Some((&width, outer)), 1..) = (shape.split_last(), count) {
            let (others, last) =
                coordinates.raw_mut::<i64>()?.0[..shape.len() * count].split_at_mut(outer.len() * count);
            let mut found = 0;
            for (mut line, flags) in flags.chunks(width).enumerate() {
                let here = found..found + positions_in(flags, &mut last[found..]);
                for (row, size) in others.chunks_mut(count).zip(outer).rev().filter(|_| !here.is_empty()) {
                    row[here.clone()].fill((line % size) as i64);
                    line /= size;
                }
                found = here.end;
            }
        }
        Ok(vec![coordinates])
    }
}

/// Writes the position of each flag that is 1, and gives their number. It may write over the place after the last.
fn positions_in(flags: &[u8], positions: &mut [i64]) -> usize {
    const RUN: usize = 16;
    let mut found = 0;
    for (run, first) in flags.chunks(RUN).zip((0..).step_by(RUN)).filter(|(run, _)| **run != [0; RUN]) {
        for (&flag, position) in run.iter().zip(first..) {
            // Every position is written, and only those of a 1 stay, so there is no branch to mispredict.
            if let Some(place) = positions.get_mut(found) {
                *place = position;
            }
            found += usize::from(flag);
        }
    }
    found
}
