//! How far a tensor is from another of the same shape.

use anyhow::Result;
use tensor_core::prelude::*;

#[derive(Default)]
pub struct Difference {
    /// The norm of the difference, as a part of that of the reference's finite elements.
    pub relative: f64,
    /// The largest difference of two elements.
    pub largest: f64,
    /// The row-major position of that, and the two elements there.
    pub worst: (usize, f64, f64),
}

impl Difference {
    /// Infinities and NaNs in the same places, as in a mask, are no difference.
    pub fn of(found: &Tensor, reference: &Tensor) -> Result<Self> {
        let [found, reference] = [found, reference].map(|x| x.to(&tensor_cpu::device())?.cast(DType::F64)?.to_vec());
        let (found, reference): (Vec<f64>, Vec<f64>) = (found?, reference?);
        let gap = |at: usize| match (found[at], reference[at]) {
            (a, b) if a == b || (a.is_nan() && b.is_nan()) => 0.0,
            (a, b) => (a - b).abs(),
        };
        let Some(at) = (0..found.len()).max_by(|&i, &j| gap(i).total_cmp(&gap(j))) else { return Ok(Self::default()) };
        let norm = reference.iter().filter(|value| value.is_finite()).map(|value| value * value).sum::<f64>().sqrt();
        let distance = (0..found.len()).map(|at| gap(at).powi(2)).sum::<f64>().sqrt();
        Ok(Self {
            relative: distance / norm.max(f64::MIN_POSITIVE),
            largest: gap(at),
            worst: (at, found[at], reference[at]),
        })
    }
}
