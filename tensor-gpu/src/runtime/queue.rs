//! Recording dispatches and copies, and submitting them in batches.

use std::sync::Arc;

use futures_channel::oneshot;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tensor_core::Result;

use super::driver::Driver;
use super::pool::Block;
use super::{Context, Pipeline, Taint, lock};

/// A batch is submitted at this many commands, so that the GPU starts on a long run while the host records the rest.
const BATCH_COMMANDS: usize = 256;

/// The most bytes of parameters in one dispatch. A map of eight operands and twelve axes needs a quarter.
pub(crate) const MAX_PARAMETER_BYTES: usize = 2048;

/// The batches that may wait on the device before the host waits too, which bounds the memory that they hold.
#[cfg(not(target_arch = "wasm32"))]
const BATCHES_IN_FLIGHT: usize = 8;

/// Enough bind groups for several large models.
const MAX_BIND_GROUPS: usize = 8192;

/// A range of a buffer, as a shader sees it.
pub(crate) struct Binding {
    pub block: Block,
    pub offset: u64,
    pub size: u64,
}

pub(super) type Mapped = oneshot::Sender<Result<(), wgpu::BufferAsyncError>>;

enum Command {
    Dispatch {
        pipeline: Arc<Pipeline>,
        group: wgpu::BindGroup,
        parameters: u32,
        grid: [u32; 3],
    },
    /// A copy to a staging buffer, which is mapped once the batch is submitted.
    Fetch {
        source: Binding,
        staging: wgpu::Buffer,
        mapped: Mapped,
    },
}

/// A layout, and the buffer, offset and size of each binding.
type GroupKey = (usize, SmallVec<[[u64; 3]; 6]>);

pub(super) struct Queue {
    commands: Vec<Command>,
    /// The parameters of the batch's dispatches, which go to `uniforms` in one write.
    parameters: Vec<u8>,
    uniforms: wgpu::Buffer,
    groups: FxHashMap<GroupKey, wgpu::BindGroup>,
    /// The bytes uploaded since the last submission, which wgpu holds until the next.
    pub uploaded: usize,
    #[cfg(not(target_arch = "wasm32"))]
    in_flight: std::collections::VecDeque<wgpu::SubmissionIndex>,
}

impl Queue {
    pub fn new(driver: &Driver) -> Result<Self> {
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        Ok(Self {
            commands: Vec::new(),
            parameters: Vec::new(),
            uniforms: driver.buffer(((BATCH_COMMANDS + 1) * MAX_PARAMETER_BYTES) as u64, usage)?,
            groups: FxHashMap::default(),
            uploaded: 0,
            #[cfg(not(target_arch = "wasm32"))]
            in_flight: Default::default(),
        })
    }

    /// A bind group keeps its buffers alive.
    pub fn forget_bind_groups(&mut self) {
        self.groups.clear();
    }

    #[cfg(not(target_arch = "wasm32"))]
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    fn bind_group(&mut self, driver: &Driver, pipeline: &Pipeline, bindings: &[Binding]) -> Result<wgpu::BindGroup> {
        let ranges = bindings.iter().map(|binding| Some([binding.block.id?, binding.offset, binding.size]));
        let key = ranges.collect::<Option<_>>().map(|ranges| (pipeline.layout.id, ranges));
        if let Some(group) = key.as_ref().and_then(|key| self.groups.get(key)) {
            return Ok(group.clone());
        }
        let storage = bindings.iter().map(|binding| (&binding.block.buffer, binding.offset, binding.size));
        let all = [(&self.uniforms, 0, MAX_PARAMETER_BYTES as u64)].into_iter().chain(storage);
        let entry = |(binding, (buffer, offset, size))| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer,
                offset,
                size: wgpu::BufferSize::new(size),
            }),
        };
        let entries: Vec<_> = (0..).zip(all).map(entry).collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout.group, entries: &entries };
        let group = driver.attempt(|| driver.device.create_bind_group(&descriptor));
        let group =
            group.map_err(|cause| tensor_core::Error::Device(format!("cannot bind a kernel's operands: {cause}")))?;
        if self.groups.len() >= MAX_BIND_GROUPS {
            self.groups.clear();
        }
        self.groups.extend(key.map(|key| (key, group.clone())));
        Ok(group)
    }
}

impl Context {
    /// Records a dispatch. One that checks indices has its ticket put at the parameter `ticket`, and gives its taint.
    pub fn dispatch(
        &self,
        pipeline: Arc<Pipeline>,
        bindings: &[Binding],
        parameters: &mut [u32],
        ticket: Option<usize>,
        grid: [u32; 3],
    ) -> Result<Taint> {
        self.driver.check()?;
        let mut queue = lock(&self.queue);
        let group = queue.bind_group(&self.driver, &pipeline, bindings)?;
        let mut taint = Taint::default();
        if let Some(at) = ticket {
            taint = self.faults.issue();
            parameters[at..at + 2].copy_from_slice(&[taint.first as u32, taint.threads]);
        }
        let start =
            queue.parameters.len().next_multiple_of(self.abilities.limits.min_uniform_buffer_offset_alignment as usize);
        queue.parameters.resize(start, 0);
        queue.parameters.extend_from_slice(bytemuck::cast_slice(parameters));
        queue.commands.push(Command::Dispatch { pipeline, group, parameters: start as u32, grid });
        self.stats().dispatches += 1;
        if queue.commands.len() >= BATCH_COMMANDS {
            self.submit(&mut queue, None)?;
        }
        Ok(taint)
    }

    /// Records a copy for the host to read, and gives the last ticket that comes before it.
    pub(super) fn fetch(&self, source: Binding, staging: wgpu::Buffer, mapped: Mapped) -> u64 {
        let mut queue = lock(&self.queue);
        queue.commands.push(Command::Fetch { source, staging, mapped });
        self.faults.issued()
    }

    /// Submits what has been recorded.
    pub fn flush(&self) -> Result<()> {
        self.submit(&mut lock(&self.queue), None)
    }

    /// As [`Context::flush`]. `stamps` gets the times before and after the first run of dispatches.
    pub(super) fn submit(&self, queue: &mut Queue, stamps: Option<&wgpu::QuerySet>) -> Result<()> {
        if queue.commands.is_empty() && queue.uploaded == 0 {
            return self.driver.check();
        }
        let commands = std::mem::take(&mut queue.commands);
        let submitted = self.driver.attempt(|| {
            if !queue.parameters.is_empty() {
                self.driver.queue.write_buffer(&queue.uniforms, 0, &queue.parameters);
            }
            let submission = self.driver.queue.submit([encode(&self.driver.device, &commands, stamps)]);
            for command in commands {
                if let Command::Fetch { source, staging, mapped } = command {
                    staging.map_async(wgpu::MapMode::Read, ..source.size, move |result| drop(mapped.send(result)));
                }
            }
            submission
        });
        queue.parameters.clear();
        queue.uploaded = 0;
        if self.pool.end_batch() {
            queue.forget_bind_groups();
        }
        self.stats().submissions += 1;
        let _submission = submitted.map_err(|cause| self.driver.fail(cause))?;
        #[cfg(not(target_arch = "wasm32"))]
        {
            queue.in_flight.push_back(_submission.ok_or_else(|| self.driver.fail("it refused a submission"))?);
            if queue.in_flight.len() > BATCHES_IN_FLIGHT {
                self.driver.wait(queue.in_flight.pop_front())?;
            }
        }
        self.driver.check()
    }
}

fn encode(device: &wgpu::Device, commands: &[Command], mut stamps: Option<&wgpu::QuerySet>) -> wgpu::CommandBuffer {
    let mut encoder = device.create_command_encoder(&Default::default());
    for run in commands.chunk_by(|a, b| matches!((a, b), (Command::Dispatch { .. }, Command::Dispatch { .. }))) {
        if let [Command::Fetch { source, staging, .. }] = run {
            encoder.copy_buffer_to_buffer(&source.block.buffer, source.offset, staging, 0, source.size);
            continue;
        }
        let timestamp_writes = stamps.take().map(|query_set| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        });
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        for command in run {
            if let Command::Dispatch { pipeline, group, parameters, grid: [x, y, z] } = command {
                pass.set_pipeline(&pipeline.compiled);
                pass.set_bind_group(0, group, &[*parameters]);
                pass.dispatch_workgroups(*x, *y, *z);
            }
        }
    }
    encoder.finish()
}
