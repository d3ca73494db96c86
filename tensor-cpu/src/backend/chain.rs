//! A depthwise convolution with the convolutions on either side of it, which [`bands`] runs as one.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::backend::Operand;
use tensor_core::op::{Axes, Conv, Fused, Op};
use tensor_core::{DType, Error, Result};

use super::Cpu;
use super::launch::Routine;
use super::product::{image_axis, prepare_filter};
use crate::conv::bands::{self, MAX_LAYERS, dense_strides};
use crate::conv::{Filter, RawFilter, Usage, Windows};
use crate::layout::{View, innermost};
use crate::map::{Epilogue, Floats, Lining};
use crate::runtime::Machine;

type PerLayer<T> = SmallVec<[T; MAX_LAYERS]>;

pub(super) struct Chain(Vec<Layer>);

struct Layer {
    /// Which of the chain's inputs is its weights.
    weights: usize,
    /// Its weights, if they are constant.
    filter: Option<Arc<Filter>>,
    epilogue: Epilogue,
    /// Which of the chain's inputs are its epilogue's.
    others: Range<usize>,
}

pub(super) struct Geometry {
    /// Each layer's, over whole images.
    windows: PerLayer<Windows>,
    /// The last layer's.
    lining: Lining,
}

fn convolution(layer: &Fused) -> Result<&Conv> {
    let Op::Conv(conv) = &layer.core else {
        return Err(Error::Unsupported(format!("a chain of convolutions cannot hold {}", layer.core.name())));
    };
    Ok(conv)
}

fn layers_of(op: &Op) -> &[Fused] {
    if let Op::Chain(layers) = op { layers } else { &[] }
}

impl Chain {
    /// For layers that [`classify`](super::classify::classify) takes for a chain.
    pub fn new(cpu: &Cpu, chain: &[Fused], operands: &[Operand]) -> Result<Self> {
        let (mut layers, mut weights) = (Vec::new(), 1);
        for layer in chain {
            let (conv, stage) = (convolution(layer)?, layer.epilogue.as_ref());
            let others = weights + 1..weights + 1 + stage.map_or(0, |stage| stage.operands);
            let dtypes = operands[others.clone()].iter().map(|operand| operand.dtype);
            let epilogue = Epilogue::after_floats(stage.map(|stage| &stage.program), DType::F32, dtypes)?;
            let filter = operands[weights].constant.map(|w| prepare_filter(cpu, conv, w, Usage::BANDS)).transpose()?;
            layers.push(Layer { weights, filter, epilogue, others: others.clone() });
            weights = others.end;
        }
        Ok(Self(layers))
    }

    fn last(&self) -> &Layer {
        &self.0[self.0.len() - 1]
    }
}

impl Routine for Chain {
    type Setup = Geometry;

    fn set_up(&self, op: &Op, views: &[View]) -> Result<Geometry> {
        let (x, out, mut windows) = (views[0], views[views.len() - 1], PerLayer::new());
        let mut shape = [x.shape[0], x.shape[1], x.shape[2], x.shape[3]];
        for (layer, fused) in self.0.iter().zip(layers_of(op)) {
            let (conv, w, from) = (convolution(fused)?, views[layer.weights].shape, shape);
            let size = |axis: usize| conv.axes[axis - 2].count(from[axis], w[axis]).size();
            shape = [from[0], w[0], size(2)?, size(3)?];
            let between = View { shape: &from, strides: &dense_strides(from), ..x };
            let input = if windows.is_empty() { x } else { between };
            windows.push(Windows::over(input, w[2..].iter().copied().zip(&conv.axes), &shape));
        }
        let lining = self.last().epilogue.line_up(&views[self.last().others.clone()], out, &innermost(1, 4));
        Ok(Geometry { windows, lining })
    }

    unsafe fn launch(&self, machine: &Machine, op: &Op, geometry: &Geometry, views: &[View]) -> Result<()> {
        let mut filters = PerLayer::new();
        for (layer, fused) in self.0.iter().zip(layers_of(op)) {
            filters.push(match &layer.filter {
                Some(filter) => filter.clone(),
                None => {
                    let raw = RawFilter::new(convolution(fused)?, views[layer.weights], false);
                    // SAFETY: weights that were not prepared are not absorbed, so their view is valid.
                    Arc::new(unsafe { Filter::new(machine, &raw, Usage { keep: false, ..Usage::BANDS }) }?)
                }
            });
        }
        let mut layers = PerLayer::new();
        for ((layer, filter), windows) in self.0.iter().zip(&filters).zip(&geometry.windows) {
            let (channels, operands) = (views[layer.weights].shape[0], &views[layer.others.clone()]);
            layers.push(bands::Layer {
                filter,
                windows: windows.clone(),
                channels,
                epilogue: &layer.epilogue,
                operands,
            });
        }
        let suits = views[0].is_unit(1) || filters[0].takes_any_layout(&geometry.windows[0]);
        // SAFETY: the input is one of the valid views.
        let x = unsafe { Floats::input(machine, views[0], suits, || innermost(1, 4)) };
        layers[0].windows.read_from(x.view().floats(), x.view().strides);

        let (last, out) = (self.last(), views[views.len() - 1]);
        let epilogue = last.epilogue.with(&geometry.lining, machine.isa, &views[last.others.clone()], out);
        // SAFETY: `classify` has admitted these layers, and `set_up` made each one's windows for the output of the last.
        unsafe { epilogue.with_sink(|sink| bands::convolve(machine, &layers, sink)) };
        Ok(())
    }

    fn order(&self, _: &Op, rank: usize) -> Option<Axes> {
        Some(innermost(1, rank))
    }

    fn reads_along(&self, op: &Op, operands: &[Operand], input: usize) -> Option<usize> {
        let conv = convolution(layers_of(op).first()?).ok().filter(|_| input == 0)?;
        image_axis(conv, &operands[0], &operands[1])
    }

    fn absorbs(&self, input: usize) -> bool {
        self.0.iter().any(|layer| layer.weights == input && layer.filter.is_some())
    }
}
