//! The sparse ops. They decompose into gathers and sums, whose memory grows with the number of multiplications.
//! The gradients of SpMM and SDDMM are those two ops again.

use super::{Composite, one};
use crate::error::ensure;
use crate::grad::{Call, InputGradients, Value};
use crate::op::infer::{Types, typed};
use crate::op::shapes::*;
use crate::op::{Binary, Csr, Op, Sides, SparseOp};
use crate::ops::Outputs;
use crate::prelude::*;
use crate::{Dim, Error, Result, TensorType};

impl Composite for SparseOp {
    fn infer(&self, inputs: &[TensorType]) -> Result<Types> {
        let [a, b] = exactly(self.name(), inputs)?;
        Binary::Mul.result(a.dtype, b.dtype).map_err(|error| error.at(self.name()))?;
        let n = b.shape.last().cloned().unwrap_or(Dim::from(0));
        let (list, rows) = (|len: usize| vec![Dim::from(len)], |len: usize| vec![len.into(), n.clone()]);
        let [first, second, result] = match self {
            Self::SpMM(csr) => [list(csr.len()), rows(csr.width()), rows(csr.height())],
            Self::Sddmm(csr) => [rows(csr.height()), rows(csr.width()), list(csr.len())],
            Self::SpGemm([left, right, out]) => {
                let fits = [left.width(), out.height(), out.width()] == [right.height(), left.height(), right.width()];
                ensure!(fits, Shape, "{out:?} is not the product of {left:?} and {right:?}");
                [left, right, out].map(|csr| list(csr.len()))
            }
            Self::Merge { sides, .. } => [sides.totals()[0], sides.totals()[1], sides.flags().len()].map(rows),
        };
        let fits = agree(&a.shape, &first) && agree(&b.shape, &second);
        ensure!(fits, Shape, "{} needs {first:?} and {second:?}, but got {a} and {b}", self.name());
        typed(a.dtype, result.into())
    }

    fn decompose<T: Ops>(&self, inputs: &[&T]) -> Result<Outputs<T>> {
        one(spelled_out(self, inputs[0], inputs[1]))
    }

    fn gradient<T: Ops>(&self, call: &Call<T>) -> Result<InputGradients<T>> {
        match self {
            Self::SpMM(csr) => call.each(|side| spmm_gradient(call, csr, side)),
            Self::Sddmm(csr) => call.each(|side| sddmm_gradient(call, csr, side)),
            Self::SpGemm(_) | Self::Merge { .. } => call.through_decomposition(),
        }
    }

    fn gradient_reads(&self, value: Value, wanted: &[bool]) -> bool {
        match self {
            Self::SpMM(_) | Self::Sddmm(_) => value.is_other_factor(wanted),
            Self::SpGemm(_) | Self::Merge { .. } => matches!(value, Value::Input(_)),
        }
    }
}

fn spelled_out<T: Ops>(op: &SparseOp, a: &T, b: &T) -> Result<T> {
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

fn multiply<T: Ops>(csr: Csr, values: &T, x: &T) -> Result<T> {
    T::apply(Op::Sparse(SparseOp::SpMM(csr)), &[values, x])
}

fn multiply_transposed<T: Ops>(csr: &Csr, values: &T, x: &T) -> Result<T> {
    let (transposed, values) = csr.transpose(values)?;
    multiply(transposed, &values, x)
}

fn spmm_gradient<T: Ops>(call: &Call<T>, csr: &Csr, side: usize) -> Result<T> {
    match side {
        0 => T::apply(Op::Sparse(SparseOp::Sddmm(csr.clone())), &[call.grad, call.input(1)?]),
        _ => multiply_transposed(csr, call.input(0)?, call.grad),
    }
}

fn sddmm_gradient<T: Ops>(call: &Call<T>, csr: &Csr, side: usize) -> Result<T> {
    match side {
        0 => multiply(csr.clone(), call.grad, call.input(1)?),
        _ => multiply_transposed(csr, call.grad, call.input(0)?),
    }
}
