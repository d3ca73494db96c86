//! Products of `f32` activations with weights that are quantised in blocks, which are never widened as a whole.

mod pack;
mod sums;
mod tile;
mod widen;

use tensor_core::op::BlockFormat;

pub(super) use self::pack::Packed;
use self::tile::{Rows, TILE_ROWS};
use super::lanes::{Unit, dispatch};
use super::tiles::{Output, blocking};
use crate::gemm;
use crate::gemm::paired::{MIN_SIDE, PairedRows, Pairing};
use crate::layout::{Space, View};
use crate::map::Floats;
use crate::product::{Block, Blocking, MicroKernel, Size, drive};
use crate::runtime::{Machine, Scratch, Shared};
use crate::simd::{Isa, Vector};

/// With this many rows of `f32`, it pays to widen each panel once and multiply by that.
const MANY_ROWS: usize = 12;

/// Whether the kernel takes this format. ONNX's blocks are all multiples of 16.
pub(super) fn handles(format: &BlockFormat) -> bool {
    format.block.is_multiple_of(8)
}

/// # Safety
/// `a` must be valid, of `f32`, and fit the weights, which must have been packed with `cols` columns. The
/// output must be valid, with a row of `cols` for each row of `a`.
pub(super) unsafe fn multiply(
    machine: &Machine,
    unit: Unit,
    may_round: bool,
    a: View,
    packed: &Packed,
    cols: usize,
    output: &Output,
) {
    let last = a.rank() - 1;
    // SAFETY: the input is one of the valid views.
    let a = unsafe { Floats::input(machine, a, a.is_unit(last), || (0..=last).collect()) };
    let a = a.view();
    let mut lines = Space::new(1);
    (0..last).for_each(|axis| lines.push(a.shape[axis], |_| a.strides[axis]));
    let (count, depth, Packed { block, blocks, .. }) = (lines.len(), a.shape[last], packed);

    let is_quantised = may_round && packed.bits == 4;
    // The register tiles know only of codes with a zero.
    let is_widened = packed.levels.is_some() || (!is_quantised && count >= MANY_ROWS);
    let stride = blocks * if is_quantised { block / 4 } else { *block };
    let (values, summaries) = (Scratch::<i32>::new(count * stride), Scratch::<[f32; 2]>::new(count * blocks));
    let shared = Shared::new((values.ptr(), summaries.ptr()));
    machine.parallel_ranges(count, count * depth, &|rows| {
        let padded = Scratch::<f32>::new(blocks * block);
        // SAFETY: each task writes its own rows, which the scratch buffers hold.
        crate::simd::dispatch!(machine.isa, V => unsafe {
            for row in rows {
                let (to, summaries) = (shared.get().0.add(row * stride), shared.get().1.add(row * blocks));
                let floats = if is_quantised { padded.ptr() } else { to.cast() };
                floats.copy_from_nonoverlapping(a.at(lines.offset(row, 0)).cast(), depth);
                floats.add(depth).write_bytes(0, blocks * block - depth);
                for index in 0..if is_widened { 0 } else { *blocks } {
                    let (floats, bytes) = (floats.add(index * block), to.cast::<u8>().add(index * block));
                    let scale = if is_quantised { quantise(floats, *block, bytes) } else { 1.0 };
                    summaries.add(index).write([scale, -sum::<V>(floats, *block) * packed.zero.unwrap_or(1.0) * scale]);
                }
            }
        });
    });

    let rows = Shared::new(Rows { values: values.ptr(), is_quantised, summaries: summaries.ptr(), count });
    let pairing = Pairing::of(machine).filter(|_| is_widened && count >= MANY_ROWS && depth.min(cols) >= MIN_SIDE);
    // SAFETY: the rows were prepared above, and the output has one for each.
    unsafe {
        drive(
            machine,
            &Multiplication { isa: machine.isa, unit, rows, is_widened, pairing, stride, packed, depth, cols, output },
        )
    }
}

/// Prepared activations times packed weights, on their way to the output.
struct Multiplication<'a> {
    isa: Isa,
    unit: Unit,
    rows: Shared<Rows>,
    /// Whether each panel is widened to `f32`, and multiplied as that.
    is_widened: bool,
    /// How the widened panel and the rows are rounded to `bf16`, if they are.
    pairing: Option<Pairing>,
    /// The words in a row of values.
    stride: usize,
    packed: &'a Packed,
    depth: usize,
    cols: usize,
    output: &'a Output<'a>,
}

impl MicroKernel for Multiplication<'_> {
    fn size(&self) -> Size {
        /// The products of a weight and an activation that a core does in a cycle, roughly.
        const PRODUCTS_PER_CYCLE: usize = 40;
        /// Fetching the weights costs as much as this many more rows: one row alone takes a cycle for 8 weights.
        const FETCH_ROWS: usize = 4;
        let (rows, cols) = (self.rows.get().count, self.cols);
        Size {
            matrices: 1,
            rows,
            cols,
            cycles: (cols * self.depth).saturating_mul(rows + FETCH_ROWS) / PRODUCTS_PER_CYCLE,
        }
    }

    fn blocking(&self) -> Blocking {
        let tiles = blocking(self.unit, TILE_ROWS, self.cols, self.depth * self.cols);
        // Each block of rows widens the weights anew.
        let max_rows = gemm::Product::block_rows(self.depth).next_multiple_of(gemm::TILE_ROWS);
        if self.is_widened { Blocking { row_unit: gemm::TILE_ROWS, max_rows, ..tiles } } else { tiles }
    }

    unsafe fn compute(&self, Block { rows, cols, .. }: Block) {
        let (&Self { isa, unit, packed, output, .. }, all) = (self, self.rows.get());
        let values = all.values.wrapping_add(rows.start * self.stride);
        let left = Rows {
            values,
            summaries: all.summaries.wrapping_add(rows.start * packed.blocks),
            count: rows.len(),
            ..all
        };
        // SAFETY: the block's rows are among those prepared, and lie in the output.
        unsafe {
            if !self.is_widened {
                let words = packed.block / 4;
                let session =
                    unit.session(rows.len()).filter(|_| left.is_quantised && unit.units.padded(words) == words);
                return output.fill(rows, 0, cols, unit.panel, &|cols, target| match &session {
                    Some(session) => {
                        dispatch!(isa, unit, L => tile::multiply_on_matrix::<L>(session, &left, packed, cols, target))
                    }
                    None => dispatch!(isa, unit, L => tile::multiply::<L>(&left, packed, cols, target)),
                });
            }
            let (table, panel) = (Scratch::new(rows.len()), Scratch::<f32>::new(self.stride * unit.panel));
            gemm::locate_rows(values.cast(), self.stride as isize, 0..rows.len(), table.ptr());
            let left = gemm::Rows::new(table.ptr(), rows.len(), 1, self.depth);
            let paired = self.pairing.map(|pairing| {
                let rounded = PairedRows::new(pairing, left.count, self.depth);
                rounded.fill(&left);
                (pairing, rounded, pairing.multiplier(left.count, all.count))
            });
            output.fill(rows, 0, cols, unit.panel, &|cols, target| {
                for col in cols.clone().step_by(unit.panel) {
                    let count = unit.panel.min(cols.end - col);
                    dispatch!(isa, unit, L => widen::widen::<L>(packed, col, count.div_ceil(unit.lanes), panel.ptr()));
                    let (target, panel) = (target.at(0, col - cols.start), panel.ptr());
                    let Some((pairing, rounded, multiplier)) = &paired else {
                        let right = gemm::Right::Packed(gemm::Panels::of_f32(panel, self.stride));
                        gemm::multiply_block(isa, &left, right, 0..count, &target);
                        continue;
                    };
                    let width = count.next_multiple_of(unit.lanes);
                    pairing.pair_panel(panel, [self.depth, width], panel);
                    let right = gemm::Panels::of_f32(panel, pairing.words(self.depth));
                    multiplier.multiply(rounded, &rounded.rows(left.count, self.depth), right, count, &target);
                }
            });
        }
    }
}

/// # Safety
/// `values` must have `len` elements.
#[inline(always)]
unsafe fn sum<V: Vector>(values: *const f32, len: usize) -> f32 {
    let mut total = V::zero();
    for at in (0..len).step_by(V::LANES) {
        // SAFETY: the load stops at `len`.
        total = total + unsafe { V::load_upto(values.add(at), len - at) };
    }
    total.sum()
}

/// Rounds a block to integers from -127 to 127, in place and as the bytes of [`Rows`], and gives their scale.
///
/// # Safety
/// `len` must be a multiple of 8. `values` must have that many elements, and `bytes` room for as many, elsewhere.
#[inline(always)]
unsafe fn quantise(values: *mut f32, len: usize, bytes: *mut u8) -> f32 {
    /// Adding this rounds a small float to an integer, which is then in its low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // SAFETY: there are `len` values, which `bytes` does not overlap.
    let (values, bytes) = unsafe { (std::slice::from_raw_parts_mut(values, len), bytes.cast::<[u8; 8]>()) };
    // Magnitudes order as their bits do, with NaN on top, and a NaN scale spoils the result as it should.
    let peak = f32::from_bits(values.iter().fold(0, |peak, value| peak.max(value.to_bits() & 0x7fff_ffff)));
    let inverse = if peak.is_normal() { (127.0 / peak).min(f32::MAX) } else { 0.0 };
    for (index, run) in values.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let shifted = run.map(|value| value * inverse + ROUNDER);
        *run = shifted.map(|value| value - ROUNDER);
        // SAFETY: `index` is below `len / 8`, so these eight bytes are within the room.
        unsafe { bytes.add(index).write([0, 2, 4, 6, 1, 3, 5, 7].map(|at| shifted[at].to_bits() as u8)) };
    }
    peak / 127.0
}
