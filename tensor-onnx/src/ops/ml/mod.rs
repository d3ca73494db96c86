//! Classical machine learning: the `ai.onnx.ml` domain.
//!
//! Where the specification is silent, as on the scores of a binary classifier, these do what ONNX Runtime does,
//! since converters are written against it.

mod attributes;
pub(super) mod features;
mod forest;
mod forks;
pub(super) mod linear;
pub(super) mod maps;
mod scores;
pub(super) mod svm;
pub(super) mod trees;
mod walk;
