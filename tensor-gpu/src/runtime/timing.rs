//! Timing work on the device, for profiles and for tuning.

use std::time::{Duration, Instant};

use tensor_core::Result;

use super::pool::Block;
use super::{Context, lock};

impl Context {
    /// The time that the dispatches of `work` take: by the device's own clock if it has one, else with the cost of a
    /// submission.
    pub fn time(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<Duration> {
        self.flush()?;
        work()?;
        let (device, mut queue) = (&self.driver.device, lock(&self.queue));
        if queue.is_empty() {
            return Ok(Duration::ZERO);
        }
        if !device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            self.driver.wait(None)?;
            let start = Instant::now();
            self.submit(&mut queue, None)?;
            return self.driver.wait(None).map(|()| start.elapsed());
        }
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let stamps =
            self.driver.attempt(|| device.create_query_set(&descriptor)).map_err(|cause| self.driver.fail(cause))?;
        self.submit(&mut queue, Some(&stamps))?;
        drop(queue);
        let buffer = self.driver.buffer(16, wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC)?;
        let resolved = self.driver.attempt(|| {
            let mut encoder = device.create_command_encoder(&Default::default());
            encoder.resolve_query_set(&stamps, 0..2, &buffer, 0);
            self.driver.queue.submit([encoder.finish()])
        });
        resolved.map_err(|cause| self.driver.fail(cause))?;
        let bytes = pollster::block_on(self.finish_fetch(self.start_fetch(Block { buffer, id: None }, 0..16)?.0))?;
        let [start, end]: [u64; 2] = bytemuck::pod_read_unaligned(&bytes);
        let nanoseconds = end.saturating_sub(start) as f64 * f64::from(self.driver.queue.get_timestamp_period());
        Ok(Duration::from_nanos(nanoseconds as u64))
    }
}
