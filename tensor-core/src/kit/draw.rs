//! Seeded sizes, values and layouts.

use std::hash::{Hash, Hasher};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::prelude::*;
use crate::{Result, Scalar};

/// The source of the kit's cases, and of those in the tests of this workspace's backends.
pub struct Draw(ChaCha8Rng);

#[allow(missing_docs, reason = "each method draws what it is named for")]
impl Draw {
    pub fn new(seed: impl Hash) -> Self {
        let mut hasher = siphasher::sip::SipHasher13::new();
        seed.hash(&mut hasher);
        Self(ChaCha8Rng::seed_from_u64(hasher.finish()))
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// From 1 to about `most`, and half the time a multiple of 4, which vector paths need.
    pub fn positive(&mut self, most: usize) -> usize {
        let size = 1 + self.below(most);
        if most > 4 && self.one_in(2) { size.next_multiple_of(4) } else { size }
    }

    /// As [`Draw::positive`], but at times 0.
    pub fn size(&mut self, most: usize) -> usize {
        if self.one_in(24) { 0 } else { self.positive(most) }
    }

    /// A shape of one to four axes, one of which may be as long as `most`.
    pub fn shape(&mut self, most: usize) -> Vec<usize> {
        let rank = 1 + self.below(4);
        let long = self.below(rank);
        (0..rank).map(|axis| self.size(if axis == long { most } else { 9 - rank })).collect()
    }

    /// `shape` with some sizes set to 1.
    pub fn thinned(&mut self, shape: &[usize]) -> Vec<usize> {
        shape.iter().map(|&size| if self.one_in(3) { 1 } else { size }).collect()
    }

    /// As [`Draw::thinned`], at times without some leading axes.
    pub fn broadcastable(&mut self, shape: &[usize]) -> Vec<usize> {
        let dropped = if self.one_in(3) { self.below(shape.len() + 1) } else { 0 };
        self.thinned(&shape[dropped..])
    }

    /// Mostly `f32`, and by turns each other common float type.
    pub fn float(index: usize) -> DType {
        match index % 12 {
            3 | 9 => DType::F16,
            7 => DType::BF16,
            11 => DType::F64,
            _ => DType::F32,
        }
    }

    /// Floats from -1 to 1, or small integers.
    pub fn tensor(&mut self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        if !dtype.is_real() {
            let bytes: Vec<u8> = (0..shape.iter().product::<usize>() * dtype.size()).map(|_| self.0.random()).collect();
            return Tensor::from_bytes(&bytes, dtype, shape);
        }
        self.tensor_of(shape, dtype, |draw| match dtype {
            DType::Bool => Scalar::Bool(draw.one_in(2)),
            _ if dtype.is_float() => Scalar::Float(draw.0.random_range(-1.0..1.0)),
            _ => Scalar::Int(draw.0.random_range(-9..10)),
        })
    }

    /// Integers from anywhere in the type's range.
    pub fn bits(&mut self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        self.tensor_of(shape, dtype, |draw| Scalar::Int(draw.0.random()))
    }

    /// A view that is row-major, channels-last or permuted, and at times padded, stepped, broadcast or flipped.
    pub fn tensor_of(
        &mut self,
        shape: &[usize],
        dtype: DType,
        mut value: impl FnMut(&mut Self) -> Scalar,
    ) -> Result<Tensor> {
        self.lay_out(shape, dtype, &mut value)
    }

    fn lay_out(&mut self, shape: &[usize], dtype: DType, value: &mut dyn FnMut(&mut Self) -> Scalar) -> Result<Tensor> {
        let (kind, mut order): (usize, Vec<usize>) = (self.below(6), (0..shape.len()).collect());
        match kind {
            0 | 1 => {}
            2 if shape.len() > 2 => order[1..].rotate_left(1),
            _ => (1..order.len()).for_each(|end| order.swap(end, self.below(end + 1))),
        }
        let changes: Vec<usize> = shape.iter().map(|_| if kind > 3 { self.below(8) } else { 7 }).collect();
        let stored = order.iter().map(|&axis| match changes[axis] {
            0 => shape[axis] + 3,
            1 => shape[axis] * 2,
            2 => 1,
            _ => shape[axis],
        });
        let stored: Vec<usize> = stored.collect();
        let values: Vec<Scalar> = (0..stored.iter().product()).map(|_| value(self)).collect();
        let mut back: Vec<usize> = (0..shape.len()).collect();
        order.iter().enumerate().for_each(|(place, &axis)| back[axis] = place);
        let mut tensor = Tensor::from_scalars(values, dtype, &stored)?.permute(&back[..])?;
        for (axis, change) in changes.into_iter().enumerate() {
            tensor = match change {
                0 => tensor.narrow(axis, 1, shape[axis])?,
                1 => tensor.slice(axis, 0, shape[axis] * 2, 2)?,
                3 => tensor.flip(axis)?,
                _ => tensor,
            };
        }
        tensor.broadcast_to(shape)
    }

    /// A vector of the values at which functions go wrong: limits, ties, poles, infinities and NaN.
    pub fn edges(&mut self, dtype: DType) -> Result<Tensor> {
        let mut values: Vec<Scalar> = Vec::new();
        if dtype.is_float() {
            let sizes = [0.0, 1e-4, 0.3, 0.5, 0.999, 1.0, 1.5, 2.0, 2.5, 3.0, 7.25, 20.0, 100.0, 300.0, 7e4, 3e9, 1e20];
            values.extend(sizes.iter().chain(&[f64::INFINITY]).flat_map(|&size| [size, -size]).map(Scalar::Float));
            values.push(Scalar::Float(f64::NAN));
            values.extend((0..4).map(|_| Scalar::Float(self.0.random_range(-4.0..4.0))));
        } else {
            values.extend([0, 1, -1, 2, -2, 3, 7, -7, 8, 31, 32, 33, 63, 64, 1 << 32, -(1 << 32)].map(Scalar::Int));
            values.extend(<[Scalar; 2]>::from(dtype.limits()));
            values.extend((0..6).map(|shift| Scalar::Int(self.0.random::<i64>() >> (shift * 9))));
        }
        Tensor::from_scalars(values.iter().copied(), dtype, &[values.len()])
    }
}
