#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod batch;
mod choice;
mod config;
mod embedder;
mod folder;
mod generator;
mod graph;
mod pooling;
mod settings;
#[cfg(feature = "speech")]
mod speech;
mod text;

pub use batch::{Batch, Finish, Piece, SequenceId, Token};
pub use embedder::Embedder;
pub use folder::Folder;
pub use generator::{Generator, Options};
pub use settings::Settings;
#[cfg(feature = "speech")]
pub use speech::{Audio, Segment, SpeechSettings, Transcriber};
#[doc(no_inline)]
pub use tensor_core::{Error, Result};
pub use text::{Message, Prompt, Tokenizer};

/// What `tensor-prepare` needs, and users do not.
#[doc(hidden)]
pub mod internal {
    pub use crate::graph::token_input;
    pub use crate::pooling::{Pooling, unit_length};
}
