//! What has to take the elements of a lane in order: running sums, and products of floats. Taken in parts, one part of a
//! product could overflow and another be zero, giving NaN where the answer is 0. Floats accumulate in `f64`.

use tensor_core::DType;

use crate::layout::{Space, View};
use crate::runtime::{Machine, Shared};
use crate::simd::{Strided, dispatch};

/// The most lanes that are taken side by side if they are neighbours in memory, and if they are not.
const NEIGHBOURS: usize = 1024;
const STREAMS: usize = 8;

pub(crate) fn sums(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64 | DType::I64 | DType::I32)
}

/// Adds the rows of `from` to the `totals` of its columns. If it is `RUNNING`, it writes each total so far to `to`.
///
/// # Safety
/// The matrices must be valid at `rows` and as many columns as there are totals.
#[inline(always)]
unsafe fn sweep<T: Copy, Total: Copy, const RUNNING: bool>(
    [from, to]: [Strided<T>; 2],
    rows: usize,
    totals: &mut [Total],
    add: impl Fn(Total, T) -> (Total, T),
) {
    // SAFETY: the pointers are those of an element of each matrix.
    let step = |total: &mut Total, from: *const T, to: *const T| unsafe {
        let (next, result) = add(*total, *from);
        *total = next;
        if RUNNING {
            to.cast_mut().write(result);
        }
    };
    if let [only] = totals {
        let mut total = *only;
        (0..rows).for_each(|row| step(&mut total, from.at(row, 0).ptr, to.at(row, 0).ptr));
        *only = total;
        return;
    }
    if (2..=STREAMS).contains(&totals.len()) {
        // A fixed number of totals stays in registers. The spare ones repeat the last.
        let cols: [usize; STREAMS] = std::array::from_fn(|col| col.min(totals.len() - 1));
        let mut held = cols.map(|col| totals[col]);
        for row in 0..rows {
            for (total, col) in held.iter_mut().zip(cols) {
                step(total, from.at(row, col).ptr, to.at(row, col).ptr);
            }
        }
        return totals.copy_from_slice(&held[..totals.len()]);
    }
    for row in 0..rows {
        let (from, to) = (from.at(row, 0), to.at(row, 0));
        for (col, total) in totals.iter_mut().enumerate() {
            // With strides that it knows, the compiler uses vectors.
            if from.col_stride == 1 && to.col_stride == 1 {
                step(total, from.ptr.wrapping_add(col), to.ptr.wrapping_add(col));
            } else {
                step(total, from.at(0, col).ptr, to.at(0, col).ptr);
            }
        }
    }
}

/// # Safety
/// The views must be valid, of one shape, and of one type that this module [`sums`].
pub(crate) unsafe fn cumulative_sum(machine: &Machine, axis: usize, x: View, out: View) {
    let (len, mut lines) = (x.shape[axis], Space::new(2));
    for other in x.order().into_iter().filter(|&other| other != axis) {
        lines.push(x.shape[other], |side| [x, out][side].strides[other]);
    }
    let (count, steps) = lines.pop();
    let is_across = steps[0].abs() < x.strides[axis].abs() || len < STREAMS;
    let width = if is_across { NEIGHBOURS } else { 1 };
    let blocks = count.div_ceil(width);
    machine.parallel_ranges(lines.len() * blocks, 2 * x.len(), &|some| {
        macro_rules! add_up {
            ($T:ty, $Total:ty, $add:path) => {{
                let mut totals = [<$Total>::default(); NEIGHBOURS];
                for block in some {
                    let (line, first) = (block / blocks, block % blocks * width);
                    let sides = [(x, 0), (out, 1)].map(|(view, side)| Strided::<$T> {
                        ptr: view.at(lines.offset(line, side) + first as isize * steps[side]).cast(),
                        row_stride: view.strides[axis],
                        col_stride: steps[side],
                    });
                    let totals = &mut totals[..width.min(count - first)];
                    totals.fill(<$Total>::default());
                    // SAFETY: the views are of this type, and each task writes its own lanes.
                    unsafe {
                        sweep::<_, _, true>(
                            sides,
                            len,
                            totals,
                            #[inline(always)]
                            |total, x| {
                                let total = $add(total, <$Total>::from(x));
                                (total, total as $T)
                            },
                        )
                    }
                }
            }};
        }
        match x.dtype {
            DType::F32 => dispatch!(machine.isa, V => add_up!(f32, f64, std::ops::Add::add)),
            DType::F64 => add_up!(f64, f64, std::ops::Add::add),
            DType::I64 => add_up!(i64, i64, i64::wrapping_add),
            _ => add_up!(i32, i32, i32::wrapping_add),
        }
    });
}

/// # Safety
/// Each offset of `kept` plus each of `reduced` must lead from `from` to an element. `to` must have room for a result for
/// each position of `kept`.
pub(super) unsafe fn product<T: Copy + Into<f64>>(
    machine: &Machine,
    from: *const T,
    [mut kept, mut reduced]: [Space; 2],
    to: *mut T,
    narrow: impl Fn(f64) -> T + Sync,
) {
    let (cycles, pointers) = (kept.len().saturating_mul(reduced.len()), Shared::new((from, to)));
    let ((cols, col_stride), (rows, row_stride)) = (kept.pop(), reduced.pop());
    let width = if col_stride[0] == 1 || rows < STREAMS { NEIGHBOURS } else { STREAMS };
    let blocks = cols.div_ceil(width);
    machine.parallel_ranges(kept.len() * blocks, cycles, &|some| {
        let ((from, to), mut totals) = (pointers.get(), [1.0; NEIGHBOURS]);
        dispatch!(machine.isa, V => for block in some {
            let (line, first) = (block / blocks, block % blocks * width);
            let totals = &mut totals[..width.min(cols - first)];
            totals.fill(1.0);
            // SAFETY: the offsets are those of the input, and each task writes its own results.
            unsafe {
                for part in 0..reduced.len() {
                    let ptr = from.wrapping_offset(kept.offset(line, 0) + reduced.offset(part, 0));
                    let from = Strided { ptr, row_stride: row_stride[0], col_stride: col_stride[0] }.at(0, first);
                    sweep::<_, _, false>([from; 2], rows, totals, |total, x| (total * x.into(), x));
                }
                (0..).zip(totals).for_each(|(col, total)| to.add(line * cols + first + col).write(narrow(*total)));
            }
        })
    });
}
