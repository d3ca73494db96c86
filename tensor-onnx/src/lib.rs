#![doc = include_str!("../README.md")]
//!
//! A [`ModelFile`] is the parsed file. Making a [`Model`] of it resolves its operators and sorts its nodes. Each
//! operator is then one function from a [`Node`] to [`Expr`](tensor_core::Expr)s, and core compiles the result.

#![forbid(unsafe_code)]

#[cfg(feature = "cases")]
pub mod cases;
mod data;
mod error;
mod export;
mod file;
mod ir;
mod lower;
mod model;
mod ops;
pub mod proto;
mod save;
#[cfg(feature = "toolkit")]
pub mod toolkit;

pub use export::export;
pub use file::ModelFile;
pub use ir::{FromAttribute, Size, ValueInfo, ValueType};
pub use lower::Node;
pub use model::{Model, Options, Outputs, Session, State};
pub use ops::{Operator, operators};
#[doc(no_inline)]
pub use tensor_core::{self, Error, Result};

/// [`Model`], and everything in core's prelude.
pub mod prelude {
    #[doc(no_inline)]
    pub use tensor_core::prelude::*;

    pub use crate::Model;
}

/// What the bindings of this workspace need.
#[doc(hidden)]
pub mod internal {
    pub use crate::data::{code_of, dtype_of, name_of};
    pub use crate::ops::set_default_seed;
}
