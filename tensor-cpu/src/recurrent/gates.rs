//! The pass over the gates of one sequence, from their sums to the next states. The equations are ONNX's.

use crate::simd::math::{sigmoid, tanh};
use crate::simd::{Batch, Isa, Vector, dispatch};

/// One sequence at one step.
///
/// It is *valid* for some gates if `sums` and `projected` have `size` elements for each, and `hidden` has `size` that
/// nothing else uses meanwhile.
pub(super) struct Row {
    pub size: usize,
    /// `size` for each gate: the hidden state's share, and the input's.
    pub sums: *const f32,
    pub projected: *const f32,
    /// The hidden state, which is replaced.
    pub hidden: *mut f32,
}

#[inline(always)]
fn squashed<V: Vector>(x: V) -> V {
    tanh(Batch([x])).0[0]
}

impl Row {
    /// A vector of one gate's values, from element `at`.
    ///
    /// # Safety
    /// `from` must have `size` elements for each gate up to this one, and `at` be below `size`.
    #[inline(always)]
    unsafe fn load<V: Vector>(&self, from: *const f32, gate: usize, at: usize) -> V {
        // SAFETY: the load stops at the end of the gate.
        unsafe { V::load_upto(from.add(gate * self.size + at), self.size - at) }
    }

    /// As [`Row::load`], of both shares together.
    ///
    /// # Safety
    /// The row must be valid for the gates up to this one, and `at` be below `size`.
    #[inline(always)]
    unsafe fn total<V: Vector>(&self, gate: usize, at: usize) -> V {
        // SAFETY: both shares have every gate.
        unsafe { self.load::<V>(self.sums, gate, at) + self.load(self.projected, gate, at) }
    }

    /// # Safety
    /// The row must be valid for one gate.
    pub unsafe fn rnn(&self, isa: Isa) {
        // SAFETY: the cell has one gate, and the accesses stop at `size`.
        dispatch!(isa, V => for at in (0..self.size).step_by(V::LANES) { unsafe {
            squashed::<V>(self.total(0, at)).store_upto(self.hidden.add(at), self.size - at);
        }})
    }

    /// Writes the hidden state times a GRU's reset gate.
    ///
    /// # Safety
    /// The row must be valid for two gates, and `to` have room for `size` elements.
    pub unsafe fn reset(&self, isa: Isa, to: *mut f32) {
        // SAFETY: the reset gate is the second, and the accesses stop at `size`.
        dispatch!(isa, V => for at in (0..self.size).step_by(V::LANES) { unsafe {
            let [reset] = sigmoid(Batch([self.total::<V>(1, at)])).0;
            (reset * self.load(self.hidden, 0, at)).store_upto(to.add(at), self.size - at);
        }})
    }

    /// With a `bias`, the reset gate scales the candidate's sum plus that. Without, the sum has been reset already.
    ///
    /// # Safety
    /// The row must be valid for three gates, and the bias have `size` elements.
    pub unsafe fn gru(&self, isa: Isa, bias: Option<*const f32>) {
        // SAFETY: the cell has three gates, and the accesses stop at `size`.
        dispatch!(isa, V => for at in (0..self.size).step_by(V::LANES) { unsafe {
            let [kept, reset] = sigmoid(Batch([self.total::<V>(0, at), self.total(1, at)])).0;
            let mut recalled = self.load::<V>(self.sums, 2, at);
            if let Some(bias) = bias {
                recalled = (recalled + self.load(bias, 0, at)) * reset;
            }
            let fresh = (V::splat(1.0) - kept) * squashed(recalled + self.load(self.projected, 2, at));
            kept.mul_add(self.load(self.hidden, 0, at), fresh).store_upto(self.hidden.add(at), self.size - at);
        }})
    }

    /// Also replaces the `cell`.
    ///
    /// # Safety
    /// The row must be valid for four gates, and `cell` have `size` elements that nothing else uses meanwhile.
    pub unsafe fn lstm(&self, isa: Isa, cell: *mut f32) {
        // SAFETY: the cell has four gates, and the accesses stop at `size`.
        dispatch!(isa, V => for at in (0..self.size).step_by(V::LANES) { unsafe {
            let [admitted, shown, kept] = sigmoid(Batch([self.total::<V>(0, at), self.total(1, at), self.total(2, at)])).0;
            let next = kept.mul_add(self.load(cell, 0, at), admitted * squashed(self.total(3, at)));
            next.store_upto(cell.add(at), self.size - at);
            (shown * squashed(next)).store_upto(self.hidden.add(at), self.size - at);
        }})
    }
}
