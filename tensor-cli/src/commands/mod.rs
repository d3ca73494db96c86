//! The subcommands, a file for each, or for a few that are alike.

pub mod batch;
pub mod bench;
pub mod chat;
pub mod check;
pub mod compose;
pub mod devices;
pub mod diff;
pub mod generate;
pub mod graph;
#[cfg(feature = "hub")]
pub mod hub;
pub mod info;
pub mod operators;
pub mod predict;
pub mod quantize;
pub mod rewrite;
pub mod run;
#[cfg(feature = "gpu")]
pub mod shaders;
pub mod test;
pub mod text;
pub mod transcribe;

#[cfg(not(feature = "gpu"))]
pub use crate::absent::gpu as shaders;
#[cfg(not(feature = "hub"))]
pub use crate::absent::hub;
