//! `cargo xtask test-arm`: the CPU backend's tests on an emulated AArch64.

use anyhow::Result;

use crate::system::{cross_cargo, packages};
use crate::workspace::run;

const TRIPLE: &str = "aarch64-unknown-linux-gnu";

pub fn main() -> Result<()> {
    packages(&["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user"])?;
    // The first processor has every unit, and the tests leave each out in turn. The second has none, and would fault on one.
    for (processor, filter) in [("max,sve=off,pauth=off", None), ("cortex-a72", Some("quantised"))] {
        let mut test = cross_cargo(TRIPLE, "test --quiet --package tensor-cpu --lib --profile emulated")?;
        test.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
        test.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", "qemu-aarch64 -L /usr/aarch64-linux-gnu");
        run(test.env("QEMU_CPU", processor).args(filter))?;
    }
    Ok(())
}
