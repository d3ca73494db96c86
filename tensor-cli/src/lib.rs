//! What the `tensor` command shares with its examples.

pub mod hub;
