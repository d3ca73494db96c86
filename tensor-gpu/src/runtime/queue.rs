//! Recording dispatches and copies, and submitting them in batches.

use std::sync::Arc;

use smallvec::SmallVec;
use tensor_core::Result;

use super::batch::{Batch, BindGroups, Binding, Command, MAX_PARAMETER_BYTES, Mapped};
use super::driver::Driver;
use super::late::Doubts;
use super::{Block, Context, Pipeline, Taint, lock};
use crate::shader::{Bundle, Transfer};

/// A batch is submitted at this many commands, so that the GPU starts on a long run while the host records the rest.
const BATCH_COMMANDS: usize = 256;

/// The batches that may wait on the device before the host waits too, which bounds the memory that they hold.
#[cfg(not(target_arch = "wasm32"))]
const BATCHES_IN_FLIGHT: usize = 8;

/// One launch of a shader.
pub(crate) struct Dispatch {
    pub pipeline: Arc<Pipeline>,
    pub bindings: SmallVec<[Binding; 8]>,
    pub parameters: SmallVec<[u32; 64]>,
    /// Where among the parameters its ticket goes, if it checks indices.
    pub ticket: Option<usize>,
    pub grid: [u32; 3],
    /// What it counts against [`Abilities::budget`](crate::adapter::Abilities::budget).
    pub work: u64,
}

pub(super) struct Queue {
    /// The last map and the copies after it, which more copies may join. It belongs to the open batch.
    bundle: Option<Bundle>,
    pub open: Batch,
    /// Batches that wait until the `doubts` are settled.
    pub held: Vec<Batch>,
    pub doubts: Doubts,
    pub groups: BindGroups,
    #[cfg(not(target_arch = "wasm32"))]
    in_flight: std::collections::VecDeque<wgpu::SubmissionIndex>,
}

impl Queue {
    pub fn new(driver: &Driver) -> Result<Self> {
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        Ok(Self {
            bundle: None,
            open: Batch::default(),
            held: Vec::new(),
            doubts: Doubts::default(),
            groups: BindGroups::new(driver.buffer(((BATCH_COMMANDS + 1) * MAX_PARAMETER_BYTES) as u64, usage)?),
            #[cfg(not(target_arch = "wasm32"))]
            in_flight: Default::default(),
        })
    }
}

impl Context {
    /// Records a dispatch, and gives the taint of its check of indices.
    pub fn dispatch(&self, dispatch: Dispatch) -> Result<Taint> {
        self.driver.check()?;
        let mut queue = lock(&self.queue);
        self.seal(&mut queue)?;
        self.record(&mut queue, dispatch)
    }

    /// Records a map, and leaves room for the copies that follow to share its dispatch.
    pub fn open_bundle(&self, bundle: Bundle) -> Result<()> {
        self.driver.check()?;
        let mut queue = lock(&self.queue);
        self.seal(&mut queue)?;
        queue.bundle = Some(bundle);
        Ok(())
    }

    /// Records a copy, in the dispatch before it if it can go there.
    pub fn join_bundle(&self, transfer: Transfer) -> Result<()> {
        self.driver.check()?;
        let mut queue = lock(&self.queue);
        if !queue.bundle.as_ref().is_some_and(|bundle| bundle.admits(&transfer, &self.abilities)) {
            self.seal(&mut queue)?;
        }
        queue.bundle.get_or_insert_with(Bundle::empty).add(transfer);
        Ok(())
    }

    /// Turns the bundle into its dispatch. Its ops have returned by now, so a failure spoils the device.
    pub(super) fn seal(&self, queue: &mut Queue) -> Result<()> {
        let Some(bundle) = queue.bundle.take() else { return Ok(()) };
        let recorded = bundle.into_dispatch(self).and_then(|dispatch| self.record(queue, dispatch));
        recorded.map(drop).map_err(|cause| self.driver.fail(cause))
    }

    fn record(&self, queue: &mut Queue, dispatch: Dispatch) -> Result<Taint> {
        let Dispatch { pipeline, bindings, mut parameters, ticket, grid, work } = dispatch;
        // A buffer in doubt may yet be replaced.
        let group = queue.doubts.are_settled().then(|| queue.groups.get(&self.driver, &pipeline, &bindings));
        let (group, mut taint) = (group.transpose()?, Taint::default());
        if let Some(at) = ticket {
            taint = self.faults.issue();
            parameters[at..at + 2].copy_from_slice(&[taint.first as u32, taint.threads]);
        }
        let (batch, alignment) = (&mut queue.open, self.abilities.limits.min_uniform_buffer_offset_alignment);
        let start = batch.parameters.len().next_multiple_of(alignment as usize);
        batch.parameters.resize(start, 0);
        batch.parameters.extend_from_slice(bytemuck::cast_slice(&parameters));
        batch.commands.push(Command::Dispatch { pipeline, bindings, group, parameters: start as u32, grid });
        batch.work = batch.work.saturating_add(work);
        let mut stats = self.stats();
        stats.dispatches += 1;
        stats.workgroups += grid.map(u64::from).iter().product::<u64>();
        drop(stats);
        if batch.commands.len() >= BATCH_COMMANDS || batch.work >= self.abilities.budget {
            self.submit(queue)?;
        }
        Ok(taint)
    }

    /// Records a copy for the host to read, and gives the last ticket that comes before it.
    pub(super) fn fetch(&self, source: Binding, staging: Block, mapped: Mapped) -> Result<u64> {
        let mut queue = lock(&self.queue);
        self.seal(&mut queue)?;
        queue.open.fetches.push((staging.clone(), source.size, mapped));
        queue.open.commands.push(Command::Copy { source, target: staging, offset: 0 });
        Ok(self.faults.issued())
    }

    /// Submits what has been recorded, as soon as its buffers are known to exist.
    pub fn flush(&self) -> Result<()> {
        self.submit(&mut lock(&self.queue))
    }

    /// Submits what has been recorded, at once.
    pub fn flush_now(&self) -> Result<()> {
        self.submit_now(&mut lock(&self.queue), None)
    }

    pub(super) fn submit(&self, queue: &mut Queue) -> Result<()> {
        let is_sound = self.close(queue).and_then(|()| self.driver.check()).is_ok();
        // On a device that has failed, this drops the held batches, and so wakes those who wait for them.
        if is_sound && queue.can_hold(0) { Ok(()) } else { self.submit_now(queue, None) }
    }

    /// Ends the open batch.
    fn close(&self, queue: &mut Queue) -> Result<()> {
        self.seal(queue)?;
        if !queue.open.is_empty() {
            queue.held.push(std::mem::take(&mut queue.open));
            if self.pool.end_batch() {
                queue.groups.clear();
            }
        }
        Ok(())
    }

    /// As [`Context::flush_now`]. `stamps` gets the times before and after the first run of dispatches.
    pub(super) fn submit_now(&self, queue: &mut Queue, mut stamps: Option<&wgpu::QuerySet>) -> Result<()> {
        self.close(queue)?;
        queue.doubts.note_use();
        for batch in std::mem::take(&mut queue.held) {
            self.driver.check()?;
            self.stats().submissions += 1;
            let _submission = batch.submit(&self.driver, &mut queue.groups, stamps.take())?;
            #[cfg(not(target_arch = "wasm32"))]
            {
                queue.in_flight.push_back(_submission.ok_or_else(|| self.driver.fail("it refused a submission"))?);
                if queue.in_flight.len() > BATCHES_IN_FLIGHT {
                    self.driver.wait(queue.in_flight.pop_front())?;
                }
            }
        }
        self.driver.check()
    }
}
