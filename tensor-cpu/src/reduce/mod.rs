//! Reductions over any axes.
//!
//! A long reduction is cut into chunks, whose results are then reduced in turn. The chunks depend on the sizes alone,
//! so they bound rounding error and give threads their tasks without making the result depend on the threads.

mod of_map;
pub(crate) mod running;

use std::ops::Range;

use tensor_core::op::Reduction;
use tensor_core::{DType, Result, Tensor};

pub(crate) use self::of_map::sum_of_map;
use crate::copy;
use crate::layout::{Space, View};
use crate::map::Floats;
use crate::rows::across::SHORT_LANE;
use crate::rows::{extreme_and_sum, has_nan, sum};
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::{Isa, Strided, Vector, dispatch};

/// The elements in a chunk when they are contiguous, and so are spread over many lanes.
const ROW_CHUNK: usize = 16 << 10;
/// The elements in a chunk when they are added one after another.
const COLUMN_CHUNK: usize = 256;
/// The results that are accumulated together: 4 KiB of `f32`.
const BLOCK: usize = 1024;
/// The short columns that are copied side by side at a time.
const TURNED_COLS: usize = 128;

pub(crate) fn handles(dtype: DType) -> bool {
    use DType::{BF16, Bool, F16, F32, F64, I32, I64, U8};
    matches!(dtype, F32 | F16 | BF16 | F64 | I64 | I32 | U8 | Bool)
}

trait Reducible: Copy + Send + Sync {
    fn identity(op: Reduction) -> Self;
    fn combine(op: Reduction, a: Self, b: Self) -> Self;

    /// Combines the `rows` elements of each of `cols` columns into `to`.
    ///
    /// # Safety
    /// `from` must be valid at `rows` x `cols`, and `to` must hold `cols` results so far, elsewhere.
    unsafe fn accumulate(_: Isa, op: Reduction, from: Strided<Self>, rows: usize, cols: usize, to: *mut Self) {
        // SAFETY: `accumulate_scalars` needs the same, and gets the same operands.
        unsafe { accumulate_scalars(op, from, rows, cols, to) }
    }
}

/// # Safety
/// As for [`Reducible::accumulate`].
unsafe fn accumulate_scalars<T: Reducible>(op: Reduction, from: Strided<T>, rows: usize, cols: usize, to: *mut T) {
    // SAFETY: the loops stay within `rows` and `cols`.
    unsafe {
        if from.row_stride.abs() <= from.col_stride.abs() || cols == 1 {
            for col in 0..cols {
                *to.add(col) = (0..rows).fold(*to.add(col), |total, row| T::combine(op, total, *from.at(row, col).ptr));
            }
        } else {
            for row in 0..rows {
                (0..cols).for_each(|col| *to.add(col) = T::combine(op, *to.add(col), *from.at(row, col).ptr));
            }
        }
    }
}

macro_rules! integers {
    ($($T:ty),*) => {$(
        impl Reducible for $T {
            fn identity(op: Reduction) -> Self {
                match op {
                    Reduction::Sum => 0,
                    Reduction::Product => 1,
                    Reduction::Min => Self::MAX,
                    Reduction::Max => Self::MIN,
                }
            }

            #[inline]
            fn combine(op: Reduction, a: Self, b: Self) -> Self {
                match op {
                    Reduction::Sum => a.wrapping_add(b),
                    Reduction::Product => a.wrapping_mul(b),
                    Reduction::Min => a.min(b),
                    Reduction::Max => a.max(b),
                }
            }
        }
    )*};
}
integers!(u8, i32, i64);

impl Reducible for bool {
    fn identity(op: Reduction) -> Self {
        op == Reduction::Min
    }

    #[inline]
    fn combine(op: Reduction, a: Self, b: Self) -> Self {
        if op == Reduction::Min { a & b } else { a | b }
    }
}

/// Sums and extremes; products are taken in order, by [`running`].
macro_rules! float_scalars {
    () => {
        fn identity(op: Reduction) -> Self {
            match op {
                Reduction::Sum => 0.0,
                Reduction::Min => Self::INFINITY,
                _ => Self::NEG_INFINITY,
            }
        }

        #[inline]
        fn combine(op: Reduction, a: Self, b: Self) -> Self {
            match op {
                Reduction::Sum => a + b,
                Reduction::Min if a < b || a.is_nan() => a,
                Reduction::Max if a > b || a.is_nan() => a,
                _ => b,
            }
        }
    };
}

impl Reducible for f64 {
    float_scalars!();
}

impl Reducible for f32 {
    float_scalars!();

    unsafe fn accumulate(isa: Isa, op: Reduction, from: Strided, rows: usize, cols: usize, to: *mut f32) {
        // SAFETY: the vectors are reached only with long contiguous columns or contiguous rows.
        unsafe {
            // Either way, short columns are combined in order, so their results do not depend on how many come together.
            if from.col_stride != 1 && (2..SHORT_LANE).contains(&rows) && cols >= SHORT_LANE {
                let turned = Scratch::<f32>::new(rows * TURNED_COLS);
                for col in (0..cols).step_by(TURNED_COLS) {
                    let (turned, cols) = (Strided::rows(turned.ptr(), TURNED_COLS), TURNED_COLS.min(cols - col));
                    copy::matrix(isa, size_of::<f32>(), from.at(0, col).cast(), turned.cast(), rows, cols);
                    Self::accumulate(isa, op, turned, rows, cols, to.add(col));
                }
                return;
            }
            if !(from.row_stride == 1 && rows >= SHORT_LANE || from.col_stride == 1 && cols > 1) {
                return accumulate_scalars(op, from, rows, cols, to);
            }
            dispatch!(isa, V => match op {
                Reduction::Sum => accumulate_vectors::<V>(op, from, rows, cols, to, #[inline(always)] |a, b| a + b),
                Reduction::Min => {
                    accumulate_vectors::<V>(op, from, rows, cols, to, #[inline(always)] |a, b| a.min_or_nan(b))
                }
                _ => {
                    accumulate_vectors::<V>(Reduction::Max, from, rows, cols, to, #[inline(always)] |a, b| a.max_or_nan(b))
                }
            })
        }
    }
}

/// # Safety
/// As for [`Reducible::accumulate`]. `from` must have a row stride of 1 and [`SHORT_LANE`] rows or more, or a column stride of 1.
#[inline(always)]
unsafe fn accumulate_vectors<V: Vector>(
    op: Reduction,
    from: Strided,
    rows: usize,
    cols: usize,
    to: *mut f32,
    combine: impl Fn(V, V) -> V + Copy,
) {
    // SAFETY: the first two branches read down contiguous columns. In the last the rows are contiguous, and accesses stop
    // at `cols`.
    unsafe {
        let has_long_columns = from.row_stride == 1 && rows >= SHORT_LANE;
        if has_long_columns && op == Reduction::Sum {
            for col in 0..cols {
                *to.add(col) += sum::<V>(
                    from.at(0, col).ptr,
                    rows,
                    #[inline(always)]
                    |x| x,
                );
            }
        } else if has_long_columns {
            // NaNs are looked for once, since that costs a short column as much as the rest of its work.
            let mut total = V::zero();
            for col in 0..cols {
                let (peak, sum) = extreme_and_sum::<V>(from.at(0, col).ptr, rows, op == Reduction::Max);
                (*to.add(col), total) = (f32::combine(op, *to.add(col), peak), total + sum);
            }
            for col in 0..if has_nan(total) { cols } else { 0 } {
                if std::slice::from_raw_parts(from.at(0, col).ptr, rows).iter().any(|x| x.is_nan()) {
                    *to.add(col) = f32::NAN;
                }
            }
        } else {
            for first in (0..rows).step_by(8) {
                for col in (0..cols).step_by(V::LANES) {
                    let mut total = V::load_upto(to.add(col), cols - col);
                    for row in first..rows.min(first + 8) {
                        total = combine(V::load_upto(from.at(row, 0).ptr.add(col), cols - col), total);
                    }
                    total.store_upto(to.add(col), cols - col);
                }
            }
        }
    }
}

/// Reduces the leading or trailing axes of a small row-major `f32` tensor with no set-up, and says whether it could.
///
/// # Safety
/// The tensors must fit the reduction. `out` must be an output that core has handed over, with elements, and be
/// row-major if `x` is.
#[inline]
pub(crate) unsafe fn try_matrix(
    machine: &Machine,
    op: Reduction,
    axes: &[usize],
    x: &Tensor,
    out: &mut Tensor,
) -> Result<bool> {
    let (outputs, terms) = (out.len(), x.len() / out.len());
    let is_small = terms <= COLUMN_CHUNK && outputs <= BLOCK && machine.threads_for(outputs * (terms + 4) / 4) == 1;
    if !is_small || op == Reduction::Product || x.dtype() != DType::F32 || !x.layout().is_contiguous() {
        return Ok(false);
    }
    let (row_stride, col_stride) = match axes {
        [first, ..] if first + axes.len() == x.rank() => (1, terms as isize),
        [.., last] if last + 1 == axes.len() => (outputs as isize, 1),
        _ => return Ok(false),
    };
    let (from, to) = (Strided { ptr: View::input(x)?.floats(), row_stride, col_stride }, View::output(out)?.floats());
    // SAFETY: the matrix is the whole of `x`, and the output has an element for each of its columns.
    unsafe {
        std::slice::from_raw_parts_mut(to, outputs).fill(f32::identity(op));
        f32::accumulate(machine.isa, op, from, terms, outputs, to);
    }
    Ok(true)
}

/// # Safety
/// The views must be valid and fit the op, of a type that this module [`handles`], with `out` dense in the order of
/// `x`.
pub(crate) unsafe fn reduce(machine: &Machine, op: Reduction, axes: &[usize], x: View, out: View) {
    let order = x.order();
    let spaces = |x: View| {
        let (mut kept, mut reduced) = (Space::new(1), Space::new(1));
        for &axis in &order {
            if axes.contains(&axis) { &mut reduced } else { &mut kept }.push(x.shape[axis], |_| x.strides[axis]);
        }
        [kept, reduced]
    };
    // SAFETY: each arm takes the views as their own type.
    unsafe {
        match x.dtype {
            DType::F64 if op == Reduction::Product => {
                running::product(machine, x.ptr.cast(), spaces(x), out.ptr.cast(), |x| x)
            }
            DType::F64 => run::<f64>(machine, op, x.ptr.cast(), spaces(x), out.ptr.cast()),
            DType::I64 => run::<i64>(machine, op, x.ptr.cast(), spaces(x), out.ptr.cast()),
            DType::I32 => run::<i32>(machine, op, x.ptr.cast(), spaces(x), out.ptr.cast()),
            DType::U8 => run::<u8>(machine, op, x.ptr, spaces(x), out.ptr),
            DType::Bool => run::<bool>(machine, op, x.ptr.cast(), spaces(x), out.ptr.cast()),
            _ => {
                let (x, result) = (Floats::input(machine, x, true, || order.clone()), Floats::output(out));
                let (from, spaces, to) = (x.view().floats(), spaces(x.view()), result.view().floats());
                match op {
                    Reduction::Product => running::product(machine, from, spaces, to, |x| x as f32),
                    _ => run::<f32>(machine, op, from, spaces, to),
                }
                result.write_back(machine);
            }
        }
    }
}

/// Calls `visit` with the line, the position in it and the length of each part of `range` within one line of `len`.
#[inline]
fn runs(mut range: Range<usize>, len: usize, most: usize, mut visit: impl FnMut(usize, usize, usize)) {
    while !range.is_empty() {
        let (line, at) = if range.start < len { (0, range.start) } else { (range.start / len, range.start % len) };
        let run = range.len().min(len - at).min(most);
        visit(line, at, run);
        range.start += run;
    }
}

/// # Safety
/// Each offset of `kept` plus each of `reduced` must lead from `from` to an element. `to` must have room for a result
/// for each position of `kept`, of which there must be some.
unsafe fn run<T: Reducible>(
    machine: &Machine,
    op: Reduction,
    from: *const T,
    [mut kept, mut reduced]: [Space; 2],
    to: *mut T,
) {
    let (outputs, terms) = (kept.len(), reduced.len());
    let ((cols, col_stride), (rows, row_stride)) = (kept.pop(), reduced.pop());
    let first = Shared::new(Strided { ptr: from, row_stride: row_stride[0], col_stride: col_stride[0] });
    let chunk =
        if row_stride[0] == 1 && rows >= SHORT_LANE { ROW_CHUNK.min(rows * COLUMN_CHUNK) } else { COLUMN_CHUNK };
    let chunks = terms.div_ceil(chunk).max(1);
    let partial = Scratch::<T>::new(if chunks > 1 { chunks * outputs } else { 0 });
    let results = Shared::new(if chunks > 1 { partial.ptr() } else { to });

    machine.parallel_ranges(chunks * outputs, outputs.saturating_mul(terms + 4) / 4, &|range| {
        runs(range, cols, BLOCK, |line, col, count| {
            let (index, to) = (line / (outputs / cols), results.get().wrapping_add(line * cols + col));
            let start = kept.offset(line % (outputs / cols), 0);
            // SAFETY: each task writes its own results, from offsets that are those of the input.
            unsafe {
                (0..count).for_each(|col| to.add(col).write(T::identity(op)));
                runs(index * chunk..terms.min((index + 1) * chunk), rows, usize::MAX, |line, row, rows| {
                    let from = Strided {
                        ptr: first.get().ptr.wrapping_offset(start + reduced.offset(line, 0)),
                        ..first.get()
                    };
                    T::accumulate(machine.isa, op, from.at(row, col), rows, count, to);
                });
            }
        });
    });
    if chunks > 1 {
        let spaces = [(outputs, 1), (chunks, outputs as isize)].map(|(size, stride)| {
            let mut space = Space::new(1);
            space.push(size, |_| stride);
            space
        });
        // SAFETY: the partial results are all written.
        unsafe { run(machine, op, partial.ptr(), spaces, to) }
    }
}
