//! The change feed as server-sent events.

use std::time::{Duration, Instant};

use ureq_proto::http::{HeaderName, HeaderValue, header};

use super::route::Route;
use crate::{
    Prefix, Store,
    node::http::{
        access::Access::Public,
        answer::Handled,
        failure::Failure,
        request::Request,
        response::{AfterPiece, BodyStream, EVENT_STREAM, Response, append_json},
    },
    store::{Cursor, UpdateRun},
};

const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub(super) const ROUTES: &[Route] =
    &[Route::new("GET", "/v3/dkvs/watch", Public, watch).of_records()];

/// One client's stream of events. Changes are read only once the earlier ones are sent, so a
/// client that stops reading costs one piece of memory.
struct Feed {
    store: Store,
    prefix: Option<Prefix>,
    cursor: Cursor,
    /// `None` until the first event.
    last_sent: Option<Instant>,
}

fn watch(request: Request) -> Handled {
    let prefix = request.query("prefix").map(|prefix| Prefix::new(&prefix)).transpose()?;
    // A browser reconnects with the URL that it first used, so the header wins over `cursor=`.
    let resumed = request.header("last-event-id").filter(|id| !id.is_empty());
    let cursor = match resumed.map(Into::into).or_else(|| request.query("cursor")) {
        Some(text) => text.parse().map_err(Failure::bad_request)?,
        None => request.store().view()?.cursor()?,
    };
    let feed = Feed { store: request.store().clone(), prefix, cursor, last_sent: None };
    let mut response = Response::stream(EVENT_STREAM, feed);
    response.headers.push((header::CACHE_CONTROL, HeaderValue::from_static("no-store")));
    // Without this, nginx holds events back until its buffer is full.
    let buffering = HeaderName::from_static("x-accel-buffering");
    response.headers.push((buffering, HeaderValue::from_static("no")));
    response.into()
}

impl BodyStream for Feed {
    fn fill(&mut self, piece: &mut Vec<u8>, now: Instant) -> crate::Result<AfterPiece> {
        if self.last_sent.is_none() {
            piece.extend(format!("event: ready\nid: {0}\ndata: \"{0}\"\n\n", self.cursor).bytes());
        }
        let run = UpdateRun::read(self.store.view()?.active(), self.prefix.as_ref(), self.cursor)?;
        for update in &run.updates {
            piece.extend(format!("id: {}\ndata: ", update.cursor()).bytes());
            append_json(piece, update);
            piece.extend(b"\n\n");
        }
        self.cursor = run.end;
        if piece.is_empty() && self.last_sent.is_some_and(|last| now >= last + KEEP_ALIVE) {
            // The id moves a client with a quiet prefix past the changes to other keys, so that
            // its cursor does not fall out of the change log.
            piece.extend(format!(": keep-alive\nid: {}\n\n", self.cursor).bytes());
        }
        let last_sent = if piece.is_empty() { self.last_sent.unwrap_or(now) } else { now };
        self.last_sent = Some(last_sent);
        Ok(if run.is_last { AfterPiece::Wait(last_sent + KEEP_ALIVE) } else { AfterPiece::More })
    }

    fn follows_store(&self) -> bool {
        true
    }
}
