//! Bounds on what a model or a file from a stranger may ask for.
//!
//! [`Limits`] hold on the calling thread for the length of one call, whatever that call does: load a model, run it,
//! read a file or apply eager ops. The functions of this module are for code that does such work itself, such as an
//! operator of your own.

pub(crate) mod functions;
mod ops;
pub(crate) mod scope;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) use ops::check_op;
pub(crate) use scope::{Charge, InForce, charge, recharge};
use scope::{Scope, bounds};

use crate::error::ensure;
use crate::{DType, Dim, Error, Result, TensorType, Value};

/// What one call may use. Past a limit it fails with [`Error::Limit`], [`Error::TimedOut`] or [`Error::Cancelled`].
///
/// Models and file readers keep to the defaults unless told otherwise. Eager ops are limited only within
/// [`Limits::enforce`].
///
/// ```
/// use tensor_core::{Error, Limits, prelude::*};
///
/// let limits = Limits::default().memory(1 << 20);
/// assert!(limits.enforce(|| Tensor::zeros(&[1000], DType::F32)).is_ok());
/// assert!(matches!(limits.enforce(|| Tensor::zeros(&[1000, 1000], DType::F32)), Err(Error::Limit(_))));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Limits {
    rank: Option<usize>,
    nesting: Option<usize>,
    expansion: Option<usize>,
    tensor_bytes: Option<u64>,
    step_work: Option<u64>,
    memory: Option<u64>,
    time: Option<Duration>,
    cancel: Option<Cancel>,
}

/// Says whether a call should stop.
#[derive(Clone)]
struct Cancel(Arc<dyn Fn() -> bool + Send + Sync + std::panic::RefUnwindSafe>);

impl std::fmt::Debug for Cancel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Cancel")
    }
}

impl Limits {
    /// The most axes of a tensor. The default is 64.
    pub fn rank(self, axes: usize) -> Self {
        Self { rank: Some(axes), ..self }
    }

    /// How deeply a model's subgraphs and function calls may nest. The default is 64, which fits a stack of 2 MiB.
    pub fn nesting(self, depth: usize) -> Self {
        Self { nesting: Some(depth), ..self }
    }

    /// The most nodes that a model's function calls may expand to. The default is 1,048,576.
    pub fn expansion(self, nodes: usize) -> Self {
        Self { expansion: Some(nodes), ..self }
    }

    /// The most bytes of one tensor. A view counts as if it were copied, and an empty axis as if it had one element.
    /// The default is 16 GiB.
    pub fn tensor_bytes(self, bytes: u64) -> Self {
        Self { tensor_bytes: Some(bytes), ..self }
    }

    /// The most multiply-adds of one product, convolution, pooling or attention. A kernel is never interrupted, so this
    /// bounds how late a call may notice its deadline. The default is 2<sup>50</sup>.
    pub fn step_work(self, operations: u64) -> Self {
        Self { step_work: Some(operations), ..self }
    }

    /// The most bytes that the tensors made by the call may hold at one time, on the host and on devices together.
    /// By default there is no budget.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// How long the call may take. By default it may take for ever. A browser has no clock for this.
    #[cfg(not(all(target_arch = "wasm32", target_os = "unknown")))]
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// A flag that any thread may set to stop the call.
    pub fn cancel_on(self, flag: Arc<AtomicBool>) -> Self {
        self.cancel_when(move || flag.load(Ordering::Relaxed))
    }

    /// As [`Limits::cancel_on`], with a question that the calling thread asks between steps.
    #[doc(hidden)]
    pub fn cancel_when(
        self,
        should_stop: impl Fn() -> bool + Send + Sync + std::panic::RefUnwindSafe + 'static,
    ) -> Self {
        Self { cancel: Some(Cancel(Arc::new(should_stop))), ..self }
    }

    /// Calls `work` under these limits, with a fresh budget and deadline.
    ///
    /// Calls nest. The inner one inherits what it does not set, and the outer budget, deadline and flag still hold.
    pub fn enforce<R>(&self, work: impl FnOnce() -> R) -> R {
        Scope::new(self).enter(work)
    }

    /// As [`Limits::enforce`], for a future. Other tasks on its thread are not affected.
    pub async fn enforce_async<R>(&self, work: impl Future<Output = R>) -> R {
        let (scope, mut work) = (Scope::new(self), std::pin::pin!(work));
        std::future::poll_fn(|context| scope.enter(|| work.as_mut().poll(context))).await
    }
}

/// Fails if the call is past its deadline or has been cancelled. It is cheap: call it within any long loop.
#[inline]
pub fn check() -> Result<()> {
    if bounds().is_watched { scope::poll() } else { Ok(()) }
}

/// Fails if a tensor of this type is past the limits. A size that is not known yet counts as 1.
pub fn check_tensor(ty: &TensorType) -> Result<()> {
    let (rank, most) = (ty.shape.len(), bounds().rank);
    ensure!(rank <= most, Limit, "a tensor of rank {rank} is over the limit of {most} axes");
    check_size(ty)
}

/// Fails unless there is room for `bytes` of working memory. Call it before making a buffer whose size the input chose.
pub fn check_room(bytes: u64) -> Result<()> {
    /// From this size it is worth asking the system, since a `Vec` or a kernel that it refuses would abort.
    const DOUBTFUL: u64 = 256 << 20;

    charge(bytes)?;
    let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
    let mut trial = Vec::<u8>::new();
    if bytes as u64 >= DOUBTFUL && std::hint::black_box(&mut trial).try_reserve_exact(bytes).is_err() {
        return Err(Error::OutOfMemory { bytes });
    }
    Ok(())
}

/// Checks what a custom op or a loop has made, if limits are in force.
pub(crate) fn check_value(value: &Value) -> Result<()> {
    match value {
        _ if !bounds().is_enforced => Ok(()),
        Value::Tensor(tensor) => check_tensor(&tensor.into()),
        Value::Sequence(items) => check_room(items.len() as u64 * size_of::<Value>() as u64),
        _ => Ok(()),
    }
}

/// Checks that a dense copy of a view could be made, if limits are in force.
#[inline]
pub(crate) fn check_copy(dtype: DType, shape: &[usize]) -> Result<()> {
    if bounds().is_enforced { check_room(bytes_of(&TensorType::new(dtype, shape))) } else { Ok(()) }
}

/// The product of the sizes, with 1 for each that is empty or unknown.
fn elements(shape: &[Dim]) -> u64 {
    shape.iter().fold(1, |count, size| count.saturating_mul(size.known().unwrap_or(1).max(1) as u64))
}

/// The bytes of a dense tensor, leaving out the text of strings.
pub(crate) fn bytes_of(ty: &TensorType) -> u64 {
    let size = if ty.dtype == DType::String { size_of::<String>() } else { ty.dtype.size() };
    elements(&ty.shape).saturating_mul(size as u64)
}

fn check_size(ty: &TensorType) -> Result<()> {
    let most = bounds().tensor_bytes;
    ensure!(bytes_of(ty) <= most, Limit, "the tensor {ty} is over the limit of {most} bytes for one tensor");
    Ok(())
}
