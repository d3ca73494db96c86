//! Products whose operands are rounded to `bf16` and held as [pairs](crate::units::pairs), with sums in `f32`.
//!
//! A packed panel has a row of pairs for each two rows of the right operand. The left operand is rounded a block of rows at a
//! time. Both are then matrices of words, which a [`Strip`] or a matrix unit multiplies.

use super::{Panels, Place, Product, Right, Rows, Strip, TILE_ROWS, block, locate_rows, thin};
use crate::product::{Block, Blocking, MicroKernel, Region, Sink, Size, Target};
use crate::runtime::{Machine, Scratch};
use crate::simd::{Isa, LINE, MAX_LANES, Vector, dispatch};
use crate::units::{Job, MAX_STEP, PairDot, Pairs, Session, Terms, Units, pairs};

/// Up to this many rows wait for memory, and stay on vectors. They then have the bits that each would have alone.
const FEW_ROWS: usize = 8;
/// The rows of two of AMX's tiles.
const MATRIX_ROWS: usize = 32;
/// The words of the left operand in a matrix unit's block, which takes whole rows: 1 MiB, half of L2 beside AMX.
const MATRIX_BLOCK: usize = 256 << 10;
/// A convolution's taps of this many elements stay segments of their own, so that a strip can skip those that are padding.
const MIN_SEGMENT: usize = if cfg!(test) { 12 } else { 128 };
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

    /// Writes the [`words`](Pairing::words) of a panel of `depth` rows of `width`.
    ///
    /// # Safety
    /// `width` must be whole vectors, and `to` have room for the words. The two may overlap only if `to` is `from`.
    pub unsafe fn pair_panel(self, from: *const f32, [depth, width]: [usize; 2], to: *mut f32) {
        // SAFETY: a row of pairs is written after its two rows were read, and lies no later than the first of them.
        unsafe {
            self.pair_rows(from, width, [depth, width], to);
            to.add(depth.div_ceil(2) * width).write_bytes(0, (self.words(depth) - depth.div_ceil(2)) * width);
        }
    }

    /// As [`Pairing::pair_panel`], for rows that are `pitch` apart, and with no padding but a last row's zero fellow.
    ///
    /// # Safety
    /// As for [`Pairing::pair_panel`]. The two may overlap only if `pitch` is `width`.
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
    pitch: usize,
}

impl PairedRows {
    /// Room for `capacity` rows of up to `depth` elements.
    pub fn new(pairing: Pairing, capacity: usize, depth: usize) -> Self {
        // A last store may pass a row's end by a vector. An odd number of lines keeps rows out of one another's sets.
        let words = pairing.words(depth).next_multiple_of(MAX_STEP);
        let pitch = ((words + MAX_LANES).div_ceil(LINE) | 1) * LINE;
        let (memory, table) = (Scratch::new(capacity * pitch), Scratch::new(capacity));
        // SAFETY: the table has room for a pointer to each row.
        unsafe { locate_rows(memory.ptr(), pitch as isize, 0..capacity, table.ptr()) };
        Self { pairing, memory, table, pitch }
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

    /// The words that hold the first `depth` elements of the first `count` rows.
    pub fn rows(&self, count: usize, depth: usize) -> Rows {
        Rows::new(self.table.ptr(), count, 1, self.pairing.words(depth))
    }

    /// The words of the `rows` that this was filled with. If it pays, their table is rewritten to give them in segments.
    ///
    /// # Safety
    /// The rows must be valid, with no offset, and their table must be `table`.
    unsafe fn in_segments(&self, rows: &Rows, table: *mut *const f32) -> Rows {
        let Rows { count, segments, len, zeros, .. } = *rows;
        if segments == 1 || len < MIN_SEGMENT || len % 2 == 1 || self.pairing.units.matrix.is_some() {
            return self.rows(count, rows.depth());
        }
        for segment in 0..segments {
            for row in 0..count {
                // SAFETY: the table has this entry. Zeros are zeros as pairs too, so padding keeps its own.
                unsafe {
                    let entry = table.add(segment * rows.table_stride + row);
                    if *entry != zeros {
                        *entry = self.memory.ptr().add(row * self.pitch + segment * len / 2);
                    }
                }
            }
        }
        Rows { len: len / 2, ..*rows }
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
    /// The strip must be valid. Its rows must be the first [`PairedRows::rows`] of `left`, within the capacity.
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
                left: left.memory.ptr().cast(),
                left_stride: 4 * left.pitch as isize,
                right: strip.panel.cast(),
                sums: self.sums.ptr().cast(),
                upcoming: (strip.upcoming.0.cast(), 4 * strip.upcoming.1),
            });
            dispatch!(isa, V => finish::<V>(self.sums.ptr(), rows.count, *cols, target, strip.accumulates))
        }
    }

    /// `target = rows * right[.., ..cols]`, for some `rows` of `left`.
    ///
    /// # Safety
    /// As for [`multiply_block`](super::multiply_block), in words. With a matrix unit, also as for [`Multiplier::run`].
    pub unsafe fn multiply(&self, left: &PairedRows, rows: &Rows, right: Panels, cols: usize, target: &Target) {
        let Pairing { isa, dot, .. } = self.pairing;
        if self.session.is_none() {
            // SAFETY: words travel as `f32`. A single row takes whole panels from the front, and the passes take the rest.
            return pairs::dispatch!(dot, V, P => unsafe {
                let done = if rows.count == 1 { thin::stream::<V, P, f32>(rows, right, 0..cols, target) } else { 0 };
                block::passes::<V, P>(rows, Right::Packed(right), done..cols, target)
            });
        }
        for col in (0..cols).step_by(isa.panel()) {
            let own = isa.panel().min(cols - col);
            let width = own.next_multiple_of(isa.lanes());
            let upcoming = right.upcoming(isa.panel(), &(0..cols), col + width, 0..right.depth, true);
            let (panel, target) = (right.row(col, width, 0).cast(), target.at(0, col));
            // SAFETY: the strip is one of the panels.
            unsafe { self.run(left, &Strip { rows: *rows, panel, cols: own, target, accumulates: false, upcoming }) };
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
        let words = self.pairing.words(segments * len);
        let (row_unit, block_rows) = match units.matrix {
            Some(_) if rows > FEW_ROWS => (MATRIX_ROWS, Product::block_rows(words).min(MATRIX_BLOCK / words).max(1)),
            _ => (if rows > super::FEW_ROWS { TILE_ROWS } else { 1 }, Product::block_rows(words)),
        };
        Blocking {
            row_unit,
            max_rows: block_rows.next_multiple_of(row_unit),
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
        let floats =
            Rows { zeros: product.zeros.get(), ..Rows::new(table.ptr(), count, product.segments, product.len) };
        // SAFETY: the product has filled the table of valid rows.
        let words = unsafe {
            left.fill(&floats);
            left.in_segments(&floats, table.ptr())
        };

        let (multiplier, Place { row, step, col }) = (pairing.multiplier(count, product.rows), (product.place)(matrix));
        let unit = self.blocking().col_unit;
        let region_cols = (super::REGION / count / unit).max(1) * unit;
        for first in cols.clone().step_by(region_cols) {
            let own = region_cols.min(cols.end - first);
            let region =
                Region { row: row + rows.start * step, rows: count, step, cols: col + first..col + first + own };
            // SAFETY: the target starts at the region's corner, and regions are cut at whole panels.
            sink.fill(region, |target| unsafe {
                multiplier.multiply(&left, &words, right.starting_at(first), own, target)
            });
        }
    }
}
