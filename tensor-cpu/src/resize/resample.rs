//! Resizing one axis of an `f32` or `u8` tensor: each new element is a weighted sum of a few old ones, its *taps*.
//!
//! A dense tensor is a stack of matrices whose rows lie along that axis, and whose columns count the axes inside it.

use tensor_core::DType;

use crate::layout::View;
use crate::map::Floats;
use crate::runtime::{Machine, Shared};
use crate::simd::{Vector, dispatch};

/// Shorter rows of bytes would not fill a vector.
const MIN_BYTE_COLS: usize = 16;

/// One term of a sum.
#[derive(Clone, Copy)]
struct Tap {
    /// The offset of its row within a matrix.
    offset: usize,
    weight: f32,
}

/// # Safety
/// The views must be valid and fit the op, with floats of `f32`, and `out` must be dense in the [order](View::order) of `x`.
pub(crate) unsafe fn resample(machine: &Machine, axis: usize, [x, indices, weights]: [View; 3], out: View) {
    let (order, len, [places, count]) = (x.order(), x.shape[axis], [indices.shape[0], indices.shape[1]]);
    let cols: usize = order.iter().rev().take_while(|&&other| other != axis).map(|&other| x.shape[other]).product();
    // Linear interpolation between whole lines of a picture widens only the lines that it reads.
    let reads_bytes = x.dtype == DType::U8 && count == 2 && cols >= MIN_BYTE_COLS && x.is_dense(&order);
    // SAFETY: the input is one of the valid views.
    let dense = (!reads_bytes).then(|| unsafe { Floats::dense(machine, x, &order) });
    let tap = |(place, tap): (usize, usize)| {
        let at = |view: &View| view.at(place as isize * view.strides[0] + tap as isize * view.strides[1]);
        // SAFETY: both tables have this place and tap.
        let (index, weight) = unsafe { (*at(&indices).cast::<i64>(), *at(&weights).cast::<f32>()) };
        Tap { offset: index.clamp(0, len as i64 - 1) as usize * cols, weight }
    };
    let taps: Vec<Tap> = (0..places).flat_map(|place| (0..count).map(move |tap| (place, tap))).map(tap).collect();

    let pointers = Shared::new((dense.as_ref().map_or(x, Floats::view).at(0).cast_const(), out.floats()));
    let cycles = out.len().saturating_mul(count + 1) / cols.min(machine.isa.lanes());
    machine.parallel_ranges(out.len() / cols, cycles, &|mut rows| {
        while !rows.is_empty() {
            let (matrix, first) = (rows.start / places, rows.start % places);
            let some = rows.len().min(places - first);
            let (source, start, to) =
                (pointers.get().0, matrix * len * cols, pointers.get().1.wrapping_add(rows.start * cols));
            let from = source.cast::<f32>().wrapping_add(start);
            let taps = &taps[first * count..][..some * count];
            // SAFETY: the offsets are those of rows of the matrix, and each task writes its own rows.
            dispatch!(machine.isa, V => unsafe {
                match (cols, count) {
                    (_, 0) => to.write_bytes(0, some * cols),
                    _ if reads_bytes => weigh_pairs(source.wrapping_add(start), taps, cols, to),
                    // With a count that it knows, the compiler unrolls each sum.
                    (1, 2) => weigh_elements(from, taps, 2, to),
                    (1, 4) => weigh_elements(from, taps, 4, to),
                    (1, _) => weigh_elements(from, taps, count, to),
                    // The colours of a pixel would fill too little of a vector.
                    (3, 2) => weigh_pairs(from, taps, 3, to),
                    (_, 2) => weigh_rows::<V>(from, taps, 2, cols, to),
                    _ => weigh_rows::<V>(from, taps, count, cols, to),
                }
            });
            rows.start += some;
        }
    });
}

/// Writes one sum for each `count` taps.
///
/// # Safety
/// Each tap's offset must be that of an element after `from`, and `to` must have room for the sums.
#[inline(always)]
unsafe fn weigh_elements(from: *const f32, taps: &[Tap], count: usize, to: *mut f32) {
    for (place, taps) in taps.chunks_exact(count).enumerate() {
        // SAFETY: the reads are at the taps' offsets, and the write is of one of the sums.
        unsafe { to.add(place).write(taps.iter().map(|tap| *from.add(tap.offset) * tap.weight).sum()) };
    }
}

/// As [`weigh_elements`], for rows of `cols`.
///
/// # Safety
/// Each tap's offset must be that of `cols` elements after `from`, and `to` must have room for `cols` for each sum.
#[inline(always)]
unsafe fn weigh_rows<V: Vector>(from: *const f32, taps: &[Tap], count: usize, cols: usize, to: *mut f32) {
    for (place, taps) in taps.chunks_exact(count).enumerate() {
        for col in (0..cols).step_by(V::LANES) {
            // SAFETY: the accesses stop at the end of a row.
            unsafe {
                let mut sum = V::zero();
                for tap in taps {
                    sum = V::load_upto(from.add(tap.offset + col), cols - col).mul_add(V::splat(tap.weight), sum);
                }
                sum.store_upto(to.add(place * cols + col), cols - col);
            }
        }
    }
}

/// As [`weigh_rows`] with two taps, for elements of any type.
///
/// # Safety
/// As for [`weigh_rows`].
#[inline(always)]
unsafe fn weigh_pairs<T: Copy + Into<f32>>(from: *const T, taps: &[Tap], cols: usize, to: *mut f32) {
    for (place, &[first, second]) in taps.as_chunks().0.iter().enumerate() {
        for col in 0..cols {
            // SAFETY: the accesses stop at the end of a row.
            unsafe {
                let term = |tap: Tap| tap.weight * Into::<f32>::into(*from.add(tap.offset + col));
                to.add(place * cols + col).write(term(first) + term(second));
            }
        }
    }
}
