//! Runs compiled steps over matrices, a cache-sized tile at a time.

use smallvec::SmallVec;

use super::compile::{Action, Code};
use super::loops::{Call, Span};
use crate::copy;
use crate::layout::by_size;
use crate::runtime::Scratch;
use crate::simd::{Isa, Strided};

/// The elements in a tile. At 4 KiB a value, the few that are live stay in L1, and a step's overhead is under a tenth.
pub(super) const TILE: usize = 1024;
/// The rows of a tile if some operand is contiguous down the columns: a cache line of `f32`.
const ACROSS_ROWS: usize = 16;

/// In rows of fewer elements than this, the loop's own work is a large share.
const SHORT_ROW: usize = 64;

/// The processor's own prefetchers follow rows with gaps of up to so many elements.
const NEAR_ROWS: usize = 64;

/// An operand of a program: a matrix whose strides count its own elements.
///
/// It is *valid* at a size if it would be as a [`Strided`] matrix of those elements.
pub(crate) type Operand = Strided<u8>;

#[inline(always)]
fn corner(operand: &Operand, size: usize, row: usize, col: usize) -> Operand {
    let offset = row as isize * operand.row_stride + col as isize * operand.col_stride;
    Strided { ptr: operand.ptr.wrapping_offset(offset * size as isize), ..*operand }
}

impl Code {
    /// Runs the program at each position of `rows` x `cols`, of which there must be some.
    ///
    /// # Safety
    /// There must be an [`Operand`] for each input and then the output, valid at that size and of the type compiled
    /// for. The output may overlap an input only by being the very same matrix, with the same element size.
    pub unsafe fn run(&self, isa: Isa, operands: &[Operand], rows: usize, cols: usize) {
        let (out, out_size) = (operands[operands.len() - 1], usize::from(self.sizes[operands.len() - 1]));
        // SAFETY: a plain copy has the output's type. Transposing every operand leaves each position with its own.
        unsafe {
            if let Some(from) = self.copied_operand() {
                copy::matrix(isa, out_size, operands[from], out, rows, cols);
            } else if out.row_stride == 1 && out.col_stride != 1 && rows >= ACROSS_ROWS / 2 {
                let turned: SmallVec<[Operand; 8]> = operands.iter().map(|operand| operand.transposed()).collect();
                self.run_tiles(isa, &turned, cols, rows);
            } else {
                self.run_tiles(isa, operands, rows, cols);
            }
        }
    }

    /// # Safety
    /// As for [`Code::run`].
    unsafe fn run_tiles(&self, isa: Isa, operands: &[Operand], rows: usize, cols: usize) {
        let (out, out_size) = (&operands[operands.len() - 1], usize::from(self.sizes[operands.len() - 1]));
        let across = rows > 1 && operands.iter().any(|operand| operand.row_stride == 1 && operand.col_stride.abs() > 1);
        let tile_cols = cols.min(if across { (TILE / rows.min(ACROSS_ROWS)) & !7 } else { TILE });
        let tile_rows = if rows == 1 { 1 } else { rows.min(TILE / tile_cols) };
        // Short rows would leave lanes idle, so a tile of them is brought together and taken as one row. For longer ones
        // that pays only if there is little to copy.
        let is_joined = |operand: &Operand| operand.col_stride != 1 || [0, cols as isize].contains(&operand.row_stride);
        let is_cheap = || cols < SHORT_ROW && rows >= 4 * tile_rows && operands.iter().all(is_joined);
        let is_flat = rows > 1 && (cols < super::MIN_ROW || is_cheap());
        // An odd number of cache lines, so that slots fall in different sets.
        let slot_bytes = ((tile_rows * tile_cols).div_ceil(8) | 1) * 64;
        let slots = Scratch::<u8>::new(self.slots * slot_bytes);
        let mut values: SmallVec<[Span; 16]> =
            SmallVec::from_elem(Span { ptr: slots.ptr(), stride: 0 }, self.steps.len());
        let values = &mut values[..];

        let (mut row, mut col) = (0, 0);
        while row < rows {
            let (height, width) = (tile_rows.min(rows - row), tile_cols.min(cols - col));
            let (tile, to) =
                (Tile { isa, row, col, height, width, rows, cols, is_flat }, corner(out, out_size, row, col));
            let direct = Span { ptr: to.ptr.cast_mut(), stride: to.row_stride * out_size as isize };
            let is_direct = self.result + 1 == self.steps.len() && tile.suits(&to);
            let (call_rows, call_cols) = if is_flat { (1, height * width) } else { (height, width) };
            // SAFETY: a slot holds a tile of the widest type, and the first tile is the largest.
            unsafe {
                for (index, step) in self.steps.iter().enumerate() {
                    let size = step.dtype.size();
                    let slot = Span { ptr: slots.ptr().add(step.slot * slot_bytes), stride: (width * size) as isize };
                    let to = if is_direct && index == self.result { direct } else { slot };
                    values[index] = match &step.action {
                        &Action::Constant(bits) => {
                            if (row, col) == (0, 0) {
                                by_size!(size, T => (0..call_cols).for_each(|col| slot.row::<T>(0).add(col).write(bits as T)));
                            }
                            Span { stride: 0, ..slot }
                        }
                        &Action::Load(operand) => tile.load(&operands[operand], size, slot),
                        Action::Apply(function, signature, from) => {
                            let from = from.map(|value| values[value]);
                            function(&Call { isa, rows: call_rows, cols: call_cols, from, to, signature });
                            to
                        }
                        Action::LookUp => {
                            self.table.iter().for_each(|table| tile.look_up(table, values[index - 1], to));
                            to
                        }
                    };
                }
                let result = values[self.result];
                if result.ptr != direct.ptr {
                    let row_stride = result.stride / out_size as isize;
                    copy::matrix(
                        isa,
                        out_size,
                        Strided { ptr: result.ptr, row_stride, col_stride: 1 },
                        to,
                        height,
                        width,
                    );
                }
            }
            (row, col) = if col + width < cols { (row, col + width) } else { (row + height, 0) };
        }
    }
}

/// `height` x `width` positions from `row` and `col` on, of `rows` x `cols`. Tiles are taken in row-major order.
struct Tile {
    isa: Isa,
    row: usize,
    col: usize,
    height: usize,
    width: usize,
    rows: usize,
    cols: usize,
    /// Whether each value's rows must follow one another with no gaps.
    is_flat: bool,
}

impl Tile {
    /// Whether loops can use an operand where it lies.
    #[inline(always)]
    fn suits(&self, operand: &Operand) -> bool {
        (operand.col_stride == 1 || self.cols == 1) && (!self.is_flat || operand.row_stride == self.cols as isize)
    }

    /// The tile's part of an operand, as contiguous rows: where it lies, or else in `slot`.
    ///
    /// # Safety
    /// The operand must be valid for elements of `size` bytes. The slot must have room for the tile, and hold what the
    /// last tile's call left there.
    #[inline(always)]
    unsafe fn load(&self, operand: &Operand, size: usize, slot: Span) -> Span {
        let &Self { isa, row, col, height, width, rows, cols, is_flat } = self;
        let from = corner(operand, size, row, col);
        if self.suits(&from) {
            let span = Span { ptr: from.ptr.cast_mut(), stride: from.row_stride * size as isize };
            if from.row_stride.unsigned_abs() > cols + NEAR_ROWS {
                span.prefetch(height..(2 * height).min(rows - row), width * size);
            }
            return span;
        }
        let is_one_row = from.row_stride == 0 || height == 1;
        let same_across = from.col_stride == 0 || width == cols;
        let is_there = is_one_row && same_across && (col > 0 || (row > 0 && from.row_stride == 0));
        if !is_there {
            let height = if is_one_row && !is_flat { 1 } else { height };
            // SAFETY: the tile lies within the operand, and fits the slot.
            unsafe { copy::matrix(isa, size, from, Strided::rows(slot.ptr, width), height, width) };
        }
        if is_one_row && !is_flat { Span { stride: 0, ..slot } } else { slot }
    }

    /// # Safety
    /// Both spans must have the tile's rows of bytes.
    unsafe fn look_up(&self, table: &[u8; 256], from: Span, to: Span) {
        /// The compiler unrolls a run of a length that it knows.
        const RUN: usize = 16;
        for row in 0..self.height {
            let (from, to) = (from.row::<u8>(row), to.row::<u8>(row));
            // SAFETY: each row has `width` bytes.
            unsafe {
                let whole = self.width - self.width % RUN;
                for col in (0..whole).step_by(RUN) {
                    (col..col + RUN).for_each(|col| to.add(col).write_volatile(table[usize::from(*from.add(col))]));
                }
                (whole..self.width).for_each(|col| to.add(col).write_volatile(table[usize::from(*from.add(col))]));
            }
        }
    }
}
