//! The fused float operators that ONNX Runtime's optimiser writes. Core fuses their parts again.

pub(super) mod layers;
pub(super) mod norm;
