//! The sparse ops as gathers and sums. Their memory grows with the number of multiplications.

use crate::error::ensure;
use crate::op::{Csr, Op, Sides, SparseOp};
use crate::prelude::*;
use crate::{Dim, Error, Result};

pub(super) fn sparse<T: Ops>(op: &SparseOp, a: &T, b: &T) -> Result<T> {
    let dtype = a.element_type()?;
    let (a, b) = (a.cast(dtype.accumulator())?, b.cast(dtype.accumulator())?);
    let pick = |x: &T, indices: &Tensor| x.index_select(0, &T::lift(indices.clone()));
    let result = match op {
        SparseOp::SpMM(csr) => {
            let terms = pick(&b, csr.tensors()[1])?.mul(a.unsqueeze(1))?;
            let zeros = terms.scalar_like(0)?.broadcast_to([Dim::from(csr.height()), b.dim(1)?])?;
            zeros.index_add(0, &T::lift(csr.entry_rows()?), &terms)
        }
        SparseOp::Sddmm(csr) => {
            pick(&a, &csr.entry_rows()?)?.mul(pick(&b, csr.tensors()[1]))?.reduce(crate::op::Reduction::Sum, 1, false)
        }
        SparseOp::SpGemm(matrices) => {
            let (terms, factors) = terms(matrices)?;
            T::apply(Op::Sparse(SparseOp::SpMM(terms)), &[&pick(&a, &factors)?, &b.unsqueeze(1)?])?.squeeze(1)
        }
        SparseOp::Merge { sides, subtract } => {
            let spread = |x: &T, side| pick(&x.pad([(0, 1), (0, 0)], 0)?, &sources(sides, side));
            if *subtract { spread(&a, 0)?.sub(spread(&b, 1)) } else { spread(&a, 0)?.add(spread(&b, 1)) }
        }
    };
    result?.cast(dtype)
}

/// For each place, its element of one list, or -1.
fn sources(sides: &Sides, side: usize) -> Tensor {
    let mut taken = 0;
    let source = |flag: &u8| {
        let is_there = flag >> side & 1 == 1;
        taken += i32::from(is_there);
        if is_there { taken - 1 } else { -1 }
    };
    Tensor::vector(sides.flags().iter().map(source).collect::<Vec<i32>>())
}

/// The terms of a product of sparse matrices: a row for each entry of the result, whose columns are entries of the
/// right matrix, and the entry of the left that multiplies each.
fn terms([left, right, out]: &[Csr; 3]) -> Result<(Csr, Tensor)> {
    let (inner, offsets, columns, wanted) = (left.columns(), right.offsets(), right.columns(), out.columns());
    let row_of = |entry: usize| offsets[inner[entry] as usize] as usize..offsets[inner[entry] as usize + 1] as usize;
    let count: u64 = (0..left.len()).map(|entry| row_of(entry).len() as u64).sum();
    ensure!(count <= Csr::LIMIT as u64, Unsupported, "a product of {count} terms passes the limit of {}", Csr::LIMIT);
    let mut found: Vec<[i32; 3]> = Vec::new();
    let bytes = (count as usize).saturating_mul(size_of::<[i32; 3]>());
    found.try_reserve_exact(count as usize).map_err(|_| Error::OutOfMemory { bytes })?;
    for (entries, results) in left.rows().zip(out.rows()) {
        let start = found.len();
        for (first, second) in entries.flat_map(|first| row_of(first).map(move |second| (first, second))) {
            if let Ok(place) = wanted[results.clone()].binary_search(&columns[second]) {
                found.push([results.start + place, first, second].map(|number| number as i32));
            }
        }
        found[start..].sort_unstable();
    }
    let mut starts = vec![0i32; out.len() + 1];
    found.iter().for_each(|term| starts[term[0] as usize + 1] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    let part = |index: usize| Tensor::vector(found.iter().map(|term| term[index]).collect::<Vec<i32>>());
    Ok((Csr::new(&Tensor::vector(starts), &part(2), right.len())?, part(1)))
}
