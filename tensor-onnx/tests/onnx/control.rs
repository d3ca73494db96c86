//! Branches, loops, scans and sequences.

use tensor_core::Value;
use tensor_core::prelude::*;

use crate::build::*;
use crate::dynamic::probed;

fn branch(condition: &str, output: &str, yes: Graph, no: Graph) -> Node {
    node("If", condition, output).attr("then_branch", yes).attr("else_branch", no)
}

#[test]
fn subgraphs_read_values_from_any_depth_and_may_come_before_them() {
    let choose = branch(
        "flag",
        "next",
        Graph::new("", "a").op("Add", "sum doubled", "a"),
        Graph::new("", "b").op("Sub", "sum bias", "b"),
    );
    let body = Graph::new("i go sum", "go next").node(choose);
    let graph = Graph::new("", "y")
        .input("x", DType::F32, "n")
        .input("flag", DType::Bool, "")
        .constant("trips", Tensor::scalar(3i64));
    let graph = graph.constant("bias", Tensor::scalar(10f32)).node(node("Loop", "trips _ x", "y").attr("body", body));
    let model = graph.op("Add", "x x", "doubled").model(16).unwrap();
    for (flag, expected) in [(true, [0.0, 7.0]), (false, [-30.0, -29.0])] {
        let outputs = run(&model, &[("x", &counting(&[2])), ("flag", &Tensor::scalar(flag))]).unwrap();
        assert_close(&outputs[0], &floats(&[2], &expected));
    }
}

#[test]
fn branches_may_differ_in_rank_or_give_an_outer_value_as_it_is() {
    let graph =
        Graph::new("", "y").input("x", DType::F32, "n 1").input("flag", DType::Bool, "1").constant("axes", ints(&[1]));
    let graph = graph.node(branch("flag", "z", Graph::new("", "a").op("Squeeze", "x axes", "a"), Graph::new("", "x")));
    let model = graph.op("Transpose", "z", "y").model(13).unwrap();
    for (flag, shape) in [(true, &[3][..]), (false, &[1, 3])] {
        assert_close(
            &run(&model, &[("x", &counting(&[3, 1])), ("flag", &Tensor::vector([flag]))]).unwrap()[0],
            &counting(shape),
        );
    }
}

#[test]
fn a_branch_that_cannot_run_fails_only_when_taken() {
    let graph = Graph::new("", "y").input("x", DType::F32, "2 3").input("flag", DType::Bool, "");
    let model = graph
        .node(branch("flag", "y", Graph::new("", "a").op("MatMul", "x x", "a"), Graph::new("", "x")))
        .model(13)
        .unwrap();
    let take = |flag: bool| run(&model, &[("x", &counting(&[2, 3])), ("flag", &Tensor::scalar(flag))]);
    assert_close(&take(false).unwrap()[0], &counting(&[2, 3]));
    assert_fails(take(true), "node \"a\" (MatMul, opset 13): cannot multiply [2, 3] by [2, 3]");
}

#[test]
fn a_loop_body_is_compiled_once_while_its_state_grows() {
    let body =
        Graph::new("i go list", "go longer i").op("Unsqueeze", "i front", "item").op("test.Probe", "list", "seen");
    let body = body.node(node("Concat", "seen item", "longer").attr("axis", 0)).constant("front", ints(&[0]));
    let graph = Graph::new("", "y steps").input("trips", DType::I64, "").input("start", DType::I64, "n");
    let (model, lowerings) = probed(graph.node(node("Loop", "trips _ start", "y steps").attr("body", body)), 13);
    for trips in [50, 0, 3] {
        let outputs = run(&model, &[("trips", &Tensor::scalar(trips)), ("start", &ints(&[-1]))]).unwrap();
        assert_close(&outputs[0], &ints(&Vec::from_iter(-1..trips)));
        assert_close(&outputs[1], &ints(&Vec::from_iter(0..trips)));
    }
    assert_eq!(lowerings(), 1);
}

#[test]
fn a_loop_ends_on_its_count_or_its_condition() {
    let body = || {
        Graph::new("i go x", "small twice")
            .op("Add", "x x", "twice")
            .op("Less", "twice limit", "small")
            .constant("limit", Tensor::scalar(10i64))
    };
    let doubling = || single("Loop", 16).attr("body", body());
    let [one, two, five, sixteen, thirty_two] = [1i64, 2, 5, 16, 32].map(Tensor::scalar);
    doubling().skip().input(Tensor::scalar(true)).input(one.clone()).gives(&[sixteen]);
    doubling().input(one.clone()).input(Tensor::scalar(true)).input(one.clone()).gives(&[two]);
    doubling().input(five.clone()).input(Tensor::scalar(false)).input(five.clone()).gives(std::slice::from_ref(&five));
    doubling().input(five).skip().input(one).gives(&[thirty_two]);
}

#[test]
fn a_carried_value_may_change_rank() {
    let body = Graph::new("i go x", "go deeper").constant("front", ints(&[0])).op("Unsqueeze", "x front", "deeper");
    single("Loop", 16)
        .attr("body", body)
        .input(Tensor::scalar(2i64))
        .skip()
        .input(counting(&[3]))
        .gives(&[counting(&[1, 1, 3])]);
}

#[test]
fn scan_follows_its_axes_and_directions() {
    let body = || Graph::new("sum x", "next next").op("Add", "sum x", "next");
    let scan = || single("Scan", 16).attr("body", body()).attr("num_scan_inputs", 1).attr("scan_input_axes", [-1]);
    let suffix_sums =
        scan().attr("scan_input_directions", [1]).attr("scan_output_directions", [1]).attr("scan_output_axes", [1]);
    let expected = [floats(&[2], &[3.0, 12.0]), floats(&[2, 3], &[3.0, 3.0, 2.0, 12.0, 9.0, 5.0])];
    suffix_sums.input(floats(&[2], &[0.0; 2])).input(counting(&[2, 3])).gives(&expected);

    let zipped =
        single("Scan", 16).attr("body", Graph::new("a b", "c").op("Add", "a b", "c")).attr("num_scan_inputs", 2);
    assert_fails(zipped.input(counting(&[2])).input(counting(&[3])).run(1), "(Scan, opset 16)");
}

#[test]
fn sequences_are_split_edited_and_joined() {
    let graph = Graph::new("", "y length")
        .input("x", DType::F32, "n")
        .input("at", DType::I64, "")
        .constant("each", Tensor::scalar(2i64));
    let graph = graph.op("SplitToSequence", "x each", "parts").op("SequenceAt", "parts at", "part").op(
        "SequenceErase",
        "parts at",
        "rest",
    );
    let graph = graph.op("SequenceInsert", "rest part", "moved").op("SequenceLength", "moved", "length");
    let model = graph.node(node("ConcatFromSequence", "moved", "y").attr("axis", 0)).model(13).unwrap();
    let moving = |at: i64| run(&model, &[("x", &counting(&[5])), ("at", &Tensor::scalar(at))]);
    let outputs = moving(-3).unwrap();
    assert_close(&outputs[0], &floats(&[5], &[2.0, 3.0, 4.0, 0.0, 1.0]));
    assert_close(&outputs[1], &Tensor::scalar(3i64));
    assert_fails(moving(3), "position 3 is out of range for a sequence of 3");
}

#[test]
fn an_optional_input_may_be_plain_or_left_out() {
    use tensor_onnx::proto::TypeProto;
    use tensor_onnx::proto::type_proto::{self, Value as TypeKind};
    let graph = Graph::new("maybe", "y").constant("fallback", counting(&[1])).op("OptionalHasElement", "maybe", "has");
    let mut graph = graph.node(branch(
        "has",
        "y",
        Graph::new("", "a").op("OptionalGetElement", "maybe", "a"),
        Graph::new("", "fallback"),
    ));
    let elem_type = Some(Box::new(tensor_type(DType::F32, "n")));
    graph.0.input[0].r#type = Some(TypeProto {
        value: Some(TypeKind::OptionalType(Box::new(type_proto::Optional { elem_type }))),
        denotation: None,
    });
    let model = graph.model(18).unwrap();
    assert_close(&run(&model, &[("maybe", &counting(&[3]))]).unwrap()[0], &counting(&[3]));
    assert_close(&run(&model, &[]).unwrap()[0], &counting(&[1]));
    assert_close(model.run([("maybe", Value::Optional(None))]).unwrap().tensor("y").unwrap(), &counting(&[1]));
}

#[test]
fn a_loop_moves_a_long_sequence_from_front_to_back_without_copying_it() {
    // Copying the lists on each turn would take minutes.
    const COUNT: usize = 30_000;
    let body = Graph::new("i go from to", "go rest more")
        .op("SequenceErase", "from zero", "rest")
        .op("SequenceAt", "from zero", "item")
        .op("SequenceInsert", "to item", "more");
    let graph = Graph::new("", "y").input("x", DType::F32, "n").constant("zero", Tensor::scalar(0i64));
    let graph = graph.op("SplitToSequence", "x", "parts").op("SequenceLength", "parts", "count");
    let graph =
        graph.op("SequenceEmpty", "", "none").node(node("Loop", "count _ parts none", "_ moved").attr("body", body));
    let graph = graph.node(node("SequenceMap", "moved", "mapped").attr("body", Graph::new("a", "a")));
    let model = graph.node(node("ConcatFromSequence", "mapped", "y").attr("axis", 0)).model(17).unwrap();
    assert_close(&run(&model, &[("x", &counting(&[COUNT]))]).unwrap()[0], &counting(&[COUNT]));
}
