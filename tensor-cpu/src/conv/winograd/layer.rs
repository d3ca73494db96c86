//! One call's work on a block of tiles: transforming them, multiplying their points and transforming back.

use std::ops::Range;

use super::tile::{Inputs, Outputs, Run, origin, tile_count};
use super::{COLS, SMALL_FILTERS, Winograd, outliers};
use crate::conv::{Axis, Windows};
use crate::gemm::{Panels, Right, Rows, Strip, locate_rows, multiply_block};
use crate::product::{Region, Sink, Target};
use crate::runtime::{Machine, Scratch, part};
use crate::simd::{LINE, Vector, dispatch};

/// A matrix of tiles by channels for each point.
pub(super) struct Points {
    pub tiles: Range<usize>,
    channels: usize,
    plane: usize,
    memory: Scratch,
    /// For each tile, whether it has to be computed directly.
    has_outlier: Scratch<bool>,
}

impl Points {
    pub fn new(tiles: Range<usize>, points: usize, channels: usize) -> Self {
        // An odd number of cache lines, so that the points of a tile fall in different cache sets.
        let plane = ((tiles.len() * channels).div_ceil(LINE) | 1) * LINE;
        Self { memory: Scratch::new(points * plane), has_outlier: Scratch::new(tiles.len()), tiles, channels, plane }
    }
}

/// One call's geometry. Tiles are counted in row-major order over images, `counts[0]` and `counts[1]`.
///
/// It is *valid* if its windows and its sink are as [`Winograd::convolve`] needs them.
pub(super) struct Layer<'a> {
    filters: &'a Winograd,
    machine: &'a Machine,
    windows: &'a Windows,
    axes: [Axis; 2],
    counts: [usize; 2],
    zeros: Scratch,
    slope: Option<f32>,
    sink: &'a Sink<'a>,
}

impl<'a> Layer<'a> {
    pub fn new(
        filters: &'a Winograd,
        machine: &'a Machine,
        windows: &'a Windows,
        slope: Option<f32>,
        sink: &'a Sink<'a>,
    ) -> Self {
        // A signal is an image of one line.
        let flat = Axis { input: 1, output: 1, taps: 1, start: 0, stride: 1, dilation: 1, pitch: 0 };
        let axes = [if windows.axes.len() == 2 { windows.axes[0] } else { flat }, *windows.last()];
        let counts = [0, 1].map(|i| tile_count(axes[i].output, filters.method.outputs[i], axes[i].dilation as usize));
        Self { filters, machine, windows, axes, counts, zeros: Scratch::filled(filters.inputs, 0.0), slope, sink }
    }

    pub fn tile_count(&self) -> usize {
        self.windows.images * self.counts[0] * self.counts[1]
    }

    fn inputs(&self, image: usize) -> Inputs {
        let image = self.windows.ptr.wrapping_offset(image as isize * self.windows.image_pitch);
        Inputs { image, zeros: self.zeros.ptr(), slope: self.slope }
    }

    /// Calls `visit` with each run of `tiles`, which are among those of `points`, its image, and its first tile's place in `points`.
    fn runs(
        &self,
        points: &Points,
        mut tiles: Range<usize>,
        channels: usize,
        mut visit: impl FnMut(&Run, usize, usize),
    ) {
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
            visit(&run, line / self.counts[0], tiles.start - points.tiles.start);
            tiles.start += run.tiles.len();
        }
    }

    /// Fills in the points of some `tiles`, and whether each has an outlier.
    ///
    /// # Safety
    /// The layer must be valid, and `to` made for its method's points and its input channels. The tiles must be among
    /// those of `to`, and no other call may be given any of them.
    pub unsafe fn transform(&self, to: &Points, tiles: Range<usize>) {
        // SAFETY: the image and the padding have the input channels, and `to` has a flag for each tile of the run.
        self.runs(to, tiles, to.channels, |run, image, first| unsafe {
            let (method, inputs) = (self.filters.method, self.inputs(image));
            (method.input)(self.machine.isa, run, &inputs);
            outliers::find(self.machine.isa, method, run, &inputs, to.has_outlier.ptr().add(first));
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
        let pieces =
            (method.point_count() * outputs.div_ceil(self.machine.isa.panel()) / streams.clone().count()).max(1);
        Some(streams.flat_map(move |(first, len)| {
            (0..pieces)
                .map(move |index| part(len, pieces, index))
                .map(move |piece| (first.wrapping_add(piece.start), piece.len()))
        }))
    }

    /// Computes the outputs of a block of tiles, for some blocks of output channels.
    ///
    /// # Safety
    /// The layer must be valid. All the tiles of `from` must have been transformed, and span whole dilations. The
    /// blocks must exist, and no other call may be given one of them with the same tiles.
    pub unsafe fn multiply(&self, from: &Points, col_blocks: Range<usize>) {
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
                            self.machine.isa,
                            &rows,
                            Right::Packed(Panels::of_f32(filters, *inputs)),
                            0..width,
                            &target,
                        );
                        continue;
                    };
                    dispatch!(self.machine.isa, V => for col in (0..width).step_by(V::PANEL) {
                        let (panel, cols, target) =
                            (filters.add(col * inputs), V::PANEL.min(width - col), target.at(0, col));
                        let upcoming = fetches.next().unwrap_or((panel, 0));
                        Strip { rows, panel, cols, target, accumulates: false, upcoming }.run::<V>();
                    })
                }
                self.runs(&products, from.tiles.clone(), cols.len(), |run, image, first| {
                    let row = (image * height + run.top) * width;
                    let lines = height.saturating_sub(run.top).div_ceil(line_step).min(method.outputs[0]);
                    (method.output)(
                        self.machine.isa,
                        run,
                        &Outputs { target: self.sink.target.at(row, cols.start), lines },
                    );
                    for tile in (0..run.tiles.len()).filter(|tile| *from.has_outlier.ptr().add(first + tile)) {
                        let to = Outputs { target: self.sink.target.at(row, 0), lines };
                        outliers::recompute(
                            self.machine,
                            self.filters,
                            run,
                            tile,
                            &self.inputs(image),
                            &to,
                            cols.clone(),
                        );
                    }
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
