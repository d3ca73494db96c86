//! Padding, as a few copies: the input goes to the middle of the output, and each border is filled from there.

use tensor_core::op::{Axes, Pad};
use tensor_core::ops::PadMode;

use crate::layout::View;
use crate::map::convert;
use crate::runtime::Machine;

/// Whether [`source`] knows this mode.
pub(crate) fn handles(pad: &Pad) -> bool {
    matches!(pad.mode, None | Some(PadMode::Edge | PadMode::Reflect | PadMode::Symmetric | PadMode::Wrap))
}

/// The index that a `place` outside an axis of `len` repeats.
fn source(mode: PadMode, place: isize, len: isize) -> isize {
    // A mirrored axis repeats with a period of its way there and back.
    let mirrored = |period: isize, turn: isize| {
        let phase = place.rem_euclid(period.max(1));
        phase.min(turn - phase)
    };
    match mode {
        PadMode::Reflect => mirrored(2 * (len - 1), 2 * (len - 1)),
        PadMode::Symmetric => mirrored(2 * len, 2 * len - 1),
        PadMode::Wrap => place.rem_euclid(len),
        _ => place.clamp(0, len - 1),
    }
}

/// # Safety
/// The views must be valid and fit the op, with a type that a map can copy. `fill` must have one element, and be there
/// just if the op has no mode.
pub(crate) unsafe fn pad(machine: &Machine, pad: &Pad, x: View, fill: Option<View>, out: View) {
    let before = |axis: usize| pad.amounts[axis][0].known().unwrap_or(0) as isize;
    // The part of the output that has been written: a box of `done` at the offset `first`.
    let mut done = Axes::from_slice(x.shape);
    let mut first: isize = (0..x.rank()).map(|axis| before(axis) * out.strides[axis]).sum();
    let at = |offset: isize| out.ptr.wrapping_offset(offset * out.dtype.size() as isize);
    // SAFETY: the box lies within the output.
    unsafe { convert(machine, x, View { ptr: at(first), shape: &done, ..out }) };

    // The box grows along the innermost axis first, so that the later copies are of whole rows.
    for &axis in out.order().iter().rev() {
        let (len, stride) = (x.shape[axis] as isize, out.strides[axis]);
        for mut border in [-before(axis)..0, len..out.shape[axis] as isize - before(axis)] {
            while !border.is_empty() {
                // The longest run of the border whose sources are evenly spaced is one copy.
                let source_of = |place: isize| pad.mode.map_or(0, |mode| source(mode, place, len));
                let (start, step) = (source_of(border.start), source_of(border.start + 1) - source_of(border.start));
                let run = (0..border.len() as isize)
                    .take_while(|at| source_of(border.start + at) == start + at * step)
                    .count();

                let (mut shape, mut strides) =
                    (done.clone(), smallvec::SmallVec::<[isize; 5]>::from_slice(out.strides));
                (shape[axis], strides[axis]) = (run, step * stride);
                let repeated = View { ptr: at(first + start * stride), shape: &shape, strides: &strides, ..out };
                let from = fill.map_or(repeated, |fill| View { shape: &[], strides: &[], ..fill });
                // SAFETY: the sources lie in the box, and the run beside it within the output.
                unsafe {
                    convert(machine, from, View { ptr: at(first + border.start * stride), shape: &shape, ..out })
                };
                border.start += run as isize;
            }
        }
        (done[axis], first) = (out.shape[axis], first - before(axis) * stride);
    }
}
