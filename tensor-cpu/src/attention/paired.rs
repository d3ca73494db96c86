//! The two products of [tiled](super::tiled) attention with `bf16` operands. The softmax between them stays in `f32`.

use super::Attention;
use super::tiled::Panel;
use crate::gemm::paired::{MIN_SIDE, Multiplier, PairedRows, Pairing};
use crate::gemm::{Rows, Strip};
use crate::runtime::Machine;

/// How the call is paired, if it is to be and is large enough to gain.
pub(super) fn pairing(call: &Attention, machine: &Machine) -> Option<Pairing> {
    let shortest = call.queries.min(call.keys).min(call.depth).min(call.width);
    Pairing::of(machine).filter(|_| shortest >= MIN_SIDE)
}

/// One block of keys and values, rounded once for all the panels of a task.
pub(super) struct PairedBlock {
    pairing: Pairing,
    multiplier: Multiplier,
    keys: PairedRows,
    /// Transposed.
    values: PairedRows,
}

impl PairedBlock {
    /// Room for a `block` of keys.
    pub fn new(pairing: Pairing, call: &Attention, block: usize) -> Self {
        Self {
            pairing,
            multiplier: pairing.multiplier(block.max(call.width), call.keys.max(call.width)),
            keys: PairedRows::new(pairing, block, call.depth),
            values: PairedRows::new(pairing, call.width, block),
        }
    }

    /// Rounds a panel's queries, in place.
    ///
    /// # Safety
    /// The panel must be valid for the call, and have been started.
    pub unsafe fn round_queries(&self, call: &Attention, panel: &Panel) {
        // SAFETY: the pairs take no more room than the queries.
        unsafe { self.pairing.pair_panel(panel.q, [call.depth, panel.width], panel.q) }
    }

    /// # Safety
    /// The rows must be valid, and be a block's keys and its transposed values.
    pub unsafe fn fill(&self, keys: &Rows, values: &Rows) {
        // SAFETY: there is room for a block.
        unsafe {
            self.keys.fill(keys);
            self.values.fill(values);
        }
    }

    /// Runs a strip of the block's first keys times a panel's rounded queries.
    ///
    /// # Safety
    /// The strip must be valid, but for its panel's holding pairs.
    pub unsafe fn score(&self, strip: Strip) {
        let rows = self.keys.rows(strip.rows.count, strip.rows.len);
        // SAFETY: the rows are the strip's, rounded.
        unsafe { self.multiplier.run(&self.keys, &Strip { rows, ..strip }) }
    }

    /// Runs a strip of the block's first values times their weights, which it rounds in place.
    ///
    /// # Safety
    /// The strip must be valid, and its panel have room for a whole block.
    pub unsafe fn add_values(&self, strip: Strip) {
        let (count, weights) = (strip.rows.len, strip.panel.cast_mut());
        let rows = self.values.rows(strip.rows.count, count);
        // SAFETY: the rows are the strip's, rounded. What they have beyond `count` meets weights of zero.
        unsafe {
            self.pairing.pair_panel(weights, [count, strip.cols], weights);
            self.multiplier.run(&self.values, &Strip { rows, ..strip })
        }
    }
}
