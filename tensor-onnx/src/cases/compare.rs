//! Comparing a value with the expected one.

use std::fmt::Debug;
use std::path::Path;

use tensor_core::prelude::*;
use tensor_core::{TensorType, Value};

use crate::error::{bail, ensure};
use crate::{Error, Result};

/// The least relative tolerance for `bf16`, as in onnx's own test runner: two units in the last place.
const BF16_RTOL: f64 = 1.0 / 64.0;

/// How far floats may be from what is expected. Everything else must be equal.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Tolerance {
    /// Each element is within `atol + rtol * |expected|`. NaN matches NaN.
    Elementwise {
        /// The relative part.
        rtol: f64,
        /// The absolute part.
        atol: f64,
    },
    /// The norm of the difference is at most this part of the expected tensor's norm.
    Norm(f64),
}

/// The conformance suite's usual tolerance.
impl Default for Tolerance {
    fn default() -> Self {
        Self::Elementwise { rtol: 1e-3, atol: 1e-7 }
    }
}

fn floats(tensor: &Tensor) -> Result<Option<Vec<f64>>> {
    let parts = match tensor.dtype() {
        DType::Complex64 => tensor.contiguous()?.unsqueeze(-1)?.bitcast(DType::F32)?,
        DType::Complex128 => tensor.contiguous()?.unsqueeze(-1)?.bitcast(DType::F64)?,
        dtype if dtype.is_float() => tensor.clone(),
        _ => return Ok(None),
    };
    Ok(Some(parts.to_scalars()?.into_iter().map(|value| value.to_f64()).collect()))
}

fn compare_elements<T: Debug>(got: &[T], expected: &[T], matches: impl Fn(&T, &T) -> bool) -> Result<()> {
    let mut wrong = (0..got.len()).filter(|&index| !matches(&got[index], &expected[index]));
    let Some(first) = wrong.next() else { return Ok(()) };
    let (count, total, got, expected) = (wrong.count() + 1, got.len(), &got[first], &expected[first]);
    bail!(Argument, "{count} of {total} elements differ; element {first} is {got:?}, expected {expected:?}")
}

impl Tolerance {
    /// Reads a JSON object with `relative_error`, or with `rtol` and `atol`.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read(path).map_err(|cause| Error::io(path, cause))?;
        let json: serde_json::Value =
            serde_json::from_slice(&text).map_err(|cause| Error::Format(format!("{}: {cause}", path.display())))?;
        let [limit, rtol, atol] = ["relative_error", "rtol", "atol"].map(|key| json[key].as_f64());
        Ok(limit.map_or(Self::Elementwise { rtol: rtol.unwrap_or(1e-3), atol: atol.unwrap_or(1e-7) }, Self::Norm))
    }

    /// Gives an error that describes the first difference, if there is one.
    pub fn compare(self, got: &Value, expected: &Value) -> Result<()> {
        match (got, expected) {
            (Value::Tensor(got), Value::Tensor(expected)) => self.compare_tensors(got, expected),
            (Value::Sequence(got), Value::Sequence(expected)) => {
                ensure!(got.len() == expected.len(), Shape, "got {} items, expected {}", got.len(), expected.len());
                got.iter().zip(expected).try_for_each(|(got, expected)| self.compare(got, expected))
            }
            (Value::Map(got), Value::Map(expected)) => {
                ensure!(got.len() == expected.len(), Shape, "got {} keys, expected {}", got.len(), expected.len());
                expected.iter().try_for_each(|(key, expected)| match got.iter().find(|(own, _)| own == key) {
                    Some((_, got)) => self.compare(got, expected),
                    None => bail!(Argument, "the key {key:?} is missing"),
                })
            }
            (Value::Optional(Some(got)), Value::Optional(Some(expected))) => self.compare(got, expected),
            (Value::Optional(None), Value::Optional(None)) => Ok(()),
            _ => bail!(DType, "got {got:?}, expected {expected:?}"),
        }
    }

    fn compare_tensors(self, got: &Tensor, expected: &Tensor) -> Result<()> {
        let (ty, expected_ty) = (TensorType::from(got), TensorType::from(expected));
        ensure!(ty == expected_ty, Shape, "got {ty}, expected {expected_ty}");
        let (Some(got), Some(expected)) = (floats(got)?, floats(expected)?) else {
            return match ty.dtype {
                DType::String => compare_elements(&got.to_strings()?, &expected.to_strings()?, PartialEq::eq),
                _ => compare_elements(&got.to_scalars()?, &expected.to_scalars()?, PartialEq::eq),
            };
        };
        match self {
            Self::Elementwise { rtol, atol } => {
                let rtol = if ty.dtype == DType::BF16 { rtol.max(BF16_RTOL) } else { rtol };
                compare_elements(&got, &expected, |a, b| {
                    a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= atol + rtol * b.abs())
                })
            }
            Self::Norm(limit) => {
                // Infinities and NaNs in the same places are no difference.
                let unequal = got.iter().zip(&expected).filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
                let distance = unequal.map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
                let norm = expected.iter().filter(|b| b.is_finite()).map(|b| b * b).sum::<f64>().sqrt();
                let error = distance / norm.max(f64::MIN_POSITIVE);
                if error <= limit {
                    Ok(())
                } else {
                    bail!(Argument, "the relative error is {error:.1e}, over {limit:.1e}")
                }
            }
        }
    }
}
