//! The nodes that stay in `f32` on a device that rounds products to `bf16`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use wildmatch::WildMatch;

use super::{Attribute, GraphDef, NodeDef};
use crate::Result;
use crate::error::ensure;

impl GraphDef {
    /// The labels of the nodes whose names fit these patterns, of those that cannot bear rounding, and of all within them.
    pub(crate) fn unrounded(&self, patterns: &[String]) -> Result<Vec<Arc<str>>> {
        let (mut nodes, before_vocoder) = (self.named(patterns)?, self.before_vocoder());
        nodes.extend(before_vocoder.iter().map(Arc::as_ref));
        Ok(within(nodes).into_iter().map(|node| node.label.clone()).collect())
    }

    /// The nodes that lead to the first upsampling of a signal. They set a waveform's timing and pitch, where a small error
    /// shifts the phase of all that follows. They also run at a low rate, and so are the lesser part of the work.
    fn before_vocoder(&self) -> Vec<Arc<NodeDef>> {
        let upsamples = |node: &NodeDef| {
            let is_one_stride = |(name, value): &(String, Attribute)| {
                name == "strides"
                    && matches!(value, Attribute::Ints(strides) if matches!(strides[..], [stride] if stride > 1))
            };
            node.op_type == "ConvTranspose" && node.attributes.iter().any(is_one_stride)
        };
        let (mut upsampled, mut feeds) = (HashSet::new(), Vec::new());
        for node in self.nodes.iter().skip_while(|node| !upsamples(node)) {
            let is_later = node.reads().any(|name| upsampled.contains(name));
            if upsamples(node) && !is_later {
                feeds.extend(node.reads());
            }
            if upsamples(node) || is_later {
                upsampled.extend(node.writes());
            }
        }
        self.needed(&feeds).0
    }

    /// The nodes at any depth whose names fit these patterns.
    fn named(&self, patterns: &[String]) -> Result<Vec<&NodeDef>> {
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
        Ok(picked)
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
