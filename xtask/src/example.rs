//! `cargo xtask test-example-backend`.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::conformance::suite;
use crate::system::packages;
use crate::toolkit::{MINILM, minilm};
use crate::workspace::{cargo, root, run, target};

const EXAMPLE: &str = "examples/backend";

/// Where Debian's package puts Fashion-MNIST.
const IMAGES: &str = "/usr/share/datasets/fashion-mnist";

/// Cargo in the example backend's folder, with the workspace's versions and build folder.
fn example(arguments: &str) -> Command {
    let mut cargo = cargo(arguments);
    cargo.current_dir(root().join(EXAMPLE)).env("CARGO_TARGET_DIR", target(""));
    cargo
}

/// The kit, MiniLM and training. With `is_whole` it runs the conformance suite too.
pub fn test(is_whole: bool) -> Result<()> {
    packages(&["dataset-fashion-mnist"])?;
    fs::copy(root().join("Cargo.lock"), root().join(EXAMPLE).join("Cargo.lock"))?;
    run(&mut example("fmt --check"))?;
    run(&mut example("test --quiet --test kit"))?;
    run(example("run --quiet --example onnx").arg(minilm()?.join(MINILM[0].0)))?;
    run(example("run --quiet --example mnist").arg(IMAGES).arg("50"))?;
    if is_whole {
        let mut command = example("run --quiet --features tensor-onnx/default --example onnx");
        run(command.arg(suite()?).args(["../../xtask/expected-failures.txt", "expected-failures.txt"]))?;
    }
    Ok(())
}
