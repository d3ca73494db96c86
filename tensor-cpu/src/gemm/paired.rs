//! Products whose operands are rounded to `bf16` and held as [pairs](crate::units::pairs), with sums in `f32`.
//!
//! A packed panel has a row of pairs for each two rows of the right operand. The left operand is rounded a block of rows at a
//! time. Both are then matrices of words, which a [`Strip`] or a matrix unit multiplies.

use std::ops::Range;

use super::{Panels, Place, Product, Right, Rows, Strip, TILE_ROWS, locate_rows, thin};
use crate::product::{Block, Blocking, MicroKernel, Region, Sink, Size, Target};
use crate::runtime::{Machine, Scratch, part};
use crate::simd::{Isa, LINE, MAX_LANES, Vector, dispatch};
use crate::units::{Job, PairDot, Pairs, Session, Terms, Units, pairs};

/// Up to this many rows wait for memory, and stay on vectors. They then have the bits that each would have alone.
const FEW_ROWS: usize = 8;
/// The rows of two of AMX's tiles.
const MATRIX_ROWS: usize = 32;
/// The words of a row in one pass over the results, so that a panel's part is 128 KiB at most.
const PASS_WORDS: usize = if cfg!(test) { 144 } else { 512 };
/// Long rows are cut into passes at multiples of a matrix unit's longest step.
const PASS_UNIT: usize = 16;
/// With a shorter inner dimension or fewer columns, rounding the left operand costs what the product saves.
pub(crate) const MIN_SIDE: usize = 32;

/// How one product is computed in pairs.
#[derive(Clone, Copy)]
pub(crate) struct Pairing {
    isa: Isa,
    units: Units,
    dot: PairDot,
}

impl Pairing {
    /// `None` unless the machine is to compute in `bf16`, and can.
    #[inline]
    pub fn of(machine: &Machine) -> Option<Self> {
        let dot = machine.units.pair_dot.filter(|_| machine.is_bf16)?;
        Some(Self { isa: machine.isa, units: machine.units, dot })
    }

    /// The words, padding included, that hold an inner dimension of `depth`. From a depth of 2 on, they are no more.
    pub fn words(self, depth: usize) -> usize {
        self.units.padded(depth.div_ceil(2))
    }

    /// Writes the [`words`](Pairing::words) of a panel of `depth` rows of `width`, which start `pitch` apart at `from`.
    ///
    /// # Safety
    /// `width` must be whole vectors, and `to` have room for the words. The two may overlap only if `to` is `from` and
    /// `pitch` is `width`.
    pub unsafe fn pair_panel(self, from: *const f32, pitch: usize, [depth, width]: [usize; 2], to: *mut f32) {
        // SAFETY: a row of pairs is written after its two rows were read, and lies no later than the first of them.
        unsafe {
            self.pair_rows(from, pitch, [depth, width], to);
            to.add(depth.div_ceil(2) * width).write_bytes(0, (self.words(depth) - depth.div_ceil(2)) * width);
        }
    }

    /// As [`Pairing::pair_panel`], with no padding but a last row's zero fellow.
    ///
    /// # Safety
    /// As for [`Pairing::pair_panel`].
    pub(super) unsafe fn pair_rows(self, from: *const f32, pitch: usize, [depth, width]: [usize; 2], to: *mut f32) {
        // SAFETY: the loops stay within `depth` rows of `width`.
        pairs::dispatch!(self.dot, V, P => unsafe {
            for row in (0..depth).step_by(2) {
                let (from, to) = (from.add(row * pitch), to.add(row / 2 * width));
                for col in (0..width).step_by(V::LANES) {
                    let high = if row + 1 < depth { V::load(from.add(pitch + col)) } else { V::zero() };
                    P::join(V::load(from.add(col)), high).store(to.add(col));
                }
            }
        })
    }

    /// The means for one thread to multiply up to `capacity` rows at a time, of a product that has `all_rows`.
    pub fn multiplier(self, capacity: usize, all_rows: usize) -> Multiplier {
        let matrix = self.units.matrix.filter(|_| all_rows > FEW_ROWS);
        let sums = Scratch::new(if matrix.is_some() { capacity * self.isa.panel() } else { 0 });
        Multiplier { pairing: self, session: matrix.map(Session::new), sums }
    }
}

/// Rows of a left operand, as evenly spaced words.
pub(crate) struct PairedRows {
    pairing: Pairing,
    memory: Scratch,
    table: Scratch<*const f32>,
    capacity: usize,
    pitch: usize,
}

impl PairedRows {
    /// Room for `capacity` rows of up to `depth` elements.
    pub fn new(pairing: Pairing, capacity: usize, depth: usize) -> Self {
        // A last store may pass a row's end by a vector. An odd number of lines keeps rows out of one another's sets.
        let words = pairing.words(depth).next_multiple_of(PASS_UNIT);
        let pitch = ((words + MAX_LANES).div_ceil(LINE) | 1) * LINE;
        let (memory, table) = (Scratch::new(capacity * pitch), Scratch::new(capacity));
        // SAFETY: the table has room for a pointer to each row.
        unsafe { locate_rows(memory.ptr(), pitch as isize, 0..capacity, table.ptr()) };
        Self { pairing, memory, table, capacity, pitch }
    }

    /// Rounds `rows` into this, each with its segments end to end, and pads them with zeros.
    ///
    /// # Safety
    /// The rows must be valid, and within the room.
    pub unsafe fn fill(&self, rows: &Rows) {
        let (Rows { segments, len, .. }, padded) = (*rows, 2 * self.pairing.words(rows.depth()));
        // SAFETY: loads stop at a segment's end. A store that passes it writes zeros, within the pitch, which the next
        // segment overwrites.
        pairs::dispatch!(self.pairing.dot, V, P => unsafe {
            let whole = len - len % (2 * V::LANES);
            for row in 0..rows.count {
                let start = self.memory.ptr().add(row * self.pitch).cast::<u16>();
                for segment in 0..segments {
                    let from = (*rows.table.add(segment * rows.table_stride + row)).add(rows.offset);
                    let put = |at: usize, pairs: V| start.add(segment * len + at).cast::<V>().write_unaligned(pairs);
                    for at in (0..whole).step_by(2 * V::LANES) {
                        put(at, P::narrow(V::load(from.add(at)), V::load(from.add(at + V::LANES))));
                    }
                    if whole < len {
                        let first = V::load_upto(from.add(whole), len - whole);
                        let second = match len - whole > V::LANES {
                            true => V::load_first(from.add(whole + V::LANES), len - whole - V::LANES),
                            false => V::zero(),
                        };
                        put(whole, P::narrow(first, second));
                    }
                }
                for at in (segments * len..padded).step_by(2 * V::LANES) {
                    start.add(at).cast::<V>().write_unaligned(V::zero());
                }
            }
        })
    }

    /// Some `words` of the first `count` rows.
    pub fn rows(&self, count: usize, words: Range<usize>) -> Rows {
        let all = Rows::new(self.table.ptr(), self.capacity, 1, words.len());
        Rows { count, offset: words.start, ..all }
    }
}

/// Multiplies [`PairedRows`] by panels of pairs, on one thread.
pub(crate) struct Multiplier {
    pairing: Pairing,
    session: Option<Session>,
    /// Where a matrix unit leaves its sums, which an epilogue then finds in cache.
    sums: Scratch,
}

impl Multiplier {
    /// As [`Strip::run`], for a strip of words.
    ///
    /// # Safety
    /// The strip must be valid. Its rows must be some of `left`, within the capacity, and its words be padded.
    pub unsafe fn run(&self, left: &PairedRows, strip: &Strip) {
        let Pairing { isa, dot, .. } = self.pairing;
        let Some(session) = &self.session else {
            // SAFETY: the strip is valid.
            return pairs::dispatch!(dot, V, P => unsafe { strip.run_with::<V, P>() });
        };
        let (Strip { rows, cols, target, .. }, width) = (strip, strip.cols.next_multiple_of(isa.lanes()));
        // SAFETY: the job is the strip's, and the sums have room for its rows of a panel.
        unsafe {
            session.multiply(&Job {
                terms: Terms::Pairs,
                rows: rows.count,
                words: rows.len,
                width,
                left: left.memory.ptr().add(rows.offset).cast(),
                left_stride: 4 * left.pitch as isize,
                right: strip.panel.cast(),
                sums: self.sums.ptr().cast(),
                upcoming: (strip.upcoming.0.cast(), 4 * strip.upcoming.1),
            });
            dispatch!(isa, V => finish::<V>(self.sums.ptr(), rows.count, *cols, target, strip.accumulates))
        }
    }

    /// `target[.., cols] = left * right[.., cols]`, for the first `count` rows.
    ///
    /// # Safety
    /// As for [`multiply_block`](super::multiply_block). `right` must hold as many words as `left` was filled with.
    pub unsafe fn multiply(
        &self,
        left: &PairedRows,
        count: usize,
        right: Panels,
        mut cols: Range<usize>,
        target: &Target,
    ) {
        let (Pairing { isa, dot, .. }, words) = (self.pairing, right.depth);
        let (lanes, panel) = (isa.lanes(), isa.panel());
        if count == 1 && self.session.is_none() {
            let (row, all) = (left.rows(1, 0..words), cols.clone());
            // SAFETY: words travel as `f32`.
            cols.start = pairs::dispatch!(dot, V, P => unsafe { thin::stream::<V, P, f32>(&row, right, all, target) });
        }
        let passes = words.div_ceil(PASS_WORDS).max(1);
        // Whole units of every pass are padded, and a shorter row is one pass.
        let cut = |pass| part(words.div_ceil(PASS_UNIT), passes, pass);
        for pass in 0..passes {
            let (first, end) = (cut(pass).start * PASS_UNIT, words.min(cut(pass).end * PASS_UNIT));
            let is_last = pass + 1 == passes;
            let target = if is_last { *target } else { Target::plain(target.ptr, target.stride) };
            for col in cols.clone().step_by(panel) {
                let own = panel.min(cols.end - col);
                let width = own.next_multiple_of(lanes);
                let upcoming = right.upcoming(panel, &cols, col + width, first..end, is_last);
                let (rows, panel) = (left.rows(count, first..end), right.row(col, width, first).cast());
                let strip =
                    Strip { rows, panel, cols: own, target: target.at(0, col), accumulates: pass > 0, upcoming };
                // SAFETY: the strip is one pass over one panel of `cols`.
                unsafe { self.run(left, &strip) };
            }
        }
    }
}

/// Finishes `rows` x `cols` raw sums, whose rows are whole vectors, into the target.
///
/// # Safety
/// The target must be valid at that size, and hold sums already if it `accumulates`.
#[inline(always)]
unsafe fn finish<V: Vector>(sums: *const f32, rows: usize, cols: usize, target: &Target, accumulates: bool) {
    /// The vectors in the widest panel. A whole row of them is finished at once.
    const WIDE: usize = 4;
    let width = cols.next_multiple_of(V::LANES);
    for row in 0..rows {
        // SAFETY: accesses to the target stop at `cols`.
        unsafe {
            let (from, earlier) = (sums.add(row * width), target.ptr.add(row * target.stride));
            macro_rules! sum {
                ($col:expr, $lanes:expr) => {
                    match accumulates {
                        true => V::load(from.add($col)) + V::load_upto(earlier.add($col), $lanes),
                        false => V::load(from.add($col)),
                    }
                };
            }
            if cols == WIDE * V::LANES {
                let mut vectors = [V::zero(); WIDE];
                for (j, vector) in vectors.iter_mut().enumerate() {
                    *vector = sum!(j * V::LANES, V::LANES);
                }
                target.store(row, 0, V::LANES, [vectors]);
                continue;
            }
            for col in (0..cols).step_by(V::LANES) {
                target.store(row, col, cols - col, [[sum!(col, cols - col)]]);
            }
        }
    }
}

/// A product whose right operand is packed in pairs, on its way to a sink.
pub(super) struct Multiplication<'a> {
    pub product: &'a Product<'a>,
    pub pairing: Pairing,
    pub sink: &'a Sink<'a>,
}

impl MicroKernel for Multiplication<'_> {
    fn size(&self) -> Size {
        let size = self.product.size(self.pairing.isa);
        Size { cycles: size.cycles / 2, ..size }
    }

    fn blocking(&self) -> Blocking {
        let (&Product { rows, segments, len, .. }, Pairing { isa, units, .. }) = (self.product, self.pairing);
        let row_unit = match units.matrix {
            Some(_) if rows > FEW_ROWS => MATRIX_ROWS,
            _ if rows > super::FEW_ROWS => TILE_ROWS,
            _ => 1,
        };
        Blocking {
            row_unit,
            max_rows: Product::block_rows((segments * len / 2).min(PASS_WORDS)).next_multiple_of(row_unit),
            col_unit: isa.panel() * if rows == 1 { thin::STREAMS } else { 1 },
            // Each block rounds its rows anew, so blocks are few and wide. `compute` finishes them a region at a time.
            max_results: usize::MAX,
            blocks_per_thread: 2,
        }
    }

    unsafe fn compute(&self, Block { matrix, rows, cols }: Block) {
        let Self { product, pairing, sink } = *self;
        let Right::Packed(right) = (product.right)(matrix) else { unreachable!("a batch is packed in one way") };
        let (count, table) = (rows.len(), Scratch::new(rows.len() * product.segments));
        let left = PairedRows::new(pairing, count, product.segments * product.len);
        (product.left)(matrix, rows.clone(), table.ptr());
        // SAFETY: `left` has filled the table of valid rows.
        unsafe { left.fill(&Rows::new(table.ptr(), count, product.segments, product.len)) };

        let (multiplier, Place { row, step, col }) = (pairing.multiplier(count, product.rows), (product.place)(matrix));
        let unit = self.blocking().col_unit;
        let region_cols = (super::REGION / count / unit).max(1) * unit;
        for first in cols.clone().step_by(region_cols) {
            let own = region_cols.min(cols.end - first);
            let region =
                Region { row: row + rows.start * step, rows: count, step, cols: col + first..col + first + own };
            // SAFETY: the target starts at the region's corner, and regions are cut at whole panels.
            sink.fill(region, |target| unsafe {
                multiplier.multiply(&left, count, right.starting_at(first), 0..own, target)
            });
        }
    }
}
