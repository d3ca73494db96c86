//! Attention, and the other building blocks of language models.

pub(super) mod attention;
pub(super) mod block_sparse;
mod cache_codes;
pub(super) mod experts;
pub(super) mod grouped_query;
mod heads;
pub(super) mod linear;
pub(super) mod mixture;
pub(super) mod multi_head;
pub(super) mod rotary;
pub(super) mod state;
