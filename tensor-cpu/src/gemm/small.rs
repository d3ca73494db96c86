//! Products whose right operand is so small that it is read where it lies, and whose set-up would outweigh the work.

use crate::layout::{Space, View};
use crate::product::{Region, Sink};
use crate::runtime::Machine;
use crate::simd::{Isa, MAX_LANES, Strided, Vector, dispatch, prefetch_near};

/// The rows of a register tile, which is two vectors wide.
const ROWS: usize = 4;
/// The results that are finished together, while they are in L1.
const REGION: usize = 4096;

/// Whether a product of `shape` by `b` is one of those.
pub(super) fn suits(b: View, shape: &[usize]) -> bool {
    /// The most multiply-adds in one matrix of a batch.
    const WORK: usize = 32 << 10;
    let (&[.., depth, cols], rows) = (b.shape, shape[shape.len() - 2]) else { return false };
    let is_batch = b.len() > depth * cols && cols <= 2 * MAX_LANES && rows.saturating_mul(depth * cols) <= WORK;
    depth.max(cols) < MAX_LANES / 2 || is_batch && (cols > super::THIN || depth < MAX_LANES)
}

/// # Safety
/// The views must be valid, of `f32`, and fit a product of `shape`, with contiguous rows in `b`. The sink must be valid for
/// its results.
pub(super) unsafe fn multiply_batch(machine: &Machine, a: View, b: View, shape: &[usize], sink: &Sink) {
    let (rank, depth) = (shape.len(), a.shape[a.rank() - 1]);
    let (rows, cols, mut lines) = (shape[rank - 2], shape[rank - 1], Space::new(2));
    (0..rank - 2).for_each(|axis| lines.push(shape[axis], |side| [a, b][side].stride(axis, rank)));
    let (count, steps) = lines.pop();
    // A region is some whole matrices of a line, or some rows of one.
    let (height, width) = ((REGION / cols).next_multiple_of(ROWS).clamp(1, rows), (REGION / (rows * cols)).max(1));
    let (down, across) = (rows.div_ceil(height), count.div_ceil(width));
    let cycles = (lines.len() * count * rows * cols.div_ceil(machine.isa.lanes())).saturating_mul(depth + 4);
    machine.parallel_ranges(lines.len() * across * down, cycles, &|regions| {
        for index in regions {
            let (line, first, top) = (index / down / across, index / down % across * width, index % down * height);
            let (matrices, height) = (width.min(count - first), height.min(rows - top));
            let [a, b] = [(a, 0), (b, 1)]
                .map(|(view, side)| view.matrix(lines.offset(line, side) + first as isize * steps[side]));
            let region =
                Region { row: (line * count + first) * rows + top, rows: matrices * height, step: 1, cols: 0..cols };
            // SAFETY: the matrices are those of the region, which no other task has.
            sink.fill(region, |target| unsafe {
                let (to, to_step) = (Strided::rows(target.ptr, target.stride), (rows * target.stride) as isize);
                multiply(
                    machine.isa,
                    [a.at(top, 0), b, to],
                    [height, depth, cols],
                    (matrices, [steps[0], steps[1], to_step]),
                );
                target.finish_in_place(machine.isa, matrices * height, cols);
            });
        }
    });
}

/// Multiplies `count` pairs of matrices, which lie at these steps, as do their results.
///
/// # Safety
/// Each matrix must be valid at its size, with contiguous rows in `b` and `to`.
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn multiply(
    isa: Isa,
    sides: [Strided; 3],
    [rows, depth, cols]: [usize; 3],
    (count, steps): (usize, [isize; 3]),
) {
    dispatch!(isa, V => for matrix in 0..count as isize {
        let [a, b, to] = [0, 1, 2].map(|side| Strided { ptr: sides[side].ptr.wrapping_offset(matrix * steps[side]), ..sides[side] });
        macro_rules! tile {
            ($vectors:literal, $row:ident, $col:ident, $lanes:expr) => {
                // SAFETY: a tile past the last row repeats it, and accesses stop at the last column.
                unsafe {
                    let row_of = |i: usize| ($row + i).min(rows - 1);
                    let (left, mut sums) = ([0, 1, 2, 3].map(|i| a.at(row_of(i), 0)), [[V::zero(); $vectors]; ROWS]);
                    for k in 0..depth {
                        prefetch_near(b.at(k, $col).ptr.wrapping_offset(steps[1]));
                        for j in 0..$vectors {
                            let right = V::load_upto(b.at(k, 0).ptr.add($col + j * V::LANES), $lanes);
                            for i in 0..ROWS {
                                sums[i][j] = V::splat(*left[i].at(0, k).ptr).mul_add(right, sums[i][j]);
                            }
                        }
                    }
                    for i in 0..ROWS {
                        for j in 0..$vectors {
                            sums[i][j].store_upto(to.at(row_of(i), 0).ptr.cast_mut().add($col + j * V::LANES), $lanes);
                        }
                    }
                }
            };
        }
        for row in (0..rows).step_by(ROWS) {
            let mut col = 0;
            while col + 2 * V::LANES <= cols {
                tile!(2, row, col, V::LANES);
                col += 2 * V::LANES;
            }
            while col < cols {
                tile!(1, row, col, cols - col);
                col += V::LANES;
            }
        }
    })
}
