//! `tensor predict`. `cargo xtask judge-predict` holds it to the libraries that real models come from.

mod pictures;
mod results;
mod tables;
mod texts;

use std::fs;

use tensor_onnx::proto::Message;
use tensor_onnx::toolkit;

use crate::Folder;

/// It gives `a - b`.
const DIFFERENCE: &str = "(float[n, 1] a, float[n] b) => (y) {
    axes = Constant <value_ints = [1]> ()  flat = Squeeze (a, axes)  y = Sub (flat, b)
}";

impl Folder {
    /// A folder with `model.onnx`, from its graph in ONNX's textual syntax.
    fn with_model(graph: &str) -> Self {
        let (folder, header) = (Self::new(), r#"<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 3]>"#);
        folder.write("model.onnx", toolkit::parse(format!("{header} g {graph}")).unwrap().encode_to_vec());
        folder
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Scores a table that is saved as `in.csv`, onto standard output.
    fn score(&self, table: impl AsRef<[u8]>, options: &str) -> crate::Outcome {
        self.write("in.csv", table);
        self.run(format!("predict model.onnx in.csv {options}").trim_end())
    }
}
