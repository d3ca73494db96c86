//! What the checks need from outside Cargo: Debian's packages, and Rust for other targets and in its oldest version.

use std::env;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result};

use crate::workspace::{cargo, command, generate, run, target};

/// The minimum version of Rust.
const OLDEST: &str = env!("CARGO_PKG_RUST_VERSION");

/// Neither apt nor rustup can run twice at once.
static INSTALLING: Mutex<()> = Mutex::new(());

/// Runs a command in silence.
pub fn succeeds(command: &mut Command) -> bool {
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
    let mut cargo = conda_cargo(&format!("rust-{triple}"), &[format!("rust-std-{triple}={OLDEST}")])?;
    cargo.args(arguments.split(' ')).args(["--target", triple]);
    Ok(cargo)
}

/// Cargo of the oldest Rust that the project supports, with arguments separated by spaces.
pub fn oldest_cargo(arguments: &str) -> Result<Command> {
    let mut cargo = command("rustup");
    if succeeds(command("rustup").args(["toolchain", "install", "--profile", "minimal", "--no-self-update", OLDEST])) {
        cargo.args(["run", OLDEST, "cargo"]);
    } else {
        cargo = conda_cargo("rust-oldest", &[])?;
    }
    cargo.args(arguments.split(' '));
    Ok(cargo)
}

/// Cargo of conda-forge's build of that Rust, which is kept in `target/NAME` with some `extras`.
fn conda_cargo(name: &str, extras: &[String]) -> Result<Command> {
    let folder = target(name);
    generate(&folder, OLDEST, || {
        eprintln!("Installing Rust {OLDEST} into {}", folder.display());
        let mut create = command("micromamba");
        create.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]).arg(&folder);
        run(create.arg(format!("rust={OLDEST}")).args(extras))
            .with_context(|| format!("neither rustup nor micromamba could install {name}"))
    })?;
    let (bin, outer) = (folder.join("bin"), env::var_os("PATH").unwrap_or_default());
    let mut cargo = command(bin.join("cargo"));
    cargo.env("RUSTC", bin.join("rustc")).env("RUSTDOC", bin.join("rustdoc"));
    cargo.env("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&outer)))?);
    Ok(cargo)
}
