//! Work that other threads do a little ahead of its reader.

use std::sync::{Arc, Mutex, mpsc};

use anyhow::{Result, anyhow};

/// What `work` makes of each item, in order. About one result for each thread is under way or waiting at any time.
///
/// Nobody waits for the threads to end, since one may be waiting for standard input.
pub fn map<T: Send, R: Send + 'static>(
    items: impl Iterator<Item = Result<T>> + Send + 'static,
    threads: usize,
    work: impl Fn(T) -> Result<R> + Send + Sync + 'static,
) -> impl Iterator<Item = Result<R>> {
    let (queue, promises) = mpsc::sync_channel(threads);
    let shared = Arc::new((Mutex::new((items.fuse(), queue)), work));
    for shared in std::iter::repeat_n(shared, threads) {
        std::thread::spawn(move || {
            let (source, work) = &*shared;
            // The promise is queued first, so a panic in reading the item breaks it, and cannot pass for the end.
            let next = || {
                let (items, queue) = &mut *source.lock().ok()?;
                let (answer, promise) = mpsc::channel();
                queue.send(promise).ok()?;
                Some((items.next(), answer))
            };
            while let Some((item, answer)) = next() {
                let _ = answer.send(item.map(|item| item.and_then(work)));
            }
        });
    }
    let broken = |_| Some(Err(anyhow!("a thread failed while it read the data")));
    promises.into_iter().map_while(move |promise| promise.recv().unwrap_or_else(broken)).fuse()
}
