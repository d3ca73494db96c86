//! Scatter.

use std::sync::OnceLock;

use tensor_core::op::{Axes, Reduction};
use tensor_core::{DType, Result};

use super::lookup::{Lookup, Picks};
use crate::copy;
use crate::layout::{View, by_size};
use crate::map::{read_scalar, write_scalar};
use crate::runtime::{Machine, part};
use crate::simd::{Isa, LINE, Vector, dispatch};

/// Stretches of consecutive indices are taken whole if they are this long on average.
const LONG_STRETCH: usize = 8;

/// # Safety
/// The views must be valid and fit the op, with elements of 1, 2, 4 or 8 bytes. `out` holds the data already.
pub(crate) unsafe fn scatter(
    machine: &Machine,
    axis: usize,
    combine: Option<Reduction>,
    [indices, updates, out]: [View; 3],
) -> Result<()> {
    if updates.len() == 0 {
        return Ok(());
    }
    // Updates can meet only along `axis`, so threads share out another one, if each then gets cache lines of its own.
    let (threads, failure) = (machine.threads_for(updates.len()), OnceLock::new());
    let is_wide = |other: usize| out.shape[other] / threads * out.strides[other].unsigned_abs() >= 4 * LINE;
    let shared = (0..out.rank()).find(|&other| other != axis && is_wide(other));
    let parts = if shared.is_some() { threads } else { 1 };
    machine.parallel_for(parts, updates.len(), &|index| {
        let views = [indices, updates, out];
        let (mut shapes, mut starts) = (views.map(|view| Axes::from_slice(view.shape)), [0; 3]);
        for (side, view) in views.iter().enumerate() {
            let Some(other) = shared.filter(|&other| view.shape[other] > 1) else { continue };
            let own = part(view.shape[other], parts, index);
            (shapes[side][other], starts[side]) = (own.len(), own.start as isize * view.strides[other]);
        }
        let [indices, updates, out] =
            [0, 1, 2].map(|side| View { ptr: views[side].at(starts[side]), shape: &shapes[side], ..views[side] });
        let lookup = Lookup::new(updates, out, indices, axis);
        // SAFETY: the lookup is made from these views, and each task writes its own part.
        unsafe { update(machine.isa, &lookup, combine, updates, out) }.unwrap_or_else(|error| _ = failure.set(error));
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// # Safety
/// As for [`scatter`], with a lookup of these views.
unsafe fn update(isa: Isa, lookup: &Lookup, combine: Option<Reduction>, updates: View, out: View) -> Result<()> {
    let (dtype, run, mut stretches) = (out.dtype, lookup.run, Vec::new());
    // SAFETY: the lookup gives checked offsets, and each arm takes the views as their own type or as bits of its size.
    unsafe {
        lookup.visit(isa, 0..lookup.units(), &mut |Picks { walked, step, indexed, offsets, are_new }| {
            if are_new && lookup.shares_indices() && (run, step) == (1, 1) {
                stretches.clear();
                stretches.extend(offsets.chunk_by(|a, b| a + 1 == *b).map(<[_]>::len));
            }
            let is_stretched = !stretches.is_empty() && stretches.len() * LONG_STRETCH <= offsets.len();
            // Gives `$body` the addresses of each contiguous run of updates and of their places, and its length.
            macro_rules! each_run {
                ($T:ty, |$from:ident, $to:ident, $len:ident| $body:expr) => {{
                    let (from, to) = (updates.at(walked).cast::<$T>(), out.at(indexed).cast::<$T>());
                    if run == 1 && !is_stretched {
                        for (pick, &offset) in (0..).zip(offsets) {
                            let ($from, $to, $len) = (from.offset(pick * step), to.offset(offset), 1);
                            $body;
                        }
                    } else {
                        let (mut pick, mut stretches) = (0, stretches.iter());
                        while let Some(&offset) = offsets.get(pick) {
                            let picks = *stretches.next().unwrap_or(&1);
                            let ($from, $to, $len) =
                                (from.offset(pick as isize * step), to.offset(offset), picks * run);
                            $body;
                            pick += picks;
                        }
                    }
                }};
            }
            macro_rules! each {
                ($T:ty, |$old:ident, $new:ident| $body:expr) => {
                    each_run!($T, |from, to, len| for at in 0..len {
                        let ($old, $new) = (*to.add(at), *from.add(at));
                        to.add(at).write($body);
                    })
                };
            }
            match (combine, dtype) {
                (None, _) => by_size!(dtype.size(), T => {
                    each_run!(T, |from, to, len| copy::run(from.cast(), to.cast(), len * size_of::<T>()))
                }),
                (Some(Reduction::Sum), DType::F32) => dispatch!(isa, V => each_run!(f32, |from, to, len| match len {
                    1 => *to += *from,
                    _ => for at in (0..len).step_by(V::LANES) {
                        let (from, to) = (from.add(at), to.add(at));
                        (V::load_upto(to, len - at) + V::load_upto(from, len - at)).store_upto(to, len - at);
                    },
                })),
                (Some(Reduction::Product), DType::F32) => each!(f32, |a, b| a * b),
                (Some(Reduction::Max), DType::F32) => each!(f32, |a, b| if a.is_nan() || a > b { a } else { b }),
                (Some(Reduction::Min), DType::F32) => each!(f32, |a, b| if a.is_nan() || a < b { a } else { b }),
                (Some(Reduction::Sum), DType::I64) => each!(i64, |a, b| a.wrapping_add(b)),
                (Some(op), _) => {
                    for (pick, &offset) in (0..).zip(offsets) {
                        for at in 0..run as isize {
                            let (from, to) = (updates.at(walked + pick * step + at), out.at(indexed + offset + at));
                            write_scalar(op.binary().eval(read_scalar(to, dtype), read_scalar(from, dtype)), to, dtype);
                        }
                    }
                }
            }
        })
    }
}
