//! Winograd convolution, which trades most multiplications for additions: *tiles* of the input and the filters are
//! transformed into *points*, multiplied point by point as matrices over the channels, and transformed back.
//!
//! A tile of a dilated convolution takes every `dilation`th pixel. This file prepares the filters, and shares out the tiles.

mod choice;
mod layer;
mod originals;
mod outliers;
mod scheme;
mod tile;

use std::ops::Range;

use tensor_core::op::Conv;
use tensor_core::{Result, Tensor};

pub(crate) use self::choice::choose;
use self::layer::{Layer, Points};
use self::originals::Originals;
#[cfg(test)]
pub(crate) use self::tile::METHODS;
use self::tile::Method;
use super::{RawFilter, Windows};
use crate::gemm::{Packed, TILE_ROWS, VECTORS_PER_CYCLE};
use crate::product::Sink;
use crate::runtime::{Machine, Shared, Storage, part, saved};

/// Output channels that are multiplied and transformed back together. A multiple of every panel width.
const COLS: usize = 64;
/// Tiles in a block. Few keep their points in L2. Many are better with filters below [`SMALL_FILTERS`] bytes, whose
/// points are small too, and with filters above [`LARGE_FILTERS`], which each block has to fetch from memory.
const FEW_TILES: usize = 36;
const MANY_TILES: usize = 96;
const SMALL_FILTERS: usize = 200 << 10;
const LARGE_FILTERS: usize = 3 << 20;
/// Above this many tiles, blocks are cut at whole register tiles, which then leaves the threads' shares even enough.
const COARSE_TILES: usize = 16 * TILE_ROWS;
/// The points of one channel that a core transforms in a cycle: `TRANSFORM_CYCLES` in `choice`, inverted and rounded.
const POINTS_PER_CYCLE: usize = 2;

/// A layer's filters, transformed.
pub(crate) struct Winograd {
    method: &'static Method,
    inputs: usize,
    outputs: usize,
    lanes: usize,
    /// For each [`COLS`] outputs, a packed matrix for each point.
    storage: Storage,
    originals: Originals,
}
saved!(struct Winograd { method, inputs, outputs, lanes, storage, originals });

impl Winograd {
    /// # Safety
    /// The weights must be [valid](RawFilter), and `method` one that [`choose`] gave for them.
    pub unsafe fn new(machine: &Machine, weights: &RawFilter, method: &'static Method, keep: bool) -> Result<Self> {
        let (&RawFilter { inputs, outputs, .. }, isa) = (weights, machine.isa);
        let (lanes, panel) = (isa.lanes(), isa.panel());
        // SAFETY: the source describes just the weights, which are valid.
        let originals = weights.as_matrices(|source| unsafe { Packed::new(machine, source, false) })?;
        let count = (method.point_count() * inputs).saturating_mul(outputs.next_multiple_of(lanes));
        let storage = Storage::new::<f32>(machine, count, keep)?;
        let this = Self { method, inputs, outputs, lanes, storage, originals: Originals::Held(originals) };
        let originals = this.originals.get(machine)?;
        machine.parallel_for(outputs.div_ceil(COLS), count, &|block| {
            let (cols, first, plane) = this.block(block);
            for col in cols.clone().step_by(panel) {
                // A panel of the originals has a run of `inputs` rows for each tap, and gives such a run for each point.
                let width = panel.min(cols.end - col).next_multiple_of(lanes);
                let (taps, points) = (originals.matrix(0).row(col, width, 0), (col - cols.start) * inputs);
                // SAFETY: each task fills its own block, whose panels are as wide as those of the originals.
                unsafe { (method.filter)(isa, taps.cast(), inputs * width, first.add(points), plane) };
            }
        });
        Ok(this)
    }

    /// Frees the untransformed filters.
    ///
    /// # Safety
    /// `load` must give weights of the type and the shape that these were made from, for `conv`.
    pub unsafe fn drop_originals(&mut self, conv: &Conv, load: impl Fn() -> Result<Tensor> + Send + Sync + 'static) {
        self.originals = Originals::dropped(conv, load);
    }

    fn bytes(&self) -> usize {
        self.method.point_count() * self.inputs * self.outputs * size_of::<f32>()
    }

    /// A block's outputs, its first matrix, and the distance between its matrices.
    fn block(&self, index: usize) -> (Range<usize>, *mut f32, usize) {
        let cols = index * COLS..self.outputs.min((index + 1) * COLS);
        let first = self.storage.ptr::<f32>().wrapping_add(cols.start * self.inputs * self.method.point_count());
        let plane = self.inputs * cols.len().next_multiple_of(self.lanes);
        (cols, first, plane)
    }

    /// In one dimension, a `slope` between 0 and 1 has a leaky ReLU applied to the input first.
    ///
    /// # Safety
    /// As for [`Filter::convolve`](super::Filter::convolve).
    pub unsafe fn convolve(&self, machine: &Machine, windows: &Windows, slope: Option<f32>, sink: &Sink) {
        // SAFETY: the sink that stands in is valid for the same results.
        sink.unstaged(machine, windows.pixels(), self.outputs, |sink| unsafe {
            self.share_out(machine, windows, slope, sink)
        });
    }

    /// # Safety
    /// As for [`Winograd::convolve`], with a sink that is not staged.
    unsafe fn share_out(&self, machine: &Machine, windows: &Windows, slope: Option<f32>, sink: &Sink) {
        let layer = Layer::new(self, machine, windows, slope, sink);
        let (tiles, point_count) = (layer.tile_count(), self.method.point_count());
        let cycles =
            (tiles * point_count * self.inputs).saturating_mul(self.outputs) / (VECTORS_PER_CYCLE * self.lanes);
        let (threads, col_blocks) = (machine.threads_for(cycles), self.outputs.div_ceil(COLS));

        let block_tiles = if (SMALL_FILTERS..LARGE_FILTERS).contains(&self.bytes()) { FEW_TILES } else { MANY_TILES };
        let dilation = windows.last().dilation as usize;
        let unit = if dilation == 1 && tiles > COARSE_TILES { TILE_ROWS } else { dilation };
        let units = tiles.div_ceil(unit);
        let mut blocks = tiles.div_ceil(block_tiles).min(units);
        // Threads take whole blocks of tiles if there are enough, and else share out the channels of each.
        let by_tiles = threads == 1 || blocks >= threads || col_blocks < threads;
        if by_tiles {
            blocks = blocks.next_multiple_of(threads).min(units);
        }
        let points_of = |block: usize| {
            let units = part(units, blocks, block);
            Points::new(units.start * unit..tiles.min(units.end * unit), point_count, self.inputs)
        };
        // SAFETY: tasks transform disjoint tiles, and once a block is whole write disjoint tiles or channels.
        unsafe {
            if by_tiles {
                return machine.parallel_for(blocks, cycles, &|block| {
                    let points = points_of(block);
                    layer.transform(&points, points.tiles.clone());
                    layer.multiply(&points, 0..col_blocks);
                });
            }
            for points in (0..blocks).map(points_of) {
                let (shared, tiles) = (Shared::new(&points), points.tiles.clone());
                let transform_cycles = tiles.len() * point_count * self.inputs / POINTS_PER_CYCLE;
                machine.parallel_ranges(tiles.len(), transform_cycles, &|some| {
                    layer.transform(shared.get(), tiles.start + some.start..tiles.start + some.end);
                });
                machine.parallel_for(col_blocks, cycles, &|block| layer.multiply(shared.get(), block..block + 1));
            }
        }
    }
}
