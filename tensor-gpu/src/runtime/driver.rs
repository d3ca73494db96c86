//! The wgpu device, with its panics and callbacks turned into errors.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use tensor_core::{Error, Result};

/// Whether the driver had no memory for a buffer.
pub(super) type Refusal = Pin<Box<dyn Future<Output = bool> + Send>>;

pub(crate) struct Driver {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Why no result can be trusted any more.
    failure: Arc<OnceLock<String>>,
    #[cfg(not(target_arch = "wasm32"))]
    waiter: waiter::Waiter,
    /// Whether to pretend that there is no memory for each of the next buffers.
    #[cfg(test)]
    pub refusals: std::sync::Mutex<std::collections::VecDeque<bool>>,
}

impl Driver {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        Ok(Self {
            #[cfg(not(target_arch = "wasm32"))]
            waiter: waiter::Waiter::new(&device)?,
            failure: Arc::default(),
            #[cfg(test)]
            refusals: Default::default(),
            device,
            queue,
        })
    }

    /// Installs the device's handlers, which only its owner may do.
    pub fn take_over_errors(&self) {
        let failure = self.failure.clone();
        self.device.set_device_lost_callback(move |reason, message| {
            failure.get_or_init(|| format!("the device was lost ({reason:?}) {message}").trim_end().into());
        });
        let failure = self.failure.clone();
        self.device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            failure.get_or_init(|| error.to_string());
        }));
    }

    /// Gives an error if the device has failed.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(Error::Device(format!("the GPU has failed: {cause}"))))
    }

    /// Marks the device as failed, since work that later results may rest on is lost.
    pub fn fail(&self, cause: impl ToString) -> Error {
        Error::Device(format!("the GPU has failed: {}", self.failure.get_or_init(|| cause.to_string())))
    }

    /// Makes wgpu calls and gives their first error. A browser tells only later, through the device's handler.
    pub fn attempt<T>(&self, calls: impl FnOnce() -> T) -> Result<T, wgpu::Error> {
        #[cfg(target_arch = "wasm32")]
        return Ok(calls());
        #[cfg(not(target_arch = "wasm32"))]
        {
            use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
            let scopes = [Internal, Validation, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
            let result = calls();
            let errors = scopes.into_iter().rev().map(|scope| pollster::block_on(scope.pop()));
            errors.fold(None, Option::or).map_or(Ok(result), Err)
        }
    }

    /// A new buffer. One that the host can write to comes mapped.
    pub fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        self.check()?;
        #[cfg(test)]
        if self.is_refusing() {
            return Err(Error::OutOfMemory { bytes: size as usize });
        }
        self.attempt(|| self.create_buffer(size, usage)).map_err(|error| match error {
            wgpu::Error::OutOfMemory { .. } => Error::OutOfMemory { bytes: size as usize },
            other => Error::Device(format!("cannot make a GPU buffer of {size} bytes: {other}")),
        })
    }

    /// A new buffer, which is invalid if it turns out that there was no memory for it.
    pub fn request_buffer(&self, size: u64, usage: wgpu::BufferUsages) -> (wgpu::Buffer, Refusal) {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let (buffer, error) = (self.create_buffer(size, usage), scope.pop());
        #[cfg(test)]
        if self.is_refusing() {
            buffer.destroy();
            return (buffer, Box::pin(async { true }));
        }
        (buffer, Box::pin(async { error.await.is_some() }))
    }

    fn create_buffer(&self, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation })
    }

    #[cfg(test)]
    fn is_refusing(&self) -> bool {
        super::lock(&self.refusals).pop_front().unwrap_or(false)
    }

    /// Blocks until a submission, or else all of them, has run.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn wait(&self, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        waiter::wait(&self.device, submission).map_err(|cause| self.fail(cause))
    }

    /// Drives the callbacks of all that has been submitted. A browser does that by itself.
    pub async fn settle(&self) -> Result<()> {
        #[cfg(not(target_arch = "wasm32"))]
        self.waiter.settle().await.map_err(|cause| self.fail(cause))?;
        self.check()
    }
}

#[cfg(not(target_arch = "wasm32"))]
mod waiter {
    use std::sync::mpsc;
    use std::thread::JoinHandle;

    use futures_channel::oneshot;
    use tensor_core::Error;

    type Reply = oneshot::Sender<Result<(), String>>;

    /// A thread that blocks on the device, so that an async caller need not.
    pub struct Waiter(Option<(mpsc::Sender<Reply>, JoinHandle<()>)>);

    pub fn wait(device: &wgpu::Device, submission_index: Option<wgpu::SubmissionIndex>) -> Result<(), String> {
        // wgpu reports a device that is lost during the wait only by panicking.
        let poll = || device.poll(wgpu::PollType::Wait { submission_index, timeout: None });
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(poll)) {
            Ok(status) => status.map(drop).map_err(|cause| cause.to_string()),
            Err(_) => Err("the device was lost".into()),
        }
    }

    impl Waiter {
        pub fn new(device: &wgpu::Device) -> Result<Self, Error> {
            let ((requests, inbox), device) = (mpsc::channel::<Reply>(), device.clone());
            let serve = move || inbox.into_iter().for_each(|reply| drop(reply.send(wait(&device, None))));
            let thread = std::thread::Builder::new().name("tensor-gpu".into()).spawn(serve);
            Ok(Self(Some((
                requests,
                thread.map_err(|cause| Error::Device(format!("cannot start a thread: {cause}")))?,
            ))))
        }

        pub async fn settle(&self) -> Result<(), String> {
            let (reply, answer) = oneshot::channel();
            if let Some((requests, _)) = &self.0 {
                // If the thread is gone, the reply is dropped and the answer says so.
                let _ = requests.send(reply);
            }
            answer.await.map_err(|_| "the thread that waits for it has ended")?
        }
    }

    /// Joins the thread, so that it is not still in the driver when the process ends.
    impl Drop for Waiter {
        fn drop(&mut self) {
            if let Some((requests, thread)) = self.0.take() {
                drop(requests);
                if thread.thread().id() != std::thread::current().id() {
                    let _ = thread.join();
                }
            }
        }
    }
}
