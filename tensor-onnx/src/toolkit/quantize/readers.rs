//! Finding the nodes that read each weight, and how.

use std::collections::HashMap;

use crate::proto::{GraphProto, NodeProto, TensorProto};
use crate::toolkit::walk::{self, attribute, input, int_or, standard_op};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Usage {
    /// It is stored as `[k, n]`.
    Matrix,
    /// As `[n, k]`.
    Transposed,
    /// Rows to look up.
    Table,
    Filters,
}

impl Usage {
    /// The axis of the stored weight that has a scale for each index.
    pub fn channel_axis(self) -> usize {
        usize::from(self == Self::Matrix)
    }
}

pub(super) struct Reader<'a> {
    pub node: &'a NodeProto,
    /// `None` if it needs the floats.
    pub usage: Option<Usage>,
}

/// What a graph's output counts as among the readers.
static OUTPUT: std::sync::LazyLock<NodeProto> = std::sync::LazyLock::new(|| NodeProto::new("an output", [], []));

#[derive(Clone)]
struct Alias {
    weight: String,
    rank: usize,
    is_transposed: bool,
}

/// The values that are a weight, perhaps transposed, by name.
#[derive(Clone)]
pub(super) struct Aliases(HashMap<String, Alias>);

impl Aliases {
    pub fn of<'a>(weights: impl Iterator<Item = &'a TensorProto>) -> Self {
        let alias = |weight: &TensorProto| Alias {
            weight: weight.name().into(),
            rank: weight.dims.len(),
            is_transposed: false,
        };
        Self(weights.map(|weight| (weight.name().into(), alias(weight))).collect())
    }

    /// Those that a subgraph does not hide behind names of its own.
    pub fn within(&self, graph: &GraphProto) -> Self {
        let mut aliases = self.clone();
        walk::defined_names(graph).for_each(|name| drop(aliases.0.remove(name)));
        aliases
    }

    /// Notes the node's output if that is another name for a weight, and says whether it is.
    pub fn follow(&mut self, node: &NodeProto) -> bool {
        let (Some(alias), [output]) = (self.0.get(input(node, 0)), &node.output[..]) else { return false };
        let transposes = match standard_op(node) {
            "Identity" => false,
            "Transpose" if alias.rank == 2 => attribute(node, "perm").is_none_or(|order| order.ints == [1, 0]),
            _ => return false,
        };
        self.0.insert(output.clone(), Alias { is_transposed: alias.is_transposed != transposes, ..alias.clone() });
        true
    }

    /// How the node could read a weight's codes, and that weight's name.
    pub fn usage(&self, node: &NodeProto) -> Option<(Usage, &str)> {
        let op = standard_op(node);
        let Alias { weight, rank, is_transposed } = self.0.get(input(node, usize::from(op != "Gather")))?;
        let usage = match (op, rank) {
            ("Gather", 2) if int_or(node, "axis", 0) == 0 && !is_transposed => Usage::Table,
            ("Conv", 3..) => Usage::Filters,
            ("MatMul" | "Gemm", 2) if int_or(node, "transA", 0) == 0 => {
                if (int_or(node, "transB", 0) != 0) == *is_transposed { Usage::Matrix } else { Usage::Transposed }
            }
            _ => return None,
        };
        (node.output.len() == 1).then_some((usage, weight))
    }

    /// The readers of each weight, in a graph and those within it.
    pub fn readers<'a>(&self, graph: &'a GraphProto) -> HashMap<String, Vec<Reader<'a>>> {
        let mut found = HashMap::new();
        self.clone().add_readers(graph, &mut found);
        found
    }

    fn add_readers<'a>(mut self, graph: &'a GraphProto, found: &mut HashMap<String, Vec<Reader<'a>>>) {
        for node in &graph.node {
            walk::subgraphs(node).for_each(|inner| self.within(inner).add_readers(inner, found));
            if self.follow(node) {
                continue;
            }
            for (index, alias) in
                node.input.iter().enumerate().filter_map(|(index, name)| Some((index, self.0.get(name)?)))
            {
                let usage = self
                    .usage(node)
                    .map(|(usage, _)| usage)
                    .filter(|&usage| index == usize::from(usage != Usage::Table));
                found.entry(alias.weight.clone()).or_default().push(Reader { node, usage });
            }
        }
        for alias in graph.output.iter().filter_map(|output| self.0.get(output.name())) {
            found.entry(alias.weight.clone()).or_default().push(Reader { node: &OUTPUT, usage: None });
        }
    }
}
