//! The index of the largest or the smallest element along an axis.

use tensor_core::DType;

use super::keys::{NAN, Reader};
use crate::layout::{Space, View, innermost, is_float};
use crate::map::Floats;
use crate::rows::across::{self, MAX_WIDTH};
use crate::rows::extreme;
use crate::runtime::Machine;
use crate::simd::{Strided, Vector, dispatch};

/// The keys that are compared at a time: 2 KiB.
const CHUNK: usize = 256;

/// What is looked for. NaN counts as the extreme either way.
#[derive(Clone, Copy)]
struct Extreme {
    max: bool,
    /// Whether the last of equal elements wins.
    last: bool,
}

/// # Safety
/// The views must be valid and fit the op, with `x` of a type that [`is_ordered`](super::is_ordered).
pub(crate) unsafe fn arg_reduce(machine: &Machine, axis: usize, max: bool, last: bool, x: View, out: View) {
    let is_across = across::suits(axis, x);
    let order = || if is_across { x.order() } else { innermost(axis, x.rank()) };
    // SAFETY: the input is one of the valid views.
    let floats = is_float(x.dtype).then(|| unsafe { Floats::input(machine, x, is_across || x.is_unit(axis), order) });
    let x = floats.as_ref().map_or(x, Floats::view);
    let (lanes, len, extreme) = (Space::lanes(axis, &[x, out]), x.shape[axis], Extreme { max, last });
    if is_across && x.dtype == DType::F32 {
        // SAFETY: each block is written whole.
        return unsafe {
            across::for_each_block(
                machine,
                axis,
                [x, out],
                x.len() / 2,
                &|from, width, to| dispatch!(machine.isa, V => extreme.among_columns::<V>(from, len, width, to.ptr.cast_mut().cast())),
            )
        };
    }
    let reader = Reader::new(x.dtype);
    machine.parallel_ranges(lanes.len(), lanes.len().saturating_mul(len / 2 + 30), &|some| {
        let keys = &mut [0; CHUNK];
        // SAFETY: each task writes its own results. A lane of `f32` has been made contiguous.
        dispatch!(machine.isa, V => for lane in some { unsafe {
            let first = x.at(lanes.offset(lane, 0));
            let index = match x.dtype {
                DType::F32 => extreme.among_floats::<V>(std::slice::from_raw_parts(first.cast(), len)),
                _ => extreme.among_keys(&reader, keys, first, x.strides[axis], x.dtype.size(), len),
            };
            out.at(lanes.offset(lane, 1)).cast::<i64>().write(index as i64);
        }})
    });
}

impl Extreme {
    #[inline(always)]
    fn among_floats<V: Vector>(self, row: &[f32]) -> usize {
        // SAFETY: the length is the slice's.
        let peak = unsafe { extreme::<V>(row.as_ptr(), row.len(), self.max) };
        let is_peak = |&x: &f32| x == peak || x.is_nan();
        let vectors = row.len().div_ceil(V::LANES);
        for index in 0..vectors {
            let start = V::LANES * if self.last { vectors - 1 - index } else { index };
            let some = &row[start..row.len().min(start + V::LANES)];
            // SAFETY: the length is the slice's.
            if peak.is_nan() || V::any(unsafe { V::load_upto(some.as_ptr(), some.len()) }.eq(V::splat(peak))) {
                let found = if self.last { some.iter().rposition(is_peak) } else { some.iter().position(is_peak) };
                let Some(at) = found else { continue };
                return start + at;
            }
        }
        0
    }

    /// Writes the row of each column's extreme.
    ///
    /// # Safety
    /// `from` must be valid at `len` x `width`, with contiguous rows of at most [`MAX_WIDTH`], and `to` have room for a row.
    #[inline(always)]
    unsafe fn among_columns<V: Vector>(self, from: Strided, len: usize, width: usize, to: *mut i64) {
        let mut state = [[f32::NEG_INFINITY; MAX_WIDTH], [0.0; MAX_WIDTH]];
        let ([peaks, rows], sign) = (state.each_mut().map(|row| row.as_mut_ptr()), if self.max { 0.0 } else { -0.0 });
        // SAFETY: reads of the matrix stop at `width`, and the state has whole vectors.
        unsafe {
            // The winner of a tie comes last, so that each element replaces whatever it is not below. NaN is never below.
            for step in 0..len {
                let row = if self.last { step } else { len - 1 - step };
                for col in (0..width).step_by(V::LANES) {
                    let x = V::load_upto(from.at(row, 0).ptr.add(col), width - col).xor(V::splat(sign));
                    let (peak, best) = (V::load(peaks.add(col)), V::load(rows.add(col)));
                    let (new_peak, here) = (peak.max_or_nan(x), V::splat(row as f32));
                    let if_number = V::select(x.eq(new_peak), here, best);
                    V::select(x.eq(x), if_number, here).store(rows.add(col));
                    new_peak.store(peaks.add(col));
                }
            }
            (0..width).for_each(|col| to.add(col).write((*rows.add(col)).to_int_unchecked::<i32>().into()));
        }
    }

    /// # Safety
    /// There must be `len` elements of the reader's type, which has `size` bytes, lying `stride` apart from `first`.
    #[inline(always)]
    unsafe fn among_keys(
        self,
        reader: &Reader,
        keys: &mut [u64; CHUNK],
        first: *const u8,
        stride: isize,
        size: usize,
        len: usize,
    ) -> usize {
        let mut best = (0, 0);
        for start in (0..len).step_by(CHUNK) {
            let keys = &mut keys[..CHUNK.min(len - start)];
            // SAFETY: the chunk ends within the lane.
            unsafe { reader.read(first.offset(start as isize * stride * size as isize), stride, keys) };
            if !self.max {
                keys.iter_mut().for_each(|key| *key = if *key == NAN && reader.has_nan() { NAN } else { !*key });
            }
            let peak = keys.iter().copied().fold(0, u64::max);
            if peak > best.0 || (peak == best.0 && self.last) {
                let is_peak = |&key: &u64| key == peak;
                let at = if self.last { keys.iter().rposition(is_peak) } else { keys.iter().position(is_peak) };
                best = (peak, start + at.unwrap_or(0));
            }
        }
        best.1
    }
}
