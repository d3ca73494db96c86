//! Functions that a model defines, and operators that a user does.

use tensor_core::prelude::*;
use tensor_onnx::proto::{AttributeProto, FunctionProto, OperatorSetIdProto};
use tensor_onnx::{Model, Options, Result};

use crate::build::*;

fn function(name: &str, inputs: &str, outputs: &str, nodes: Vec<Node>) -> FunctionProto {
    let (name, domain, node) =
        (Some(name.into()), Some("local".into()), nodes.into_iter().map(|node| node.0).collect());
    FunctionProto { name, domain, input: names(inputs), output: names(outputs), node, ..Default::default() }
}

fn reference(name: &str) -> AttributeProto {
    AttributeProto { ref_attr_name: Some(name.into()), ..Default::default() }
}

fn model(graph: Graph, functions: Vec<FunctionProto>) -> Result<Model> {
    let mut proto = graph.proto(18);
    proto.functions = functions;
    Model::new(&proto.into(), &Device::host(), &Options::default())
}

#[test]
fn attributes_pass_through_calls_with_their_defaults() {
    let inner = function("Inner", "x", "y", vec![node("LeakyRelu", "x", "y").attr("alpha", reference("slope"))]);
    let mut outer = function("Outer", "x", "y", vec![node("local.Inner", "x", "y").attr("slope", reference("leak"))]);
    outer.attribute_proto = node("", "", "").attr("leak", 0.5).0.attribute;
    let graph =
        Graph::new("x", "a b c").node(node("local.Outer", "x", "a").attr("leak", 2.0)).op("local.Outer", "x", "b");
    let outputs =
        run(&model(graph.op("local.Inner", "x", "c"), vec![outer, inner]).unwrap(), &[("x", &Tensor::scalar(-100f32))]);
    for (got, expected) in outputs.unwrap().iter().zip([-200f32, -50.0, -1.0]) {
        assert_close(got, &Tensor::scalar(expected));
    }
}

#[test]
fn a_call_may_omit_inputs_that_subgraphs_use() {
    let clip = Graph::new("", "clipped").op("Clip", "x low high", "clipped");
    let body = vec![node("If", "flag", "y").attr("then_branch", clip).attr("else_branch", Graph::new("", "x"))];
    let graph = Graph::new("flag x", "y").constant("one", Tensor::scalar(1f32)).op("local.Limit", "flag x _ one", "y");
    let model = model(graph, vec![function("Limit", "flag x low high", "y", body)]).unwrap();
    let outputs = run(&model, &[("flag", &Tensor::scalar(true)), ("x", &floats(&[2], &[-5.0, 5.0]))]).unwrap();
    assert_close(&outputs[0], &floats(&[2], &[-5.0, 1.0]));
}

#[test]
fn a_function_has_its_own_opset_and_may_be_overloaded() {
    let current = function("Total", "x", "y", vec![node("Softmax", "x", "y")]);
    let opset_import = vec![OperatorSetIdProto { domain: Some("ai.onnx".into()), version: Some(11) }];
    let old = FunctionProto { overload: Some("old".into()), opset_import, ..current.clone() };
    let mut call = node("local.Total", "x", "b");
    call.0.overload = Some("old".into());
    let model = model(Graph::new("x", "a b").op("local.Total", "x", "a").node(call), vec![current, old]).unwrap();
    let outputs = run(&model, &[("x", &floats(&[1, 2, 2], &[0.0; 4]))]).unwrap();
    assert_close(&outputs[0], &floats(&[1, 2, 2], &[0.5; 4]));
    assert_close(&outputs[1], &floats(&[1, 2, 2], &[0.25; 4]));
}

#[test]
fn a_function_that_calls_itself_is_an_error() {
    let endless = function("Again", "x", "y", vec![node("local.Again", "x", "y")]);
    assert_fails(model(Graph::new("x", "y").op("local.Again", "x", "y"), vec![endless]), "calls itself");
}

#[test]
fn one_error_names_every_unsupported_operator() {
    let inner = Graph::new("", "a").op("acme.Hidden", "x", "a");
    let graph =
        Graph::new("x", "y").op("Frobnicate", "x", "b").op("local.Wrapper", "b", "c").op("Frobnicate", "c", "d");
    let graph = graph.node(node("If", "d", "y").attr("then_branch", inner.clone()).attr("else_branch", inner));
    let result = model(graph, vec![function("Wrapper", "x", "y", vec![node("Gelu", "x", "y")])]);
    assert_fails(result, "unsupported operators: Frobnicate (opset 18), Gelu (opset 18), acme.Hidden (opset 1)");
}

#[test]
fn a_users_operator_replaces_a_built_in_one() {
    let options = Options::default().operator("", "Relu", |node| Ok(vec![node.input(0)? * node.attr::<f64>("gain")?]));
    let graph = Graph::new("x", "y").node(node("Relu", "x", "y").attr("gain", -3.0));
    let model = Model::new(&graph.proto(18).into(), &Device::host(), &options).unwrap();
    assert_close(&run(&model, &[("x", &counting(&[2]))]).unwrap()[0], &floats(&[2], &[0.0, -3.0]));
}
