//! Copies between the host and the device.

use std::ops::Range;
use std::sync::Arc;

use futures_channel::oneshot;
use tensor_core::{DType, Error, Result};

use super::batch::Command;
use super::{Binding, Block, Context, Slab, Taint, View, lock};

/// Uploads of up to this size also stay on the host: the `i64` attention mask of 8,192 tokens.
const MIRRORED: usize = 64 << 10;

/// The bytes that one batch uploads at most, since there is a copy of them until it has run.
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
    staging: Block,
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
        self.upload(state.block.insert(block), bytes)
    }

    pub(super) fn upload(&self, block: &Block, bytes: &[u8]) -> Result<()> {
        self.stats().bytes_uploaded += bytes.len() as u64;
        for (offset, part) in (0..).step_by(UPLOAD_BATCH).zip(bytes.chunks(UPLOAD_BATCH)) {
            let (words, rest) = part.split_at(part.len() / 4 * 4);
            let mut last = [0; 4];
            last[..rest.len()].copy_from_slice(rest);
            let pieces = [(offset, words), (offset + words.len() as u64, &last[..rest.len().next_multiple_of(4)])];
            for (at, piece) in pieces.into_iter().filter(|(_, piece)| !piece.is_empty()) {
                self.upload_words(block, at, piece)?;
            }
        }
        Ok(())
    }

    fn upload_words(&self, block: &Block, offset: u64, bytes: &[u8]) -> Result<()> {
        // Natively, wgpu loses the device if it has no memory for a staging buffer of its own, but not for one of ours.
        let is_staged = cfg!(not(target_arch = "wasm32")) && !self.abilities.refuses_late && bytes.len() > MIRRORED;
        let staged = is_staged.then(|| self.staged(bytes)).transpose()?;
        let mut queue = lock(&self.queue);
        if let Some(source) = staged {
            self.seal(&mut queue)?;
            queue.open.commands.push(Command::Copy { source, target: block.clone(), offset });
        } else if queue.can_hold(bytes.len()) {
            queue.open.writes.push((block.clone(), offset, bytes.to_vec()));
        } else {
            if !queue.doubts.are_settled() {
                self.submit_now(&mut queue, None)?;
            }
            let written = self.driver.attempt(|| self.driver.queue.write_buffer(&block.buffer(), offset, bytes));
            written.map_err(|cause| self.driver.fail(cause))?;
        }
        queue.open.uploaded += bytes.len();
        if queue.open.uploaded >= UPLOAD_BATCH { self.submit(&mut queue) } else { Ok(()) }
    }

    /// A buffer that holds `bytes`, for the device to copy from.
    fn staged(&self, bytes: &[u8]) -> Result<Binding> {
        let block = self.new_block(bytes.len() as u64, wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC)?;
        let buffer = block.buffer();
        buffer.get_mapped_range_mut(..).map_err(|cause| self.driver.fail(cause))?.copy_from_slice(bytes);
        self.driver.attempt(|| buffer.unmap()).map_err(|cause| self.driver.fail(cause))?;
        Ok(Binding::whole(block))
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
        if !block.buffer().usage().contains(wgpu::BufferUsages::COPY_SRC) {
            let words = View::dense(slab.clone(), DType::U32, &[range.end.div_ceil(4)], None);
            return self.start_read(&crate::kernels::map::dense_copy(self, &words, DType::U32, None)?.slab, range);
        }
        self.stats().bytes_downloaded += range.len() as u64;
        let (data, _) = self.start_fetch(block, range)?;
        let taint = self.faults.settled(slab.taint());
        let table = &self.faults.table;
        let faults = (!taint.is_clean()).then(|| self.start_fetch(table.clone(), 0..table.size as usize));
        Ok(Read::Started(data, faults.transpose()?.map(|(fetch, known)| (fetch, known, taint))))
    }

    pub(super) fn start_fetch(&self, block: Block, range: Range<usize>) -> Result<(Fetch, u64)> {
        let start = range.start / 4 * 4;
        let size = (range.end.next_multiple_of(4) - start) as u64;
        let class = size.next_power_of_two().clamp(4096, self.abilities.limits.max_buffer_size / 4 * 4);
        let reused = {
            let mut idle = lock(&self.staging);
            idle.iter().position(|block| block.size == class).map(|index| idle.remove(index))
        };
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let staging = reused.map_or_else(|| self.new_block(class, usage), Ok)?;
        let (sender, mapped) = oneshot::channel();
        let known = self.fetch(Binding { block, offset: start as u64, size }, staging.clone(), sender)?;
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
                self.flush_when_sure().await?;
                self.stats().read_backs += 1;
                self.driver.settle().await?;
                mapped.await
            }
        };
        self.driver.check()?;
        if !matches!(outcome, Ok(Ok(()))) {
            return Err(self.driver.fail("a result could not be read, as when the device is lost"));
        }
        let buffer = staging.buffer();
        let view = buffer.get_mapped_range(..range.end.next_multiple_of(4) as u64);
        let bytes = view.map_err(|cause| self.driver.fail(cause))?[range].to_vec();
        self.driver.attempt(|| buffer.unmap()).map_err(|cause| self.driver.fail(cause))?;
        let mut idle = lock(&self.staging);
        idle.push(staging);
        while idle.iter().map(|block| block.size).sum::<u64>() > IDLE_STAGING {
            idle.remove(0);
        }
        Ok(bytes)
    }
}
