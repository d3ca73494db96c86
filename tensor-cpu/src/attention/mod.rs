//! Scaled dot-product attention in `f32`, which never holds the whole matrix of scores.

mod decode;
mod tiled;

use crate::runtime::Machine;
use crate::simd::Strided;

/// With at most this many queries, they are too few to fill the lanes of a vector.
const FEW_QUERIES: usize = 3;

/// A matrix for each head of each item of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Heads {
    pub first: Strided,
    pub item_stride: isize,
    pub head_stride: isize,
}

impl Heads {
    #[inline]
    fn at(&self, item: usize, head: usize) -> Strided {
        let offset = item as isize * self.item_stride + head as isize * self.head_stride;
        Strided { ptr: self.first.ptr.wrapping_offset(offset), ..self.first }
    }
}

/// One call. The rows of `q`, `k`, `v` and `out` are contiguous.
pub(crate) struct Attention {
    pub items: usize,
    pub heads: usize,
    /// The query heads that share a key head.
    pub group: usize,
    pub queries: usize,
    pub keys: usize,
    /// The length of a query or key.
    pub depth: usize,
    /// The length of a value.
    pub width: usize,
    pub q: Heads,
    pub k: Heads,
    pub v: Heads,
    /// Queries by keys, added to the scaled scores.
    pub mask: Option<Heads>,
    pub out: Heads,
    pub scale: f32,
    pub causal: bool,
    pub zero_masked_rows: bool,
}

// SAFETY: tasks write disjoint rows of `out`, and only read the rest.
unsafe impl Sync for Attention {}

impl Attention {
    /// # Safety
    /// Every matrix must be valid at the stated sizes, and `out` writable.
    pub unsafe fn run(&self, machine: &Machine) {
        // SAFETY: the caller's contract.
        unsafe { if self.queries <= FEW_QUERIES { decode::run(self, machine) } else { tiled::run(self, machine) } }
    }

    /// How many keys, from the first, a query sees.
    #[inline]
    fn visible(&self, query: usize) -> usize {
        if self.causal { (query + 1 + self.keys).saturating_sub(self.queries) } else { self.keys }
    }

    /// What a row gives when its weights are not numbers. With no keys at all, it is an empty sum.
    fn undefined(&self) -> f32 {
        if self.zero_masked_rows || self.keys == 0 { 0.0 } else { f32::NAN }
    }
}
