//! Tensors to and from files and other libraries' arrays, each behind the feature of its name: `npy`,
//! `safetensors`, `image` and `ndarray`.
//!
//! A save is atomic: the file appears whole or not at all, and a tensor that maps the old one stays valid.

#[cfg(feature = "files")]
mod file;
#[cfg(feature = "image")]
mod image;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "safetensors")]
mod safetensors;

#[cfg(feature = "files")]
#[doc(hidden)]
pub use self::file::{write_file, write_file_with, wrong_file};
#[cfg(feature = "image")]
pub use self::image::{from_image, load_image, save_image, to_image};
#[cfg(feature = "npy")]
pub use self::npy::{load_npy, load_npz, save_npy, save_npz};
#[cfg(feature = "safetensors")]
pub use self::safetensors::{Safetensors, load_safetensors, save_safetensors};
