//! Statuses, which are how an entry fails.

use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ort_sys::{OrtErrorCode, OrtStatus, OrtStatusPtr};
use tensor_bindings::runtime::{Code, Failure};
use tensor_core::Error;

use crate::arguments::{FromRaw, Ref, text};
use crate::entry::entries;
use crate::handle::{give, handles};

pub type Outcome<T = ()> = Result<T, Failure>;

pub struct Status(OrtErrorCode, CString);
handles!(Status = OrtStatus);

pub fn invalid(text: impl Into<String>) -> Failure {
    Error::Argument(text.into()).into()
}

/// A C string, which cannot hold a zero byte.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

pub fn status(Failure { code, error }: Failure) -> OrtStatusPtr {
    let code = match code {
        Code::Fail => OrtErrorCode::ORT_FAIL,
        Code::InvalidArgument => OrtErrorCode::ORT_INVALID_ARGUMENT,
        Code::NoSuchFile => OrtErrorCode::ORT_NO_SUCHFILE,
        Code::InvalidProtobuf => OrtErrorCode::ORT_INVALID_PROTOBUF,
        Code::NotImplemented => OrtErrorCode::ORT_NOT_IMPLEMENTED,
        Code::InvalidGraph => OrtErrorCode::ORT_INVALID_GRAPH,
    };
    OrtStatusPtr(give(Status(code, c_string(&error.to_string()))))
}

/// Does the work of the entry `name`. Success is null.
pub fn guard(name: &str, work: impl FnOnce() -> Outcome) -> OrtStatusPtr {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => OrtStatusPtr(std::ptr::null_mut()),
        Ok(Err(Failure { code, error })) => status(Failure { code, error: error.at(name) }),
        Err(panic) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let text = format!("{name}: a fault in tensor: {}", cause.unwrap_or("a panic"));
            OrtStatusPtr(give(Status(OrtErrorCode::ORT_RUNTIME_EXCEPTION, c_string(&text))))
        }
    }
}

unsafe extern "system" fn CreateStatus(code: OrtErrorCode, message: *const c_char) -> OrtStatusPtr {
    // SAFETY: the caller passes null or a string.
    OrtStatusPtr(give(Status(code, unsafe { text(message) }.unwrap_or_default().into())))
}

unsafe extern "system" fn GetErrorCode(status: *const OrtStatus) -> OrtErrorCode {
    // SAFETY: the caller passes null or a handle.
    unsafe { Ref::<Status>::from_raw(status) }.map_or(OrtErrorCode::ORT_OK, |status| status.0)
}

unsafe extern "system" fn GetErrorMessage(status: *const OrtStatus) -> *const c_char {
    // SAFETY: the caller passes null or a handle.
    unsafe { Ref::<Status>::from_raw(status) }.map_or(c"".as_ptr(), |status| status.1.as_ptr())
}

entries! {
    direct: CreateStatus GetErrorCode GetErrorMessage;
    release: ReleaseStatus Status;
}
