//! Determinants and inverses.

use tensor_core::TensorType;
use tensor_core::prelude::*;

use super::{Entry, op};
use crate::error::ensure;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[op("Det", 11, det)];

pub(super) const CONTRIB: &[Entry] = &[op("Inverse", 1, inverse)];

/// Each column costs a device a few launches, and past this many a trip to the host is quicker.
const MAX_UNROLLED: usize = 16;

fn det(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let rows = x.axis(-2)?;
    let compute = move |[x]: [Tensor; 1]| {
        let size = x.shape()[rows];
        ensure!(size == x.shape()[rows + 1], Shape, "the matrices of {:?} are not square", x.shape());
        match size {
            0 => Tensor::ones(&x.shape()[..rows], DType::F64),
            _ => {
                let values =
                    x.to_vec()?.chunks_mut(size * size).map(|matrix| eliminate(matrix, size)).collect::<Result<_>>()?;
                Tensor::from_vec(values, &x.shape()[..rows])
            }
        }
    };
    let ty = TensorType::new(DType::F64, &x.dims()?[..rows]);
    node.host_or([&x.cast(DType::F64)?], ty, compute, |[x]| unrolled(x))?.cast(x.element_type()?)
}

/// [`eliminate`] as expressions over the whole batch, for small matrices of a known size.
fn unrolled(x: &Expr) -> Result<Option<Expr>> {
    let (Ok(size @ 1..=MAX_UNROLLED), true) = (x.dim(-1)?.size(), x.dim(-1)? == x.dim(-2)?) else { return Ok(None) };
    let (mut rest, mut product) = (x.clone(), x.scalar_like(1)?);
    for left in (1..size).rev() {
        let largest = rest.narrow(-1, 0, 1)?.abs()?.argmax(-2, true)?;
        let pivot_row = rest.gather(-2, &largest)?;
        let pivot = pivot_row.narrow(-1, 0, 1)?;
        let others =
            rest.indices_along(-2)?.eq(&largest)?.where_(rest.narrow(-2, 0, 1)?, &rest)?.narrow(-2, 1, left)?;
        let factors = others.narrow(-1, 0, 1)?.div(pivot.eq(0)?.where_(1, &pivot))?;
        product = product.mul(largest.eq(0)?.where_(&pivot, pivot.neg()))?;
        rest = others.sub(factors.mul(pivot_row))?.narrow(-1, 1, left)?;
    }
    product.mul(rest)?.squeeze(-1)?.squeeze(-1).map(Some)
}

/// Gaussian elimination with partial pivoting; the determinant is the signed product of the pivots.
fn eliminate(matrix: &mut [f64], size: usize) -> Result<f64> {
    let mut rows: Vec<&mut [f64]> = matrix.chunks_mut(size).collect();
    let mut product = 1.0;
    for column in 0..size {
        tensor_core::limits::check()?;
        let largest = (column..size).max_by(|&a, &b| rows[a][column].abs().total_cmp(&rows[b][column].abs()));
        let largest = largest.unwrap_or(column);
        rows.swap(column, largest);
        let (done, below) = rows.split_at_mut(column + 1);
        let pivot = &done[column][column..];
        if pivot[0] == 0.0 {
            return Ok(0.0);
        }
        product *= if largest == column { pivot[0] } else { -pivot[0] };
        for row in below {
            let factor = row[column] / pivot[0];
            row[column..].iter_mut().zip(pivot).for_each(|(value, above)| *value -= factor * above);
        }
    }
    Ok(product)
}

fn inverse(node: &Node) -> Result<Expr> {
    let x = node.input(0)?.cast(DType::F64)?;
    let rows = x.axis(-2)?;
    let inverses = node.host([&x], x.tensor_type()?, move |[x]| {
        let (size, mut values) = (x.shape()[rows], x.to_vec::<f64>()?);
        ensure!(size == x.shape()[rows + 1], Shape, "the matrices of {:?} are not square", x.shape());
        values.chunks_mut((size * size).max(1)).try_for_each(|matrix| invert(matrix, size))?;
        Tensor::from_vec(values, x.shape())
    });
    inverses?.cast(node.input(0)?.element_type()?)
}

/// Gauss-Jordan elimination of the matrix with an identity beside it. A singular one gives infinities and NaN.
fn invert(matrix: &mut [f64], size: usize) -> Result<()> {
    let beside =
        |(at, row): (usize, &[f64])| row.iter().copied().chain((0..size).map(|col| f64::from(col == at))).collect();
    let mut rows: Vec<Vec<f64>> = matrix.chunks(size).enumerate().map(beside).collect();
    for column in 0..size {
        tensor_core::limits::check()?;
        let largest = (column..size).max_by(|&a, &b| rows[a][column].abs().total_cmp(&rows[b][column].abs()));
        rows.swap(column, largest.unwrap_or(column));
        let pivot = Vec::from_iter(rows[column].iter().map(|value| value / rows[column][column]));
        for row in &mut rows {
            let factor = row[column];
            row.iter_mut().zip(&pivot).for_each(|(value, own)| *value -= factor * own);
        }
        rows[column] = pivot;
    }
    matrix.chunks_mut(size).zip(&rows).for_each(|(target, row)| target.copy_from_slice(&row[size..]));
    Ok(())
}
