//! Activation checkpointing: a stretch of the tape keeps only what enters it, and the backward pass repeats its ops.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::Result;
use tensor_core::grad::Value;
use tensor_core::ops::Outputs;
use tensor_core::prelude::*;

use super::node::{Method, Node, Record, next_id};
use super::{Var, narrow};

/// The stretch that a thread is recording.
#[derive(Clone, Copy)]
struct Stretch {
    /// Its nodes have greater ids.
    start: u64,
    ops: usize,
    /// After so many ops, another stretch begins.
    most_ops: usize,
}

thread_local!(static STRETCH: Cell<Option<Stretch>> = const { Cell::new(None) });

/// Runs `body` without keeping the values that it computes on the way. The backward pass computes them again, which takes
/// about a third more time for that part. PyTorch calls this *activation checkpointing*.
///
/// It is the ops that are repeated, and not `body`, so dropout keeps its mask and running statistics are updated once.
///
/// ```
/// use tensor_autograd::{nn, prelude::*, recomputed};
///
/// let layers = [nn::TransformerLayer::new(8, 2, 32)?, nn::TransformerLayer::new(8, 2, 32)?];
/// let mut x = Var::from(Tensor::ones(&[1, 5, 8], DType::F32)?);
/// for layer in &layers {
///     x = recomputed(|| layer.forward(&x))?;
/// }
/// let gradients = x.sum(.., false)?.backward()?;
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub fn recomputed<R>(body: impl FnOnce() -> R) -> R {
    recomputed_every(usize::MAX, body)
}

/// As [`recomputed`], in stretches of so many ops.
pub(crate) fn recomputed_every<R>(most_ops: usize, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<Stretch>);
    impl Drop for Restore {
        fn drop(&mut self) {
            STRETCH.set(self.0);
        }
    }
    let _restore = Restore(STRETCH.replace(Some(Stretch { start: next_id(), ops: 0, most_ops })));
    body()
}

/// The record of an op that could be repeated. Within a stretch it has just the inputs that cannot be computed again.
/// Outside one it has no values yet.
pub(super) fn record(method: Method, inputs: &[&Var], outputs: usize) -> Record {
    let Some(mut stretch) = STRETCH.get() else { return Record::new(method, SmallVec::new(), SmallVec::new()) };
    if stretch.ops == stretch.most_ops {
        stretch = Stretch { start: next_id(), ops: 0, ..stretch };
    }
    STRETCH.set(Some(Stretch { ops: stretch.ops + 1, ..stretch }));
    let is_inside =
        |input: &Var| input.node.as_ref().is_some_and(|node| node.id > stretch.start && node.is_repeatable());
    let kept = inputs.iter().map(|input| input.tensor().ok().filter(|_| !is_inside(input)).cloned()).collect();
    Record { method, inputs: kept, outputs: (0..outputs).map(|_| None).collect(), is_repeated: true }
}

/// The outputs that a backward pass has computed again, by the id of their node.
#[derive(Default)]
pub(super) struct Repeated(BTreeMap<u64, Outputs<Tensor>>);

impl Repeated {
    /// Gives a node's record the values that its rule reads, and forgets those that no older node can need.
    pub fn complete(&mut self, node: &Arc<Node>, record: &Record) -> Result<Saved> {
        let (mut inputs, mut outputs) = (record.inputs.clone(), record.outputs.clone());
        if let (true, Method::Rule(rule)) = (record.is_repeated, &record.method) {
            let reads_output = (0..outputs.len()).any(|index| rule.reads(Value::Output(index)));
            let is_repeated = reads_output && !self.0.contains_key(&node.id);
            for (index, parent) in
                missing(node, record).filter(|(index, _)| is_repeated || rule.reads(Value::Input(*index)))
            {
                inputs[index] = Some(self.value(parent)?);
            }
            if reads_output {
                let own = self.0.remove(&node.id).map_or_else(|| self.repeat(node, record), Ok)?;
                outputs = own.into_iter().map(Some).collect();
            }
        }
        while self.0.last_entry().filter(|newest| *newest.key() >= node.id).map(|newest| newest.remove()).is_some() {}
        Ok((inputs, outputs))
    }

    /// The first output of a node. Its ancestors within the stretch are repeated first, without recursion.
    fn value(&mut self, wanted: &Arc<Node>) -> Result<Tensor> {
        let mut waiting = vec![wanted.clone()];
        while let Some(node) = waiting.pop() {
            if self.0.contains_key(&node.id) {
                continue;
            }
            let record = node.record(true)?;
            let unknown =
                missing(&node, &record).map(|(_, parent)| parent).filter(|parent| !self.0.contains_key(&parent.id));
            let unknown = Vec::from_iter(unknown.cloned());
            if unknown.is_empty() {
                let outputs = self.repeat(&node, &record)?;
                self.0.insert(node.id, outputs);
            } else {
                waiting.extend([node].into_iter().chain(unknown));
            }
        }
        Ok(self.0[&wanted.id][0].clone())
    }

    /// Runs a node's op, whose inputs are all known.
    fn repeat(&self, node: &Node, record: &Record) -> Result<Outputs<Tensor>> {
        let places = record.inputs.iter().zip(&node.parents);
        let inputs = Vec::from_iter(
            places.filter_map(|(kept, parent)| kept.as_ref().or_else(|| self.0[&parent.as_ref()?.id].first())),
        );
        match &record.method {
            Method::Rule(rule) => Tensor::apply_many(rule.op().clone(), &inputs),
            Method::Narrow(weights) => Ok([narrow::product(inputs[0], weights)?].into_iter().collect()),
            Method::Custom(_) | Method::Lookup { .. } => unreachable!("these keep their own values"),
        }
    }
}

/// The inputs and the outputs of an op, as far as its gradient reads them.
pub(super) type Saved = (SmallVec<[Option<Tensor>; 3]>, SmallVec<[Option<Tensor>; 1]>);

/// The inputs that a record of a stretch does not keep, with the nodes that give them.
fn missing<'a>(node: &'a Node, record: &'a Record) -> impl Iterator<Item = (usize, &'a Arc<Node>)> {
    let places = record.inputs.iter().zip(&node.parents).enumerate();
    places.filter_map(|(index, (kept, parent))| Some((index, parent.as_ref().filter(|_| kept.is_none())?)))
}
