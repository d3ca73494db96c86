//! `tensor`: runs, times and inspects ONNX models.
//!
//! Results go to standard output, and progress and errors to standard error. A failure exits with 1, and a usage
//! error with 2.

mod backend;
mod commands;
mod inputs;
mod profile;
mod source;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use commands::{bench, info, operators, run, test};

/// Run, time and inspect ONNX models
#[derive(Parser)]
#[command(name = "tensor", version)]
enum Command {
    /// Run a model once
    Run(run::Args),
    /// Time a model
    Bench(bench::Args),
    /// Show a model's inputs, outputs and operators
    Info(info::Args),
    /// Check models against stored outputs, in the ONNX backend-test layout
    Test(test::Args),
    /// List the supported ONNX operators
    Operators(operators::Args),
    /// List the backends that this machine can use
    Devices,
}

fn execute(command: Command, out: &mut dyn Write) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(args) => run::main(args, out)?,
        Command::Bench(args) => bench::main(args, out)?,
        Command::Info(args) => info::main(args, out)?,
        Command::Test(args) => return test::main(args, out),
        Command::Operators(args) => operators::main(args, out)?,
        Command::Devices => backend::list(out)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    execute(Command::parse(), &mut io::stdout()).unwrap_or_else(|error| {
        // A reader such as `head` may stop early, and wants no complaint.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::FAILURE
    })
}
