//! What the quantised products share: cutting a block into tiles that stay in L1, and finishing each one.

use std::ops::Range;

use smallvec::SmallVec;
use tensor_core::op::{Instr, Program};
use tensor_core::{DType, Result};

use super::lanes::Unit;
use super::requantise::{Pass, Requantise};
use crate::layout::View;
use crate::map::{Bound, Epilogue, Lining};
use crate::product::{Blocking, Finish, Region, Target};
use crate::runtime::{Machine, Scratch, TASKS_PER_THREAD};
use crate::simd::Vector;

/// The most rows in a tile. A 7 x 7 image fits, so that its weights are read once.
pub(super) const ROWS: usize = 60;
/// The elements in a tile: 16 KiB, half of L1.
const ELEMENTS: usize = 4096;

/// The epilogue of a quantised product.
pub(crate) struct Ending {
    epilogue: Epilogue,
    /// Whether it takes `f32` rather than `i32`.
    takes_floats: bool,
    requantise: Option<Requantise>,
}

impl Ending {
    /// Compiles `program`, or a plain copy, for a product of type `product` and these other `operands`.
    pub fn new(program: Option<&Program>, product: DType, operands: impl Iterator<Item = DType>) -> Result<Self> {
        let mut dtypes: SmallVec<[DType; 8]> = [product].into_iter().chain(operands).collect();
        let (mut instrs, output) = match program {
            Some(program) => (program.instrs().to_vec(), program.result(&dtypes)?),
            None => (vec![Instr::Input(0)], product),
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

    /// Whether it is much quicker if the output is a plain matrix.
    pub fn needs_plain_rows(&self) -> bool {
        self.requantise.is_some()
    }

    /// See [`Epilogue::line_up`].
    pub fn line_up(&self, inputs: &[View], out: View, order: &[usize]) -> Lining {
        self.epilogue.line_up(inputs, out, order)
    }

    /// The ending with its operands for one call.
    ///
    /// # Safety
    /// The views must be valid, of the types that the ending was made for, and shaped and strided as those that gave
    /// `lining`.
    pub unsafe fn with<'a>(
        &'a self,
        lining: &'a Lining,
        machine: &Machine,
        inputs: &'a [View],
        out: View<'a>,
    ) -> Output<'a> {
        let bound = self.epilogue.with(lining, machine.isa, inputs, out);
        // SAFETY: those views make `bound` valid, and the form comes from the same program as its epilogue.
        let pass = self.requantise.and_then(|form| unsafe { form.bind(machine.isa, Unit::of(machine), &bound) });
        Output { takes_floats: self.takes_floats && pass.is_none(), finish: bound.finish(), bound, pass }
    }
}

/// The whole output, as a matrix that takes finished tiles.
///
/// It is *valid* for as long as the views that [`Ending::with`] made it from are.
pub(crate) struct Output<'a> {
    bound: Bound<'a>,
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
    /// The output must be valid and have the rows, of which there are some, and the columns. No other call may be
    /// given any of those results. `panel` must be whole vectors.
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
                    None => self.bound.apply_rest(region, tile.ptr().cast(), width),
                }
            }
        }
    }
}

/// The blocks for a micro-kernel that computes tiles of `row_unit` x a panel into [`Output::fill`], from matrices of
/// weights with so many columns and bytes.
pub(super) fn blocking(unit: Unit, row_unit: usize, cols: usize, weight_bytes: usize) -> Blocking {
    /// 128 KiB: a quarter of the smallest L2 in use.
    const SMALL_WEIGHTS: usize = 128 << 10;
    // Two of the tallest register tiles, or of a matrix unit's.
    let min_rows = if unit.units.matrix.is_some() { 32 } else { 12 };
    // With weights that stay in L2, blocks are flatter, so that the output is written in longer runs.
    let max_rows = if weight_bytes <= SMALL_WEIGHTS { (ELEMENTS / cols.max(1)).clamp(min_rows, ROWS) } else { ROWS };
    // `fill` finishes each tile while it is in L1, however wide the block is.
    Blocking { row_unit, max_rows, col_unit: unit.panel, max_results: usize::MAX, blocks_per_thread: TASKS_PER_THREAD }
}

/// Finishes and stores a panel's tile, of whose columns the first `cols` exist.
///
/// # Safety
/// The target must be valid for `M` rows from `row` on and those columns, and its results have room for all `N`
/// vectors.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops keep the tile in registers")]
pub(super) unsafe fn store_floats<V: Vector, const M: usize, const N: usize>(
    target: &Target,
    row: usize,
    cols: usize,
    tile: [[V; N]; M],
) {
    // SAFETY: whole vectors go only to the results, which have room. The finish's operands are read only up to `cols`.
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
