#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod classes;
mod pictures;
mod source;
mod texts;

pub use classes::Classes;
pub use pictures::{Fit, PictureSettings, Pictures};
pub use source::Source;
#[doc(no_inline)]
pub use tensor_core::{Error, Result};
pub use texts::{TextBatch, Texts};
