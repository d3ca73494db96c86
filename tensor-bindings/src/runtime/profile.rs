//! A session's profile, in the format of Chrome's traces, as ONNX Runtime writes it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use tensor_core::internal::write_file;
use tensor_core::{Result, StepProfile};

/// As in ONNX Runtime, later events are dropped, so that a profile that is never ended does not fill memory.
const MAX_EVENTS: usize = 1_000_000;

pub(super) struct Profile {
    path: PathBuf,
    start: Instant,
    /// The start, since the Unix epoch.
    pub epoch: Duration,
    /// Each is the text of a JSON object.
    events: Vec<String>,
}

impl Profile {
    pub fn new(prefix: &Path) -> Self {
        let epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut path = prefix.as_os_str().to_owned();
        path.push(format!("_{}.json", epoch.as_micros()));
        Self { path: path.into(), start: Instant::now(), epoch, events: Vec::new() }
    }

    /// Notes a run that began at `start` and has just ended.
    pub fn add(&mut self, start: Instant, steps: &[StepProfile], provider: &str) {
        let begun = start.duration_since(self.start);
        let mut at = begun;
        for step in steps {
            let name = format!("{}_kernel_time", step.label.as_deref().unwrap_or(&step.op));
            self.push("Node", &name, at, step.time, json!({ "op_name": step.op, "provider": provider }));
            at += step.time;
        }
        self.push("Session", "model_run", begun, start.elapsed(), json!({}));
    }

    fn push(&mut self, category: &str, name: &str, at: Duration, time: Duration, details: Value) {
        if self.events.len() < MAX_EVENTS {
            let (ts, dur, pid) = (at.as_micros() as u64, time.as_micros() as u64, std::process::id());
            let event = json!({ "cat": category, "name": name, "ph": "X", "ts": ts, "dur": dur, "pid": pid, "tid": pid, "args": details });
            self.events.push(event.to_string());
        }
    }

    pub fn write(self) -> Result<PathBuf> {
        write_file(&self.path, format!("[\n{}\n]\n", self.events.join(",\n")).as_bytes())?;
        Ok(self.path)
    }
}
