//! The workspace's folders, and running programs in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// The folder with the workspace's `Cargo.toml`.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the workspace")
}

/// A path for generated files.
pub fn target(name: &str) -> PathBuf {
    root().join("target").join(name)
}

/// A path in Cargo's build folder.
pub fn built(name: &str) -> PathBuf {
    env::var_os("CARGO_TARGET_DIR").map_or_else(|| target(name), |folder| root().join(folder).join(name))
}

/// A command that runs in the workspace's root.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    command
}

/// Cargo, with arguments separated by spaces.
pub fn cargo(arguments: &str) -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(arguments.split(' '));
    cargo
}

static IS_BUILT: AtomicBool = AtomicBool::new(false);

/// Notes that the workspace's tests have just built `tensor`. Built alone, it and wgpu would get other features, and so
/// be compiled again.
pub fn keep_tested_binary() {
    IS_BUILT.store(true, Ordering::Relaxed);
}

/// The `tensor` binary, built first if need be. A debug build also checks for overflow.
pub fn tensor(release: bool) -> Command {
    if IS_BUILT.load(Ordering::Relaxed) && !release {
        return command(built("debug/tensor"));
    }
    let mut cargo = cargo("run --quiet --package tensor-cli --bin tensor");
    cargo.args(release.then_some("--release")).arg("--");
    cargo
}

/// The path of the debug build of `tensor`, for scripts. It is built first if need be.
pub fn tensor_path() -> Result<PathBuf> {
    output(tensor(false).arg("--version")).map(|_| built("debug/tensor"))
}

/// Runs a command to its end, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// As [`run`], and gives what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Has `fill` make `folder` afresh, unless it was last completed from the same `recipe`.
pub fn generate(folder: &Path, recipe: &str, fill: impl FnOnce() -> Result<()>) -> Result<()> {
    // Checks that run side by side may want the same folder.
    fs::create_dir_all(target("locks"))?;
    let lock = fs::File::create(target("locks").join(folder.file_name().unwrap_or_default()))?;
    lock.lock()?;
    let stamp = folder.join(".recipe");
    if fs::read_to_string(&stamp).is_ok_and(|last| last == recipe) {
        return Ok(());
    }
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    fill()?;
    fs::write(&stamp, recipe).with_context(|| format!("cannot write {}", stamp.display()))
}
