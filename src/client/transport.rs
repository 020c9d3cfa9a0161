//! Requests and replies, within the deadlines and caps.

use std::{io::Read, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use ureq::{AsSendBody, Body, RequestBuilder, http::Response};

use super::{Client, Error, Result, error::Envelope};

/// A reply whose one further member is `data`.
#[derive(Deserialize)]
pub(super) struct Data<T> {
    pub data: T,
}

impl Client {
    /// Gets a route that has no method here, such as `/status`, under the deadline for transfers.
    /// Nothing in the reply is verified.
    pub fn get_json<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        parse(&self.read(self.open(route, self.options.transfer_deadline)?)?)
    }

    pub(super) fn fetch<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        parse(&self.read(self.open(route, self.options.deadline)?)?)
    }

    /// Posts to a route that has no method here, under the deadline for transfers. Nothing in the
    /// reply is verified.
    pub fn post_json<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        parse(&self.post(route, to_json(body)?, self.options.transfer_deadline)?)
    }

    /// Streams a route that has no method here, under the deadline for transfers. Nothing in it is
    /// verified, but reading fails if it is cut short.
    pub fn download(&self, route: &str) -> Result<impl Read + Send + use<>> {
        self.stream(route, self.options.transfer_deadline)
    }

    pub(super) fn stream(
        &self,
        route: &str,
        deadline: Duration,
    ) -> Result<impl Read + Send + use<>> {
        let response = self.open(route, deadline)?;
        // DKVS routes report errors with status 200 too. An error always has a content length,
        // which tells it from a stream.
        if response.status().is_success() && response.body().content_length().is_none() {
            return Ok(response.into_body().into_reader());
        }
        parse::<Envelope>(&self.read(response)?)?;
        Err(Error::untrusted("it is not a stream"))
    }

    /// Returns the reply's body, which may be a failure.
    pub(super) fn post(
        &self,
        route: &str,
        body: impl AsSendBody,
        deadline: Duration,
    ) -> Result<Vec<u8>> {
        let request = self.agent.post(format!("{}{route}", self.url));
        let request = self.prepare(request, deadline).content_type("application/json");
        self.read(request.send(body).map_err(Error::unreachable)?)
    }

    fn open(&self, route: &str, deadline: Duration) -> Result<Response<Body>> {
        let request = self.agent.get(format!("{}{route}", self.url));
        self.prepare(request, deadline).call().map_err(Error::unreachable)
    }

    fn prepare<B>(&self, mut request: RequestBuilder<B>, deadline: Duration) -> RequestBuilder<B> {
        if let Some(token) = &self.options.admin_token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let connect = Some(self.options.deadline);
        request.config().timeout_connect(connect).timeout_global(Some(deadline)).build()
    }

    fn read(&self, mut response: Response<Body>) -> Result<Vec<u8>> {
        let status = response.status();
        let limit = self.options.max_reply_bytes;
        match response.body_mut().with_config().limit(limit).read_to_vec() {
            // A server error that is not JSON comes from a proxy which cannot reach the node.
            Ok(body) if status.is_server_error() && !body.starts_with(b"{") => {
                Err(Error::unreachable(format!("HTTP status {status}")))
            }
            Ok(body) => Ok(body),
            Err(ureq::Error::BodyExceedsLimit(_)) => {
                Err(Error::untrusted(format!("it is over {limit} bytes")))
            }
            Err(error) => Err(Error::unreachable(error)),
        }
    }
}

/// The members of a successful reply, or else the failure.
pub(super) fn parse<T: DeserializeOwned>(reply: &[u8]) -> Result<T> {
    let envelope: Envelope = from_json(reply)?;
    if envelope.code == 0 { from_json(reply) } else { Err(envelope.into()) }
}

pub(super) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| Error::untrusted(format!("bad JSON: {error}")))
}

pub(super) fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::Io(error.into()))
}

/// Makes `text` one value of a query.
pub(super) fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}
