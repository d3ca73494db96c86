//! The products of one block of codes with a tile's rows, before its zeros and scales.

use super::super::lanes::Lanes;
use crate::simd::Vector;

/// The even and the odd 4-bit codes of each lane, a byte each.
#[inline(always)]
pub(super) fn nibbles<L: Lanes>(both: L) -> [L; 2] {
    let low = L::splat(0x0f0f_0f0f);
    [both.and(low), both.shift(4).and(low)]
}

/// The products of one block of 4-bit codes with quantised rows.
///
/// # Safety
/// `codes` must have `words` rows of a panel of `N` vectors, each of which is its two [`nibbles`] if they are `UNPACKED`.
/// `values` must have `M` rows of `2 * words`, `stride` apart.
#[inline(always)]
pub(super) unsafe fn integer_sums<L: Lanes, const M: usize, const N: usize, const UNPACKED: bool>(
    values: *const i32,
    stride: usize,
    codes: *const i32,
    words: usize,
) -> [[L::Float; N]; M] {
    // A 16-bit half takes four products from a word, each at most 15 x 127, so it holds those of four words.
    let (safe_words, zero, lanes) = (if L::NARROW { 4 } else { words }, L::splat(0), L::Float::LANES);
    macro_rules! widened {
        ($words:expr) => {{
            let mut partial = [[zero; N]; M];
            for word in $words {
                let mut weights = [[zero; 2]; N];
                // SAFETY: the word is in the block, and so are the two lanes of each row that go with it.
                unsafe {
                    for j in 0..N {
                        let at = (word * N + j) * lanes;
                        weights[j] = match UNPACKED {
                            true => [L::load(codes.add(2 * at)), L::load(codes.add(2 * at + lanes))],
                            false => nibbles(L::load(codes.add(at))),
                        };
                    }
                    for half in 0..2 {
                        for i in 0..M {
                            let value = L::splat(*values.add(i * stride + word * 2 + half));
                            for j in 0..N {
                                partial[i][j] = partial[i][j].seven_bit_dot(weights[j][half], value);
                            }
                        }
                    }
                }
            }
            for i in 0..M {
                for j in 0..N {
                    partial[i][j] = partial[i][j].widen();
                }
            }
            partial
        }};
    }
    let mut whole;
    if words <= safe_words {
        whole = widened!(0..words);
    } else {
        whole = [[zero; N]; M];
        for first in (0..words).step_by(safe_words) {
            let more = widened!(first..words.min(first + safe_words));
            for i in 0..M {
                for j in 0..N {
                    whole[i][j] = whole[i][j].add(more[i][j]);
                }
            }
        }
    }
    let mut sums = [[L::Float::zero(); N]; M];
    for i in 0..M {
        for j in 0..N {
            sums[i][j] = whole[i][j].to_floats();
        }
    }
    sums
}

/// The products of one block of codes with `f32` rows.
///
/// # Safety
/// `codes` must have `words` rows of a panel of `N` vectors, and `values` `M` rows, `stride` apart, with a value for
/// each code of a column.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
pub(super) unsafe fn float_sums<L: Lanes, const M: usize, const N: usize, const BITS: usize>(
    values: *const f32,
    stride: usize,
    codes: *const i32,
    words: usize,
) -> [[L::Float; N]; M] {
    let mask = L::splat((1 << BITS) - 1);
    let mut sums = [[L::Float::zero(); N]; M];
    for word in 0..words {
        for code in 0..32 / BITS {
            for j in 0..N {
                // SAFETY: the word is in the block, and so is the value of each row that goes with the code.
                unsafe {
                    let all = L::load(codes.add(word * L::Float::PANEL + j * L::Float::LANES));
                    let weights = all.shift((code * BITS) as u32).and(mask).to_floats();
                    for i in 0..M {
                        let value = *values.add(i * stride + word * (32 / BITS) + code);
                        sums[i][j] = weights.mul_add(L::Float::splat(value), sums[i][j]);
                    }
                }
            }
        }
    }
    sums
}
