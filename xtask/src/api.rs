//! `cargo xtask api`: the listings in `api/` of all that a release promises to keep.

use std::env::consts::EXE_SUFFIX;
use std::path::PathBuf;

use anyhow::Result;

use crate::docs::publish;
use crate::python::script;
use crate::web;
use crate::workspace::{built, cargo, command, output, run, target, tensor_path};

/// The crates that are published as libraries.
pub const LIBRARIES: [&str; 11] = [
    "tensor-core",
    "tensor-cpu",
    "tensor-gpu",
    "tensor-onnx",
    "tensor-autograd",
    "tensor-sparse",
    "tensor-linalg",
    "tensor-hub",
    "tensor-generate",
    "tensor-prepare",
    "tensor-ort",
];

#[derive(clap::Args)]
pub struct Args {
    /// Change nothing, and fail if a listing is stale
    #[arg(long)]
    check: bool,
    /// List the npm package's types too, which builds it
    #[arg(long)]
    web: bool,
}

pub fn publish_listing(package: &str, listing: &str, check: bool) -> Result<()> {
    publish(&format!("api/{package}.txt"), listing, check, if package == "tensor-web" { "api --web" } else { "api" })
}

/// A program of `xtask/listing`, once [`document`] has built it.
fn tool(name: &str) -> PathBuf {
    target(&format!("listing/debug/{name}{EXE_SUFFIX}"))
}

/// Runs rustdoc's lints on the workspace, and has it describe each crate in JSON.
pub fn document() -> Result<()> {
    run(cargo("build --quiet --package listing --target-dir").arg(target("listing")))?;
    let mut doc = cargo("doc --quiet --workspace --all-features --no-deps");
    doc.env("RUSTDOC", tool("unstable-rustdoc"));
    run(doc.env("RUSTDOCFLAGS", "-D warnings -Z unstable-options --output-format json"))
}

fn native(check: bool) -> Result<()> {
    for name in LIBRARIES {
        publish_listing(name, &output(command(tool("listing")).arg(name).arg(built("doc")))?, check)?;
    }
    publish_listing("tensor-cli", &output(script("list_commands.py")?.arg(tensor_path()?))?, check)
}

/// Checks all but the npm package, whose tests do that. CI has run [`document`] by now.
pub fn ci() -> Result<()> {
    native(true)
}

pub fn main(args: Args) -> Result<()> {
    document()?;
    native(args.check)?;
    if args.web {
        web::build(&web::Args::default())?;
        publish_listing("tensor-web", &web::declarations()?, args.check)?;
    }
    Ok(())
}
