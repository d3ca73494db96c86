//! Binding inputs, choosing outputs, and what a model says when either is wrong.

use tensor_core::prelude::*;
use tensor_core::{Compiler, Error};
use tensor_onnx::Model;

use crate::build::*;

/// `y = x * gain^2`, where `gain` has a default.
fn scaler() -> Model {
    let graph = Graph::new("", "y").input("gain", DType::F32, "2").input("x", DType::F32, "batch 2");
    graph
        .constant("gain", floats(&[2], &[2.0, 3.0]))
        .op("Mul", "gain gain", "squared")
        .op("Mul", "x squared", "y")
        .model(13)
        .unwrap()
}

#[test]
fn an_initialiser_that_is_an_input_is_only_a_default() {
    let (model, x) = (scaler(), floats(&[1, 2], &[1.0, 1.0]));
    assert_eq!((model.inputs().len(), model.overridable_inputs().len()), (1, 1));
    for _ in 0..2 {
        assert_close(&run(&model, &[("x", &x)]).unwrap()[0], &floats(&[1, 2], &[4.0, 9.0]));
        assert_close(&run(&model, &[("gain", &counting(&[2])), ("x", &x)]).unwrap()[0], &counting(&[1, 2]));
    }
}

#[test]
fn a_default_that_decides_a_shape_can_be_overridden_too() {
    let graph = Graph::new("x", "y").input("axes", DType::I64, "n").constant("axes", ints(&[0]));
    let (model, x) = (graph.op("Unsqueeze", "x axes", "y").model(13).unwrap(), counting(&[2]));
    assert_close(&run(&model, &[("x", &x)]).unwrap()[0], &counting(&[1, 2]));
    assert_close(&run(&model, &[("x", &x), ("axes", &ints(&[1, 2]))]).unwrap()[0], &counting(&[2, 1, 1]));
}

#[test]
fn an_output_may_be_an_input_an_initialiser_or_a_repeat() {
    let graph = Graph::new("x unread", "unread stored y y x").constant("stored", ints(&[7])).op("Neg", "x", "y");
    let outputs = run(&graph.model(13).unwrap(), &[("x", &ints(&[1])), ("unread", &ints(&[5]))]).unwrap();
    assert_eq!(Vec::from_iter(outputs.iter().map(|output| output.item::<i64>().unwrap())), [5, 7, -1, -1, 1]);
}

#[test]
fn writing_to_an_output_changes_neither_the_model_nor_the_input() {
    let model = Graph::new("x", "stored x").constant("stored", counting(&[100])).model(13).unwrap();
    let x = counting(&[100]);
    for _ in 0..2 {
        for mut output in run(&model, &[("x", &x)]).unwrap() {
            assert_close(&output, &counting(&[100]));
            output.set(&[0], 9f32).unwrap();
        }
    }
}

#[test]
fn values_inside_a_fused_pattern_can_be_asked_for() {
    let graph = Graph::new("", "y")
        .input("x", DType::F32, "1 n")
        .input("other", DType::F32, "")
        .constant("w", floats(&[1, 1], &[2.0]));
    let graph = graph.op("MatMul", "w x", "product").op("Sigmoid", "product", "gate").op("Mul", "product gate", "silu");
    let (model, log) = (graph.op("Add", "silu other", "y").model(13).unwrap(), 3f32.ln());
    let outputs = model.run_for([("x", floats(&[1, 1], &[log / 2.0]))], &["silu", "gate", "product"]).unwrap();
    for (name, expected) in [("product", log), ("gate", 0.75), ("silu", 0.75 * log)] {
        assert_close(outputs.tensor(name).unwrap(), &floats(&[1, 1], &[expected]));
    }
    assert_fails(outputs.get("y"), "no output \"y\" among [\"silu\", \"gate\", \"product\"]");
    assert_fails(model.run_for([("x", counting(&[1, 1]))], &["nothing"]), "no value named \"nothing\"");
}

#[test]
fn a_wrong_input_gets_an_error_that_shows_what_was_expected() {
    let (model, x) = (scaler(), counting(&[1, 2]));
    assert_fails(run(&model, &[("image", &x)]), "no input named \"image\"; it takes x: f32[batch, 2]");
    assert_fails(run(&model, &[]), "missing inputs: x: f32[batch, 2]");
    assert_fails(run(&model, &[("x", &x), ("x", &x)]), "given twice");
    assert_fails(run(&model, &[("x", &counting(&[2]))]), "must be f32[batch, 2], but is f32[2]");
    assert!(matches!(run(&model, &[("x", &counting(&[2, 3]))]), Err(Error::Shape(_))));
    assert!(matches!(run(&model, &[("x", &tensor(&[1, 2], &[1i64, 2]))]), Err(Error::DType(_))));
}

#[test]
fn an_error_names_its_node_whether_found_in_loading_or_in_running() {
    let product = |shape| {
        let mut multiply = node("MatMul", "x w", "y");
        multiply.0.name = Some("/layer/MatMul".into());
        Graph::new("", "y").input("x", DType::F32, shape).constant("w", counting(&[3, 2])).node(multiply).model(17)
    };
    let text =
        "node \"/layer/MatMul\" (MatMul, opset 17): cannot multiply [1, 4] by [3, 2]: inner sizes 4 and 3 differ";
    assert_fails(product("1 4"), text);
    assert_fails(run(&product("1 n").unwrap(), &[("x", &counting(&[1, 4]))]), text);
}

#[test]
fn a_long_graph_in_reverse_order_loads() {
    const LENGTH: i64 = 20_000;
    let add = |graph: Graph, index: i64| graph.op("Add", &format!("x{index} one"), &format!("x{}", index + 1));
    let graph = (0..LENGTH).rev().fold(Graph::new("x0", &format!("x{LENGTH}")).constant("one", ints(&[1])), add);
    assert_close(&run(&graph.model(13).unwrap(), &[("x0", &ints(&[0]))]).unwrap()[0], &ints(&[LENGTH]));
}

#[test]
fn a_malformed_graph_is_refused() {
    assert_fails(Graph::new("", "a").op("Neg", "b", "a").op("Neg", "a", "b").model(13), "depends on its own output");
    assert_fails(Graph::new("", "y").op("Neg", "x", "y").model(13), "needs \"x\", which nothing defines");
    assert_fails(
        Graph::new("x", "y").op("Neg", "x", "y").op("Abs", "x", "y").model(13),
        "\"y\", which is defined already",
    );
    assert_fails(Model::from_bytes(b"<!DOCTYPE html>", &Device::host()), "not an ONNX model");
    assert_fails(Model::from_bytes(b"", &Device::host()), "the file is empty");
}

#[test]
fn one_model_serves_many_threads_and_async_callers() {
    let model = scaler();
    std::thread::scope(|scope| {
        for rows in 0..4 {
            let (model, x) = (&model, Tensor::ones(&[rows, 2], DType::F32).unwrap());
            let expected = floats(&[rows, 2], &[4.0, 9.0].repeat(rows));
            let later = model.run_async([("x", x.clone())]);
            scope.spawn(move || {
                assert_close(pollster::block_on(later).unwrap().tensor("y").unwrap(), &expected);
                (0..50).for_each(|_| assert_close(&run(model, &[("x", &x)]).unwrap()[0], &expected));
            });
        }
    });
}

#[test]
fn the_lowered_graph_takes_chosen_initialisers_as_inputs() {
    let graph = scaler().graph(&["gain"], &["squared", "y"]).unwrap();
    let plan = Compiler::new(&Device::host()).compile(&graph).unwrap();
    let outputs = plan.run(vec![counting(&[1, 2]).into(), floats(&[2], &[5.0, 6.0]).into()]).unwrap();
    assert_close(outputs[0].as_tensor().unwrap(), &floats(&[2], &[25.0, 36.0]));
    assert_close(outputs[1].as_tensor().unwrap(), &floats(&[1, 2], &[0.0, 36.0]));
}
