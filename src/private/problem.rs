//! Why a request was refused.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The result of a call on private state.
pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// A detail may quote the request, so it is cut off here.
const MAX_DETAIL_CHARS: usize = 300;

/// The protocol's error codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// The body is not JSON in UTF-8.
    JsonInvalid,
    /// A well-formed value is not acceptable here.
    ParamInvalid,
    /// The cursor is damaged, or was given to another device.
    CursorIntegrityInvalid,
    /// The grant or its proof of possession is missing or wrong.
    Unauthenticated,
    /// The event's proof does not verify.
    SignatureInvalid,
    /// The caller may not do this.
    CapabilityDenied,
    /// The device is not one of the account's.
    DeviceUnauthorized,
    /// There is no such value or operation.
    NotFound,
    /// The expected revision is not the current one.
    CasConflict,
    /// Another event has taken this id or key.
    DuplicateConflict,
    /// The state that the event acts on does not allow it.
    FailedPrecondition,
    /// The device was revoked.
    DeviceRevoked,
    /// The cursor is too old: start a new baseline.
    CursorExpired,
    /// The event or its value is too large.
    PayloadTooLarge,
    /// There would be too many of something.
    LimitExceeded,
    /// The JSON does not have the required shape.
    SchemaViolation,
    /// The event's id is not made with SHA-256.
    UnsupportedDigestAlgorithm,
    /// Too many writes in too short a time.
    RateLimited,
    /// Storage failed. Retry with the same bytes.
    InternalError,
    /// Private kinds cannot enter a shared stream.
    UnsupportedEventKind,
    /// The host does not know enough yet. Retry with the same bytes.
    TemporarilyUnavailable,
}

impl Code {
    /// The HTTP status.
    pub fn status(self) -> u16 {
        match self {
            Self::JsonInvalid | Self::ParamInvalid | Self::CursorIntegrityInvalid => 400,
            Self::Unauthenticated | Self::SignatureInvalid => 401,
            Self::CapabilityDenied | Self::DeviceUnauthorized => 403,
            Self::NotFound => 404,
            Self::CasConflict
            | Self::DuplicateConflict
            | Self::FailedPrecondition
            | Self::DeviceRevoked => 409,
            Self::CursorExpired => 410,
            Self::PayloadTooLarge | Self::LimitExceeded => 413,
            Self::SchemaViolation | Self::UnsupportedDigestAlgorithm => 422,
            Self::RateLimited => 429,
            Self::InternalError => 500,
            Self::UnsupportedEventKind => 501,
            Self::TemporarilyUnavailable => 503,
        }
    }

    /// A problem with this code. Control characters in `detail` are escaped.
    pub fn because(self, detail: impl Display) -> Problem {
        let mut text = String::new();
        for letter in detail.to_string().chars().take(MAX_DETAIL_CHARS) {
            match letter {
                '"' | '\'' | '\\' => text.push(letter),
                _ => text.extend(letter.escape_debug()),
            }
        }
        Problem { code: self, detail: text, extensions: Map::new() }
    }

    /// Refuses with this code unless the rule `holds`.
    pub(super) fn unless(self, holds: bool, detail: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.because(detail)) }
    }
}

/// A refusal or a failure. A refused event has written nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {detail}")]
pub struct Problem {
    code: Code,
    detail: String,
    extensions: Map<String, Value>,
}

impl Problem {
    const TYPE_PREFIX: &str = "https://arkret.org/problems/";

    /// What kind of problem it is.
    pub fn code(&self) -> Code {
        self.code
    }

    /// The cause, for people.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// A member such as `reason_code` or `current_revision`.
    pub fn extension(&self, name: &str) -> Option<&Value> {
        self.extensions.get(name)
    }

    /// The problem in the form of RFC 9457.
    pub fn to_json(&self) -> Value {
        let mut body = Value::Object(self.extensions.clone());
        body["type"] = json!(format!("{}{}", Self::TYPE_PREFIX, self.code));
        body["title"] = json!(self.code.to_string().replace('_', " "));
        body["status"] = json!(self.code.status());
        body["detail"] = json!(self.detail);
        body
    }

    /// Reads what [`to_json`](Self::to_json) wrote.
    pub fn from_json(body: &Value) -> Option<Self> {
        let code = body["type"].as_str()?.strip_prefix(Self::TYPE_PREFIX)?;
        let mut problem = Code::deserialize(json!(code)).ok()?.because(body["detail"].as_str()?);
        problem.extensions = body.as_object()?.clone();
        for standard in ["type", "title", "status", "detail"] {
            problem.extensions.remove(standard);
        }
        Some(problem)
    }

    /// Adds an extension member.
    pub(super) fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.extensions.insert(name.to_owned(), json!(value));
        self
    }
}

impl From<sealkv_backend::Error> for Problem {
    fn from(cause: sealkv_backend::Error) -> Self {
        Code::InternalError.because(cause)
    }
}
