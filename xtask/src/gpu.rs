//! `cargo xtask shaders`, and the GPU's part of CI.

use std::fs;

use anyhow::Result;

use crate::conformance::test_suite;
use crate::system::packages;
use crate::workspace::{cargo, run, target};

/// CI runs every so many conformance cases, because a software driver needs minutes to compile the shaders of all.
const SAMPLE: &str = "9";

/// Installs lavapipe, a Vulkan driver that runs on the CPU. Without any adapter, the GPU's tests fail.
pub fn install_driver() -> Result<()> {
    packages(&["libvulkan1", "mesa-vulkan-drivers"])
}

/// Writes the shaders into `target/shaders` and translates each. `selection` is Cargo's choice of packages.
pub fn shaders(selection: &str) -> Result<()> {
    let folder = target("shaders");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    let mut test = cargo(&format!("test --quiet {selection} --lib every_variant_translates -- --ignored --nocapture"));
    run(test.env("TENSOR_SHADERS_FOLDER", folder))
}

/// Both checks keep one core busy with compiling shaders, so they run side by side.
pub fn ci() -> Result<()> {
    let mut conformance = test_suite(false)?;
    conformance.args(["--backend", "gpu", "--every", SAMPLE]).env("TENSOR_GPU_CACHE", "");
    std::thread::scope(|scope| {
        let translated = scope.spawn(|| shaders("--workspace --all-features"));
        run(&mut conformance).and(translated.join().expect("the thread only runs a command"))
    })
}
