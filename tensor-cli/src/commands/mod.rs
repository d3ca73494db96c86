//! The subcommands, one to a file.

pub mod bench;
pub mod info;
pub mod operators;
pub mod run;
pub mod test;
