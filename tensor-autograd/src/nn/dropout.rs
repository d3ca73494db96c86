//! Dropout whose mask is never stored.

use tensor_core::{Error, Result};

use crate::prelude::*;
use crate::{module, with_generator};

/// In training, zeroes each element with some probability and scales the others up to keep the mean.
#[derive(Clone, Debug)]
pub struct Dropout {
    probability: f64,
    training: bool,
}
module!(Dropout { training });

impl Dropout {
    /// Drops each element with `probability`.
    pub fn new(probability: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&probability) {
            return Err(Error::Argument(format!("{probability} is not a probability")));
        }
        Ok(Self { probability, training: true })
    }

    pub(super) fn is_active(&self) -> bool {
        self.training && self.probability > 0.0
    }
}

impl Layer for Dropout {
    /// An element's fate is a hash of two random keys, one for its leading axes and one for the rest. Few keys are
    /// drawn on the host, the hash runs on the device, and the backward pass repeats it.
    fn forward(&self, x: &Var) -> Result<Var> {
        if !self.is_active() {
            return Ok(x.clone());
        }
        let traced = |_| Error::Argument("dropout cannot be traced in training mode: call `eval` first".into());
        let shape = x.tensor().map_err(traced)?.shape();
        let count = |sizes: &[usize]| sizes.iter().product::<usize>();
        let split = (0..=shape.len()).min_by_key(|&split| count(&shape[..split]) + count(&shape[split..])).unwrap_or(0);
        let keys = |first: usize, sizes: &[usize]| {
            let keys = with_generator(|generator| generator.integers(sizes, 0, 1 << 32, DType::U32))?;
            Var::from(keys).along(first, shape.len())?.beside(x)
        };
        let threshold = (self.probability * 2f64.powi(32)).min(u32::MAX.into()) as u32;
        let gain = if self.probability < 1.0 { 1.0 / (1.0 - self.probability) } else { 0.0 };
        Var::fuse([x, &keys(0, &shape[..split])?, &keys(split, &shape[split..])?], |[x, row, column]| {
            mix(mix(row + column)?)?.ge(threshold)?.where_(x * gain, 0)
        })
    }
}

/// One round of a multiplicative hash: it spreads the high bits down, then every bit up.
fn mix(bits: Expr) -> Result<Expr> {
    /// The odd number nearest to 2^32 over the golden ratio.
    const MULTIPLIER: u32 = 0x9e37_79b9;
    bits.xor(bits.shr(15))?.mul(MULTIPLIER)
}
