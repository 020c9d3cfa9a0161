//! The change feed as server-sent events.

use std::time::{Duration, Instant};

use ureq_proto::http::{HeaderValue, header};

use super::{Access::Public, Failure, Handled, Request, Response, Route};
use crate::{
    Prefix, Store,
    node::http::{Flow, Source, response::append_json},
    store::Cursor,
};

const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub(super) const ROUTES: &[Route] =
    &[Route::new("GET", "/v3/dkvs/watch", Public, watch).when_ready()];

/// It is filled only when all before has left, so a client that stops reading costs one page.
struct Feed {
    store: Store,
    prefix: Option<Prefix>,
    cursor: Cursor,
    /// `None` until the first event.
    last_sent: Option<Instant>,
}

fn watch(request: Request) -> Handled {
    let prefix = request.query("prefix").map(|prefix| Prefix::new(&prefix)).transpose()?;
    // A browser reconnects to the same URL, so its header is the newer of the two.
    let resumed = request.header("last-event-id").filter(|id| !id.is_empty());
    let cursor = match resumed.map(Into::into).or_else(|| request.query("cursor")) {
        Some(text) => text.parse().map_err(Failure::bad_request)?,
        None => request.store().view()?.cursor()?,
    };
    let feed = Feed { store: request.store().clone(), prefix, cursor, last_sent: None };
    let mut response = Response::stream("text/event-stream", feed);
    response.headers.push((header::CACHE_CONTROL, HeaderValue::from_static("no-store")));
    response.into()
}

impl Source for Feed {
    fn fill(&mut self, piece: &mut Vec<u8>, now: Instant) -> crate::Result<Flow> {
        if self.last_sent.is_none() {
            piece.extend(format!("event: ready\nid: {0}\ndata: \"{0}\"\n\n", self.cursor).bytes());
        }
        let page = self.store.view()?.updates(self.prefix.as_ref(), self.cursor)?;
        for update in &page.updates {
            piece.extend(format!("id: {}\ndata: ", update.cursor()).bytes());
            append_json(piece, update);
            piece.extend(b"\n\n");
        }
        self.cursor = page.end;
        if piece.is_empty() && self.last_sent.is_some_and(|last| now >= last + KEEP_ALIVE) {
            // The id carries a client on a quiet prefix past the changes to other keys.
            piece.extend(format!(": keep-alive\nid: {}\n\n", self.cursor).bytes());
        }
        let last_sent = self.last_sent.filter(|_| piece.is_empty()).unwrap_or(now);
        self.last_sent = Some(last_sent);
        Ok(if page.is_last { Flow::Wait(last_sent + KEEP_ALIVE) } else { Flow::More })
    }

    fn follows_store(&self) -> bool {
        true
    }
}
