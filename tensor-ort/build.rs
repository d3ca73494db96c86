//! Has the shared library pass for ONNX Runtime's on Linux.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

/// The minor releases of ONNX Runtime whose API versions are served. None has had more patches than this.
const LAST_MINOR: u32 = 31;
const LAST_PATCH: u32 = 9;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return Ok(());
    }
    // A program may close the library while an idle thread is still in its code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");

    // A program asks for `OrtGetApiBase` in the version of the release that it was linked against. The loader takes our
    // unversioned symbol for any, but warns unless the library also lists that version.
    let folder = PathBuf::from(variable("OUT_DIR"));
    let releases = (0..=LAST_MINOR).flat_map(|minor| (0..=LAST_PATCH).map(move |patch| (minor, patch)));
    let script = String::from_iter(releases.map(|(minor, patch)| format!("VERS_1.{minor}.{patch} {{}};\n")));
    fs::write(folder.join("versions.map"), script)?;
    let argument = format!("-Wl,--version-script={}", folder.join("versions.map").display());

    // LLD takes this list beside rustc's own, and GNU's linker does not. So try it on an empty library.
    fs::write(folder.join("trial.rs"), "")?;
    let mut trial = Command::new(variable("RUSTC"));
    trial.current_dir(&folder).args(["trial.rs", "--crate-type=cdylib", "--target", &variable("TARGET")]);
    trial.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    trial.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if trial.arg(format!("-Clink-arg={argument}")).output()?.status.success() {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    Ok(())
}
