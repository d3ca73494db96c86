//! The command `tensor`, which runs, times and inspects ONNX models. It is a library only so that Python can offer it too.
//!
//! Results go to standard output, and progress and errors to standard error. A failure exits with 1, and a usage
//! error with 2.

mod absent;
mod backend;
mod commands;
mod destination;
mod difference;
mod drawing;
mod formats;
#[cfg(feature = "gpu")]
mod gpu;
mod inputs;
mod language;
mod limits;
mod predict;
mod profile;
mod rounding;
mod sample;
#[cfg(feature = "serve")]
mod serve;
mod source;
mod terminal;
#[cfg(feature = "gpu")]
mod trial;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

#[cfg(not(feature = "serve"))]
use absent::serve;
#[cfg(not(feature = "gpu"))]
use absent::{gpu, gpu as trial};
use clap::{CommandFactory, Parser};
use commands::{
    batch, bench, chat, check, compose, devices, diff, generate, graph, hub, info, operators, quantize, rewrite, run,
    shaders, test, text, transcribe,
};
use terminal::Escaping;

/// Run, time and inspect ONNX models
#[derive(Parser)]
#[command(name = "tensor", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    limits: limits::LimitArgs,
}

#[derive(Parser)]
enum Command {
    /// Run a model once
    Run(run::Args),
    /// Score tables, pictures or texts, and write a row of results for each
    Predict(commands::predict::Args),
    /// Time a model
    Bench(bench::Args),
    /// Continue a text, or answer a question, with a language model
    Generate(generate::Args),
    /// Talk with a language model
    Chat(chat::Args),
    /// Write down the speech in a WAV file, with Whisper
    Transcribe(transcribe::Args),
    /// Answer OpenAI's chat, completions and embeddings routes over HTTP
    Serve(serve::Args),
    /// Run two models, or one on two backends, and name the first node where they part
    Diff(diff::Args),
    /// Show a model's inputs, outputs and operators
    Info(info::Args),
    /// Draw a model with its shapes, as SVG
    Graph(graph::Args),
    /// Report everything that is wrong with a model, and whether tensor can run it
    Check(check::Args),
    /// Write a model with the type and shape of every value declared
    Shapes(rewrite::Args),
    /// Move a model to another opset or to f16, or its weights to or from external data
    Convert(rewrite::ConvertArgs),
    /// Fold constants and drop what has no effect
    Simplify(rewrite::Args),
    /// Replace calls of a model's own functions by their bodies
    Inline(rewrite::Args),
    /// Store a model's weights in 8 or 4 bits, and report its size, error and speed
    #[command(alias = "quantise")]
    Quantize(quantize::Args),
    /// Feed one model's outputs to another's inputs, or prefix a model's names
    Compose(compose::Args),
    /// Cut out the part of a model between some of its values
    Extract(compose::ExtractArgs),
    /// Write a model in ONNX's textual syntax
    Print(text::PrintArgs),
    /// Make a model from ONNX's textual syntax
    Parse(text::ParseArgs),
    /// List and fetch published models
    #[command(subcommand)]
    Hub(hub::Command),
    /// Run commands from standard input, each a JSON array of arguments, and answer each with a JSON object
    #[command(hide = true)]
    Batch,
    /// Check models against stored outputs, in the ONNX backend-test layout
    Test(test::Args),
    /// List the supported ONNX operators
    Operators(operators::Args),
    /// Compile a model's GPU shaders ahead, or clear their cache
    #[command(subcommand)]
    Shaders(shaders::Command),
    /// List the backends and GPUs that this machine can use, or test a GPU
    Devices(devices::Args),
    /// Print a script that completes this program's commands and options in a shell
    Completions { shell: clap_complete::Shell },
}

fn execute(command: Command, out: &mut dyn Write) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(args) => run::main(args, out)?,
        Command::Predict(args) => commands::predict::main(args, out)?,
        Command::Bench(args) => bench::main(args, out)?,
        Command::Generate(args) => generate::main(args, out)?,
        Command::Chat(args) => chat::main(args, out)?,
        Command::Transcribe(args) => transcribe::main(args, out)?,
        Command::Serve(args) => serve::main(args)?,
        Command::Diff(args) => return diff::main(args, out),
        Command::Info(args) => info::main(args, out)?,
        Command::Graph(args) => graph::main(args)?,
        Command::Check(args) => check::main(args, out)?,
        Command::Shapes(args) => rewrite::shapes(args)?,
        Command::Convert(args) => rewrite::convert(args, out)?,
        Command::Simplify(args) => rewrite::simplify(args, out)?,
        Command::Inline(args) => rewrite::inline(args)?,
        Command::Quantize(args) => quantize::main(args, out)?,
        Command::Compose(args) => compose::main(args)?,
        Command::Extract(args) => compose::extract(args)?,
        Command::Print(args) => text::print(args, out)?,
        Command::Parse(args) => text::parse(args)?,
        Command::Hub(command) => hub::main(command, out)?,
        Command::Batch => batch::main(out)?,
        Command::Test(args) => return test::main(args, out),
        Command::Operators(args) => operators::main(args, out)?,
        Command::Shaders(command) => shaders::main(command, out)?,
        Command::Devices(args) => return devices::main(args, out),
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tensor", &mut script);
            out.write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs a command line, which starts with the program's name.
#[doc(hidden)]
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let Cli { command, limits } = Cli::parse_from(arguments);
    // The textual syntax has no escape for control characters, and a program that reads it needs the very names.
    // So does one that reads a table.
    let is_verbatim = matches!(command, Command::Print(_) | Command::Predict(_)) && !io::stdout().is_terminal();
    let out: &mut dyn Write = if is_verbatim { &mut io::stdout() } else { &mut Escaping(io::stdout()) };
    limits.enforce(|| execute(command, out)).unwrap_or_else(|error| {
        // A reader such as `head` may stop early, and wants no complaint.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            terminal::report(format_args!("error: {error:#}"));
        }
        ExitCode::FAILURE
    })
}

#[test]
#[cfg(all(feature = "gpu", feature = "hub", feature = "serve"))]
fn the_manuals_commands_parse() {
    manual::check_commands("tensor", Cli::command());
}
