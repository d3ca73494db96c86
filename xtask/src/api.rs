//! `cargo xtask api`: the listings in `api/` of all that a release promises to keep.

use std::path::Path;

use anyhow::Result;

use crate::docs::publish;
use crate::python::script;
use crate::web;
use crate::workspace::{built, cargo, output, run, tensor_path};

/// The crates that are published as libraries.
pub const LIBRARIES: [&str; 7] =
    ["tensor-core", "tensor-cpu", "tensor-gpu", "tensor-onnx", "tensor-autograd", "tensor-sparse", "tensor-hub"];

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

/// Lists the libraries from the pages that rustdoc wrote into `pages`. Unlike its JSON, stable Rust makes those.
pub fn libraries(pages: &Path, check: bool) -> Result<()> {
    LIBRARIES
        .into_iter()
        .try_for_each(|name| publish_listing(name, &output(script("list_library.py")?.arg(name).arg(pages))?, check))
}

fn native(check: bool) -> Result<()> {
    libraries(&built("doc"), check)?;
    publish_listing("tensor-cli", &output(script("list_commands.py")?.arg(tensor_path()?))?, check)
}

/// Checks all but the npm package, whose tests do that. CI has run rustdoc by now.
pub fn ci() -> Result<()> {
    native(true)
}

pub fn main(args: Args) -> Result<()> {
    run(cargo("doc --quiet --workspace --all-features --no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    native(args.check)?;
    if args.web {
        web::build(&web::Args::default())?;
        publish_listing("tensor-web", &web::declarations()?, args.check)?;
    }
    Ok(())
}
