//! Graphs of expressions, and the one way to change them: building new ones.

mod apply;
mod constant;
mod control;
mod evaluate;
mod expr;
mod fingerprint;
pub(crate) mod node;
mod split;
mod symbolic;
mod trainable;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

pub(crate) use apply::apply_control;
pub use constant::Constant;
pub use expr::{Expr, ExprId};
use node::Node;
pub use trainable::{TrainableGraph, TrainableParts, Weight};

use crate::Result;
use crate::dim::{Probe, Symbol};
use crate::error::ensure;
use crate::key::Key;
use crate::op::Op;
use crate::ops::Outputs;

/// A function from some [`Expr::input`]s to some expressions of them. A [`Compiler`](crate::Compiler) turns it
/// into a plan to run.
#[derive(Clone)]
pub struct Graph {
    inputs: Vec<Expr>,
    outputs: Vec<Expr>,
    /// What rewrites have made of each original value. A symbol names the original that it is measured on.
    sources: FxHashMap<Key, Expr>,
}

/// How many times each value of a graph is read.
pub struct Uses(FxHashMap<Key, usize>);

impl Uses {
    /// Whether at most one node or output reads `expr`, so that fusing it into that reader repeats no work.
    pub fn is_single(&self, expr: &Expr) -> bool {
        self.0.get(&expr.key()).is_none_or(|&count| count <= 1)
    }
}

/// Gives what replaces a node's outputs, or `None` to keep them.
type NodeRule<'a> = dyn FnMut(&Node, &[Expr], &Uses) -> Result<Option<Outputs<Expr>>> + 'a;

impl Graph {
    /// The graph with these inputs and outputs, in this order.
    pub fn new(inputs: Vec<Expr>, outputs: Vec<Expr>) -> Result<Self> {
        for (index, input) in inputs.iter().enumerate() {
            ensure!(matches!(input.op(), Op::Input), Argument, "input {index} was not made by `Expr::input`");
        }
        outputs.iter().try_for_each(|output| output.checked().map(drop))?;
        Ok(Self { inputs, outputs, sources: FxHashMap::default() })
    }

    /// The inputs.
    pub fn inputs(&self) -> &[Expr] {
        &self.inputs
    }

    /// The outputs.
    pub fn outputs(&self) -> &[Expr] {
        &self.outputs
    }

    /// The first output of each distinct op that the outputs depend on, each after all that it needs.
    pub fn ops(&self) -> Vec<Expr> {
        self.nodes().into_iter().map(|node| Expr { node, index: 0 }).collect()
    }

    /// A graph in which `rule` has replaced the ops that it matches.
    ///
    /// The rule sees each op with one output in turn, over inputs that are already rewritten, and may give an
    /// expression with the same value. Others that read the parts of a pattern keep them, so a replacement is
    /// always safe; [`Uses`] tells whether it is also free.
    pub fn rewrite(&self, mut rule: impl FnMut(&Expr, &Uses) -> Result<Option<Expr>>) -> Result<Self> {
        self.rewrite_nodes(&mut |_, outputs, uses| match outputs {
            [only] => {
                let Some(new) = rule(only, uses)? else { return Ok(None) };
                // Kernels are chosen by these types, and may rely on them.
                let (before, after) = (only.ty(), new.checked()?.ty());
                ensure!(before.agrees_with(after), Argument, "a rewrite cannot turn {before} into {after}");
                Ok(Some(smallvec![new]))
            }
            _ => Ok(None),
        })
    }

    /// As [`Graph::rewrite`], for ops with any number of outputs. The rule also sees the node as it was.
    pub(crate) fn rewrite_nodes(&self, rule: &mut NodeRule<'_>) -> Result<Self> {
        let nodes = self.nodes();
        let mut old_uses: FxHashMap<Key, usize> = FxHashMap::default();
        for read in nodes.iter().flat_map(|node| self.needs(node)).chain(self.outputs.iter().cloned()) {
            *old_uses.entry(read.key()).or_default() += 1;
        }
        let mut uses = Uses(FxHashMap::default());
        let mut new: FxHashMap<Key, Expr> = FxHashMap::default();
        let mut sources = self.sources.clone();
        for node in nodes {
            crate::limits::check()?;
            let inputs: SmallVec<[Expr; 2]> = node.inputs.iter().map(|input| new[&input.key()].clone()).collect();
            for (original, _) in self.measured(&node).into_iter().filter_map(|(symbol, ..)| symbol.source) {
                sources.entry(original.key()).or_insert(original);
            }
            let outputs = node::labelled(node.label.clone(), || {
                let is_same = inputs.iter().zip(&node.inputs).all(|(new, old)| new.is(old));
                let rebuilt =
                    if is_same { node.clone() } else { Node::new(node.op.clone(), inputs, node.types.clone()) };
                let outputs = rebuilt.outputs();
                rule(&node, &outputs, &uses).map(|replaced| replaced.unwrap_or(outputs))
            });
            for (index, output) in outputs.map_err(|error| node.blame(error))?.into_iter().enumerate() {
                let key = node.key.output(index);
                *uses.0.entry(output.key()).or_default() += old_uses.get(&key).unwrap_or(&0);
                new.insert(key, output);
            }
        }
        let outputs = self.outputs.iter().map(|output| new[&output.key()].clone()).collect();
        for source in sources.values_mut() {
            *source = new.get(&source.key()).unwrap_or(source).clone();
        }
        // A later rewrite may start to use any symbol, so the first one notes every value.
        let sources = if self.sources.is_empty() { new } else { sources };
        Ok(Self { inputs: self.inputs.clone(), outputs, sources })
    }

    pub(crate) fn nodes(&self) -> Vec<Arc<Node>> {
        post_order(&self.outputs, |node| self.needs(node))
    }

    /// The values that must exist before `node` runs.
    pub(crate) fn needs(&self, node: &Node) -> SmallVec<[Expr; 2]> {
        node.inputs.iter().cloned().chain(self.measured(node).into_iter().map(|(_, source, _)| source)).collect()
    }

    /// The symbols in the parameters of `node` that are read from other values, with where and how.
    pub(crate) fn measured(&self, node: &Node) -> Vec<(Symbol, Expr, Probe)> {
        let with_source = |symbol: &Symbol| {
            let (original, probe) = symbol.source.as_ref()?;
            Some((symbol.clone(), self.sources.get(&original.key()).unwrap_or(original).clone(), *probe))
        };
        node.measured.iter().filter_map(with_source).collect()
    }
}

/// The distinct nodes that `roots` reach through `needs`, each after those that it needs.
pub(crate) fn post_order(roots: &[Expr], needs: impl Fn(&Node) -> SmallVec<[Expr; 2]>) -> Vec<Arc<Node>> {
    let mut order = Vec::new();
    let mut seen = FxHashSet::default();
    let mut stack: Vec<(Arc<Node>, bool)> = roots.iter().rev().map(|root| (root.node.clone(), false)).collect();
    while let Some((node, is_expanded)) = stack.pop() {
        if is_expanded {
            order.push(node);
        } else if seen.insert(node.key) {
            let needed = needs(&node);
            stack.push((node, true));
            stack.extend(needed.into_iter().rev().map(|need| (need.node, false)));
        }
    }
    order
}

/// For each value that the nodes of `order` need, the position of the last that does.
fn last_uses(order: &[Arc<Node>], needs: impl Fn(&Node) -> SmallVec<[Expr; 2]>) -> FxHashMap<Key, usize> {
    let positions = order.iter().enumerate();
    positions.flat_map(|(position, node)| needs(node).into_iter().map(move |need| (need.key(), position))).collect()
}

/// One line for each op.
impl std::fmt::Display for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut numbers = FxHashMap::default();
        for node in self.nodes() {
            let inputs: Vec<String> = node.inputs.iter().map(|input| format!("%{}", numbers[&input.key()])).collect();
            for output in node.outputs() {
                write!(f, "%{}: {} ", numbers.len(), output.ty())?;
                numbers.insert(output.key(), numbers.len());
            }
            writeln!(f, "= {:?} ({})", node.op, inputs.join(", "))?;
        }
        Ok(())
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Graph").field("inputs", &self.inputs).field("outputs", &self.outputs).finish_non_exhaustive()
    }
}
