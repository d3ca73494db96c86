//! Transposing a matrix in small squares, in an order that suits the caches.

use crate::simd::{Isa, Strided, Vector, dispatch, prefetch, prefetch_near};

/// The side of a square.
pub(super) const SIDE: usize = 8;
/// The bytes of each far line that are moved before going on to the next few lines.
const RUN: usize = 512;
const CACHE_LINE: usize = 64;

/// # Safety
/// Both matrices must be valid at `rows` x `cols`, which are at least [`SIDE`], and not overlap. The source's columns must
/// be contiguous, and so must the destination's rows.
pub(super) unsafe fn transpose<T: Copy>(isa: Isa, from: Strided<T>, to: Strided<T>, rows: usize, cols: usize) {
    let (from_stride, to_stride) = (from.col_stride, to.row_stride);
    // SAFETY: `squares` gives the corners of squares within the matrices. Elements move as bits of their own size.
    unsafe {
        if const { size_of::<T>() == 4 } {
            dispatch!(isa, V => squares(from, to, rows, cols, #[inline(always)] |from, to| {
                V::transpose_8x8(from.cast(), from_stride, to.cast(), to_stride)
            }))
        } else {
            squares(from, to, rows, cols, |from, to| in_words(from, from_stride, to, to_stride))
        }
    }
}

/// Calls `turn` with the corners of squares that cover the matrices. The last of each row or column of them may overlap
/// the one before.
///
/// One side has its lines further apart, often by a power of two that maps them all to one set of the cache. So only
/// [`SIDE`] of those *far* lines are in use at a time, each for a long run, while the other side stays in cache.
#[inline(always)]
fn squares<T: Copy>(from: Strided<T>, to: Strided<T>, rows: usize, cols: usize, turn: impl Fn(*const T, *mut T)) {
    let reads_far = from.col_stride.abs() > to.row_stride.abs();
    // Both are turned so that a row is a far line.
    let (from, to, lines, len) =
        if reads_far { (from.transposed(), to.transposed(), cols, rows) } else { (from, to, rows, cols) };
    let ((far, near), run) = (if reads_far { (from, to) } else { (to, from) }, RUN / size_of::<T>());
    let (per_line, is_near_far_too) =
        (CACHE_LINE / size_of::<T>(), near.col_stride.unsigned_abs() * size_of::<T>() > RUN);
    let is_large = lines * len * size_of::<T>() > 64 * RUN;
    for first in (0..len).step_by(run) {
        for line in (0..lines).step_by(SIDE) {
            // Runs this short end before the processor's own prefetchers have started.
            let upcoming = if line + SIDE < lines { far.at(line + SIDE, 0) } else { far.at(0, run) };
            let line = line.min(lines - SIDE);
            for at in (first..len.min(first + run)).step_by(SIDE) {
                if is_large && (at * size_of::<T>()).is_multiple_of(CACHE_LINE) {
                    (0..SIDE).for_each(|ahead| prefetch_near(upcoming.at(ahead, at).ptr));
                }
                if is_large && is_near_far_too && line.is_multiple_of(per_line) {
                    (0..SIDE).for_each(|ahead| prefetch(near.at(line + per_line, at + ahead).ptr));
                }
                let at = at.min(len - SIDE);
                turn(from.at(line, at).ptr, to.at(line, at).ptr.cast_mut());
            }
        }
    }
}

/// Transposes a square as smaller ones whose lines are 64-bit words, by swapping ever smaller corners of each.
///
/// # Safety
/// Each pointer must have [`SIDE`] lines of as many elements, its stride apart.
#[inline(always)]
unsafe fn in_words<T>(from: *const T, from_stride: isize, to: *mut T, to_stride: isize) {
    #[cfg(target_arch = "x86_64")]
    if size_of::<T>() <= 2 {
        // SAFETY: it needs the same.
        return unsafe { crate::simd::transpose_narrow(from, from_stride, to, to_stride) };
    }
    let per_word = size_of::<u64>() / size_of::<T>();
    for line in (0..SIDE).step_by(per_word) {
        for at in (0..SIDE).step_by(per_word) {
            let mut words = [0; SIDE];
            for (i, word) in words.iter_mut().enumerate().take(per_word) {
                // SAFETY: the word lies within its line of the square.
                *word = u64::from_le_bytes(unsafe { *from.offset((line + i) as isize * from_stride).add(at).cast() });
            }
            swap_corners::<T, 32>(&mut words, 0x0000_0000_ffff_ffff);
            swap_corners::<T, 16>(&mut words, 0x0000_ffff_0000_ffff);
            swap_corners::<T, 8>(&mut words, 0x00ff_00ff_00ff_00ff);
            for (i, word) in words.into_iter().enumerate().take(per_word) {
                // SAFETY: the word lies within its line of the square.
                unsafe {
                    to.offset((at + i) as isize * to_stride).add(line).cast::<[u8; 8]>().write(word.to_le_bytes())
                };
            }
        }
    }
}

/// In each square whose lines have `2 * BITS` bits, swaps the upper right corner with the lower left. The `mask` has the
/// lower half of each such line.
#[inline(always)]
fn swap_corners<T, const BITS: usize>(words: &mut [u64; SIDE], mask: u64) {
    let half = BITS / (8 * size_of::<T>());
    for line in 0..size_of::<u64>() / size_of::<T>() {
        if half > 0 && line & half == 0 {
            let differences = ((words[line] >> BITS) ^ words[line + half]) & mask;
            words[line] ^= differences << BITS;
            words[line + half] ^= differences;
        }
    }
}
