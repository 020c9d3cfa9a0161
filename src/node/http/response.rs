//! What a handler answers with.

use std::time::Instant;

use serde::Serialize;
use ureq_proto::http::{HeaderName, HeaderValue, StatusCode, header};

/// The size in which long bodies are read and written.
pub(super) const PIECE_BYTES: usize = 32 << 10;
pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";
/// How a successful reply begins, for those that are written piece by piece.
pub(super) const OK_OPENING: &[u8] = br#"{"code":0,"msg":"ok""#;

pub(super) struct Response {
    pub status: StatusCode,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub body: Body,
}

pub(super) enum Body {
    Whole(Vec<u8>),
    Stream(Box<dyn BodyStream>),
}

/// A body that is made as fast as the client reads it.
pub(super) trait BodyStream: Send {
    /// Puts the next [`PIECE_BYTES`] or so into `piece`, which is empty.
    ///
    /// It is called on a reactor, and only when all earlier pieces are sent. An error cuts the
    /// connection, so that the client cannot take the body for complete.
    fn fill(&mut self, piece: &mut Vec<u8>, now: Instant) -> crate::Result<AfterPiece>;

    /// Whether it is a feed, which is filled again when the store changes, and which ends when
    /// the client closes its side.
    fn follows_store(&self) -> bool {
        false
    }
}

/// What follows a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AfterPiece {
    More,
    /// There is nothing more for now. The stream is asked again at this time, or sooner.
    Wait(Instant),
    End,
}

impl Response {
    /// `{"code":0,"msg":"ok"}` with the members of `members` added.
    pub fn ok(members: impl Serialize) -> Self {
        #[derive(Serialize)]
        struct Envelope<T> {
            code: u8,
            msg: &'static str,
            #[serde(flatten)]
            members: T,
        }
        Self::json(&Envelope { code: 0, msg: "ok", members })
    }

    /// A successful reply whose one further member is `data`.
    pub fn data(data: impl Serialize) -> Self {
        #[derive(Serialize)]
        struct Data<T> {
            data: T,
        }
        Self::ok(Data { data })
    }

    pub fn json(value: &impl Serialize) -> Self {
        let mut body = Vec::with_capacity(1024);
        append_json(&mut body, value);
        body.push(b'\n');
        Self::whole(JSON, body)
    }

    pub fn whole(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self::new(content_type, Body::Whole(body.into()))
    }

    pub fn stream(content_type: &'static str, source: impl BodyStream + 'static) -> Self {
        Self::new(content_type, Body::Stream(Box::new(source)))
    }

    /// Lets the web pages of `origin` read the reply, if there is one.
    pub fn readable_by(mut self, origin: Option<HeaderValue>) -> Self {
        if let Some(origin) = origin {
            self.headers.push((header::ACCESS_CONTROL_ALLOW_ORIGIN, origin));
            self.headers.push((header::VARY, HeaderValue::from_static("origin")));
        }
        self
    }

    /// Adds `"stale":true` to a reply that is a JSON object.
    pub fn marked_stale(mut self) -> Self {
        let is_json =
            self.headers.iter().any(|(name, value)| name == header::CONTENT_TYPE && value == JSON);
        self.body = match self.body {
            Body::Whole(mut bytes) if is_json => {
                mark_stale(&mut bytes);
                Body::Whole(bytes)
            }
            Body::Stream(rest) if is_json => {
                Body::Stream(Box::new(StaleStream { rest, is_marked: false }))
            }
            other => other,
        };
        self
    }

    fn new(content_type: &'static str, body: Body) -> Self {
        let headers = vec![(header::CONTENT_TYPE, HeaderValue::from_static(content_type))];
        Self { status: StatusCode::OK, headers, body }
    }
}

/// A streamed JSON object that gets the mark in its first piece.
struct StaleStream {
    rest: Box<dyn BodyStream>,
    is_marked: bool,
}

impl BodyStream for StaleStream {
    fn fill(&mut self, piece: &mut Vec<u8>, now: Instant) -> crate::Result<AfterPiece> {
        let after = self.rest.fill(piece, now)?;
        if !self.is_marked && !piece.is_empty() {
            self.is_marked = true;
            mark_stale(piece);
        }
        Ok(after)
    }
}

/// Every reply has the member `code`, so a comma may follow the mark.
fn mark_stale(opening: &mut Vec<u8>) {
    if opening.starts_with(b"{") {
        opening.splice(1..1, *br#""stale":true,"#);
    }
}

pub(super) fn append_json(bytes: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(bytes, value).expect("replies are objects with text for keys");
}
