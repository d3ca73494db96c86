//! Calls through the table itself.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a call of the interface under test")]

use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use ort_sys::ONNXTensorElementDataType::ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT as FLOAT;
use ort_sys::OrtErrorCode::{ORT_INVALID_ARGUMENT, ORT_NO_SUCHFILE, ORT_NOT_IMPLEMENTED};
use ort_sys::{OrtApi, OrtErrorCode, OrtLoggingLevel, OrtSession, OrtStatusPtr, OrtValue};

use crate::{AFFINE, model};

static API: LazyLock<OrtApi> = LazyLock::new(tensor_ort::api);

fn outcome(status: OrtStatusPtr) -> Result<(), (OrtErrorCode, String)> {
    if status.0.is_null() {
        return Ok(());
    }
    unsafe {
        let failure =
            ((API.GetErrorCode)(status.0), CStr::from_ptr((API.GetErrorMessage)(status.0)).to_string_lossy().into());
        (API.ReleaseStatus)(status.0);
        Err(failure)
    }
}

macro_rules! call {
    ($name:ident($($argument:expr),*)) => { outcome(unsafe { (API.$name)($($argument),*) }) };
}

/// Calls an entry whose last argument is where its result goes.
macro_rules! make {
    ($name:ident($($argument:expr),*)) => {{
        let mut made = null_mut();
        call!($name($($argument,)* &mut made)).map(|()| made)
    }};
}

#[track_caller]
fn fails<T: std::fmt::Debug>(outcome: Result<T, (OrtErrorCode, String)>, code: OrtErrorCode, words: &str) {
    let (given, text) = outcome.unwrap_err();
    assert!(given == code && text.contains(words), "{given:?}: {text}");
}

fn session() -> *mut OrtSession {
    let (env, bytes) =
        (make!(CreateEnv(OrtLoggingLevel::ORT_LOGGING_LEVEL_WARNING, c"".as_ptr())).unwrap(), model(AFFINE));
    #[cfg(unix)]
    fails(make!(CreateSession(env, c"missing.onnx".as_ptr(), null())), ORT_NO_SUCHFILE, "missing.onnx");
    let session = make!(CreateSessionFromArray(env, bytes.as_ptr().cast(), bytes.len(), null())).unwrap();
    unsafe { (API.ReleaseEnv)(env) };
    session
}

fn over(data: &mut [f32], shape: [i64; 2]) -> Result<*mut OrtValue, (OrtErrorCode, String)> {
    let mut memory = null();
    let allocator = make!(GetAllocatorWithDefaultOptions())?;
    call!(AllocatorGetInfo(allocator, &mut memory))?;
    make!(CreateTensorWithDataAsOrtValue(memory, data.as_mut_ptr().cast(), size_of_val(data), shape.as_ptr(), 2, FLOAT))
}

fn run(session: *mut OrtSession, x: *const OrtValue, y: &mut *mut OrtValue) -> Result<(), (OrtErrorCode, String)> {
    call!(Run(session, null(), &c"x".as_ptr(), &x, 1, &c"y".as_ptr(), 1, y))
}

#[test]
fn an_entry_that_is_not_served_says_its_name() {
    fails(make!(CreateCustomOpDomain(c"mine".as_ptr())), ORT_NOT_IMPLEMENTED, "CreateCustomOpDomain");
    fails(call!(EnableOrtCustomOps(null_mut())), ORT_NOT_IMPLEMENTED, "EnableOrtCustomOps");
    assert!(unsafe { (API.GetTrainingApi)(1) }.is_null());
}

#[test]
fn null_and_mistyped_arguments_are_errors() {
    let (session, mut x, mut count) = (session(), [1.0, 2.0], 0);
    let value = over(&mut x, [1, 2]).unwrap();
    fails(call!(SessionGetInputCount(null(), &mut count)), ORT_INVALID_ARGUMENT, "session is null");
    fails(call!(SessionGetInputCount(session, null_mut())), ORT_INVALID_ARGUMENT, "out is null");
    fails(call!(SessionGetInputCount(value.cast(), &mut count)), ORT_INVALID_ARGUMENT, "another type");
    fails(make!(SessionGetInputTypeInfo(session, 1)), ORT_INVALID_ARGUMENT, "out of range");
    fails(call!(GetStringTensorDataLength(value, &mut count)), ORT_INVALID_ARGUMENT, "not a tensor of strings");
    fails(call!(GetValueCount(value, &mut count)), ORT_INVALID_ARGUMENT, "not a sequence");
    fails(make!(TensorAt(value, [0, 2].as_ptr(), 2)), ORT_INVALID_ARGUMENT, "not within");
    fails(over(&mut x, [2, 2]), ORT_INVALID_ARGUMENT, "not enough space");
    fails(over(&mut x, [-1, 2]), ORT_INVALID_ARGUMENT, "no tensor has the shape");
    fails(over(&mut x, [1 << 62, 2]), ORT_INVALID_ARGUMENT, "no tensor has the shape");
    fails(run(session, null(), &mut null_mut()), ORT_INVALID_ARGUMENT, "an input is null");
    fails(call!(Run(session, null(), null(), null(), 1, null(), 1, null_mut())), ORT_INVALID_ARGUMENT, "null");
    fails(run(session, value, &mut over(&mut [0.0; 2], [2, 1]).unwrap()), ORT_INVALID_ARGUMENT, "given for it");
    unsafe { (API.ReleaseValue)(null_mut()) };
}

#[test]
fn many_threads_run_one_session_into_their_own_memory() {
    let session = session().expose_provenance();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                for turn in 0..50 {
                    let (mut x, mut y) = ([thread as f32, turn as f32], [0.0; 2]);
                    let (input, mut output) = (over(&mut x, [1, 2]).unwrap(), over(&mut y, [1, 2]).unwrap());
                    run(std::ptr::with_exposed_provenance_mut(session), input, &mut output).unwrap();
                    [input, output].into_iter().for_each(|value| unsafe { (API.ReleaseValue)(value) });
                    assert_eq!((x, y), ([thread as f32, turn as f32], [thread as f32 + 10.0, turn as f32 + 20.0]));
                }
            });
        }
    });
}
