//! The meanings that operators had in early opsets, which the conformance suite hardly covers.

use tensor_core::prelude::*;

use crate::build::*;

#[test]
fn legacy_broadcasting_starts_at_the_given_axis() {
    let legacy = |op| {
        single(op, 6).attr("broadcast", 1).attr("axis", 0).input(counting(&[2, 2])).input(floats(&[2], &[1.0, 2.0]))
    };
    legacy("Add").gives(&[floats(&[2, 2], &[1.0, 2.0, 4.0, 5.0])]);
    legacy("Sub").gives(&[floats(&[2, 2], &[-1.0, 0.0, 0.0, 1.0])]);
    legacy("Mul").gives(&[floats(&[2, 2], &[0.0, 1.0, 4.0, 6.0])]);
    legacy("Div").gives(&[floats(&[2, 2], &[0.0, 1.0, 1.0, 1.5])]);
    legacy("Pow").gives(&[floats(&[2, 2], &[0.0, 1.0, 4.0, 9.0])]);
    legacy("Greater").gives(&[tensor(&[2, 2], &[false, false, false, true])]);
    legacy("Less").gives(&[tensor(&[2, 2], &[true, false, false, false])]);
}

#[test]
fn legacy_broadcasting_matches_the_last_axes_by_default() {
    let sum = single("Add", 1).attr("broadcast", 1).input(counting(&[2, 2])).input(floats(&[2], &[1.0, 2.0]));
    sum.gives(&[floats(&[2, 2], &[1.0, 3.0, 3.0, 5.0])]);
}

#[test]
fn softmax_and_its_relatives_flatten_until_opset_13() {
    let x = floats(&[1, 2, 2], &[1f32, 2.0, 3.0, 4.0].map(f32::ln));
    for opset in [1, 11, 12] {
        single("Softmax", opset).input(x.clone()).gives(&[floats(&[1, 2, 2], &[0.1, 0.2, 0.3, 0.4])]);
        single("LogSoftmax", opset).input(x.clone()).gives(&[floats(&[1, 2, 2], &[0.1, 0.2, 0.3, 0.4].map(f32::ln))]);
        single("Hardmax", opset).input(x.clone()).gives(&[floats(&[1, 2, 2], &[0.0, 0.0, 0.0, 1.0])]);
    }
    single("Softmax", 13).attr("axis", 1).input(x).gives(&[floats(&[1, 2, 2], &[0.25, 1.0 / 3.0, 0.75, 2.0 / 3.0])]);
}

#[test]
fn attributes_that_became_inputs_are_still_read() {
    let x = || counting(&[2, 3]);
    single("Reshape", 1).attr("shape", [0, -1, 1]).input(x()).gives(&[counting(&[2, 3, 1])]);
    let slice = single("Slice", 9).attr("starts", [-2]).attr("ends", [100]).attr("axes", [1]);
    slice.input(x()).gives(&[floats(&[2, 2], &[1.0, 2.0, 4.0, 5.0])]);
    single("Clip", 6).attr("max", 2.5).input(x()).gives(&[floats(&[2, 3], &[0.0, 1.0, 2.0, 2.5, 2.5, 2.5])]);
    single("Clip", 1).attr("min", 3.5).input(x()).gives(&[floats(&[2, 3], &[3.5, 3.5, 3.5, 3.5, 4.0, 5.0])]);
    single("TopK", 1).attr("k", 1).input(x()).gives(&[floats(&[2, 1], &[2.0, 5.0]), tensor(&[2, 1], &[2i64, 2])]);
    single("Unsqueeze", 11).attr("axes", [-1, 0]).input(x()).gives(&[counting(&[1, 2, 3, 1])]);
    single("Squeeze", 1).attr("axes", [2]).input(counting(&[1, 2, 1])).gives(&[counting(&[1, 2])]);
    single("ReduceSum", 11).attr("axes", [-1]).attr("keepdims", 0).input(x()).gives(&[floats(&[2], &[3.0, 12.0])]);
    single("ReduceMax", 17).attr("axes", [0]).input(x()).gives(&[floats(&[1, 3], &[3.0, 4.0, 5.0])]);
    let parts = [floats(&[2, 1], &[0.0, 3.0]), floats(&[2, 2], &[1.0, 2.0, 4.0, 5.0])];
    single("Split", 2).attr("axis", 1).attr("split", [1, 2]).input(x()).gives(&parts);
    single("Split", 1).attr("axis", 1).input(x()).input(floats(&[2], &[1.0, 2.0])).gives(&parts);
}

#[test]
fn pad_has_had_three_ways_to_take_its_amounts() {
    let padded = [floats(&[4], &[7.0, 0.0, 1.0, 7.0])];
    single("Pad", 1).attr("paddings", [1, 1]).attr("value", 7.0).input(counting(&[2])).gives(&padded);
    single("Pad", 2).attr("pads", [1, 1]).attr("value", 7.0).input(counting(&[2])).gives(&padded);
    single("Pad", 11).input(counting(&[2])).input(ints(&[1, 1])).input(Tensor::scalar(7f32)).gives(&padded);
}

#[test]
fn opset_1_has_its_own_forms() {
    single("Cast", 1).attr("to", "INT32").input(floats(&[2], &[1.5, -2.5])).gives(&[tensor(&[2], &[1i32, -2])]);
    single("Concat", 1).input(counting(&[1, 2])).input(floats(&[1, 1], &[2.0])).gives(&[counting(&[1, 3])]);
    let tile = single("Tile", 1).input(counting(&[2, 1])).input(Tensor::scalar(2f32)).input(Tensor::scalar(1f32));
    tile.gives(&[floats(&[2, 2], &[0.0, 0.0, 1.0, 1.0])]);
    let x = || floats(&[1, 1, 2], &[1.0, -4.0]);
    single("GlobalLpPool", 1).attr("p", 0.5).input(x()).gives(&[floats(&[1, 1, 1], &[9.0])]);
    single("LpPool", 1).attr("p", 0.5).attr("kernel_shape", [2]).input(x()).gives(&[floats(&[1, 1, 1], &[9.0])]);
    single("Selu", 1).input(Tensor::scalar(-100f32)).gives(&[Tensor::scalar(-1.0507f32 * 1.6732)]);
}

#[test]
fn prelu_slopes_were_per_channel_before_opset_7() {
    let prelu = |opset| single("PRelu", opset).input(floats(&[1, 2, 2], &[-1.0; 4])).input(floats(&[2], &[2.0, 3.0]));
    prelu(6).gives(&[floats(&[1, 2, 2], &[-2.0, -2.0, -3.0, -3.0])]);
    prelu(7).gives(&[floats(&[1, 2, 2], &[-2.0, -3.0, -2.0, -3.0])]);
}

#[test]
fn one_hot_counts_from_the_end_only_since_opset_11() {
    let one_hot = |opset| single("OneHot", opset).input(ints(&[-1])).input(Tensor::scalar(2i64)).input(ints(&[5, 7]));
    one_hot(9).gives(&[tensor(&[1, 2], &[5i64, 5])]);
    one_hot(11).gives(&[tensor(&[1, 2], &[5i64, 7])]);
}

#[test]
fn batch_norm_without_spatial_has_statistics_for_each_position() {
    let each = |values: [f32; 2]| floats(&[1, 2], &values);
    let norm =
        single("BatchNormalization", 7).attr("spatial", 0).attr("epsilon", 0.0).input(floats(&[1, 1, 2], &[5.0, 5.0]));
    let norm = norm.input(each([1.0, 2.0])).input(each([0.0, 1.0])).input(each([1.0, 2.0])).input(each([4.0, 9.0]));
    norm.gives(&[floats(&[1, 1, 2], &[2.0, 3.0])]);
}

#[test]
fn batch_norm_trains_when_it_has_more_outputs_before_opset_14() {
    let one = |value: f32| floats(&[1], &[value]);
    let norm =
        single("BatchNormalization", 9).attr("epsilon", 0.0).attr("momentum", 0.75).input(floats(&[2, 1], &[2.0, 6.0]));
    let norm = norm.input(one(1.0)).input(one(0.0)).input(one(8.0)).input(one(0.0));
    norm.gives(&[floats(&[2, 1], &[-1.0, 1.0]), one(7.0), one(1.0), one(4.0), one(4.0)]);
}

#[test]
fn group_norm_scaled_whole_groups_in_opset_18() {
    let norm = single("GroupNormalization", 18).attr("num_groups", 2).attr("epsilon", 0.0).input(counting(&[1, 4, 1]));
    let norm = norm.input(floats(&[2], &[1.0, 2.0])).input(floats(&[2], &[0.0, 10.0]));
    norm.gives(&[floats(&[1, 4, 1], &[-1.0, 1.0, 8.0, 12.0])]);
}

#[test]
fn infinity_saturates_into_every_float8_only_since_opset_24() {
    let cast = |opset| single("Cast", opset).attr("to", DType::F8E4M3FNUZ).input(floats(&[2], &[f32::INFINITY, 1e9]));
    let float8 = |values: [f32; 2]| [Tensor::from_scalars(values, DType::F8E4M3FNUZ, &[2]).unwrap()];
    cast(21).gives(&float8([f32::NAN, 240.0]));
    cast(24).gives(&float8([240.0, 240.0]));
}

#[test]
fn scan_8_has_a_batch_axis_lengths_and_directions() {
    let body = Graph::new("sum x", "next out").op("Add", "sum x", "next").op("Identity", "next", "out");
    let scan = single("Scan", 8).attr("body", body).attr("num_scan_inputs", 1).attr("directions", [1]);
    let scan = scan.input(ints(&[3, 2])).input(floats(&[2], &[0.0, 10.0])).input(counting(&[2, 3]));
    scan.gives(&[floats(&[2], &[3.0, 17.0]), floats(&[2, 3], &[2.0, 3.0, 3.0, 14.0, 17.0, 0.0])]);
}
