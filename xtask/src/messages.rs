//! `cargo xtask messages`: the Rust types of ONNX's messages, from the `.proto` files of the pinned onnx package.

use anyhow::Result;

use crate::docs::{self, publish};
use crate::python::python;
use crate::workspace::{cargo, output, target};

pub fn main(args: docs::Args) -> Result<()> {
    let packages = output(python()?.args(["-c", "import sysconfig; print(sysconfig.get_path('platlib'))"]))?;
    let mut generator = cargo("run --quiet --locked --manifest-path xtask/messages/Cargo.toml --target-dir");
    let code = output(generator.arg(target("messages")).arg("--").arg(packages.trim_end()))?;
    publish("tensor-onnx/src/proto/generated.rs", &code, args.check, "messages")
}
