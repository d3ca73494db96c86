//! Matrix products and convolutions of floats, with any epilogue. Constant weights are prepared once.

use std::sync::Arc;

use tensor_core::backend::{ConstantOperand, Operand, Parts};
use tensor_core::op::{Axes, Conv, Instr, Op, Precision};
use tensor_core::{DType, Result, Tensor};

use super::Cpu;
use super::classify::leaky_slope;
use super::launch::Routine;
use crate::conv::planar::{self, Planar};
use crate::conv::{FEW_CHANNELS, Filter, RawFilter, Usage, Windows};
use crate::gemm::{Packed, batched};
use crate::layout::{View, innermost};
use crate::map::{self, Bound, Code, Epilogue, Floats, Lining};
use crate::product::Sink;
use crate::runtime::{Machine, Scratch};

/// Its inputs are the left operand or the images, then the weights, then the epilogue's.
pub(super) struct Product {
    prologue: Option<Leaky>,
    weights: Option<Prepared>,
    /// A second form of constant filters with few channels. Each call takes the one that suits its layouts.
    planar: Option<Arc<Planar>>,
    epilogue: Epilogue,
    /// Whether the epilogue only stores the sums.
    is_bare: bool,
}

/// A leaky ReLU before a 1-D convolution.
struct Leaky {
    slope: f32,
    code: Code,
}

/// Constant weights, in the form that their kernel reads.
enum Prepared {
    Matrices(Arc<Packed>),
    Filter(Arc<Filter>),
}

pub(super) struct Geometry {
    lining: Lining,
    /// For a convolution.
    windows: Option<Windows>,
}

/// The axes of a product's output, outermost first. The last runs along the columns of its sums.
pub(super) fn order(core: &Op, rank: usize) -> Axes {
    innermost(if matches!(core, Op::Conv(_) | Op::ConvTranspose(_) | Op::IntConv(_)) { 1 } else { rank - 1 }, rank)
}

/// The axis that a convolution by these `weights` reads `x` along. One of a few channels takes any layout.
pub(super) fn image_axis(conv: &Conv, x: &Operand, weights: &Operand) -> Option<usize> {
    let is_stem = conv.groups == 1 && weights.size(1).is_none_or(|inputs| inputs < FEW_CHANNELS);
    (x.dtype == DType::F32 && !is_stem).then_some(1)
}

fn shape_of(conv: &Conv, weights: &Operand) -> Option<planar::Shape> {
    let shape: Option<Axes> = (0..weights.rank()).map(|axis| weights.size(axis)).collect();
    Some(planar::Shape::new(conv, &shape?))
}

/// How constant weights `w` will be used on `x`.
pub(super) fn usage(core: &Op, conv: &Conv, precision: Precision, x: &Operand, w: &Operand) -> Usage {
    let size = (2..).zip(&conv.axes).try_fold([1, 1], |size, (axis, sweep)| {
        Some([size[1], sweep.count(x.size(axis)?, w.size(axis)?).size().ok()?])
    });
    let (transposed, is_direct) = (matches!(core, Op::ConvTranspose(_)), precision == Precision::Direct);
    Usage { transposed, keep: true, is_direct, images: x.size(0), size }
}

pub(super) fn prepare_filter(cpu: &Cpu, conv: &Conv, w: ConstantOperand, usage: Usage) -> Result<Arc<Filter>> {
    let sweeps: Vec<_> = conv.axes.iter().map(|sweep| (sweep.stride, sweep.dilation)).collect();
    let pack = |values: &[Tensor]| {
        let raw = RawFilter::new(conv, View::input(&values[0])?, usage.transposed);
        // SAFETY: core has checked the weights against the op, and the view is of the whole tensor.
        unsafe { Filter::new(&cpu.machine, &raw, usage) }
    };
    cpu.prepared_then(&[w], (usage, conv.groups, sweeps), pack, |filter| {
        if let Filter::Winograd(winograd) = filter {
            // SAFETY: core checks each load against the constant's type and shape.
            unsafe { winograd.drop_originals(conv, w.loader()) };
        }
    })
}

impl Product {
    /// For any product of `f32` that has no other stage, and no constant weights.
    pub fn bare() -> Self {
        let epilogue = Epilogue::new(&[Instr::Input(0)], &[DType::F32], DType::F32);
        Self { prologue: None, weights: None, planar: None, epilogue, is_bare: true }
    }

    pub fn new(cpu: &Cpu, parts: &Parts<Operand>) -> Result<Self> {
        let machine = &cpu.machine;
        let x = &parts.prologue.map_or(parts.operands, |(_, own)| own)[0];
        let w = &parts.operands[parts.operands.len() - 1];
        let prologue = parts.prologue.zip(leaky_slope(parts)).map(|((program, _), slope)| Leaky {
            slope,
            code: Code::new(program.instrs(), |_| DType::F32, 1, DType::F32, None),
        });
        let (program, others) = parts.epilogue.unzip();
        let epilogue = Epilogue::after_floats(program, x.dtype, others.unwrap_or_default().iter().map(|x| x.dtype))?;

        let size = |from_end: usize| w.size(w.rank() - from_end).unwrap_or(0);
        let weights = match (parts.core, w.constant) {
            (_, None) => None,
            (Op::Conv(conv) | Op::ConvTranspose(conv), Some(constant)) => {
                let usage = usage(parts.core, conv, parts.precision, x, w);
                Some(Prepared::Filter(prepare_filter(cpu, conv, constant, usage)?))
            }
            _ if batched::stays_unpacked(size(2), size(1)) => None,
            (_, Some(constant)) => {
                // SAFETY: the view is of a whole tensor of floats.
                let pack = |b: &[Tensor]| unsafe { batched::pack(machine, View::input(&b[0])?, true) };
                Some(Prepared::Matrices(cpu.prepared(&[constant], (), pack)?))
            }
        };
        let planar = match (parts.core, w.constant, &prologue) {
            (Op::Conv(conv), Some(constant), None) if shape_of(conv, w).is_some_and(|layer| layer.may_pay()) => {
                // SAFETY: core has checked the weights against the op, and the view is of the whole tensor.
                let lay_out = |w: &[Tensor]| unsafe {
                    Planar::new(machine, &RawFilter::new(conv, View::input(&w[0])?, false), true)
                };
                Some(cpu.prepared(&[constant], conv.groups, lay_out)?)
            }
            _ => None,
        };
        Ok(Self { prologue, weights, planar, epilogue, is_bare: program.is_none() })
    }

    /// Runs a convolution by the planar method, if that is the quicker, and says whether it did.
    ///
    /// # Safety
    /// As for [`Product::convolve`], with a valid epilogue whose output is `out`.
    unsafe fn try_planar(
        &self,
        machine: &Machine,
        conv: &Conv,
        windows: &Windows,
        [x, w, out]: [View; 3],
        epilogue: &Bound,
    ) -> Result<bool> {
        let layer = planar::Shape::new(conv, w.shape);
        let is_channels_last = [x, out].map(|view| view.is_unit(1));
        if self.prologue.is_some() || !layer.is_quicker(machine.isa.lanes(), windows.last().output, is_channels_last) {
            return Ok(false);
        }
        // SAFETY: `w` is valid unless it was prepared, in both forms. The windows lie over the input as `f32`.
        unsafe {
            let planar = match &self.planar {
                Some(planar) => planar,
                None => &Planar::new(machine, &RawFilter::new(conv, w, false), false)?,
            };
            let (x, mut windows) = (Floats::input(machine, x, true, || x.order()), windows.clone());
            windows.read_from(x.view().floats(), x.view().strides);
            planar.convolve(machine, &windows, epilogue, out);
        }
        Ok(true)
    }

    /// # Safety
    /// The windows must be those of `conv` over `x`, and the sink valid for their pixels and the output channels. `x`
    /// must be valid, and so must `w` unless the weights are prepared.
    unsafe fn convolve(
        &self,
        machine: &Machine,
        op: &Op,
        conv: &Conv,
        mut windows: Windows,
        [x, w]: [View; 2],
        sink: &Sink,
    ) -> Result<()> {
        let for_this_call;
        let filter = if let Some(Prepared::Filter(filter)) = &self.weights {
            &**filter
        } else {
            let usage = Usage {
                transposed: matches!(op.core(), Op::ConvTranspose(_)),
                keep: false,
                is_direct: matches!(op, Op::Fused(fused) if fused.precision == Precision::Direct),
                images: Some(windows.images),
                size: Some(windows.axes.iter().fold([1, 1], |size, axis| [size[1], axis.output])),
            };
            // SAFETY: `w` is valid, since it was not prepared.
            for_this_call = unsafe { Filter::new(machine, &RawFilter::new(conv, w, usage.transposed), usage) }?;
            &for_this_call
        };
        let suits = x.is_unit(1) || filter.takes_any_layout(&windows);
        // SAFETY: the input is one of the valid views.
        let x = unsafe { Floats::input(machine, x, suits, || innermost(1, x.rank())) };
        let x = x.view();
        windows.read_from(x.floats(), x.strides);
        // SAFETY: the windows lie over `f32` images in a layout that the filter takes. The activated copy holds them all.
        unsafe {
            match (&self.prologue, filter) {
                (None, _) => filter.convolve(machine, &windows, sink),
                (Some(leaky), Filter::Winograd(filter)) => filter.convolve(machine, &windows, Some(leaky.slope), sink),
                (Some(leaky), _) => {
                    let (channels, len, activated) = (x.shape[1], x.shape[2], Scratch::<f32>::new(x.len()));
                    let strides = [channels * len, 1, channels].map(|stride| stride as isize);
                    map::run(machine, &leaky.code, &[x, View { ptr: activated.ptr().cast(), strides: &strides, ..x }]);
                    windows.read_from(activated.ptr(), &strides);
                    filter.convolve(machine, &windows, sink);
                }
            }
        }
        Ok(())
    }
}

impl Routine for Product {
    type Setup = Geometry;

    fn set_up(&self, op: &Op, views: &[View]) -> Result<Geometry> {
        let (x, w, others, out) = (views[0], views[1], &views[2..views.len() - 1], views[views.len() - 1]);
        let windows = match op.core() {
            Op::Conv(conv) | Op::ConvTranspose(conv) => {
                Some(Windows::over(x, w.shape[2..].iter().copied().zip(&conv.axes), out.shape))
            }
            _ => None,
        };
        Ok(Geometry { lining: self.epilogue.line_up(others, out, &order(op.core(), out.rank())), windows })
    }

    unsafe fn launch(&self, machine: &Machine, op: &Op, geometry: &Geometry, views: &[View]) -> Result<()> {
        let (x, w, others, out) = (views[0], views[1], &views[2..views.len() - 1], views[views.len() - 1]);
        let packed = if let Some(Prepared::Matrices(packed)) = &self.weights { Some(&**packed) } else { None };
        // SAFETY: the views fit the op and the geometry, and `w` is read only if it was not prepared.
        unsafe {
            if self.is_bare && self.weights.is_none() && batched::try_small(machine, x, w, out) {
                return Ok(());
            }
            let epilogue = self.epilogue.with(&geometry.lining, machine.isa, others, out);
            if let (Op::Conv(conv), Some(windows)) = (op.core(), &geometry.windows)
                && self.try_planar(machine, conv, windows, [x, w, out], &epilogue)?
            {
                return Ok(());
            }
            epilogue.with_sink(|sink| match (op.core(), &geometry.windows) {
                (Op::Conv(conv) | Op::ConvTranspose(conv), Some(windows)) => {
                    self.convolve(machine, op, conv, windows.clone(), [x, w], sink)
                }
                _ => batched::multiply(machine, x, w, packed, out.shape, sink),
            })
        }
    }

    fn order(&self, op: &Op, rank: usize) -> Option<Axes> {
        let has_few_channels = self.planar.as_ref().is_some_and(|planar| planar.channels() < FEW_CHANNELS);
        (matches!(op.core(), Op::Conv(_) | Op::ConvTranspose(_)) && !has_few_channels).then(|| innermost(1, rank))
    }

    fn reads_along(&self, op: &Op, operands: &[Operand], input: usize) -> Option<usize> {
        match (op.core(), input) {
            (Op::Conv(conv), 0) if shape_of(conv, &operands[1]).is_some_and(|layer| layer.keeps_planes()) => None,
            (Op::Conv(conv), 0) => image_axis(conv, &operands[0], &operands[1]),
            (Op::ConvTranspose(_), 0) if operands[0].dtype == DType::F32 => Some(1),
            (Op::MatMul, 0) if operands[0].dtype == DType::F32 => Some(operands[0].rank() - 1),
            _ => None,
        }
    }

    fn absorbs(&self, input: usize) -> bool {
        input == 1 && self.weights.is_some()
    }
}
