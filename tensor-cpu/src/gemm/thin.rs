//! Products with one very short side. Memory bounds them, so each reads its large operand once and in order.

use std::ops::Range;

use half::{bf16, f16};

use super::{Float, Panels, Rows};
use crate::product::Target;
use crate::simd::{Arithmetic, Isa, Singles, Strided, Vector, Widen, dispatch, prefetch_near};

/// Panels that one row is multiplied by at a time. Several streams keep more cache misses in flight than one:
/// on Zen 3, four reach 20 GB/s, and software prefetches only slow them.
pub(super) const STREAMS: usize = 4;
/// The most that [`Vector::PANEL_VECTORS`] is for any instruction set.
const MAX_PANEL_VECTORS: usize = 4;

/// One row times the columns `cols` of a packed matrix, as far as they make whole groups of [`STREAMS`] panels.
/// Returns the first column left over. The results have the same bits as a [`Strip`](super::Strip)'s.
///
/// # Safety
/// As for [`multiply_block`](super::multiply_block), with one row.
pub(super) unsafe fn row_times_panels(
    isa: Isa,
    row: &Rows,
    right: Panels,
    cols: Range<usize>,
    target: &Target,
) -> usize {
    // SAFETY: the element type is the panels' own.
    unsafe {
        dispatch!(isa, V => match right.float {
            Float::F32 => stream::<V, Singles, f32>(row, right, cols, target),
            Float::F16 => stream::<V, Singles, f16>(row, right, cols, target),
            Float::BF16 => stream::<V, Singles, bf16>(row, right, cols, target),
        })
    }
}

/// # Safety
/// As for [`row_times_panels`], and `T` must be the panels' element type.
#[inline(always)]
pub(super) unsafe fn stream<V: Vector, A: Arithmetic<V>, T: Widen>(
    row: &Rows,
    right: Panels,
    cols: Range<usize>,
    target: &Target,
) -> usize {
    let mut col = cols.start;
    // SAFETY: only whole panels within `cols` are read.
    unsafe {
        while col + STREAMS * V::PANEL <= cols.end {
            let mut sums = [[V::zero(); MAX_PANEL_VECTORS]; STREAMS];
            let mut weights = right.row(col, V::PANEL, 0).cast::<T>();
            for segment in 0..row.segments {
                let left = (*row.table.add(segment * row.table_stride)).add(row.offset);
                for k in 0..row.len {
                    let factor = V::splat(*left.add(k));
                    for (panel, sums) in sums.iter_mut().enumerate() {
                        let weights = weights.add(panel * V::PANEL * right.depth);
                        for (j, sum) in sums.iter_mut().enumerate().take(V::PANEL_VECTORS) {
                            *sum = A::add_product(*sum, factor, T::load(weights.add(j * V::LANES)));
                        }
                    }
                    weights = weights.add(V::PANEL);
                }
            }
            let done = sums;
            for vector in 0..STREAMS * V::PANEL_VECTORS {
                target.store(0, col, V::LANES, [[done[vector / V::PANEL_VECTORS][vector % V::PANEL_VECTORS]]]);
                col += V::LANES;
            }
        }
    }
    col
}

/// Writes the dot product of each row with `vector` to every `to_stride`th element of `to`.
///
/// # Safety
/// The rows must be valid, `vector` have `rows.depth()` elements, and `to` room for a result for each row.
pub(super) unsafe fn dots(isa: Isa, rows: &Rows, vector: *const f32, to: *mut f32, to_stride: usize) {
    // SAFETY: `dots_with` needs the same, and gets the same operands.
    unsafe { dispatch!(isa, V => dots_with::<V>(rows, vector, to, to_stride)) }
}

/// # Safety
/// As for [`dots`].
#[inline(always)]
unsafe fn dots_with<V: Vector>(rows: &Rows, vector: *const f32, to: *mut f32, to_stride: usize) {
    /// Enough independent sums to cover the latency of a multiply-add.
    const GROUP: usize = 8;
    let whole = rows.len / V::LANES * V::LANES;
    // The next group usually follows this one. Reading short rows side by side hides that from the hardware's prefetchers.
    let ahead = GROUP * rows.len.min(256);
    // SAFETY: a short last group repeats the last row, and stores only its own.
    unsafe {
        for first in (0..rows.count).step_by(GROUP) {
            let mut sums = [V::zero(); GROUP];
            for segment in 0..rows.segments {
                let table = rows.table.add(segment * rows.table_stride);
                let left: [_; GROUP] =
                    std::array::from_fn(|i| (*table.add((first + i).min(rows.count - 1))).add(rows.offset));
                let vector = vector.add(segment * rows.len);
                for k in (0..whole).step_by(V::LANES) {
                    let factor = V::load(vector.add(k));
                    for (sum, left) in sums.iter_mut().zip(left) {
                        prefetch_near(left.wrapping_add(k + ahead));
                        *sum = V::load(left.add(k)).mul_add(factor, *sum);
                    }
                }
                if whole < rows.len {
                    let factor = V::load_first(vector.add(whole), rows.len - whole);
                    for (sum, left) in sums.iter_mut().zip(left) {
                        *sum = V::load_first(left.add(whole), rows.len - whole).mul_add(factor, *sum);
                    }
                }
            }
            for (i, sum) in sums.into_iter().enumerate() {
                if first + i < rows.count {
                    *to.add((first + i) * to_stride) = sum.sum();
                }
            }
        }
    }
}

/// Writes the sum of `depth` rows of `right`, each times its element of `weights`, to `cols` elements of `to`.
///
/// # Safety
/// `right` must be valid at `depth` x `cols`, with contiguous rows. `weights` must have `depth` elements, and `to` room
/// for `cols`.
pub(super) unsafe fn weighted_rows(
    isa: Isa,
    weights: *const f32,
    right: Strided,
    depth: usize,
    cols: usize,
    to: *mut f32,
) {
    /// Rows added per pass over the sums.
    const GROUP: usize = 8;
    // SAFETY: the loops stay within `depth` and `cols`.
    unsafe {
        to.write_bytes(0, cols);
        let grouped = depth / GROUP * GROUP;
        dispatch!(isa, V => {
            for k in (0..grouped).step_by(GROUP) {
                add_rows::<V, GROUP>(weights.add(k), right.at(k, 0), cols, to);
            }
            for k in grouped..depth {
                add_rows::<V, 1>(weights.add(k), right.at(k, 0), cols, to);
            }
        })
    }
}

/// Adds `ROWS` weighted rows to the sums at `to`.
///
/// # Safety
/// As for [`weighted_rows`] with a depth of `ROWS`, and `to` must hold sums already.
#[inline(always)]
unsafe fn add_rows<V: Vector, const ROWS: usize>(weights: *const f32, right: Strided, cols: usize, to: *mut f32) {
    // SAFETY: `ROWS` weights and rows are read, and every access to a row stops at `cols`.
    unsafe {
        let weights = *weights.cast::<[f32; ROWS]>();
        let whole = cols - cols % (2 * V::LANES);
        for col in (0..whole).step_by(2 * V::LANES) {
            let (mut low, mut high) = (V::load(to.add(col)), V::load(to.add(col + V::LANES)));
            for (k, weight) in weights.into_iter().enumerate() {
                let from = right.at(k, 0).ptr.add(col);
                low = V::splat(weight).mul_add(V::load(from), low);
                high = V::splat(weight).mul_add(V::load(from.add(V::LANES)), high);
            }
            low.store(to.add(col));
            high.store(to.add(col + V::LANES));
        }
        for col in (whole..cols).step_by(V::LANES) {
            let mut sum = V::load_upto(to.add(col), cols - col);
            for (k, weight) in weights.into_iter().enumerate() {
                sum = V::splat(weight).mul_add(V::load_upto(right.at(k, 0).ptr.add(col), cols - col), sum);
            }
            sum.store_upto(to.add(col), cols - col);
        }
    }
}
