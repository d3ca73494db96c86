//! The register tiles of the block-quantised product. Codes are unpacked in registers, and a block's zero point is
//! applied through the sum of its activations.

use std::ops::Range;

use super::super::lanes::Lanes;
use super::super::tiles::store_floats;
use super::pack::Packed;
use super::sums::{float_sums, integer_sums, nibbles};
use crate::product::Target;
use crate::runtime::Scratch;
use crate::simd::{Vector, prefetch};
use crate::units::{Job, Session, Terms};

/// The rows of a tile: with two float and two partial sums for each, 16 registers hold no more.
pub(super) const TILE_ROWS: usize = 4;

/// With this many quantised rows, it pays to unpack the codes once for all their tiles.
const MANY_ROWS: usize = 16;
/// The codes that are unpacked at a time, a byte each. They stay in L1 beside the rows' totals.
const UNPACKED_BYTES: usize = if cfg!(test) { 1 << 10 } else { 12 << 10 };
/// Whether to keep the code small, at some cost in speed.
const IS_COMPACT: bool = cfg!(target_arch = "wasm32");

/// How far ahead, in bytes, a panel's first tile asks for weights, which then come from memory.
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
    /// For each block of each row, its scale if it is quantised, and then the negated sum of the values that it stands for.
    /// If all weights have one zero, the sum is times that.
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

/// As [`multiply`], with each block's sums from a matrix unit.
///
/// # Safety
/// As for [`multiply`], with some quantised rows, and blocks whose words are padded for the unit.
#[inline(always)]
pub(super) unsafe fn multiply_on_matrix<L: Lanes>(
    session: &Session,
    rows: &Rows,
    packed: &Packed,
    cols: Range<usize>,
    target: &Target,
) {
    /// The vectors in a panel of any instruction set that has a matrix unit.
    const N: usize = 4;
    assert!(!L::NARROW && L::Float::PANEL_VECTORS == N);
    let width = L::Float::PANEL;
    let (codes, raw) = (Scratch::new(packed.block / 4 * width), Scratch::new(rows.count * width));
    let totals = Scratch::new(rows.count * width);
    for col in cols.clone().step_by(width) {
        let target = target.at(0, col - cols.start);
        let tiles = Tiles { rows, packed, panel: packed.panel(col), target, cols: cols.end - col };
        // SAFETY: `col` starts a panel of the weights and of the target, and the buffers were sized for these.
        unsafe { tiles.on_matrix::<L, N>(session, codes.ptr(), raw.ptr(), totals.ptr()) };
    }
}

/// # Safety
/// As for [`multiply`], and `N` vectors must be a panel.
#[inline(always)]
unsafe fn panels<L: Lanes, const N: usize>(rows: &Rows, packed: &Packed, cols: Range<usize>, target: &Target) {
    let unpacks = rows.is_quantised && rows.count >= MANY_ROWS && !IS_COMPACT;
    let at_once = (UNPACKED_BYTES / (packed.block * L::Float::PANEL)).max(1);
    let buffers = unpacks.then(|| {
        (
            Scratch::<i32>::new(at_once * packed.block / 4 * L::Float::PANEL),
            Scratch::<f32>::new(rows.count * L::Float::PANEL),
        )
    });
    for col in cols.clone().step_by(L::Float::PANEL) {
        let tiles = Tiles {
            rows,
            packed,
            panel: packed.panel(col),
            target: target.at(0, col - cols.start),
            cols: cols.end - col,
        };
        let mut row = 0;
        // SAFETY: each tile ends within `rows.count`, `col` starts a panel of the weights and of the target, and the buffers
        // were sized for these.
        unsafe {
            if let Some((codes, totals)) = &buffers {
                row = rows.count - rows.count % TILE_ROWS;
                tiles.unpacking::<L, N>(row, at_once, codes.ptr(), totals.ptr());
            }
            while row < rows.count {
                row += match rows.count - row {
                    TILE_ROWS.. => tiles.direct::<L, TILE_ROWS, N>(row),
                    3 if !IS_COMPACT => tiles.direct::<L, 3, N>(row),
                    2 if !IS_COMPACT => tiles.direct::<L, 2, N>(row),
                    _ => tiles.direct::<L, 1, N>(row),
                };
            }
        }
    }
}

/// The tiles of one panel. They are *valid* if the rows are for the weights, `panel` is one of theirs and `N` vectors wide,
/// and the target is valid for the rows by the panel's first `cols`, with room for all of it.
///
/// Every way gives a result the same bits, so a row's do not depend on how many others there are.
struct Tiles<'a> {
    rows: &'a Rows,
    packed: &'a Packed,
    panel: *const i32,
    target: Target,
    cols: usize,
}

impl Tiles<'_> {
    /// The head of a block.
    #[inline(always)]
    fn block<L: Lanes>(&self, index: usize) -> *const i32 {
        self.panel.wrapping_add(index * (self.packed.head + self.packed.words() * L::Float::PANEL))
    }

    /// Asks for what lies as far ahead of a block.
    #[inline(always)]
    fn prefetch<L: Lanes>(&self, head: *const i32) {
        for line in 0..(self.packed.head + self.packed.words() * L::Float::PANEL).div_ceil(LINE_WORDS) {
            prefetch(head.wrapping_add(line * LINE_WORDS).wrapping_byte_add(PREFETCH));
        }
    }

    /// Computes `M` rows from `row` on, unpacking the codes in registers, and gives `M`.
    ///
    /// # Safety
    /// The tiles must be valid, and have those rows.
    #[inline(always)]
    unsafe fn direct<L: Lanes, const M: usize, const N: usize>(&self, row: usize) -> usize {
        let (Self { rows, packed, .. }, words) = (self, self.packed.words());
        let per_block = if rows.is_quantised { packed.block / 4 } else { packed.block };
        let stride = packed.blocks * per_block;
        // Each kind of sum has a loop of its own, which keeps the others' values out of its registers.
        macro_rules! summing {
            (|$values:ident, $codes:ident| $sums:expr) => {
                L::enter(
                    #[inline(always)]
                    || {
                        let mut totals = [[L::Float::zero(); N]; M];
                        // SAFETY: the panel and the rows hold `blocks` blocks.
                        unsafe {
                            for block in 0..packed.blocks {
                                let head = self.block::<L>(block);
                                if row == 0 {
                                    self.prefetch::<L>(head);
                                }
                                let ($values, $codes) =
                                    (rows.values.add(row * stride + block * per_block), head.add(packed.head));
                                self.add_block::<L, M, N>(row, block, $sums, &mut totals);
                            }
                            store_floats(&self.target, row, self.cols, totals);
                        }
                    },
                )
            };
        }
        match (rows.is_quantised, packed.bits) {
            (true, _) => summing!(|values, codes| integer_sums::<L, M, N, false>(values, stride, codes, words)),
            (false, 4) => summing!(|values, codes| float_sums::<L, M, N, 4>(values.cast(), stride, codes, words)),
            (false, _) => summing!(|values, codes| float_sums::<L, M, N, 8>(values.cast(), stride, codes, words)),
        }
        M
    }

    /// Computes the first `count` quantised rows, unpacking `at_once` blocks at a time for all of them.
    ///
    /// # Safety
    /// The tiles must be valid, and have those rows, which must be whole tiles. `codes` must have room for a byte for each
    /// code of so many blocks, and `totals` for a row of the panel for each row.
    #[inline(always)]
    unsafe fn unpacking<L: Lanes, const N: usize>(
        &self,
        count: usize,
        at_once: usize,
        codes: *mut i32,
        totals: *mut f32,
    ) {
        let (Self { rows, packed, .. }, words, width) = (self, self.packed.words(), L::Float::PANEL);
        let (per_block, stride) = (2 * words, 2 * words * packed.blocks);
        // SAFETY: the blocks are among the panel's, and a vector has the alignment of its elements in unaligned accesses.
        L::enter(
            #[inline(always)]
            || unsafe {
                totals.write_bytes(0, count * width);
                let tile = |row: usize| totals.add(row * width).cast::<[[L::Float; N]; TILE_ROWS]>();
                for first in (0..packed.blocks).step_by(at_once) {
                    let blocks = first..packed.blocks.min(first + at_once);
                    let unpacked = |block: usize| codes.add((block - first) * per_block * width);
                    for block in blocks.clone() {
                        self.prefetch::<L>(self.block::<L>(block));
                        for vector in 0..words * N {
                            let both = L::load(self.block::<L>(block).add(packed.head + vector * L::Float::LANES));
                            let ([even, odd], to) = (nibbles(both), unpacked(block).add(2 * vector * L::Float::LANES));
                            even.store(to);
                            odd.store(to.add(L::Float::LANES));
                        }
                    }
                    for row in (0..count).step_by(TILE_ROWS) {
                        let mut own = tile(row).read_unaligned();
                        for block in blocks.clone() {
                            let values = rows.values.add(row * stride + block * per_block);
                            let sums = integer_sums::<L, TILE_ROWS, N, true>(values, stride, unpacked(block), words);
                            self.add_block::<L, TILE_ROWS, N>(row, block, sums, &mut own);
                        }
                        tile(row).write_unaligned(own);
                    }
                }
                for row in (0..count).step_by(TILE_ROWS) {
                    store_floats(&self.target, row, self.cols, tile(row).read_unaligned());
                }
            },
        )
    }

    /// Computes all the rows on a matrix unit, a block at a time.
    ///
    /// # Safety
    /// The tiles must be valid, with quantised rows. `codes` must have room for a byte for each code of a block, and `raw`
    /// and `totals` for a row of the panel for each row.
    #[inline(always)]
    unsafe fn on_matrix<L: Lanes, const N: usize>(
        &self,
        session: &Session,
        codes: *mut i32,
        raw: *mut i32,
        totals: *mut f32,
    ) {
        let (Self { rows, packed, .. }, lanes, width) = (self, L::Float::LANES, L::Float::PANEL);
        let per_block = packed.block / 4;
        // SAFETY: the blocks are the panel's, and a vector has the alignment of its elements in unaligned accesses.
        unsafe {
            totals.write_bytes(0, rows.count * width);
            let total = |row: usize| totals.add(row * width).cast::<[[L::Float; N]; 1]>();
            for block in 0..packed.blocks {
                let head = self.block::<L>(block);
                self.prefetch::<L>(head);
                // A row of even codes and then one of odd codes, which is the order of the activations.
                for word in 0..packed.words() {
                    for col in (0..width).step_by(lanes) {
                        let [even, odd] = nibbles(L::load(head.add(packed.head + word * width + col)));
                        even.store(codes.add(2 * word * width + col));
                        odd.store(codes.add((2 * word + 1) * width + col));
                    }
                }
                session.multiply(&Job {
                    terms: Terms::SignedBytes,
                    rows: rows.count,
                    words: per_block,
                    width,
                    left: rows.values.add(block * per_block).cast(),
                    left_stride: (packed.blocks * packed.block) as isize,
                    right: codes.cast(),
                    sums: raw.cast(),
                    upcoming: (std::ptr::null(), 0),
                });
                for row in 0..rows.count {
                    let (mut sums, mut own) = ([L::Float::zero(); N], total(row).read_unaligned());
                    for (j, sum) in sums.iter_mut().enumerate() {
                        *sum = L::load(raw.add(row * width + j * lanes)).to_floats();
                    }
                    self.add_block::<L, 1, N>(row, block, [sums], &mut own);
                    total(row).write_unaligned(own);
                }
            }
            for row in 0..rows.count {
                store_floats(&self.target, row, self.cols, total(row).read_unaligned());
            }
        }
    }

    /// Takes the zeros off one block's sums of codes, and adds them to the totals at their scales.
    ///
    /// # Safety
    /// The tiles must be valid, and have this block and `M` rows from `row` on.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
    unsafe fn add_block<L: Lanes, const M: usize, const N: usize>(
        &self,
        row: usize,
        block: usize,
        sums: [[L::Float; N]; M],
        totals: &mut [[L::Float; N]; M],
    ) {
        let (Self { rows, packed, .. }, head, lanes) = (self, self.block::<L>(block), L::Float::LANES);
        // SAFETY: a block's head has a row of scales and, unless they are all one, a last row of zeros.
        unsafe {
            let mut scales = [L::Float::zero(); N];
            for j in 0..N {
                scales[j] = packed.scales::<L::Float>(head, j * lanes);
            }
            macro_rules! add {
                (|$negated_sum:ident, $j:ident| $offset:expr) => {
                    for i in 0..M {
                        let [scale, negated_sum] = *rows.summaries.add((row + i) * packed.blocks + block);
                        let (scale, $negated_sum) = (L::Float::splat(scale), L::Float::splat(negated_sum));
                        for $j in 0..N {
                            totals[i][$j] = sums[i][$j].mul_add(scale, $offset).mul_add(scales[$j], totals[i][$j]);
                        }
                    }
                };
            }
            match packed.zero {
                Some(_) => add!(|negated_sum, j| negated_sum),
                None => {
                    add!(|negated_sum, j| L::Float::load(head.add(packed.head - L::Float::PANEL + j * lanes).cast())
                        * negated_sum)
                }
            }
        }
    }
}
