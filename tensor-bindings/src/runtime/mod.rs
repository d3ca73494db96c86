//! ONNX Runtime's sessions, options, providers and errors, in terms of `tensor-onnx`.

mod description;
mod failure;
mod loaded;
mod profile;
mod providers;
mod session;
mod settings;
mod values;

pub use description::{Description, Metadata, type_name};
pub use failure::{Code, Failure};
pub use providers::{available_providers, gpu};
pub use session::Session;
pub use settings::{Settings, Source};
pub use values::{exclusive, make_exclusive};

/// The release of ONNX Runtime whose interfaces the bindings follow.
pub const VERSION: &std::ffi::CStr = c"1.31.0";
