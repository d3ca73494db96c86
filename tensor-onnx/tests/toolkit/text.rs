//! The textual syntax.

use tensor_onnx::proto::{Message, ModelProto};
use tensor_onnx::toolkit;

use crate::assert_fails;

const SAMPLE: &str = r#"<
    ir_version: 10, opset_import: ["" : 18, "local" : 1], producer_name: "a \"b\"", metadata_props: ["k": "v"]
>
# A comment.
"my graph" (float[n, ?, 3] "in/0", seq(int64[]) items, optional(map(string, double)) table) => (float[] y)
<float[4] w = {1.5, -inf, 1e-30, 16777216}, string[1] s = {"é\\"}, float16[1] h = {15360}, int64 "float"> {
    ["a node"] y, , z = local.F <alpha = 1.0, axes: ints = [], words = ["x", "y"], t = int8[2] {-1, 2}> ("in/0", , w)
}
<domain: "local", opset_import: ["" : 18]>
F <alpha, beta: int = 2> (a) => (b) {
    b = LeakyRelu <alpha: float = @alpha> (a)
}
"#;

fn printed(model: &ModelProto) -> Vec<u8> {
    let mut text = Vec::new();
    toolkit::print(model, &mut text).unwrap();
    text
}

#[test]
fn text_gives_the_messages_that_it_describes() {
    let model = toolkit::parse(SAMPLE).unwrap();
    let (graph, function) = (model.graph.as_ref().unwrap(), &model.functions[0]);
    assert_eq!((model.producer_name(), graph.name(), graph.input[0].name()), (r#"a "b""#, "my graph", "in/0"));
    assert_eq!(graph.initializer[0].float_data, [1.5, f32::NEG_INFINITY, 1e-30, 16_777_216.0]);
    assert_eq!(graph.initializer[1].string_data, ["é\\"]);
    assert_eq!((graph.node[0].domain(), &graph.node[0].output[..]), ("local", &["y", "", "z"].map(String::from)[..]));
    assert_eq!((function.attribute_proto[0].i(), function.node[0].attribute[0].ref_attr_name()), (2, "alpha"));
    assert_eq!(toolkit::parse(printed(&model)).unwrap(), model);
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
    let saved = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    assert_eq!(toolkit::parse(saved).unwrap().encode_to_vec(), toolkit::parse(SAMPLE).unwrap().encode_to_vec());
}

#[test]
fn errors_give_the_line_and_the_column() {
    assert_fails(toolkit::parse("g (float x) => (y) {\n  y = Relu (x\n}"), "line 3, column 1: expected `,` or `)`");
    assert_fails(toolkit::parse("g () => (y)\n<int64 é"), "line 2, column 8: expected a name");
    assert_fails(toolkit::parse("g () => () <float a = {1e99}> {}"), "line 1, column 24: `1e99` is not a valid f32");
    assert_fails(toolkit::parse("\"g () => () {}"), "line 1, column 1: this string never ends");
    assert_fails(toolkit::parse("g () => () {y = A <a = @\"\"> ()}"), "line 1, column 24: a reference needs the name");
    assert_fails(toolkit::parse(format!("g ({}", "seq(".repeat(100_000))), "nest over 30 deep");
}

#[test]
fn an_empty_list_of_each_type_prints_as_it_was_written() {
    for kind in ["floats", "ints", "strings", "tensors", "graphs", "sparse_tensors", "type_protos"] {
        let node = format!("y = A <a: {kind} = []> ()");
        let text = printed(&toolkit::parse(format!("g () => () {{{node}}}")).unwrap());
        assert!(String::from_utf8(text).unwrap().contains(&node), "{kind}");
    }
}

#[test]
fn damaged_text_gives_an_error_or_a_model_that_prints_but_no_panic() {
    for at in 0..SAMPLE.len() {
        let (before, after) = SAMPLE.as_bytes().split_at(at);
        for text in [before.to_vec(), [before, &after[1..]].concat(), [before, b"<", after].concat()] {
            match toolkit::parse(text) {
                Ok(model) => assert_eq!(printed(&toolkit::parse(printed(&model)).unwrap()), printed(&model)),
                Err(error) => assert!(error.to_string().starts_with("line "), "{error}"),
            }
        }
    }
}

#[test]
fn a_long_text_is_read_once() {
    // A pass over the comment for each number or shape would take many minutes.
    let (comment, nodes) = ("#".repeat(4 << 20), "y = Pad <pads = [0, 1], t = float[1] {2}> (x)\n".repeat(20_000));
    let proto = toolkit::parse(format!("{comment}\n g (x) => (y) {{ {nodes} }}")).unwrap();
    assert_eq!(proto.graph.unwrap().node.len(), 20_000);
}
