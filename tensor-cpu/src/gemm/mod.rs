//! Matrix products in `f32`, which convolution and attention are built on too. This file is their micro-kernel.

pub(crate) mod batched;
mod block;
mod narrow;
mod pack;
// Elsewhere no `PairDot` exists, so the compiler finds all of this unreachable, and leaves it out.
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused, unreachable_code))]
pub(crate) mod paired;
mod small;
mod strip;
mod thin;
pub(crate) mod wide;
mod widening;

use std::ops::Range;

pub(crate) use self::block::{Right, multiply_block};
pub(crate) use self::narrow::Narrowing;
pub(crate) use self::pack::{Float, Packed, Panels, Unpacked, pack_panel};
use self::paired::Pairing;
pub(crate) use self::strip::{Rows, Strip, TILE_ROWS};
use self::thin::{dots, weighted_rows};
use crate::product::{Block, Blocking, MicroKernel, Region, Sink, Size, Target, drive};
use crate::runtime::{Machine, Scratch, Shared, TASKS_PER_THREAD};
use crate::simd::Isa;

/// With at most this many rows or columns, an unpacked operand is not worth packing.
pub(crate) const THIN: usize = 3;
/// The rows in a block, which share each fetch of a panel. Speed is flat from about half this on Zen 3.
const BLOCK_ROWS: usize = 256;
/// The elements of the left operand in one pass over a block: 600 KiB, about an L2 cache.
const LEFT_BLOCK: usize = 150 << 10;
/// The results of a task, which the rest of the epilogue should find in L2: 128 KiB.
const REGION: usize = 32 << 10;

/// The multiply-adds of whole vectors that a core does in a cycle.
pub(crate) const VECTORS_PER_CYCLE: usize = 2;
/// Fetching the right operand costs about as much as this many more rows, and storing a result as this many more terms.
const OVERHEAD: usize = 4;
/// Up to this many rows are cut anywhere, since whole register tiles would leave threads without work.
const FEW_ROWS: usize = 4 * TILE_ROWS;
/// The columns whose dot products with one row are taken together.
const DOT_GROUP: usize = 8;

/// Where one matrix of a batch goes in the sink: its first row and column, and the step between its rows.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub row: usize,
    pub step: usize,
    pub col: usize,
}

/// Fills a table for [`Rows::new`] with these rows of this matrix of the batch.
pub(crate) type Locate<'a> = &'a (dyn Fn(usize, Range<usize>, *mut *const f32) + Sync);

/// A batch of products of `rows` x (`segments` * `len`) by (`segments` * `len`) x `cols`.
///
/// It is *valid* if, for each matrix of the batch, `left` fills the table of valid [`Rows`] with these segments,
/// `right` gives a [`Right`] that is valid at this size, and `place` gives results that no other matrix has.
/// What is packed must have been packed on the machine that runs it.
pub(crate) struct Product<'a> {
    pub batch: usize,
    pub rows: usize,
    pub cols: usize,
    pub segments: usize,
    pub len: usize,
    pub left: Locate<'a>,
    /// See [`Rows::zeros`].
    pub zeros: Shared<*const f32>,
    pub right: &'a (dyn Fn(usize) -> Right + Sync),
    pub place: &'a (dyn Fn(usize) -> Place + Sync),
}

impl Product<'_> {
    /// The rows in a block, at most.
    pub fn block_rows(depth: usize) -> usize {
        BLOCK_ROWS.min(LEFT_BLOCK / depth.clamp(1, block::MAX_DEPTH))
    }

    /// # Safety
    /// The product must be valid, and the sink valid for `rows` x `cols` at each of its places.
    pub unsafe fn run(&self, machine: &Machine, sink: &Sink) {
        let is_paired = || self.batch > 0 && matches!((self.right)(0), Right::Packed(panels) if panels.is_paired);
        // SAFETY: a valid product with a valid sink is a valid kernel.
        unsafe {
            match Pairing::of(machine).filter(|_| is_paired()) {
                Some(pairing) => drive(machine, &paired::Multiplication { product: self, pairing, sink }),
                None => drive(machine, &Multiplication { product: self, isa: machine.isa, sink }),
            }
        }
    }

    /// Its results, and their cost in `f32`.
    fn size(&self, isa: Isa) -> Size {
        let &Self { batch, rows, cols, segments, len, .. } = self;
        let vectors = batch * (rows + OVERHEAD) * cols.div_ceil(isa.lanes());
        let cycles = vectors.saturating_mul(segments * len + OVERHEAD) / VECTORS_PER_CYCLE;
        Size { matrices: batch, rows, cols, cycles }
    }
}

/// A product on its way to a sink.
struct Multiplication<'a> {
    product: &'a Product<'a>,
    isa: Isa,
    sink: &'a Sink<'a>,
}

impl MicroKernel for Multiplication<'_> {
    fn size(&self) -> Size {
        self.product.size(self.isa)
    }

    fn blocking(&self) -> Blocking {
        let &Product { rows, cols, segments, len, right, .. } = self.product;
        let (row_unit, block_rows) = (if rows > FEW_ROWS { TILE_ROWS } else { 1 }, Product::block_rows(segments * len));
        // Each cut of the columns shortens the runs in which a row-major operand is read: by a quarter of the speed
        // at eight cuts on Zen 3, when memory is the limit.
        let blocks_per_thread = match right(0) {
            Right::Strided(right) if right.col_stride == 1 && rows <= THIN => 1,
            Right::Strided(right) if right.col_stride == 1 && rows <= cols.min(block_rows) => 2,
            _ => TASKS_PER_THREAD,
        };
        Blocking {
            row_unit,
            max_rows: block_rows.next_multiple_of(row_unit),
            col_unit: self.isa.panel() * if rows <= THIN { thin::STREAMS } else { 1 },
            max_results: REGION,
            blocks_per_thread,
        }
    }

    unsafe fn compute(&self, Block { matrix, rows, cols }: Block) {
        let Self { product, isa, sink } = *self;
        let table = Scratch::new(rows.len() * product.segments.max(1));
        (product.left)(matrix, rows.clone(), table.ptr());
        let left =
            Rows { zeros: product.zeros.get(), ..Rows::new(table.ptr(), rows.len(), product.segments, product.len) };
        let Place { row, step, col } = (product.place)(matrix);
        let region =
            Region { row: row + rows.start * step, rows: rows.len(), step, cols: col + cols.start..col + cols.end };
        let right = (product.right)(matrix).starting_at(cols.start);
        // SAFETY: `left` has the block's rows, and the target starts at its corner. Blocks are cut at whole panels.
        sink.fill(region, |target| unsafe {
            if self.multiply_thin(&left, right, 0..cols.len(), target) {
                target.finish_in_place(isa, rows.len(), cols.len());
            } else {
                multiply_block(isa, &left, right, 0..cols.len(), target);
            }
        });
    }
}

impl Multiplication<'_> {
    /// Stores a block's raw sums without packing the right operand, if the product is thin enough. Says whether it was.
    ///
    /// # Safety
    /// As for [`multiply_block`], and the rows must be some of this product's, with no offset.
    unsafe fn multiply_thin(&self, left: &Rows, right: Right, cols: Range<usize>, target: &Target) -> bool {
        let (Right::Strided(right), &Self { product, isa, .. }) = (right, self) else { return false };
        let has_few_rows = product.rows <= THIN && product.segments == 1;
        // SAFETY: each branch reads the right operand along the axis that it has found to be contiguous.
        unsafe {
            if has_few_rows && right.row_stride == 1 {
                let columns = Scratch::<*const f32>::new(cols.len());
                locate_rows(right.ptr, right.col_stride, cols.clone(), columns.ptr());
                for first in (0..cols.len()).step_by(DOT_GROUP) {
                    let group = Rows::new(columns.ptr().add(first), DOT_GROUP.min(cols.len() - first), 1, product.len);
                    for row in 0..left.count {
                        dots(isa, &group, *left.table.add(row), target.at(row, cols.start + first).ptr, 1);
                    }
                }
            } else if product.cols <= THIN && right.row_stride == 1 {
                cols.for_each(|col| dots(isa, left, right.at(0, col).ptr, target.ptr.add(col), target.stride));
            } else if has_few_rows && right.col_stride == 1 {
                for row in 0..left.count {
                    let to = target.at(row, cols.start).ptr;
                    weighted_rows(isa, *left.table.add(row), right.at(0, cols.start), product.len, cols.len(), to);
                }
            } else {
                return false;
            }
        }
        true
    }
}

/// Fills `table` with pointers to `rows` of a matrix.
///
/// # Safety
/// The table must have room for `rows.len()` pointers.
#[inline]
pub(crate) unsafe fn locate_rows(first: *const f32, stride: isize, rows: Range<usize>, table: *mut *const f32) {
    for (index, row) in rows.enumerate() {
        // SAFETY: `index` is below the number of rows.
        unsafe { table.add(index).write(first.wrapping_offset(row as isize * stride)) };
    }
}
