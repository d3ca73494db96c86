//! One fast kernel: `f32` rows times a matrix, which is where dense layers and transformers spend their time.

use std::sync::Arc;

use tensor_core::backend::{Kernel, Operand};
use tensor_core::op::Op;
use tensor_core::{Result, Tensor};

use crate::memory::{load_all, store_all};

pub struct Product {
    /// The matrix in row-major order, if it is the same on every run.
    weights: Option<Arc<Vec<f32>>>,
}

impl Product {
    pub fn new(matrix: &Operand) -> Result<Self> {
        let weights = matrix.constant.map(|constant| constant.packed("rows", Tensor::to_vec::<f32>));
        Ok(Self { weights: weights.transpose()? })
    }
}

fn floats(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(load_all(tensor, tensor.shape())?.into_iter().map(|bits| f32::from_bits(bits as u32)).collect())
}

impl Kernel for Product {
    fn absorbs(&self, input: usize) -> bool {
        input == 1 && self.weights.is_some()
    }

    fn run(&self, _: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let (k, n) = (inputs[1].shape()[0], inputs[1].shape()[1]);
        let (a, b) = (floats(inputs[0])?, self.weights.clone().map_or_else(|| floats(inputs[1]).map(Arc::new), Ok)?);
        let mut result = vec![0f32; outputs[0].len()];
        for (index, sums) in result.chunks_mut(n).enumerate() {
            for (factor, row) in a[index * k..][..k].iter().zip(b.chunks(n)) {
                // Both slices are contiguous, so the compiler makes vector code of this.
                sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += factor * weight);
            }
        }
        store_all(&outputs[0], result.into_iter().map(|sum| sum.to_bits().into()))
    }
}
