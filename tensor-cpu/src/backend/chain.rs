//! A depthwise convolution fused with the convolutions on either side of it.
//!
//! The chain runs a band of lines at a time through all its layers, so that the wide images between them, which are
//! most of a mobile network's memory traffic, never leave the cache.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::backend::{Kernel, Operand};
use tensor_core::op::{Axes, Conv, Op, Stage};
use tensor_core::prelude::*;
use tensor_core::{Error, Graph, Result, Uses};

use super::product::{epilogue, prepare_filter};
use super::views;
use crate::conv::{Axis, FEW_CHANNELS, Filter, Windows};
use crate::gemm::Sink;
use crate::layout::{Floats, View, innermost};
use crate::map::Epilogue;
use crate::ops::window::windows;
use crate::runtime::{Machine, Scratch, part};

/// The most layers in a chain: expansion, depthwise and projection.
const MAX_LAYERS: usize = 3;
/// The elements between the layers in one band: 256 KiB, half of a small L2. On Zen 3, speed is flat around that.
const BAND: usize = if cfg!(test) { 500 } else { 64 << 10 };
/// The output pixels in a band, at least, so that each fetch of the weights serves several tiles.
const MIN_BAND_PIXELS: usize = if cfg!(test) { 8 } else { 72 };
/// With fewer output lines than this for each thread, the lines computed twice cost more than sharing out each layer.
const MIN_TASK_LINES: usize = 4;

/// The stages of a convolution with or without an epilogue, or of a chain.
pub(super) fn stages(expr: &Expr) -> Option<Vec<Stage>> {
    match expr.op() {
        Op::Conv(_) => Some(vec![Stage { op: expr.op().clone(), operands: 2 }]),
        Op::Fused(stages) if matches!(stages[0].op, Op::Conv(_)) => Some(stages.to_vec()),
        _ => None,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Depthwise,
    Pointwise,
    /// A convolution of a few channels.
    Stem,
}

/// Whether a chain can hold these stages: 2-D `f32` convolutions around a depthwise one, whose epilogues, but for the
/// last, are the same at every pixel. Anyone can make a fused op, so the kernel asks too.
fn holds(stages: &[Stage], operands: &[Operand]) -> Option<()> {
    use Kind::{Depthwise, Pointwise, Stem};
    let (mut kinds, mut end) = (Vec::new(), 0);
    let sizes = |operand: &Operand| (0..operand.rank()).map(|axis| operand.size(axis)).collect::<Option<Vec<_>>>();
    for (index, stage) in stages.iter().enumerate() {
        end += stage.operands;
        let operands = &operands[end - stage.operands..end];
        if let Op::Conv(conv) = &stage.op {
            kinds.push(match sizes(operands.last().filter(|weights| weights.dtype == DType::F32)?)?[..] {
                [0, ..] | [_, 0, ..] => return None,
                [outputs, 1, _, _] if outputs == conv.groups => Depthwise,
                [_, _, 1, 1] if conv.groups == 1 => Pointwise,
                [_, inputs, _, _] if conv.groups == 1 && inputs < FEW_CHANNELS => Stem,
                _ => return None,
            });
        } else if index + 1 < stages.len() {
            for operand in operands {
                let is_per_channel = |(from_end, &size): (usize, &usize)| from_end == 2 || size == 1;
                sizes(operand)?.iter().rev().enumerate().all(is_per_channel).then_some(())?;
            }
        }
    }
    matches!(
        kinds[..],
        [Pointwise | Stem, Depthwise] | [Depthwise, Pointwise] | [Pointwise | Stem, Depthwise, Pointwise]
    )
    .then_some(())
}

fn join(expr: &Expr, uses: &Uses) -> Option<Result<Expr>> {
    let (mut later, source) = (stages(expr)?, expr.inputs().first()?);
    let earlier = stages(source).filter(|_| uses.is_single(source) && !source.is_constant())?;
    [source, expr].iter().all(|layer| layer.inputs()[1].is_constant()).then_some(())?;
    later[0].operands -= 1;
    let stages: Vec<Stage> = earlier.into_iter().chain(later).collect();
    let inputs: Vec<&Expr> = source.inputs().iter().chain(&expr.inputs()[1..]).collect();
    let operands = inputs.iter().map(|input| input.ty().as_tensor().ok().map(Operand::from));
    holds(&stages, &operands.collect::<Option<Vec<_>>>()?)?;
    Some(Expr::apply(Op::Fused(stages.into()), &inputs))
}

/// Joins the layers of each chain in a graph.
pub(super) fn rewrite(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|expr, uses| join(expr, uses).transpose())
}

/// Whether these are the stages of a chain, as [`rewrite`] makes them.
pub(super) fn is_chain(stages: &[Stage]) -> bool {
    (2..=MAX_LAYERS).contains(&convolutions(stages).count())
}

fn convolutions(stages: &[Stage]) -> impl Iterator<Item = &Conv> {
    stages.iter().filter_map(|stage| if let Op::Conv(conv) = &stage.op { Some(conv) } else { None })
}

pub(super) struct ChainKernel {
    machine: Machine,
    layers: Vec<Layer>,
}

struct Layer {
    filter: Arc<Filter>,
    /// Which of the op's inputs is the weights. The epilogue's operands follow it.
    weights: usize,
    epilogue: Option<(Epilogue, usize)>,
}

impl ChainKernel {
    pub fn new(machine: &Machine, stages: &[Stage], operands: &[Operand]) -> Result<Self> {
        holds(stages, operands).ok_or_else(|| Error::Unsupported("these convolutions do not form a chain".into()))?;
        let (mut layers, mut end) = (Vec::<Layer>::new(), 0);
        for stage in stages {
            end += stage.operands;
            match (&stage.op, layers.last_mut(), operands[end - 1].constant) {
                (Op::Conv(conv), _, Some(constant))
                    if conv.axes.len() == 2 && operands[end - 1].dtype == DType::F32 =>
                {
                    layers.push(Layer {
                        filter: prepare_filter(machine, conv, constant, None)?,
                        weights: end - 1,
                        epilogue: None,
                    });
                }
                (Op::Map(program), Some(layer @ Layer { epilogue: None, .. }), _) => {
                    let own = &operands[end - stage.operands..end];
                    layer.epilogue = Some((epilogue(program, DType::F32, own)?, own.len()));
                }
                _ => {
                    return Err(Error::Unsupported(format!(
                        "a chain of convolutions cannot hold this {}",
                        stage.op.name()
                    )));
                }
            }
        }
        Ok(Self { machine: machine.clone(), layers })
    }
}

impl Layer {
    /// Calls `produce` with the sink for `out`, which is dense and channels-last.
    unsafe fn with_sink(&self, machine: &Machine, inputs: &[View], out: View, produce: impl FnOnce(&Sink)) {
        match &self.epilogue {
            Some((epilogue, operands)) => {
                let bound = epilogue.bind(machine.isa, &inputs[self.weights + 1..][..*operands], out, &[0, 2, 3, 1]);
                // SAFETY: the caller vouches for the views.
                unsafe { bound.with_sink(produce) }
            }
            None => produce(&Sink::plain(out.floats(), out.shape[1])),
        }
    }
}

impl Kernel for ChainKernel {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        let (Op::Fused(stages), machine) = (op, &self.machine) else { unreachable!("the kernel was made for a chain") };
        let views = views(inputs, outputs)?;
        let (x, out) = (views[0], views[inputs.len()]);

        let mut geometry = SmallVec::<[(Windows, usize); MAX_LAYERS]>::new();
        let mut shape = [x.shape[0], x.shape[1], x.shape[2], x.shape[3]];
        for (layer, conv) in self.layers.iter().zip(convolutions(stages)) {
            let (w, from) = (views[layer.weights].shape, shape);
            let size = |axis: usize| conv.axes[axis - 2].count(from[axis], w[axis]).size();
            shape = [from[0], w[0], size(2)?, size(3)?];
            let dense = dense_strides(from);
            let input = if geometry.is_empty() { x } else { View { shape: &from, strides: &dense, ..x } };
            geometry.push((windows(input, w[2..].iter().copied().zip(&conv.axes), &shape), w[0]));
        }
        let suits = x.is_unit(1) || self.layers[0].filter.takes_any_layout(&geometry[0].0);
        let x = Floats::input(machine, x, suits, || innermost(1, 4));
        geometry[0].0.read_from(x.view().floats(), x.view().strides);

        // SAFETY: core has checked the operands against the op, and laid the output out as `order` asks.
        unsafe {
            self.layers[self.layers.len() - 1].with_sink(machine, &views, out, |sink| {
                Call { layers: &self.layers, geometry: &geometry, inputs: &views, sink }.run(machine);
            });
        }
        Ok(())
    }

    fn order(&self, _: &Op, _: &[&Tensor], _: &[usize]) -> Option<Axes> {
        Some(innermost(1, 4))
    }

    fn absorbs(&self, input: usize) -> bool {
        self.layers.iter().any(|layer| layer.weights == input)
    }
}

fn dense_strides([_, channels, height, width]: [usize; 4]) -> [isize; 4] {
    [height * width * channels, 1, width * channels, channels].map(|stride| stride as isize)
}

/// The input lines under these output lines.
fn lines_under(axis: &Axis, lines: &Range<usize>) -> Range<usize> {
    if lines.is_empty() {
        return 0..0;
    }
    let at = |line: usize| axis.start + (line * axis.stride) as isize;
    let end = at(lines.end - 1) + (axis.taps as isize - 1) * axis.dilation + 1;
    let [start, end] = [at(lines.start), end].map(|line| line.clamp(0, axis.input as isize) as usize);
    start..end
}

struct Call<'a> {
    layers: &'a [Layer],
    /// Each layer's windows over whole images, and its output channels.
    geometry: &'a [(Windows, usize)],
    inputs: &'a [View<'a>],
    sink: &'a Sink<'a>,
}

impl Call<'_> {
    /// The elements in one line of a layer's output.
    fn line_len(&self, layer: usize) -> usize {
        self.geometry[layer].0.axes[1].output * self.geometry[layer].1
    }

    unsafe fn run(&self, machine: &Machine) {
        let last = self.layers.len() - 1;
        let (windows, _) = &self.geometry[last];
        let (images, height, width) = (windows.images, windows.axes[0].output, windows.axes[1].output);
        let between: usize = (0..last).map(|layer| self.line_len(layer) * self.geometry[layer].0.axes[0].output).sum();
        let band = (BAND * height / between.max(1)).max(MIN_BAND_PIXELS.div_ceil(width));
        let cycles = images * between * 4;
        let threads = machine.threads_for(cycles);
        // Neighbouring tasks both compute the lines between them, so small images share out each layer instead.
        let parts = threads.div_ceil(images);
        // SAFETY: each task writes its own lines.
        unsafe {
            if parts > 1 && height < parts * MIN_TASK_LINES {
                return (0..images).for_each(|image| self.run_lines(machine, image, 0..height, height));
            }
            machine.parallel_for(images * parts, cycles, &|task| {
                self.run_lines(&machine.serial(), task / parts, part(height, parts, task % parts), band);
            });
        }
    }

    /// Computes some output lines of one image, at most `band` at a time.
    unsafe fn run_lines(&self, machine: &Machine, image: usize, lines: Range<usize>, band: usize) {
        let last = self.layers.len() - 1;
        let axis = |layer: usize| &self.geometry[layer].0.axes[0];
        let mut capacity = [band.min(lines.len()); MAX_LAYERS];
        for layer in (0..last).rev() {
            let next = axis(layer + 1);
            let span =
                capacity[layer + 1].saturating_sub(1) * next.stride + (next.taps - 1) * next.dilation as usize + 1;
            capacity[layer] = span.min(next.input);
        }
        let starts = [0, 1, 2].map(|end| (0..end.min(last)).map(|layer| capacity[layer] * self.line_len(layer)).sum());
        let memory = Scratch::<f32>::new(starts[last]);
        let buffer = |layer: usize| memory.ptr().wrapping_add(starts[layer]);
        // The lines of each layer's output that its buffer holds.
        let mut held = [const { 0..0 }; MAX_LAYERS];

        let bands = lines.len().div_ceil(band);
        for own in (0..bands).map(|index| part(lines.len(), bands, index)) {
            let (mut wanted, mut fresh) = ([const { 0..0 }; MAX_LAYERS], [const { 0..0 }; MAX_LAYERS]);
            fresh[last] = lines.start + own.start..lines.start + own.end;
            for layer in (0..last).rev() {
                wanted[layer] = lines_under(axis(layer + 1), &fresh[layer + 1]);
                let kept =
                    if held[layer].contains(&wanted[layer].start) { held[layer].end } else { wanted[layer].start };
                fresh[layer] = kept.min(wanted[layer].end)..wanted[layer].end;
            }
            for (index, layer) in self.layers.iter().enumerate() {
                let (mut windows, channels) = self.geometry[index].clone();
                let (under, len) = (lines_under(axis(index), &fresh[index]), self.line_len(index));
                let offset = image as isize * windows.image_pitch + under.start as isize * axis(index).pitch;
                windows.ptr = if index == 0 { windows.ptr.wrapping_offset(offset) } else { buffer(index - 1) };
                windows.images = 1;
                let start =
                    axis(index).start + (fresh[index].start * axis(index).stride) as isize - under.start as isize;
                windows.axes[0] = Axis { input: under.len(), output: fresh[index].len(), start, ..*axis(index) };
                let width = windows.axes[1].output;
                // SAFETY: a buffer has room for the lines wanted of it, and holds the lines under the next layer's.
                unsafe {
                    if index == last {
                        let first = (image * axis(last).output + fresh[last].start) * width;
                        self.sink.skipping(first, |sink| layer.filter.convolve(machine, &windows, sink));
                        continue;
                    }
                    let kept = fresh[index].start - wanted[index].start;
                    if kept > 0 {
                        buffer(index)
                            .copy_from(buffer(index).add((wanted[index].start - held[index].start) * len), kept * len);
                    }
                    held[index] = wanted[index].clone();
                    if windows.pixels() > 0 {
                        let shape = [1, channels, fresh[index].len(), width];
                        let ptr = buffer(index).add(kept * len).cast();
                        let out = View { ptr, dtype: DType::F32, shape: &shape, strides: &dense_strides(shape) };
                        layer.with_sink(machine, self.inputs, out, |sink| {
                            layer.filter.convolve(machine, &windows, sink)
                        });
                    }
                }
            }
        }
    }
}
