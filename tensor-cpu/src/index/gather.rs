//! Gather.

use std::sync::OnceLock;

use tensor_core::Result;

use super::lookup::{Lookup, Picks};
use crate::copy;
use crate::layout::{View, by_size};
use crate::runtime::Machine;
use crate::simd::prefetch_near;

/// How many picks ahead the start of a run is asked for. No hardware prefetcher foresees it.
const AHEAD: usize = 8;

/// # Safety
/// The views must be valid and fit the op, with elements of 1, 2, 4 or 8 bytes.
pub(crate) unsafe fn gather(machine: &Machine, axis: usize, data: View, indices: View, out: View) -> Result<()> {
    let (lookup, size, failure) = (Lookup::new(out, data, indices, axis), out.dtype.size(), OnceLock::new());
    let cycles = out.len() / 3 + 3 * out.len() / lookup.run;
    machine.parallel_ranges(lookup.units(), cycles, &|units| {
        // SAFETY: the lookup gives checked offsets, and each task writes its own elements.
        let outcome = unsafe {
            lookup.visit(machine.isa, units, &mut |Picks { walked, step, indexed, offsets, .. }| {
                if lookup.run == 1 {
                    return by_size!(size, T => {
                        let (from, to) = (data.ptr.cast::<T>().offset(indexed), out.at(walked).cast::<T>());
                        for (pick, &offset) in (0..).zip(offsets) {
                            to.offset(pick * step).write_volatile(*from.offset(offset));
                        }
                    });
                }
                let (from, to, bytes) = (data.at(indexed), out.at(walked), lookup.run * size);
                for (pick, &offset) in offsets.iter().enumerate() {
                    let later = from.offset(offsets.get(pick + AHEAD).unwrap_or(&offset) * size as isize);
                    prefetch_near(later);
                    prefetch_near(later.add(bytes.min(128) - 1));
                    copy::run(
                        from.offset(offset * size as isize),
                        to.offset(pick as isize * step * size as isize),
                        bytes,
                    );
                }
            })
        };
        outcome.unwrap_or_else(|error| _ = failure.set(error));
    });
    failure.into_inner().map_or(Ok(()), Err)
}
