#![doc = include_str!("../README.md")]
//!
//! This library is only what the command shares with its examples. Other crates should use `tensor-onnx`.

#[doc(hidden)]
pub mod hub;
#[doc(hidden)]
pub mod terminal;
