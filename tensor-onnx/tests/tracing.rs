//! What the `tracing` feature reports. `tracing` caches for the whole process which reports have a listener, so this
//! test has a program to itself.

use std::sync::{Arc, Mutex};

use tensor_core::backend::{Backend, Kernel, Operand};
use tensor_core::op::Op;
use tensor_core::{Compiler, Graph, Result, TensorType};
use tensor_onnx::prelude::*;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

/// Notes each span and event with the spans that it is in, as in `load/compile`.
#[derive(Default)]
struct Notes(Mutex<State>);

#[derive(Default)]
struct State {
    /// Of each span, by its id less one.
    names: Vec<&'static str>,
    entered: Vec<&'static str>,
    paths: Vec<String>,
}

impl State {
    fn note(&mut self, name: &str) {
        self.paths.push([&self.entered[..], &[name]].concat().join("/"));
    }
}

impl Subscriber for Notes {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes) -> Id {
        let (mut state, name) = (self.0.lock().unwrap(), span.metadata().name());
        state.note(name);
        state.names.push(name);
        Id::from_u64(state.names.len() as u64)
    }

    fn event(&self, _: &Event) {
        self.0.lock().unwrap().note("event");
    }

    fn enter(&self, span: &Id) {
        let mut state = self.0.lock().unwrap();
        let name = state.names[span.into_u64() as usize - 1];
        state.entered.push(name);
    }

    fn exit(&self, _: &Id) {
        self.0.lock().unwrap().entered.pop();
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}
}

/// The reports of `work`, in order.
fn reports(work: impl FnOnce() -> Result<()>) -> Result<Vec<String>> {
    let notes = Arc::new(Notes::default());
    tracing::subscriber::with_default(notes.clone(), work)?;
    let paths = std::mem::take(&mut notes.0.lock().unwrap().paths);
    Ok(paths)
}

/// A backend that leaves everything to the host.
struct Idle;

impl Backend for Idle {
    fn name(&self) -> &str {
        "idle"
    }

    fn kernel(&self, _: &Op, _: &[Operand]) -> Result<Option<Arc<dyn Kernel>>> {
        Ok(None)
    }
}

#[test]
fn each_stage_has_a_span_and_each_fall_back_an_event() -> Result<()> {
    let x = Tensor::vector([1.0f32, 2.0, 3.0]);
    let paths = reports(|| Model::load("examples/affine.onnx", &Device::host())?.run([("x", x.clone())]).map(drop))?;
    assert_eq!(paths[..3], ["open", "load", "load/compile"]);
    assert_eq!(paths.last().unwrap(), "run");

    let (idle, input) = (Device::new(Idle), Expr::input(TensorType::from(&x)));
    let graph = Graph::new(vec![input.clone()], vec![input.add(Expr::from(x.clone()))?])?;
    let paths = reports(|| Compiler::new(&idle).compile(&graph)?.run(vec![x.clone().into()]).map(drop))?;
    assert_eq!(paths, ["compile", "compile/pack", "run", "run/event"]);
    Ok(())
}
