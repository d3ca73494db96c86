//! Matrix products of `f64`, `i64` and `i32`, as a register-tiled loop that the compiler vectorises.

use tensor_core::DType;

use crate::layout::{Space, View};
use crate::runtime::{Machine, Scratch, part};
use crate::simd::{Strided, dispatch};

/// A register tile: with 8-byte elements it fills 12 AVX2 registers.
const TILE_ROWS: usize = 6;
const TILE_COLS: usize = 8;
/// The rows in a task, which share each packed panel.
const BLOCK_ROWS: usize = 96;
/// The panels in a task. Packing several at once reads the right operand in longer runs.
const PANELS: usize = 4;
/// The multiply-adds in a cycle, roughly: one AVX2 register of 8-byte elements.
const TERMS_PER_CYCLE: usize = 4;
/// Storing a result is taken to cost as much as this many more terms.
const OVERHEAD: usize = 4;

pub(crate) fn handles(dtype: DType) -> bool {
    matches!(dtype, DType::F64 | DType::I64 | DType::I32)
}

/// # Safety
/// The views must be valid and fit a matrix product of a type that this module [`handles`], with `out` row-major.
pub(crate) unsafe fn multiply(machine: &Machine, a: View, b: View, out: View) {
    // SAFETY: each arm takes the views as their own type.
    unsafe {
        match out.dtype {
            #[cfg(target_arch = "x86_64")]
            DType::F64 if machine.isa >= crate::simd::Isa::Avx2 => {
                run(machine, a, b, out, |sum: f64, a: f64, b| a.mul_add(b, sum))
            }
            DType::F64 => run(machine, a, b, out, |sum: f64, a, b| sum + a * b),
            DType::I64 => run(machine, a, b, out, |sum: i64, a: i64, b| sum.wrapping_add(a.wrapping_mul(b))),
            _ => run(machine, a, b, out, |sum: i32, a: i32, b| sum.wrapping_add(a.wrapping_mul(b))),
        }
    }
}

/// # Safety
/// As for [`multiply`], and `T` must be the views' element type.
#[allow(clippy::needless_range_loop)]
unsafe fn run<T: Copy + Default>(
    machine: &Machine,
    a: View,
    b: View,
    out: View,
    add_product: impl Fn(T, T, T) -> T + Sync,
) {
    let rank = out.rank();
    let (rows, cols, depth) = (out.shape[rank - 2], out.shape[rank - 1], a.shape[a.rank() - 1]);
    let mut batch = Space::new(3);
    (0..rank - 2).for_each(|axis| batch.push(out.shape[axis], |operand| [a, b, out][operand].stride(axis, rank)));
    let (row_tiles, groups) = (rows.div_ceil(TILE_ROWS), cols.div_ceil(PANELS * TILE_COLS));
    let (blocks, cycles) = (rows.div_ceil(BLOCK_ROWS), out.len().saturating_mul(depth + OVERHEAD) / TERMS_PER_CYCLE);
    machine.parallel_ranges(batch.len() * blocks * groups, cycles, &|tasks| {
        let panels = Scratch::<[T; TILE_COLS]>::new(depth * PANELS);
        for task in tasks {
            let (matrix, tiles) = (task / groups / blocks, part(row_tiles, blocks, task / groups % blocks));
            let first = task % groups * PANELS * TILE_COLS;
            let starts = (first..cols.min(first + PANELS * TILE_COLS)).step_by(TILE_COLS).zip(0..);
            let [a, b, out] = [(a, 0), (b, 1), (out, 2)].map(|(view, operand)| {
                let ptr = view.at(batch.offset(matrix, operand)).cast::<T>();
                Strided { ptr, row_stride: view.stride(0, 2), col_stride: view.stride(1, 2) }
            });
            // SAFETY: a tile past the edge repeats the last row or column, and stores only what is inside.
            unsafe {
                for k in 0..depth {
                    for (col, panel) in starts.clone() {
                        panels.ptr().add(panel * depth + k).write(match b.col_stride {
                            1 if col + TILE_COLS <= cols => *b.at(k, col).ptr.cast(),
                            _ => std::array::from_fn(|j| *b.at(k, (col + j).min(cols - 1)).ptr),
                        });
                    }
                }
                let corners = starts.flat_map(|start| tiles.clone().map(move |tile| (tile * TILE_ROWS, start)));
                dispatch!(machine.isa, V => for (row, (col, panel)) in corners {
                    let left: [_; TILE_ROWS] = std::array::from_fn(|i| a.at((row + i).min(rows - 1), 0));
                    let mut sums = [[T::default(); TILE_COLS]; TILE_ROWS];
                    for k in 0..depth {
                        let right = *panels.ptr().add(panel * depth + k);
                        for i in 0..TILE_ROWS {
                            let factor = *left[i].at(0, k).ptr;
                            for j in 0..TILE_COLS {
                                sums[i][j] = add_product(sums[i][j], factor, right[j]);
                            }
                        }
                    }
                    for (row, sums) in (row..rows).zip(sums) {
                        let to = out.at(row, col).ptr.cast_mut();
                        to.copy_from_nonoverlapping(sums.as_ptr(), TILE_COLS.min(cols - col));
                    }
                })
            }
        }
    });
}
