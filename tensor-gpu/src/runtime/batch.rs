//! The commands of one submission, and turning them into wgpu's.

use std::sync::Arc;

use futures_channel::oneshot;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tensor_core::{Error, Result};

use super::driver::Driver;
use super::{Block, Pipeline};

/// The most bytes of parameters in one dispatch. A map of eight operands and twelve axes needs a quarter.
pub(crate) const MAX_PARAMETER_BYTES: usize = 2048;

/// Enough bind groups for several large models.
const MAX_BIND_GROUPS: usize = 8192;

/// A range of a buffer, as a shader sees it.
#[derive(Clone)]
pub(crate) struct Binding {
    pub block: Block,
    pub offset: u64,
    pub size: u64,
}

impl Binding {
    pub fn whole(block: Block) -> Self {
        Self { size: block.size / 4 * 4, block, offset: 0 }
    }
}

pub(super) type Mapped = oneshot::Sender<Result<(), wgpu::BufferAsyncError>>;

pub(super) enum Command {
    Dispatch {
        pipeline: Arc<Pipeline>,
        bindings: SmallVec<[Binding; 8]>,
        /// `None` until the buffers are known to exist.
        group: Option<wgpu::BindGroup>,
        parameters: u32,
        grid: [u32; 3],
    },
    Copy {
        source: Binding,
        target: Block,
        offset: u64,
    },
}

#[derive(Default)]
pub(super) struct Batch {
    /// Uploads that run ahead of the commands, and that wgpu has not been given yet. Each has its offset.
    pub writes: Vec<(Block, u64, Vec<u8>)>,
    pub commands: Vec<Command>,
    /// Staging buffers to map afterwards, each with the bytes that are wanted.
    pub fetches: Vec<(Block, u64, Mapped)>,
    /// The parameters of the dispatches, which go to the device in one write.
    pub parameters: Vec<u8>,
    /// The bytes of all its uploads, of which there is a copy until it has run.
    pub uploaded: usize,
    pub work: u64,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty() && self.uploaded == 0
    }

    /// Any failure spoils the device, since later results may rest on this work.
    pub fn submit(
        mut self,
        driver: &Driver,
        groups: &mut BindGroups,
        stamps: Option<&wgpu::QuerySet>,
    ) -> Result<Option<wgpu::SubmissionIndex>> {
        for command in &mut self.commands {
            if let Command::Dispatch { pipeline, bindings, group: group @ None, .. } = command {
                *group = Some(groups.get(driver, pipeline, bindings).map_err(|cause| driver.fail(cause))?);
            }
        }
        let submitted = driver.attempt(|| {
            for (block, offset, bytes) in &self.writes {
                driver.queue.write_buffer(&block.buffer(), *offset, bytes);
            }
            if !self.parameters.is_empty() {
                driver.queue.write_buffer(&groups.uniforms, 0, &self.parameters);
            }
            let submission = driver.queue.submit([encode(&driver.device, &self.commands, stamps)]);
            for (staging, size, mapped) in self.fetches {
                staging.buffer().map_async(wgpu::MapMode::Read, ..size, move |result| drop(mapped.send(result)));
            }
            submission
        });
        submitted.map_err(|cause| driver.fail(cause))
    }
}

fn encode(device: &wgpu::Device, commands: &[Command], mut stamps: Option<&wgpu::QuerySet>) -> wgpu::CommandBuffer {
    let mut encoder = device.create_command_encoder(&Default::default());
    for run in commands.chunk_by(|a, b| matches!((a, b), (Command::Dispatch { .. }, Command::Dispatch { .. }))) {
        if let [Command::Copy { source, target, offset }] = run {
            encoder.copy_buffer_to_buffer(
                &source.block.buffer(),
                source.offset,
                &target.buffer(),
                *offset,
                source.size,
            );
            continue;
        }
        let timestamp_writes = stamps.take().map(|query_set| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        });
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        for command in run {
            if let Command::Dispatch { pipeline, group, parameters, grid: [x, y, z], .. } = command {
                pass.set_pipeline(&pipeline.compiled);
                pass.set_bind_group(0, group.as_ref(), &[*parameters]);
                pass.dispatch_workgroups(*x, *y, *z);
            }
        }
    }
    encoder.finish()
}

/// A layout, and the buffer, offset and size of each binding.
type GroupKey = (usize, SmallVec<[[u64; 3]; 6]>);

/// Bind groups, kept for reuse.
pub(super) struct BindGroups {
    /// Binding 0 of them all.
    uniforms: wgpu::Buffer,
    known: FxHashMap<GroupKey, wgpu::BindGroup>,
}

impl BindGroups {
    pub fn new(uniforms: wgpu::Buffer) -> Self {
        Self { uniforms, known: FxHashMap::default() }
    }

    /// A bind group keeps its buffers alive.
    pub fn clear(&mut self) {
        self.known.clear();
    }

    pub fn get(&mut self, driver: &Driver, pipeline: &Pipeline, bindings: &[Binding]) -> Result<wgpu::BindGroup> {
        let ranges = bindings.iter().map(|binding| Some([binding.block.id?, binding.offset, binding.size]));
        let key = ranges.collect::<Option<_>>().map(|ranges| (pipeline.layout.id, ranges));
        if let Some(group) = key.as_ref().and_then(|key| self.known.get(key)) {
            return Ok(group.clone());
        }
        let buffers: Vec<_> = bindings.iter().map(|binding| binding.block.buffer()).collect();
        let storage = buffers.iter().zip(bindings).map(|(buffer, binding)| (buffer, binding.offset, binding.size));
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
        let group = group.map_err(|cause| Error::Device(format!("cannot bind a kernel's operands: {cause}")))?;
        if self.known.len() >= MAX_BIND_GROUPS {
            self.known.clear();
        }
        self.known.extend(key.map(|key| (key, group.clone())));
        Ok(group)
    }
}
