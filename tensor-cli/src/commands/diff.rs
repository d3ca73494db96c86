//! `tensor diff`.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use tensor_core::Value;
use tensor_core::prelude::*;
use tensor_onnx::cases::Tolerance;
use tensor_onnx::proto::NodeProto;
use tensor_onnx::{Model, ModelFile, Options, toolkit};

use crate::backend::{Backend, BackendArgs, Precision};
use crate::difference::Difference;
use crate::inputs::Inputs;
use crate::rounding;
use crate::sample::SampleArgs;
use crate::source::SourceArgs;

#[derive(clap::Args)]
#[command(mut_arg("backend", |backend| backend.default_value("gpu").default_value_if("other", clap::builder::ArgPredicate::IsPresent, "cpu").default_value_if("precision", "bf16", "cpu")))]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// A second model to compare with the first, on the CPU unless --backend says otherwise
    other: Option<PathBuf>,
    #[command(flatten)]
    inputs: SampleArgs,
    #[command(flatten)]
    backend: BackendArgs,
    /// The backend to compare with, which runs the first model
    #[arg(long, value_enum, default_value = "cpu")]
    against: Backend,
    /// The largest difference that counts as none, as a part of a value's norm; 2e-2 with --precision bf16
    #[arg(long, default_value = "1e-3", default_value_if("precision", "bf16", "2e-2"))]
    tolerance: f64,
}

/// A model on a backend.
struct Side {
    name: String,
    file: ModelFile,
    device: Device,
    options: Options,
}

impl Side {
    fn nodes(&self) -> &[NodeProto] {
        self.file.outline().graph.as_ref().map_or(&[], |graph| &graph.node)
    }

    /// The node that gives each value that depends on the `inputs`. They must be in order.
    fn producers<'a>(&'a self, inputs: &Inputs) -> HashMap<&'a str, &'a NodeProto> {
        let mut producers = HashMap::new();
        for node in self.nodes() {
            let varies =
                |name: &String| producers.contains_key(name.as_str()) || inputs.iter().any(|(input, _)| input == name);
            if node.input.iter().any(varies) || node.attribute.iter().any(|attribute| attribute.g.is_some()) {
                producers.extend(node.output.iter().filter(|name| !name.is_empty()).map(|name| (name.as_str(), node)));
            }
        }
        producers
    }

    /// Runs the model, or a part of it, on whichever of `values` it takes.
    fn run(&self, file: &ModelFile, values: &Inputs, names: &[&str]) -> Result<Vec<Value>> {
        let model = Model::new(file, &self.device, &self.options)?;
        let is_taken =
            |name: &str| model.inputs().iter().chain(model.overridable_inputs()).any(|input| input.name == name);
        let outputs = model.run_for(values.iter().filter(|(name, _)| is_taken(name)).cloned(), names);
        let outputs = outputs.and_then(|outputs| pollster::block_on(outputs.to_host()));
        Ok(outputs.with_context(|| format!("on {}", self.name))?.into_values())
    }
}

/// What is tried, and what it is held against.
struct Pair {
    sides: [Side; 2],
    inputs: Inputs,
    tolerance: f64,
}

impl Pair {
    /// The named values on which the sides part, and how.
    fn differences<'a>(&self, names: &[&'a str]) -> Result<Vec<(&'a str, String)>> {
        let [ours, theirs] = self.sides.each_ref().map(|side| side.run(&side.file, &self.inputs, names));
        let compared = |((name, ours), theirs): ((&&'a str, Value), Value)| {
            self.difference(&ours, &theirs).map(|how| how.map(|how| (*name, how)))
        };
        names.iter().zip(ours?).zip(theirs?).map(compared).filter_map(Result::transpose).collect()
    }

    fn difference(&self, ours: &Value, theirs: &Value) -> Result<Option<String>> {
        let (a, b) = match (ours, theirs) {
            (Value::Tensor(a), Value::Tensor(b))
                if a.dtype().is_real() && b.dtype().is_real() && a.shape() == b.shape() =>
            {
                (a, b)
            }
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

    /// How the sides part on `name` when each computes it from the same `values`, as near to it as they have any.
    fn on_equal_inputs(&self, name: &str, values: &Inputs) -> Result<Option<String>> {
        let others = Vec::from_iter(values.iter().map(|(other, _)| other.as_str()).filter(|other| *other != name));
        let [ours, theirs] = self.sides.each_ref().map(|side| {
            let part = toolkit::extract(&side.file, &nearest(side, name, &others, &self.inputs), &[name])?;
            side.run(&part, values, &[name])
        });
        self.difference(&ours?[0], &theirs?[0])
    }

    /// The lines that say where the sides first part, given an `output` on which they do.
    fn blame(&self, output: (&str, String)) -> Result<String> {
        let [ours, theirs] = self.sides.each_ref().map(|side| side.producers(&self.inputs));
        let in_order = self.sides[1].nodes().iter().flat_map(|node| &node.output).map(String::as_str);
        let shared = Vec::from_iter(in_order.filter(|name| ours.contains_key(name) && theirs.contains_key(name)));
        let describe = |value: &str| {
            theirs.get(value).map_or("an input".into(), |node| format!("node {:?} ({})", node.name(), node.op_type()))
        };
        let parted = self.differences(&shared)?;
        let Some((first, how)) = parted.first() else {
            // Asking for every value stops all fusion, and so hides a fault of a fused kernel. Walk back from the output.
            let mut found = output;
            while let Some(node) = theirs.get(found.0) {
                let computed = node.input.iter().filter(|name| shared.contains(&name.as_str()));
                let mut earlier = computed.map(|name| self.differences(&[name]).map(|mut all| all.pop()));
                let Some(earlier) = earlier.find_map(Result::transpose) else { break };
                found = earlier?;
            }
            return Ok(format!(
                "part only where nodes are fused, up to {}\nits output {:?}: {}",
                describe(found.0),
                found.0,
                found.1
            ));
        };
        let computed = self.sides[1].run(&self.sides[1].file, &self.inputs, &shared)?;
        let values: Inputs =
            shared.iter().map(|&name| name.to_owned()).zip(computed).chain(self.inputs.clone()).collect();
        for (name, _) in &parted {
            // A part that cannot be cut out, or that takes another type in each model, cannot be blamed.
            if let Ok(Some(how)) = self.on_equal_inputs(name, &values) {
                return Ok(format!("first part at {}\non equal inputs, its output {name:?}: {how}", describe(name)));
            }
        }
        Ok(format!(
            "part by small differences that add up: no node passes the tolerance on equal inputs\nthe first value to pass it is {first:?}: {how}"
        ))
    }
}

/// The values among `known` that `name` is computed from, with no other of them in between.
fn nearest<'a>(side: &'a Side, name: &'a str, known: &[&'a str], inputs: &Inputs) -> Vec<&'a str> {
    let (producers, mut pending, mut seen) = (side.producers(inputs), vec![name], HashSet::new());
    while let Some(next) = pending.pop() {
        let Some(node) = producers.get(next).filter(|_| !known.contains(&next)) else { continue };
        // A subgraph may read any value around it.
        if node.attribute.iter().any(|attribute| attribute.g.is_some()) {
            return known.into();
        }
        pending.extend(node.input.iter().map(String::as_str).filter(|input| seen.insert(*input)));
    }
    known.iter().copied().filter(|name| seen.contains(name)).collect()
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<ExitCode> {
    let (first, options) = (args.source.open()?, args.backend.options().precompile(false));
    let second = args.other.as_ref().map(|path| anyhow::Ok(ModelFile::open(args.source.locate(path)?)?)).transpose()?;
    let side = |file: &ModelFile, device: Device, model: &str| {
        let name = if second.is_some() { model.into() } else { device.name().into() };
        Side { name, file: file.clone(), device, options: options.clone() }
    };
    let ours = side(second.as_ref().unwrap_or(&first), args.backend.device()?, "the second model");
    let sides = [ours, side(&first, args.backend.open(args.against, Precision::F32)?, "the first")];
    let [ours, theirs] = sides.each_ref().map(|side| Model::new(&side.file, &side.device, &options));
    let (ours, theirs) = (ours?, theirs?);
    let mut outputs = Vec::from_iter(theirs.outputs().iter().map(|output| &*output.name));
    outputs.retain(|name| ours.outputs().iter().any(|output| output.name == *name));
    ensure!(!outputs.is_empty(), "the two models have no output of the same name");

    let sample = args.inputs.read(&first, &theirs)?;
    if args.backend.precision == Precision::Bf16 && second.is_none() {
        let expected = sample.explain(sides[1].run(&first, &sample.inputs, &outputs))?;
        let run = |kept: &[&str]| {
            let options = options.clone().keep_f32(kept.iter().copied());
            Side { name: "bf16".into(), file: first.clone(), device: sides[0].device.clone(), options }.run(
                &first,
                &sample.inputs,
                &outputs,
            )
        };
        let trial = rounding::Trial { outputs: &outputs, expected, run: &run };
        return trial.report(sides[0].nodes(), args.tolerance, out);
    }
    let both = format!("{} and {}", sides[0].name, sides[1].name);
    let pair = Pair { sides, inputs: sample.inputs.clone(), tolerance: args.tolerance };
    let parted = sample.explain(pair.differences(&outputs))?;
    let Some(output) = parted.first().cloned() else {
        let which =
            if outputs.len() == ours.outputs().len().max(theirs.outputs().len()) { "" } else { " that both have" };
        writeln!(out, "{both} agree on every output{which}, to within {:e}", args.tolerance)?;
        return Ok(ExitCode::SUCCESS);
    };
    writeln!(out, "{both} {}", pair.blame(output)?)?;
    parted.iter().try_for_each(|(name, how)| writeln!(out, "the model's output {name:?}: {how}"))?;
    Ok(ExitCode::FAILURE)
}
