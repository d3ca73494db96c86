#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod blob;
mod digest;
mod http;
mod repository;
mod settings;
mod zoo;

#[doc(no_inline)]
pub use tensor_core::{Error, Result};

#[doc(hidden)]
pub use repository::split_folder;
pub use repository::{Repository, split};
pub use zoo::{Listing, Zoo};
