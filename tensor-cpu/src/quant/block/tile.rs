//! The register tiles of the block-quantised product. Codes are unpacked in registers, and a block's zero point is
//! applied through the sum of its activations.

use std::ops::Range;

use super::super::lanes::Lanes;
use super::super::tiles::store_floats;
use super::pack::Packed;
use crate::product::Target;
use crate::simd::{Vector, prefetch};

/// The rows of a tile: with two float and two partial sums for each, 16 registers hold no more.
pub(super) const TILE_ROWS: usize = 4;

/// How far ahead, in bytes, a single row asks for weights, which then come from memory.
const PREFETCH: usize = 2048;
/// The 32-bit words in a cache line, which one prefetch asks for.
const LINE_WORDS: usize = 16;

/// Rows of activations, padded with zeros to whole blocks.
///
/// They are *valid* for some weights if each of the `count` rows has values and a summary for each of the weights'
/// blocks.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    /// Either `f32`s, or signed bytes with each run of eight reordered as evens, then odds.
    pub values: *const i32,
    pub is_quantised: bool,
    /// For each block of each row, its scale if it is quantised, and then the negated sum of its values.
    pub summaries: *const [f32; 2],
    pub count: usize,
}

/// # Safety
/// The rows must be valid for the weights, which must be packed for `L` and have `cols`, starting at a panel. The
/// target must be valid for the rows by `cols.len()`, and its results have room for whole panels.
#[inline(always)]
pub(super) unsafe fn multiply<L: Lanes>(rows: &Rows, packed: &Packed, cols: Range<usize>, target: &Target) {
    // SAFETY: `N` is the number of vectors in a panel of `L`.
    unsafe {
        if const { L::Float::PANEL_VECTORS == 2 } {
            panels::<L, 2>(rows, packed, cols, target)
        } else {
            panels::<L, 4>(rows, packed, cols, target)
        }
    }
}

/// # Safety
/// As for [`multiply`], and `N` vectors must be a panel.
#[inline(always)]
unsafe fn panels<L: Lanes, const N: usize>(rows: &Rows, packed: &Packed, cols: Range<usize>, target: &Target) {
    let whole = rows.count - rows.count % TILE_ROWS;
    for col in cols.clone().step_by(L::Float::PANEL) {
        let (panel, target) = (packed.panel(col), target.at(0, col - cols.start));
        // SAFETY: each tile ends within `rows.count`, and `col` starts a panel of the weights and of the target.
        unsafe {
            for row in (0..whole).step_by(TILE_ROWS) {
                store_floats(&target, row, cols.end - col, tile::<L, TILE_ROWS, N>(rows, row, packed, panel));
            }
            for row in whole..rows.count {
                store_floats(&target, row, cols.end - col, tile::<L, 1, N>(rows, row, packed, panel));
            }
        }
    }
}

/// # Safety
/// The rows must be valid for the weights, and have `M` from `row` on. `panel` must be one of theirs, `N` vectors wide.
#[inline(always)]
unsafe fn tile<L: Lanes, const M: usize, const N: usize>(
    rows: &Rows,
    row: usize,
    packed: &Packed,
    mut panel: *const i32,
) -> [[L::Float; N]; M] {
    let (lanes, width, words) = (L::Float::LANES, L::Float::PANEL, packed.words());
    let per_block = if rows.is_quantised { packed.block / 4 } else { packed.block };
    let stride = packed.blocks * per_block;
    let mut totals = [[L::Float::zero(); N]; M];
    // SAFETY: the panel and the rows hold `blocks` blocks.
    unsafe {
        for block in 0..packed.blocks {
            let (values, codes) = (rows.values.add(row * stride + block * per_block), panel.add(packed.head));
            if M == 1 {
                (0..packed.head + words * width)
                    .step_by(LINE_WORDS)
                    .for_each(|at| prefetch(panel.wrapping_add(at).wrapping_byte_add(PREFETCH)));
            }
            let mut sums = match (rows.is_quantised, packed.bits) {
                (true, _) => integer_sums::<L, M, N>(values, stride, codes, words),
                (false, 4) => float_sums::<L, M, N, 4>(values.cast(), stride, codes, words),
                (false, _) => float_sums::<L, M, N, 8>(values.cast(), stride, codes, words),
            };
            for j in 0..N {
                let scales = packed.scales::<L::Float>(panel, j * lanes);
                let zeros = match packed.zero {
                    Some(zero) => L::Float::splat(zero),
                    None => L::Float::load(codes.sub(width).add(j * lanes).cast()),
                };
                for i in 0..M {
                    let [scale, negated_sum] = *rows.summaries.add((row + i) * packed.blocks + block);
                    sums[i][j] = zeros.mul_add(L::Float::splat(negated_sum), sums[i][j]);
                    totals[i][j] = sums[i][j].mul_add(scales * L::Float::splat(scale), totals[i][j]);
                }
            }
            panel = codes.add(words * width);
        }
    }
    totals
}

/// The products of one block of 4-bit codes with quantised rows.
///
/// # Safety
/// `codes` must have `words` rows of a panel of `N` vectors, and `values` `M` rows of `2 * words`, `stride` apart.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
unsafe fn integer_sums<L: Lanes, const M: usize, const N: usize>(
    values: *const i32,
    stride: usize,
    codes: *const i32,
    words: usize,
) -> [[L::Float; N]; M] {
    /// A 16-bit half takes four products from a word, each at most 15 x 127, so it holds those of four words.
    const SAFE_WORDS: usize = 4;
    let (zero, nibbles) = (L::splat(0), L::splat(0x0f0f_0f0f));
    let mut sums = [[L::Float::zero(); N]; M];
    let mut first = 0;
    loop {
        let mut partial = [[zero; N]; M];
        for word in first..words.min(first + SAFE_WORDS) {
            for j in 0..N {
                // SAFETY: the word is in the block, and so are the two lanes of each row that go with it.
                unsafe {
                    let both = L::load(codes.add(word * L::Float::PANEL + j * L::Float::LANES));
                    let (even, odd) = (both.and(nibbles), both.shift(4).and(nibbles));
                    for i in 0..M {
                        let values = values.add(i * stride + word * 2);
                        partial[i][j] = partial[i][j].dot(even, L::splat(*values)).dot(odd, L::splat(*values.add(1)));
                    }
                }
            }
        }
        for i in 0..M {
            for j in 0..N {
                let more = partial[i][j].widen().to_floats();
                sums[i][j] = if first == 0 { more } else { sums[i][j] + more };
            }
        }
        first += SAFE_WORDS;
        if first >= words {
            return sums;
        }
    }
}

/// The products of one block of codes with `f32` rows.
///
/// # Safety
/// `codes` must have `words` rows of a panel of `N` vectors, and `values` `M` rows, `stride` apart, with a value for
/// each code of a column.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
unsafe fn float_sums<L: Lanes, const M: usize, const N: usize, const BITS: usize>(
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

/// Writes the first `vectors` of each row of the panel that starts at `col`, as `f32`.
///
/// # Safety
/// The weights must be packed for `L`, and have that panel. `to` must have room for a row for each code of a column.
#[inline(always)]
pub(super) unsafe fn widen<L: Lanes>(packed: &Packed, col: usize, vectors: usize, to: *mut f32) {
    let (lanes, width, words) = (L::Float::LANES, L::Float::PANEL, packed.words());
    let (mut panel, mask, per_word) = (packed.panel(col), L::splat((1 << packed.bits) - 1), 32 / packed.bits);
    // SAFETY: the panel holds `blocks` blocks, each of `words` rows of codes after its head.
    unsafe {
        for block in 0..packed.blocks {
            let codes = panel.add(packed.head);
            for j in 0..vectors {
                let scales = packed.scales::<L::Float>(panel, j * lanes);
                let zeros = match packed.zero {
                    Some(zero) => L::Float::splat(zero),
                    None => L::Float::load(codes.sub(width).add(j * lanes).cast()),
                };
                for word in 0..words {
                    let (mut all, first) =
                        (L::load(codes.add(word * width + j * lanes)), block * packed.block + word * per_word);
                    for row in first..first + per_word {
                        let steps = match &packed.levels {
                            Some(levels) => all.and(mask).to_floats().look_up(levels),
                            None => all.and(mask).to_floats() - zeros,
                        };
                        (steps * scales).store(to.add((row * vectors + j) * lanes));
                        all = all.shift(packed.bits as u32);
                    }
                }
            }
            panel = codes.add(words * width);
        }
    }
}
