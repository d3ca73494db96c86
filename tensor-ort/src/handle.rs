//! The objects that a caller holds by opaque pointers.

use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A type that stands behind one of the interface's opaque ones.
pub trait Handle: Sized + 'static {
    type Raw;
    /// What tells it from the other kinds.
    const TAG: u64;
}

/// Pairs types with the opaque ones that stand for them.
macro_rules! handles {
    ($($type:ty = $raw:ident),*) => {$(
        impl $crate::handle::Handle for $type {
            type Raw = ort_sys::$raw;
            const TAG: u64 = $crate::handle::tag(stringify!($raw));
        }
    )*};
}
pub(crate) use handles;

/// FNV-1a.
pub const fn tag(name: &str) -> u64 {
    let (mut hash, mut at) = (0xcbf2_9ce4_8422_2325u64, 0);
    while at < name.len() {
        hash = (hash ^ name.as_bytes()[at] as u64).wrapping_mul(0x100_0000_01b3);
        at += 1;
    }
    hash
}

/// What a handle points to. The tag comes first, so that it can be read before the type is known.
#[repr(C)]
#[derive(Clone)]
pub struct Tagged<T> {
    tag: u64,
    value: T,
}

impl<T: Handle> Tagged<T> {
    pub const fn new(value: T) -> Self {
        Self { tag: T::TAG, value }
    }

    /// A handle that the caller does not own.
    pub fn lend(&self) -> *const T::Raw {
        std::ptr::from_ref(self).cast()
    }

    /// The object behind `raw`, if that is a handle of this kind.
    ///
    /// # Safety
    ///
    /// `raw` is null, or a live handle of any kind.
    pub unsafe fn behind(raw: *const T::Raw) -> Result<*mut Self, &'static str> {
        if raw.is_null() {
            return Err("is null");
        }
        // SAFETY: every handle starts with its tag.
        let tag = unsafe { raw.cast::<u64>().read_unaligned() };
        if tag == T::TAG { Ok(raw.cast_mut().cast()) } else { Err("is an object of another type") }
    }
}

impl<T> Deref for Tagged<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Tagged<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// A handle that the caller owns, and frees with [`release`].
pub fn give<T: Handle>(value: T) -> *mut T::Raw {
    Box::into_raw(Box::new(Tagged::new(value))).cast()
}

/// Frees a handle. Null, or one of another kind, is left alone.
pub unsafe extern "system" fn release<T: Handle>(raw: *mut T::Raw) {
    // SAFETY: the caller passes null, or gives up a handle that came from `give`.
    let owned = unsafe { Tagged::<T>::behind(raw).map(|tagged| Box::from_raw(tagged)) };
    // There is no way to report a panic from here.
    _ = catch_unwind(AssertUnwindSafe(|| drop(owned)));
}
