//! Operators, and details of their meaning, written out in simpler operators.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use tensor_core::DType;

use super::edit::Edit;
use crate::Result;
use crate::data::dtype_of;

/// The coefficients of a Hamming window before opset 29.
pub(super) const HAMMING: [f32; 2] = [25.0 / 46.0, 21.0 / 46.0];

/// Keeps the type of an output that the node now gives as `from`.
pub(super) fn cast_output(e: &mut Edit, output: usize, from: DType, to: DType) -> Result<()> {
    let value = e.commit(output)?;
    let value = e.cast(&value, from, to)?;
    e.give(output, &value);
    Ok(())
}

/// `op` of `x` and a number.
fn with(e: &mut Edit, op: &str, x: &str, number: f64, dtype: DType) -> Result<String> {
    let number = e.scalar(number, dtype)?;
    Ok(e.op(op, &[x, &number]))
}

pub(super) fn swish(e: &mut Edit) -> Result<()> {
    let x = e.input(0);
    let scaled = with(e, "Mul", &x, e.float_or("alpha", 1.0).into(), e.dtype(0)?)?;
    let gate = e.op("Sigmoid", &[&scaled]);
    e.becomes("Mul", &[&x, &gate]);
    Ok(())
}

pub(super) fn gelu(e: &mut Edit) -> Result<()> {
    let (stored, dtype) = (e.dtype(0)?, e.dtype(0)?.accumulator());
    let x = e.cast(&e.input(0), stored, dtype)?;
    let curve = if e.text_or("approximate", "none") == "tanh" {
        let cube = with(e, "Pow", &x, 3.0, dtype)?;
        let cube = with(e, "Mul", &cube, 0.044_715, dtype)?;
        let sum = e.op("Add", &[&x, &cube]);
        let scaled = with(e, "Mul", &sum, FRAC_2_PI.sqrt(), dtype)?;
        e.op("Tanh", &[&scaled])
    } else {
        let scaled = with(e, "Mul", &x, FRAC_1_SQRT_2, dtype)?;
        e.op("Erf", &[&scaled])
    };
    let gate = with(e, "Add", &curve, 1.0, dtype)?;
    let gated = e.op("Mul", &[&x, &gate]);
    let y = with(e, "Mul", &gated, 0.5, dtype)?;
    let y = e.cast(&y, dtype, stored)?;
    e.give(0, &y);
    Ok(())
}

/// `x` with unit deviation over `axes`, then its mean and its deviation.
fn standardise(e: &mut Edit, x: &str, axes: Vec<i64>, centres: bool, dtype: DType) -> Result<[String; 3]> {
    let mean = if centres { e.along("ReduceMean", x, axes.clone())? } else { String::new() };
    let centred = if centres { e.op("Sub", &[x, &mean]) } else { x.into() };
    let square = e.op("Mul", &[&centred, &centred]);
    let variance = e.along("ReduceMean", &square, axes)?;
    let variance = with(e, "Add", &variance, e.float_or("epsilon", 1e-5).into(), dtype)?;
    let deviation = e.op("Sqrt", &[&variance]);
    Ok([e.op("Div", &[&centred, &deviation]), mean, deviation])
}

/// LayerNormalization if it `centres`, and else RMSNormalization.
pub(super) fn layer_norm(e: &mut Edit, centres: bool) -> Result<()> {
    let (dtype, axis) = (e.dtype(0)?.accumulator(), e.int_or("axis", -1));
    let axes = if axis == -1 { vec![-1] } else { (e.axis(axis)? as i64..e.rank(0)?).collect() };
    let x = e.cast(&e.input(0), e.dtype(0)?, dtype)?;
    let [mut y, mean, deviation] = standardise(e, &x, axes, centres, dtype)?;
    for (index, op) in [(1, "Mul"), (2, "Add")] {
        if e.has_input(index) {
            let operand = e.cast(&e.input(index), e.dtype(index)?, dtype)?;
            y = e.op(op, &[&y, &operand]);
        }
    }
    let mut results = vec![e.cast(&y, dtype, e.dtype(1)?)?];
    let stash = dtype_of(e.int_or("stash_type", 1))?;
    results.push(if e.has_output(1) { e.cast(&mean, dtype, stash)? } else { String::new() });
    if e.has_output(2) {
        let inverse = e.op("Reciprocal", &[&deviation]);
        results.push(e.cast(&inverse, dtype, stash)?);
    }
    results.iter().enumerate().for_each(|(index, value)| e.give(index, value));
    Ok(())
}

/// Before opset 29 epsilon is fixed.
pub(super) fn mean_variance_norm(e: &mut Edit) -> Result<()> {
    const EPSILON: f32 = 1e-9;
    let mut axes = e.attribute("axes").map_or(vec![0, 2, 3], |axes| axes.ints.clone());
    let epsilon = e.take("epsilon").map_or(EPSILON, |epsilon| epsilon.f());
    if epsilon == EPSILON {
        // The onnx package cannot check the operator in opset 18 unless its axes are written out.
        e.set("axes", axes);
        return Ok(());
    }
    if axes.is_empty() {
        axes.extend(0..e.rank(0)?);
    }
    let (stored, dtype) = (e.dtype(0)?, e.dtype(0)?.accumulator());
    let x = e.cast(&e.input(0), stored, dtype)?;
    let mean = e.along("ReduceMean", &x, axes.clone())?;
    let centred = e.op("Sub", &[&x, &mean]);
    let square = e.op("Mul", &[&centred, &centred]);
    let variance = e.along("ReduceMean", &square, axes)?;
    let deviation = e.op("Sqrt", &[&variance]);
    let deviation = with(e, "Add", &deviation, epsilon.into(), dtype)?;
    let y = e.op("Div", &[&centred, &deviation]);
    let y = e.cast(&y, dtype, stored)?;
    e.give(0, &y);
    Ok(())
}

/// The scale and bias have a value for each group before opset 21, and for each channel since.
pub(super) fn group_norm(e: &mut Edit, is_per_group: bool) -> Result<()> {
    let (stored, dtype, groups) = (e.dtype(0)?, e.dtype(0)?.accumulator(), e.int_or("num_groups", 1));
    let x = e.cast(&e.input(0), stored, dtype)?;
    let (shape, rows) = (e.op("Shape", &[&x]), e.ints(&[0, groups, -1])?);
    let grouped = e.op("Reshape", &[&x, &rows]);
    let [mut y, ..] = standardise(e, &grouped, vec![2], true, dtype)?;
    let is_per_group = is_per_group && e.size(1, 0).ok().is_none_or(|size| size == groups);
    if !is_per_group {
        let (whole, channels) = (e.op("Reshape", &[&y, &shape]), e.ints(&[0, 0, -1])?);
        y = e.op("Reshape", &[&whole, &channels]);
    }
    for (index, op) in [(1, "Mul"), (2, "Add")] {
        let operand = e.cast(&e.input(index), stored, dtype)?;
        let column = e.along("Unsqueeze", &operand, vec![1])?;
        y = e.op(op, &[&y, &column]);
    }
    let y = e.cast(&y, dtype, stored)?;
    e.becomes("Reshape", &[&y, &shape]);
    Ok(())
}

/// Keeps what OneHot does with a negative index. Since opset 11 it `wraps`, and before that it matched no class.
pub(super) fn negative_indices(e: &mut Edit, wraps: bool) -> Result<()> {
    let indices = e.cast(&e.input(0), e.dtype(0)?, DType::I64)?;
    let depth = e.cast(&e.input(1), e.dtype(1)?, DType::I64)?;
    let depth = if e.rank(1).is_ok_and(|rank| rank == 1) { e.along("Squeeze", &depth, vec![0])? } else { depth };
    let is_negative = with(e, "Less", &indices, 0.0, DType::I64)?;
    let instead = if wraps { e.op("Add", &[&indices, &depth]) } else { depth };
    let indices = e.op("Where", &[&is_negative, &instead, &indices]);
    e.set_input(0, indices);
    Ok(())
}

/// Keeps what a saturating cast to a format with no negative zero does with infinity. Since opset 24 that `saturates`
/// too, and before it became NaN.
pub(super) fn saturated_infinity(e: &mut Edit, saturates: bool) -> Result<()> {
    let to = if e.node.op_type() == "Cast" { dtype_of(e.int_or("to", 0)) } else { e.dtype(1) };
    let Ok(to @ (DType::F8E4M3FNUZ | DType::F8E5M2FNUZ)) = to else { return Ok(()) };
    if e.int_or("saturate", 1) == 0 || !e.dtype(0)?.is_float() {
        return Ok(());
    }
    let dtype = if e.dtype(0)? == DType::F64 { DType::F64 } else { DType::F32 };
    let x = e.cast(&e.input(0), e.dtype(0)?, dtype)?;
    let x = if saturates {
        let (low, high) = (e.scalar(to.limits().0.to_f64(), dtype)?, e.scalar(to.limits().1.to_f64(), dtype)?);
        e.op("Clip", &[&x, &low, &high])
    } else {
        let (is_infinite, nan) = (e.op("IsInf", &[&x]), e.scalar(f64::NAN, dtype)?);
        e.op("Where", &[&is_infinite, &nan, &x])
    };
    e.set_input(0, x);
    Ok(())
}
