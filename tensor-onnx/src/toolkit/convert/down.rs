//! The steps down at which an operator changed in a way that its schemas do not show, or first appeared.

use tensor_core::Dim;
use tensor_core::internal::DimExt;
use tensor_core::prelude::*;

use super::edit::Edit;
use super::expand;
use crate::data::{dtype_of, name_of};
use crate::error::{bail, ensure};
use crate::proto::{AttributeProto, TensorProto};
use crate::toolkit::simplify::constant_value;
use crate::{Result, Size};

const MAPPING: &str = "coordinate_transformation_mode";

/// The numbers are those of the opset that is being left.
pub(super) fn adapt(e: &mut Edit, op: &str) -> Result<()> {
    let (opset, x) = (e.opset, e.input(0));
    if opset == 10 {
        positive_axes(e, op)?;
    }
    match (opset + 1, op) {
        (29, "HammingWindow") => {
            let given = [("alpha", 0.54), ("beta", 0.46)]
                .map(|(name, default)| e.take(name).map_or(default, |value| value.f()));
            ensure!(
                given == expand::HAMMING,
                Unsupported,
                "opset 28 has only the coefficients 25/46 and 21/46, not {given:?}"
            );
        }
        (29, "Gemm") => ensure!(e.rank(0)? == 2, Unsupported, "opset 28 needs A to be a matrix"),
        (29, "GatherND" | "ScatterND") => {
            e.forbid("reduction", &["mean"])?;
            let indices = e.cast(&e.input(1), e.dtype(1).unwrap_or(DType::I32), DType::I64)?;
            e.set_input(1, indices);
        }
        (29, "MeanVarianceNormalization") => expand::mean_variance_norm(e)?,
        (29, "ScatterElements") => e.forbid("reduction", &["mean"])?,
        (29, "LinearAttention") if e.int_or("v_num_heads", 0) == e.int_or("kv_num_heads", 0) => {
            drop(e.take("v_num_heads"))
        }
        (28, "Mod") if e.int_or("fmod", 0) == 0 => {
            ensure!(!e.dtype(0)?.is_float(), Unsupported, "opset 27 has only fmod = 1 for floats");
        }
        (27, "Range") => drop(e.take("stash_type")),
        (24, "Cast" | "CastLike") => {
            e.take("round_mode");
            expand::saturated_infinity(e, true)?;
        }
        (24, "Attention") if e.has_input(3) && !e.has_input(6) => attention_mask(e)?,
        (24, "Swish") => expand::swish(e)?,
        (23, "RMSNormalization") => expand::layer_norm(e, false)?,
        (23, "DequantizeLinear") if dtype_of(e.int_or("output_dtype", 0)).ok() == e.dtype(1).ok() => {
            drop(e.take("output_dtype"))
        }
        (22, "MaxPool" | "AveragePool" | "LpPool") if e.int_or("ceil_mode", 0) != 0 => ceil_mode(e)?,
        (21, "GroupNormalization") => expand::group_norm(e, false)?,
        (21, "QuantizeLinear") if e.int_or("block_size", 0) == 0 => {
            if let Some(Ok(dtype)) = e.take("output_dtype").map(|code| dtype_of(code.i())).filter(|_| !e.has_input(2)) {
                let shape: Vec<usize> =
                    (0..e.shape(1)?.len()).map(|axis| Ok(e.size(1, axis)? as usize)).collect::<Result<_>>()?;
                let zero = e.constant(&Tensor::zeros(&[], dtype)?.broadcast_to(&shape)?)?;
                e.set_input(2, zero);
            }
        }
        (20, "Gelu") => expand::gelu(e)?,
        (20, "DFT") => {
            let axis = e.take_scalar(2)?.unwrap_or(-2i64);
            e.set("axis", e.axis(axis).map_or(axis, |axis| axis as i64));
        }
        (20, "GridSample") => {
            ensure!(e.rank(0)? == 4, Unsupported, "opset 19 samples only images of rank 4");
            let mode = e.text_or("mode", "linear");
            e.set("mode", &*if mode == "nearest" { mode } else { format!("bi{mode}") });
        }
        // It concerns only the 8-bit floats, which the final check refuses.
        (19, "Cast" | "CastLike" | "QuantizeLinear") => drop(e.take("saturate")),
        (19, "Pad") => e.forbid("mode", &["wrap"])?,
        (19, "Resize") if e.text_or(MAPPING, "") == "half_pixel_symmetric" => symmetric_resize(e)?,
        (19, "AveragePool") | (18, "LpPool") | (10, "MaxPool") => {
            e.node.attribute.retain(|list| list.name() != "dilations" || list.ints.iter().any(|&step| step != 1));
        }
        (18, "Mish") => {
            let soft = e.op("Softplus", &[&x]);
            let gate = e.op("Tanh", &[&soft]);
            e.becomes("Mul", &[&x, &gate]);
        }
        (18, "ScatterElements" | "ScatterND") => e.forbid("reduction", &["max", "min"])?,
        (18, "Split") => split(e)?,
        (18, "Pad") => pad_axes(e)?,
        (18, "Resize") => resize_axes(e)?,
        (18, _) | (13, "ReduceSum") if op.starts_with("Reduce") => reduce(e, op)?,
        (17, "LayerNormalization") => expand::layer_norm(e, true)?,
        (16, "RoiAlign") => {
            let mode = e.text_or(MAPPING, "half_pixel");
            ensure!(
                mode == "output_half_pixel",
                Unsupported,
                "opset 15 has no coordinate_transformation_mode {mode:?}"
            );
            e.take(MAPPING);
        }
        (15, "CastLike") => {
            e.set("to", i64::from(crate::data::code_of(e.dtype(1)?)?));
            (e.node.op_type, e.node.input) = (Some("Cast".into()), vec![x]);
        }
        (15, "Shape") if e.int_or("start", 0) != 0 || e.attribute("end").is_some() => {
            let (start, end) = (e.int_or("start", 0), e.int_or("end", i64::MAX));
            let (shape, start, end) = (e.op("Shape", &[&x]), e.ints(&[start])?, e.ints(&[end])?);
            e.becomes("Slice", &[&shape, &start, &end]);
        }
        (14, "HardSwish") => {
            let gate = e.emit(
                "HardSigmoid",
                &[&x],
                &[AttributeProto::new("alpha", 1.0 / 6.0), AttributeProto::new("beta", 0.5)],
            );
            e.becomes("Mul", &[&x, &gate]);
        }
        (14, "Reshape") if e.int_or("allowzero", 0) != 0 => allow_zero(e)?,
        (13, "Softmax" | "LogSoftmax" | "Hardmax") => softmax(e)?,
        (13, "Squeeze" | "Unsqueeze") => e.make_attribute(1, "axes")?,
        (13, "Split") => e.make_attribute(1, "split")?,
        (13, "Resize") => {
            for index in 1..3 {
                if !e.has_input(index) {
                    let empty = e.constant(&Tensor::zeros(&[0], DType::F32)?)?;
                    e.set_input(index, empty);
                }
            }
        }
        (12, "GreaterOrEqual" | "LessOrEqual") => {
            let y = e.input(1);
            let (strict, equal) = (e.op(op.trim_end_matches("OrEqual"), &[&x, &y]), e.op("Equal", &[&x, &y]));
            e.becomes("Or", &[&strict, &equal]);
        }
        (12, "Constant") => {
            if let Some(tensor) = constant_value(&e.node) {
                e.node.attribute = vec![AttributeProto::new("value", TensorProto { name: None, ..tensor })];
            }
        }
        (12, "Dropout") => {
            ensure!(e.take_scalar(2)? != Some(true), Unsupported, "opset 11 has no training_mode");
            // Outside training neither has any effect.
            let ratio = e.take_scalar::<f32>(1).ok().flatten();
            ratio.into_iter().for_each(|ratio| e.set("ratio", ratio));
            e.take("seed");
            e.node.input.truncate(1);
        }
        (11, "Clip") => {
            for (index, name, widest) in [(1, "min", f32::NEG_INFINITY), (2, "max", f32::INFINITY)] {
                let bound = float_input(e, index)?.unwrap_or(widest);
                e.set(name, bound);
            }
        }
        (11, "Pad") => {
            e.make_attribute(1, "pads")?;
            float_input(e, 2)?.into_iter().for_each(|value| e.set("value", value));
        }
        (11, "Gemm") if !e.has_input(2) => {
            let zero = e.scalar(0.0, e.dtype(0)?)?;
            e.set_input(2, zero);
        }
        (11, "OneHot") => expand::negative_indices(e, true)?,
        (11, "ScatterElements") => e.node.op_type = Some("Scatter".into()),
        (11, "Resize") => resize(e)?,
        (10, "Resize") => {
            let shrinks = e.value(1)?.to_vec::<f32>()?.iter().any(|&scale| scale < 1.0);
            ensure!(!shrinks, Unsupported, "opset 9 can only enlarge");
            e.node.op_type = Some("Upsample".into());
        }
        (10, "Slice") => {
            let steps = e.take_value::<i64>(4)?.unwrap_or_default();
            ensure!(steps.iter().all(|&step| step == 1), Unsupported, "opset 9 has no steps, and these are {steps:?}");
            (1..).zip(["starts", "ends", "axes"]).try_for_each(|(index, name)| e.make_attribute(index, name))?;
            positive_axes(e, op)?;
        }
        (10, "TopK") => e.take_scalar::<i64>(1)?.into_iter().for_each(|k| e.set("k", k)),
        (10, "Dropout") if e.has_output(1) => expand::cast_output(e, 1, e.dtype(0)?, DType::Bool)?,
        (9, "Upsample") => e.take_value::<f32>(1)?.into_iter().for_each(|scales| e.set("scales", scales)),
        (9, "Scan") => bail!(Unsupported, "in opset 8 it needs a batch axis"),
        (8, "Max" | "Min" | "Sum" | "Mean") => {
            for index in 1..e.node.input.len() {
                ensure!(e.shape(index)? == e.shape(0)?, Unsupported, "in opset 7 the operator does not broadcast");
            }
        }
        (7, "Add" | "Sub" | "Mul" | "Div" | "Pow" | "And" | "Or" | "Xor" | "Equal" | "Greater" | "Less") => {
            broadcast(e)?
        }
        (7, "PRelu") => ensure!(
            e.rank(1)? != 1 || e.rank(0)? <= 2,
            Unsupported,
            "in opset 6 a vector of slopes goes with the channels"
        ),
        (7, "Gemm") => e.set("broadcast", 1),
        (7, "BatchNormalization" | "Dropout") => e.set("is_test", i64::from(op == "Dropout" || !e.has_output(1))),
        (7, "RNN" | "GRU" | "LSTM") => e.set("output_sequence", i64::from(e.has_output(0))),
        (6, "Cast") => e.set("to", &*name_of(dtype_of(e.int_or("to", 0))?).to_ascii_uppercase()),
        (6, "BatchNormalization") => e.set("consumed_inputs", vec![0i64, 0, 0, 1, 1]),
        (5, "Reshape") => e.make_attribute(1, "shape")?,
        _ => {}
    }
    Ok(())
}

/// Removes an input that is to become a float attribute, which must hold it exactly.
fn float_input(e: &mut Edit, index: usize) -> Result<Option<f32>> {
    let Some(value) = e.take_scalar::<f64>(index)? else { return Ok(None) };
    let fits = value.is_nan() || f64::from(value as f32) == value;
    ensure!(fits, Unsupported, "opset {} holds {value} in a 32-bit attribute, which would round it", e.opset);
    Ok(Some(value as f32))
}

/// Before opset 11 axes count only from the front.
fn positive_axes(e: &mut Edit, op: &str) -> Result<()> {
    for name in ["axis", "axes"] {
        let Some(mut attribute) = e.attribute(name).cloned() else { continue };
        let added = if op == "Unsqueeze" { attribute.ints.len() as i64 } else { i64::from(op == "OneHot") };
        for axis in attribute.i.iter_mut().chain(&mut attribute.ints).filter(|axis| **axis < 0) {
            *axis += e.rank(0)? + added;
        }
        e.node.attribute.iter_mut().filter(|old| old.name() == name).for_each(|old| old.clone_from(&attribute));
    }
    Ok(())
}

fn reduce(e: &mut Edit, op: &str) -> Result<()> {
    let (x, axes) = (e.input(0), e.take_value::<i64>(1)?.unwrap_or_default());
    let may_skip = e.take("noop_with_empty_axes").is_some_and(|flag| flag.i() != 0);
    match op {
        _ if !axes.is_empty() => e.set("axes", axes),
        _ if !may_skip => {}
        "ReduceL1" | "ReduceL2" => e.becomes("Abs", &[&x]),
        "ReduceSumSquare" => e.becomes("Mul", &[&x, &x]),
        "ReduceLogSum" => e.becomes("Log", &[&x]),
        _ => e.becomes("Identity", &[&x]),
    }
    Ok(())
}

/// Before opset 13 these work on one axis only if it is the last.
fn softmax(e: &mut Edit) -> Result<()> {
    let axis = e.int_or("axis", -1);
    if axis == -1 || e.axis(axis)? as i64 == e.rank(0)? - 1 {
        return Ok(());
    }
    let (mut order, last) = (Vec::from_iter(0..e.rank(0)?), e.rank(0)? - 1);
    order.swap(e.axis(axis)?, last as usize);
    let order = [AttributeProto::new("perm", order)];
    let turned = e.emit("Transpose", &[&e.input(0)], &order);
    e.set_input(0, turned);
    e.set("axis", last);
    let result = e.commit(0)?;
    let result = e.emit("Transpose", &[&result], &order);
    e.give(0, &result);
    Ok(())
}

/// Before opset 18 the parts are equal unless their lengths are given. Since then the last may be shorter.
fn split(e: &mut Edit) -> Result<()> {
    let Some(count) = e.take("num_outputs").map(|count| count.i()).filter(|_| !e.has_input(1)) else { return Ok(()) };
    ensure!(count == e.node.output.len() as i64 && count > 0, Argument, "num_outputs is {count}, unlike its outputs");
    let axis = e.int_or("axis", 0);
    let lengths = match e.axis(axis).and_then(|axis| e.size(0, axis)) {
        Ok(size) if size % count == 0 => return Ok(()),
        Ok(size) => {
            let each = size / count + 1;
            e.ints(&Vec::from_iter((0..count).map(|part| (size - part * each).clamp(0, each))))?
        }
        Err(_) => {
            let (shape, axis) = (e.op("Shape", &[&e.input(0)]), e.ints(&[axis])?);
            let size = e.op("Gather", &[&shape, &axis]);
            let (others, parts) = (e.ints(&[count - 1])?, e.ints(&[count])?);
            let padded = e.op("Add", &[&size, &others]);
            let each = e.op("Div", &[&padded, &parts]);
            let used = e.op("Mul", &[&each, &others]);
            let rest = e.op("Sub", &[&size, &used]);
            let all = [vec![each.as_str(); count as usize - 1], vec![&rest]].concat();
            e.emit("Concat", &all, &[AttributeProto::new("axis", 0)])
        }
    };
    e.set_input(1, lengths);
    Ok(())
}

/// Widens an input that has `runs` runs of one entry for each of `axes` to all axes, with entries from `base`.
fn spread(e: &mut Edit, index: usize, axes: &[i64], runs: usize, base: &str) -> Result<()> {
    let (rank, axes) = (e.shape(0)?.len(), axes.iter().map(|&axis| e.axis(axis)).collect::<Result<Vec<_>>>()?);
    let places = Vec::from_iter((0..runs).flat_map(|run| axes.iter().map(move |axis| (run * rank + axis) as i64)));
    let places = e.ints(&places)?;
    let whole = e.op("ScatterElements", &[base, &places, &e.input(index)]);
    e.set_input(index, whole);
    Ok(())
}

fn pad_axes(e: &mut Edit) -> Result<()> {
    let Some(axes) = e.take_value::<i64>(3)? else { return Ok(()) };
    let none = e.ints(&vec![0; 2 * e.shape(0)?.len()])?;
    spread(e, 1, &axes, 2, &none)
}

fn resize_axes(e: &mut Edit) -> Result<()> {
    let Some(axes) = e.take("axes").map(|axes| axes.ints) else { return Ok(()) };
    let rank = e.shape(0)?.len();
    for index in 1..4 {
        if e.has_input(index) && !e.shape(index).is_ok_and(|shape| shape == [Size::Fixed(0)]) {
            let base = match index {
                1 => e.constant(&Tensor::vector([vec![0f32; rank], vec![1.0; rank]].concat()).cast(e.dtype(1)?)?)?,
                2 => e.constant(&Tensor::ones(&[rank], DType::F32)?)?,
                _ => e.op("Shape", &[&e.input(0)]),
            };
            spread(e, index, &axes, if index == 1 { 2 } else { 1 }, &base)?;
        }
    }
    Ok(())
}

/// Before opset 19 the same positions come from a region about the centre. A region has no values past the input's edge,
/// so the edge is repeated first, as far as a cubic filter reaches.
fn symmetric_resize(e: &mut Edit) -> Result<()> {
    if e.has_input(3) {
        // The two mappings differ only where a scale times a size is not a whole number.
        e.forbid("keep_aspect_ratio_policy", &["not_larger", "not_smaller"])?;
        e.set(MAPPING, "half_pixel");
        return Ok(());
    }
    let is_plain = e.int_or("antialias", 0) == 0 && e.int_or("exclude_outside", 0) == 0;
    let interpolates = is_plain && e.text_or("mode", "nearest") != "nearest";
    ensure!(interpolates, Unsupported, "opset 18 can express half_pixel_symmetric only for plain interpolation");
    e.set_input(1, String::new());
    resize_axes(e)?;
    let (x, scales) = (e.input(0), e.input(2));
    let [half, one, two] = [0.5, 1.0, 2.0].map(|number| e.scalar(number, DType::F32));
    let (half, one, two) = (half?, one?, two?);
    let old = e.op("Shape", &[&x]);
    let old = e.cast(&old, DType::I64, DType::F32)?;
    let new = e.op("Mul", &[&old, &scales]);
    let new = e.op("Floor", &[&new]);

    let (stays, none, reach) = (e.op("Equal", &[&scales, &one]), e.ints(&[0])?, e.ints(&[2])?);
    let margins = e.op("Where", &[&stays, &none, &reach]);
    let margins = e.emit("Concat", &[&margins, &margins], &[AttributeProto::new("axis", 0)]);
    let padded = e.emit("Pad", &[&x, &margins], &[AttributeProto::new("mode", "edge")]);

    // The region's radius is `(new - 1) / scale / 2`, as a part of the distance between the outermost elements.
    let whole = e.op("Shape", &[&padded]);
    let whole = e.cast(&whole, DType::I64, DType::F32)?;
    let (steps, whole) = (e.op("Sub", &[&new, &one]), e.op("Sub", &[&whole, &one]));
    let (span, whole) = (e.op("Div", &[&steps, &scales]), e.op("Max", &[&whole, &one]));
    let part = e.op("Div", &[&span, &whole]);
    let radius = e.op("Div", &[&part, &two]);
    let radius = e.op("Where", &[&stays, &half, &radius]);
    let (starts, ends) = (e.op("Sub", &[&half, &radius]), e.op("Add", &[&half, &radius]));
    let region = e.emit("Concat", &[&starts, &ends], &[AttributeProto::new("axis", 0)]);
    e.node.input = vec![padded, region, String::new(), e.cast(&new, DType::F32, DType::I64)?];
    e.set(MAPPING, "tf_crop_and_resize");
    Ok(())
}

fn resize(e: &mut Edit) -> Result<()> {
    let (mapping, mode) = (e.text_or(MAPPING, "half_pixel"), e.text_or("mode", "nearest"));
    ensure!(mapping == "asymmetric", Unsupported, "opset 10 has no coordinate_transformation_mode {mapping:?}");
    ensure!(!e.has_input(3), Unsupported, "opset 10 has no input sizes");
    e.forbid("mode", &["cubic"])?;
    if mode == "nearest" {
        let grows = e.value(2)?.to_vec::<f32>()?.iter().all(|&scale| scale >= 1.0);
        ensure!(
            grows && e.text_or("nearest_mode", "") == "floor",
            Unsupported,
            "opset 10 can only enlarge with the nearest_mode \"floor\""
        );
    }
    e.node.attribute.retain(|attribute| attribute.name() == "mode");
    e.node.input = vec![e.input(0), e.input(2)];
    Ok(())
}

/// Before opset 14 a 0 in the shape copies the input's size on that axis. So unless that can make no difference, the
/// input is first given a size of 0 wherever the shape has one.
fn allow_zero(e: &mut Edit) -> Result<()> {
    e.take("allowzero");
    if zeros_are_harmless(e) {
        return Ok(());
    }
    // The elements go in a column, with more axes than the shape has. Tiling that once keeps it, and tiling it no times
    // empties an axis. A shape with a 0 has no elements to lose.
    let (x, shape, rest, one) = (e.input(0), e.input(1), e.ints(&[-1])?, e.ints(&[1])?);
    let along_first = [AttributeProto::new("axis", 0)];
    let all_true = e.op("Equal", &[&shape, &shape]);
    let ones = e.cast(&all_true, DType::Bool, DType::I64)?;
    let column_shape = e.emit("Concat", &[&rest, &ones], &along_first);
    let column = e.op("Reshape", &[&x, &column_shape]);
    let is_filled = e.cast(&shape, DType::I64, DType::Bool)?;
    let repeats = e.cast(&is_filled, DType::Bool, DType::I64)?;
    let repeats = e.emit("Concat", &[&repeats, &one], &along_first);
    let emptied = e.op("Tile", &[&column, &repeats]);
    e.set_input(0, emptied);
    Ok(())
}

/// Whether each size that a Reshape asks for is sure not to be 0, or to be the input's own.
fn zeros_are_harmless(e: &Edit) -> bool {
    let old = e.expr(0).and_then(|x| x.dims().ok()).unwrap_or_default();
    let is_never_zero = |size: &Dim| size.range().0 > 0 || size.range().1 < 0;
    let has_elements = e.shape(0).is_ok() && old.iter().all(is_never_zero);
    let is_harmless = |(axis, size): (usize, &Dim)| is_never_zero(size) || old.get(axis) == Some(size);
    let new = e.expr(1).and_then(|shape| shape.to_dims().ok());
    has_elements || new.is_some_and(|new| new.iter().enumerate().all(is_harmless))
}

/// Since opset 22 a window that would start past the input is dropped.
fn ceil_mode(e: &mut Edit) -> Result<()> {
    let list = |name: &str| e.attribute(name).map(|list| list.ints.clone()).unwrap_or_default();
    let (kernel, pads) = (list("kernel_shape"), list("pads"));
    let (mut drops, mut rounds_up) = (false, false);
    for (axis, &size) in kernel.iter().enumerate() {
        let at = |list: &[i64], index: usize, default: i64| i128::from(list.get(index).copied().unwrap_or(default));
        let (stride, before, after) =
            (at(&list("strides"), axis, 1).max(1), at(&pads, axis, 0), at(&pads, axis + kernel.len(), 0));
        let span = (i128::from(size) - 1) * at(&list("dilations"), axis, 1) + 1;
        if stride + after <= span {
            rounds_up = true;
            continue;
        }
        let len = i128::from(e.size(0, axis + 2)?);
        let room = len + before + after - span;
        let is_dropped = (room + stride - 1) / stride * stride >= len + before;
        drops |= is_dropped;
        rounds_up |= is_dropped == (room % stride == 0);
    }
    if drops {
        ensure!(!rounds_up, Unsupported, "opset 21 keeps a last window that lies wholly in the padding");
        e.take("ceil_mode");
    }
    Ok(())
}

/// Since opset 24 a mask may be shorter than the keys, and hides the rest.
fn attention_mask(e: &mut Edit) -> Result<()> {
    let length = |index: usize| e.size(index, if e.rank(index)? == 3 { 1 } else { 2 });
    let keys = length(1).and_then(|new| Ok(new + if e.has_input(4) { length(4)? } else { 0 }));
    let rank = e.shape(3).map_or(0, <[_]>::len);
    if let (Ok(keys), Ok(covered)) = (keys, e.size(3, rank.saturating_sub(1)))
        && covered < keys
    {
        let dtype = e.dtype(3)?;
        let hidden = e.scalar(if dtype == DType::Bool { 0.0 } else { f64::NEG_INFINITY }, dtype)?;
        let pads = e.ints(&[vec![0; 2 * rank - 1], vec![keys - covered]].concat())?;
        let mask = e.op("Pad", &[&e.input(3), &pads, &hidden]);
        e.set_input(3, mask);
    }
    Ok(())
}

/// Before opset 7 only the second input broadcasts, and only over leading axes.
fn broadcast(e: &mut Edit) -> Result<()> {
    let (a, b) = (e.shape(0)?, e.shape(1)?);
    let is_single = b.len() <= a.len() && b.iter().all(|size| *size == Size::Fixed(1));
    ensure!(is_single || a.ends_with(b), Unsupported, "opset 6 cannot broadcast these shapes");
    e.set("broadcast", i64::from(a != b));
    Ok(())
}
