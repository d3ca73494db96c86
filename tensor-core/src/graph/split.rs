//! Finds the part of a graph that can be compiled ahead of a rest that must run op by op.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Expr, Graph, Node, post_order};
use crate::key::Key;
use crate::op::Op;

impl Graph {
    /// The nodes that the outputs need, given the values that are known.
    pub(crate) fn nodes_after(&self, is_known: &dyn Fn(&Expr) -> bool) -> Vec<Arc<Node>> {
        let roots = Vec::from_iter(self.outputs.iter().filter(|output| !is_known(output)).cloned());
        post_order(&roots, |node| self.needs(node).into_iter().filter(|need| !is_known(need)).collect())
    }

    /// The *early* part of the graph, and the ops of the rest.
    ///
    /// An op is late if `is_late` says so, or if it needs one that is. Of the others, those that depend on the first `data`
    /// inputs are early. The early part has the graph's inputs, and gives what the rest needs of it.
    pub(crate) fn split(&self, data: usize, is_late: &dyn Fn(&Expr) -> bool) -> (Self, Vec<Expr>) {
        let mut early: FxHashSet<Key> = self.inputs[..data].iter().map(|input| input.node.key).collect();
        let (mut late, mut handed_over) = (FxHashSet::default(), Vec::new());
        for node in self.nodes() {
            let needs = self.needs(&node);
            let any_in = |set: &FxHashSet<Key>| needs.iter().any(|need| set.contains(&need.node.key));
            if any_in(&late) || node.outputs().iter().any(is_late) {
                late.insert(node.key);
                handed_over.extend(needs);
            } else if any_in(&early) {
                early.insert(node.key);
            }
        }
        handed_over.extend_from_slice(&self.outputs);
        let mut keys = FxHashSet::default();
        handed_over.retain(|expr| {
            early.contains(&expr.node.key) && !matches!(expr.op(), Op::Input) && keys.insert(expr.key())
        });
        let rest = self.nodes_after(&|expr| keys.contains(&expr.key())).into_iter().map(|node| Expr { node, index: 0 });
        (Self { outputs: handed_over, ..self.clone() }, rest.collect())
    }
}
