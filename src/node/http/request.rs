//! What a handler is given.

use std::{borrow::Cow, net::SocketAddr, sync::Arc, task::Waker};

use serde::de::DeserializeOwned;
use ureq_proto::http;

use super::{api::Api, failure::Failure, response::EVENT_STREAM, transfer::BodyReader};
use crate::Store;

/// One request. A handler gets it only after it has passed its route's checks.
pub(super) struct Request {
    pub api: Arc<Api>,
    pub caller: SocketAddr,
    pub head: http::Request<()>,
    /// All of the body, unless the route streams it.
    pub body: Vec<u8>,
    /// The body, if the route streams it. Reading blocks: see [`Request::on_thread`].
    pub stream: BodyReader,
    /// Lets any thread ask for the connection to be polled.
    pub waker: Waker,
}

impl Request {
    pub fn store(&self) -> &Store {
        self.api.store()
    }

    /// The first query parameter of this name, unless it is empty.
    pub fn query(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut pairs = form_urlencoded::parse(self.head.uri().query()?.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value).filter(|value| !value.is_empty())
    }

    /// A query parameter that must be there.
    pub fn required(&self, name: &str) -> Result<Cow<'_, str>, Failure> {
        self.query(name).ok_or_else(|| Failure::bad_request(format!("the query needs {name}=")))
    }

    /// A header's first value. One that is not ASCII reads as empty.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers().get(name).map(|value| value.to_str().unwrap_or_default())
    }

    /// Whether a browser's `EventSource` may have sent it.
    pub fn is_from_event_source(&self) -> bool {
        self.head.uri().path().ends_with("/watch") && self.header("accept") == Some(EVENT_STREAM)
    }

    /// The body without a byte-order mark.
    pub fn text(&self) -> &[u8] {
        self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_slice(self.text())
            .map_err(|error| Failure::bad_request(format!("bad JSON: {error}")))
    }
}
