//! `cargo xtask web` and `test-web`: the npm package, its demo page and its tests.

use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::api;
use crate::conformance::suite;
use crate::python::script;
use crate::system::{cross_cargo, packages};
use crate::toolkit::MINILM;
use crate::workspace::{built, cargo, command, generate, root, run, target, tensor};

const TRIPLE: &str = "wasm32-unknown-unknown";

#[derive(clap::Args, Default)]
pub struct Args {
    /// Serve the demo page, with all features
    #[arg(long)]
    serve: bool,
    /// Rare operator families to include, separated by commas: gguf, image, ml, rare, signal, text
    #[arg(long, value_name = "LIST")]
    features: Option<String>,
    /// Include them all
    #[arg(long)]
    all_features: bool,
    /// Leave WebGPU out
    #[arg(long)]
    no_default_features: bool,
}

#[derive(clap::Args)]
pub struct TestArgs {
    /// Run only the ONNX cases in this folder
    #[arg(long, value_name = "CASES")]
    dir: Option<PathBuf>,
}

/// A program of Node's, with arguments separated by spaces, in the package's folder.
fn node(line: &str) -> Command {
    let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
    let mut node = command(if cfg!(windows) && program != "node" { format!("{program}.cmd") } else { program.into() });
    node.current_dir(root().join("tensor-web")).args(arguments.split_whitespace());
    node
}

/// Writes `tensor-web/wasm` and `tensor-web/dist`.
pub fn build(args: &Args) -> Result<()> {
    let lock = fs::read_to_string(root().join("tensor-web/package-lock.json"))?;
    generate(&root().join("tensor-web/node_modules"), &lock, || run(&mut node("npm ci --silent")))?;
    let mut wasm = cross_cargo(TRIPLE, "build --quiet --package tensor-web --profile web")?;
    wasm.args(args.features.iter().flat_map(|list| ["--features", list]));
    wasm.args((args.all_features || args.serve).then_some("--all-features"));
    run(wasm.args(args.no_default_features.then_some("--no-default-features")))?;
    let built = built(&format!("{TRIPLE}/web/tensor_web.wasm"));
    run(cargo("run --quiet --package bindgen --target-dir target/bindgen --").arg(built).arg("tensor-web/wasm"))?;
    run(&mut node("npx tsc"))?;
    // Editors read the comments from the declarations, so the code need not carry them too.
    run(&mut node("npx tsc --removeComments --declaration false --noCheck"))
}

pub fn main(args: Args) -> Result<()> {
    build(&args)?;
    if args.serve {
        return run(&mut node("npx vite demo"));
    }
    for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
        fs::copy(root().join(licence), root().join("tensor-web/dist").join(licence))?;
    }
    fs::create_dir_all(target("web"))?;
    eprint!("Packed into {}: ", target("web").display());
    run(node("npm pack --silent --pack-destination").arg(target("web")))
}

/// The types that the last build declares, without their comments.
pub fn declarations() -> Result<String> {
    let folder = target("web/declarations");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    run(node("npx tsc --emitDeclarationOnly --removeComments --newLine lf --outDir").arg(&folder))?;
    let mut names = fs::read_dir(&folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort();
    names.iter().map(|name| Ok(format!("// {}\n{}", name.display(), fs::read_to_string(folder.join(name))?))).collect()
}

/// Small models, and MiniLM with what the native command makes of a sentence.
fn write_fixtures() -> Result<()> {
    let folder = target("web/fixtures");
    generate(&folder, include_str!("../python/web_fixtures.py"), || {
        let minilm = folder.join("minilm.onnx");
        run(script("web_fixtures.py")?.arg(&folder))?;
        run(tensor(false).args(["hub", "fetch", MINILM[0].1, "--output"]).arg(&minilm))?;
        run(tensor(false).arg("run").arg(&minilm).arg("--inputs").arg(&folder).arg("--outputs").arg(&folder))?;
        run(script("web_fixtures.py")?.arg(&folder).arg("result"))
    })
}

/// Runs the suite, or other `cases`, on the build with all features: in plain SIMD, and then in relaxed.
pub fn conformance(cases: Option<&Path>) -> Result<()> {
    build(&Args { all_features: true, ..Args::default() })?;
    let arguments = match cases {
        Some(cases) => vec![path::absolute(cases)?],
        None => vec![suite()?, "../xtask/expected-failures.txt".into()],
    };
    let runners = ["node tests/conformance.js --plain", "node tests/conformance.js"];
    runners.into_iter().try_for_each(|line| run(node(line).args(&arguments)))
}

/// Lints and tests the default build.
pub fn test_package() -> Result<()> {
    main(Args::default())?;
    api::publish_listing("tensor-web", &declarations()?, true)?;
    packages(&["chromium", "firefox-esr"])?;
    write_fixtures()?;
    let checks = ["npx prettier --check .", "npx eslint", "npx tsc --project demo"];
    let tests = ["node --test --test-reporter=spec tests/node.test.js tests/snippets.test.js", "npx playwright test"];
    checks.into_iter().chain(tests).try_for_each(|line| run(&mut node(line)))
}

pub fn test(args: TestArgs) -> Result<()> {
    conformance(args.dir.as_deref())?;
    if args.dir.is_none() { test_package() } else { Ok(()) }
}
