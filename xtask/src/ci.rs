//! `cargo xtask ci`: every check. Most keep only one core busy, so two run at a time.

use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::python::python;
use crate::workspace::{self, cargo, output, run};
use crate::{api, arm, differential, docs, gpu, language, sparse, toolkit, web, wheel};

/// Enough random graphs to meet every kind of step several times, in about twenty seconds.
const RANDOM_GRAPHS: u32 = 300;

type Step = (&'static str, fn() -> Result<()>);

/// What takes seconds.
const FIRST: &[Step] = &[
    ("rustfmt", || run(&mut cargo("fmt --all --check"))),
    ("ruff", || {
        run(python()?.args(["-m", "ruff", "check"]))?;
        run(python()?.args(["-m", "ruff", "format", "--check"]))
    }),
    ("mypy", || run(python()?.args(["-m", "mypy", "--exclude", "^target/|^tensor-python/tests/", "."]))),
    ("GPU driver", gpu::install_driver),
];

/// What mostly compiles. The first step has Cargo's folder for debug builds to itself.
const BUILDS: &[Step] = &[
    ("pure Rust, clippy, rustdoc and build", || {
        without_c_compiler()?;
        run(&mut cargo("clippy --quiet --locked --workspace --all-targets --all-features -- -D warnings"))?;
        api::document()?;
        run(&mut cargo("test --quiet --workspace --all-features --no-run"))?;
        workspace::keep_tested_binary();
        Ok(())
    }),
    ("WebAssembly conformance", || web::conformance(None)),
    ("Arm", arm::main),
];

/// What uses that build, longest first.
const TESTS: &[Step] = &[
    ("test", || run(&mut cargo("test --quiet --workspace --all-features"))),
    ("Python package", || wheel::main(wheel::Args::default())),
    ("npm package and demo", web::test_package),
    ("generation", || language::judge(toolkit::Args::default())),
    ("GPU conformance and shader", gpu::ci),
    ("toolkit and example backend", toolkit::ci),
    ("conformance and operator docs", || docs::main(docs::Args { check: true })),
    ("random graph", || {
        differential::main(differential::Args { count: RANDOM_GRAPHS, seed: 0, backend: "cpu".into() })
    }),
    ("API listing", api::ci),
    ("sparse files and graph", sparse::check),
    ("example", || run(&mut cargo("test --quiet --workspace --all-features --example rank -- --ignored"))),
];

/// Checks that every library but `tensor-hub` builds with no C compiler. `tensor-generate` needs one only to use that.
///
/// It comes before the other builds and shares their folder, so that they reuse its work and it does not reuse theirs.
fn without_c_compiler() -> Result<()> {
    let libraries =
        api::LIBRARIES.into_iter().filter(|name| !["tensor-hub", "tensor-generate", "tensor-prepare"].contains(name));
    let selection = Vec::from_iter(libraries.flat_map(|name| ["--package", name]));
    let generation = ["--package", "tensor-generate", "--package", "tensor-prepare", "--features", "schema,speech"];
    // An earlier run may have left a build script's result, which a new CC does not always renew. This reads no result.
    let tree = |selection: &[&str]| output(cargo("tree --locked --edges normal,build --prefix none").args(selection));
    let tree = tree(&[&selection[..], &["--all-features"]].concat())? + &tree(&generation)?;
    let driver = tree.lines().find(|line| ["cc ", "cmake ", "bindgen "].iter().any(|name| line.starts_with(name)));
    ensure!(driver.is_none(), "a library depends on {}, which drives a C compiler", driver.unwrap_or_default());
    run(cargo("check --quiet --locked --all-features").args(&selection).envs([("CC", "false"), ("CXX", "false")]))
}

/// Runs the steps in order on two threads. None starts once one has failed.
fn side_by_side(steps: &[Step]) -> Result<()> {
    let waiting = Mutex::new(steps.iter());
    let next = || waiting.lock().ok()?.next();
    let work = || {
        while let Some((name, check)) = next() {
            let start = Instant::now();
            eprintln!("== {name}");
            check().inspect_err(|_| while next().is_some() {}).with_context(|| format!("the {name} check failed"))?;
            eprintln!("== {name}: passed in {} s", start.elapsed().as_secs());
        }
        Ok(())
    };
    thread::scope(|scope| {
        let other = scope.spawn(work);
        work().and(other.join().expect("a step does not panic"))
    })
}

pub fn main() -> Result<()> {
    [FIRST, BUILDS, TESTS].into_iter().try_for_each(side_by_side)
}
