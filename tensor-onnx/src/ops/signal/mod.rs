//! Signal processing.

pub(super) mod fourier;
pub(super) mod windows;
