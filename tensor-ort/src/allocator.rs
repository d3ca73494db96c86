//! Allocators, through which strings and arrays go to the caller.

use std::ffi::{c_char, c_void};
use std::ptr::{NonNull, null_mut};

use ort_sys::{ORT_API_VERSION, OrtAllocator, OrtMemoryInfo};
use tensor_core::Error;

use crate::arguments::{FromRaw, New, Out, Raw, Ref, Unused};
use crate::entry::entries;
use crate::environment::Env;
use crate::handle::handles;
use crate::memory::{CPU, MemoryInfo};
use crate::session::Session;
use crate::status::{Outcome, c_string, invalid};

/// That of ONNX Runtime's own allocator.
const ALIGNMENT: usize = 64;

/// The C library's, as in ONNX Runtime: some programs `free` what they are given.
static DEFAULT: OrtAllocator = OrtAllocator {
    version: ORT_API_VERSION,
    Alloc: Some(allocate),
    Free: Some(free),
    Info: Some(info),
    Reserve: Some(reserve),
    GetStats: None,
    AllocOnStream: None,
    Shrink: None,
};

extern "system" fn allocate(_: *mut OrtAllocator, bytes: usize) -> *mut c_void {
    #[cfg(windows)]
    // SAFETY: the alignment is a power of two.
    return unsafe { libc::aligned_malloc(bytes.max(1), ALIGNMENT) };
    #[cfg(not(windows))]
    {
        let mut memory = null_mut();
        // SAFETY: the alignment is a power of two, and a multiple of a pointer's size.
        if unsafe { libc::posix_memalign(&mut memory, ALIGNMENT, bytes.max(1)) } == 0 { memory } else { null_mut() }
    }
}

extern "system" fn reserve(allocator: *const OrtAllocator, bytes: usize) -> *mut c_void {
    allocate(allocator.cast_mut(), bytes)
}

unsafe extern "system" fn free(_: *mut OrtAllocator, memory: *mut c_void) {
    #[cfg(windows)]
    use libc::aligned_free as free;
    #[cfg(not(windows))]
    use libc::free;
    // SAFETY: the caller passes null, or what `allocate` gave.
    unsafe { free(memory) }
}

extern "system" fn info(_: *const OrtAllocator) -> *const OrtMemoryInfo {
    CPU.lend()
}

/// Ours or the caller's. One of the caller's must outlive what it allocated.
#[derive(Clone, Copy)]
pub struct Allocator(NonNull<OrtAllocator>);

impl Default for Allocator {
    fn default() -> Self {
        Self(NonNull::from(&DEFAULT))
    }
}

impl FromRaw<*mut OrtAllocator> for Allocator {
    unsafe fn from_raw(raw: *mut OrtAllocator) -> Result<Self, &'static str> {
        NonNull::new(raw).map(Self).ok_or("is null")
    }
}

// An allocator from an older header is shorter than the definition, so each field is read alone.
impl Allocator {
    pub fn allocate(self, bytes: usize) -> Outcome<*mut c_void> {
        let this = self.0.as_ptr();
        // SAFETY: it is an allocator, and this is how one is called.
        let memory = unsafe { (*this).Alloc.map(|allocate| allocate(this, bytes)) };
        memory.filter(|memory| bytes == 0 || !memory.is_null()).ok_or(Error::OutOfMemory { bytes }.into())
    }

    /// `memory` came from this allocator.
    pub fn free(self, memory: *mut c_void) {
        let this = self.0.as_ptr();
        // SAFETY: it is an allocator, and this is how one is called.
        unsafe { (*this).Free.map(|free| free(this, memory)) };
    }

    /// A copy for the caller to free, or null if there are no items.
    pub fn copy<T: Copy>(self, items: &[T]) -> Outcome<*mut T> {
        if items.is_empty() {
            return Ok(null_mut());
        }
        let copy = self.allocate(size_of_val(items))?.cast::<T>();
        // SAFETY: there is room for the items, in memory that is new.
        unsafe { copy.cast::<u8>().copy_from_nonoverlapping(items.as_ptr().cast(), size_of_val(items)) };
        Ok(copy)
    }

    pub fn string(self, text: &str) -> Outcome<*mut c_char> {
        self.copy(c_string(text).as_bytes_with_nul()).map(<*mut u8>::cast)
    }

    /// An array of strings. The caller frees each, and then the array.
    pub fn strings(self, texts: &[&str]) -> Outcome<*mut *mut c_char> {
        self.copy(&texts.iter().map(|text| self.string(text)).collect::<Outcome<Vec<_>>>()?)
    }
}

/// The settings of an arena. Tensors come from tensor's own pool.
pub struct Arena;
handles!(Arena = OrtArenaCfg);

/// Every allocator that is given out is the default one, which stays.
extern "system" fn ReleaseAllocator(_: *mut OrtAllocator) {}

entries! {
    direct: ReleaseAllocator;
    release: ReleaseArenaCfg Arena;

    fn GetAllocatorWithDefaultOptions(out: Out<*mut OrtAllocator>) {
        out.set(Allocator::default().0.as_ptr())
    }
    fn CreateAllocator(_session: Ref<Session>, memory: Ref<MemoryInfo>, out: Out<*mut OrtAllocator>) {
        memory.check_is_host()?;
        out.set(Allocator::default().0.as_ptr())
    }
    fn GetSharedAllocator(_env: Ref<Env>, memory: Ref<MemoryInfo>, out: Out<*mut OrtAllocator>) {
        out.set(memory.check_is_host().map_or(null_mut(), |()| Allocator::default().0.as_ptr()))
    }
    fn AllocatorAlloc(allocator: Allocator, bytes: usize, out: Out<*mut c_void>) {
        out.set(allocator.allocate(bytes)?)
    }
    fn AllocatorFree(allocator: Allocator, memory: Raw<*mut c_void>) {
        allocator.free(memory.0)
    }
    fn AllocatorGetInfo(allocator: Raw<*const OrtAllocator>, out: Out<*const OrtMemoryInfo>) {
        let Raw(this) = allocator;
        // SAFETY: unless it is null it is an allocator, and this is how one is called.
        let info = unsafe { if this.is_null() { None } else { (*this).Info.map(|info| info(this)) } };
        out.set(info.ok_or_else(|| invalid("allocator is null, or has no Info"))?)
    }
    fn CreateArenaCfg(_most: Unused, _strategy: Unused, _first_chunk: Unused, _dead_bytes: Unused, out: New<Arena>) {
        out.set(Arena)
    }
    fn CreateArenaCfgV2(_keys: Unused, _values: Unused, _count: Unused, out: New<Arena>) {
        out.set(Arena)
    }
    fn CreateAndRegisterAllocator(_env: Ref<Env>, memory: Ref<MemoryInfo>, _arena: Option<Ref<Arena>>) {
        memory.check_is_host()?
    }
    fn UnregisterAllocator(_env: Ref<Env>, _memory: Ref<MemoryInfo>) {}
}
