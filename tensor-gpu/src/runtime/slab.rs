//! The memory behind one tensor.

use std::sync::{Arc, Mutex};

use tensor_core::backend::Buffer;
use tensor_core::{Error, Result};

use super::pool::{Allocation, Block, Pool};
use super::{Context, Taint, lock};

/// A run of bytes that gets a device buffer when a kernel first needs one. Small uploads also stay on the host, so
/// sizes, scalars and indices can be used there without a read-back.
pub(crate) struct Slab {
    pub bytes: usize,
    /// Where the block goes back to; `None` for a user's buffer.
    pool: Option<Arc<Pool>>,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub block: Option<Block>,
    /// The contents, until a kernel writes to them. If there is a block, it holds the same.
    pub mirror: Option<Arc<[u8]>>,
    pub taint: Taint,
}

impl Slab {
    pub fn of(buffer: &Buffer) -> Result<&Arc<Self>> {
        buffer.handle().ok_or_else(|| Error::Device("a buffer is not memory of the GPU".into()))
    }

    /// A user's buffer.
    pub fn adopt(buffer: &wgpu::Buffer) -> Result<Self> {
        if !buffer.usage().contains(wgpu::BufferUsages::STORAGE) || buffer.size() < 4 {
            let (usage, size) = (buffer.usage(), buffer.size());
            let cause =
                format!("a shared buffer needs STORAGE usage and 4 bytes or more, but has {usage:?} and {size}");
            return Err(Error::Argument(cause));
        }
        let state = State { block: Some(Allocation::new(buffer.clone(), None)), ..State::default() };
        // Shaders address whole words.
        Ok(Self {
            bytes: usize::try_from(buffer.size()).unwrap_or(usize::MAX) / 4 * 4,
            pool: None,
            state: Mutex::new(state),
        })
    }

    pub fn is_over(&self, buffer: &wgpu::Buffer) -> bool {
        lock(&self.state).block.as_ref().is_some_and(|block| block.buffer() == *buffer)
    }

    /// The contents, if the host has them.
    pub fn mirror(&self) -> Option<Arc<[u8]>> {
        lock(&self.state).mirror.clone()
    }

    pub fn taint(&self) -> Taint {
        lock(&self.state).taint
    }

    /// Notes that a kernel writes to it, from operands with this taint.
    pub fn note_write(&self, taint: Taint) {
        let mut state = lock(&self.state);
        (state.mirror, state.taint) = (None, taint);
    }

    /// Notes that the contents no longer matter.
    pub fn discard(&self) {
        self.note_write(Taint::default());
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        if let (Some(pool), Some(block)) = (&self.pool, lock(&self.state).block.take()) {
            pool.release(block);
        }
    }
}

impl Context {
    /// Memory for `bytes`, with arbitrary contents.
    pub fn slab(&self, bytes: usize) -> Result<Arc<Slab>> {
        let most = self.abilities.limits.max_buffer_size / 4 * 4;
        if bytes as u64 > most {
            return Err(Error::OutOfMemory { bytes }.at(format!("the GPU's largest buffer is {most} bytes")));
        }
        Ok(Arc::new(Slab { bytes, pool: Some(self.pool.clone()), state: Mutex::default() }))
    }

    /// The device buffer that holds `slab`.
    pub fn resident(&self, slab: &Slab) -> Result<Block> {
        let mut state = lock(&slab.state);
        if let Some(block) = &state.block {
            return Ok(block.clone());
        }
        let block = self.block(slab.bytes, state.mirror.is_some())?;
        state.block = Some(block.clone());
        state.mirror.as_ref().map(|bytes| self.upload(&block, bytes)).transpose()?;
        Ok(block)
    }
}
