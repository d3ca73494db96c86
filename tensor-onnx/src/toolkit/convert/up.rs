//! The steps up at which an operator changed in a way that its schemas do not show.

use tensor_core::prelude::*;

use super::edit::Edit;
use super::expand;
use crate::data::{code_of, dtype_named};
use crate::error::{bail, ensure};
use crate::proto::{AttributeProto, GraphProto, NodeProto};
use crate::{Result, Size, ValueType};

pub(super) fn adapt(e: &mut Edit, op: &str) -> Result<()> {
    match (e.opset, op) {
        (2, "Pad") => e.take("paddings").into_iter().for_each(|pads| e.set("pads", pads)),
        (2, "LpPool" | "GlobalLpPool") => {
            let p = e.float_or("p", 2.0);
            ensure!(p.fract() == 0.0, Unsupported, "opset 2 needs a whole number for p, which is {p}");
            e.set("p", p as i64);
        }
        (2, "Split") => e.make_attribute(1, "split")?,
        // The first schema misspells its default.
        (3, "GRU") => e.set("direction", &*e.text_or("direction", "forward")),
        (4, "Concat") => e.set("axis", e.int_or("axis", 1)),
        (5, "Reshape") => e.make_input("shape", 1)?,
        (6, "Cast") => e.set("to", i64::from(code_of(dtype_named(&e.text_or("to", ""))?)?)),
        (6, "Tile") => {
            let (tiles, axis) = (e.take_scalar(1)?.unwrap_or(1i64), e.take_scalar(2)?.unwrap_or(0i64));
            let mut repeats = vec![1; e.shape(0)?.len()];
            repeats[e.axis(axis)?] = tiles;
            let repeats = e.ints(&repeats)?;
            e.set_input(1, repeats);
        }
        (7, "Add" | "Sub" | "Mul" | "Div" | "Pow" | "And" | "Or" | "Xor" | "Equal" | "Greater" | "Less") => {
            if let (Some(1), Some(axis)) = (e.take("broadcast").map(|flag| flag.i()), e.take("axis")) {
                align(e, e.axis(axis.i())? as i64)?;
            }
        }
        (7, "PRelu") if e.rank(1)? == 1 => align(e, 1)?,
        (7, "Gemm") => drop(e.take("broadcast")),
        (7, "BatchNormalization" | "Dropout") => drop(e.take("is_test")),
        (7, "RNN" | "GRU" | "LSTM") => drop(e.take("output_sequence")),
        (7, "Upsample") => {
            let [height, width] =
                ["height_scale", "width_scale"].map(|name| e.take(name).map_or(1.0, |scale| scale.f()));
            e.set("scales", vec![1.0, 1.0, height, width]);
            e.set("mode", e.text_or("mode", "nearest").trim_start_matches("bi"));
        }
        (9, "Upsample") => {
            let scales = e.take("scales").unwrap_or_default().floats;
            let scales = e.constant(&Tensor::vector(scales))?;
            e.set_input(1, scales);
        }
        (9, "Scan") => unbatch_scan(e)?,
        (10, "Upsample") => e.node.op_type = Some("Resize".into()),
        (10, "Slice") => {
            (1..).zip(["starts", "ends", "axes"]).try_for_each(|(index, name)| e.make_input(name, index))?
        }
        (10, "TopK") => {
            let k = e.take("k").unwrap_or_default().i();
            let k = e.ints(&[k])?;
            e.set_input(1, k);
        }
        (10, "Dropout") if e.has_output(1) => expand::cast_output(e, 1, DType::Bool, e.dtype(0)?)?,
        (11, "Scatter") => e.node.op_type = Some("ScatterElements".into()),
        (11, "Clip") => (1..).zip(["min", "max"]).try_for_each(|(index, name)| scalar_input(e, name, index, None))?,
        (11, "Pad") => {
            e.make_input("pads", 1)?;
            scalar_input(e, "value", 2, None)?;
        }
        (11, "OneHot") => expand::negative_indices(e, false)?,
        (11, "Resize") => resize(e)?,
        (12, "Dropout") => scalar_input(e, "ratio", 1, Some(DType::F32))?,
        (13, "Softmax" | "LogSoftmax" | "Hardmax") => softmax(e)?,
        (13, "ReduceSum" | "Squeeze" | "Unsqueeze") => e.make_input("axes", 1)?,
        (13, "Split") => e.make_input("split", 1)?,
        (13, "Resize") => {
            e.forbid("coordinate_transformation_mode", &["tf_half_pixel_for_nn"])?;
            // An empty tensor stood for an input that is left out.
            for index in 1..e.node.input.len() {
                if e.shape(index).is_ok_and(|shape| shape == [Size::Fixed(0)]) {
                    e.take_value::<f32>(index)?;
                }
            }
        }
        (14, "BatchNormalization") if e.has_output(1) => e.set("training_mode", 1),
        (14, "BatchNormalization") => e.node.output.truncate(1),
        (16, "RoiAlign") => e.set("coordinate_transformation_mode", "output_half_pixel"),
        (13, "MeanVarianceNormalization") if e.attribute("axes").is_none() => e.set("axes", vec![0i64, 2, 3]),
        (18, "Split") if !e.has_input(1) => e.set("num_outputs", e.node.output.len() as i64),
        (18, _) if op.starts_with("Reduce") => e.make_input("axes", 1)?,
        (19, "QuantizeLinear") if e.dtype(0).is_ok_and(|dtype| dtype == DType::I32) => {
            let x = e.cast(&e.input(0), DType::I32, DType::F32)?;
            e.set_input(0, x);
        }
        (20, "DFT") => {
            let axis = e.take("axis").map_or(1, |axis| axis.i());
            let axis = e.constant(&Tensor::scalar(axis))?;
            e.set_input(2, axis);
        }
        (20, "GridSample") => e.set("mode", e.text_or("mode", "bilinear").trim_start_matches("bi")),
        (21, "GroupNormalization") => expand::group_norm(e, true)?,
        (24, "Cast" | "CastLike") => expand::saturated_infinity(e, false)?,
        (29, "HammingWindow") => {
            e.set("alpha", expand::HAMMING[0]);
            e.set("beta", expand::HAMMING[1]);
        }
        _ => {}
    }
    Ok(())
}

/// Turns a float attribute into an input, by default of the first input's type.
fn scalar_input(e: &mut Edit, name: &str, index: usize, dtype: Option<DType>) -> Result<()> {
    if let Some(value) = e.take(name) {
        let constant = e.scalar(value.f().into(), dtype.map_or_else(|| e.dtype(0), Ok)?)?;
        e.set_input(index, constant);
    }
    Ok(())
}

/// Lines the second input up with the first one's axes from `axis` on, by adding axes after its own.
fn align(e: &mut Edit, axis: i64) -> Result<()> {
    let added: Vec<i64> = (e.rank(1)?..e.rank(0)? - axis).collect();
    if !added.is_empty() {
        let aligned = e.along("Unsqueeze", &e.input(1), added)?;
        e.set_input(1, aligned);
    }
    Ok(())
}

/// Until opset 13 these work on the input flattened to a matrix at `axis`.
fn softmax(e: &mut Edit) -> Result<()> {
    let (x, axis) = (e.input(0), e.int_or("axis", 1));
    let is_last =
        |shape: &[Size]| e.axis(axis).is_ok_and(|axis| shape[axis + 1..].iter().all(|size| *size == Size::Fixed(1)));
    if axis == -1 || e.shape(0).is_ok_and(is_last) {
        return Ok(());
    }
    let (shape, matrix) = (e.op("Shape", &[&x]), e.emit("Flatten", &[&x], &[AttributeProto::new("axis", axis)]));
    e.set_input(0, matrix);
    e.set("axis", 1);
    let result = e.commit(0)?;
    e.becomes("Reshape", &[&result, &shape]);
    Ok(())
}

/// In opset 10 the nearest element is the one before where an axis grows, and the one after where it shrinks.
fn resize(e: &mut Edit) -> Result<()> {
    let (x, scales, roi) = (e.input(0), e.input(1), e.constant(&Tensor::zeros(&[0], DType::F32)?)?);
    e.set("coordinate_transformation_mode", "asymmetric");
    e.node.input = vec![x.clone(), roi.clone(), scales.clone()];
    if e.text_or("mode", "nearest") != "nearest" {
        return Ok(());
    }
    if !e
        .value(1)
        .and_then(|scales| scales.to_vec::<f32>())
        .is_ok_and(|scales| scales.iter().all(|&scale| scale >= 1.0))
    {
        let one = e.scalar(1.0, DType::F32)?;
        let shrinking = e.op("Min", &[&scales, &one]);
        let attributes = e.node.clone().with_attribute("nearest_mode", "ceil").attribute;
        e.node.input[0] = e.emit("Resize", &[&x, &roi, &shrinking], &attributes);
        e.node.input[2] = e.op("Max", &[&scales, &one]);
    }
    e.set("nearest_mode", "floor");
    Ok(())
}

/// In opset 8 every operand has a batch axis, which a second Scan around the first now goes over.
fn unbatch_scan(e: &mut Edit) -> Result<()> {
    if e.has_input(0) || e.node.input.is_empty() {
        bail!(Unsupported, "opset 9 has no input sequence_lens");
    }
    e.node.input.remove(0);
    e.take("directions").into_iter().for_each(|directions| e.set("scan_input_directions", directions));
    let [inputs, outputs] =
        [e.node.input.len(), e.node.output.len()].map(|count| Vec::from_iter((0..count).map(|_| e.fresh("row"))));
    let mut body = GraphProto::new("batch");
    body = inputs.iter().fold(body, |body, name| body.with_input(name, &ValueType::Unknown));
    body = outputs.iter().fold(body, |body, name| body.with_output(name, &ValueType::Unknown));
    let attribute = std::mem::take(&mut e.node.attribute);
    e.set("num_scan_inputs", inputs.len() as i64);
    e.set(
        "body",
        body.with_node(NodeProto { input: inputs, output: outputs, attribute, ..NodeProto::new("Scan", [], []) }),
    );
    // Committing it has the facts of the new body found.
    let first = e.commit(0)?;
    e.give(0, &first);
    Ok(())
}
