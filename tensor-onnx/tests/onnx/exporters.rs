//! Forms that exporters write, on which the specification is silent or strict. Expected values are ONNX Runtime 1.32's,
//! unless a test says otherwise.

use tensor_core::prelude::*;
use tensor_onnx::proto::{ModelProto, OperatorSetIdProto};
use tensor_onnx::{Model, ModelFile, Options, Result};

use crate::build::*;

fn on_cpu(proto: ModelProto) -> Model {
    Model::new(&ModelFile::from(proto), &tensor_cpu::device(), &Options::default()).unwrap()
}

#[test]
fn a_join_ignores_the_other_sizes_of_a_part_that_adds_nothing() {
    let join = |a: &[usize], b: &[usize]| single("Concat", 13).attr("axis", 1).input(counting(a)).input(counting(b));
    join(&[1, 0, 4], &[2, 1, 3]).gives(&[counting(&[2, 1, 3])]);
    join(&[2, 1, 3], &[1, 0, 4]).gives(&[counting(&[2, 1, 3])]);
    join(&[1, 0, 4], &[2, 0, 3]).gives(&[counting(&[1, 0, 4])]);

    let graph = Graph::new("", "y z").input("a", DType::F32, "? ? ?").input("b", DType::F32, "? ? ?");
    let graph = graph.node(node("Concat", "a b", "y").attr("axis", 1)).op("SequenceConstruct", "a b", "list");
    let model = on_cpu(graph.node(node("ConcatFromSequence", "list", "z").attr("axis", 1)).proto(13));
    let join = |a: &[usize], b: &[usize]| run(&model, &[("a", &counting(a)), ("b", &counting(b))]);
    for (a, b) in [([1, 0, 4], [2, 1, 3]), ([2, 1, 3], [1, 0, 4]), ([1, 0, 4], [2, 1, 3])] {
        join(&a, &b).unwrap().iter().for_each(|y| assert_close(y, &counting(&[2, 1, 3])));
    }
    assert_fails(join(&[3, 1, 2], &[2, 1, 3]), "cannot join");
}

#[test]
fn a_cache_that_starts_in_another_shape_grows_in_place() -> Result<()> {
    let graph = Graph::new("", "y").input("past", DType::F32, "? ? 4").input("x", DType::F32, "? ? 4");
    let model = on_cpu(graph.node(node("Concat", "past x", "y").attr("axis", 1)).proto(13));
    let (mut cache, mut addresses) = (counting(&[1, 0, 4]), Vec::new());
    for _ in 0..40 {
        cache = model.run([("past", cache), ("x", counting(&[2, 1, 4]))])?.take("y")?.into_tensor()?;
        addresses.push(cache.raw::<f32>()?.as_ptr());
    }
    assert_close(&cache, &counting(&[2, 1, 4]).broadcast_to([2, 40, 4])?);
    addresses.dedup();
    assert!(addresses.len() <= 6, "the cache moved {} times", addresses.len());
    Ok(())
}

#[test]
fn an_empty_list_of_axes_is_no_list() {
    single("Squeeze", 13).input(counting(&[1, 3, 1])).input(ints(&[])).gives(&[counting(&[3])]);
    single("Squeeze", 11).attr("axes", [0i64; 0]).input(counting(&[1, 3, 1])).gives(&[counting(&[3])]);
    let resize = single("Resize", 19).attr("axes", [0i64; 0]).input(counting(&[2])).skip().skip().input(ints(&[4]));
    resize.gives(&[floats(&[4], &[0.0, 0.0, 1.0, 1.0])]);
}

#[test]
fn a_window_that_misses_its_input_by_less_than_a_stride_counts() {
    let pool = |op: &str, x: &[f32]| {
        single(op, 19).attr("kernel_shape", [4]).attr("strides", [2]).input(floats(&[1, 1, x.len()], x))
    };
    for (op, expected) in [("MaxPool", 3.0), ("AveragePool", 2.0), ("LpPool", 14f32.sqrt())] {
        pool(op, &[1.0, 2.0, 3.0]).gives(&[floats(&[1, 1, 1], &[expected])]);
        pool(op, &[1.0, 2.0]).gives(&[counting(&[1, 1, 0])]);
        pool(op, &[1.0]).gives(&[counting(&[1, 1, 0])]);
    }
}

#[test]
fn an_overhang_is_never_averaged() {
    let pool = single("AveragePool", 19).attr("kernel_shape", [2]).attr("strides", [2]).attr("dilations", [2]);
    let pool = pool.attr("ceil_mode", 1).attr("count_include_pad", 1).input(counting(&[1, 1, 4]));
    pool.gives(&[floats(&[1, 1, 2], &[1.0, 2.0])]);
    pool.attr("pads", [0, 0]).gives(&[floats(&[1, 1, 2], &[1.0, 2.0])]);
}

#[test]
fn a_nearest_position_at_a_tie_goes_the_way_that_is_asked() {
    let resize =
        |mode: &str, len: usize| single("Resize", 19).attr("nearest_mode", mode).input(counting(&[len])).skip();
    // Places 1 and 4 lie at 4.5 and 14.5.
    let up = [floats(&[6], &[1.0, 5.0, 8.0, 11.0, 15.0, 18.0])];
    resize("round_prefer_ceil", 20).skip().input(ints(&[6])).gives(&up);
    resize("round_prefer_ceil", 20).input(floats(&[1], &[0.3])).gives(&up);
    let down = floats(&[6], &[1.0, 4.0, 8.0, 11.0, 14.0, 18.0]);
    resize("round_prefer_floor", 20).skip().input(ints(&[6])).gives(&[down]);
    // By the specification place 7 lies at 24.5. ONNX Runtime misses that.
    let far = floats(&[9], &[1.0, 5.0, 8.0, 11.0, 15.0, 18.0, 21.0, 25.0, 28.0]);
    resize("round_prefer_ceil", 30).skip().input(ints(&[9])).gives(&[far]);
}

#[test]
fn linear_resizing_of_integers_drops_fractions() {
    let resize = |x: Tensor, sizes: &[i64]| {
        single("Resize", 19).attr("mode", "linear").input(x).skip().skip().input(ints(sizes))
    };
    resize(tensor(&[1, 4], &[0u8, 11, 25, 2]), &[1, 7]).gives(&[tensor(&[1, 7], &[0u8, 3, 10, 18, 23, 10, 2])]);
    resize(tensor(&[1, 4], &[0i32, 11, -25, 2]), &[1, 7]).gives(&[tensor(&[1, 7], &[0, 3, 10, -7, -23, -7, 2])]);
    let smooth = resize(tensor(&[1, 4], &[0u8, 11, 25, 2]), &[1, 7]).attr("antialias", 1);
    smooth.gives(&[tensor(&[1, 7], &[0u8, 4, 10, 18, 23, 10, 2])]);
    // By the specification a flat area stays flat.
    for (value, dtype) in [(255, DType::U8), (-77, DType::I8), (2_000_000_001, DType::I32)] {
        let flat = |side: usize| Tensor::full(&[side, side], value, dtype).unwrap();
        resize(flat(5), &[13, 13]).gives(&[flat(13)]);
    }
}

#[test]
fn an_input_that_is_declared_a_scalar_keeps_the_shape_that_it_has() {
    let model = on_cpu(Graph::new("", "y").input("x", DType::F32, "").op("Abs", "x", "y").proto(13));
    for shape in [&[1][..], &[], &[2, 3]] {
        assert_close(&run(&model, &[("x", &counting(shape))]).unwrap()[0], &counting(shape));
    }
}

#[test]
fn the_last_definition_of_a_constant_serves_every_reader() {
    let (one, two) = (Tensor::scalar(1f32), Tensor::scalar(2f32));
    let define = |value: &Tensor| node("Constant", "", "c").attr("value", value.clone());
    let empty = || Graph::new("", "y");
    for graph in [
        empty().constant("c", one.clone()).constant("c", two.clone()).op("Abs", "c", "y"),
        empty().constant("c", one.clone()).node(define(&two)).op("Abs", "c", "y"),
        empty().node(define(&one)).op("Abs", "c", "y").node(define(&two)),
        empty().input("c", DType::F32, "").node(define(&two)).op("Abs", "c", "y"),
    ] {
        assert_close(&run(&graph.model(13).unwrap(), &[]).unwrap()[0], &two);
    }
    assert_fails(empty().node(define(&one)).op("Abs", "y", "c").model(13), "defined already");
}

#[test]
fn the_highest_import_binds_and_a_missing_one_is_the_newest() {
    // Since opset 13 Softmax works along its axis alone. ONNX Runtime takes the last import, against the specification.
    for imports in [&[("", 13), ("ai.onnx", 11)][..], &[("", 11), ("", 13)], &[("ai.onnx.ml", 1)]] {
        let mut proto = Graph::new("x", "y").node(node("Softmax", "x", "y").attr("axis", 1)).proto(1);
        let import = |&(domain, version): &(&str, i64)| OperatorSetIdProto {
            domain: Some(domain.into()),
            version: Some(version),
        };
        proto.opset_import = imports.iter().map(import).collect();
        let y = run(&on_cpu(proto), &[("x", &floats(&[1, 2, 2], &[0.0; 4]))]).unwrap();
        assert_close(&y[0], &floats(&[1, 2, 2], &[0.5; 4]));
    }
}

#[test]
fn a_loop_of_no_turns_gives_the_declared_shape() {
    // With axes that only a run knows, even the rank comes from the declaration.
    for last in
        [node("Identity", "taken", "row"), node("ReduceSum", "taken axes", "row").attr("noop_with_empty_axes", 1)]
    {
        let mut body = Graph::new("i go", "go row").op("Gather", "x i", "taken").node(last);
        body.0.output[1].r#type = Some(tensor_type(DType::F32, "3"));
        let graph = Graph::new("", "y").input("turns", DType::I64, "").input("x", DType::F32, "n width");
        let graph = graph.input("axes", DType::I64, "count").node(node("Loop", "turns _", "y").attr("body", body));
        let model = on_cpu(graph.proto(13));
        for turns in [0, 2] {
            let inputs = [("turns", &Tensor::scalar(turns as i64)), ("x", &counting(&[2, 3])), ("axes", &ints(&[]))];
            assert_close(&run(&model, &inputs).unwrap()[0], &counting(&[turns, 3]));
        }
    }
}

#[cfg(feature = "ml")]
#[test]
fn a_leaf_of_a_tree_with_one_target_has_one_weight() {
    let tree = single("ai.onnx.ml.TreeEnsembleRegressor", 1)
        .attr("nodes_modes", ["LEAF"])
        .attr("nodes_values", [0f32])
        .attr("target_weights", [1f32, 10.0])
        .input(counting(&[1, 1]));
    let lists = ["treeids", "nodeids", "featureids", "truenodeids", "falsenodeids"];
    let tree = lists.iter().fold(tree, |tree, name| tree.attr(&format!("nodes_{name}"), [0]));
    let tree =
        ["treeids", "nodeids", "ids"].iter().fold(tree, |tree, name| tree.attr(&format!("target_{name}"), [0, 0]));
    tree.clone().attr("n_targets", 1).gives(&[floats(&[1, 1], &[1.0])]);
    tree.attr("n_targets", 2).gives(&[floats(&[1, 2], &[11.0, 0.0])]);
}
