//! Matrix products in `f32`, which convolution and attention are built on too. This file cuts a product into tasks.

mod block;
mod pack;
mod sink;
mod strip;
mod thin;

use std::ops::Range;

pub(crate) use self::block::{Right, multiply_block};
pub(crate) use self::pack::{Float, Packed, Panels, Storage, Unpacked, pack_panel};
pub(crate) use self::sink::{Activation, Finish, Region, Sink, Target};
pub(crate) use self::strip::{Rows, Strip, TILE_ROWS};
pub(crate) use self::thin::{dots, weighted_rows};
use crate::runtime::{Machine, Scratch, TASKS_PER_THREAD, part};
use crate::simd::Isa;

/// With at most this many rows or columns, an unpacked operand is not worth packing.
pub(crate) const THIN: usize = 3;
/// The rows in a block, which share each fetch of a panel. Speed is flat from about half this on Zen 3.
const BLOCK_ROWS: usize = 256;
/// The elements of the left operand in one pass over a block: 600 KiB, about an L2 cache.
const LEFT_BLOCK: usize = 150 << 10;
/// The results of a task, which the rest of the epilogue should find in L2: 128 KiB.
const REGION: usize = 32 << 10;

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
pub(crate) struct Product<'a> {
    pub batch: usize,
    pub rows: usize,
    pub cols: usize,
    pub segments: usize,
    pub len: usize,
    pub left: Locate<'a>,
    pub right: &'a (dyn Fn(usize) -> Right + Sync),
    pub place: &'a (dyn Fn(usize) -> Place + Sync),
}

impl Product<'_> {
    /// The rows in a block, at most.
    pub fn block_rows(depth: usize) -> usize {
        BLOCK_ROWS.min(LEFT_BLOCK / depth.clamp(1, block::MAX_DEPTH))
    }

    /// # Safety
    /// The operands must be valid at the stated sizes, and the places must be disjoint parts of the sink.
    pub unsafe fn run(&self, machine: &Machine, sink: &Sink) {
        let Self { batch, rows, cols, .. } = *self;
        if batch * rows * cols == 0 {
            return;
        }
        let (isa, depth) = (machine.isa, self.segments * self.len);
        // Two multiply-adds a cycle, and a few rows cost as much as it takes to fetch the right operand.
        let cycles = (batch * (rows + 4) * cols.div_ceil(isa.lanes())).saturating_mul(depth + 4) / 2;
        let threads = machine.threads_for(cycles);

        let row_unit = if rows > 4 * TILE_ROWS { TILE_ROWS } else { 1 };
        let row_units = rows.div_ceil(row_unit);
        let mut row_blocks = rows.div_ceil(Self::block_rows(depth));
        let col_unit = isa.panel() * if rows <= THIN { thin::STREAMS } else { 1 };
        let col_units = cols.div_ceil(col_unit);
        let region_cols = REGION / rows.div_ceil(row_blocks);
        let mut col_blocks = cols.div_ceil(region_cols.max(col_unit));
        if threads > 1 {
            // Each cut of the columns shortens the runs in which a row-major operand is read: by a quarter of the speed
            // at eight cuts on Zen 3, when memory is the limit.
            let tasks = match (self.right)(0) {
                Right::Strided(right) if right.col_stride == 1 && rows <= THIN => 1,
                Right::Strided(right) if right.col_stride == 1 && rows <= cols && row_blocks == 1 => 2,
                _ => TASKS_PER_THREAD,
            };
            // Cutting rows has each thread read all of the right operand, and cutting columns all of the left.
            let wanted = (threads * tasks).div_ceil(batch);
            if rows > cols || col_units < threads {
                let most = (rows / (4 * TILE_ROWS)).max(threads).min(row_units);
                row_blocks = row_blocks.max(wanted.div_ceil(col_blocks).min(most));
                row_blocks = row_blocks.next_multiple_of(threads).min(row_units);
            }
            col_blocks = col_blocks.max(wanted.div_ceil(row_blocks));
            if !(batch * row_blocks).is_multiple_of(threads) {
                col_blocks = col_blocks.next_multiple_of(threads);
            }
        }
        let col_blocks = col_blocks.min(col_units);
        let rows_outermost = rows > cols;

        machine.parallel_for(batch * row_blocks * col_blocks, cycles, &|task| {
            let (matrix, task) = (task / (row_blocks * col_blocks), task % (row_blocks * col_blocks));
            let (row_block, col_block) = if rows_outermost {
                (task / col_blocks, task % col_blocks)
            } else {
                (task % row_blocks, task / row_blocks)
            };
            let scale = |units: Range<usize>, unit: usize, end: usize| units.start * unit..end.min(units.end * unit);
            let rows = scale(part(row_units, row_blocks, row_block), row_unit, rows);
            let cols = scale(part(col_units, col_blocks, col_block), col_unit, cols);
            // SAFETY: the blocks of different tasks are disjoint.
            unsafe { self.run_block(isa, matrix, rows, cols, sink) };
        });
    }

    unsafe fn run_block(&self, isa: Isa, matrix: usize, rows: Range<usize>, cols: Range<usize>, sink: &Sink) {
        let table = Scratch::new(rows.len() * self.segments.max(1));
        (self.left)(matrix, rows.clone(), table.ptr());
        let left = Rows::new(table.ptr(), rows.len(), self.segments, self.len);
        let Place { row, step, col } = (self.place)(matrix);
        let row = row + rows.start * step;
        let target = sink.target.at(row, col).step_by(step);
        let few_rows = self.rows <= THIN && self.segments == 1;
        // SAFETY: each branch computes this block from operands in the layout that it checks for.
        unsafe {
            let raw = match (self.right)(matrix) {
                Right::Strided(right) if few_rows && right.row_stride == 1 => {
                    let columns = Scratch::<*const f32>::new(cols.len());
                    cols.clone().enumerate().for_each(|(i, col)| columns.ptr().add(i).write(right.at(0, col).ptr));
                    for first in (0..cols.len()).step_by(8) {
                        let columns = Rows::new(columns.ptr().add(first), 8.min(cols.len() - first), 1, self.len);
                        for i in 0..left.count {
                            dots(isa, &columns, *left.table.add(i), target.at(i, cols.start + first).ptr, 1);
                        }
                    }
                    true
                }
                Right::Strided(right) if self.cols <= THIN && right.row_stride == 1 => {
                    cols.clone()
                        .for_each(|col| dots(isa, &left, right.at(0, col).ptr, target.ptr.add(col), target.stride));
                    true
                }
                Right::Strided(right) if few_rows && right.col_stride == 1 => {
                    for i in 0..left.count {
                        let to = target.at(i, cols.start).ptr;
                        weighted_rows(isa, *left.table.add(i), right.at(0, cols.start), self.len, cols.len(), to);
                    }
                    true
                }
                right => {
                    multiply_block(isa, &left, right, cols.clone(), &target);
                    false
                }
            };
            if raw {
                target.at(0, cols.start).finish_in_place(isa, rows.len(), cols.len());
            }
        }
        sink.stored(Region { row, rows: rows.len(), step, cols: col + cols.start..col + cols.end });
    }
}

/// Fills `table` with pointers to `rows` of a matrix.
///
/// # Safety
/// The table must have room for them.
#[inline]
pub(crate) unsafe fn locate_rows(first: *const f32, stride: isize, rows: Range<usize>, table: *mut *const f32) {
    for (index, row) in rows.enumerate() {
        // SAFETY: the caller's contract.
        unsafe { table.add(index).write(first.wrapping_offset(row as isize * stride)) };
    }
}
