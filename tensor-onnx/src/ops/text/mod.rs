//! Operators on text.

pub(super) mod ngrams;
pub(super) mod strings;
