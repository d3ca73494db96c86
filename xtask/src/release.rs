//! `cargo xtask release-check`: the product as its users get it. Each step builds much afresh, so CI leaves them out.

use std::path::Path;
use std::{env, fs, process};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::api::LIBRARIES;
use crate::gpu::install_driver;
use crate::system::oldest_cargo;
use crate::workspace::{built, cargo, command, output, root, run};
use crate::{docs, messages};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The model that the README of `tensor-onnx` runs, within that crate.
const MODEL: &str = "examples/affine.onnx";

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Step {
    /// Check that ONNX's messages are as their generator writes them
    Messages,
    /// Lint each crate with no features and with each alone, and test the command with none
    Features,
    /// Package and verify every crate
    Package,
    /// Run the example of each packaged library's README, as a new project
    Projects,
    /// Install the command from the last commit by its git URL, and run a model with it
    Install,
    /// Check and document the workspace, with all features, on the oldest supported Rust
    Oldest,
}

#[derive(clap::Args)]
pub struct Args {
    /// The steps to run [default: all]
    steps: Vec<Step>,
}

fn features() -> Result<()> {
    for name in LIBRARIES {
        let listing = fs::read_to_string(root().join(format!("api/{name}.txt")))?;
        let features = listing.lines().filter_map(|line| line.strip_prefix("feature ")?.split(' ').next());
        for feature in [""].into_iter().chain(features) {
            eprintln!("{name} [{feature}]");
            let selection = format!("--package {name} --no-default-features --features={feature}");
            run(&mut cargo(&format!("clippy --quiet {selection} -- -D warnings")))?;
        }
    }
    for feature in ["", "gpu", "hub", "parquet", "schema", "serve"] {
        eprintln!("tensor-cli [{feature}]");
        let selection = format!("--package tensor-cli --no-default-features --features={feature}");
        run(&mut cargo(&format!("clippy --quiet {selection} --all-targets -- -D warnings")))?;
    }
    run(&mut cargo("test --quiet --package tensor-cli --no-default-features --test cli"))
}

/// The first block of a language in a page.
fn block<'a>(page: &'a str, language: &str) -> Result<&'a str> {
    let rest = page.split_once(&format!("```{language}\n")).with_context(|| format!("a README has no {language}"))?.1;
    Ok(rest.split("```").next().unwrap_or(rest))
}

fn projects(scratch: &Path) -> Result<()> {
    install_driver()?;
    let mut patches = String::from("[patch.crates-io]\n");
    for name in LIBRARIES.into_iter().chain(["tensor-bindings"]) {
        let package = built(&format!("package/{name}-{VERSION}.crate"));
        run(command("tar").arg("-xzf").arg(package).arg("-C").arg(scratch))?;
        patches += &format!("{name} = {{ path = \"../{name}-{VERSION}\" }}\n");
    }
    for name in LIBRARIES {
        let (unpacked, project) = (scratch.join(format!("{name}-{VERSION}")), scratch.join(format!("uses-{name}")));
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            ensure!(fs::read(unpacked.join(licence))? == fs::read(root().join(licence))?, "{name} lacks {licence}");
        }
        let readme = fs::read_to_string(unpacked.join("README.md"))?;
        let header = format!("[package]\nname = \"uses-{name}\"\nedition = \"2024\"\n");
        fs::create_dir_all(project.join("src"))?;
        fs::write(project.join("Cargo.toml"), [&header, block(&readme, "toml")?, &patches].concat())?;
        fs::write(project.join("src/main.rs"), block(&readme, "rust")?)?;
        // With the workspace's versions of the dependencies, most are built already.
        fs::copy(root().join("Cargo.lock"), project.join("Cargo.lock"))?;
        eprintln!("uses-{name}");
        let mut example = cargo("run --quiet --manifest-path");
        run(example.arg(project.join("Cargo.toml")).arg("--target-dir").arg(built("")).current_dir(unpacked))?;
    }
    Ok(())
}

fn install(scratch: &Path) -> Result<()> {
    let mut install = cargo("install --quiet --locked --debug tensor-cli --git");
    install.arg(format!("file://{}", root().display())).arg("--root").arg(scratch);
    run(install.arg("--target-dir").arg(built("")).current_dir(scratch))?;

    fs::copy(root().join("tensor-onnx").join(MODEL), scratch.join("model.onnx"))?;
    // A TensorProto of shape [1] and type float, whose raw data is 3.0.
    fs::write(scratch.join("x.pb"), [&[0x08, 1, 0x10, 1, 0x4a, 4][..], &3f32.to_le_bytes()].concat())?;
    let mut tensor = command(scratch.join("bin/tensor"));
    let printed = output(tensor.args(["run", "model.onnx", "--input", "x=x.pb"]).current_dir(scratch))?;
    ensure!(printed == "y: f32[1]\n[7.]\n", "2 * 3 + 1 came out as {printed:?}");
    Ok(())
}

fn oldest() -> Result<()> {
    let folder = built("oldest");
    run(oldest_cargo("check --quiet --locked --workspace --all-features --target-dir")?.arg(&folder))?;
    run(oldest_cargo("doc --quiet --workspace --all-features --no-deps --target-dir")?.arg(&folder))
}

pub fn main(args: Args) -> Result<()> {
    for &step in if args.steps.is_empty() { Step::value_variants() } else { &args.steps } {
        eprintln!("== {step:?}");
        // Outside the checkout, nothing inherits its workspace or its Cargo settings. A failed step leaves it to look at.
        let scratch = env::temp_dir().join(format!("tensor-release-{}", process::id()));
        fs::create_dir(&scratch)?;
        match step {
            Step::Messages => messages::main(docs::Args { check: true }),
            Step::Features => features(),
            Step::Package => run(&mut cargo("package --workspace --locked")),
            Step::Projects => projects(&scratch),
            Step::Install => install(&scratch),
            Step::Oldest => oldest(),
        }?;
        fs::remove_dir_all(scratch)?;
        eprintln!("== {step:?}: passed");
    }
    Ok(())
}
