//! The cases of the composites that work along an axis: choosing, padding, resizing and stepping through a sequence.

use std::sync::Arc;

use super::primitives::NUMBERS;
use super::{Case, Draw, Family};
use crate::DType::{Bool, F32, I64, U8};
use crate::op::{Cell, Instr, Op, Pad, Recurrent, TopK, Unary};
use crate::ops::PadMode;
use crate::{Dim, Result, Scalar};

pub(super) const FAMILIES: &[Family] = &[
    ("top_k", 6, top_k),
    ("pad", 10, pad),
    ("resample", 6, resample),
    ("sample", 8, sample),
    ("recurrent", 5, recurrent),
];

fn top_k(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, shape) = (NUMBERS[index], if index == 0 { vec![2, 700] } else { draw.shape(60) });
    let (axis, edges) = (if index == 0 { 1 } else { draw.below(shape.len()) }, draw.edges(dtype)?.to_scalars()?);
    let top = TopK { axis, count: draw.below(shape[axis].min(40) + 1).into(), largest: draw.one_in(2) };
    Case::new(Op::TopK(top), [draw.tensor_of(&shape, dtype, |draw| draw.pick(&edges))?])
}

fn pad(draw: &mut Draw, index: usize) -> Result<Case> {
    let mode = [PadMode::Edge, PadMode::Reflect, PadMode::Symmetric, PadMode::Wrap].get(index % 5).copied();
    let dtype = if index < 5 { F32 } else { draw.pick(&NUMBERS) };
    let shape: Vec<usize> = draw.shape(12).into_iter().map(|size| size.max(mode.is_some().into())).collect();
    let amounts = shape.iter().map(|_| [(); 2].map(|()| Dim::from(draw.pick(&[0, 0, 1, 2, 5])))).collect();
    let mut inputs = vec![draw.tensor(&shape, dtype)?];
    inputs.extend(mode.is_none().then(|| draw.tensor(&[], dtype)).transpose()?);
    Case::new(Op::Pad(Pad { amounts, mode }), inputs)
}

fn resample(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, mut shape, taps) = (Draw::float(index), draw.shape(20), [draw.size(30), [1, 2, 2, 4, 4, 7][index]]);
    let axis = draw.below(shape.len());
    shape[axis] += 1;
    let indices = draw.tensor_of(&taps, I64, |draw| Scalar::Int(draw.below(shape[axis] + 4) as i64 - 2))?;
    let pixels = if dtype == F32 && draw.below(2) == 0 { U8 } else { dtype };
    Case::new(Op::Resample { axis }, [draw.tensor(&shape, pixels)?, indices, draw.tensor(&taps, dtype)?])
}

fn sample(draw: &mut Draw, index: usize) -> Result<Case> {
    let (dtype, channels) = (Draw::float(index), [1, 3, 4, 19][index % 4]);
    let (images, pixels) = (draw.positive(3), draw.positive(30));
    let taps = [images, draw.size(9), if index == 0 { 1100 } else { draw.size(30) }];
    let indices = draw.tensor_of(&taps, I64, |draw| Scalar::Int(draw.below(pixels + 4) as i64 - 2))?;
    let weights = draw.tensor_of(&taps, dtype, |draw| Scalar::Float(draw.below(4) as f64 / 4.0))?;
    Case::new(Op::Sample, [draw.tensor(&[images, channels, pixels], dtype)?, indices, weights])
}

fn recurrent(draw: &mut Draw, index: usize) -> Result<Case> {
    use Unary::{Sigmoid, Tanh};
    // Each with its functions, and the states' worth of its extra input.
    let (cell, functions, extras): (Cell, &[Unary], usize) = match index {
        0 => (Cell::Rnn, &[Tanh], 0),
        1 | 2 => (Cell::Gru { resets_product: index == 2 }, &[Sigmoid, Tanh], index - 1),
        _ => (Cell::Lstm { has_peepholes: index == 4, is_coupled: false }, &[Sigmoid, Tanh, Tanh], 3 * (index - 3)),
    };
    let (steps, batch, size, has_lengths) = (draw.size(4), draw.positive(4), draw.positive(19), draw.one_in(2));
    let mut shapes = vec![(vec![steps, batch, cell.gates() * size], F32), (vec![size, cell.gates() * size], F32)];
    shapes.extend((extras > 0).then(|| (vec![extras * size], F32)));
    shapes.extend(has_lengths.then(|| (vec![steps, batch, 1], Bool)));
    shapes.extend((0..cell.states()).map(|_| (vec![batch, size], F32)));
    let inputs = shapes.iter().map(|(shape, dtype)| draw.tensor(shape, *dtype)).collect::<Result<Vec<_>>>()?;
    let activations = functions.iter().map(|&function| [Instr::Input(0), Instr::Unary(function, 0)].into()).collect();
    Case::new(Op::Recurrent(Arc::new(Recurrent { cell, activations, has_lengths })), inputs)
}
