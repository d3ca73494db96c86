//! The named sizes of a model's inputs that its nodes leave no choice for.

use std::collections::BTreeMap;

use super::infer::{Scope, Trust, analyse, types};
use super::walk::{self, input, int_or};
use crate::proto::{GraphProto, NodeProto};
use crate::{ModelFile, Size};

/// Each named size that must be one number, such as the depth of a cache's heads, with that number.
#[doc(hidden)]
pub fn forced_sizes(file: &ModelFile) -> BTreeMap<String, usize> {
    let (facts, mut forced) = (analyse(file, Trust::Declarations).facts, BTreeMap::new());
    file.outline().graph.iter().for_each(|graph| in_graph(graph, Scope::new(&facts), &mut forced));
    forced
}

fn in_graph(graph: &GraphProto, scope: Scope, forced: &mut BTreeMap<String, usize>) {
    for (index, node) in graph.node.iter().enumerate() {
        for (position, inner) in walk::subgraphs(node).enumerate() {
            in_graph(inner, scope.enter(index, position), forced);
        }
        for pair in equal_sizes(node, scope).into_iter().flatten() {
            if let [Size::Named(name), Size::Fixed(size)] | [Size::Fixed(size), Size::Named(name)] = pair {
                forced.entry(name).or_insert(size);
            }
        }
    }
}

/// Pairs of sizes that the node needs to be equal.
fn equal_sizes(node: &NodeProto, scope: Scope) -> Option<Vec<[Size; 2]>> {
    let shape = |index: usize| types::shape(&scope.get(input(node, index))?.ty);
    let size = |index: usize, axis: i64| {
        let shape = shape(index)?;
        shape.get(axis.checked_rem_euclid(shape.len() as i64)? as usize).cloned()
    };
    let head_depth = |heads: i64| match size(0, -1)? {
        Size::Fixed(width) => width.checked_div(heads.try_into().ok()?).map(Size::Fixed),
        _ => None,
    };
    let heads = int_or(node, "num_heads", 0);
    Some(match node.op_type() {
        "MatMul" => vec![[size(0, -1)?, size(1, if shape(1)?.len() > 1 { -2 } else { 0 })?]],
        "Gemm" => vec![[size(0, 1 - int_or(node, "transA", 0).min(1))?, size(1, int_or(node, "transB", 0))?]],
        "Conv" if int_or(node, "group", 1) == 1 => vec![[size(0, 1)?, size(1, 1)?]],
        "Concat" => {
            let (first, joined) = (shape(0)?, int_or(node, "axis", 0).checked_rem_euclid(shape(0)?.len() as i64)?);
            let others = (1..node.input.len()).filter_map(shape).flat_map(|other| (0..).zip(first.iter().zip(other)));
            others.filter(|(axis, _)| *axis != joined).map(|(_, (a, b))| [a.clone(), b.clone()]).collect()
        }
        "GroupQueryAttention" => {
            let packed = if input(node, 1).is_empty() { int_or(node, "kv_num_heads", 0).saturating_mul(2) } else { 0 };
            let Size::Fixed(depth) = head_depth(heads.saturating_add(packed))? else { return None };
            vec![[
                size(3, -1)?,
                Size::Fixed(if int_or(node, "kv_cache_bit_width", 8) == 4 { depth / 2 } else { depth }),
            ]]
        }
        "MultiHeadAttention" => vec![[size(6, -1)?, head_depth(heads)?]],
        _ => return None,
    })
}
