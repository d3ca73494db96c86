//! Operators on text.

pub(super) mod ngrams;
mod pattern;
pub(super) mod strings;
pub(super) mod tokens;
