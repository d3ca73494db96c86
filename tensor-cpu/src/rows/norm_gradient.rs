//! The gradient of layer and RMS normalisation over the last axis, one row at a time.

use tensor_core::op::Norm;

use super::sum;
use crate::layout::{Space, View};
use crate::map::Floats;
use crate::runtime::Machine;
use crate::simd::{Vector, dispatch};

/// # Safety
/// The views must be valid, of `f32`, and fit the op. The scale, if any, must be a whole row, and `out` row-major.
pub(crate) unsafe fn norm_gradient(machine: &Machine, norm: &Norm, inputs: &[View], out: View) {
    let (last, len) = (out.rank() - 1, out.shape[out.rank() - 1]);
    let by_rows = |view: &'_ View<'_>| view.is_unit(view.rank() - 1);
    // SAFETY: the input is one of the valid views.
    let [x, grad] = [0, 1].map(|index| unsafe {
        Floats::input(machine, inputs[index], by_rows(&inputs[index]), || (0..=last).collect())
    });
    // SAFETY: the input is one of the valid views.
    let scale =
        inputs.get(2).map(|&scale| unsafe { Floats::input(machine, scale, by_rows(&scale), || (0..1).collect()) });
    let (x, grad, scale) = (x.view(), grad.view(), scale.as_ref().map(Floats::view));
    let mut rows = Space::new(2);
    (0..last).for_each(|axis| rows.push(out.shape[axis], |operand| [x, grad][operand].strides[axis]));
    machine.parallel_ranges(rows.len(), rows.len() * (len + 100), &|some| {
        // SAFETY: each task writes its own rows, and loads and stores stop at `len`.
        dispatch!(machine.isa, V => for row in some { unsafe {
            let (x, grad) = (x.at(rows.offset(row, 0)).cast::<f32>(), grad.at(rows.offset(row, 1)).cast::<f32>());
            let (to, count) = (out.floats().add(row * len), len as f32);
            let mean = V::splat(if norm.centre { sum::<V>(x, len, #[inline(always)] |x| x) / count } else { 0.0 });
            let variance = sum::<V>(x, len, #[inline(always)] |x| (x - mean) * (x - mean)) / count + norm.epsilon as f32;
            let (mut total, mut along) = (V::zero(), V::zero());
            for at in (0..len).step_by(V::LANES) {
                let mut scaled = V::load_upto(grad.add(at), len - at);
                if let Some(scale) = scale {
                    scaled = scaled * V::load_upto(scale.floats().add(at), len - at);
                }
                scaled.store_upto(to.add(at), len - at);
                (total, along) = (total + scaled, scaled.mul_add(V::load_upto(x.add(at), len - at) - mean, along));
            }
            let shift = V::splat(if norm.centre { total.sum() / count } else { 0.0 });
            let (slope, factor) = (V::splat(along.sum() / count / variance), V::splat(variance.sqrt().recip()));
            for at in (0..len).step_by(V::LANES) {
                let (scaled, x) = (V::load_upto(to.add(at), len - at), V::load_upto(x.add(at), len - at));
                ((scaled - shift - (x - mean) * slope) * factor).store_upto(to.add(at), len - at);
            }
        }});
    });
}
