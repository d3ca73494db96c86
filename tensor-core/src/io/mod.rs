//! Tensors to and from files and other libraries' arrays, each behind the feature of its name: `npy`,
//! `safetensors`, `image` and `ndarray`.
//!
//! A loaded tensor has its own memory, so it does not change when its file does. A save is atomic: the file appears
//! whole or not at all.

#[cfg(any(feature = "npy", feature = "safetensors"))]
mod archive;
#[cfg(feature = "files")]
pub(crate) mod draft;
#[cfg(feature = "files")]
pub(crate) mod file;
#[cfg(feature = "image")]
pub(crate) mod image;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
pub(crate) mod npy;
#[cfg(feature = "npy")]
mod npy_header;
#[cfg(feature = "safetensors")]
mod safetensors;
#[cfg(feature = "safetensors")]
mod shards;

#[cfg(any(feature = "npy", feature = "safetensors"))]
pub use self::archive::Archive;
#[cfg(feature = "image")]
pub use self::image::{from_image, load_image, save_image, to_image};
#[cfg(feature = "npy")]
pub use self::npy::{load_npy, load_npz, save_npy, save_npz};
#[cfg(feature = "safetensors")]
pub use self::safetensors::{Safetensors, load_safetensors, save_safetensors};
#[cfg(feature = "safetensors")]
pub use self::shards::save_sharded_safetensors;
