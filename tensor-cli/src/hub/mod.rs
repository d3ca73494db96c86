//! Fetches published models into a local cache: from the Hugging Face Hub, or by an ONNX Model Zoo manifest.

mod download;
mod repository;
mod zoo;

pub use repository::{Repository, split};
pub use zoo::{Listing, Zoo};
