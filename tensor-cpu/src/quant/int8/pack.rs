//! Signed 8-bit weights, packed so that their products with any unsigned bytes are exact on every processor.
//!
//! A panel is a run of *quads*: four consecutive rows, with the four bytes of each column together. Without VNNI, x86
//! sums byte products in 16 bits, which 255 times a sum of weights overflows once that sum passes 128. Such sums are
//! usually rare, so the weights that would cause one move out to *spills*: extra quads that are multiplied on their own.

use super::super::lanes::Unit;
use crate::runtime::{Machine, Shared, Storage, saved};
use crate::simd::dispatch;

/// 255 times this is the most that fits an `i16`.
const MAX_SUM: i16 = 128;

/// Rows are padded to a multiple of two quads.
pub(super) const DEPTH_STEP: usize = 8;
/// Roughly what it costs to pack a weight: one pass to interleave it, and one to sum and check it.
const CYCLES_PER_WEIGHT: usize = 2;

/// Weights as the caller holds them: `matrices` of `segments * len` rows by `cols`.
///
/// They are *valid* if each row and column of each segment leads through the strides to a byte of one buffer.
pub(super) struct Source<'a> {
    pub ptr: *const u8,
    /// Whether they are `u8`, which are packed less 128.
    pub unsigned: bool,
    pub matrices: usize,
    pub segments: usize,
    pub len: usize,
    pub cols: usize,
    pub row_stride: isize,
    pub col_stride: isize,
    /// Where a segment of a matrix starts.
    pub offset: &'a (dyn Fn(usize, usize) -> isize + Sync),
}

// SAFETY: the weights are only read.
unsafe impl Sync for Source<'_> {}

/// How a panel's products are summed where partial sums are narrow.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Summing {
    /// Two quads at a time in 16 bits.
    #[default]
    Paired,
    /// One quad at a time in 16 bits.
    Single,
    /// With both operands widened to 16 bits first, which takes twice the multiplications and needs no spills.
    Widened,
}
saved!(enum Summing { 0: Paired, 1: Single, 2: Widened });

#[derive(Default)]
pub(super) struct Panel {
    pub summing: Summing,
    /// The first row of each spill.
    pub spill_rows: Vec<u32>,
    pub spills: Vec<i8>,
    /// The sum of each column.
    pub sums: Vec<i32>,
}
saved!(struct Panel { summing, spill_rows, spills, sums });

pub(crate) struct Packed {
    memory: Storage,
    panels: Vec<Panel>,
    width: usize,
    panels_per_matrix: usize,
    /// The rows, without padding.
    pub(super) depth: usize,
    /// The rows with their padding of zeros, a multiple of [`DEPTH_STEP`].
    pub(super) padded_depth: usize,
}
saved!(struct Packed { memory, panels, width, panels_per_matrix, depth, padded_depth });

impl Packed {
    /// # Safety
    /// The source must be [valid](Source).
    pub(super) unsafe fn new(machine: &Machine, unit: Unit, source: &Source, keep: bool) -> tensor_core::Result<Self> {
        let (width, depth) = (unit.panel, source.segments * source.len);
        let padded_depth = 4 * unit.units.padded(depth.next_multiple_of(DEPTH_STEP) / 4);
        let (size, panels_per_matrix) = (padded_depth * width, source.cols.div_ceil(width));
        let count = source.matrices * panels_per_matrix;
        let memory = Storage::new::<i8>(machine, count.saturating_mul(size), keep)?;
        let mut panels: Vec<Panel> = (0..count).map(|_| Panel::default()).collect();
        let shared = Shared::new((memory.ptr::<i8>(), panels.as_mut_ptr()));
        machine.parallel_for(count, count * size * CYCLES_PER_WEIGHT, &|index| {
            // SAFETY: each task has a panel of its own, and reads within the source.
            unsafe {
                let (bytes, panel) = (shared.get().0.add(index * size), &mut *shared.get().1.add(index));
                bytes.write_bytes(0, size);
                let (matrix, first) = (index / panels_per_matrix, index % panels_per_matrix * width);
                *panel = dispatch!(machine.isa, V => {
                    interleave(source, matrix, first, width, std::slice::from_raw_parts_mut(bytes.cast(), size / 4));
                    prepare(std::slice::from_raw_parts_mut(bytes, size), width, unit.narrow)
                });
            }
        });
        Ok(Self { memory, panels, width, panels_per_matrix, depth, padded_depth })
    }

    /// The panel of a matrix that starts at column `col`, and its quads.
    #[inline(always)]
    pub(super) fn panel(&self, matrix: usize, col: usize) -> (&Panel, *const i32) {
        let index = matrix * self.panels_per_matrix + col / self.width;
        let size = self.padded_depth * self.width;
        (&self.panels[index], self.memory.ptr::<i8>().wrapping_add(index * size).cast())
    }
}

/// Fills a zeroed panel, as a little-endian word for each column of each quad, from the columns that start at `first`.
///
/// # Safety
/// The source must be valid, and have this matrix and column `first`.
#[inline(always)]
unsafe fn interleave(source: &Source, matrix: usize, first: usize, width: usize, panel: &mut [u32]) {
    let (flip, cols) = (if source.unsigned { 0x80 } else { 0 }, width.min(source.cols - first));
    let segment = |index| {
        let start = (source.offset)(matrix, index) + first as isize * source.col_stride;
        (0..source.len as isize).map(move |at| start + at * source.row_stride)
    };
    let rows: Vec<isize> = (0..source.segments).flat_map(segment).collect();
    let (Some(&low), Some(&high)) = (rows.iter().min(), rows.iter().max()) else { return };
    let span = high.abs_diff(low) + 1;
    // A filter keeps each column together, so its bytes are first brought side by side, four at a time.
    let words = (source.col_stride != 1 && span <= rows.len()).then(|| {
        // SAFETY: `low` and `high` are offsets of the source, so each column has the bytes between them.
        unsafe { transposed_words(source.ptr.offset(low), source.col_stride, span, cols) }
    });
    if let Some(words) = &words
        && source.segments == 1
        && source.row_stride == 1
        && source.len.is_multiple_of(4)
    {
        for (line, words) in panel.chunks_exact_mut(width).zip(words.chunks_exact(cols)) {
            line.iter_mut().zip(words).for_each(|(quad, word)| *quad = word ^ u32::from_le_bytes([flip; 4]));
        }
        return;
    }
    for (row, &offset) in rows.iter().enumerate() {
        let line = &mut panel[row / 4 * width..][..cols];
        let placed = |byte: u8| u32::from(byte ^ flip) << (row % 4 * 8);
        if let Some(words) = &words {
            let at = offset.abs_diff(low);
            for (quad, word) in line.iter_mut().zip(&words[at / 4 * cols..]) {
                *quad |= placed((word >> (at % 4 * 8)) as u8);
            }
        } else if source.col_stride == 1 {
            // SAFETY: the row has these columns.
            let bytes = unsafe { std::slice::from_raw_parts(source.ptr.offset(offset), cols) };
            line.iter_mut().zip(bytes).for_each(|(quad, &byte)| *quad |= placed(byte));
        } else {
            for (col, quad) in line.iter_mut().enumerate() {
                // SAFETY: the row and the column exist.
                *quad |= placed(unsafe { *source.ptr.offset(offset + col as isize * source.col_stride) });
            }
        }
    }
}

/// The first word of each of `cols` runs of `len` bytes, then the second of each, and so on.
///
/// # Safety
/// There must be `cols` runs of `len` bytes, `stride` apart from `first`.
#[inline(always)]
unsafe fn transposed_words(first: *const u8, stride: isize, len: usize, cols: usize) -> Vec<u32> {
    /// A cache line of one run is read at a time, as the runs may all fall in one set of the cache.
    const BLOCK: usize = 64;
    let mut words = vec![0; len.div_ceil(4) * cols];
    for (index, block) in words.chunks_mut(BLOCK / 4 * cols).enumerate() {
        for col in 0..cols {
            // SAFETY: `col` is below `cols`, so this is one of the runs.
            let run = unsafe { std::slice::from_raw_parts(first.offset(col as isize * stride), len) };
            let (whole, rest) = run[index * BLOCK..len.min((index + 1) * BLOCK)].as_chunks();
            for (at, &bytes) in whole.iter().enumerate() {
                block[at * cols + col] = u32::from_le_bytes(bytes);
            }
            if !rest.is_empty() {
                block[whole.len() * cols + col] = rest.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
            }
        }
    }
    words
}

/// Whether, in each pair of bytes of `quads` taken together, the weights of each sign sum to no more than the limit.
#[inline(always)]
fn is_safe<const N: usize>(quads: [&[i8]; N]) -> bool {
    /// The pairs in a quad of the narrowest panel. A fixed count is what lets the compiler vectorise this.
    const PAIRS: usize = 16;
    let mut spare = [0; PAIRS];
    for at in (0..quads[0].len()).step_by(2 * PAIRS) {
        let (mut above, mut below) = ([0i16; PAIRS], [0i16; PAIRS]);
        for quad in quads {
            for (pair, bytes) in quad[at..at + 2 * PAIRS].as_chunks::<2>().0.iter().enumerate() {
                let both = i16::from_le_bytes(bytes.map(|weight| weight as u8));
                let (low, high) = (both << 8 >> 8, both >> 8);
                above[pair] += low.max(0) + high.max(0);
                below[pair] += low.min(0) + high.min(0);
            }
        }
        (0..PAIRS).for_each(|pair| spare[pair] |= (MAX_SUM - above[pair]) | (MAX_SUM + below[pair]));
    }
    spare.into_iter().fold(0, |all, spare| all | spare) >= 0
}

#[inline(always)]
fn prepare(bytes: &mut [i8], width: usize, narrow: bool) -> Panel {
    let quad = 4 * width;
    let mut panel = Panel { sums: vec![0; width], ..Panel::default() };
    for weights in bytes.chunks_exact(quad) {
        for (sum, column) in panel.sums.iter_mut().zip(weights.as_chunks::<4>().0) {
            let all = i32::from_le_bytes(column.map(|weight| weight as u8));
            *sum = sum.wrapping_add((all << 24 >> 24) + (all << 16 >> 24) + (all << 8 >> 24) + (all >> 24));
        }
    }
    if !narrow {
        return panel;
    }
    let mut crowded = Vec::new();
    for (index, both) in bytes.chunks_exact(2 * quad).enumerate() {
        if !is_safe([&both[..quad], &both[quad..]]) {
            crowded.push(index);
        }
    }
    // Pairing saves a quarter of the multiplications, and a spill costs half of what an unpaired couple does.
    if crowded.len() * 3 > bytes.len() / (2 * quad) {
        // Widening costs about what a spill for every other quad does.
        let unsafe_quads = bytes.chunks_exact(quad).filter(|weights| !is_safe([weights])).count();
        if unsafe_quads * 2 > bytes.len() / quad {
            return Panel { summing: Summing::Widened, ..panel };
        }
        panel.summing = Summing::Single;
    }
    for index in crowded {
        let (first, second) = bytes[index * 2 * quad..][..2 * quad].split_at_mut(quad);
        if panel.summing == Summing::Paired {
            panel.spill(index * 8 + 4, second, |_| true);
        }
        for (row, weights) in [(index * 8, first), (index * 8 + 4, second)] {
            if !is_safe([weights]) {
                panel.spill(row, weights, |byte| byte % 2 == 1);
            }
        }
    }
    panel
}

impl Panel {
    /// Moves the bytes of a quad that `is_moved` picks to spills.
    fn spill(&mut self, row: usize, quad: &mut [i8], is_moved: fn(usize) -> bool) {
        let take = |(byte, weight): (usize, &mut i8)| if is_moved(byte) { std::mem::take(weight) } else { 0 };
        let mut moved: Vec<i8> = quad.iter_mut().enumerate().map(take).collect();
        if !is_safe([&moved]) {
            // One weight alone is always within the limit.
            self.spill(row, &mut moved, |byte| byte % 2 == 1);
        }
        self.spill_rows.push(row as u32);
        self.spills.extend(moved);
    }
}
