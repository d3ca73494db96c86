//! Numbers, types and views that are read off the fuzzer's bytes.

use tensor_core::prelude::*;
use tensor_core::{Result, Scalar};

/// The most elements of an operand, which keeps the host quick.
const MAX_ELEMENTS: usize = 3000;

pub struct Source<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// For elements, which would take too many bytes.
    noise: fastrand::Rng,
}

impl<'a> Source<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes: bytes.iter(), noise: fastrand::Rng::with_seed(bytes.len() as u64) }
    }

    pub fn below(&mut self, end: usize) -> usize {
        usize::from(self.bytes.next().copied().unwrap_or(1)) % end.max(1)
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    /// Whether to make a mistake here.
    pub fn errs(&mut self) -> bool {
        self.below(256) == 255
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Mostly small, and else near a multiple of a vector's width.
    pub fn size(&mut self) -> usize {
        self.pick(&[0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70])
    }

    pub fn shape(&mut self, least_rank: usize) -> Vec<usize> {
        (0..least_rank + self.below(4)).map(|_| self.size()).collect()
    }

    pub fn axis(&mut self, shape: &[usize]) -> usize {
        if self.errs() { shape.len() } else { self.below(shape.len()) }
    }

    /// `shape` with some sizes set to 1.
    pub fn thinned(&mut self, shape: &[usize]) -> Vec<usize> {
        shape.iter().map(|&size| if self.below(3) == 0 { 1 } else { size }).collect()
    }

    pub fn float(&mut self) -> DType {
        self.pick(&[DType::F32, DType::F32, DType::F32, DType::F32, DType::F16, DType::BF16, DType::F64])
    }

    pub fn dtype(&mut self) -> DType {
        use DType::*;
        self.pick(&[F32, F32, F32, F32, F16, BF16, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool, I4])
    }

    /// Halves from -2 to 2, or small integers, whose short sums and products are exact.
    pub fn tensor(&mut self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        self.tensor_of(shape, dtype, |noise| match noise.i64(-4..=4) {
            halves if dtype.is_float() => Scalar::Float(halves as f64 / 2.0),
            whole => Scalar::Int(whole),
        })
    }

    /// A view with its axes in any order, each perhaps cut, stepped, flipped or broadcast. At times it has the wrong
    /// shape or type.
    pub fn tensor_of(
        &mut self,
        shape: &[usize],
        dtype: DType,
        value: impl Fn(&mut fastrand::Rng) -> Scalar,
    ) -> Result<Tensor> {
        let (shape, dtype) =
            (if self.errs() { self.shape(0) } else { shape.to_vec() }, if self.errs() { self.dtype() } else { dtype });
        if shape.iter().map(|&size| size.max(1)).product::<usize>() > MAX_ELEMENTS {
            return Err(tensor_core::Error::Limit("too large to compare quickly".into()));
        }
        let mut order: Vec<usize> = (0..shape.len()).collect();
        (1..order.len()).for_each(|end| order.swap(end, end - self.below(2 * end + 2).saturating_sub(end + 1)));
        let changes: Vec<usize> = shape.iter().map(|_| self.below(16)).collect();
        let stored = |axis: usize| [shape[axis] + 1, shape[axis] * 2, 1].get(changes[axis].wrapping_sub(12)).copied();
        let stored: Vec<usize> = order.iter().map(|&axis| stored(axis).unwrap_or(shape[axis])).collect();
        let values: Vec<Scalar> = (0..stored.iter().product()).map(|_| value(&mut self.noise)).collect();

        let mut back = order.clone();
        order.iter().enumerate().for_each(|(place, &axis)| back[axis] = place);
        let mut tensor = Tensor::from_scalars(values, dtype, &stored)?.permute(back)?;
        for (axis, change) in changes.into_iter().enumerate() {
            tensor = match change {
                12 => tensor.narrow(axis, 1, shape[axis])?,
                13 => tensor.slice(axis, 0, shape[axis] * 2, 2)?,
                15 => tensor.flip(axis)?,
                _ => tensor,
            };
        }
        tensor.broadcast_to(&shape[..])
    }
}
