//! Shapes, ranks and axes that only a run knows, and how seldom they cause lowering.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensor_core::prelude::*;
use tensor_onnx::{Model, Options};

use crate::build::*;

/// A model in which `test.Probe` is the identity, and a function that says how often that has been lowered.
/// A probe with a second input asks for its value.
pub fn probed(graph: Graph, opset: i64) -> (Model, impl Fn() -> usize) {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let options = Options::default().precompile(false).operator("test", "Probe", move |node| {
        node.input(0)?.ndim()?;
        node.optional(1).map(|_| node.value(1)).transpose()?;
        counter.fetch_add(1, Ordering::Relaxed);
        Ok(vec![node.input(0)?.clone()])
    });
    (Model::new(&graph.proto(opset).into(), &tensor_cpu::device(), &options).unwrap(), move || {
        count.load(Ordering::Relaxed)
    })
}

#[test]
fn a_reshape_whose_shape_is_an_input_is_compiled_once() {
    let graph = Graph::new("", "y").input("x", DType::F32, "a b").input("shape", DType::I64, "3");
    let graph = graph.op("Reshape", "x shape", "shaped").op("test.Probe", "shaped", "seen").op("Relu", "seen", "y");
    let (model, lowerings) = probed(graph, 13);
    let x = counting(&[4, 6]);
    for (shape, expected) in [([2, 3, 4], [2, 3, 4]), ([0, -1, 2], [4, 3, 2]), ([-1, 0, 1], [4, 6, 1])] {
        assert_close(&run(&model, &[("x", &x), ("shape", &ints(&shape))]).unwrap()[0], &counting(&expected));
    }
    assert_eq!(lowerings(), 1);
    for bad in [[5, 5, 1], [-1, -1, 2], [-2, 3, -4], [-1, 5, 1], [i64::MAX, i64::MAX, 2]] {
        assert_fails(run(&model, &[("x", &x), ("shape", &ints(&bad))]), "node \"shaped\" (Reshape, opset 13)");
    }
}

#[test]
fn a_shape_of_any_length_decides_the_rank_of_all_that_follows() {
    let graph = Graph::new("", "y").input("shape", DType::I64, "rank").constant("x", counting(&[6]));
    let graph =
        graph.op("Reshape", "x shape", "shaped").op("test.Probe", "shaped", "seen").op("Transpose", "seen", "y");
    let (model, lowerings) = probed(graph, 13);
    let of = |shape: &[i64]| run(&model, &[("shape", &ints(shape))]).unwrap().remove(0);
    assert_close(&of(&[2, 3]), &floats(&[3, 2], &[0.0, 3.0, 1.0, 4.0, 2.0, 5.0]));
    assert_close(&of(&[6, 1]), &counting(&[1, 6]));
    assert_close(&of(&[6]), &counting(&[6]));
    assert_eq!(lowerings(), 2);
}

#[test]
fn a_node_that_needs_a_value_keeps_a_bounded_number_of_plans() {
    let graph =
        Graph::new("", "y").input("x", DType::F32, "n").input("key", DType::I64, "").op("test.Probe", "x key", "y");
    let (model, lowerings) = probed(graph, 13);
    let visit = |len: usize, key: i64| run(&model, &[("x", &counting(&[len])), ("key", &Tensor::scalar(key))]).unwrap();
    visit(2, 0);
    visit(3, 1);
    visit(4, 0);
    assert_eq!(lowerings(), 2);
    (2..100).for_each(|key| drop(visit(2, key)));
    visit(2, 0);
    assert_eq!(lowerings(), 101);
}

#[test]
fn a_long_chain_of_run_time_axes_runs() {
    let mut graph = Graph::new("", "x200").input("x0", DType::F32, "n 2").input("axis", DType::I64, "");
    for index in 0..200 {
        graph = graph.op("CumSum", &format!("x{index} axis"), &format!("x{}", index + 1));
    }
    let outputs =
        run(&graph.model(14).unwrap(), &[("x0", &floats(&[1, 2], &[1.0, 0.0])), ("axis", &Tensor::scalar(1i64))]);
    assert_close(&outputs.unwrap()[0], &floats(&[1, 2], &[1.0, 200.0]));
}

#[test]
fn sizes_that_share_a_name_may_still_differ() {
    let graph = Graph::new("", "y").input("a", DType::F32, "n").input("b", DType::F32, "n").op("Add", "a b", "sum");
    let (model, lowerings) = probed(graph.op("test.Probe", "sum", "y"), 13);
    for (a, b, expected) in
        [(2, 2, &[0f32, 2.0][..]), (1, 3, &[0.0, 1.0, 2.0]), (3, 3, &[0.0, 2.0, 4.0]), (2, 1, &[0.0, 1.0])]
    {
        let outputs = run(&model, &[("a", &counting(&[a])), ("b", &counting(&[b]))]).unwrap();
        assert_close(&outputs[0], &Tensor::vector(expected));
    }
    assert_eq!(lowerings(), 2);
}

#[test]
fn sizes_read_from_a_shape_feed_later_shapes() {
    let graph = Graph::new("", "y").input("x", DType::F32, "a b c").constant("last", Tensor::scalar(-1i64));
    let graph = graph.constant("zero", ints(&[0])).constant("rest", ints(&[-1])).op("Shape", "x", "shape");
    let graph = graph.op("Gather", "shape last", "c").op("Unsqueeze", "c zero", "cs");
    let model =
        graph.node(node("Concat", "rest cs", "flat").attr("axis", 0)).op("Reshape", "x flat", "y").model(13).unwrap();
    for (shape, expected) in [([2, 3, 4], [6, 4]), ([1, 1, 5], [1, 5]), ([0, 3, 2], [0, 2]), ([2, 3, 0], [0, 3])] {
        assert_close(&run(&model, &[("x", &counting(&shape))]).unwrap()[0], &counting(&expected));
    }
}

#[test]
fn a_size_may_depend_on_data() {
    let graph =
        Graph::new("", "y").input("x", DType::F32, "n").op("NonZero", "x", "found").op("Transpose", "found", "rows");
    let model = graph.op("GatherND", "x rows", "kept").op("Softmax", "kept", "y").model(13).unwrap();
    assert_close(&run(&model, &[("x", &floats(&[3], &[2.0, 0.0, 2.0]))]).unwrap()[0], &floats(&[2], &[0.5, 0.5]));
    assert_close(&run(&model, &[("x", &floats(&[2], &[0.0, 0.0]))]).unwrap()[0], &counting(&[0]));
}
