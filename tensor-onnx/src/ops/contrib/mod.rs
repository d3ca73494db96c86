//! The float operators that ONNX Runtime's tools and their exporters write. Core fuses the parts of the fused ones again.

pub(super) mod arrays;
pub(super) mod channels_last;
pub(super) mod gates;
pub(super) mod hashing;
pub(super) mod layers;
pub(super) mod norm;
pub(super) mod positions;
pub(super) mod sequences;
