//! What `--precision bf16` costs on a model, and which nodes lose most.

use std::io::Write;
use std::ops::Range;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};
use tensor_core::Value;
use tensor_core::prelude::*;
use tensor_onnx::cases::Tolerance;
use tensor_onnx::proto::NodeProto;

use crate::difference::Difference;

/// The nodes that are named. Each takes about a dozen runs to find.
const NAMED: usize = 5;
/// An error below this comes from the order of sums in `f32`, and not from `bf16`.
const NOISE: f64 = 1e-5;

/// A model's outputs in `f32`, and the means to compute them in `bf16`.
pub struct Trial<'a> {
    pub outputs: &'a [&'a str],
    pub expected: Vec<Value>,
    /// Runs the model with the named nodes kept in `f32`.
    pub run: &'a dyn Fn(&[&str]) -> Result<Vec<Value>>,
}

/// Some neighbouring nodes, and the error when they alone are rounded.
struct Group {
    nodes: Range<usize>,
    error: f64,
}

impl Trial<'_> {
    /// Prints the report. It is a failure if an output moves by more than `tolerance`.
    pub fn report(&self, nodes: &[NodeProto], tolerance: f64, out: &mut dyn Write) -> Result<ExitCode> {
        let errors = self.errors(&[])?;
        let worst = errors.iter().copied().fold(0.0, f64::max);
        if worst <= NOISE {
            writeln!(
                out,
                "bf16 changes no output: each layer is kept in f32, or gains nothing from it on this processor"
            )?;
            return Ok(ExitCode::SUCCESS);
        }
        writeln!(out, "with bf16, each output moves from its value in f32 by:")?;
        let mut by_size = Vec::from_iter(errors.iter().zip(self.outputs));
        by_size.sort_by(|a, b| b.0.total_cmp(a.0));
        for (error, name) in &by_size[..by_size.len().min(2 * NAMED)] {
            writeln!(out, "{:>9.3}%  {name:?}", 100.0 * *error)?;
        }
        if by_size.len() > 2 * NAMED {
            writeln!(out, "            and {} more by less", by_size.len() - 2 * NAMED)?;
        }

        let mut names = Vec::new();
        add_names(nodes, &mut names);
        let losers = self.losers(&names, worst)?;
        if !losers.is_empty() {
            writeln!(out, "the nodes that lose most, by the largest such move when each alone is in bf16:")?;
            for loser in &losers {
                writeln!(out, "{:>9.3}%  {:?}", 100.0 * loser.error, names[loser.nodes.start])?;
            }
            let left = self.worst(&Vec::from_iter(losers.iter().map(|loser| names[loser.nodes.start])))?;
            writeln!(out, "with --keep-f32 for each of those, the largest move is {:.3}%", 100.0 * left)?;
        }
        Ok(if worst <= tolerance { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn errors(&self, kept: &[&str]) -> Result<Vec<f64>> {
        (self.run)(kept)?.iter().zip(&self.expected).map(|(found, expected)| error(found, expected)).collect()
    }

    fn worst(&self, kept: &[&str]) -> Result<f64> {
        Ok(self.errors(kept)?.into_iter().fold(0.0, f64::max))
    }

    /// The single nodes with the largest errors, found by halving, since a run for every node would take too long.
    fn losers(&self, names: &[&str], error: f64) -> Result<Vec<Group>> {
        let progress = ProgressBar::new(NAMED as u64).with_finish(ProgressFinish::AndClear);
        // Independent errors add as squares, so this is the share of each of a group's nodes.
        let promise = |group: &Group| group.error / (group.nodes.len() as f64).sqrt();
        let (mut groups, mut found) = (vec![Group { nodes: 0..names.len(), error }], Vec::new());
        while let Some(group) = groups.pop().filter(|group| found.len() < NAMED && !group.nodes.is_empty()) {
            let Range { start, end } = group.nodes;
            if end - start == 1 {
                found.push(group);
                progress.inc(1);
                continue;
            }
            for nodes in [start..start.midpoint(end), start.midpoint(end)..end] {
                let error = self.worst(&[&names[..nodes.start], &names[nodes.end..]].concat())?;
                groups.extend((error > NOISE).then_some(Group { nodes, error }));
            }
            groups.sort_by(|a, b| promise(a).total_cmp(&promise(b)));
        }
        found.sort_by(|a, b| b.error.total_cmp(&a.error));
        Ok(found)
    }
}

/// Adds, once each, the names of those nodes at any depth that might be products.
fn add_names<'a>(nodes: &'a [NodeProto], names: &mut Vec<&'a str>) {
    for node in nodes {
        let mut graphs = node
            .attribute
            .iter()
            .flat_map(|attribute| attribute.g.as_deref().into_iter().chain(&attribute.graphs))
            .peekable();
        if graphs.peek().is_none() && !node.input.is_empty() {
            let name = node.name.iter().chain(&node.output).find(|name| !name.is_empty());
            names.extend(name.map(String::as_str).filter(|name| !names.contains(name)));
        }
        graphs.for_each(|graph| add_names(&graph.node, names));
    }
}

/// The norm of the difference as a part of that of `expected` or, for labels and the like, the share of them that differ.
fn error(found: &Value, expected: &Value) -> Result<f64> {
    Ok(match (found, expected) {
        (Value::Tensor(a), Value::Tensor(b)) if a.shape() == b.shape() && b.dtype().is_float() => {
            let relative = Difference::of(a, b)?.relative;
            if relative.is_nan() { f64::INFINITY } else { relative }
        }
        (Value::Tensor(a), Value::Tensor(b)) if a.shape() == b.shape() && b.dtype().is_real() && !b.is_empty() => {
            let differs = a.ne(b)?.to_vec::<bool>()?;
            differs.iter().filter(|&&differs| differs).count() as f64 / differs.len() as f64
        }
        // Of other values, only the power of ten that they are within is known.
        _ => {
            let is_within = |bound: &f64| Tolerance::Norm(*bound).compare(found, expected).is_ok();
            [NOISE, 1e-4, 1e-3, 1e-2, 1e-1].into_iter().find(is_within).unwrap_or(1.0)
        }
    })
}
