//! Single operators at the edges where runtimes tend to go wrong: omitted operands, signs, ties, limits, emptiness.

use tensor_core::prelude::*;

use crate::build::*;

const INF: f32 = f32::INFINITY;

#[test]
fn negative_indices_count_from_the_end_everywhere() {
    let x = || counting(&[2, 3]);
    single("Gather", 13).attr("axis", -1).input(x()).input(Tensor::scalar(-1i64)).gives(&[floats(&[2], &[2.0, 5.0])]);
    single("Gather", 13).input(ints(&[7, 8, 9])).input(tensor(&[2], &[-3i32, -1])).gives(&[ints(&[7, 9])]);
    single("GatherElements", 13).input(x()).input(tensor(&[1, 2], &[-1i64, -2])).gives(&[floats(&[1, 2], &[3.0, 1.0])]);
    single("GatherND", 13).input(x()).input(tensor(&[2, 2], &[-1i64, -3, 0, -1])).gives(&[floats(&[2], &[3.0, 2.0])]);
    let placed = [floats(&[2, 3], &[0.0, 1.0, 2.0, 9.0, 4.0, 5.0])];
    single("ScatterND", 13).input(x()).input(ints(&[-1, -3])).input(Tensor::scalar(9f32)).gives(&placed);
    single("ScatterElements", 13)
        .input(x())
        .input(tensor(&[1, 1], &[-1i64]))
        .input(floats(&[1, 1], &[9.0]))
        .gives(&placed);
}

#[test]
fn an_index_out_of_range_is_an_error_even_if_its_position_exists() {
    let x = || counting(&[2, 3]);
    assert_fails(single("Gather", 13).input(x()).input(Tensor::scalar(2i64)).run(1), "index 2 is out of range");
    assert_fails(single("GatherND", 13).input(x()).input(ints(&[0, 3])).run(1), "index 3 is out of range");
    assert_fails(
        single("ScatterND", 13).input(x()).input(ints(&[1, -4])).input(Tensor::scalar(9f32)).run(1),
        "index -4",
    );
}

#[test]
fn products_over_an_empty_axis_are_zero() {
    let zeros = |shape: &[usize]| [Tensor::zeros(shape, DType::F32).unwrap()];
    single("MatMul", 13).input(counting(&[2, 0])).input(counting(&[0, 3])).gives(&zeros(&[2, 3]));
    single("MatMul", 13).input(counting(&[0])).input(counting(&[0])).gives(&zeros(&[]));
    single("MatMul", 13).input(counting(&[0, 2, 4])).input(counting(&[4, 3])).gives(&zeros(&[0, 2, 3]));
    let gemm =
        single("Gemm", 13).attr("beta", 2.0).input(counting(&[1, 0])).input(counting(&[0, 2])).input(counting(&[2]));
    gemm.gives(&[floats(&[1, 2], &[0.0, 2.0])]);
    single("Conv", 11).input(counting(&[0, 1, 4])).input(counting(&[2, 1, 2])).gives(&zeros(&[0, 2, 3]));
}

#[test]
fn an_empty_axis_passes_through_what_works_along_it() {
    for op in ["Hardmax", "Softmax", "LogSoftmax", "LpNormalization"] {
        single(op, 13).input(counting(&[2, 0])).gives(&[counting(&[2, 0])]);
    }
}

#[test]
fn slices_clamp_as_onnx_says_in_both_directions() {
    let cases: [([i64; 3], &[i64]); 9] = [
        ([-1, i64::MIN, -1], &[4, 3, 2, 1, 0]),
        ([i64::MAX, i64::MIN, -2], &[4, 2, 0]),
        ([3, 0, -1], &[3, 2, 1]),
        ([-9, i64::MIN, -1], &[0]),
        ([1, 3, -1], &[]),
        ([i64::MIN, i64::MAX, 3], &[0, 3]),
        ([1, i64::MAX, i64::MAX], &[1]),
        ([-1, i64::MIN, i64::MIN], &[4]),
        ([9, 12, 1], &[]),
    ];
    for ([start, end, step], expected) in cases {
        let slice = single("Slice", 13).input(ints(&[0, 1, 2, 3, 4])).input(ints(&[start])).input(ints(&[end]));
        slice.skip().input(ints(&[step])).gives(&[ints(expected)]);
    }
    let still = single("Slice", 13).input(ints(&[1])).input(ints(&[0])).input(ints(&[1])).skip().input(ints(&[0]));
    assert_fails(still.run(1), "step");
}

#[test]
fn omitted_operands_take_their_defaults() {
    let x = || floats(&[3], &[-INF, 1.0, 5.0]);
    single("Clip", 13).input(x()).gives(&[x()]);
    single("Clip", 13).input(x()).skip().input(Tensor::scalar(2f32)).gives(&[floats(&[3], &[-INF, 1.0, 2.0])]);
    single("Clip", 13).input(x()).input(Tensor::scalar(2f32)).skip().gives(&[floats(&[3], &[2.0, 2.0, 5.0])]);
    let pad = single("Pad", 18).input(strings(&[1, 1], &["a"])).input(ints(&[0, 1])).skip().input(ints(&[-1]));
    pad.gives(&[strings(&[1, 2], &["a", ""])]);
    single("ReduceSum", 13).input(counting(&[2, 2])).skip().gives(&[floats(&[1, 1], &[6.0])]);
    single("Squeeze", 13).input(counting(&[1, 2, 1])).gives(&[counting(&[2])]);
    assert_fails(single("Add", 13).input(x()).skip().run(1), "input 1 is required");
}

#[test]
fn ties_go_to_the_lower_index() {
    let x = || floats(&[5], &[1.0, 3.0, 1.0, 3.0, 3.0]);
    single("TopK", 11).input(x()).input(ints(&[2])).gives(&[floats(&[2], &[3.0, 3.0]), ints(&[1, 3])]);
    single("TopK", 11)
        .attr("largest", 0)
        .input(x())
        .input(ints(&[3]))
        .gives(&[floats(&[3], &[1.0, 1.0, 3.0]), ints(&[0, 2, 1])]);
    single("ArgMax", 13).input(x()).gives(&[ints(&[1])]);
    single("ArgMin", 13).attr("select_last_index", 1).input(x()).gives(&[ints(&[2])]);
    single("Hardmax", 13).input(x()).gives(&[floats(&[5], &[0.0, 1.0, 0.0, 0.0, 0.0])]);
    // Padding never wins, even against the lowest value.
    let pool =
        single("MaxPool", 12).attr("kernel_shape", [2]).attr("pads", [1, 0]).input(tensor(&[1, 1, 2], &[0u8, 0]));
    pool.gives(&[tensor(&[1, 1, 2], &[0u8, 0]), tensor(&[1, 1, 2], &[0i64, 0])]);
}

#[test]
fn same_padding_allows_for_dilation_and_stride() {
    let x = || floats(&[1, 1, 4], &[1.0, 2.0, 3.0, 4.0]);
    let conv = |mode| {
        single("Conv", 11)
            .attr("auto_pad", mode)
            .attr("dilations", [3])
            .input(x())
            .input(floats(&[1, 1, 2], &[1.0, 10.0]))
    };
    conv("SAME_UPPER").gives(&[floats(&[1, 1, 4], &[30.0, 41.0, 2.0, 3.0])]);
    conv("SAME_LOWER").gives(&[floats(&[1, 1, 4], &[20.0, 30.0, 41.0, 2.0])]);
    let pool = single("MaxPool", 12).attr("auto_pad", "SAME_UPPER").attr("kernel_shape", [2]);
    pool.clone().attr("dilations", [2]).input(x()).gives(&[floats(&[1, 1, 4], &[2.0, 3.0, 4.0, 3.0])]);
    pool.attr("strides", [4]).input(x()).gives(&[floats(&[1, 1, 1], &[2.0])]);
    let up = single("ConvTranspose", 11)
        .attr("auto_pad", "SAME_UPPER")
        .attr("strides", [2])
        .input(floats(&[1, 1, 2], &[1.0, 2.0]));
    up.input(floats(&[1, 1, 3], &[1.0, 10.0, 100.0])).gives(&[floats(&[1, 1, 4], &[1.0, 10.0, 102.0, 20.0])]);
}

#[test]
fn ceil_mode_windows_count_only_what_is_declared() {
    let pool = |op, pads: [i64; 2]| {
        let pool =
            single(op, 19).attr("kernel_shape", [3]).attr("strides", [3]).attr("pads", pads).attr("ceil_mode", 1);
        pool.input(floats(&[1, 1, 4], &[0.0, 3.0, 4.0, -6.0]))
    };
    let row = |a: f32, b: f32| [floats(&[1, 1, 2], &[a, b])];
    pool("AveragePool", [0, 1]).attr("count_include_pad", 1).gives(&row(7.0 / 3.0, -3.0));
    pool("AveragePool", [0, 0]).attr("count_include_pad", 1).gives(&row(7.0 / 3.0, -6.0));
    pool("AveragePool", [0, 1]).gives(&row(7.0 / 3.0, -6.0));
    pool("MaxPool", [0, 0]).gives(&row(4.0, -6.0));
    pool("LpPool", [0, 0]).gives(&row(5.0, 6.0));
    // A third window would start in the padding.
    pool("MaxPool", [2, 2]).gives(&row(0.0, 4.0));
}

#[test]
fn softmax_survives_long_runs_of_negative_infinity() {
    let live = |index: usize| index == 150 || index == 299;
    let row = |value: f32, rest: f32| Tensor::from_fn(&[300], |at| if live(at[0]) { value } else { rest }).unwrap();
    single("Softmax", 13).input(row(-1e30, -INF)).gives(&[row(0.5, 0.0)]);
    single("LogSoftmax", 13).input(row(1e30, -INF)).gives(&[row(0.5f32.ln(), -INF)]);
    single("ReduceLogSumExp", 18).input(row(100.0, -INF)).gives(&[floats(&[1], &[100.0 + 2f32.ln()])]);
}

#[test]
fn integer_division_truncates_and_the_remainder_follows_fmod() {
    let of = |op| single(op, 14).input(ints(&[7, -7, 7, -7, i64::MIN])).input(ints(&[2, 2, -2, -2, -1]));
    of("Div").gives(&[ints(&[3, -3, -3, 3, i64::MIN])]);
    of("Mod").gives(&[ints(&[1, 1, -1, -1, 0])]);
    of("Mod").attr("fmod", 1).gives(&[ints(&[1, -1, 1, -1, 0])]);
    single("ReduceMean", 13).input(ints(&[-3, -4])).gives(&[ints(&[-3])]);
    single("Pow", 15)
        .input(ints(&[3, -3]))
        .input(Tensor::scalar(39i32))
        .gives(&[ints(&[3i64.pow(39), -(3i64.pow(39))])]);
}

#[test]
fn activations_reach_their_limits_on_large_inputs() {
    const BIG: f32 = 1e30;
    let limits = [
        ("Tanh", -1.0, 1.0),
        ("Sigmoid", 0.0, 1.0),
        ("Erf", -1.0, 1.0),
        ("Softsign", -1.0, 1.0),
        ("HardSigmoid", 0.0, 1.0),
        ("Softplus", 0.0, BIG),
        ("Mish", 0.0, BIG),
        ("Gelu", 0.0, BIG),
        ("Swish", 0.0, BIG),
        ("HardSwish", 0.0, BIG),
        ("Elu", -1.0, BIG),
        ("Celu", -1.0, BIG),
    ];
    for (op, low, high) in limits {
        single(op, 24).input(floats(&[2], &[-BIG, BIG])).gives(&[floats(&[2], &[low, high])]);
    }
    single("Gelu", 20)
        .attr("approximate", "tanh")
        .input(floats(&[2], &[-BIG, BIG]))
        .gives(&[floats(&[2], &[0.0, BIG])]);
}

#[test]
fn numbers_and_text_convert_both_ways() {
    let cast = |to: DType, x| single("Cast", 21).attr("to", to).input(x);
    cast(DType::String, floats(&[4], &[0.1, -INF, f32::NAN, 3.0]))
        .gives(&[strings(&[4], &["0.1", "-INF", "NaN", "3"])]);
    cast(DType::F32, strings(&[4], &["1e-2", "+inf", "nan", "-7"]))
        .gives(&[floats(&[4], &[0.01, INF, f32::NAN, -7.0])]);
    cast(DType::I64, strings(&[2], &["9007199254740993", "100.5"])).gives(&[ints(&[9007199254740993, 100])]);
    assert_fails(cast(DType::F32, strings(&[1], &["seven"])).run(1), "cannot read \"seven\" as a number");
}

#[test]
fn negative_pads_cut_before_the_edge_is_repeated() {
    let pad = |mode| single("Pad", 19).attr("mode", mode).input(ints(&[1, 2, 3, 4])).input(ints(&[-1, 2]));
    pad("constant").gives(&[ints(&[2, 3, 4, 0, 0])]);
    pad("reflect").gives(&[ints(&[2, 3, 4, 3, 2])]);
    pad("wrap").gives(&[ints(&[2, 3, 4, 2, 3])]);
}

#[test]
fn attributes_that_make_no_sense_are_errors() {
    let x = || counting(&[1, 1, 4]);
    let conv = || single("Conv", 11).input(x()).input(counting(&[1, 1, 2]));
    assert_fails(conv().attr("strides", [0]).run(1), "stride 0");
    assert_fails(conv().attr("strides", [0]).attr("auto_pad", "SAME_UPPER").run(1), "stride 0");
    assert_fails(conv().attr("pads", [1]).run(1), "pads must have 2 entries");
    assert_fails(conv().attr("group", -1).run(1), "attribute group: expected a non-negative integer");
    assert_fails(conv().attr("auto_pad", "SAME").run(1), "must be one of");
    assert_fails(single("MaxPool", 12).input(x()).run(1), "the attribute kernel_shape is required");
    assert_fails(single("Transpose", 13).attr("perm", [0, 1]).input(x()).run(1), "not a permutation");
    assert_fails(single("Flatten", 13).attr("axis", 4).input(x()).run(1), "axis 4 is out of range");
    assert_fails(single("Split", 13).attr("axis", 2).input(x()).run(3), "(Split, opset 13)");
    assert_fails(single("Relu", 13).input(x()).run(2), "gives 1 outputs");
}
