//! `tensor compose` and `tensor extract`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use tensor_onnx::proto::ValueInfoProto;
use tensor_onnx::{ModelFile, toolkit};

use crate::destination::DestinationArgs;
use crate::inputs::named;
use crate::source::SourceArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// The model that follows it
    #[arg(required_unless_present = "prefix")]
    second: Option<PathBuf>,
    /// Feed an output of the first to an input of the second; may be repeated [default: those of equal names]
    #[arg(long, value_name = "OUTPUT=INPUT", value_parser = named::<String>, requires = "second")]
    connect: Vec<(String, String)>,
    /// Put this before every name of the first model
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// Put this before every name of the second model
    #[arg(long, value_name = "TEXT", requires = "second")]
    second_prefix: Option<String>,
    #[command(flatten)]
    destination: DestinationArgs,
}

#[derive(clap::Args)]
pub struct ExtractArgs {
    #[command(flatten)]
    source: SourceArgs,
    /// The values that become inputs [default: the model's own that are needed]
    #[arg(long, value_name = "NAME,..", value_delimiter = ',')]
    inputs: Vec<String>,
    /// The values that become outputs [default: the model's own]
    #[arg(long, value_name = "NAME,..", value_delimiter = ',')]
    outputs: Vec<String>,
    #[command(flatten)]
    destination: DestinationArgs,
}

fn outputs(file: &ModelFile) -> impl Iterator<Item = &str> {
    file.outline().graph.iter().flat_map(|graph| &graph.output).map(ValueInfoProto::name)
}

pub fn main(mut args: Args) -> Result<()> {
    let (mut first, prefixes) = (args.source.open()?, [args.prefix, args.second_prefix].map(Option::unwrap_or_default));
    let Some(second) = args.second else {
        toolkit::add_prefix(&mut first, &prefixes[0]);
        return args.destination.save(&first);
    };
    let mut second = ModelFile::open(args.source.locate(&second)?)?;
    if args.connect.is_empty() {
        let is_input = |name: &&str| {
            second.outline().graph.iter().flat_map(|graph| &graph.input).any(|input| input.name() == *name)
        };
        args.connect = outputs(&first).filter(is_input).map(|name| (name.into(), name.into())).collect();
        ensure!(
            !args.connect.is_empty(),
            "no output of the first model is named like an input of the second: use --connect"
        );
    }
    toolkit::add_prefix(&mut first, &prefixes[0]);
    toolkit::add_prefix(&mut second, &prefixes[1]);
    let pairs =
        Vec::from_iter(args.connect.iter().map(|(from, to)| (prefixes[0].clone() + from, prefixes[1].clone() + to)));
    let pairs = Vec::from_iter(pairs.iter().map(|(from, to)| (from.as_str(), to.as_str())));
    args.destination.save(&toolkit::merge(&first, &second, &pairs)?)
}

pub fn extract(args: ExtractArgs) -> Result<()> {
    let file = args.source.open()?;
    let [inputs, named] = [&args.inputs, &args.outputs].map(|names| Vec::from_iter(names.iter().map(String::as_str)));
    let outputs = if named.is_empty() { outputs(&file).collect() } else { named };
    args.destination.save(&toolkit::extract(&file, &inputs, &outputs)?)
}
