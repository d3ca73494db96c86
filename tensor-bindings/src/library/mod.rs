//! The library for a language with dynamic types: an operation is a name and a list of [`Argument`]s.

mod arguments;
#[cfg(feature = "arrays")]
pub mod arrays;
mod create;
mod dense;
mod elementwise;
mod members;
mod sparse;
mod table;
mod training;

pub use arguments::{Argument, Arguments, Bytes, Operand, Read};
pub use create::create;
pub use dense::dense;
pub use members::{Members, Shared, shared};
pub use sparse::sparse;
pub use table::Signature;
pub use training::{layer, loss, method};

/// The methods of a dense tensor that every binding has.
pub fn dense_methods() -> Vec<&'static Signature> {
    [elementwise::METHODS, dense::TO_ONE, dense::TO_SEVERAL].into_iter().flatten().collect()
}

/// The methods of a sparse tensor.
pub fn sparse_methods() -> Vec<&'static Signature> {
    [sparse::TO_SPARSE, sparse::TO_DENSE].into_iter().flatten().collect()
}
