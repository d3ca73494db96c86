//! Shows where a run's time goes.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use tensor_core::{StepProfile, Type};
use tensor_onnx::Model;

use crate::inputs::Inputs;

fn types(list: &[Type]) -> String {
    list.iter().map(Type::to_string).collect::<Vec<_>>().join(" ")
}

/// The time on the device that computed the step.
fn time_of(step: &StepProfile) -> Duration {
    step.device_time.filter(|_| !step.on_host).unwrap_or(step.time)
}

/// Runs the model `runs` times, and prints each step's least time in order, then the totals for each op, and then the
/// steps that fell back to the host.
///
/// It prints to standard error, which leaves standard output to the command's own result.
pub fn show(model: &Model, inputs: &Inputs, runs: usize) -> Result<()> {
    let mut steps: Vec<StepProfile> = model.profile(inputs.clone())?.1;
    for _ in 1..runs {
        let again = model.profile(inputs.clone())?.1;
        steps
            .iter_mut()
            .zip(again)
            .filter(|(step, again)| time_of(again) < time_of(step))
            .for_each(|(step, again)| *step = again);
    }
    let total: Duration = steps.iter().map(time_of).sum();
    let timing = |time: Duration| {
        format!(
            "{:10.3} {:5.1}%",
            time.as_secs_f64() * 1e3,
            time.div_duration_f64(total.max(Duration::from_nanos(1))) * 100.0
        )
    };
    let is_on_gpu = crate::gpu::counts(model.device()).is_some();
    let unit = if is_on_gpu { "GPU ms" } else { "ms" };
    let mut out = crate::terminal::Escaping(io::BufWriter::new(io::stderr().lock()));
    let mut by_op: HashMap<String, (Duration, usize)> = HashMap::new();
    writeln!(out, "{unit:>10} {:>6}  step", "share")?;
    for step in &steps {
        let op = if step.on_host { format!("{} (on host)", step.op) } else { step.op.clone() };
        let (inputs, outputs, label) = (types(&step.inputs), types(&step.outputs), step.label.as_deref().unwrap_or(""));
        writeln!(out, "{}  {op} {inputs} -> {outputs}  {label}", timing(time_of(step)))?;
        let (time, count) = by_op.entry(op).or_default();
        (*time, *count) = (*time + time_of(step), *count + 1);
    }
    let mut by_op = Vec::from_iter(by_op);
    by_op.sort_by_key(|&(_, totals)| std::cmp::Reverse(totals));
    writeln!(out, "\n{unit:>10} {:>6} {:>6}  op", "share", "steps")?;
    for (op, (time, count)) in by_op {
        writeln!(out, "{} {count:6}  {op}", timing(time))?;
    }
    writeln!(out, "{} {:6}  total", timing(total), steps.len())?;
    if is_on_gpu {
        let fallen: Vec<&StepProfile> = steps.iter().filter(|step| step.on_host).collect();
        writeln!(out, "\n{} steps fell back to the host", fallen.len())?;
        for step in fallen {
            writeln!(out, "  {} {}  {}", step.op, types(&step.inputs), step.label.as_deref().unwrap_or(""))?;
        }
    }
    Ok(out.flush()?)
}
