//! Exact products of 8-bit tensors with zero points. Both operands are first moved by 128 where needed, so that the
//! kernel always multiplies unsigned activations by signed weights.

pub(super) mod conv;
mod depthwise;
pub(super) mod matmul;
mod pack;
mod tile;

use std::ops::Range;

use tensor_core::DType;

pub(super) use self::pack::Packed;
use self::tile::{Rows, tile_rows};
use super::lanes::{Unit, dispatch};
use super::tiles::{Output, ROWS, blocking};
use crate::layout::View;
use crate::product::{Block, Blocking, MicroKernel, Size, drive};
use crate::runtime::{Machine, Scratch};
use crate::simd::Isa;

/// Byte products in a core cycle, roughly, to weigh work by.
const PRODUCTS_PER_CYCLE: usize = 40;

/// What turns an activation of this type into an unsigned byte, by exclusive or.
fn activation_flip(view: &View) -> u8 {
    if view.dtype == DType::I8 { 0x80 } else { 0 }
}

/// The zero point at `offset`, as it applies to unsigned activations.
///
/// # Safety
/// The view must be valid, of bytes, and have an element at `offset`.
unsafe fn activation_zero(zeros: &View, offset: isize) -> u8 {
    // SAFETY: `offset` is that of an element, which is one byte.
    unsafe { *zeros.at(offset) ^ activation_flip(zeros) }
}

/// The zero point at `offset`, as it applies to signed weights.
///
/// # Safety
/// The view must be valid, of bytes, and have an element at `offset`.
unsafe fn weight_zero(zeros: &View, offset: isize) -> i8 {
    // SAFETY: `offset` is that of an element, which is one byte.
    (unsafe { *zeros.at(offset) } ^ activation_flip(zeros) ^ 0x80) as i8
}

/// Gives rows of a matrix as unsigned bytes, and their stride: either where they lie, or written to the buffer that it
/// is given with that stride.
type Left<'a> = dyn Fn(usize, Range<usize>, *mut u8, usize) -> (*const u8, isize) + Sync + 'a;

/// Some matrix products with packed weights. Every function takes the number of the product first.
///
/// They are *valid* if `left` gives rows that are readable up to the padded depth of `packed`, `right` gives one of its
/// matrices, which have `cols` columns, and `origin` gives each product results that no other has.
struct Product<'a> {
    matrices: usize,
    rows: usize,
    cols: usize,
    packed: &'a Packed,
    left: &'a Left<'a>,
    /// The packed matrix to use.
    right: &'a (dyn Fn(usize) -> usize + Sync),
    row_zero: &'a (dyn Fn(usize, usize) -> u8 + Sync),
    /// `None` if all are zero.
    col_zero: Option<&'a (dyn Fn(usize, usize) -> i8 + Sync)>,
    /// The row and column of the output where the product starts.
    origin: &'a (dyn Fn(usize) -> (usize, usize) + Sync),
}

impl Product<'_> {
    /// # Safety
    /// The products must be valid, and packed for `unit`. The output must be valid, and have `rows` x `cols` at each
    /// origin.
    unsafe fn run(&self, machine: &Machine, unit: Unit, output: &Output) {
        // SAFETY: valid products with a valid output are a valid kernel.
        unsafe { drive(machine, &Multiplication { product: self, isa: machine.isa, unit, output }) }
    }
}

/// A product on its way to its output.
///
/// The tiles multiply the raw bytes, and correct for zero points afterwards. With activations `a`, weights `w`, their zero
/// points `za` and `zw`, and sums over the depth:
///
/// ```text
/// Σ (a - za)(w - zw)  =  Σ a w  -  za Σ w  -  zw Σ (a - za)
/// ```
///
/// The packed weights hold each column's `Σ w`. The last term, the *cross* term, is left out where every `zw` is 0.
struct Multiplication<'a> {
    product: &'a Product<'a>,
    isa: Isa,
    unit: Unit,
    output: &'a Output<'a>,
}

impl MicroKernel for Multiplication<'_> {
    fn size(&self) -> Size {
        let &Product { matrices, rows, cols, packed, .. } = self.product;
        // Finishing a result takes about a cycle.
        let cycles = (matrices * rows * cols).saturating_mul(packed.depth + PRODUCTS_PER_CYCLE) / PRODUCTS_PER_CYCLE;
        Size { matrices, rows, cols, cycles }
    }

    fn blocking(&self) -> Blocking {
        let (Product { cols, packed, .. }, Unit { panel, lanes, narrow, .. }) = (self.product, self.unit);
        blocking(self.unit, tile_rows(panel / lanes, narrow), *cols, packed.depth * cols)
    }

    unsafe fn compute(&self, Block { matrix, rows, cols }: Block) {
        let Self { product, isa, unit, output } = *self;
        let padded_depth = product.packed.padded_depth;
        let buffer = Scratch::<u8>::new(rows.len() * padded_depth + conv::OVERRUN);
        let (ptr, stride) = (product.left)(matrix, rows.clone(), buffer.ptr(), padded_depth);

        let negated_zeros = &mut [0; ROWS][..rows.len()];
        for (zero, row) in negated_zeros.iter_mut().zip(rows.clone()) {
            *zero = -i32::from((product.row_zero)(matrix, row));
        }
        let col_zeros = product.col_zero.map(|col_zero| self.col_zeros(|col| col_zero(matrix, col), cols.clone()));
        // SAFETY: `left` has given a row of the weights' depth for each of those zeros.
        let row_sums = col_zeros.is_some().then(|| unsafe { self.negated_row_sums(ptr, stride, negated_zeros) });
        // The tiles index the zeros by a column's number in the whole matrix.
        let by_column = col_zeros.as_ref().map(|zeros| zeros.ptr().cast_const().wrapping_sub(cols.start));
        let left = Rows { ptr, stride, negated_zeros, cross: row_sums.as_ref().map(|sums| &sums[..]).zip(by_column) };

        let (right, (first_row, first_col)) = ((product.right)(matrix), (product.origin)(matrix));
        let (packed, floats, session) = (product.packed, output.takes_floats, unit.session(rows.len()));
        // SAFETY: the block lies in the output, and `fill` gives a target of whole panels.
        unsafe {
            output.fill(first_row + rows.start..first_row + rows.end, first_col, cols, unit.panel, &|cols, target| {
                match &session {
                    Some(session) => dispatch!(isa, unit, L => {
                        tile::multiply_on_matrix::<L>(session, &left, packed, right, cols, target, floats)
                    }),
                    None => dispatch!(isa, unit, L => tile::multiply::<L>(&left, packed, right, cols, target, floats)),
                }
            });
        }
    }
}

impl Multiplication<'_> {
    /// The zero points of these columns of weights, padded to whole panels.
    fn col_zeros(&self, zero_of: impl Fn(usize) -> i8, cols: Range<usize>) -> Scratch<i32> {
        let padded = cols.start..cols.end.next_multiple_of(self.unit.panel);
        let zeros = Scratch::<i32>::new(padded.len());
        for (index, col) in padded.enumerate() {
            // SAFETY: the scratch holds the padded columns.
            unsafe { zeros.ptr().add(index).write(zero_of(col.min(self.product.cols - 1)).into()) };
        }
        zeros
    }

    /// `-Σ (a - za)` for each row.
    ///
    /// # Safety
    /// For each zero there must be a row of the weights' depth, `stride` bytes after the one before, starting at `first`.
    unsafe fn negated_row_sums(&self, first: *const u8, stride: isize, negated_zeros: &[i32]) -> [i32; ROWS] {
        let (depth, mut sums) = (self.product.packed.depth, [0; ROWS]);
        crate::simd::dispatch!(self.isa, V => for (row, negated_zero) in negated_zeros.iter().enumerate() {
            // SAFETY: the row is one of those.
            let bytes = unsafe { std::slice::from_raw_parts(first.offset(row as isize * stride), depth) };
            let total = bytes.iter().fold(0i32, |total, &byte| total.wrapping_add(byte.into()));
            sums[row] = negated_zero.wrapping_mul(depth as i32).wrapping_add(total).wrapping_neg();
        });
        sums
    }
}

/// Whether every zero point of some weights is 0 once they are signed.
///
/// # Safety
/// The view must be valid, and of bytes.
unsafe fn are_all_zero(zeros: &View) -> bool {
    let mut space = crate::layout::Space::new(1);
    zeros.shape.iter().zip(zeros.strides).for_each(|(&size, &stride)| space.push(size, |_| stride));
    let (line, strides) = space.pop();
    (0..space.len()).all(|index| {
        let start = space.offset(index, 0);
        // SAFETY: the offsets are those of the view.
        (0..line as isize).fold(0, |all, at| all | unsafe { weight_zero(zeros, start + at * strides[0]) }) == 0
    })
}
