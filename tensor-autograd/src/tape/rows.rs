//! Lookups in a table whose gradient is kept for the rows that were read, and for no others.

use smallvec::smallvec;
use tensor_core::prelude::*;
use tensor_core::{Dim, Result};

use super::node::{Method, Record};
use super::{Var, no_grad};

/// Slices of a gradient, and the row of the table that each belongs to.
pub(super) type Slices = (Vec<i64>, Var);

impl Var {
    /// `index_select` along axis 0, with a sparse gradient if this is a parameter: the backward pass and the
    /// optimiser's step then cost as much as the rows that were read, whatever the size of the table. See
    /// [`Gradients::rows`](crate::Gradients::rows). Indices that are in host memory need no read-back.
    pub fn sparse_lookup(&self, indices: &Self) -> Result<Self> {
        let is_parameter = self.node.as_ref().is_some_and(|node| node.parents.is_empty());
        if !is_parameter || !self.is_recorded_from(&[self]) {
            return self.index_select(0, indices);
        }
        let output = no_grad(|| self.index_select(0, indices))?;
        let (shape, mut rows) = (self.tensor()?.shape().to_vec(), indices.tensor()?.cast(DType::I64)?.to_vec::<i64>()?);
        rows.iter_mut().filter(|row| **row < 0).for_each(|row| *row += shape[0] as i64);
        Ok(output.recorded(&[self], Record::new(Method::Lookup { rows, shape }, smallvec![], smallvec![])))
    }
}

/// The gradient of a lookup's output, with one slice for each of `rows`.
pub(super) fn slices(rows: &[i64], shape: &[usize], grad: &Var) -> Result<Slices> {
    Ok((rows.to_vec(), grad.reshape([rows.len()].iter().chain(&shape[1..]))?))
}

/// `dense` with the slices added to their rows.
pub(super) fn added_to(dense: &Var, (rows, values): &Slices) -> Result<Var> {
    dense.index_add(0, &Tensor::vector(rows.as_slice()).into(), values)
}

/// The distinct rows in ascending order, and the sum of the slices of each.
pub(super) fn coalesce(parts: &[Slices]) -> Result<Slices> {
    let all = || parts.iter().flat_map(|(rows, _)| rows.iter().copied());
    let mut distinct: Vec<i64> = all().collect();
    distinct.sort_unstable();
    distinct.dedup();
    let places = all().map(|row| distinct.partition_point(|&other| other < row) as i64).collect();
    let values = Var::concat(&parts.iter().map(|(_, values)| values).collect::<Vec<_>>(), 0)?;
    let mut shape = values.dims()?;
    shape[0] = Dim::from(distinct.len());
    Ok((distinct, added_to(&values.scalar_like(0)?.broadcast_to(shape)?, &(places, values))?))
}
