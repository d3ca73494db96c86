//! What the quantised products share: cutting the work into tiles that stay in L1, and finishing each one.

use std::ops::Range;

use smallvec::SmallVec;
use tensor_core::op::{Instr, Op};
use tensor_core::{DType, Result};

use super::lanes::Unit;
use super::requantise::{Pass, Requantise};
use crate::gemm::{Finish, Region, Target};
use crate::layout::View;
use crate::map::{Bound, Epilogue};
use crate::runtime::{Machine, Scratch, part};
use crate::simd::{Isa, Vector};

/// The most rows in a tile. A 7 x 7 image fits, so that its weights are read once.
pub(super) const ROWS: usize = 60;
/// The elements in a tile: 16 KiB, half of L1.
const ELEMENTS: usize = 4096;

fn tail(op: &Op) -> Option<&Op> {
    if let Op::Fused(stages) = op { stages.get(1).map(|stage| &stage.op) } else { None }
}

/// The epilogue of a quantised product.
pub(super) struct Ending {
    epilogue: Epilogue,
    /// Whether it takes `f32` rather than `i32`.
    takes_floats: bool,
    requantise: Option<Requantise>,
}

impl Ending {
    /// For `op`, a product of type `product` or a fusion that starts with one, whose map has these other `operands`.
    pub fn new(op: &Op, product: DType, operands: impl Iterator<Item = DType>) -> Result<Self> {
        let mut dtypes: SmallVec<[DType; 8]> = [product].into_iter().chain(operands).collect();
        let (mut instrs, output) = match tail(op) {
            Some(Op::Map(program)) => (program.instrs().to_vec(), program.result(&dtypes)?),
            _ => (vec![Instr::Input(0)], product),
        };
        let requantise = Requantise::of(&instrs, &dtypes);
        // Sums that are only converted to floats are converted in registers, where a scale and bias can follow.
        let reads_sums = |instr: &Instr| instr.operands().any(|reg| instrs[reg] == Instr::Input(0));
        let readers: Vec<usize> = (0..instrs.len()).filter(|&reg| reads_sums(&instrs[reg])).collect();
        if let &[reader] = readers.as_slice()
            && let Instr::Cast(DType::F32, sums) = instrs[reader]
        {
            (instrs[sums], instrs[reader]) = (Instr::Const(DType::F32, 0f32.into()), Instr::Input(0));
            dtypes[0] = DType::F32;
        }
        Ok(Self {
            epilogue: Epilogue::new(&instrs, &dtypes, output),
            takes_floats: dtypes[0] == DType::F32,
            requantise,
        })
    }

    /// Lines up the map's other `inputs` with `out`, as [`Epilogue::bind`] does.
    ///
    /// # Safety
    /// The views must be valid, and `out` dense in `order`.
    pub unsafe fn bind<'a>(
        &'a self,
        isa: Isa,
        unit: Unit,
        inputs: &'a [View],
        out: View<'a>,
        order: &[usize],
    ) -> Output<'a> {
        let bound = self.epilogue.bind(isa, inputs, out, order);
        // SAFETY: the caller's contract.
        let pass = self.requantise.and_then(|form| unsafe { form.bind(isa, unit, &bound) });
        let (done, finish) = bound.finish();
        Output { takes_floats: self.takes_floats && pass.is_none(), bound, done, finish, pass }
    }
}

/// The whole output, as a matrix that takes finished tiles.
pub(super) struct Output<'a> {
    bound: Bound<'a>,
    /// How many steps of the epilogue `finish` does.
    done: usize,
    finish: Finish,
    /// What stands in for the whole epilogue, if anything does.
    pass: Option<Pass>,
    /// Whether tiles are to be `f32` rather than `i32`.
    pub takes_floats: bool,
}

// SAFETY: tasks finish disjoint tiles, and only read the operands.
unsafe impl Sync for Output<'_> {}

impl Output<'_> {
    /// Fills `rows` x `cols` of the output tile by tile. `compute` gets a tile's columns, counted from `origin`, and
    /// must store its products, as 32-bit elements, to the target. A tile starts at a multiple of `panel` from
    /// `origin`, and has room for a whole number of panels.
    ///
    /// # Safety
    /// The rows, at most [`ROWS`], and the columns must lie in the output.
    pub unsafe fn fill(
        &self,
        rows: Range<usize>,
        origin: usize,
        cols: Range<usize>,
        panel: usize,
        compute: &dyn Fn(Range<usize>, &Target),
    ) {
        let width = (ELEMENTS / rows.len() / panel).max(1) * panel;
        let width = width.min(cols.len().next_multiple_of(panel));
        let tile = Scratch::<f32>::new(rows.len() * width);
        for start in cols.clone().step_by(width) {
            let end = cols.end.min(start + width);
            let finish =
                Target { finish: self.finish, ..Target::plain(tile.ptr(), 0) }.at(rows.start, origin + start).finish;
            compute(start..end, &Target { ptr: tile.ptr(), stride: width, finish });
            let region = Region { row: rows.start, rows: rows.len(), step: 1, cols: origin + start..origin + end };
            // SAFETY: the region lies in the output, and `compute` has filled the tile.
            unsafe {
                match &self.pass {
                    Some(pass) => pass.run(&region, tile.ptr().cast(), width),
                    None => self.bound.apply_rest(self.done, region, tile.ptr().cast(), width),
                }
            }
        }
    }
}

/// The size of some matrix products, and what they cost.
pub(super) struct Work {
    pub matrices: usize,
    pub rows: usize,
    pub cols: usize,
    /// Rows are best taken in multiples of this.
    pub row_step: usize,
    pub panel: usize,
    /// The size of one matrix of weights.
    pub weight_bytes: usize,
    pub cycles: usize,
}

impl Work {
    /// With weights that stay in L2, tiles are flatter, so that the output is written in longer runs.
    fn tile_rows(&self) -> usize {
        /// 128 KiB: a quarter of the smallest L2 in use.
        const SMALL_WEIGHTS: usize = 128 << 10;
        if self.weight_bytes <= SMALL_WEIGHTS { (ELEMENTS / self.cols.max(1)).clamp(12, ROWS) } else { ROWS }
    }

    /// Covers each matrix with calls of `task` on at most [`ROWS`] rows, and on columns that start at a panel.
    pub fn run(&self, machine: &Machine, task: &(dyn Fn(usize, Range<usize>, Range<usize>) + Sync)) {
        /// Tasks per thread: enough to even out their lengths.
        const SLACK: usize = 4;
        let (steps, panels) = (self.rows.div_ceil(self.row_step), self.cols.div_ceil(self.panel));
        let row_parts = steps.div_ceil(self.tile_rows() / self.row_step);
        let threads = machine.threads_for(self.cycles);
        let wanted = if threads == 1 { 1 } else { threads * SLACK };
        let col_parts = wanted.div_ceil(self.matrices * row_parts).min(panels);
        machine.parallel_for(self.matrices * row_parts * col_parts, self.cycles, &|index| {
            let (rows, cols) =
                (part(steps, row_parts, index / col_parts % row_parts), part(panels, col_parts, index % col_parts));
            task(
                index / col_parts / row_parts,
                rows.start * self.row_step..self.rows.min(rows.end * self.row_step),
                cols.start * self.panel..self.cols.min(cols.end * self.panel),
            );
        });
    }
}

/// Finishes and stores a panel's tile, of whose columns the first `cols` exist.
///
/// # Safety
/// Those columns, from `row` on, must lie within the target and its operands.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
pub(super) unsafe fn store_floats<V: Vector, const M: usize, const N: usize>(
    target: &Target,
    row: usize,
    cols: usize,
    tile: [[V; N]; M],
) {
    // SAFETY: the caller's contract; a target has room for whole panels, but its operands do not.
    unsafe {
        if cols >= N * V::LANES {
            return target.store(row, 0, V::LANES, tile);
        }
        for i in 0..M {
            for j in 0..N {
                tile[i][j].store(target.ptr.add((row + i) * target.stride + j * V::LANES));
            }
        }
        for row in row..row + M {
            for col in (0..cols).step_by(V::LANES) {
                target.store(row, col, cols - col, [[V::load(target.at(row, col).ptr)]]);
            }
        }
    }
}
