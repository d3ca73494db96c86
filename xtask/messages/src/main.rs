//! `messages FOLDER` prints the Rust types for the `.proto` files in `FOLDER/onnx`. It needs no `protoc`.

use anyhow::{Result, bail};
use prost_build::{Config, Module};

/// The first is the form of `onnx.proto` that has the types of `ai.onnx.ml` too.
const FILES: [&str; 2] = ["onnx/onnx-ml.proto", "onnx/onnx-data.proto"];

/// The fields of an attribute that are large and seldom set. A model has thousands of attributes.
const BOXED: [&str; 4] = ["t", "g", "tp", "sparse_tensor"];

fn main() -> Result<()> {
    let [_, folder] = &Vec::from_iter(std::env::args_os())[..] else { bail!("usage: messages FOLDER") };
    let mut config = Config::new();
    // As `Bytes`, the weights share the buffer that they are decoded from.
    config.bytes(["."]).disable_comments(["."]);
    for field in BOXED {
        config.boxed(format!(".onnx.AttributeProto.{field}"));
    }
    // ONNX adds variants. A size can only be a number or a name, so the choices between those stay closed.
    for growing in [
        "AttributeProto.AttributeType",
        "OptionalProto.DataType",
        "SequenceProto.DataType",
        "TensorProto.DataType",
        "TypeProto.value",
        "Version",
    ] {
        config.enum_attribute(format!(".onnx.{growing}"), "#[non_exhaustive]");
    }
    let module = Module::from_protobuf_package_name("onnx");
    let files = protox::compile(FILES, [folder])?.file.into_iter().map(|file| (module.clone(), file));
    let code = config.generate(files.collect())?;
    print!("// Do not edit: `cargo xtask messages` writes it.\n{}", code[&module]);
    Ok(())
}
