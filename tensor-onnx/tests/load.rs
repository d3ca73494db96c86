//! One model under many threads, and a very long one. These count the whole process's heap, so they have it to
//! themselves and take turns. The ignored tests are the full sizes, for an optimised build.

#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "onnx/build.rs"]
mod build;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};

use build::*;
use tensor_core::prelude::*;
use tensor_onnx::Model;
use tensor_onnx::proto::Message;

struct Counting;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static EVER: AtomicUsize = AtomicUsize::new(0);
static TURN: Mutex<()> = Mutex::new(());

// SAFETY: every call is passed on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(layout.size(), Relaxed);
        EVER.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises hold for `System` too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `pointer` came from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn wave(shape: &[usize], phase: usize) -> Tensor {
    counting(shape).add(phase).and_then(|x| x.sin()).unwrap()
}

/// Attention over a batch, then a branch, and a sum whose axis only a run knows.
fn varied_model(threads: usize) -> Model {
    // Opened first, so that every model's weights are computed by the CPU.
    let device = tensor_cpu::device_with_threads(threads);
    let [yes, no] = ["Tanh", "Neg"].map(|op| Graph::new("", "out").op(op, "mixed", "out"));
    let graph = Graph::new("", "y").input("x", DType::F32, "batch length 8").input("flag", DType::Bool, "");
    let graph = (graph.input("axes", DType::I64, "1").constant("w", wave(&[8, 8], 0)).op("MatMul", "x w", "q"))
        .node(node("Transpose", "x", "k").attr("perm", [0, 2, 1]))
        .op("MatMul", "q k", "scores")
        .op("Softmax", "scores", "weights")
        .op("MatMul", "weights x", "mixed")
        .node(node("If", "flag", "chosen").attr("then_branch", yes).attr("else_branch", no))
        .op("ReduceSum", "chosen axes", "y");
    Model::from_bytes(graph.proto(18).encode_to_vec(), &device).unwrap()
}

/// Eight threads share `runs` over batches from 1 to 3 and lengths from 1 to `longest`. No tensor is large enough
/// to bypass the heap.
fn share_one_model(runs: usize, longest: usize) {
    const THREADS: usize = 8;
    const ROUNDS: usize = 10;
    let _turn = TURN.lock();
    let answer = |model: &Model, case: usize| {
        let x = wave(&[1 + case / longest, 1 + case % longest, 8], case);
        let inputs = [("x", &x), ("flag", &Tensor::scalar(case % 5 < 2)), ("axes", &ints(&[case as i64 % 7 % 3]))];
        run(model, &inputs).unwrap()[0].to_bytes().unwrap()
    };
    let (alone, shared) = (varied_model(1), varied_model(2));
    let expected: Vec<Vec<u8>> = (0..3 * longest).map(|case| answer(&alone, case)).collect();
    let (pause, wrong, heap) = (Barrier::new(THREADS), AtomicUsize::new(0), Mutex::new(Vec::with_capacity(ROUNDS)));
    let work = |thread: usize| {
        let mut cases = (0..).map(|turn: usize| (turn * 37 + thread * 11) % expected.len());
        for _ in 0..ROUNDS {
            let round = cases.by_ref().take(runs / THREADS / ROUNDS);
            wrong.fetch_add(round.filter(|&case| answer(&shared, case) != expected[case]).count(), Relaxed);
            if pause.wait().is_leader() {
                heap.lock().unwrap().push(LIVE.load(Relaxed));
            }
            pause.wait();
        }
    };
    std::thread::scope(|scope| (0..THREADS).for_each(|thread| drop(scope.spawn(move || work(thread)))));
    let heap = heap.into_inner().unwrap();
    println!("bytes on the heap after each round: {heap:?}");
    assert_eq!(wrong.into_inner(), 0);
    // How many workspaces there are, and what they hold, depends on how the runs overlapped.
    let early = heap[..ROUNDS / 2].iter().max().unwrap();
    assert!(heap[ROUNDS - 1] < early + (512 << 10), "{heap:?}");
}

#[test]
fn threads_that_share_a_model_get_one_threads_answers_in_flat_memory() {
    share_one_model(1600, 8);
}

#[test]
#[ignore = "the full size"]
fn so_they_do_for_100_000_runs() {
    share_one_model(100_000, 40);
}

/// Loads, runs and drops a chain, on a small stack. Gives all the bytes that this ever allocated, as a measure of work.
fn chain(nodes: usize) -> usize {
    let steps = [("Add", " one"), ("Transpose", ""), ("MatMul", " eye"), ("Relu", ""), ("Reshape", " shape")];
    let graph = Graph::new("", &format!("v{nodes}")).input("v0", DType::F32, "2 2").constant("shape", ints(&[2, 2]));
    let graph = graph.constant("one", Tensor::scalar(1f32)).constant("eye", Tensor::eye(2, DType::F32).unwrap());
    let link = |graph: Graph, at: usize| {
        let (op, other) = steps[at % steps.len()];
        graph.op(op, &format!("v{at}{other}"), &format!("v{}", at + 1))
    };
    let bytes = (0..nodes).fold(graph, link).proto(18).encode_to_vec();
    let (before, start) = (EVER.load(Relaxed), std::time::Instant::now());
    let work = move || {
        let model = Model::from_bytes(bytes, &tensor_cpu::device_with_threads(1)).unwrap();
        println!("{nodes} nodes loaded in {:?}", start.elapsed());
        let y = run(&model, &[("v0", &counting(&[2, 2]))]).unwrap();
        assert_close(&y[0], &counting(&[2, 2]).add(nodes / steps.len()).unwrap());
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(work).unwrap().join().unwrap();
    println!("and were run and dropped by {:?}", start.elapsed());
    EVER.load(Relaxed) - before
}

fn grows_linearly(nodes: usize) {
    let _turn = TURN.lock();
    let (short, long) = (chain(nodes / 10), chain(nodes));
    // Tables double as they grow, so ten times the nodes may take up to twenty times the bytes.
    assert!(long < 20 * short, "{short} bytes became {long}");
}

#[test]
fn a_long_chain_takes_work_in_proportion_and_no_stack() {
    grows_linearly(4000);
}

#[test]
#[ignore = "the full size"]
fn so_does_one_of_100_000_nodes() {
    grows_linearly(100_000);
}
