//! `tensor test`.

use std::collections::HashMap;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use tensor_onnx::cases;

use crate::backend::BackendArgs;

#[derive(clap::Args)]
pub struct Args {
    /// A case, or a folder of cases; each has model.onnx and test_data_set_K/{input,output}_N.pb
    cases: PathBuf,
    /// Run only the cases whose name contains this
    filter: Option<String>,
    /// Lines of `name: reason` for cases that must fail; they count as skipped
    #[arg(long, value_name = "FILE")]
    expected_failures: Option<PathBuf>,
    /// Write a JSON object that says whether each case passed
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    backend: BackendArgs,
}

fn read_expected_failures(path: &Path) -> Result<HashMap<String, String>> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let entry = |line: &str| {
        let parts = line.split_once(':').filter(|(_, reason)| !reason.trim().is_empty());
        let (name, reason) = parts.with_context(|| format!("{}: {line:?} gives no reason", path.display()))?;
        Ok((name.trim().into(), reason.trim().into()))
    };
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).map(entry).collect()
}

pub fn main(args: Args, out: &mut dyn Write) -> Result<ExitCode> {
    let expected = args.expected_failures.as_deref().map(read_expected_failures).transpose()?.unwrap_or_default();
    let name_of = |case: &Path| case.file_name().unwrap_or(case.as_os_str()).to_string_lossy().into_owned();
    let mut found = cases::find(&args.cases)?;
    found.retain(|case| args.filter.as_ref().is_none_or(|filter| name_of(case).contains(filter)));
    ensure!(!found.is_empty(), "no case in {} matches", args.cases.display());

    let (device, options) = (args.backend.device()?, args.backend.options());
    let (mut passed, mut failed, mut skipped) = (0, 0, 0);
    let mut report = serde_json::Map::new();
    for case in found {
        let name = name_of(&case);
        // A panic is a fault of this one case, and must not hide the results of the rest.
        let fault = match catch_unwind(AssertUnwindSafe(|| cases::check(&case, &device, &options))) {
            Ok(result) => result.err().map(|error| error.to_string()),
            Err(_) => Some("panicked".into()),
        };
        let (count, line) = match (&fault, expected.get(&name)) {
            (None, None) => (&mut passed, None),
            (None, Some(_)) => {
                (&mut failed, Some(format!("FAIL {name}: passes, but is listed as an expected failure")))
            }
            (Some(fault), None) => (&mut failed, Some(format!("FAIL {name}: {fault}"))),
            (Some(_), Some(reason)) => (&mut skipped, Some(format!("SKIP {name}: {reason}"))),
        };
        *count += 1;
        line.map_or(Ok(()), |line| writeln!(out, "{line}"))?;
        report.insert(name, fault.is_none().into());
    }
    if let Some(path) = &args.report {
        tensor_core::io::write_file(path, &serde_json::to_vec(&report)?)?;
    }
    writeln!(out, "{passed} passed, {failed} failed, {skipped} skipped")?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
