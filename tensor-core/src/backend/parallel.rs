//! Sharing out the work of an operator that runs on the host.

use super::device::in_parallel;
use crate::{Device, Result};

/// Work of fewer steps than this takes less time than waking a thread does.
const MIN_STEPS: usize = 20_000;
/// Enough tasks at a time to even out the threads' shares.
const TASKS_PER_THREAD: usize = 8;

/// How many of a device's threads are worth using on so many steps, each a few instructions.
pub fn threads_for(device: &Device, steps: usize) -> usize {
    (steps / MIN_STEPS).clamp(1, device.threads())
}

/// What `task` makes of each part, in order. Only the caller's thread sees a deadline, so the parts go a few at a time.
pub fn for_each<P: Send, R: Send>(
    device: &Device,
    threads: usize,
    mut parts: impl Iterator<Item = P>,
    task: impl Fn(P) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results = Vec::new();
    loop {
        crate::limits::check()?;
        let some: Vec<P> = parts.by_ref().take(if threads > 1 { threads * TASKS_PER_THREAD } else { 1 }).collect();
        if some.is_empty() {
            return Ok(results);
        }
        for result in in_parallel(device, some, &task) {
            results.push(result?);
        }
    }
}
