//! A value that each process makes for itself. A child of `fork` inherits its parent's memory, but none of its other threads.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// How many forks lie between the process that first asked and this one.
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Has [`FORKS`] counted from now on. Asking the system for the process's id instead would cost every job a system call.
fn count_forks() {
    #[cfg(unix)]
    {
        static IS_COUNTING: std::sync::Once = std::sync::Once::new();
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        // SAFETY: the handler only adds to an atomic, which a child may do at once.
        IS_COUNTING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
}

/// Holds a `T` that is made on first use, and again in the child of a `fork`. It takes no lock, which a thread that the
/// child lacks could be holding.
pub(super) struct PerProcess<T: Send + Sync>(AtomicPtr<Stamped<T>>);

struct Stamped<T> {
    forks: usize,
    value: T,
}

impl<T: Send + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn get_or_init(&self, make: impl Fn() -> T) -> &T {
        loop {
            let current = self.0.load(Acquire);
            // SAFETY: a pointer that was stored is freed only by `drop`.
            if let Some(stamped) = unsafe { current.as_ref() }.filter(|stamped| stamped.forks == FORKS.load(Relaxed)) {
                return &stamped.value;
            }
            count_forks();
            let fresh = Box::into_raw(Box::new(Stamped { forks: FORKS.load(Relaxed), value: make() }));
            // The parent's value is leaked, since dropping it could wait for its threads.
            if self.0.compare_exchange(current, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: another thread was first, so nothing else has seen this one.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

impl<T: Send + Sync> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.0.get_mut();
        // SAFETY: the pointer is null or came from a box, and nothing borrows it now.
        unsafe {
            if current.as_ref().is_some_and(|stamped| stamped.forks == FORKS.load(Relaxed)) {
                drop(Box::from_raw(current));
            }
        }
    }
}
