//! The ops that need no preparation, whose set-up is too small to be worth keeping.

use tensor_core::backend::{Kernel, Operand};
use tensor_core::op::{Axes, Op, Scoring};
use tensor_core::{DType, Error, Layout, Result, Tensor};

use super::launch::views;
use crate::layout::{View, innermost};
use crate::runtime::{Machine, catch_refusal};
use crate::{attention, conv, gemm, index, pool, reduce, resize, rows, select, sparse};

pub(super) struct Plain(pub Machine);

impl Plain {
    /// # Safety
    /// The views must be valid and fit `op`, which [`classify`](super::classify::classify) has found plain. The outputs
    /// must be dense in [`Kernel::order`], or in a layout that [`Kernel::writes`] accepts.
    unsafe fn launch(&self, op: &Op, inputs: &[View], outputs: &[View]) -> Result<()> {
        let (machine, x, out) = (&self.0, inputs[0], outputs[0]);
        // SAFETY: each kernel asks for the types that `classify` admits, and the layouts that `order` and `writes` do.
        unsafe {
            match op {
                Op::Reduce { op, axes } => reduce::reduce(machine, *op, axes, x, out),
                Op::CumSum { axis } => reduce::running::cumulative_sum(machine, *axis, x, out),
                Op::Gather { axis } => index::gather(machine, *axis, x, inputs[1], out)?,
                Op::Scatter { axis, combine } => index::scatter(machine, *axis, *combine, [inputs[1], inputs[2], out])?,
                Op::Sample => index::sample(machine, [x, inputs[1], inputs[2]], out),
                Op::MatMul => gemm::wide::multiply(machine, x, inputs[1], out),
                Op::ArgReduce { axis, max, last } => select::arg_reduce(machine, *axis, *max, *last, x, out),
                Op::ArgSort { axis, descending } => select::top(machine, *axis, *descending, x, None, out),
                Op::TopK(top) => select::top(machine, top.axis, top.largest, x, Some(out), outputs[1]),
                Op::Pad(pad) => resize::pad(machine, pad, x, inputs.get(1).copied(), out),
                Op::Resample { axis } => resize::resample(machine, *axis, [x, inputs[1], inputs[2]], out),
                Op::Pool(own) => pool::pool(machine, own, x, out),
                Op::Softmax { axis, log } => rows::softmax(machine, *axis, *log, x, out),
                Op::Norm(norm) => rows::norm::norm(machine, norm, x, &inputs[1..], out),
                Op::Attention(own) => {
                    let scoring = Scoring { has_mask: inputs.len() > 3, ..Scoring::default() };
                    attention::attend(machine, own, &scoring, inputs, out);
                }
                Op::AttentionWith(own, scoring) => attention::attend(machine, own, scoring, inputs, out),
                Op::AttentionGrad(own, scoring) => attention::gradient(machine, own, scoring, inputs, outputs),
                Op::ConvWeightsGrad { conv, .. } => conv::weights_gradient(machine, conv, x, inputs[1], out),
                Op::PoolGrad(own) => pool::gradient(machine, own, x, inputs[1], out),
                Op::NormGrad(norm) => rows::norm_gradient(machine, norm, inputs, out),
                _ => return Err(Error::Unsupported(format!("this CPU kernel does not run {}", op.name()))),
            }
        }
        Ok(())
    }
}

impl Kernel for Plain {
    fn run(&self, op: &Op, inputs: &[&Tensor], outputs: &mut [Tensor]) -> Result<()> {
        // SAFETY: these are core's operands for an op that `classify` has found plain.
        catch_refusal(|| unsafe {
            match op {
                Op::Sparse(op) => sparse::apply(&self.0, op, inputs[0], inputs[1], &mut outputs[0]),
                Op::Reduce { op, axes } if reduce::try_matrix(&self.0, *op, axes, inputs[0], &mut outputs[0])? => {
                    Ok(())
                }
                _ => {
                    let views = views(inputs, outputs)?;
                    self.launch(op.core(), &views[..inputs.len()], &views[inputs.len()..])
                }
            }
        })
    }

    fn order(&self, op: &Op, inputs: &[&Tensor], shape: &[usize]) -> Option<Axes> {
        let (x, is_row_major) =
            (View::outline(inputs[0].dtype(), inputs[0].layout()), inputs[0].layout().is_contiguous());
        match op.core() {
            Op::Reduce { .. } | Op::Pad(_) | Op::CumSum { .. } | Op::Gather { .. } if is_row_major => None,
            Op::Reduce { .. } | Op::Pad(_) | Op::CumSum { .. } | Op::Resample { .. } => Some(x.order()),
            // Each index then picks whole runs of the data, such as the channels of a pixel.
            Op::Gather { axis } => Some(x.order()).filter(|order| {
                let inner = order[order.len() - 1];
                inner != *axis && x.strides[inner] == 1 && inputs[1].shape()[inner] == 1 && !x.strides.contains(&0)
            }),
            Op::Sample => index::is_by_pixel(shape[1]).then(|| innermost(1, 3)),
            Op::Pool(_) => Some(pool::order(x)),
            Op::PoolGrad(_) => Some(innermost(1, shape.len())),
            Op::Softmax { axis, .. } if rows::across::suits(*axis, x) => Some(x.order()),
            Op::Softmax { axis, .. } => Some(innermost(*axis, shape.len())),
            Op::Norm(norm) => rows::norm::by_columns(norm, x),
            // The heads of a position lie together, as the projection that follows wants them.
            Op::Attention(_) | Op::AttentionWith(..) | Op::AttentionGrad(..) => Some(Axes::from_slice(&[0, 2, 1, 3])),
            // Taps, then inputs, then outputs: a matrix for each tap.
            Op::ConvWeightsGrad { .. } => Some((2..shape.len()).chain([1, 0]).collect()),
            _ => None,
        }
    }

    fn writes(&self, op: &Op, inputs: &[&Tensor], output: &Layout) -> bool {
        let (out, rank) = (View::outline(inputs[0].dtype(), output), output.shape().len());
        let order = || self.order(op, inputs, out.shape).unwrap_or_else(|| (0..rank).collect());
        match op {
            Op::Gather { .. } | Op::Pad(_) | Op::CumSum { .. } | Op::ArgReduce { .. } | Op::ArgSort { .. } => true,
            Op::Scatter { .. } => true,
            Op::Pool(_) if out.dtype == DType::F32 && !order().is_sorted() => out.row_pitch(&order()).is_some(),
            // Its operands' copies come from core, which would see the buffer as shared.
            Op::Sparse(_) => false,
            _ => out.is_dense(&order()),
        }
    }

    fn reads_along(&self, op: &Op, operands: &[Operand], input: usize) -> Option<usize> {
        // Narrower floats are copied anyway, as they are widened.
        (operands[input].dtype == DType::F32).then_some(())?;
        match (op.core(), input) {
            (Op::Sample, 0) if operands[0].size(1).is_some_and(index::is_by_pixel) => Some(1),
            (Op::Norm(norm), 0) if norm.axes == 1 => Some(operands[0].rank() - 1),
            (Op::Attention(_) | Op::AttentionWith(..), 0..=2) => Some(3),
            _ => None,
        }
    }
}
