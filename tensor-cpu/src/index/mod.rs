//! Kernels that pick and place elements by index.

mod gather;
mod lookup;
mod sample;
mod scatter;

pub(crate) use self::gather::gather;
pub(crate) use self::sample::{is_by_pixel, sample};
pub(crate) use self::scatter::scatter;
