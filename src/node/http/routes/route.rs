//! One entry of the route table.

use ureq_proto::http::StatusCode;

use crate::node::http::{access::Access, answer::Handled, request::Request};

type Handler = fn(Request) -> Handled;

pub(in crate::node::http) struct Route {
    pub method: &'static str,
    pub path: &'static str,
    pub handler: Handler,
    pub access: Access,
    pub max_body_bytes: u64,
    pub streams_body: bool,
    pub is_of_records: bool,
    /// The status of all its errors, in place of the one that fits each.
    pub error_status: Option<StatusCode>,
}

impl Route {
    /// A route that ignores a small body, and answers in any state of the node.
    pub(super) const fn new(
        method: &'static str,
        path: &'static str,
        access: Access,
        handler: Handler,
    ) -> Self {
        Self {
            method,
            path,
            handler,
            access,
            max_body_bytes: 4 << 10,
            streams_body: false,
            is_of_records: false,
            error_status: None,
        }
    }

    /// A route of the DKVS protocol, whose errors have status 200.
    pub(super) const fn dkvs(
        method: &'static str,
        path: &'static str,
        access: Access,
        handler: Handler,
    ) -> Self {
        Self::new(method, path, access, handler).errors_as(StatusCode::OK)
    }

    pub(super) const fn errors_as(self, status: StatusCode) -> Self {
        Self { error_status: Some(status), ..self }
    }

    /// The handler runs once the whole body is in memory.
    pub(super) const fn body(self, max_body_bytes: u64) -> Self {
        Self { max_body_bytes, ..self }
    }

    /// The handler runs at once, and has the body in [`Request::stream`].
    pub(super) const fn streamed_body(self, max_body_bytes: u64) -> Self {
        Self { max_body_bytes, streams_body: true, ..self }
    }

    /// The route reads or writes records. It is refused until the node knows the chain's height,
    /// and its replies say if the node is stale.
    pub(super) const fn of_records(self) -> Self {
        Self { is_of_records: true, ..self }
    }
}
