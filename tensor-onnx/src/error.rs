//! Shorthand for returning core's errors.

pub(crate) use tensor_core::internal::{bail, ensure};
