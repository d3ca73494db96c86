//! A chain of 2-D convolutions, run a *band* of output lines at a time through all its layers.
//!
//! The wide images between the layers, which are most of a mobile network's memory traffic, then never leave the cache.
//! Each has a [`LineBuffer`] with just the lines that the next layer is about to read. For one band:
//!
//! 1. From the last layer back, work out which lines each layer needs from the one before, and which of those its buffer
//!    still holds from the previous band. A 3 x 3 window, say, reads two of those again.
//! 2. From the first layer on, move the held lines to the front of the buffer, and compute the rest behind them.

use std::ops::Range;

use smallvec::SmallVec;
use tensor_core::DType;

use super::{Axis, Filter, Windows};
use crate::layout::View;
use crate::map::Epilogue;
use crate::product::Sink;
use crate::runtime::{Machine, Scratch, part};

/// The most layers in a chain: expansion, depthwise and projection.
pub(crate) const MAX_LAYERS: usize = 3;
/// The elements between the layers in one band: 256 KiB, half of a small L2. On Zen 3, speed is flat around that.
const BAND: usize = if cfg!(test) { 500 } else { 64 << 10 };
/// The output pixels in a band, at least, so that each fetch of the weights serves several tiles.
const MIN_BAND_PIXELS: usize = if cfg!(test) { 8 } else { 72 };
/// With fewer output lines than this for each thread, the lines computed twice cost more than sharing out each layer.
const MIN_TASK_LINES: usize = 4;
/// Roughly what a chain costs for each element between its layers, to weigh it against the cost of using threads.
const CYCLES_PER_ELEMENT: usize = 4;

/// The order in memory of an image's axes: batch, height, width, channel.
const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// The strides of dense channels-last images.
pub(crate) fn dense_strides([_, channels, height, width]: [usize; 4]) -> [isize; 4] {
    [height * width * channels, 1, width * channels, channels].map(|stride| stride as isize)
}

/// One layer of a chain.
pub(crate) struct Layer<'a> {
    pub filter: &'a Filter,
    /// Over whole images. Those of a later layer are dense and channels-last, and its pointer is not used.
    pub windows: Windows,
    /// The channels of its output.
    pub channels: usize,
    /// Unless it is the last layer, whose sink sees to that, what follows it and that map's other inputs. They must be the
    /// same at every pixel.
    pub epilogue: &'a Epilogue,
    pub operands: &'a [View<'a>],
}

impl Layer<'_> {
    /// The vertical axis.
    fn lines(&self) -> &Axis {
        &self.windows.axes[0]
    }

    fn width(&self) -> usize {
        self.windows.axes[1].output
    }

    /// The elements in one line of its output.
    fn line_len(&self) -> usize {
        self.width() * self.channels
    }

    /// The input lines that these output lines read, leaving out padding.
    fn lines_under(&self, outputs: &Range<usize>) -> Range<usize> {
        if outputs.is_empty() {
            return 0..0;
        }
        let axis = self.lines();
        let first_tap = |line: usize| axis.start + (line * axis.stride) as isize;
        let past_last_tap = first_tap(outputs.end - 1) + (axis.taps as isize - 1) * axis.dilation + 1;
        let inside = |line: isize| line.clamp(0, axis.input as isize) as usize;
        inside(first_tap(outputs.start))..inside(past_last_tap)
    }

    /// The most input lines that so many output lines read.
    fn most_lines_under(&self, outputs: usize) -> usize {
        let axis = self.lines();
        (outputs.saturating_sub(1) * axis.stride + (axis.taps - 1) * axis.dilation as usize + 1).min(axis.input)
    }

    /// The windows of just these output lines, over an image that has just the lines under them, starting at `first`.
    fn windows_for(&self, outputs: &Range<usize>, first: *const f32) -> Windows {
        let (axis, under) = (*self.lines(), self.lines_under(outputs));
        let start = axis.start + (outputs.start * axis.stride) as isize - under.start as isize;
        let mut windows = Windows { ptr: first, images: 1, ..self.windows.clone() };
        windows.axes[0] = Axis { input: under.len(), output: outputs.len(), start, ..axis };
        windows
    }
}

/// Some consecutive lines of the image between two layers.
struct LineBuffer {
    memory: Scratch,
    line_len: usize,
    /// The lines that it holds, from the start of the memory.
    held: Range<usize>,
}

impl LineBuffer {
    /// Those of the `wanted` lines that have to be computed. Bands move down, so they are always the last ones.
    fn missing(&self, wanted: &Range<usize>) -> Range<usize> {
        let first = if self.held.contains(&wanted.start) { self.held.end.min(wanted.end) } else { wanted.start };
        first..wanted.end
    }

    /// Makes the buffer start at the first `wanted` line, and gives the place for the [missing](Self::missing) ones.
    ///
    /// # Safety
    /// The memory must have room for the wanted lines.
    unsafe fn slide_to(&mut self, wanted: Range<usize>) -> *mut f32 {
        let (start, kept) = (self.memory.ptr(), self.missing(&wanted).start - wanted.start);
        if kept > 0 {
            // SAFETY: the kept lines are among those held. The copy allows for overlap.
            unsafe {
                start.copy_from(start.add((wanted.start - self.held.start) * self.line_len), kept * self.line_len)
            };
        }
        self.held = wanted;
        start.wrapping_add(kept * self.line_len)
    }
}

/// Computes a row of the sink for each output pixel of the last layer, of which there must be some.
///
/// # Safety
/// There must be two or three layers, with direct filters. The first one's windows must be as [`Filter::convolve`]
/// needs them, and each later one's must be its filter's, over the output of the one before. Every operand must be
/// valid, and the sink valid for the last layer's pixels and channels.
pub(crate) unsafe fn convolve(machine: &Machine, layers: &[Layer], sink: &Sink) {
    let Some((last, earlier)) = layers.split_last() else { return };
    let (images, height) = (last.windows.images, last.lines().output);
    let between: usize = earlier.iter().map(|layer| layer.line_len() * layer.lines().output).sum();
    let band = (BAND.saturating_mul(height) / between.max(1)).max(MIN_BAND_PIXELS.div_ceil(last.width()));
    let cycles = (images * between).saturating_mul(CYCLES_PER_ELEMENT);
    let parts = machine.threads_for(cycles).div_ceil(images);
    // SAFETY: each call writes its own lines of the sink.
    unsafe {
        // Neighbouring tasks both compute the lines between them, so small images share out each layer instead.
        if parts > 1 && height < parts * MIN_TASK_LINES {
            return (0..images).for_each(|image| convolve_lines(machine, layers, image, 0..height, height, sink));
        }
        machine.parallel_for(images * parts, cycles, &|task| {
            convolve_lines(&machine.serial(), layers, task / parts, part(height, parts, task % parts), band, sink);
        });
    }
}

/// Computes some output `lines` of one image, at most `band` at a time.
///
/// # Safety
/// As for [`convolve`]. The image and the lines must exist, and no other call may be given any of those lines.
unsafe fn convolve_lines(
    machine: &Machine,
    layers: &[Layer],
    image: usize,
    lines: Range<usize>,
    band: usize,
    sink: &Sink,
) {
    let last = layers.len() - 1;
    // `buffers[i]` lies between layers `i` and `i + 1`.
    let (mut buffers, mut capacity) = (SmallVec::<[LineBuffer; MAX_LAYERS]>::new(), band.min(lines.len()));
    for index in (0..last).rev() {
        capacity = layers[index + 1].most_lines_under(capacity);
        let line_len = layers[index].line_len();
        buffers.insert(0, LineBuffer { memory: Scratch::new(capacity * line_len), line_len, held: 0..0 });
    }

    let bands = lines.len().div_ceil(band);
    for band in (0..bands).map(|index| part(lines.len(), bands, index)) {
        // The output lines that each layer has to compute.
        let mut fresh = [const { 0..0 }; MAX_LAYERS];
        fresh[last] = lines.start + band.start..lines.start + band.end;
        for index in (0..last).rev() {
            fresh[index] = buffers[index].missing(&layers[index + 1].lines_under(&fresh[index + 1]));
        }

        let first_line = layers[0].lines_under(&fresh[0]).start as isize;
        let offset = image as isize * layers[0].windows.image_pitch + first_line * layers[0].lines().pitch;
        let mut input = layers[0].windows.ptr.wrapping_offset(offset);
        // SAFETY: a buffer has room for the lines under the next layer's, and holds them once its layer has run.
        unsafe {
            for (index, (layer, buffer)) in layers.iter().zip(&mut buffers).enumerate() {
                let to = buffer.slide_to(layers[index + 1].lines_under(&fresh[index + 1]));
                fill(machine, layer, &layer.windows_for(&fresh[index], input), to);
                input = buffer.memory.ptr();
            }
            let layer = &layers[last];
            let first_pixel = (image * layer.lines().output + fresh[last].start) * layer.width();
            sink.skipping(first_pixel, |sink| {
                layer.filter.convolve(machine, &layer.windows_for(&fresh[last], input), sink)
            });
        }
    }
}

/// Runs a layer that is not the last, and its epilogue.
///
/// # Safety
/// The windows must be as the layer's [`Filter::convolve`] needs them, over one image. The layer's operands must be
/// valid, and `to` must have room for the output.
unsafe fn fill(machine: &Machine, layer: &Layer, windows: &Windows, to: *mut f32) {
    if windows.pixels() == 0 {
        return;
    }
    let shape = [1, layer.channels, windows.axes[0].output, layer.width()];
    let out = View { ptr: to.cast(), dtype: DType::F32, shape: &shape, strides: &dense_strides(shape) };
    let lining = layer.epilogue.line_up(layer.operands, out, &CHANNELS_LAST);
    let epilogue = layer.epilogue.with(&lining, machine.isa, layer.operands, out);
    // SAFETY: the view covers the room at `to`, and the sink has a row for each of the windows' pixels.
    unsafe { epilogue.with_sink(|sink| layer.filter.convolve(machine, windows, sink)) }
}
