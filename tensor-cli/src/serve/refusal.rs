//! Errors, as OpenAI's clients expect them.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tensor_core::Error;

pub struct Refusal(pub StatusCode, pub String);

pub type Answer<T> = Result<T, Refusal>;

impl Refusal {
    /// The request is at fault.
    pub fn bad(message: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, message.into())
    }

    pub fn stopped() -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, "the model has stopped".into())
    }

    pub fn body(&self) -> Value {
        let kind = if self.0.is_client_error() { "invalid_request_error" } else { "server_error" };
        json!({ "error": { "message": self.1, "type": kind, "param": null, "code": null } })
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error.root() {
            Error::Argument(_) | Error::Index(_) | Error::Limit(_) | Error::Unsupported(_) => {
                Self::bad(error.to_string())
            }
            _ => Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(self.body())).into_response()
    }
}
