//! Runs ONNX models on the backend, and compares their outputs with stored ones.
//!
//! ```sh
//! cargo run --example onnx -- CASES [EXPECTED_FAILURES...]
//! ```

use anyhow::{Context, Result, ensure};
use tensor_onnx::cases::Suite;

fn main() -> Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let suite = Suite::open(arguments.next().context("name a folder of cases")?)?;
    let report = arguments.try_fold(suite, Suite::expect_failures)?.run(&toy_backend::device());
    println!("{report}");
    ensure!(report.is_success(), "some cases failed");
    Ok(())
}
