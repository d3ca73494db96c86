//! `cargo xtask fuzz` and `cargo xtask test-asan`. Both need a nightly toolchain, and neither is part of CI.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::python::{REQUIREMENTS, script};
use crate::workspace::{cargo, command, generate, output, run, target};
use crate::{conformance, differential};

const TARGETS: [&str; 4] = ["text", "files", "model", "ops"];

/// Makes every buffer of a tensor or a kernel an allocation of its own, with no byte to spare.
const EXACT_BUFFERS: &str = "--cfg=tensor_exact_buffers";

#[derive(clap::Args)]
pub struct Args {
    /// The one to run [default: each in turn]
    #[arg(value_parser = TARGETS)]
    target: Option<String>,
    /// How long each runs
    #[arg(long, default_value_t = 20)]
    minutes: u32,
    /// Build with AddressSanitizer and exact buffers, which is slower
    #[arg(long)]
    asan: bool,
    /// Go on after a panic, and keep an input for each place that panics
    #[arg(long)]
    survey: bool,
    /// More options for libFuzzer
    #[arg(last = true)]
    options: Vec<String>,
}

fn nightly(arguments: &str) -> Command {
    let mut cargo = command("rustup");
    cargo.args(["run", "nightly", "cargo"]).args(arguments.split(' '));
    cargo
}

pub fn fuzz(args: Args) -> Result<()> {
    if !cargo("fuzz --version").output()?.status.success() {
        run(&mut cargo("install --locked cargo-fuzz"))?;
    }
    let (seeds, cases) =
        (target("fuzz-seeds"), [conformance::suite()?, differential::write_cases("operator_cases", &[])?]);
    let recipe = [REQUIREMENTS, include_str!("../python/fuzz_seeds.py")].concat();
    generate(&seeds, &recipe, || run(script("fuzz_seeds.py")?.arg(&seeds).args(cases)))?;

    for name in TARGETS.into_iter().filter(|name| args.target.as_ref().is_none_or(|wanted| wanted == name)) {
        let [corpus, findings] = ["corpus", "findings"].map(|kind| target("fuzz").join(kind).join(name));
        [&corpus, &findings, &seeds.join(name)].into_iter().try_for_each(fs::create_dir_all)?;
        let mut fuzz = nightly("fuzz run --debug-assertions --codegen-units 256");
        fuzz.args(["--sanitizer", if args.asan { "address" } else { "none" }]).arg("--target-dir").arg(target("fuzz"));
        fuzz.envs(args.asan.then_some(("RUSTFLAGS", EXACT_BUFFERS)));
        fuzz.envs(args.survey.then_some(("TENSOR_FUZZ_SURVEY", &findings)));
        fuzz.arg(name).args([corpus, seeds.join(name)]).args([
            "--",
            "-max_len=8192",
            "-timeout=10",
            "-entropic_scale_per_exec_time=1",
        ]);
        fuzz.arg(format!("-max_total_time={}", args.minutes * 60));
        run(fuzz.arg(format!("-artifact_prefix={}/", findings.display())).args(&args.options))?;
    }
    Ok(())
}

/// Runs the tests of the CPU backend's kernels under AddressSanitizer.
pub fn test_asan() -> Result<()> {
    // With a target named, build scripts and macros are left uninstrumented.
    let host = output(command("rustup").args(["run", "nightly", "rustc", "--print", "host-tuple"]));
    let mut test = nightly("test --quiet --package tensor-cpu --lib --tests --profile emulated --target");
    test.arg(host.context("this needs Rust's nightly toolchain")?.trim()).arg("--target-dir").arg(target("asan"));
    run(test.env("RUSTFLAGS", format!("-Zsanitizer=address {EXACT_BUFFERS}")))
}
