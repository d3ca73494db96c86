//! A pointwise convolution of a map, such as a squeeze-and-excite product or a normalisation and its ReLU. The map is
//! computed a band of lines at a time, and multiplied while that is in cache.

use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::backend::{Operand, Parts};
use tensor_core::op::{Axes, Op, Program, Sweep};
use tensor_core::{DType, Error, Result};

use super::Cpu;
use super::launch::{Routine, Views};
use super::product::prepare_filter;
use crate::conv::bands::dense_strides;
use crate::conv::{Filter, RawFilter, Usage, Windows};
use crate::layout::{Boxes, View, innermost};
use crate::map::{self, Code, Epilogue, Lining};
use crate::runtime::{Machine, Scratch, part};

/// The elements of a band: 256 KiB, half of a small L2.
const BAND: usize = if cfg!(test) { 300 } else { 64 << 10 };
/// The pixels in a band, at least, so that each fetch of the weights serves many tiles.
const MIN_BAND_PIXELS: usize = if cfg!(test) { 4 } else { 96 };

/// Its inputs are the map's, then the weights, then the epilogue's.
pub(super) struct Pointwise {
    map: Code,
    /// Which of the inputs is the weights.
    weights: usize,
    /// The weights, if they are constant.
    filter: Option<Arc<Filter>>,
    epilogue: Epilogue,
}

/// The map and its operands, if these parts are such a convolution of `f32` images.
pub(super) fn prologue<'a>(parts: &Parts<'a, Operand<'a>>) -> Option<(&'a Program, &'a [Operand<'a>])> {
    let (Some((program, own @ [_, ..])), Op::Conv(conv), [w]) = (parts.prologue, parts.core, parts.operands) else {
        return None;
    };
    let dtypes: SmallVec<[DType; 8]> = own.iter().map(|operand| operand.dtype).collect();
    let is_f32 = w.dtype == DType::F32 && matches!(program.result(&dtypes), Ok(DType::F32));
    let is_plain = conv.groups == 1 && conv.axes.len() == 2 && conv.axes.iter().all(|axis| *axis == Sweep::new(1, 0));
    (is_f32 && is_plain && [w.size(2), w.size(3)] == [Some(1); 2]).then_some((program, own))
}

impl Pointwise {
    /// For parts that have a [`prologue`].
    pub fn new(cpu: &Cpu, parts: &Parts<Operand>) -> Result<Self> {
        let (Some((program, own)), Op::Conv(conv), [w]) = (parts.prologue, parts.core, parts.operands) else {
            return Err(Error::Unsupported(format!("{} does not follow a map", parts.core.name())));
        };
        let map = Code::new(program.instrs(), |index| own[index].dtype, own.len(), DType::F32, None);
        let (last, others) = parts.epilogue.unzip();
        let epilogue = Epilogue::after_floats(last, DType::F32, others.unwrap_or_default().iter().map(|x| x.dtype))?;
        let filter = w.constant.map(|w| prepare_filter(cpu, conv, w, Usage::BANDS)).transpose()?;
        Ok(Self { map, weights: own.len(), filter, epilogue })
    }
}

impl Routine for Pointwise {
    type Setup = Lining;

    fn set_up(&self, _: &Op, views: &[View]) -> Result<Lining> {
        let (others, out) = (&views[self.weights + 1..views.len() - 1], views[views.len() - 1]);
        Ok(self.epilogue.line_up(others, out, &innermost(1, 4)))
    }

    unsafe fn launch(&self, machine: &Machine, op: &Op, lining: &Lining, views: &[View]) -> Result<()> {
        let (operands, w, out) = (&views[..self.weights], views[self.weights], views[views.len() - 1]);
        let Op::Conv(conv) = op.core() else { return Err(Error::Unsupported(format!("{} is no Conv", op.name()))) };
        let usage = Usage { keep: false, ..Usage::BANDS };
        let filter = match &self.filter {
            Some(filter) => filter,
            // SAFETY: weights that were not prepared are not absorbed, so their view is valid.
            None => &unsafe { Filter::new(machine, &RawFilter::new(conv, w, false), usage) }?,
        };
        let ([images, height, width], channels) = ([out.shape[0], out.shape[2], out.shape[3]], w.shape[1]);
        let lines = (BAND / (width * channels).max(1)).max(MIN_BAND_PIXELS.div_ceil(width));
        let cycles = out.len().saturating_mul(channels) / (2 * machine.isa.lanes());
        let (threads, most) = (machine.threads_for(cycles), (height * width / MIN_BAND_PIXELS).clamp(1, height));
        let bands = height.div_ceil(lines).next_multiple_of(threads.div_ceil(images)).min(most);
        // With too few bands to go round, the threads share out each one.
        let serial = machine.serial();
        let (outer, inner) = if images * bands < threads { (&serial, machine) } else { (machine, &serial) };

        let epilogue = self.epilogue.with(lining, machine.isa, &views[self.weights + 1..views.len() - 1], out);
        // SAFETY: the operands broadcast to the images, so each has a band's part of them. The windows lie over the band,
        // which the map has just written, and each task has its own pixels of the sink.
        unsafe {
            epilogue.with_sink(|sink| {
                outer.parallel_for(images * bands, cycles, &|task| {
                    let (image, lines) = (task / bands, part(height, bands, task % bands));
                    let (shape, memory) =
                        ([1, channels, lines.len(), width], Scratch::<f32>::new(lines.len() * width * channels));
                    let band = View {
                        ptr: memory.ptr().cast(),
                        dtype: DType::F32,
                        shape: &shape,
                        strides: &dense_strides(shape),
                    };
                    let parts = Boxes::new(operands, &[image, 0, lines.start, 0]);
                    map::run(inner, &self.map, &parts.views(&shape).chain([band]).collect::<Views>());
                    let windows = Windows::over(band, [1, 1].into_iter().zip(&conv.axes), &shape);
                    sink.skipping((image * height + lines.start) * width, |sink| {
                        filter.convolve(inner, &windows, sink)
                    });
                })
            })
        };
        Ok(())
    }

    fn order(&self, _: &Op, rank: usize) -> Option<Axes> {
        Some(innermost(1, rank))
    }

    fn absorbs(&self, input: usize) -> bool {
        input == self.weights && self.filter.is_some()
    }
}
