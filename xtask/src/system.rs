//! What the checks need from outside Cargo: Debian's packages, and Rust's standard library for other targets.

use std::env;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result};

use crate::workspace::{cargo, command, generate, run, target};

/// Neither apt nor rustup can run twice at once.
static INSTALLING: Mutex<()> = Mutex::new(());

fn succeeds(command: &mut Command) -> bool {
    command.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

/// Installs Debian's `packages`, unless they are there. On another system, having them is left to the user.
pub fn packages(packages: &[&str]) -> Result<()> {
    let _turn = INSTALLING.lock();
    if !succeeds(command("dpkg").arg("--version")) || succeeds(command("dpkg").arg("--status").args(packages)) {
        return Ok(());
    }
    eprintln!("Installing {}", packages.join(", "));
    let is_root = command("id").arg("-u").output()?.stdout == b"0\n";
    let apt = |arguments: &[&str]| {
        let mut apt = command(if is_root { "env" } else { "sudo" });
        run(apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]).args(arguments).stdout(Stdio::null()))
    };
    apt(&["update"])?;
    apt(&[&["install", "--yes", "--no-install-recommends"], packages].concat())
}

/// Cargo, with arguments separated by spaces and a toolchain that builds for `triple`. Where rustup cannot add that
/// target, it is conda-forge's build of the oldest Rust that the project supports.
pub fn cross_cargo(triple: &str, arguments: &str) -> Result<Command> {
    let turn = INSTALLING.lock();
    let is_added = succeeds(command("rustup").args(["target", "add", triple]));
    drop(turn);
    if is_added {
        return Ok(cargo(&format!("{arguments} --target {triple}")));
    }
    let (folder, version) = (target(&format!("rust-{triple}")), env!("CARGO_PKG_RUST_VERSION"));
    generate(&folder, version, || {
        eprintln!("Installing Rust {version} into {}", folder.display());
        let mut create = command("micromamba");
        create.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]).arg(&folder);
        run(create.args([format!("rust={version}"), format!("rust-std-{triple}={version}")]))
            .with_context(|| format!("neither rustup nor micromamba could install Rust for {triple}"))
    })?;
    let mut cargo = command(folder.join("bin/cargo"));
    let path = [folder.join("bin")]
        .into_iter()
        .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>());
    cargo.env("PATH", env::join_paths(path)?).env("RUSTC", folder.join("bin/rustc"));
    cargo.args(arguments.split(' ')).args(["--target", triple]);
    Ok(cargo)
}
