//! Small models that ask for too much get an error, from loading, from a run and from the toolkit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tensor_core::prelude::*;
use tensor_core::{Error, Limits};
use tensor_onnx::proto::{SparseTensorProto, TensorProto};
use tensor_onnx::{Model, ModelFile, Options, Outputs, Result, toolkit};

use crate::{assert_fails, floats, model};

const TERA: i64 = 1 << 40;

fn no_inputs() -> [(&'static str, Tensor); 0] {
    []
}

fn load(file: &ModelFile, limits: Limits) -> Result<Model> {
    Model::new(file, &tensor_cpu::device(), &Options::default().limits(limits))
}

fn run(file: &ModelFile, limits: Limits) -> Result<Outputs> {
    load(file, limits)?.run(no_inputs())
}

/// A loop that never ends by itself. Its body makes `next` from `v`, and may scan `item`.
fn endless(first: &str, body: &str, scans: bool) -> ModelFile {
    let (scanned, item) = if scans { (", all", ", item") } else { ("", "") };
    let body = format!("b (i, c, v) => (c, next{item}) {{ {body} }}");
    model(18, &format!(r#"g () => (y{scanned}) {{ {first}  y{scanned} = Loop ("", "", x) <body = {body}> }}"#))
}

const ONE: &str = "x = Constant <value = float[1] {1}> ()";

#[test]
fn terabytes_are_refused_whether_the_file_or_a_run_asks_for_them() {
    let nodes = [
        "y = Expand (one, n)",
        "y = ConstantOfShape (n)",
        "y = Tile (one, n)",
        "limit = Squeeze (n)  y = Range (zero, limit, step)",
        "pads = Concat <axis = 0> (n, n)  y = Pad (one, pads)",
        r#"y = Resize (one, "", "", n)"#,
        "y = OneHot (zero, n, pair)",
        "size = Squeeze (n)  y = HannWindow (size)",
        "wide = Expand (one, n)  y = ReduceSum (wide)",
        "wide = Expand (one, n)  y = RandomUniformLike (wide)",
        "shape = Concat <axis = 0> (n, none)  hollow = ConstantOfShape (shape)  y = SplitToSequence (hollow)",
    ];
    let stored = "float[1] one = {1}, float[2] pair = {0, 1}, int64 zero = {0}, int64 step = {1}, int64[1] none = {0}";
    for nodes in nodes {
        let fixed = model(18, &format!("g () => (y) <{stored}, int64[1] n = {{{TERA}}}> {{ {nodes} }}"));
        assert_fails(load(&fixed, Limits::default()), "over the limit of 17179869184");
        assert!(toolkit::check(&fixed).iter().any(|fault| fault.message.contains("over the limit")), "{nodes}");
        assert_fails(toolkit::simplify(&mut fixed.clone()), "over the limit");

        let open =
            load(&model(18, &format!("g (int64[1] n) => (y) <{stored}> {{ {nodes} }}")), Limits::default()).unwrap();
        assert_fails(open.run([("n", Tensor::vector([TERA]))]), "over the limit of 17179869184");
        assert!(open.run([("n", Tensor::vector([3i64]))]).is_ok(), "{nodes}");
    }
}

#[test]
fn a_sparse_initialiser_counts_as_dense() {
    let mut file = model(18, "g () => (y) { y = Relu (w) }");
    let [values, indices] =
        [floats(&[1], &[1.0]), Tensor::vector([0i64])].map(|x| TensorProto::from_tensor("w", &x).ok());
    let sparse = SparseTensorProto { values, indices, dims: vec![TERA] };
    file.proto_mut().graph.as_mut().unwrap().sparse_initializer.push(sparse);
    assert_fails(load(&file, Limits::default()), "f32[1099511627776] is over the limit");
}

#[test]
fn padding_and_windows_count_although_the_result_is_small() {
    let pool = |attributes: &str| {
        let text = format!("g () => (y) <float[1, 1, 1, 1] x = {{1}}> {{ y = MaxPool <{attributes}> (x) }}");
        run(&model(18, &text), Limits::default())
    };
    assert_fails(pool("kernel_shape = [2000001, 2000001], pads = [1000000, 1000000, 1000000, 1000000]"), "padding");
    assert_fails(pool("kernel_shape = [20001, 20001], pads = [10000, 10000, 10000, 10000]"), "a window of 400040001");
}

#[test]
fn rank_size_and_work_can_be_set() {
    let file = model(18, "g () => (y) <int64[3] s = {2, 8, 8}> { x = ConstantOfShape (s)  y = MatMul (x, x) }");
    assert!(run(&file, Limits::default().rank(3).tensor_bytes(512).step_work(1024)).is_ok());
    assert_fails(run(&file, Limits::default().rank(2)), "rank 3 is over the limit of 2");
    assert_fails(run(&file, Limits::default().tensor_bytes(511)), "f32[2, 8, 8] is over the limit of 511");
    assert_fails(run(&file, Limits::default().step_work(1023)), "1024 multiply-adds");

    let tall =
        model(18, &format!("g () => (y) <int64[65] s = {{{}}}> {{ y = ConstantOfShape (s) }}", ["1"; 65].join(",")));
    assert_fails(run(&tall, Limits::default()), "rank 65");
    assert!(run(&tall, Limits::default().rank(65)).is_ok());
}

/// `levels` functions, each of which calls the next `calls` times. The last adds 1.
fn tower(levels: usize, calls: usize) -> ModelFile {
    let mut text = "g (float[1] x) => (y) { y = local.F1 (x) }".to_owned();
    for level in 1..=levels {
        let call = |at| format!("x{} = local.F{} (x{at}) ", at + 1, level + 1);
        let last = format!("one = Constant <value_float = 1.0> ()  x{calls} = Add (x0, one)");
        let body = if level == levels { last } else { (0..calls).map(call).collect() };
        text += &format!(
            r#"<domain: "local", opset_import: ["" : 18, "local" : 1]> F{level} (x0) => (x{calls}) {{ {body} }}"#
        );
    }
    model(18, &text)
}

#[test]
fn functions_that_double_at_each_level_are_refused_unexpanded() {
    let mut bomb = tower(60, 2);
    assert_fails(load(&bomb, Limits::default()), "expand to over the limit of 1048576");
    assert!(toolkit::check(&bomb).iter().any(|fault| fault.message.contains("expand to over")));
    assert_fails(toolkit::inline_functions(&mut bomb), "expand to over");
    // Two calls, four calls, and two nodes for each of those.
    assert!(load(&tower(3, 2), Limits::default().expansion(14)).is_ok());
    assert_fails(load(&tower(3, 2), Limits::default().expansion(13)), "limit of 13 nodes");
}

#[test]
fn the_deepest_nesting_allowed_fits_a_threads_stack() {
    assert_fails(load(&tower(65, 1), Limits::default()), "nest over the limit of 64");
    assert_fails(load(&tower(3, 1), Limits::default().nesting(2)), "nest over the limit of 2");
    let (mut file, x) = (tower(64, 1), [("x", floats(&[1], &[2.0]))]);
    let outputs = load(&file, Limits::default()).unwrap().run(x).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().item::<f32>().unwrap(), 3.0);
    toolkit::infer_shapes(&mut file).unwrap();
    toolkit::inline_functions(&mut file).unwrap();

    // A loop takes far more stack than a call. Each function here holds one, which makes two levels.
    let mut text = "g (float[1] x, int64 n) => (y) { y = local.F1 (x, n) }".to_owned();
    for level in 1..=32 {
        let inner = if level == 32 { "Neg (v)".into() } else { format!("local.F{} (v, n)", level + 1) };
        let body = format!(r#"y = Loop (n, "", x) <body = b (i, c, v) => (c, w) {{ w = {inner} }}>"#);
        text +=
            &format!(r#"<domain: "local", opset_import: ["" : 18, "local" : 1]> F{level} (x, n) => (y) {{ {body} }}"#);
    }
    let inputs = [("x", floats(&[1], &[2.0])), ("n", Tensor::scalar(1i64))];
    let outputs = load(&model(18, &text), Limits::default()).unwrap().run(inputs).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().item::<f32>().unwrap(), -2.0);
}

#[test]
fn an_endless_loop_stops_at_its_deadline() {
    let time = Duration::from_millis(20);
    for body in ["next = Neg (v)", "next = Identity (v)"] {
        let model = load(&endless(ONE, body, false), Limits::default()).unwrap();
        let limits = Limits::default().time(time);
        let blocking = limits.enforce(|| model.run(no_inputs()));
        for result in [blocking, pollster::block_on(limits.enforce_async(model.run_async(no_inputs())))] {
            assert!(matches!(result.unwrap_err().root(), Error::TimedOut(given) if *given == time));
        }
    }
}

#[test]
fn another_thread_can_cancel_a_run_and_the_model_still_serves() {
    let text = r#"g (int64 n, bool go) => (y) <float x = {1}> { y = If (go) <else_branch = e () => (b) { b = Neg (x) },
        then_branch = t () => (a) { a = Loop (n, "", x) <body = b (i, c, v) => (c, w) { w = Add (v, x) }> }> }"#;
    let (model, flag) = (load(&model(18, text), Limits::default()).unwrap(), Arc::new(AtomicBool::new(false)));
    let count = |n: i64| model.run([("n", Tensor::scalar(n)), ("go", Tensor::scalar(true))]);
    std::thread::scope(|scope| {
        let run = scope.spawn(|| Limits::default().cancel_on(flag.clone()).enforce(|| count(i64::MAX)));
        std::thread::sleep(Duration::from_millis(20));
        flag.store(true, Ordering::Relaxed);
        assert!(matches!(run.join().unwrap().unwrap_err().root(), Error::Cancelled));
    });
    assert_eq!(count(4).unwrap().tensor("y").unwrap().item::<f32>().unwrap(), 5.0);
}

#[test]
fn whatever_a_loop_grows_stops_at_the_budget() {
    let (words, list) = (r#"x = Constant <value_string = "ab"> ()"#, "x = SequenceEmpty ()");
    let growing = [
        endless(ONE, "next = Concat <axis = 0> (v, v)", false),
        endless(ONE, "next = Neg (v)  item = Abs (v)", true),
        endless(ONE, "next = Identity (v)  item = Identity (v)", true),
        endless(list, "one = Constant <value_float = 1.0> ()  next = SequenceInsert (v, one)", false),
    ];
    for file in growing {
        assert_fails(run(&file, Limits::default().memory(100_000)), "over the memory budget of 100000");
    }
    let mut text = endless(words, "next = StringConcat (v, v)", false);
    text.proto_mut().opset_import[0].version = Some(20);
    if cfg!(feature = "text") {
        assert_fails(run(&text, Limits::default().memory(100_000)), "over the memory budget");
    }
}

#[test]
fn containers_cannot_nest_without_end() {
    assert_fails(run(&endless(ONE, "next = Optional (v)", false), Limits::default()), "cannot hold another");
    assert_fails(run(&endless(ONE, "next = SequenceConstruct (v, v)", false), Limits::default()), "cannot hold");
}

#[test]
fn the_budget_counts_what_is_alive_in_each_run_alone() {
    // Each turn makes 40 kB, and frees as much.
    let text = r#"g (float[n] x) => (y) <int64 turns = {50}> {
        y = Loop (turns, "", x) <body = b (i, c, v) => (c, w) { s = Softmax (v)  w = Softmax (s) }> }"#;
    let model = load(&model(18, text), Limits::default().memory(200_000)).unwrap();
    let run = |len: usize| model.run([("x", Tensor::ones(&[len], DType::F32).unwrap())]);
    let kept: Vec<Outputs> = (0..10).map(|_| run(10_000).unwrap()).collect();
    assert_fails(run(30_000), "over the memory budget of 200000");
    assert!(run(10_000).is_ok() && kept.len() == 10);
    assert_fails(Limits::default().memory(50_000).enforce(|| run(10_000)), "over the memory budget of 50000");
}
