#![doc = include_str!("../README.md")]
// The entries have ONNX Runtime's names.
#![allow(non_snake_case)]
#![allow(clippy::missing_safety_doc, reason = "ONNX Runtime's header is the contract of each entry")]

mod allocator;
mod arguments;
mod binding;
mod containers;
mod entry;
mod environment;
mod handle;
mod memory;
mod metadata;
mod options;
mod refusals;
mod run;
mod session;
mod status;
mod strings;
mod tensors;
mod types;
mod value;

use std::ffi::{c_char, c_int};
use std::sync::LazyLock;

use ort_sys::{ORT_API_VERSION, OrtApi, OrtApiBase, OrtSessionOptions, OrtStatusPtr};

use entry::Family;

/// The entries that are served, under the headings of the manual's table.
const FAMILIES: [(&str, Family); 13] = [
    ("Statuses", status::FAMILY),
    ("Environment and logging", environment::FAMILY),
    ("Session options and providers", options::FAMILY),
    ("Sessions", session::FAMILY),
    ("Model metadata", metadata::FAMILY),
    ("Types and shapes", types::FAMILY),
    ("Memory information", memory::FAMILY),
    ("Allocators", allocator::FAMILY),
    ("Tensors", tensors::FAMILY),
    ("Strings", strings::FAMILY),
    ("Sequences, maps and any value", containers::FAMILY),
    ("Runs", run::FAMILY),
    ("I/O binding", binding::FAMILY),
];

/// ONNX Runtime's table of functions, for `ort::set_api`.
pub fn api() -> OrtApi {
    let mut api = refusals::table();
    FAMILIES.iter().for_each(|(_, family)| (family.install)(&mut api));
    api
}

/// Each version of the table only adds to the end of the last, so one serves them all.
extern "system" fn GetApi(version: u32) -> *const OrtApi {
    static API: LazyLock<OrtApi> = LazyLock::new(api);

    if (1..=ORT_API_VERSION).contains(&version) {
        return &*API;
    }
    eprintln!("tensor serves ONNX Runtime's API versions 1 to {ORT_API_VERSION}, but the program asks for {version}");
    std::ptr::null()
}

extern "system" fn GetVersionString() -> *const c_char {
    tensor_bindings::runtime::VERSION.as_ptr()
}

/// The C interface's one way in.
#[unsafe(no_mangle)]
extern "system" fn OrtGetApiBase() -> *const OrtApiBase {
    static BASE: OrtApiBase = OrtApiBase { GetApi, GetVersionString };
    &BASE
}

/// The only other function that ONNX Runtime's library for CPUs exports.
///
/// # Safety
///
/// `options` is null, or came from `CreateSessionOptions`.
#[unsafe(no_mangle)]
unsafe extern "system" fn OrtSessionOptionsAppendExecutionProvider_CPU(
    options: *mut OrtSessionOptions,
    _uses_arena: c_int,
) -> OrtStatusPtr {
    // SAFETY: the caller vouches for `options`, and the name is a string with no keys beside it.
    unsafe {
        (api().SessionOptionsAppendExecutionProvider)(options, c"CPU".as_ptr(), std::ptr::null(), std::ptr::null(), 0)
    }
}

/// Run it with `UPDATE=1` to write the table.
#[test]
fn the_manual_lists_what_is_served() {
    let served = Vec::from_iter(FAMILIES.iter().flat_map(|(_, family)| family.names));
    let mut table = String::from("| For | Functions |\n|---|---|\n");
    for (heading, family) in FAMILIES {
        table += &format!("| {heading} | `{}` |\n", family.names.join("`, `"));
    }
    table += &format!("\nThese are {} of the interface's {} functions.\n", served.len(), refusals::NAMES.len());
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/ort.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, listed) = page.split_at(page.find("| For | Functions |").unwrap());
    if std::env::var_os("UPDATE").is_some() {
        return std::fs::write(path, format!("{before}{table}")).unwrap();
    }
    assert_eq!(listed, table, "run this test with UPDATE=1");
}
