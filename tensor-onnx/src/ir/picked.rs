//! Finding the nodes that a user has named.

use std::collections::HashMap;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::{GraphDef, NodeDef};
use crate::Result;
use crate::error::ensure;

impl GraphDef {
    /// The labels of the nodes at any depth whose names fit these patterns, and of all the nodes within those.
    pub(crate) fn labels_of(&self, patterns: &[String]) -> Result<Vec<Arc<str>>> {
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let mut by_name: HashMap<&str, Vec<&NodeDef>> = HashMap::new();
        for node in within(self.nodes.iter().map(Arc::as_ref).collect()) {
            by_name.entry(&node.name).or_default().push(node);
        }
        let mut picked = Vec::new();
        for pattern in patterns {
            let before = picked.len();
            match by_name.get(pattern.as_str()) {
                Some(nodes) => picked.extend(nodes),
                None => {
                    let matcher = WildMatch::new(pattern);
                    picked
                        .extend(by_name.iter().filter(|(name, _)| matcher.matches(name)).flat_map(|(_, nodes)| nodes));
                }
            }
            ensure!(picked.len() > before, Argument, "the model has no node named {pattern:?} to keep in f32");
        }
        Ok(within(picked).into_iter().map(|node| node.label.clone()).collect())
    }
}

/// These nodes, and those of their subgraphs and function bodies at any depth.
fn within(mut nodes: Vec<&NodeDef>) -> Vec<&NodeDef> {
    let mut next = 0;
    while let Some(&node) = nodes.get(next) {
        nodes.extend(node.graphs().into_iter().flat_map(|graph| &graph.nodes).map(Arc::as_ref));
        next += 1;
    }
    nodes
}
