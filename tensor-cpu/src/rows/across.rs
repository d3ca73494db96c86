//! Work along an axis, with a vector of neighbouring *lanes* at a time. A lane is the run of elements along that axis.
//!
//! This serves an axis that is not contiguous, with no copy, and one that is too short to fill vectors.

use crate::copy;
use crate::layout::{Space, View};
use crate::runtime::{Machine, Scratch};
use crate::simd::{MAX_LANES, Strided};

/// The most lanes in a block.
pub(crate) const MAX_WIDTH: usize = 512;
/// The elements in a block, so that a second pass finds them in L2, or in L1 if they had to be copied.
const BLOCK: usize = 32 << 10;
const COPIED_BLOCK: usize = 4 << 10;
/// A contiguous lane that is shorter than this spends most of its time on combining the lanes of its vectors.
pub(crate) const SHORT_LANE: usize = 32;
/// Longer lanes would need their sums taken in parts.
const LONG_LANE: usize = 1024;

/// The lanes of both views, in the order of the first one's memory.
fn lanes(axis: usize, views: [View; 2]) -> Space {
    let mut lanes = Space::new(2);
    for other in views[0].order().into_iter().filter(|&other| other != axis) {
        lanes.push(views[0].shape[other], |side| views[side].strides[other]);
    }
    lanes
}

/// Whether this way is quicker than a lane at a time.
pub(crate) fn suits(axis: usize, x: View) -> bool {
    let (width, strides) = lanes(axis, [x, x]).pop();
    let longest = if strides[0] == 1 && x.strides[axis] != 1 { LONG_LANE } else { SHORT_LANE - 1 };
    width >= MAX_LANES / 2 && x.shape[axis] <= longest
}

/// Calls `compute` on each block of lanes, with their elements, their number and the place for their results. Both
/// matrices have a column for each lane, and contiguous rows. `cycles` is the cost of it all.
///
/// # Safety
/// The views must be valid, have elements, and be of one shape but for `axis`. `x` must be of `f32`, and `out` of a type
/// that a map handles. `compute` must write every result.
pub(crate) unsafe fn for_each_block(
    machine: &Machine,
    axis: usize,
    [x, out]: [View; 2],
    cycles: usize,
    compute: &(dyn Fn(Strided, usize, Strided<u8>) + Sync),
) {
    let (mut lines, [len, results], size) = (lanes(axis, [x, out]), [x.shape[axis], out.shape[axis]], out.dtype.size());
    let (count, steps) = lines.pop();
    let (reads_copy, writes_copy) = (steps[0] != 1, steps[1] != 1);
    let room = if reads_copy || writes_copy { COPIED_BLOCK } else { BLOCK };
    let width = (room / len).next_multiple_of(MAX_LANES).clamp(MAX_LANES, MAX_WIDTH);
    let blocks = count.div_ceil(width);
    machine.parallel_ranges(lines.len() * blocks, cycles, &|some| {
        let elements = Scratch::<u8>::new(usize::from(reads_copy) * len * width * size_of::<f32>());
        let outcome = Scratch::<u8>::new(usize::from(writes_copy) * results * width * size);
        for block in some {
            let (line, first) = (block / blocks, block % blocks * width);
            let width = width.min(count - first);
            let [from, to] = [(x, 0), (out, 1)].map(|(view, side)| Strided {
                ptr: view.at(lines.offset(line, side) + first as isize * steps[side]).cast_const(),
                row_stride: view.strides[axis],
                col_stride: steps[side],
            });
            let [read, written] = [(reads_copy, &elements, from), (writes_copy, &outcome, to)]
                .map(|(is_copy, copy, own)| if is_copy { Strided::rows(copy.ptr(), width) } else { own });
            // SAFETY: the block lies within the views, the copies have room for it, and each task writes its own lanes.
            unsafe {
                if reads_copy {
                    copy::matrix(machine.isa, size_of::<f32>(), from, read, len, width);
                }
                compute(read.cast(), width, written);
                if writes_copy {
                    copy::matrix(machine.isa, size, written, to, results, width);
                }
            }
        }
    });
}
