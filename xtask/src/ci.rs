//! `cargo xtask ci`: every check. Most keep only one core busy, so two run at a time.

use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::python::python;
use crate::workspace::{self, cargo, run};
use crate::{api, arm, differential, docs, gpu, sparse, toolkit, web};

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
    ("mypy", || run(python()?.args(["-m", "mypy", "--exclude", "^target/", "."]))),
    ("GPU driver", gpu::install_driver),
];

/// What mostly compiles. The first step has Cargo's folder for debug builds to itself.
const BUILDS: &[Step] = &[
    ("clippy, rustdoc and build", || {
        run(&mut cargo("clippy --quiet --locked --workspace --all-targets --all-features -- -D warnings"))?;
        run(cargo("doc --quiet --workspace --all-features --no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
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
    ("npm package and demo", web::test_package),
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
