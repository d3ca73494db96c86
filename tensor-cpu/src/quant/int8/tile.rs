//! The register tile of the 8-bit product.

use std::ops::Range;

use super::super::lanes::Lanes;
use super::pack::{DEPTH_STEP, Packed, Panel, Summing};
use crate::product::Target;
use crate::runtime::Scratch;
use crate::simd::{LINE_BYTES, Vector, prefetch};
use crate::units::{Job, Session, Terms};

/// Rows of unsigned bytes, each readable up to the padded depth, and what their zero points change.
///
/// With `a` for a row and `b` for a column, the sum of `(a - a_zero) * (b - b_zero)` is that of `a * b`, plus
/// `-a_zero * sum(b)`, plus `b_zero * -sum(a - a_zero)`.
///
/// They are *valid* for some weights if there is such a row for each of `negated_zeros`, and `cross` is as described.
pub(super) struct Rows<'a> {
    pub ptr: *const u8,
    pub stride: isize,
    /// `-a_zero` for each row.
    pub negated_zeros: &'a [i32],
    /// `-sum(a - a_zero)` for each row and `b_zero` for each column up to a whole panel, unless that is always 0.
    pub cross: Option<(&'a [i32], *const i32)>,
}

impl Rows<'_> {
    /// The `-a_zero` of all the rows, if they have just one. There must be some rows.
    #[inline(always)]
    fn common_zero(&self) -> Option<i32> {
        let first = self.negated_zeros[0];
        self.negated_zeros.iter().all(|&zero| zero == first).then_some(first)
    }
}

/// What a row's sums start from: `factor` times the sum of each column's weights.
///
/// # Safety
/// The panel must be `N` vectors wide.
#[inline(always)]
unsafe fn first_sums<L: Lanes, const N: usize>(panel: &Panel, factor: i32) -> [L; N] {
    let mut sums = [L::splat(factor); N];
    for (j, sum) in sums.iter_mut().enumerate() {
        // SAFETY: a panel has a sum for each of its columns.
        *sum = unsafe { L::load(panel.sums.as_ptr().add(j * L::Float::LANES)) }.mul(*sum);
    }
    sums
}

/// The rows that a tile is best given.
pub(super) const fn tile_rows(panel_vectors: usize, narrow: bool) -> usize {
    // What is left of 16 or 32 registers beside the weights, which are two quads when sums are narrow.
    if narrow || panel_vectors == 2 { 4 } else { 6 }
}

/// Stores the products of `rows` with `cols` of a matrix to the target, as `f32` if `floats` and else as `i32`.
///
/// # Safety
/// The rows must be valid for the weights, which must be packed for `L` and have this matrix and `cols`, starting at a
/// panel. The target must be valid for the rows by `cols.len()`, and its results have room for whole panels.
#[inline(always)]
pub(super) unsafe fn multiply<L: Lanes>(
    rows: &Rows,
    packed: &Packed,
    matrix: usize,
    cols: Range<usize>,
    target: &Target,
    floats: bool,
) {
    // SAFETY: in each arm, `N` is the number of vectors in a panel of `L`.
    unsafe {
        match const { (L::Float::PANEL_VECTORS, tile_rows(L::Float::PANEL_VECTORS, L::NARROW)) } {
            (2, _) => panels::<L, 4, 2>(rows, packed, matrix, cols, target, floats),
            (_, 4) => panels::<L, 4, 4>(rows, packed, matrix, cols, target, floats),
            _ => panels::<L, 6, 4>(rows, packed, matrix, cols, target, floats),
        }
    }
}

/// As [`multiply`], with the sums from a matrix unit.
///
/// # Safety
/// As for [`multiply`], with some rows, and weights that were packed for the unit.
#[inline(always)]
pub(super) unsafe fn multiply_on_matrix<L: Lanes>(
    session: &Session,
    rows: &Rows,
    packed: &Packed,
    matrix: usize,
    cols: Range<usize>,
    target: &Target,
    floats: bool,
) {
    /// The vectors in a panel of any instruction set that has a matrix unit.
    const N: usize = 4;
    assert!(!L::NARROW && L::Float::PANEL_VECTORS == N);
    let (count, width, lanes) = (rows.negated_zeros.len(), L::Float::PANEL, L::Float::LANES);
    let common_zero = rows.common_zero();
    // The unit takes unsigned bytes as they are, so there is no bias to undo.
    let (zero, is_uniform) = (common_zero.unwrap_or(0), common_zero.is_some());
    let (raw, bytes) = (Scratch::<i32>::new(count * width), packed.padded_depth * width);
    for col in cols.clone().step_by(width) {
        let (panel, quads) = packed.panel(matrix, col);
        let place = Place { col, cols: cols.end - col, target: target.at(0, col - cols.start), floats, is_uniform };
        // SAFETY: the rows are readable up to the padded depth, and `raw` has a row of the panel for each.
        unsafe {
            session.multiply(&Job {
                terms: Terms::UnsignedBytes,
                rows: count,
                words: packed.padded_depth / 4,
                width,
                left: rows.ptr,
                left_stride: rows.stride,
                right: quads.cast(),
                sums: raw.ptr().cast(),
                upcoming: (quads.cast::<u8>().wrapping_add(bytes), bytes),
            });
            let start = first_sums::<L, N>(panel, zero);
            for row in 0..count {
                let mut sums = start;
                for (j, sum) in sums.iter_mut().enumerate() {
                    *sum = sum.add(L::load(raw.ptr().add(row * width + j * lanes)));
                }
                place.store(rows, row, panel, [sums]);
            }
        }
    }
}

/// # Safety
/// As for [`multiply`], and `N` vectors must be a panel.
#[inline(always)]
unsafe fn panels<L: Lanes, const M: usize, const N: usize>(
    rows: &Rows,
    packed: &Packed,
    matrix: usize,
    cols: Range<usize>,
    target: &Target,
    floats: bool,
) {
    let (count, depth) = (rows.negated_zeros.len(), packed.depth.next_multiple_of(DEPTH_STEP));
    let common_zero = rows.common_zero();
    let (zero, is_uniform) = (L::BIAS + common_zero.unwrap_or(0), common_zero.is_some());
    // The tiles fetch the next panel between them, as far as a line at each step goes.
    let pace = (DEPTH_STEP * L::Float::PANEL).div_ceil((count / M).max(1)).min(LINE_BYTES);
    for col in cols.clone().step_by(L::Float::PANEL) {
        let (panel, quads) = packed.panel(matrix, col);
        let place = Place { col, cols: cols.end - col, target: target.at(0, col - cols.start), floats, is_uniform };
        let mut ahead = (quads.cast::<u8>().wrapping_add(packed.padded_depth * L::Float::PANEL), pace);
        // SAFETY: a panel has a sum for each of its `N` vectors of columns, and each tile ends within the `count` rows.
        unsafe {
            let start = first_sums::<L, N>(panel, zero);
            for row in (0..count - count % M).step_by(M) {
                place.store(rows, row, panel, sums::<L, M, N>(rows, row, panel, quads, depth, start, &mut ahead));
            }
            for row in count - count % M..count {
                place.store(rows, row, panel, sums::<L, 1, N>(rows, row, panel, quads, depth, start, &mut ahead));
            }
        }
    }
}

/// # Safety
/// The rows must be valid, and have `M` from `row` on. `panel` and `quads` must be those of one panel of `N` vectors,
/// and `depth` the weights' padded depth.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
unsafe fn sums<L: Lanes, const M: usize, const N: usize>(
    rows: &Rows,
    row: usize,
    panel: &Panel,
    quads: *const i32,
    depth: usize,
    start: [L; N],
    (ahead, pace): &mut (*const u8, usize),
) -> [[L; N]; M] {
    let (zero, lanes) = (L::splat(0), L::Float::LANES);
    let mut sums = [start; M];
    let first = rows.ptr.wrapping_offset(row as isize * rows.stride);
    // SAFETY: rows are readable up to `depth`, which is what the panel holds, and spills lie within that.
    unsafe {
        macro_rules! bytes {
            ($i:expr, $at:expr) => {
                L::splat(first.offset($i as isize * rows.stride).add($at).cast::<i32>().read_unaligned()).biased()
            };
        }
        macro_rules! quad {
            ($from:expr) => {{
                let mut weights = [zero; N];
                for j in 0..N {
                    weights[j] = L::load($from.add(j * lanes));
                }
                weights
            }};
        }
        macro_rules! single {
            ($at:expr, $from:expr) => {
                let weights = quad!($from);
                for i in 0..M {
                    let a = bytes!(i, $at);
                    for j in 0..N {
                        sums[i][j] = if L::NARROW {
                            sums[i][j].add(zero.dot(a, weights[j]).widen())
                        } else {
                            sums[i][j].dot(a, weights[j])
                        };
                    }
                }
            };
        }
        if L::NARROW && panel.summing == Summing::Widened {
            for step in 0..depth / 4 {
                prefetch(*ahead);
                *ahead = ahead.wrapping_add(*pace / 2);
                let mut weights = [[zero; 2]; N];
                for j in 0..N {
                    weights[j] = L::load(quads.add((step * N + j) * lanes)).signed_halves();
                }
                for i in 0..M {
                    let a = bytes!(i, step * 4).unsigned_halves();
                    for half in 0..2 {
                        for j in 0..N {
                            sums[i][j] = sums[i][j].add(a[half].wide_dot(weights[j][half]));
                        }
                    }
                }
            }
        } else if L::NARROW && panel.summing == Summing::Paired {
            for step in 0..depth / 8 {
                prefetch(*ahead);
                *ahead = ahead.wrapping_add(*pace);
                let (low, high) =
                    (quad!(quads.add(2 * step * N * lanes)), quad!(quads.add((2 * step + 1) * N * lanes)));
                for i in 0..M {
                    let (mut partial, a) = ([zero; N], bytes!(i, step * 8));
                    for j in 0..N {
                        partial[j] = zero.dot(a, low[j]);
                    }
                    let a = bytes!(i, step * 8 + 4);
                    for j in 0..N {
                        sums[i][j] = sums[i][j].add(partial[j].dot(a, high[j]).widen());
                    }
                }
            }
        } else {
            for step in 0..depth / 8 {
                prefetch(*ahead);
                *ahead = ahead.wrapping_add(*pace);
                single!(step * 8, quads.add(2 * step * N * lanes));
                single!(step * 8 + 4, quads.add((2 * step + 1) * N * lanes));
            }
        }
        if L::NARROW {
            for (index, &at) in panel.spill_rows.iter().enumerate() {
                single!(at as usize, panel.spills.as_ptr().cast::<i32>().add(index * N * lanes));
            }
        }
    }
    sums
}

/// Where one panel's results go.
struct Place {
    col: usize,
    /// The columns from `col` on that exist.
    cols: usize,
    target: Target,
    floats: bool,
    /// Whether the rows have one zero point, which the sums then start from.
    is_uniform: bool,
}

impl Place {
    /// # Safety
    /// The rows must be valid, and have `M` from `row` on. `panel` must be this place's, of `N` vectors. The target
    /// must be valid for those rows by `cols`, and its results have room for the whole panel.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
    unsafe fn store<L: Lanes, const M: usize, const N: usize>(
        &self,
        rows: &Rows,
        row: usize,
        panel: &Panel,
        mut sums: [[L; N]; M],
    ) {
        let lanes = L::Float::LANES;
        // SAFETY: the tile lies within the rows and the panel, and the float stores stop at the last column.
        unsafe {
            if !self.is_uniform {
                let zeros = &rows.negated_zeros[row..row + M];
                for j in 0..N {
                    let column_sums = L::load(panel.sums.as_ptr().add(j * lanes));
                    for i in 0..M {
                        sums[i][j] = sums[i][j].add(column_sums.mul(L::splat(zeros[i])));
                    }
                }
            }
            if let Some((row_sums, column_zeros)) = rows.cross {
                for j in 0..N {
                    let column_zeros = L::load(column_zeros.wrapping_add(self.col + j * lanes));
                    for i in 0..M {
                        sums[i][j] = sums[i][j].add(column_zeros.mul(L::splat(*row_sums.as_ptr().add(row + i))));
                    }
                }
            }
            if !self.floats {
                for i in 0..M {
                    for j in 0..N {
                        sums[i][j].store(self.target.ptr.add((row + i) * self.target.stride + j * lanes).cast());
                    }
                }
                return;
            }
            let mut floats = [[L::Float::zero(); N]; M];
            for i in 0..M {
                for j in 0..N {
                    floats[i][j] = sums[i][j].to_floats();
                }
            }
            super::super::tiles::store_floats(&self.target, row, self.cols, floats);
        }
    }
}
