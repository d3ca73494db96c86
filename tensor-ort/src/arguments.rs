//! From an entry's raw arguments to checked ones.
//!
//! Making one of these is unsafe, and takes the caller's word that a pointer is what ONNX Runtime's header says. Using
//! one is then safe. None outlives its call.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::ptr::{NonNull, null};

use ort_sys::os_char;

use crate::handle::{Handle, Tagged, give};
use crate::status::{Outcome, invalid};

/// A checked argument, made of a raw one of type `R`.
pub trait FromRaw<R>: Sized {
    /// The error says what is wrong with the argument.
    ///
    /// # Safety
    ///
    /// `raw` is null, or is what the header asks for.
    unsafe fn from_raw(raw: R) -> Result<Self, &'static str>;
}

/// # Safety
///
/// As for [`FromRaw::from_raw`].
pub unsafe fn read<R, T: FromRaw<R>>(name: &str, raw: R) -> Outcome<T> {
    // SAFETY: the caller's promise is passed on.
    unsafe { T::from_raw(raw) }.map_err(|fault| invalid(format!("{name} {fault}")))
}

macro_rules! conversions {
    ($([$($generics:tt)*] $type:ty, $name:ident: $raw:ty => $value:expr;)*) => {$(
        impl<$($generics)*> FromRaw<$raw> for $type {
            #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
            unsafe fn from_raw($name: $raw) -> Result<Self, &'static str> {
                // SAFETY: each conversion reads only what the header says is there, and only after a check for null.
                unsafe { $value }
            }
        }
    )*};
}

fn non_null<T>(raw: *const T) -> Result<NonNull<T>, &'static str> {
    NonNull::new(raw.cast_mut()).ok_or("is null")
}

/// A handle, to read.
pub struct Ref<T> {
    tagged: *const Tagged<T>,
}

/// A handle, to change. As in ONNX Runtime, no other thread may use it meanwhile.
pub struct Mut<T>(*mut Tagged<T>);

/// Where a result goes.
pub struct Out<T>(NonNull<T>);

/// Where a new handle goes, which the caller then owns.
pub struct New<T: Handle>(Out<*mut T::Raw>);

/// Where a handle goes that the caller does not own.
pub struct Lent<T: Handle>(Out<*const T::Raw>);

/// The start of an array, whose length is another argument.
pub struct Array<T>(*const T);

/// The same, to write.
pub struct ArrayMut<T>(*mut T);

/// A value of one of the header's enums, which need not be a valid one.
pub struct Choice(pub i32);

/// An argument that makes no difference here.
pub struct Unused;

/// An argument as it came.
pub struct Raw<R>(pub R);

conversions! {
    [] usize, raw: usize => Ok(raw);
    [] i64, raw: i64 => Ok(raw);
    [] c_int, raw: c_int => Ok(raw);
    [R] Unused, _raw: R => Ok(Self);
    [R] Raw<R>, raw: R => Ok(Self(raw));
    [R] Choice, raw: R => {
        const { assert!(size_of::<R>() == size_of::<i32>()) };
        // The compiler takes the value for a valid one unless it is read afresh.
        Ok(Self(std::ptr::from_ref(&raw).cast::<i32>().read_volatile()))
    };
    [T: Handle] Ref<T>, raw: *const T::Raw => Ok(Self { tagged: Tagged::behind(raw)? });
    [T: Handle] Ref<T>, raw: *mut T::Raw => Ref::from_raw(raw.cast_const());
    [T: Handle] Option<Ref<T>>, raw: *const T::Raw => (!raw.is_null()).then(|| Ref::from_raw(raw)).transpose();
    [T: Handle] Mut<T>, raw: *mut T::Raw => Ok(Self(Tagged::behind(raw)?));
    [T] Out<T>, raw: *mut T => non_null(raw).map(Self);
    [T: Handle] New<T>, raw: *mut *mut T::Raw => Out::from_raw(raw).map(Self);
    [T: Handle] Lent<T>, raw: *mut *const T::Raw => Out::from_raw(raw).map(Self);
    [T] Array<T>, raw: *const T => Ok(Self(raw));
    [T] ArrayMut<T>, raw: *mut T => Ok(Self(raw));
    [] Bytes, raw: *const c_void => Ok(Self(Array(raw.cast())));
    [] BytesMut, raw: *mut c_void => Ok(Self(ArrayMut(raw.cast())));
    [] String, raw: *const c_char => Ok(text(raw)?.to_str().map_err(|_| "is not UTF-8")?.into());
    [] PathBuf, raw: *const os_char => path(non_null(raw)?.as_ptr());
}

/// An [`Array`] of `void`.
pub struct Bytes(pub Array<u8>);

/// An [`ArrayMut`] of `void`.
pub struct BytesMut(pub ArrayMut<u8>);

/// # Safety
///
/// `raw` is null, or a string that lasts for `'a`.
pub unsafe fn text<'a>(raw: *const c_char) -> Result<&'a CStr, &'static str> {
    // SAFETY: it is not null.
    non_null(raw).map(|raw| unsafe { CStr::from_ptr(raw.as_ptr()) })
}

#[cfg(unix)]
unsafe fn path(raw: *const os_char) -> Result<PathBuf, &'static str> {
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: the caller passes a string.
    Ok(std::ffi::OsStr::from_bytes(unsafe { text(raw) }?.to_bytes()).into())
}

#[cfg(windows)]
unsafe fn path(raw: *const os_char) -> Result<PathBuf, &'static str> {
    use std::os::windows::ffi::OsStringExt;
    // SAFETY: the caller passes a wide string that ends in a zero.
    let units = (0..).map(|at| unsafe { *raw.add(at) }).take_while(|&unit| unit != 0);
    Ok(std::ffi::OsString::from_wide(&Vec::from_iter(units)).into())
}

impl<T> Deref for Ref<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the handle was checked, and lasts for the call.
        unsafe { &*self.tagged }
    }
}

impl<T> Deref for Mut<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the handle was checked, and lasts for the call.
        unsafe { &*self.0 }
    }
}

impl<T> DerefMut for Mut<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the handle was checked, and is this call's alone.
        unsafe { &mut *self.0 }
    }
}

impl<T> Out<T> {
    pub fn set(self, value: T) {
        // SAFETY: it is not null, so it is a place for a `T`.
        unsafe { self.0.write(value) }
    }
}

impl<T: Handle> New<T> {
    pub fn set(self, value: T) {
        self.0.set(give(value));
    }
}

impl<T: Handle> Lent<T> {
    /// `None` is null.
    pub fn set(self, value: Option<&Tagged<T>>) {
        self.0.set(value.map_or(null(), Tagged::lend));
    }
}

/// The start of an array of `len`, which may be null only if it is empty.
fn start<T>(raw: *const T, len: usize) -> Outcome<*mut T> {
    match len {
        0 => Ok(NonNull::dangling().as_ptr()),
        _ if len > isize::MAX as usize / size_of::<T>() => Err(invalid(format!("no array has {len} elements"))),
        _ => non_null(raw).map(NonNull::as_ptr).map_err(|_| invalid(format!("an array of {len} elements is null"))),
    }
}

impl<T> Array<T> {
    /// The array, with the length that the caller gave for it.
    pub fn of(&self, len: usize) -> Outcome<&[T]> {
        // SAFETY: the caller says that it has this length.
        Ok(unsafe { std::slice::from_raw_parts(start(self.0, len)?, len) })
    }

    /// Each element, read as an argument would be.
    pub fn each<U: FromRaw<T>>(&self, name: &str, len: usize) -> Outcome<Vec<U>>
    where
        T: Copy,
    {
        // SAFETY: the caller's word holds for the elements too.
        self.of(len)?.iter().map(|&raw| unsafe { read(name, raw) }).collect()
    }
}

impl Array<*const c_char> {
    /// The strings, without a copy.
    pub fn names(&self, len: usize) -> Outcome<impl Iterator<Item = Outcome<&str>>> {
        // SAFETY: the caller's word holds for the elements too.
        let name = |&raw| unsafe { text(raw) }.and_then(|name| name.to_str().map_err(|_| "is not UTF-8"));
        Ok(self.of(len)?.iter().map(move |raw| name(raw).map_err(|fault| invalid(format!("a name {fault}")))))
    }
}

impl<T: Copy> ArrayMut<T> {
    /// Writes as many of `items` as fit the length that the caller gave.
    pub fn fill(&mut self, len: usize, items: impl IntoIterator<Item = T>) -> Outcome {
        let start = start(self.0, len)?;
        // SAFETY: the caller says that there is room for `len`.
        items.into_iter().take(len).enumerate().for_each(|(at, item)| unsafe { start.add(at).write(item) });
        Ok(())
    }

    /// What it holds before the call.
    pub fn given(&self) -> Array<T> {
        Array(self.0)
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0
    }
}
