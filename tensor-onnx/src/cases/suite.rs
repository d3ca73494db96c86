//! Running many cases on one device, and counting the results.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use tensor_core::Device;

use super::Tolerance;
use crate::error::{bail, ensure};
use crate::{Error, Options, Result};

/// A folder of cases, such as ONNX's conformance suite, to run on any backend.
///
/// ```no_run
/// # let device = tensor_core::Device::host();
/// let report = tensor_onnx::cases::Suite::open("onnx-suite")?.run(&device);
/// assert!(report.is_success(), "{report}");
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Suite {
    cases: Vec<PathBuf>,
    expected_failures: HashMap<String, String>,
    options: Options,
    tolerance: Option<Tolerance>,
}

/// What became of one case.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The name of the case's folder.
    pub name: String,
    /// The error, or the first difference from the stored outputs.
    pub fault: Option<String>,
    /// Why it is expected to fail, if it is.
    pub excuse: Option<String>,
}

/// The outcomes of a suite. It displays as a line for each case that did not pass, and then the totals.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// In the order of the cases' paths.
    pub outcomes: Vec<Outcome>,
}

fn name_of(case: &Path) -> String {
    case.file_name().unwrap_or(case.as_os_str()).to_string_lossy().into_owned()
}

impl Suite {
    /// The cases in `folder` and below, of which there must be one at least. The folder may itself be a case.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let cases = super::find(folder.as_ref())?;
        ensure!(!cases.is_empty(), Argument, "there is no case in {}", folder.as_ref().display());
        Ok(Self { cases, expected_failures: HashMap::new(), options: Options::default(), tolerance: None })
    }

    /// Keeps the cases whose name contains `text`, of which there must be one at least.
    pub fn filter(mut self, text: &str) -> Result<Self> {
        self.cases.retain(|case| name_of(case).contains(text));
        ensure!(!self.cases.is_empty(), Argument, "no case matches {text:?}");
        Ok(self)
    }

    /// Keeps the first case and every `step`th after it, as a sample.
    pub fn every(self, step: NonZeroUsize) -> Self {
        Self { cases: self.cases.into_iter().step_by(step.get()).collect(), ..self }
    }

    /// Reads a file of `name: reason` lines and `#` comments. These cases must fail, and then count as skipped.
    pub fn expect_failures(mut self, list: impl AsRef<Path>) -> Result<Self> {
        let path = list.as_ref();
        let text = std::fs::read_to_string(path).map_err(|cause| Error::io(path, cause))?;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let Some((name, reason)) = line.split_once(':').filter(|(_, reason)| !reason.is_empty()) else {
                bail!(Format, "{}: {line:?} gives no reason", path.display());
            };
            self.expected_failures.insert(name.trim().into(), reason.trim().into());
        }
        Ok(self)
    }

    /// How the models are compiled.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Holds every case to this, whatever its `data.json` says.
    pub fn tolerance(self, tolerance: Tolerance) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Runs every case.
    pub fn run(&self, device: &Device) -> Report {
        self.outcomes(device).collect()
    }

    /// Runs each case as its outcome is asked for. A panic is a fault of that case alone.
    pub fn outcomes(&self, device: &Device) -> impl Iterator<Item = Outcome> {
        self.cases.iter().map(move |case| {
            let fault =
                match catch_unwind(AssertUnwindSafe(|| super::check(case, device, &self.options, self.tolerance))) {
                    Ok(result) => result.err().map(|error| error.to_string()),
                    Err(_) => Some("panicked".into()),
                };
            let name = name_of(case);
            Outcome { excuse: self.expected_failures.get(&name).cloned(), name, fault }
        })
    }
}

impl Outcome {
    /// Whether it gave its outputs, and was expected to.
    pub fn is_passed(&self) -> bool {
        self.fault.is_none() && self.excuse.is_none()
    }

    /// Whether it did the opposite of what was expected.
    pub fn is_failed(&self) -> bool {
        self.fault.is_some() != self.excuse.is_some()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match (&self.fault, &self.excuse) {
            (None, None) => write!(f, "PASS {name}"),
            (None, Some(_)) => write!(f, "FAIL {name}: passes, but is listed as an expected failure"),
            (Some(fault), None) => write!(f, "FAIL {name}: {fault}"),
            (Some(_), Some(excuse)) => write!(f, "SKIP {name}: {excuse}"),
        }
    }
}

impl Report {
    /// Whether no case failed.
    pub fn is_success(&self) -> bool {
        !self.outcomes.iter().any(Outcome::is_failed)
    }

    /// As in `7 passed, 0 failed, 1 skipped`.
    pub fn totals(&self) -> String {
        let count = |is: fn(&Outcome) -> bool| self.outcomes.iter().filter(|outcome| is(outcome)).count();
        let (passed, failed) = (count(Outcome::is_passed), count(Outcome::is_failed));
        format!("{passed} passed, {failed} failed, {} skipped", self.outcomes.len() - passed - failed)
    }
}

impl FromIterator<Outcome> for Report {
    fn from_iter<I: IntoIterator<Item = Outcome>>(outcomes: I) -> Self {
        Self { outcomes: outcomes.into_iter().collect() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outcomes.iter().filter(|outcome| !outcome.is_passed()).try_for_each(|outcome| writeln!(f, "{outcome}"))?;
        f.write_str(&self.totals())
    }
}
