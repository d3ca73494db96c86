//! What a user of the `ort` crate does.

use std::sync::LazyLock;

use ort::environment::Environment;
use ort::session::builder::GraphOptimizationLevel;
use ort::session::{RunOptions, Session};
use ort::value::{DynMapValueType, Map, Sequence, Tensor, TensorRef};

use crate::{AFFINE, model};

fn session(graph: &str) -> Session {
    static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
        ort::set_api(tensor_ort::api());
        ort::init().build().unwrap()
    });
    let builder =
        Session::builder(&ENVIRONMENT).unwrap().with_optimization_level(GraphOptimizationLevel::Level3).unwrap();
    builder.with_intra_threads(2).unwrap().commit_from_memory(&model(graph)).unwrap()
}

fn floats(value: &ort::value::DynValue) -> Vec<f32> {
    value.try_extract_tensor::<f32>().unwrap().1.to_vec()
}

#[test]
fn a_session_describes_its_model_and_reads_the_callers_memory() {
    let mut session = session(AFFINE);
    assert_eq!(
        (session.inputs()[0].name(), session.inputs()[0].dtype().to_string()),
        ("x", "Tensor<f32>(n, 2)".into())
    );
    assert_eq!(session.metadata().unwrap().custom("k").as_deref(), Some("v"));
    let x = [1f32, 2.0, 3.0, 4.0];
    let outputs = session.run(ort::inputs![TensorRef::from_array_view(([2usize, 2], &x[..])).unwrap()]).unwrap();
    assert_eq!(floats(&outputs["y"]), [11.0, 22.0, 13.0, 24.0]);
}

#[test]
fn strings_sequences_and_maps_go_in_and_out() {
    let mut session = session(
        r#"g (string[n] s, seq(float[?]) q, map(string, float) m) => (string[n] t, float[?] c, seq(map(int64, float)) z) {
            t = StringConcat (s, s)  c = ConcatFromSequence <axis = 0> (q)
            v = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (m)
            z = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 3]> (v) }"#,
    );
    let s = Tensor::from_string_array(([2usize], &["é", ""][..])).unwrap();
    let q = Sequence::new([vec![1f32], vec![2.0, 3.0]].map(|item| Tensor::from_array(([item.len()], item)).unwrap()))
        .unwrap();
    let m = Map::<String, f32>::new([("b".to_string(), 0.5)]).unwrap();
    let outputs = session.run(ort::inputs![s, q, m]).unwrap();
    assert_eq!(outputs["t"].try_extract_strings().unwrap().1, ["éé", ""]);
    assert_eq!(floats(&outputs["c"]), [1.0, 2.0, 3.0]);
    let rows = outputs["z"].try_extract_sequence::<DynMapValueType>().unwrap();
    assert_eq!(rows[0].try_extract_key_values::<i64, f32>().unwrap(), [(3, 0.5), (7, 0.0)]);
}

#[test]
fn a_binding_writes_into_its_output() {
    let mut session = session(AFFINE);
    let (mut binding, x) =
        (session.create_binding().unwrap(), Tensor::from_array(([1usize, 2], vec![1f32, 2.0])).unwrap());
    binding.bind_input("x", &x).unwrap();
    binding.bind_output("y", Tensor::<f32>::new(session.allocator(), [1usize, 2]).unwrap()).unwrap();
    assert_eq!(floats(&session.run_binding(&binding).unwrap()["y"]), [11.0, 22.0]);
}

#[test]
fn a_run_in_the_background_ends_or_is_stopped() {
    let mut session = session(
        "g (int64 turns) => (int64 y) <bool on = {1}> { y = Loop (turns, on, turns) <body =
            b (int64 i, bool go, int64 a) => (bool more, int64 c) { more = Identity (go)  c = Add (a, i) }> }",
    );
    let (options, turns) = (RunOptions::new().unwrap(), |count: i64| Tensor::from_array(((), vec![count])).unwrap());
    let outputs = pollster::block_on(session.run_async(ort::inputs![turns(4)], &options).unwrap()).unwrap();
    assert_eq!(outputs["y"].try_extract_scalar::<i64>().unwrap(), 4 + 1 + 2 + 3);
    drop(outputs);
    let endless = session.run_async(ort::inputs![turns(1 << 62)], &options).unwrap();
    options.terminate().unwrap();
    assert!(pollster::block_on(endless).unwrap_err().to_string().contains("terminate flag"));
}
