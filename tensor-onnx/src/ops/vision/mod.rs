//! Operators on images and on regions of them.

pub(super) mod boxes;
#[cfg(feature = "image")]
pub(super) mod decode;
pub(super) mod placement;
pub(super) mod regions;
pub(super) mod resize;
pub(super) mod sampling;
