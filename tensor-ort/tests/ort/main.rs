//! The interface as the `ort` crate uses it, and as a careless C program might.

mod raw;
mod through_ort;

use tensor_onnx::proto::Message;

/// The bytes of a model, from its graph in ONNX's textual syntax.
fn model(graph: &str) -> Vec<u8> {
    let header = r#"<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3], producer_name: "me", metadata_props: ["k": "v"]>"#;
    tensor_onnx::toolkit::parse(format!("{header} {graph}")).unwrap().encode_to_vec()
}

const AFFINE: &str = "g (float[n, 2] x) => (float[n, 2] y) <float[2] b = {10, 20}> { y = Add (x, b) }";
