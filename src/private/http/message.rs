//! Requests and responses, and the parts of a URL.

use serde::Serialize;
use serde_json::json;

use crate::private::{Code, Page, Problem, json};

/// An HTTP request whose body has been read.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Such as `GET`.
    pub method: &'a str,
    /// The URL as the client knows it, with scheme, host and query. The `DPoP` proof must name this
    /// URL.
    pub url: &'a str,
    /// Names, in any letter case, and values.
    pub headers: &'a [(&'a str, &'a str)],
    /// The body.
    pub body: &'a [u8],
}

impl Request<'_> {
    pub(super) fn header(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.headers.iter().filter(move |header| header.0.eq_ignore_ascii_case(name));
        named.map(|header| header.1.trim())
    }
}

/// An HTTP response with its whole body.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// The value of `Content-Type`.
    pub content_type: &'static str,
    /// The other headers.
    pub headers: Vec<(&'static str, &'static str)>,
    /// The body.
    pub body: Vec<u8>,
}

impl Response {
    pub(super) fn new(status: u16, content_type: &'static str, body: Vec<u8>) -> Self {
        Self { status, content_type, headers: vec![("Cache-Control", "no-store")], body }
    }

    pub(super) fn json(status: u16, body: &impl Serialize) -> Self {
        Self::new(status, "application/json", json::to_bytes(body))
    }

    pub(super) fn list<T: Serialize>(name: &str, page: Page<T>) -> Self {
        let mut body = json!({ name: page.items });
        if let Some(next) = page.next {
            body["next"] = json!(next);
        }
        Self::json(200, &body)
    }
}

impl From<Problem> for Response {
    fn from(mut problem: Problem) -> Self {
        if problem.code() == Code::InternalError {
            log::error!("private state: {}", problem.detail());
            problem = Code::InternalError.because("the request failed; the Station's log says why");
        }
        let status = problem.code().status();
        let body = json::to_bytes(&problem.to_json());
        let mut response = Self::new(status, "application/problem+json", body);
        if status == 401 {
            response.headers.push(("WWW-Authenticate", "DPoP algs=\"Ed25519 EdDSA\""));
        }
        response
    }
}

/// Splits a URL before its path.
pub(super) fn split_origin(url: &str) -> (&str, &str) {
    let host_start = url.find("://").map_or(0, |scheme_end| scheme_end + "://".len());
    match url[host_start..].find('/') {
        Some(host_length) => url.split_at(host_start + host_length),
        None => (url, ""),
    }
}
