//! The [host functions](crate::op::hosted) behind the methods that no op can express: those whose sizes or whose steps
//! depend on the data.

pub(crate) mod boxes;
pub(crate) mod nonzero;
pub(crate) mod order;
pub(crate) mod regions;
pub(crate) mod running;
