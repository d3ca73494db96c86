//! Which steps stay on the host although the device could run them.

use rustc_hash::FxHashSet;

use crate::dim::Probe;
use crate::graph::node::Node;
use crate::key::Key;
use crate::op::Op;
use crate::{Dim, Graph};

/// A float input of up to this many elements is taken for a parameter, such as a scale, and not for data.
const PARAMETER: usize = 16;

/// The nodes that work out sizes and conditions from integer inputs, such as a length from an attention mask. On a
/// device with its own memory, each such size would otherwise stall the run with a read-back.
pub(super) fn size_arithmetic(graph: &Graph) -> FxHashSet<Key> {
    let nodes = graph.nodes();
    let mut is_cheap = FxHashSet::default();
    for node in &nodes {
        if is_light(node) && (node.is_constant || node.inputs.iter().all(|input| is_cheap.contains(&input.node.key))) {
            is_cheap.insert(node.key);
        }
    }
    let mut wanted = FxHashSet::default();
    for node in nodes.iter().rev() {
        let measured = graph.measured(node).into_iter().filter(|(.., probe)| matches!(probe, Probe::Element(_)));
        let steering = match node.op {
            _ if wanted.contains(&node.key) => node.inputs.len(),
            Op::If(_) => 1,
            Op::Loop(_) => 2,
            _ => 0,
        };
        let read = measured.map(|(_, source, _)| source.node.key);
        let read = read.chain(node.inputs.iter().take(steering).map(|input| input.node.key));
        wanted.extend(read.filter(|key| is_cheap.contains(key)));
    }
    wanted
}

fn is_light(node: &Node) -> bool {
    match node.op {
        _ if node.is_constant || matches!(node.op, Op::Input) => node.types[0]
            .as_tensor()
            .is_ok_and(|ty| !ty.dtype.is_float() || Dim::product(&ty.shape).size().is_ok_and(|len| len <= PARAMETER)),
        Op::Values { .. } | Op::Iota(_) | Op::Identity | Op::View(_) | Op::Concat { .. } => true,
        Op::Map(_) | Op::Reduce { .. } | Op::Gather { .. } | Op::Scatter { .. } | Op::CumSum { .. } => true,
        _ => false,
    }
}
