//! Calls into the library, with the GIL released.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tensor_core::{Limits, Result};

use crate::errors::Raise;

/// Looking for a signal takes the GIL, for which a busy thread makes a call wait 5 ms. At this pace that costs it
/// under 3%, and Ctrl-C still seems prompt.
const SIGNAL_PERIOD: Duration = Duration::from_millis(200);

thread_local! {
    static NEXT_LOOK: Cell<Instant> = Cell::new(Instant::now());
    /// What a signal's handler raised during this thread's call.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

fn is_interrupted() -> bool {
    if Instant::now() >= NEXT_LOOK.get() {
        if let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) {
            RAISED.set(Some(raised));
        }
        NEXT_LOOK.set(Instant::now() + SIGNAL_PERIOD);
    }
    RAISED.with_borrow(Option::is_some)
}

fn released<R: Send>(py: Python<'_>, work: impl FnOnce() -> R + Send) -> PyResult<R> {
    // PyO3's own exception for a panic would get past `except Exception`, and so end a server.
    py.detach(|| catch_unwind(AssertUnwindSafe(work))).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        PyRuntimeError::new_err(format!("a fault in tensor: {}", text.unwrap_or("a panic")))
    })
}

/// Does `work` to its end, as befits one op, or a change that must not be left half made.
pub fn call<R: Send>(py: Python<'_>, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    released(py, work)?.raise()
}

/// Does `work` until it ends, `stop` is set or a signal's handler raises, as Ctrl-C's does.
///
/// `work` must hold no lock that another thread could wait for with the GIL held.
pub fn interruptible<R: Send>(
    py: Python<'_>,
    stop: Option<Arc<AtomicBool>>,
    work: impl FnOnce() -> R + Send,
) -> PyResult<R> {
    let should_stop = move || stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed)) || is_interrupted();
    NEXT_LOOK.set(Instant::now() + SIGNAL_PERIOD);
    let result = released(py, || Limits::default().cancel_when(should_stop).enforce(work));
    RAISED.take().map_or(result, Err)
}

/// As [`call`], but Ctrl-C ends it.
pub fn long_call<R: Send>(py: Python<'_>, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    interruptible(py, None, work)?.raise()
}
