//! Kernels that pick elements by their order along an axis.

mod extreme;
mod keys;
mod top;

pub(crate) use self::extreme::arg_reduce;
pub(crate) use self::keys::is_ordered;
pub(crate) use self::top::top;
