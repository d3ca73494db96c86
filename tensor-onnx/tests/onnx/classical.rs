//! The operators of `ai.onnx.ml` that take or give maps.

use tensor_core::prelude::*;
use tensor_core::{MapKey, Value};

use crate::build::*;

fn apply(node: Node, input: Value) -> Value {
    let model = Graph::new("x", "y").node(node).model(1).unwrap();
    model.run([("x", input)]).unwrap().into_values().swap_remove(0)
}

fn map(entries: &[(i64, f32)]) -> Value {
    Value::Map(entries.iter().map(|&(key, value)| (MapKey::Int(key), Tensor::scalar(value).into())).collect())
}

#[test]
fn maps_become_rows() {
    let (cast, vectorise) = (node("ai.onnx.ml.CastMap", "x", "y"), node("ai.onnx.ml.DictVectorizer", "x", "y"));
    let cases = [
        (cast.clone().attr("cast_to", "TO_STRING"), strings(&[1, 2], &["7", "2.5"])),
        (cast.attr("map_form", "SPARSE").attr("max_map", 4), floats(&[1, 4], &[0.0, 7.0, 0.0, 2.5])),
        (vectorise.attr("int64_vocabulary", [9, 3]), floats(&[1, 2], &[0.0, 2.5])),
    ];
    for (node, expected) in cases {
        assert_close(apply(node, map(&[(3, 2.5), (1, 7.0)])).as_tensor().unwrap(), &expected);
    }
}

#[test]
fn rows_become_maps() {
    let zip = node("ai.onnx.ml.ZipMap", "x", "y").attr("classlabels_strings", ["a", "b"]);
    let Value::Sequence(maps) = apply(zip, counting(&[2, 2]).into()) else { panic!("expected a sequence") };
    let [_, Value::Map(second)] = &Vec::from(maps)[..] else { panic!("expected two maps") };
    assert_eq!(second[1].0, MapKey::String("b".into()));
    assert_close(second[1].1.as_tensor().unwrap(), &Tensor::scalar(3.0f32));
}
