//! What the bindings for JavaScript, Python and C share, so that each only converts values and errors.
//!
//! It serves this workspace alone, and may change in any release.
#![forbid(unsafe_code)]

#[cfg(feature = "library")]
pub mod library;
#[cfg(feature = "runtime")]
pub mod runtime;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks even after a panic, which a binding has already reported as an error.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
