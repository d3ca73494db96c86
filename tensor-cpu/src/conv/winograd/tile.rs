//! The transforms of whole tiles, a vector of channels at a time.

#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use super::scheme::Scheme;
use crate::conv::Axis;
use crate::product::Target;
use crate::runtime::{Reader, Saved, Writer};
use crate::simd::{Isa, Vector, dispatch};

/// Tiles of `H` x `W` points for filters of `KH` x `KW` taps, which give `MH` x `MW` outputs.
struct Tiling<const H: usize, const KH: usize, const MH: usize, const W: usize, const KW: usize, const MW: usize>;

/// One tiling's sizes, each as height and width, and its transforms. A transformed tile has its points `plane` apart.
///
/// Each transform needs what its function in `Tiling` does: `inputs`, `filter` and `outputs`.
pub(crate) struct Method {
    pub(super) points: [usize; 2],
    pub(super) taps: [usize; 2],
    pub(super) outputs: [usize; 2],
    pub(super) input: unsafe fn(Isa, &Run, &Inputs),
    /// `(from, count, to, plane)`: from a run of `count` weights, whole vectors, for each tap.
    pub(super) filter: unsafe fn(Isa, *const f32, usize, *mut f32, usize),
    pub(super) output: unsafe fn(Isa, &Run, &Outputs),
}

impl Method {
    pub(super) fn point_count(&self) -> usize {
        self.points[0] * self.points[1]
    }
}

/// Tiles side by side in one image, and where their points are held.
///
/// A run is *valid* for a method if each point of each tile has room for `channels`, which nothing else uses meanwhile.
pub(super) struct Run<'a> {
    pub axes: &'a [Axis; 2],
    /// The first output line.
    pub top: usize,
    /// The tiles' indices along the line.
    pub tiles: Range<usize>,
    /// The first point of the first tile.
    pub points: *mut f32,
    /// The distance between tiles.
    pub pitch: usize,
    pub plane: usize,
    pub channels: usize,
}

impl Run<'_> {
    /// Each tile's points and its first output along the line, when tiles have this many `outputs` along it.
    #[inline(always)]
    pub fn each(&self, outputs: usize) -> impl Iterator<Item = (*mut f32, usize)> {
        let dilation = self.axes[1].dilation as usize;
        let (mut left, mut phase) = (origin(self.tiles.start, outputs, dilation), self.tiles.start % dilation);
        (0..self.tiles.len()).map(move |index| {
            let tile = (self.points.wrapping_add(index * self.pitch), left);
            (left, phase) =
                if phase + 1 < dilation { (left + 1, phase + 1) } else { (left + 1 + (outputs - 1) * dilation, 0) };
            tile
        })
    }
}

/// The first output of the `index`th tile along an axis. Each `dilation` tiles in a row interleave.
#[inline(always)]
pub(super) fn origin(index: usize, outputs: usize, dilation: usize) -> usize {
    index / dilation * dilation * outputs + index % dilation
}

/// The tiles along an axis of `size` outputs.
pub(super) fn tile_count(size: usize, outputs: usize, dilation: usize) -> usize {
    size.div_ceil(outputs * dilation) * dilation
}

/// The image that a run lies in.
///
/// It is *valid* for a run if the padding, and each input pixel on the run's axes, has the run's channels side by side.
pub(super) struct Inputs {
    pub image: *const f32,
    /// A pixel of padding.
    pub zeros: *const f32,
    /// See [`Winograd::convolve`](super::Winograd::convolve).
    pub slope: Option<f32>,
}

/// The output of a run.
///
/// It is *valid* for a run if the target is, for the run's channels at each output of its tiles that is inside the
/// image.
pub(super) struct Outputs {
    /// The start of its first line.
    pub target: Target,
    /// How many of its lines lie inside the image.
    pub lines: usize,
}

pub(crate) static METHODS: [Method; 6] = [
    Tiling::<4, 3, 2, 4, 3, 2>::METHOD,
    Tiling::<6, 3, 4, 6, 3, 4>::METHOD,
    Tiling::<1, 1, 1, 4, 3, 2>::METHOD,
    Tiling::<1, 1, 1, 6, 3, 4>::METHOD,
    Tiling::<1, 1, 1, 8, 5, 4>::METHOD,
    Tiling::<1, 1, 1, 10, 7, 4>::METHOD,
];

impl Saved for &'static Method {
    fn write(&self, to: &mut Writer) -> std::io::Result<()> {
        METHODS.iter().take_while(|&other| !std::ptr::eq(other, *self)).count().write(to)
    }

    fn read(from: &mut Reader) -> Option<Self> {
        METHODS.get(usize::read(from)?)
    }
}

impl<const H: usize, const KH: usize, const MH: usize, const W: usize, const KW: usize, const MW: usize>
    Tiling<H, KH, MH, W, KW, MW>
{
    const METHOD: Method = {
        assert!(MH == Scheme::<H, KH>::OUTPUTS && MW == Scheme::<W, KW>::OUTPUTS);
        Method {
            points: [H, W],
            taps: [KH, KW],
            outputs: [MH, MW],
            // SAFETY: `Method::input` is called only with what `inputs` needs.
            input: |isa, run, from| dispatch!(isa, V => unsafe { Self::inputs::<V>(run, from) }),
            // SAFETY: `Method::filter` is called only with what `filter` needs.
            filter: |isa, from, len, to, plane| dispatch!(isa, V => unsafe { Self::filter::<V>(from, len, to, plane) }),
            // SAFETY: `Method::output` is called only with what `outputs` needs.
            output: |isa, run, to| dispatch!(isa, V => unsafe { Self::outputs::<V>(run, to) }),
        }
    };

    /// # Safety
    /// The [`Run`] and its [`Inputs`] must be valid, with at least a vector of channels.
    #[inline(always)]
    unsafe fn inputs<V: Vector>(run: &Run, from: &Inputs) {
        let [rows, cols] = *run.axes;
        let lines: [_; H] = std::array::from_fn(|y| {
            rows.source(run.top, y).map(|y| from.image.wrapping_offset(y as isize * rows.pitch))
        });
        for (to, left) in run.each(MW) {
            let mut pixels = [[from.zeros; W]; H];
            let inside = cols.source(left, 0).filter(|_| cols.source(left, W - 1).is_some());
            for (pixels, line) in pixels.iter_mut().zip(lines) {
                match (line, inside) {
                    (None, _) => {}
                    (Some(line), Some(first)) => {
                        for x in 0..W {
                            pixels[x] =
                                line.wrapping_offset((first as isize + x as isize * cols.dilation) * cols.pitch);
                        }
                    }
                    (Some(line), None) => {
                        for x in 0..W {
                            pixels[x] = cols
                                .source(left, x)
                                .map_or(from.zeros, |x| line.wrapping_offset(x as isize * cols.pitch));
                        }
                    }
                }
            }
            // SAFETY: every pixel is one of the image or the padding, and `to` is one of the run's tiles.
            unsafe { Self::input::<V>(&pixels, from.slope, run.channels, to, run.plane) }
        }
    }

    /// Transforms one tile.
    ///
    /// # Safety
    /// `channels` must be at least a vector. Each pixel must have that many, and `to` room for as many at each point.
    #[inline(always)]
    unsafe fn input<V: Vector>(
        pixels: &[[*const f32; W]; H],
        slope: Option<f32>,
        channels: usize,
        to: *mut f32,
        plane: usize,
    ) {
        for channel in (0..channels).step_by(V::LANES) {
            // The last vector may overlap the one before it.
            let channel = channel.min(channels - V::LANES);
            let mut columns = [[V::zero(); H]; W];
            // SAFETY: the vector ends within `channels`, and `to` steps through the `H * W` points.
            unsafe {
                for x in 0..W {
                    let mut column = [V::zero(); H];
                    for y in 0..H {
                        column[y] = V::load(pixels[y][x].add(channel));
                    }
                    if let (1, Some(slope)) = (H, slope) {
                        column[0] = column[0].max(column[0] * V::splat(slope));
                    }
                    columns[x] = Scheme::<H, KH>::input(column);
                }
                let mut to = to.add(channel);
                for y in 0..H {
                    let mut line = [V::zero(); W];
                    for x in 0..W {
                        line[x] = columns[x][y];
                    }
                    for point in Scheme::<W, KW>::input(line) {
                        point.store(to);
                        to = to.wrapping_add(plane);
                    }
                }
            }
        }
    }

    /// # Safety
    /// `count` must be whole vectors. `from` must have that many weights for each tap, and `to` room for as many at
    /// each point.
    #[inline(always)]
    unsafe fn filter<V: Vector>(from: *const f32, count: usize, to: *mut f32, plane: usize) {
        // A line of points at a time, so that few streams of stores are open at once.
        for y in 0..H {
            for at in (0..count).step_by(V::LANES) {
                // SAFETY: the vector ends within `count`, and the indices are those of a tap and of a point.
                unsafe {
                    let mut line = [V::zero(); KW];
                    for x in 0..KW {
                        let mut column = [V::zero(); KH];
                        for tap in 0..KH {
                            column[tap] = V::load(from.add((tap * KW + x) * count + at));
                        }
                        line[x] = Scheme::<H, KH>::filter(column)[y];
                    }
                    for (x, point) in Scheme::<W, KW>::filter(line).into_iter().enumerate() {
                        point.store(to.add((y * W + x) * plane + at));
                    }
                }
            }
        }
    }

    /// # Safety
    /// The [`Run`] and its [`Outputs`] must be valid, and each point must hold its channels padded to whole vectors.
    #[inline(always)]
    unsafe fn outputs<V: Vector>(run: &Run, to: &Outputs) {
        let (width, [line_step, step]) = (run.axes[1].output, run.axes.map(|axis| axis.dilation as usize));
        for (from, left) in run.each(MW) {
            let count = if left + (MW - 1) * step < width { MW } else { width.saturating_sub(left).div_ceil(step) };
            let mut lines = [to.target; MH];
            for y in 0..MH {
                lines[y] = to.target.at(y * line_step * width + left, 0).step_by(step);
            }
            // SAFETY: only the pixels inside the image are counted.
            unsafe { Self::output::<V>(from, run.plane, run.channels, &lines, [to.lines, count]) }
        }
    }

    /// Transforms one tile back, and stores the first `size` of its lines and of the pixels in each.
    ///
    /// # Safety
    /// Each point must hold `channels` padded to whole vectors, and each of those lines be valid for those pixels and
    /// channels.
    #[inline(always)]
    unsafe fn output<V: Vector>(
        from: *const f32,
        plane: usize,
        channels: usize,
        lines: &[Target; MH],
        size: [usize; 2],
    ) {
        for channel in (0..channels).step_by(V::LANES) {
            let mut columns = [[V::zero(); MH]; W];
            // SAFETY: only the pixels inside the image, and the channels asked for, are stored.
            unsafe {
                for x in 0..W {
                    let mut column = [V::zero(); H];
                    for y in 0..H {
                        column[y] = V::load(from.add((y * W + x) * plane + channel));
                    }
                    columns[x] = Scheme::<H, KH>::output(column);
                }
                for y in 0..size[0].min(MH) {
                    let mut line = [V::zero(); W];
                    for x in 0..W {
                        line[x] = columns[x][y];
                    }
                    let pixels: [V; MW] = Scheme::<W, KW>::output(line);
                    if size[1] >= MW && channel + V::LANES <= channels {
                        let mut tile = [[V::zero()]; MW];
                        for x in 0..MW {
                            tile[x] = [pixels[x]];
                        }
                        lines[y].store(0, channel, V::LANES, tile);
                    } else {
                        for (x, pixel) in pixels.into_iter().enumerate().take(size[1]) {
                            lines[y].store(x, channel, channels - channel, [[pixel]]);
                        }
                    }
                }
            }
        }
    }
}
