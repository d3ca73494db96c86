//! Shorthand for returning core's errors.

pub(crate) use tensor_core::{__bail as bail, __ensure as ensure};
