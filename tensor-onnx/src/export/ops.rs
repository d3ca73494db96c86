//! Each core op as ONNX nodes.

use tensor_core::Dim;
use tensor_core::backend::Operand;
use tensor_core::internal::DimExt;
use tensor_core::op::{Conv, Op, Pool, PoolKind, Reduction, Sweep, View};
use tensor_core::prelude::*;

use super::writer::{Attr, Writer, attribute};
use crate::Result;
use crate::error::bail;

/// Whether [`Writer::op`] writes a composite as it is. Attributes cannot be symbolic or negative.
pub(super) fn is_expressible(op: &Op, operands: &[Operand]) -> bool {
    let is_fixed = |sweep: &Sweep| sweep.pad_before.size().is_ok() && sweep.pad_after.size().is_ok();
    match op {
        Op::Conv(conv) => conv.axes.iter().all(is_fixed),
        Op::ConvTranspose(conv) => conv.axes.iter().all(|sweep| {
            sweep.pad_before.size().is_ok()
                && sweep.pad_after.known().is_some_and(|after| after > -(sweep.stride as i64))
        }),
        Op::Pool(pool) => pool.axes.iter().all(|axis| {
            let is_inside = |pad: &Dim| pad.size().is_ok_and(|pad| pad < axis.size);
            axis.overhang == 0 && is_inside(&axis.sweep.pad_before) && is_inside(&axis.sweep.pad_after)
        }),
        Op::Norm(norm) => {
            norm.centre
                && norm.axes > 0
                && operands.len() > 1
                && operands[1..].iter().all(|factor| factor.rank() == norm.axes)
        }
        Op::Map(_) | Op::Reduce { .. } | Op::MatMul | Op::Gather { .. } | Op::Scatter { .. } => true,
        Op::Softmax { .. } | Op::ArgReduce { .. } | Op::CumSum { .. } | Op::ArgSort { .. } => true,
        _ => false,
    }
}

fn axis_attr(axis: usize) -> (&'static str, Attr<'static>) {
    ("axis", Attr::Int(axis as i64))
}

fn geometry<'a>(sweeps: impl Iterator<Item = &'a Sweep> + Clone) -> [(&'static str, Attr<'static>); 3] {
    let (before, after) = (sweeps.clone().map(|sweep| &sweep.pad_before), sweeps.clone().map(|sweep| &sweep.pad_after));
    [
        ("strides", Attr::Ints(sweeps.clone().map(|sweep| sweep.stride as i64).collect())),
        ("dilations", Attr::Ints(sweeps.map(|sweep| sweep.dilation as i64).collect())),
        ("pads", Attr::Ints(before.chain(after).map(|pad| pad.known().unwrap_or(0).max(0)).collect())),
    ]
}

impl Writer<'_> {
    /// Writes the op of `expr` on values that have been written, and gives the name of its result.
    pub fn op(&mut self, expr: &Expr, inputs: &[&str]) -> Result<String> {
        Ok(match expr.op() {
            Op::Identity => inputs[0].into(),
            Op::Iota(len) => self.range(len)?,
            Op::Values { dtype, values, .. } => {
                let flat = self.sizes(values)?;
                let shaped = self.reshape(&flat, &expr.dims()?)?;
                self.cast(&shaped, *dtype)?
            }
            Op::View(view) => self.view(expr, view, inputs[0])?,
            Op::Map(program) => self.map(expr, program, inputs)?,
            Op::Reduce { op, axes } => {
                let axes = self.ints(axes.iter().map(|&axis| axis as i64))?;
                let name = if *op == Reduction::Product { "ReduceProd".into() } else { format!("Reduce{op:?}") };
                self.node(&name, &[inputs[0], &axes])
            }
            Op::MatMul => self.node("MatMul", inputs),
            &Op::Gather { axis } => self.gather(expr, axis, inputs)?,
            &Op::Scatter { axis, combine } => {
                let indices = self.expand(inputs[1], &expr.inputs()[2].dims()?)?;
                let reduction = match combine {
                    None => "none",
                    Some(Reduction::Sum) => "add",
                    Some(Reduction::Product) => "mul",
                    Some(Reduction::Min) => "min",
                    Some(Reduction::Max) => "max",
                };
                self.node_with(
                    "ScatterElements",
                    &[inputs[0], &indices, inputs[2]],
                    [axis_attr(axis), ("reduction", Attr::Text(reduction))],
                )
            }
            &Op::Concat { axis } => self.node_with("Concat", inputs, [axis_attr(axis)]),
            Op::Conv(conv) => self.convolution("Conv", conv, inputs),
            Op::ConvTranspose(conv) => {
                let result = self.convolution("ConvTranspose", conv, inputs);
                self.extend_last([(
                    "output_padding",
                    Attr::Ints(conv.axes.iter().map(|sweep| (-&sweep.pad_after).known().unwrap_or(0).max(0)).collect()),
                )]);
                result
            }
            Op::Pool(pool) => self.pool(pool, inputs),
            &Op::Softmax { axis, log } => {
                self.node_with(if log { "LogSoftmax" } else { "Softmax" }, inputs, [axis_attr(axis)])
            }
            Op::Norm(norm) => self.node_with(
                "LayerNormalization",
                inputs,
                [axis_attr(expr.ndim()? - norm.axes), ("epsilon", Attr::Float(norm.epsilon))],
            ),
            &Op::ArgReduce { axis, max, last } => self.node_with(
                if max { "ArgMax" } else { "ArgMin" },
                inputs,
                [axis_attr(axis), ("select_last_index", Attr::Int(last.into()))],
            ),
            &Op::CumSum { axis } => {
                let axis = self.constant(&Tensor::scalar(axis as i64))?;
                self.node("CumSum", &[inputs[0], &axis])
            }
            &Op::ArgSort { axis, descending } => {
                let (count, values, indices) =
                    (self.size(&expr.dim(axis)?)?, self.fresh("TopK"), self.fresh("indices"));
                self.named("TopK", &[inputs[0], &count], &values).output.push(indices.clone());
                self.extend_last([axis_attr(axis), ("largest", Attr::Int(descending.into()))]);
                indices
            }
            Op::Input => bail!(Argument, "the graph reads a {} that is not one of its inputs", expr.ty()),
            other => bail!(Unsupported, "{} cannot be exported to ONNX", other.name()),
        })
    }

    fn view(&mut self, expr: &Expr, view: &View, x: &str) -> Result<String> {
        Ok(match view {
            View::Reshape(shape) => self.reshape(x, shape)?,
            View::Permute(axes) => self.node_with(
                "Transpose",
                &[x],
                [("perm", Attr::Ints(axes.iter().map(|&axis| axis as i64).collect()))],
            ),
            View::Broadcast(shape) => self.expand(x, shape)?,
            View::Slice { axis, start, len, step } => {
                // An end before the first element has to be said from the other end.
                let end = start + len * step;
                let end = &end - end.is_less(0) * expr.inputs()[0].dim(*axis)?;
                let bounds = [start, &end, &(*axis).into(), step]
                    .into_iter()
                    .map(|dim| self.size(dim))
                    .collect::<Result<Vec<_>>>()?;
                self.node("Slice", &[x, &bounds[0], &bounds[1], &bounds[2], &bounds[3]])
            }
            View::Window { axis, size, step, dilation } => {
                let places =
                    Expr::iota(expr.dim(*axis)?)?.mul(*step)?.unsqueeze(1)?.add(Expr::iota(size)?.mul(*dilation))?;
                self.values(&[expr.inputs()[0].index_select(*axis, &places)?.move_axis(axis + 1, -1)?])?.remove(0)
            }
            _ => bail!(Unsupported, "{} cannot be exported to ONNX", expr.op().name()),
        })
    }

    fn reshape(&mut self, x: &str, shape: &[Dim]) -> Result<String> {
        let shape = self.sizes(shape)?;
        Ok(self.node_with("Reshape", &[x, &shape], [("allowzero", Attr::Int(1))]))
    }

    pub fn expand(&mut self, x: &str, shape: &[Dim]) -> Result<String> {
        let shape = self.sizes(shape)?;
        Ok(self.node("Expand", &[x, &shape]))
    }

    fn gather(&mut self, expr: &Expr, axis: usize, inputs: &[&str]) -> Result<String> {
        let (mut shape, indices) = (expr.dims()?, expr.inputs()[1].dims()?);
        if indices.iter().enumerate().all(|(other, size)| other == axis || *size == 1) {
            let flat = self.reshape(inputs[1], &indices[axis..=axis])?;
            return Ok(self.node_with("Gather", &[inputs[0], &flat], [axis_attr(axis)]));
        }
        let indices = self.expand(inputs[1], &shape)?;
        shape[axis] = 1.into();
        let data = self.expand(inputs[0], &shape)?;
        Ok(self.node_with("GatherElements", &[&data, &indices], [axis_attr(axis)]))
    }

    fn convolution(&mut self, op_type: &str, conv: &Conv, inputs: &[&str]) -> String {
        let result = self.node_with(op_type, inputs, geometry(conv.axes.iter()));
        self.extend_last([("group", Attr::Int(conv.groups as i64))]);
        result
    }

    fn pool(&mut self, pool: &Pool, inputs: &[&str]) -> String {
        let op_type = if pool.kind == PoolKind::Max { "MaxPool" } else { "AveragePool" };
        let result = self.node_with(op_type, inputs, geometry(pool.axes.iter().map(|axis| &axis.sweep)));
        self.extend_last([("kernel_shape", Attr::Ints(pool.axes.iter().map(|axis| axis.size as i64).collect()))]);
        if let PoolKind::Mean { count_padding } = pool.kind {
            self.extend_last([("count_include_pad", Attr::Int(count_padding.into()))]);
        }
        result
    }

    fn extend_last<const N: usize>(&mut self, attributes: [(&str, Attr); N]) {
        self.nodes.last_mut().expect("a node was just written").attribute.extend(attributes.map(attribute));
    }
}
