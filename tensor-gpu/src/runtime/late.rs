//! Running out of memory where the driver says so only later, as a browser does.
//!
//! There a new buffer is *in doubt* until the answer comes, and to use one that was refused would void the whole
//! submission. So batches are held back meanwhile. The next read awaits the answers, frees memory and asks again for
//! what was refused, and then submits them.

use std::sync::{Arc, Weak};

use futures_channel::oneshot;
use tensor_core::Result;

use super::driver::Refusal;
use super::pool::Allocation;
use super::queue::Queue;
use super::{Block, Context, lock};

/// Past this many batches or bytes of uploads, holding them costs more than it guards, and they take their chance.
const MAX_HELD_BATCHES: usize = 16;
const MAX_HELD_BYTES: usize = 16 << 20;

struct Doubt {
    block: Weak<Allocation>,
    refusal: Refusal,
    /// [`Doubts::uses`] when the buffer was asked for.
    uses: u64,
}

#[derive(Default)]
pub(super) struct Doubts {
    unasked: Vec<Doubt>,
    /// The reads that are awaiting some.
    readers: usize,
    /// How often work has gone to the driver.
    uses: u64,
}

impl Doubts {
    pub fn are_settled(&self) -> bool {
        self.unasked.is_empty() && self.readers == 0
    }

    /// Notes that the buffers in doubt may have been used, and so can no longer be replaced.
    pub fn note_use(&mut self) {
        self.uses += 1;
    }
}

impl Queue {
    /// Whether work should be held back, with `bytes` more to upload.
    pub fn can_hold(&self, bytes: usize) -> bool {
        let uploaded: usize = self.held.iter().chain([&self.open]).map(|batch| batch.uploaded).sum();
        !self.doubts.are_settled() && self.held.len() < MAX_HELD_BATCHES && uploaded + bytes <= MAX_HELD_BYTES
    }
}

/// Holds work back while it lives, and submits it even if the read is abandoned.
struct Reader<'a>(&'a Context);

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.0.queue);
        queue.doubts.readers -= 1;
        // The device keeps any failure, and the read asks it.
        let _ = self.0.submit(&mut queue);
    }
}

impl Context {
    /// A new buffer, which may yet be refused.
    pub(super) fn doubted_block(&self, size: u64, usage: wgpu::BufferUsages) -> Block {
        let (buffer, refusal) = self.driver.request_buffer(size, usage);
        let (block, doubts) = (Allocation::own(buffer), &mut lock(&self.queue).doubts);
        doubts.unasked.push(Doubt { block: Arc::downgrade(&block), refusal, uses: doubts.uses });
        block
    }

    /// Submits all that has been recorded, once every buffer in doubt exists.
    pub(super) async fn flush_when_sure(&self) -> Result<()> {
        {
            let mut queue = lock(&self.queue);
            if queue.doubts.are_settled() {
                return self.submit(&mut queue);
            }
            queue.doubts.readers += 1;
        }
        let reader = Reader(self);
        let next = || lock(&self.queue).doubts.unasked.pop();
        while let Some(Doubt { block, refusal, uses }) = next() {
            if let (true, Some(block)) = (refusal.await, block.upgrade()) {
                self.ask_again(&block, uses).await?;
            }
        }
        drop(reader);
        self.driver.check()
    }

    async fn ask_again(&self, block: &Block, uses: u64) -> Result<()> {
        let was_used = || lock(&self.queue).doubts.uses != uses;
        let fail = || Err(self.driver.fail(format!("it ran out of memory for a buffer of {} bytes", block.size)));
        if was_used() {
            return fail();
        }
        self.trim();
        // Memory comes free only when the work that used it has run.
        let (sender, done) = oneshot::channel();
        self.driver.queue.on_submitted_work_done(move || sender.send(()).unwrap_or_default());
        self.driver.settle().await?;
        let _ = done.await;
        let (buffer, refusal) = self.driver.request_buffer(block.size, block.buffer().usage());
        if refusal.await || was_used() {
            return fail();
        }
        block.replace(buffer);
        Ok(())
    }
}
