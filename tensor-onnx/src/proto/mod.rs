//! The protobuf messages of the ONNX format, as prost-build generates them from those of onnx 1.24.0.
//!
//! An absent field stays `None`, so a message encodes back to what was decoded. Byte fields are
//! [`Bytes`]: decoding from a `Bytes` buffer shares it and does not copy the weights.
//!
//! A message gains fields when ONNX gives it some, so end a literal or a pattern of one with `..`.

// Fields carry the names that the ONNX specification documents.
#[allow(missing_docs)]
#[rustfmt::skip]
mod generated;

pub use generated::*;
#[doc(no_inline)]
pub use prost::{Message, bytes::Bytes};
