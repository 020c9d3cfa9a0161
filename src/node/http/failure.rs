//! Error replies.

use std::{fmt::Display, io::ErrorKind};

use sealkv_backend::Error as StorageError;
use serde::Serialize;
use ureq_proto::http::{HeaderValue, StatusCode, header};

use super::response::{EVENT_STREAM, Response};
use crate::{Absence, Error, Unavailable, record::Refusal};

pub(super) const OUT_OF_FILES: &str = "the node has run out of file descriptors";
pub(super) const READ_ONLY: &str = "the node's database is read-only";
pub(super) const DISK_IS_FULL: &str = "the node's disk is full; writing resumes once there is room";

/// Why a request was not carried out.
#[derive(Debug, Serialize)]
pub(super) struct Failure {
    code: i8,
    msg: String,
    pub cause: &'static str,
    retryable: bool,
    /// Further members of the reply.
    #[serde(flatten)]
    details: serde_json::Map<String, serde_json::Value>,
    #[serde(skip)]
    status: StatusCode,
    /// Whether the status is sent even by a route that has one fixed status for its errors.
    #[serde(skip)]
    keeps_status: bool,
}

impl Failure {
    /// `cause` is for programs, in snake case, and `message` is for people.
    pub fn new(status: StatusCode, cause: &'static str, message: impl Display) -> Self {
        let retryable = matches!(status.as_u16(), 408 | 429 | 503);
        let msg = message.to_string();
        let details = serde_json::Map::new();
        Self { code: -1, msg, cause, retryable, details, status, keeps_status: false }
    }

    /// A failure of the caller or the connection, which has the same status on every route.
    pub fn of_server(status: StatusCode, cause: &'static str, message: impl Display) -> Self {
        Self { keeps_status: true, ..Self::new(status, cause, message) }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    pub fn overloaded(message: impl Display) -> Self {
        Self::of_server(StatusCode::SERVICE_UNAVAILABLE, "overloaded", message)
    }

    pub fn not_ready(why: impl Display) -> Self {
        let message = format!("the node is not ready: {why}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "not_ready", message)
    }

    pub fn without_height(store: &crate::Store) -> Self {
        let problem = store.context().host.chain.as_ref().and_then(|chain| chain.problem());
        let why = problem.map(|problem| format!(": {problem}")).unwrap_or_default();
        Self::not_ready(format_args!("it does not know the chain's height{why}"))
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
    }

    /// Adds a member to the reply.
    pub fn with(mut self, name: &str, value: serde_json::Value) -> Self {
        self.details.insert(name.into(), value);
        self
    }

    /// An `EventSource` gives up for good on any status but 200. So if a later try may succeed, it
    /// gets a stream without events, after which it connects again.
    pub fn for_event_source(self) -> Response {
        if !self.retryable {
            return self.into_response(None);
        }
        let mut response =
            Response::whole(EVENT_STREAM, format!(": {}\nretry: 1000\n\n", self.cause));
        response.headers.push((header::CACHE_CONTROL, HeaderValue::from_static("no-store")));
        response
    }

    /// `fixed` is the status that the route gives to all of its own errors, if it has one.
    pub fn into_response(self, fixed: Option<StatusCode>) -> Response {
        let mut response = Response::json(&self);
        response.status =
            if self.keeps_status { self.status } else { fixed.unwrap_or(self.status) };
        let hint = match response.status.as_u16() {
            401 => Some((header::WWW_AUTHENTICATE, "Bearer")),
            429 | 503 => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        if let Some((name, value)) = hint {
            response.headers.push((name, HeaderValue::from_static(value)));
        }
        response
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal.into(),
            Error::Unavailable(reason) => reason.into(),
            // A broken pipe means that the client of a transfer has left or cut its body short.
            Error::Io(error) if error.kind() == ErrorKind::BrokenPipe => Self::bad_request(error),
            other => {
                // The details can name files, which is not for strangers to see.
                log::error!("an HTTP request failed: {other}");
                let later = StatusCode::SERVICE_UNAVAILABLE;
                match other.into_storage_cause() {
                    StorageError::OutOfSpace(_) => Self::of_server(
                        StatusCode::INSUFFICIENT_STORAGE,
                        "out_of_space",
                        DISK_IS_FULL,
                    ),
                    StorageError::OutOfFiles(_) => {
                        Self::of_server(later, "out_of_files", OUT_OF_FILES)
                    }
                    StorageError::ReadOnly => Self::of_server(later, "read_only", READ_ONLY),
                    ended @ StorageError::SnapshotEnded(_) => {
                        Self::of_server(later, "read_ended", ended)
                    }
                    _ => Self::internal("the node failed to do it, and its log says why"),
                }
            }
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::new(StatusCode::BAD_REQUEST, refusal.cause().into(), refusal)
    }
}

impl From<Absence> for Failure {
    fn from(absence: Absence) -> Self {
        let (status, cause) = match absence {
            Absence::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Absence::NotReady => (StatusCode::SERVICE_UNAVAILABLE, "not_ready"),
            Absence::NotSubscribed => (StatusCode::NOT_FOUND, "not_subscribed"),
        };
        Self::new(status, cause, absence)
    }
}

impl From<Unavailable> for Failure {
    fn from(reason: Unavailable) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, (&reason).into(), reason)
    }
}
