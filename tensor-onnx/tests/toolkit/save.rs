//! Saving, with and without external data.

use tensor_core::prelude::*;
use tensor_onnx::proto::{AttributeProto, GraphProto, StringStringEntryProto, TensorProto, TrainingInfoProto};
use tensor_onnx::{ModelFile, toolkit};

use crate::{assert_fails, model, run};

fn large(name: &str, value: f64) -> TensorProto {
    TensorProto::from_tensor(name, &Tensor::full(&[300], value, DType::F32).unwrap()).unwrap()
}

/// It has large tensors in its graph, a function and its training info, and notes at every level.
fn annotated() -> ModelFile {
    let text = r#"g () => (float y) { sum = local.Shift (w)  y = ReduceMax <keepdims = 0> (sum) }
        <domain: "local", opset_import: ["" : 13], doc_string: "function">
        Shift (a) => (b) { c = Constant ()  b = Add (a, c) }"#;
    let mut file = model(13, text);
    let (model, notes) = (file.proto_mut(), vec![StringStringEntryProto { key: Some("k".into()), value: None }]);
    model.functions[0].node[0].attribute.push(AttributeProto::new("value", large("", 2.0)));
    let initialization = Some(GraphProto { initializer: vec![large("start", 3.0)], ..GraphProto::new("start") });
    model.training_info.push(TrainingInfoProto { initialization, ..Default::default() });
    (model.doc_string, model.metadata_props) = (Some("model".into()), notes.clone());
    let graph = model.graph.as_mut().unwrap();
    graph.initializer.push(TensorProto { doc_string: Some("weights".into()), ..large("w", 1.0) });
    (graph.node[1].doc_string, graph.node[1].metadata_props) = (Some("node".into()), notes);
    file
}

#[test]
fn weights_move_out_and_back_and_nothing_else_changes() {
    let (folder, original) = (tempfile::tempdir().unwrap(), annotated());
    let [split, whole] = ["split.onnx", "whole.onnx"].map(|name| folder.path().join(name));
    original.save_with_external_data(&split, "weights.bin").unwrap();
    assert!(split.metadata().unwrap().len() < 1200);
    // The second save replaces the very files that it reads.
    ModelFile::open(&split).unwrap().save_with_external_data(&split, "weights.bin").unwrap();
    let opened = ModelFile::open(&split).unwrap();
    assert_eq!((opened.external_files(), run(&opened, &[])), (vec!["weights.bin".into()], vec![vec![3.0]]));
    opened.save(&whole).unwrap();
    assert_eq!(ModelFile::open(&whole).unwrap().proto(), original.proto());
    for location in ["../weights.bin", "split.onnx", ""] {
        assert_fails(original.save_with_external_data(&split, location), "must be a plain file name");
    }
}

#[test]
fn rewrites_keep_notes_and_training_info() {
    let (original, mut file) = (annotated(), annotated());
    toolkit::convert(&mut file, 21).unwrap();
    toolkit::infer_shapes(&mut file).unwrap();
    toolkit::add_prefix(&mut file, "");
    let (before, after) = (original.proto(), file.proto());
    assert_eq!((&after.training_info, &after.metadata_props), (&before.training_info, &before.metadata_props));
    assert_eq!((after.doc_string(), after.functions[0].doc_string()), ("model", "function"));
    assert_eq!(crate::graph(&file).node, crate::graph(&original).node);
}
