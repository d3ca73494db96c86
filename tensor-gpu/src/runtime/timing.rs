//! Timing work on the device, for profiles and for tuning.

use std::time::{Duration, Instant};

use tensor_core::Result;

use super::pool::Allocation;
use super::{Context, lock};

/// How long some dispatches took.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    /// By the device's own clock, if it has one and what that said is possible.
    pub device: Option<Duration>,
    /// By the host's, with the cost of a submission.
    pub host: Duration,
}

/// Which of some candidates is the quickest, given the trials of each. One clock judges them all, and the median trial
/// counts, so that no stray reading can win.
pub(crate) fn quickest(candidates: &[Vec<Timing>]) -> usize {
    let has_stamps = candidates.iter().flatten().all(|trial| trial.device.is_some());
    let median = |trials: &[Timing]| {
        let mut times =
            Vec::from_iter(trials.iter().map(|trial| trial.device.filter(|_| has_stamps).unwrap_or(trial.host)));
        times.sort();
        times.get(times.len() / 2).copied()
    };
    (0..candidates.len()).min_by_key(|&index| median(&candidates[index])).unwrap_or(0)
}

impl Context {
    /// Times the dispatches of `work`.
    pub fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Timing> {
        self.flush()?;
        self.driver.wait(None)?;
        let (began, submissions) = (Instant::now(), self.stats().submissions);
        work()?;
        let (device, mut queue) = (&self.driver.device, lock(&self.queue));
        self.seal(&mut queue)?;
        // Stamps span one submission, and long work has been cut into several.
        let is_whole = self.stats().submissions == submissions;
        if is_whole && queue.open.commands.is_empty() {
            return Ok(Timing::default());
        }
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let has_clock = is_whole && device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        let stamps = has_clock.then(|| self.driver.attempt(|| device.create_query_set(&descriptor)));
        let stamps = stamps.transpose().map_err(|cause| self.driver.fail(cause))?;

        let start = if is_whole { Instant::now() } else { began };
        self.submit_now(&mut queue, stamps.as_ref())?;
        drop(queue);
        self.driver.wait(None)?;
        let host = start.elapsed();
        let device = stamps.map(|stamps| self.elapsed(&stamps)).transpose()?.flatten();
        Ok(Timing { device: device.filter(|&time| time <= host), host })
    }

    /// The time between two stamps. Metal gives 0, or all ones, for one that it did not take.
    fn elapsed(&self, stamps: &wgpu::QuerySet) -> Result<Option<Duration>> {
        let buffer = self.driver.buffer(16, wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC)?;
        let resolved = self.driver.attempt(|| {
            let mut encoder = self.driver.device.create_command_encoder(&Default::default());
            encoder.resolve_query_set(stamps, 0..2, &buffer, 0);
            self.driver.queue.submit([encoder.finish()])
        });
        resolved.map_err(|cause| self.driver.fail(cause))?;
        let bytes = pollster::block_on(self.finish_fetch(self.start_fetch(Allocation::own(buffer), 0..16)?.0))?;
        let stamps: [u64; 2] = bytemuck::pod_read_unaligned(&bytes);
        #[cfg(test)]
        let stamps = self.options.stamps.map_or(stamps, |spoil| spoil(stamps));
        let ([start, end], period) = (stamps, f64::from(self.driver.queue.get_timestamp_period()));
        Ok((0 < start && start < end).then(|| Duration::from_nanos(((end - start) as f64 * period) as u64)))
    }
}
