//! Descriptions of where memory is. Every value of this interface is in host memory.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};

use ort_sys::{OrtAllocatorType, OrtDeviceMemoryType, OrtMemType, OrtMemoryInfo, OrtMemoryInfoDeviceType};

use crate::arguments::{Choice, FromRaw, New, Out, Ref, Unused};
use crate::entry::entries;
use crate::handle::{Tagged, handles};
use crate::status::{Outcome, c_string, invalid};

#[derive(Clone, PartialEq)]
pub struct MemoryInfo {
    name: Cow<'static, CStr>,
    id: c_int,
    allocator: OrtAllocatorType,
    kind: OrtMemType,
    is_host: bool,
}
handles!(MemoryInfo = OrtMemoryInfo);

pub static CPU: Tagged<MemoryInfo> = Tagged::new(MemoryInfo {
    name: Cow::Borrowed(c"Cpu"),
    id: 0,
    allocator: OrtAllocatorType::OrtDeviceAllocator,
    kind: OrtMemType::OrtMemTypeDefault,
    is_host: true,
});

impl MemoryInfo {
    fn new(name: &str, id: c_int, Choice(allocator): Choice, Choice(kind): Choice) -> Outcome<Self> {
        use {OrtAllocatorType::*, OrtMemType::*};
        let allocators = [OrtInvalidAllocator, OrtDeviceAllocator, OrtArenaAllocator, OrtReadOnlyAllocator];
        let kinds = [OrtMemTypeCPUInput, OrtMemTypeCPUOutput, OrtMemTypeDefault];
        let known = allocators.into_iter().find(|&known| known as i32 == allocator);
        let Some((allocator, kind)) = known.zip(kinds.into_iter().find(|&known| known as i32 == kind)) else {
            return Err(invalid(format!("{allocator} and {kind} are not a type of allocator and one of memory")));
        };
        let is_host = name == "Cpu" || name.ends_with("Pinned");
        Ok(Self { name: c_string(name).into(), id, allocator, kind, is_host })
    }

    pub fn check_is_host(&self) -> Outcome {
        let refusal = || invalid(format!("tensor takes and gives only host memory, and not that of {:?}", self.name));
        self.is_host.then_some(()).ok_or_else(refusal)
    }
}

unsafe extern "system" fn MemoryInfoGetDeviceType(memory: *const OrtMemoryInfo, out: *mut OrtMemoryInfoDeviceType) {
    use OrtMemoryInfoDeviceType::*;
    // SAFETY: the caller passes null, or a handle and a place.
    if let (Ok(memory), Ok(out)) = unsafe { (Ref::<MemoryInfo>::from_raw(memory), Out::from_raw(out)) } {
        out.set(if memory.is_host { OrtMemoryInfoDeviceType_CPU } else { OrtMemoryInfoDeviceType_GPU });
    }
}

extern "system" fn MemoryInfoGetDeviceMemType(_: *const OrtMemoryInfo) -> OrtDeviceMemoryType {
    OrtDeviceMemoryType::OrtDeviceMemoryType_DEFAULT
}

extern "system" fn MemoryInfoGetVendorId(_: *const OrtMemoryInfo) -> u32 {
    0
}

entries! {
    direct: MemoryInfoGetDeviceType MemoryInfoGetDeviceMemType MemoryInfoGetVendorId;
    release: ReleaseMemoryInfo MemoryInfo;

    fn CreateMemoryInfo(name: String, allocator: Choice, id: c_int, kind: Choice, out: New<MemoryInfo>) {
        out.set(MemoryInfo::new(&name, id, allocator, kind)?)
    }
    fn CreateCpuMemoryInfo(allocator: Choice, kind: Choice, out: New<MemoryInfo>) {
        out.set(MemoryInfo::new("Cpu", 0, allocator, kind)?)
    }
    fn CreateMemoryInfo_V2(
        name: String, device: Choice, _vendor: Unused, id: c_int, _kind: Unused, _alignment: Unused, allocator: Choice,
        out: New<MemoryInfo>,
    ) {
        let is_host = device.0 == OrtMemoryInfoDeviceType::OrtMemoryInfoDeviceType_CPU as i32;
        out.set(MemoryInfo { is_host, ..MemoryInfo::new(&name, id, allocator, Choice(CPU.kind as i32))? })
    }
    fn CompareMemoryInfo(first: Ref<MemoryInfo>, second: Ref<MemoryInfo>, out: Out<c_int>) {
        out.set(if *first == *second { 0 } else { -1 })
    }
    fn MemoryInfoGetName(memory: Ref<MemoryInfo>, out: Out<*const c_char>) {
        out.set(memory.name.as_ptr())
    }
    fn MemoryInfoGetId(memory: Ref<MemoryInfo>, out: Out<c_int>) {
        out.set(memory.id)
    }
    fn MemoryInfoGetMemType(memory: Ref<MemoryInfo>, out: Out<OrtMemType>) {
        out.set(memory.kind)
    }
    fn MemoryInfoGetType(memory: Ref<MemoryInfo>, out: Out<OrtAllocatorType>) {
        out.set(memory.allocator)
    }
}
