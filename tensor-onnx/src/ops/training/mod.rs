//! Losses, and the update rules of optimisers.

pub(super) mod loss;
pub(super) mod optimisers;
