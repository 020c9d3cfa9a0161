//! The client, its options, and its requests within the deadlines and caps.

use std::{fmt, io::Read, net::IpAddr, sync::Arc, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use ureq::{
    AsSendBody, Body, RequestBuilder,
    http::{Response, StatusCode, Uri},
};

use super::error::{Envelope, Error, Result};
use crate::{
    host::{Chain, Clock, SystemClock},
    record::Moment,
    verify::Verifier,
};

/// Room for the tables of a few repeat signers.
const VERIFIER_BYTES: usize = 1 << 20;
const LONGEST_DEADLINE: Duration = Duration::from_secs(7 * 86_400);

/// A connection pool to one node. Clones share it, and it can be used from any thread.
///
/// It follows no redirect, and ignores the environment's proxy settings.
#[derive(Clone)]
pub struct Client {
    pub(super) url: String,
    agent: ureq::Agent,
    pub(super) options: ClientOptions,
    pub(super) verifier: Arc<Verifier>,
    pub(super) is_local: bool,
}

/// What a [`Client`] will spend, and how it judges lifetimes.
#[derive(Clone)]
#[non_exhaustive]
pub struct ClientOptions {
    /// Sent as a Bearer token with every request; none by default.
    pub admin_token: Option<String>,
    /// The time for one request and its reply; 30 seconds by default.
    pub deadline: Duration,
    /// The same for exports, snapshots, checkpoints, pruning and marks; an hour by default.
    pub transfer_deadline: Duration,
    /// The size of a reply that is not streamed; 16 MiB by default.
    pub max_reply_bytes: u64,
    /// Gives new records their issue time, and judges times to live.
    pub clock: Arc<dyn Clock>,
    /// Judges expiry heights. With none, which is the default, they are left to the node.
    pub chain: Option<Arc<dyn Chain>>,
    /// Whether the node is your own, so that its word on the time is taken: its records may be dated
    /// ahead, and it dates your writes while its clock is in doubt. By default it is if the URL is
    /// on loopback or there is an admin token. Give `false` for a tunnel to somebody else's node.
    pub is_local: Option<bool>,
}

/// A reply whose one further member is `data`.
#[derive(Deserialize)]
pub(super) struct Data<T> {
    pub data: T,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            admin_token: None,
            deadline: Duration::from_secs(30),
            transfer_deadline: Duration::from_secs(3600),
            max_reply_bytes: 16 << 20,
            clock: Arc::new(SystemClock),
            chain: None,
            is_local: None,
        }
    }
}

impl Client {
    /// A client for the node at `url`, which includes any path prefix. Nothing is sent yet.
    ///
    /// A URL without a scheme, such as `localhost:7421`, is taken as `http`, and a port alone as one
    /// on loopback.
    pub fn new(url: &str) -> Result<Self> {
        Self::with_options(url, ClientOptions::default())
    }

    /// The same, with options of your own.
    pub fn with_options(url: &str, options: ClientOptions) -> Result<Self> {
        let url = url.trim().trim_end_matches('/');
        let url = if url.contains("://") {
            url.to_owned()
        } else if url.bytes().all(|byte| byte.is_ascii_digit()) {
            // The system would read the number as an address.
            format!("http://127.0.0.1:{url}")
        } else {
            format!("http://{url}")
        };
        crate::remote::check_url(&url)
            .map_err(|fault| Error::Settings(format!("the node's URL {fault}")))?;
        let spans = Duration::from_millis(1)..=LONGEST_DEADLINE;
        if !spans.contains(&options.deadline) || !spans.contains(&options.transfer_deadline) {
            return Err(Error::Settings("a deadline must be from a millisecond to a week".into()));
        }
        let verifier = Verifier::from_env(VERIFIER_BYTES)
            .map(Arc::new)
            .map_err(|unknown| Error::Settings(unknown.to_string()))?;
        let is_local =
            options.is_local.unwrap_or_else(|| is_loopback(&url) || options.admin_token.is_some());
        Ok(Self { url, agent: crate::remote::agent(), options, verifier, is_local })
    }

    /// The node's URL, with no trailing slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether the node counts as [local](ClientOptions::is_local).
    pub fn is_local(&self) -> bool {
        self.is_local
    }

    /// The options that it was made with.
    pub fn options(&self) -> &ClientOptions {
        &self.options
    }

    /// The time and height by which it judges expiry.
    pub fn now(&self) -> Moment {
        let height = self.options.chain.as_ref().and_then(|chain| chain.height());
        Moment { time: self.options.clock.now(), height: height.unwrap_or_default() }
    }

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
        self.stream(route, self.options.transfer_deadline).map(Download)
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
        let is_passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        let limit = self.options.max_reply_bytes;
        match response.body_mut().with_config().limit(limit).read_to_vec() {
            // Such a status without a node's reply comes from a proxy that cannot or will not reach it.
            Ok(body) if is_passing && from_json::<Envelope>(&body).is_err() => {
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

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("url", &self.url).finish_non_exhaustive()
    }
}

impl fmt::Debug for ClientOptions {
    /// Leaves the token out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientOptions").field("deadline", &self.deadline).finish_non_exhaustive()
    }
}

fn is_loopback(url: &str) -> bool {
    let Ok(uri) = url.parse::<Uri>() else { return false };
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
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

/// A streamed reply. It has no way to say why it ends early, so this names the likely reasons.
struct Download<R>(R);

impl<R: Read> Read for Download<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).map_err(|cause| {
            if cause.kind() != std::io::ErrorKind::UnexpectedEof {
                return cause;
            }
            let reasons = "its reply was cut off, because it stopped or failed, or because the \
                           reply was read so slowly that its disk would have filled; see its log";
            std::io::Error::new(cause.kind(), reasons)
        })
    }
}
