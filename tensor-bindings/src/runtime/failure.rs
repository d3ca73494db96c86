//! ONNX Runtime's kinds of error.

use std::io::ErrorKind;

use tensor_core::Error;

/// The values of `OrtErrorCode` that tensor gives. Python's exception classes have the same names.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Code {
    Fail = 1,
    InvalidArgument = 2,
    NoSuchFile = 3,
    InvalidProtobuf = 7,
    NotImplemented = 9,
    InvalidGraph = 10,
}

/// An error, with the kind that ONNX Runtime would give it.
#[derive(Debug)]
pub struct Failure {
    /// The kind.
    pub code: Code,
    /// The cause.
    pub error: Error,
}

impl Failure {
    /// The model is to blame, unless the system is. `code` says at which stage.
    pub(super) fn of_model(code: Code) -> impl Fn(Error) -> Self {
        move |error| match Self::from(error) {
            Self { code: Code::InvalidArgument | Code::InvalidGraph, error } => Self { code, error },
            other => other,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.root() {
            Error::Shape(_) | Error::DType(_) | Error::Index(_) | Error::Argument(_) => Code::InvalidArgument,
            // Programs match on these words.
            Error::Cancelled => {
                return Self { code: Code::Fail, error: error.at("Exiting due to terminate flag being set to true") };
            }
            Error::Unsupported(_) => Code::NotImplemented,
            Error::Format(_) => Code::InvalidGraph,
            Error::Io { cause, .. } if cause.kind() == ErrorKind::NotFound => Code::NoSuchFile,
            _ => Code::Fail,
        };
        Self { code, error }
    }
}
