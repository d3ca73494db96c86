//! Determinants.

use tensor_core::TensorType;
use tensor_core::prelude::*;

use super::{Entry, op};
use crate::error::ensure;
use crate::{Node, Result};

pub(super) const OPERATORS: &[Entry] = &[op("Det", 11, det)];

fn det(node: &Node) -> Result<Expr> {
    let x = node.input(0)?;
    let rows = x.axis(-2)?;
    let y = node.host([&x.cast(DType::F64)?], TensorType::new(DType::F64, &x.dims()?[..rows]), move |[x]| {
        let size = x.shape()[rows];
        ensure!(size == x.shape()[rows + 1], Shape, "the matrices of {:?} are not square", x.shape());
        match size {
            0 => Tensor::ones(&x.shape()[..rows], DType::F64),
            _ => {
                let values = x.to_vec()?.chunks_mut(size * size).map(|matrix| eliminate(matrix, size)).collect();
                Tensor::from_vec(values, &x.shape()[..rows])
            }
        }
    });
    y?.cast(x.element_type()?)
}

/// Gaussian elimination with partial pivoting; the determinant is the signed product of the pivots.
fn eliminate(matrix: &mut [f64], size: usize) -> f64 {
    let mut rows: Vec<&mut [f64]> = matrix.chunks_mut(size).collect();
    let mut product = 1.0;
    for column in 0..size {
        let largest = (column..size).max_by(|&a, &b| rows[a][column].abs().total_cmp(&rows[b][column].abs()));
        let largest = largest.unwrap_or(column);
        rows.swap(column, largest);
        let (done, below) = rows.split_at_mut(column + 1);
        let pivot = &done[column][column..];
        if pivot[0] == 0.0 {
            return 0.0;
        }
        product *= if largest == column { pivot[0] } else { -pivot[0] };
        for row in below {
            let factor = row[column] / pivot[0];
            row[column..].iter_mut().zip(pivot).for_each(|(value, above)| *value -= factor * above);
        }
    }
    product
}
