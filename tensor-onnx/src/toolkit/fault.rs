//! Something wrong with a model, and where it is.

use std::fmt;

use crate::proto::NodeProto;
use crate::{Error, Result};

/// One thing that is wrong with a model.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Fault {
    /// The node, after those whose subgraphs hold it; or else the graph, function or model.
    pub place: String,
    /// What is wrong there.
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

/// The place of a node, by its name or else that of an output, within the place `outer`.
pub(super) fn place_of(outer: &str, node: &NodeProto) -> String {
    let name = node.name.iter().chain(&node.output).find(|name| !name.is_empty()).map_or("", String::as_str);
    format!("{outer}{}node {name:?} ({})", if outer.is_empty() { "" } else { " > " }, node.op_type().escape_debug())
}

/// One error that lists the faults, if there are any.
pub(super) fn refuse(faults: &[Fault], kind: fn(String) -> Error) -> Result<()> {
    let lines: Vec<String> = faults.iter().map(Fault::to_string).collect();
    if lines.is_empty() { Ok(()) } else { Err(kind(lines.join("\n"))) }
}
