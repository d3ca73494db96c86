//! The parts of `tensor predict`.
//!
//! `tables` reads rows. Some threads `feed` them, or pictures, into batches, a little `ahead` of the model. The `job` has
//! the `scorer` run each batch, deals with bad rows, and hands the rows to `results`, in their first order.

mod ahead;
mod cell;
mod data;
pub mod feed;
mod job;
mod names;
mod numbers;
mod outputs;
mod results;
mod scorer;
mod tables;

pub use data::Data;
pub use job::{Job, OnError};
pub use results::Destination;
#[cfg(not(feature = "parquet"))]
pub use results::{Header, Sink};
pub use scorer::{Reading, Scorer};
#[cfg(not(feature = "parquet"))]
pub use tables::Table;
pub use tables::TableArgs;
