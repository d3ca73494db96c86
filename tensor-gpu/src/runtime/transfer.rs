//! Copies between the host and the device.

use std::ops::Range;
use std::sync::Arc;

use futures_channel::oneshot;
use tensor_core::{DType, Error, Result};

use super::pool::Block;
use super::{Binding, Context, Slab, Taint, View, lock};

/// Uploads of up to this size also stay on the host: the `i64` attention mask of 8,192 tokens.
const MIRRORED: usize = 64 << 10;

/// The bytes that one batch uploads at most, since wgpu keeps a copy of them until it has run.
const UPLOAD_BATCH: usize = 64 << 20;

/// The bytes of idle staging buffers kept at most.
const IDLE_STAGING: u64 = 256 << 20;

/// A read that has been recorded.
pub(crate) enum Read {
    Done(Vec<u8>),
    /// The bytes, and the fault table with its last ticket if they depend on checks.
    Started(Fetch, Option<(Fetch, u64, Taint)>),
}

pub(crate) struct Fetch {
    staging: wgpu::Buffer,
    /// The wanted bytes of the staging buffer.
    range: Range<usize>,
    mapped: oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Context {
    /// Copies `bytes` to the start of `slab`.
    pub fn write(&self, slab: &Slab, bytes: &[u8]) -> Result<()> {
        if bytes.len() > slab.bytes {
            return Err(Error::Device(format!("cannot write {} bytes to a GPU buffer of {}", bytes.len(), slab.bytes)));
        }
        let mut state = lock(&slab.state);
        state.mirror = (bytes.len() == slab.bytes && bytes.len() <= MIRRORED).then(|| Arc::from(bytes));
        let block = match &state.block {
            None if state.mirror.is_some() => return Ok(()),
            None => self.block(slab.bytes, true)?,
            Some(block) => self.flush().map(|()| block.clone())?,
        };
        self.upload(&state.block.insert(block).buffer, bytes)
    }

    pub(super) fn upload(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        self.stats().bytes_uploaded += bytes.len() as u64;
        for (offset, part) in (0..).step_by(UPLOAD_BATCH).zip(bytes.chunks(UPLOAD_BATCH)) {
            let (words, rest) = part.split_at(part.len() / 4 * 4);
            let mut last = [0; 4];
            last[..rest.len()].copy_from_slice(rest);
            let pieces = [(offset, words), (offset + words.len() as u64, &last[..rest.len().next_multiple_of(4)])];
            for (at, piece) in pieces.into_iter().filter(|(_, piece)| !piece.is_empty()) {
                self.driver.attempt(|| self.driver.queue.write_buffer(buffer, at, piece)).map_err(
                    |error| match error {
                        wgpu::Error::OutOfMemory { .. } => Error::OutOfMemory { bytes: bytes.len() },
                        other => self.driver.fail(other),
                    },
                )?;
            }
            let mut queue = lock(&self.queue);
            queue.uploaded += part.len();
            if queue.uploaded >= UPLOAD_BATCH {
                self.submit(&mut queue, None)?;
            }
        }
        Ok(())
    }

    /// Records the copy that [`Context::finish_read`] waits for. Reads that start together share one submission.
    pub fn start_read(&self, slab: &Arc<Slab>, range: Range<usize>) -> Result<Read> {
        if range.start > range.end || range.end > slab.bytes {
            return Err(Error::Device(format!("cannot read bytes {range:?} of a GPU buffer of {}", slab.bytes)));
        }
        if let Some(mirror) = slab.mirror().or_else(|| range.is_empty().then(|| Arc::from([]))) {
            return Ok(Read::Done(mirror.get(range).unwrap_or_default().to_vec()));
        }
        let block = self.resident(slab)?;
        if !block.buffer.usage().contains(wgpu::BufferUsages::COPY_SRC) {
            let words = View::dense(slab.clone(), DType::U32, &[range.end.div_ceil(4)], None);
            return self.start_read(&crate::kernels::map::dense_copy(self, &words, DType::U32, None)?.slab, range);
        }
        self.stats().bytes_downloaded += range.len() as u64;
        let (data, _) = self.start_fetch(block, range)?;
        let taint = self.faults.settled(slab.taint());
        let table = &self.faults.table;
        let faults = (!taint.is_clean()).then(|| self.start_fetch(table.clone(), 0..table.buffer.size() as usize));
        Ok(Read::Started(data, faults.transpose()?.map(|(fetch, known)| (fetch, known, taint))))
    }

    pub(super) fn start_fetch(&self, block: Block, range: Range<usize>) -> Result<(Fetch, u64)> {
        let start = range.start / 4 * 4;
        let size = (range.end.next_multiple_of(4) - start) as u64;
        let class = size.next_power_of_two().clamp(4096, self.abilities.limits.max_buffer_size / 4 * 4);
        let reused = {
            let mut idle = lock(&self.staging);
            idle.iter().position(|buffer| buffer.size() == class).map(|index| idle.remove(index))
        };
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let staging = reused.map_or_else(|| self.driver.buffer(class, usage), Ok)?;
        let (sender, mapped) = oneshot::channel();
        let known = self.fetch(Binding { block, offset: start as u64, size }, staging.clone(), sender);
        Ok((Fetch { staging, range: range.start - start..range.end - start, mapped }, known))
    }

    pub async fn finish_read(&self, read: Read) -> Result<Vec<u8>> {
        match read {
            Read::Done(bytes) => Ok(bytes),
            Read::Started(data, faults) => {
                let bytes = self.finish_fetch(data).await?;
                if let Some((table, known, taint)) = faults {
                    self.faults.judge(&self.finish_fetch(table).await?, known, taint)?;
                }
                Ok(bytes)
            }
        }
    }

    pub(super) async fn finish_fetch(&self, Fetch { staging, range, mut mapped }: Fetch) -> Result<Vec<u8>> {
        let outcome = match mapped.try_recv() {
            Ok(Some(outcome)) => Ok(outcome),
            _ => {
                self.flush()?;
                self.stats().read_backs += 1;
                self.driver.settle().await?;
                mapped.await
            }
        };
        self.driver.check()?;
        if !matches!(outcome, Ok(Ok(()))) {
            return Err(self.driver.fail("a result could not be read, as when the device is lost"));
        }
        let view = staging.get_mapped_range(..range.end.next_multiple_of(4) as u64);
        let bytes = view.map_err(|cause| self.driver.fail(cause))?[range].to_vec();
        self.driver.attempt(|| staging.unmap()).map_err(|cause| self.driver.fail(cause))?;
        let mut idle = lock(&self.staging);
        idle.push(staging);
        while idle.iter().map(wgpu::Buffer::size).sum::<u64>() > IDLE_STAGING {
            idle.remove(0);
        }
        Ok(bytes)
    }
}
