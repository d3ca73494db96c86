//! Winograd convolution, which trades most multiplications for additions: tiles of the input and the filters are
//! transformed, multiplied point by point as matrices over the channels, and transformed back.
//!
//! A tile of a dilated convolution takes every `dilation`th pixel. An infinity or NaN in the input spreads to all the
//! outputs of the tiles that hold it.

mod scheme;
mod tile;

use std::ops::Range;

pub(super) use self::tile::Method;
use self::tile::{Inputs, METHODS, Outputs, Run, origin};
use super::{Axis, Usage, Weights, Windows};
use crate::gemm::{
    Float, Panels, Region, Right, Rows, Sink, Storage, Strip, TILE_ROWS, Target, locate_rows, multiply_block,
};
use crate::runtime::{Machine, Scratch, Shared, part};
use crate::simd::{Isa, MAX_LANES, Vector, dispatch};

/// Output channels that are multiplied and transformed back together. A multiple of every panel width.
const COLS: usize = 64;
/// Tiles in a block. Few keep their points in L2. Many are better with filters below [`SMALL_FILTERS`] bytes, whose
/// points are small too, and with filters above [`LARGE_FILTERS`], which each block has to fetch from memory.
const FEW_TILES: usize = 36;
const MANY_TILES: usize = 96;
const SMALL_FILTERS: usize = 200 << 10;
const LARGE_FILTERS: usize = 3 << 20;
/// A block of tiles spans whole dilations, so this bounds its size.
const MAX_DILATION: usize = 64;
/// Bytes that one core reads from memory in a cycle: 11 to 15 GB/s at about 3 GHz.
const BYTES_PER_CYCLE: f64 = 4.0;

/// The cheapest method for a layer by a rough count of cycles, if any clearly beats direct convolution.
pub(super) fn choose(isa: Isa, weights: &Weights, usage: Usage) -> Option<&'static Method> {
    let &Weights { inputs, outputs, .. } = weights;
    let (taps, dilations) = match weights.taps[..] {
        [x] => ([1, x.count], [1, x.dilation]),
        [y, x] => ([y.count, x.count], [y.dilation, x.dilation]),
        _ => return None,
    };
    let plain = weights.taps.iter().all(|taps| taps.stride == 1 && taps.dilation <= MAX_DILATION);
    if !plain || weights.groups != 1 || weights.float != Float::F32 || inputs.min(outputs) < MAX_LANES {
        return None;
    }
    // Networks tend to halve an image's sides as they double its channels: ResNet has 56 x 56 x 64. A signal is
    // taken to be short, which errs towards the methods with smaller filters.
    let side = (56 * 64 / inputs.min(outputs)).max(7);
    let size = usage.size.unwrap_or(if taps[0] == 1 { [1, side * side / 8] } else { [side, side] });
    let (images, lanes) = (usage.images.unwrap_or(1) as f64, isa.lanes() as f64);
    let cycles = |points: usize, tiles: usize, transform: f64| {
        let (rows, weights) = (images * tiles as f64 * points as f64, (points * inputs * outputs) as f64);
        let multiply = rows * (inputs * outputs) as f64 / (2.0 * lanes);
        // Fetching kept weights partly overlaps the multiplication; preparing them for one call does not.
        let fetch = 4.0 * weights / BYTES_PER_CYCLE;
        let product = if usage.keep { multiply.max(fetch) + 0.3 * multiply.min(fetch) } else { multiply + fetch };
        product + rows * (inputs + outputs) as f64 * transform
    };
    let direct = cycles(taps[0] * taps[1], size[0] * size[1], 0.0);
    let cost = |method: &Method| {
        let tiles = [0, 1].map(|axis| tile_count(size[axis], method.outputs[axis], dilations[axis]));
        cycles(method.point_count(), tiles[0] * tiles[1], 0.45)
    };
    if cfg!(test) {
        // Layers small enough to test would never be worth it, so take each method in turn.
        return METHODS.iter().filter(|method| method.taps == taps).cycle().nth(inputs);
    }
    let best = METHODS.iter().filter(|method| method.taps == taps).min_by(|a, b| cost(a).total_cmp(&cost(b)))?;
    (cost(best) < 0.85 * direct).then_some(best)
}

/// The tiles along an axis of `size` outputs.
fn tile_count(size: usize, outputs: usize, dilation: usize) -> usize {
    size.div_ceil(outputs * dilation) * dilation
}

impl Method {
    fn point_count(&self) -> usize {
        self.points[0] * self.points[1]
    }
}

/// Transformed filters: for each [`COLS`] outputs, a packed matrix for each point.
pub(crate) struct Winograd {
    method: &'static Method,
    inputs: usize,
    outputs: usize,
    lanes: usize,
    storage: Storage,
}

impl Winograd {
    /// # Safety
    /// The weights must be valid, and `method` one that [`choose`] gave for them.
    pub unsafe fn new(machine: &Machine, weights: &Weights, method: &'static Method, keep: bool) -> Self {
        /// Input channels gathered at a time: few enough to stay in L1 with all their taps.
        const INPUTS: usize = 32;
        let (&Weights { inputs, outputs, .. }, isa) = (weights, machine.isa);
        let (lanes, panel, taps) = (isa.lanes(), isa.panel(), weights.tap_count());
        let count = method.point_count() * inputs * outputs.next_multiple_of(lanes);
        let this = Self { method, inputs, outputs, lanes, storage: Storage::new(count * 4, keep) };
        machine.parallel_for(outputs.div_ceil(COLS), count, &|block| {
            let gathered = Scratch::<f32>::new(taps * INPUTS * panel);
            let (block, first, plane) = this.block(block);
            for col in block.clone().step_by(panel) {
                let cols = col..block.end.min(col + panel);
                let width = cols.len().next_multiple_of(lanes);
                for input in (0..inputs).step_by(INPUTS) {
                    let ptr = weights.ptr.wrapping_offset(input as isize * weights.input_pitch * 4);
                    let some = Weights { ptr, inputs: INPUTS.min(inputs - input), ..weights.clone() };
                    let count = some.inputs * width;
                    // SAFETY: the scratch holds these inputs' taps, and each task fills its own block.
                    some.as_matrices(|source| unsafe {
                        for tap in 0..taps {
                            source.pack_segment(
                                isa,
                                [0, tap],
                                cols.clone(),
                                gathered.ptr().cast(),
                                taps * some.inputs,
                                tap * some.inputs,
                            );
                        }
                        let to = first.add((col - block.start) * inputs + input * width);
                        (method.filter)(isa, gathered.ptr(), count, to, plane);
                    });
                }
            }
        });
        this
    }

    fn bytes(&self) -> usize {
        self.method.point_count() * self.inputs * self.outputs * 4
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
    /// See [`Filter::convolve`](super::Filter::convolve).
    pub unsafe fn convolve(&self, machine: &Machine, windows: &Windows, slope: Option<f32>, sink: &Sink) {
        let flat = Axis { input: 1, output: 1, taps: 1, start: 0, stride: 1, dilation: 1, pitch: 0 };
        let axes = [if windows.axes.len() == 2 { windows.axes[0] } else { flat }, *windows.last()];
        let counts = [0, 1].map(|i| tile_count(axes[i].output, self.method.outputs[i], axes[i].dilation as usize));
        let zeros = Scratch::filled(self.inputs, 0.0);
        let layer = Layer { filters: self, isa: machine.isa, windows, axes, counts, zeros: &zeros, slope, sink };

        let (tiles, points) = (windows.images * counts[0] * counts[1], self.method.point_count());
        let cycles = (tiles * points * self.inputs).saturating_mul(self.outputs) / (2 * self.lanes);
        let (threads, col_blocks) = (machine.threads_for(cycles), self.outputs.div_ceil(COLS));
        let block = if (SMALL_FILTERS..LARGE_FILTERS).contains(&self.bytes()) { FEW_TILES } else { MANY_TILES };
        let dilation = axes[1].dilation as usize;
        let unit = if dilation == 1 && tiles > 16 * TILE_ROWS { TILE_ROWS } else { dilation };
        let units = tiles.div_ceil(unit);
        let mut blocks = tiles.div_ceil(block).min(units);
        let by_tiles = threads == 1 || blocks >= threads || col_blocks < threads;
        if by_tiles {
            blocks = blocks.next_multiple_of(threads).min(units);
        }
        let tiles_of = |block: usize| {
            let units = part(units, blocks, block);
            units.start * unit..tiles.min(units.end * unit)
        };
        // SAFETY: tasks transform disjoint tiles, and then write disjoint tiles or channels.
        unsafe {
            if by_tiles {
                machine.parallel_for(blocks, cycles, &|block| {
                    let points = Points::new(tiles_of(block), points, self.inputs);
                    layer.transform(&points, points.tiles.clone());
                    layer.multiply(&points, 0..col_blocks);
                });
            } else {
                for tiles in (0..blocks).map(tiles_of) {
                    let points = Points::new(tiles.clone(), points, self.inputs);
                    let shared = Shared::new(&points);
                    machine.parallel_ranges(tiles.len(), points.plane * self.method.point_count() / 2, &|some| {
                        layer.transform(shared.get(), tiles.start + some.start..tiles.start + some.end);
                    });
                    machine.parallel_for(col_blocks, cycles, &|block| layer.multiply(shared.get(), block..block + 1));
                }
            }
        }
    }
}

/// A matrix of tiles by channels for each point.
struct Points {
    tiles: Range<usize>,
    channels: usize,
    plane: usize,
    memory: Scratch,
}

impl Points {
    fn new(tiles: Range<usize>, points: usize, channels: usize) -> Self {
        // An odd number of cache lines, so that the points of a tile fall in different cache sets.
        let plane = ((tiles.len() * channels).div_ceil(16) | 1) * 16;
        Self { tiles, channels, plane, memory: Scratch::new(points * plane) }
    }
}

/// One call's geometry. Tiles are counted in row-major order over images, `counts[0]` and `counts[1]`.
struct Layer<'a> {
    filters: &'a Winograd,
    isa: Isa,
    windows: &'a Windows,
    axes: [Axis; 2],
    counts: [usize; 2],
    zeros: &'a Scratch,
    slope: Option<f32>,
    sink: &'a Sink<'a>,
}

impl Layer<'_> {
    /// Calls `visit` with each run of `tiles`, which are among those of `points`, and with its image.
    fn runs(&self, points: &Points, mut tiles: Range<usize>, channels: usize, mut visit: impl FnMut(&Run, usize)) {
        while !tiles.is_empty() {
            let (line, x) = (tiles.start / self.counts[1], tiles.start % self.counts[1]);
            let run = Run {
                axes: &self.axes,
                top: origin(line % self.counts[0], self.filters.method.outputs[0], self.axes[0].dilation as usize),
                tiles: x..self.counts[1].min(x + tiles.len()),
                points: points.memory.ptr().wrapping_add((tiles.start - points.tiles.start) * points.channels),
                pitch: points.channels,
                plane: points.plane,
                channels,
            };
            visit(&run, line / self.counts[0]);
            tiles.start += run.tiles.len();
        }
    }

    unsafe fn transform(&self, to: &Points, tiles: Range<usize>) {
        self.runs(to, tiles, to.channels, |run, image| {
            let image = self.windows.ptr.wrapping_offset(image as isize * self.windows.image_pitch);
            // SAFETY: the image and the padding have the input channels.
            unsafe {
                (self.filters.method.input)(
                    self.isa,
                    run,
                    &Inputs { image, zeros: self.zeros.ptr(), slope: self.slope },
                )
            };
        });
    }

    /// Long signals come from memory while their small filters stay in cache. For those, this gives each strip of the
    /// block of `tiles` a piece to prefetch: of the block's residuals and results, and then of the next block's inputs.
    fn fetches(&self, tiles: &Range<usize>) -> Option<impl Iterator<Item = (*const f32, usize)> + use<>> {
        let (Winograd { method, inputs, outputs, .. }, line) = (self.filters, &self.axes[1]);
        if method.points[0] > 1 || self.filters.bytes() >= SMALL_FILTERS || line.pitch != *inputs as isize {
            return None;
        }
        let (image, x, len) = (
            tiles.start / self.counts[1],
            tiles.start % self.counts[1] * method.outputs[1],
            tiles.len() * method.outputs[1],
        );
        let target = self.sink.target.at(image * line.output + x, 0);
        let unread = (x + len) as isize + line.start + (line.taps as isize - 1) * line.dilation;
        let next = self.windows.ptr.wrapping_offset(image as isize * self.windows.image_pitch + unread * line.pitch);
        let streams =
            [(target.finish.residual, len * outputs), (target.ptr.cast_const(), len * outputs), (next, len * inputs)];
        let streams = streams.into_iter().filter(|(first, _)| !first.is_null());
        let pieces = (method.point_count() * outputs.div_ceil(self.isa.panel()) / streams.clone().count()).max(1);
        Some(streams.flat_map(move |(first, len)| {
            (0..pieces)
                .map(move |index| part(len, pieces, index))
                .map(move |piece| (first.wrapping_add(piece.start), piece.len()))
        }))
    }

    unsafe fn multiply(&self, from: &Points, col_blocks: Range<usize>) {
        let (Winograd { method, inputs, outputs, lanes, .. }, count) = (self.filters, from.tiles.len());
        let [height, width] = self.axes.map(|axis| axis.output);
        let line_step = self.axes[0].dilation as usize;
        let products =
            Points::new(from.tiles.clone(), method.point_count(), COLS.min(outputs.next_multiple_of(*lanes)));
        let (table, mut fetches) = (Scratch::new(count), self.fetches(&from.tiles));
        // SAFETY: the products are padded to whole vectors, and only pixels inside the image are stored.
        unsafe {
            locate_rows(from.memory.ptr(), *inputs as isize, 0..count, table.ptr());
            for (cols, filters, plane) in col_blocks.map(|block| self.filters.block(block)) {
                for point in 0..method.point_count() {
                    let rows = Rows { offset: point * from.plane, ..Rows::new(table.ptr(), count, 1, *inputs) };
                    let target = Target::plain(products.memory.ptr().add(point * products.plane), products.channels);
                    let (filters, width) = (filters.add(point * plane), cols.len().next_multiple_of(*lanes));
                    let Some(fetches) = &mut fetches else {
                        multiply_block(
                            self.isa,
                            &rows,
                            Right::Packed(Panels::of_f32(filters, *inputs)),
                            0..width,
                            &target,
                        );
                        continue;
                    };
                    dispatch!(self.isa, V => for col in (0..width).step_by(V::PANEL) {
                        let (panel, cols, target) =
                            (filters.add(col * inputs), V::PANEL.min(width - col), target.at(0, col));
                        let upcoming = fetches.next().unwrap_or((panel, 0));
                        Strip { rows, panel, cols, target, accumulates: false, upcoming }.run::<V>();
                    })
                }
                self.runs(&products, from.tiles.clone(), cols.len(), |run, image| {
                    let row = (image * height + run.top) * width;
                    let lines = height.saturating_sub(run.top).div_ceil(line_step).min(method.outputs[0]);
                    (method.output)(self.isa, run, &Outputs { target: self.sink.target.at(row, cols.start), lines });
                    // The run spans whole dilations, so its outputs have no gaps along a line.
                    let [left, right] =
                        [run.tiles.start, run.tiles.end].map(|index| width.min(index * method.outputs[1]));
                    for line in 0..lines {
                        let row = row + line * line_step * width + left;
                        self.sink.stored(Region { row, rows: right - left, step: 1, cols: cols.clone() });
                    }
                });
            }
        }
    }
}
