//! The project's checks and generators, run as `cargo xtask COMMAND`.
//!
//! This crate only starts other programs, so that it compiles in seconds.

mod api;
mod arm;
mod bench;
mod ci;
mod conformance;
mod differential;
mod docs;
mod example;
mod fuzz;
mod gpu;
mod language;
mod messages;
mod ort;
mod predict;
mod python;
mod release;
mod sparse;
mod system;
mod toolkit;
mod web;
mod wheel;
mod workspace;

use clap::Parser;

/// The project's checks and generators
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every check, setting up what it needs
    Ci,
    /// Run the ONNX conformance suite
    TestOnnx(conformance::Args),
    /// Compare single operators' and random graphs' outputs with ONNX Runtime's
    DiffOnnx(differential::Args),
    /// Run the CPU backend's tests on AArch64, under QEMU
    TestArm,
    /// Run the CPU backend's tests under AddressSanitizer, on buffers of exact size
    TestAsan,
    /// Fuzz the readers, the parsers and the kernels
    Fuzz(fuzz::Args),
    /// Build the npm package, or serve its demo
    Web(web::Args),
    /// Test the npm package, in Node and in Chromium
    TestWeb(web::TestArgs),
    /// Build the Python wheel, and test it in a fresh environment
    TestPython(wheel::Args),
    /// Run programs in C++, Node and Rust on ONNX Runtime's library and on tensor's, and compare them
    TestOrt,
    /// Generate every variant of the GPU's shaders, and translate each to SPIR-V, MSL and HLSL
    Shaders,
    /// Time workloads beside their peers
    Bench(bench::Args),
    /// Check sparse files against SciPy, and train the graph example briefly
    TestSparse,
    /// Download the Cora citation graph into target/cora
    Cora,
    /// Generate docs/operators.md
    Docs(docs::Args),
    /// Generate the toolkit's table of operator schemas
    Schemas(docs::Args),
    /// Generate the Rust types of ONNX's protobuf messages
    Messages(docs::Args),
    /// Judge the toolkit's commands against the onnx package and ONNX Runtime
    JudgeToolkit(toolkit::Args),
    /// Judge generation, transcription and serving against transformers, onnxruntime-genai and OpenAI's client
    JudgeGenerate(toolkit::Args),
    /// Judge `tensor predict` against scikit-learn, LightGBM, timm and sentence-transformers, or time it
    JudgePredict(toolkit::Args),
    /// Run the kit, the conformance suite, MiniLM and training on the example backend
    TestExampleBackend,
    /// Generate the listings of the public API
    Api(api::Args),
    /// Check the generated messages, each feature, the packages, installing from git and the oldest Rust
    ReleaseCheck(release::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Ci => ci::main(),
        Task::TestOnnx(args) => conformance::main(args),
        Task::DiffOnnx(args) => differential::main(args),
        Task::TestArm => arm::main(),
        Task::TestAsan => fuzz::test_asan(),
        Task::Fuzz(args) => fuzz::fuzz(args),
        Task::Web(args) => web::main(args),
        Task::TestWeb(args) => web::test(args),
        Task::TestPython(args) => wheel::main(args),
        Task::TestOrt => ort::main(),
        Task::Shaders => gpu::shaders("--package tensor-gpu"),
        Task::Bench(args) => bench::main(args),
        Task::TestSparse => sparse::check(),
        Task::Cora => sparse::cora(),
        Task::Docs(args) => docs::main(args),
        Task::Schemas(args) => toolkit::schemas(args),
        Task::Messages(args) => messages::main(args),
        Task::JudgeToolkit(args) => toolkit::judge(args),
        Task::JudgeGenerate(args) => language::judge(args),
        Task::JudgePredict(args) => predict::judge(args),
        Task::TestExampleBackend => example::test(true),
        Task::Api(args) => api::main(args),
        Task::ReleaseCheck(args) => release::main(args),
    }
}

#[test]
fn the_manuals_commands_parse() {
    manual::check_commands("cargo xtask", <Task as clap::CommandFactory>::command());
}
