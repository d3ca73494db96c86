//! Attention over tensors.

use tensor_core::op;

use crate::attention::{Attention, Heads};
use crate::layout::{Floats, View};
use crate::runtime::Machine;

/// # Safety
/// The views must be valid floats of the op's shapes, and `out` dense with its last axis innermost.
pub(crate) unsafe fn attend(machine: &Machine, op: &op::Attention, inputs: &[View], out: View) {
    let rows = |index: usize| Floats::input(machine, inputs[index], inputs[index].is_unit(3), || (0..4).collect());
    let (q, k, v, result) = (rows(0), rows(1), rows(2), Floats::output(out));
    let mask = inputs.get(3).map(|&mask| Floats::input(machine, mask, true, || (0..4).collect()));
    let heads = |floats: &Floats| {
        let view = floats.view();
        Heads { first: view.matrix(0), item_stride: view.stride(0, 4), head_stride: view.stride(1, 4) }
    };
    let call = Attention {
        items: out.shape[0],
        heads: out.shape[1],
        group: out.shape[1] / inputs[1].shape[1],
        queries: out.shape[2],
        keys: inputs[1].shape[2],
        depth: inputs[1].shape[3],
        width: out.shape[3],
        q: heads(&q),
        k: heads(&k),
        v: heads(&v),
        mask: mask.as_ref().map(heads),
        out: heads(&result),
        scale: op.scale as f32,
        causal: op.causal,
        zero_masked_rows: op.zero_masked_rows,
    };
    // SAFETY: the caller's contract.
    unsafe {
        call.run(machine);
        result.write_back(machine);
    }
}
