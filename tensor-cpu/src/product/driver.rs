//! Cutting a batch of products into blocks that fit the caches and keep every thread busy.

use std::ops::Range;

use crate::runtime::{Machine, part};

/// Rows are cut for the threads' sake only down to about this many, four register tiles, so that each fetch of the right
/// operand still serves several.
const MIN_TASK_ROWS: usize = 24;

/// The arithmetic of a batch of products, on operands of any type and packing.
///
/// A kernel is *valid* if the operands and the output that it holds are valid for all the results of its `size`.
pub(crate) trait MicroKernel: Sync {
    fn size(&self) -> Size;

    fn blocking(&self) -> Blocking;

    /// Computes the results in a block, and stores them. Their bits must not depend on how the blocks were cut.
    ///
    /// # Safety
    /// The kernel must be valid. The block must lie within [`MicroKernel::size`] and keep to [`MicroKernel::blocking`],
    /// and no other call may be given any of its results.
    unsafe fn compute(&self, block: Block);
}

/// The results of a batch: `matrices` of `rows` x `cols`.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub matrices: usize,
    pub rows: usize,
    pub cols: usize,
    /// Roughly what they all cost one core.
    pub cycles: usize,
}

/// The blocks that suit a micro-kernel.
#[derive(Clone, Copy)]
pub(crate) struct Blocking {
    /// A block starts at a multiple of this many rows, the height of a register tile.
    pub row_unit: usize,
    /// A block has at most this many rows, and no fewer than `row_unit` are asked for.
    pub max_rows: usize,
    /// A block starts at a multiple of this many columns, the width of a packed panel.
    pub col_unit: usize,
    /// A block has about this many results at most, so that an epilogue finds them in cache.
    pub max_results: usize,
    /// More blocks even out the threads' work, and fewer read the operands in longer runs.
    pub blocks_per_thread: usize,
}

/// Some results of one matrix of a batch.
pub(crate) struct Block {
    pub matrix: usize,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

/// Into how many blocks the rows and the columns of each matrix are cut, for so many threads.
fn cuts(Size { matrices, rows, cols, .. }: Size, blocking: Blocking, threads: usize) -> (usize, usize) {
    let (row_units, col_units) = (rows.div_ceil(blocking.row_unit), cols.div_ceil(blocking.col_unit));
    let mut row_blocks = row_units.div_ceil(blocking.max_rows / blocking.row_unit);
    let block_cols = blocking.max_results / rows.div_ceil(row_blocks);
    let mut col_blocks = cols.div_ceil(block_cols.max(blocking.col_unit));
    if threads > 1 {
        let wanted = (threads * blocking.blocks_per_thread).div_ceil(matrices);
        // Cutting rows has each thread read all of the right operand, and cutting columns all of the left.
        if rows > cols || col_units < threads {
            let most = (rows / MIN_TASK_ROWS).max(threads);
            row_blocks = row_blocks.max(wanted.div_ceil(col_blocks).min(most));
            row_blocks = row_blocks.next_multiple_of(threads).min(row_units);
        }
        col_blocks = col_blocks.max(wanted.div_ceil(row_blocks));
        let is_even = (matrices * row_blocks).is_multiple_of(threads);
        col_blocks = if is_even { col_blocks } else { col_blocks.next_multiple_of(threads) };
    }
    (row_blocks, col_blocks.min(col_units))
}

/// The `index`th of `count` ranges that cover `0..len`, each starting at a multiple of `unit`.
fn span(len: usize, unit: usize, count: usize, index: usize) -> Range<usize> {
    let units = part(len.div_ceil(unit), count, index);
    units.start * unit..len.min(units.end * unit)
}

/// Computes every result of `kernel` once.
///
/// # Safety
/// The kernel must be [valid](MicroKernel).
pub(crate) unsafe fn drive(machine: &Machine, kernel: &dyn MicroKernel) {
    let size @ Size { matrices, rows, cols, cycles } = kernel.size();
    if matrices == 0 || rows == 0 || cols == 0 {
        return;
    }
    let blocking = kernel.blocking();
    let (row_blocks, col_blocks) = cuts(size, blocking, machine.threads_for(cycles));
    let per_matrix = row_blocks * col_blocks;
    machine.parallel_for(matrices * per_matrix, cycles, &|task| {
        // A thread takes consecutive tasks, so it keeps to its own share of the larger operand.
        let (matrix, index) = (task / per_matrix, task % per_matrix);
        let (row_block, col_block) = if rows > cols {
            (index / col_blocks, index % col_blocks)
        } else {
            (index % row_blocks, index / row_blocks)
        };
        let rows = span(rows, blocking.row_unit, row_blocks, row_block);
        let cols = span(cols, blocking.col_unit, col_blocks, col_block);
        // SAFETY: the spans keep to the blocking, and those of different tasks do not overlap.
        unsafe { kernel.compute(Block { matrix, rows, cols }) };
    });
}
