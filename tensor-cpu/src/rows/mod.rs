//! Kernels that work along one axis of a tensor: softmax, normalisation and its gradient.

pub(crate) mod across;
mod lanes;
pub(crate) mod norm;
mod norm_gradient;
mod softmax;

pub(crate) use self::lanes::{extreme, extreme_and_sum, has_nan, sum};
pub(crate) use self::norm_gradient::norm_gradient;
pub(crate) use self::softmax::softmax;
