//! Quantised and packed tensors.

pub(super) mod blocked;
pub(super) mod fused;
#[cfg(feature = "gguf")]
pub(super) mod gguf;
pub(super) mod linear;
pub(super) mod packing;
pub(super) mod products;
