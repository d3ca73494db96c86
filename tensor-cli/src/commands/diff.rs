//! `tensor diff`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tensor_core::Value;
use tensor_core::prelude::*;
use tensor_onnx::Model;
use tensor_onnx::cases::Tolerance;
use tensor_onnx::proto::NodeProto;

use crate::backend::{Backend, BackendArgs};
use crate::difference::Difference;
use crate::inputs::Inputs;
use crate::sample::SampleArgs;
use crate::source::SourceArgs;

#[derive(clap::Args)]
#[command(mut_arg("backend", |backend| backend.default_value("gpu")))]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    inputs: SampleArgs,
    #[command(flatten)]
    backend: BackendArgs,
    /// The backend to compare with
    #[arg(long, value_enum, default_value = "cpu")]
    against: Backend,
    /// The largest difference that counts as none, as a part of a value's norm
    #[arg(long, default_value_t = 1e-3)]
    tolerance: f64,
}

/// One model on two backends.
struct Pair {
    models: [Model; 2],
    inputs: Inputs,
    tolerance: f64,
}

impl Pair {
    /// The first of the named values on which the backends part, and how.
    fn first_difference<'a>(&self, names: &[&'a str]) -> Result<Option<(&'a str, String)>> {
        let [ours, theirs] = self.models.each_ref().map(|model| {
            let outputs =
                model.run_for(self.inputs.clone(), names).and_then(|outputs| pollster::block_on(outputs.to_host()));
            outputs.with_context(|| format!("on {}", model.device().name()))
        });
        for ((name, ours), theirs) in names.iter().zip(ours?.into_values()).zip(theirs?.into_values()) {
            if let Some(how) = self.difference(&ours, &theirs)? {
                return Ok(Some((name, how)));
            }
        }
        Ok(None)
    }

    fn difference(&self, ours: &Value, theirs: &Value) -> Result<Option<String>> {
        let (a, b) = match (ours, theirs) {
            (Value::Tensor(a), Value::Tensor(b)) if a.dtype().is_real() && ours.ty() == theirs.ty() => (a, b),
            _ => return Ok(Tolerance::Norm(self.tolerance).compare(ours, theirs).err().map(|error| error.to_string())),
        };
        let Difference { relative: error, worst: (at, left, right), .. } = Difference::of(a, b)?;
        if error <= self.tolerance || a.is_empty() {
            return Ok(None);
        }
        let index = a.layout().unravel(at)?;
        Ok(Some(format!(
            "{} differs by {error:.1e} of its norm; at {index:?} it is {left:.7e} against {right:.7e}",
            ours.ty()
        )))
    }
}

fn producer<'a>(nodes: &'a [NodeProto], value: &str) -> Option<&'a NodeProto> {
    nodes.iter().find(|node| node.output.iter().any(|output| output == value))
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<ExitCode> {
    let (file, options) = (args.source.open()?, args.backend.options().precompile(false));
    let devices = [args.backend.device()?, args.backend.open(args.against)?];
    let models = [Model::new(&file, &devices[0], &options)?, Model::new(&file, &devices[1], &options)?];
    let inputs = args.inputs.read(&models[0])?;
    let (pair, [ours, theirs]) =
        (Pair { models, inputs, tolerance: args.tolerance }, devices.each_ref().map(Device::name));

    let outputs: Vec<&str> = pair.models[0].outputs().iter().map(|output| &*output.name).collect();
    let Some(mut found) = pair.first_difference(&outputs)? else {
        writeln!(out, "{ours} and {theirs} agree on every output, to within {:e}", args.tolerance)?;
        return Ok(ExitCode::SUCCESS);
    };
    let nodes = file.outline().graph.as_ref().map_or(&[][..], |graph| &graph.node);
    let values = nodes.iter().flat_map(|node| &node.output).map(String::as_str).filter(|name| !name.is_empty());
    if let Some(first) = pair.first_difference(&values.collect::<Vec<_>>())? {
        found = first;
    } else {
        // Asking for every value stops all fusion, and so hides a fault of a fused kernel. Walk back from the output.
        while let Some(node) = producer(nodes, found.0) {
            let computed = node.input.iter().filter(|name| !name.is_empty() && producer(nodes, name).is_some());
            let Some(earlier) = computed.map(|name| pair.first_difference(&[name])).find_map(Result::transpose) else {
                break;
            };
            found = earlier?;
        }
    }
    let (value, how) = found;
    let node =
        producer(nodes, value).map_or("an input".into(), |node| format!("node {:?} ({})", node.name(), node.op_type()));
    writeln!(out, "{ours} and {theirs} first part at {node}\nits output {value:?}: {how}")?;
    Ok(ExitCode::FAILURE)
}
