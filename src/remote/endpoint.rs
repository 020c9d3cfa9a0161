//! Bounded HTTP exchanges with one service.

use std::{
    fmt,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::Value;
use ureq::{
    Agent, Body, RequestBuilder,
    http::{Response, StatusCode, Uri},
};

use crate::{Error, Result, host::Unreachable};

const MAX_DEADLINE: Duration = Duration::from_secs(3600);

/// The limits of a client's calls to a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The time for one call, with all its requests: 5 seconds by default, an hour at most. A
    /// contract gets a second more for each 5000 payers that it had when it was last read.
    pub deadline: Duration,
    /// The size of one reply's body: 4 MiB by default. A contract's payers come on top.
    pub max_reply_bytes: u64,
    /// How long calls fail at once after one has timed out: 5 seconds by default.
    pub pause_after_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            deadline: Duration::from_secs(5),
            max_reply_bytes: 4 << 20,
            pause_after_timeout: Duration::from_secs(5),
        }
    }
}

impl Limits {
    /// Fails with [`Error::Settings`] if the deadline is out of range.
    pub fn check(&self) -> Result<()> {
        if self.deadline.is_zero() || self.deadline > MAX_DEADLINE {
            let rule = "a service's deadline must be above zero and at most an hour";
            return Err(Error::Settings(rule.into()));
        }
        Ok(())
    }
}

/// The URL of a service, and the limits that every call to it keeps.
pub(super) struct Endpoint {
    url: String,
    agent: Agent,
    limits: Limits,
    timed_out_at: Mutex<Option<Instant>>,
}

pub(super) struct Reply {
    pub status: StatusCode,
    /// The body, if it is a JSON object.
    pub object: Option<Value>,
}

impl Endpoint {
    pub fn new(service: &str, url: &str, limits: Limits) -> Result<Self> {
        let url = url.trim();
        // The URL stays out of the message, as it may hold a password.
        check_url(url).map_err(|fault| Error::Settings(format!("the {service}'s URL {fault}")))?;
        limits.check()?;
        Ok(Self { url: url.into(), agent: agent(), limits, timed_out_at: Mutex::default() })
    }

    /// Trusts just this certificate, in PEM, whatever name it has.
    #[cfg_attr(not(feature = "https"), expect(unused_variables, reason = "no URL is https then"))]
    pub fn pinned(self, certificate: &[u8]) -> Result<Self> {
        #[cfg(feature = "https")]
        if self.url.to_ascii_lowercase().starts_with("https:") {
            let agent = super::pinned::agent(self.agent.config().clone(), certificate)?;
            return Ok(Self { agent, ..self });
        }
        Err(Error::Settings("a certificate needs an https URL".into()))
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// When a call that starts now must end.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.limits.deadline
    }

    /// Gets `path`, which is already escaped, below the URL.
    pub fn get(&self, path: &str, deadline: Instant) -> Result<Reply, Unreachable> {
        let request = self.agent.get(format!("{}{path}", self.url.trim_end_matches('/')));
        self.exchange(request, deadline, |request| self.read(request.call()?))
    }

    /// Posts `body`, and has `read` make a reply of the response.
    pub fn post(
        &self,
        body: &Value,
        authorization: Option<&str>,
        deadline: Instant,
        read: impl FnOnce(Response<Body>) -> Result<Reply, ureq::Error>,
    ) -> Result<Reply, Unreachable> {
        let mut request = self.agent.post(&self.url).content_type("application/json");
        if let Some(authorization) = authorization {
            request = request.header("authorization", authorization);
        }
        self.exchange(request, deadline, |request| read(request.send(body.to_string())?))
    }

    fn exchange<B>(
        &self,
        request: RequestBuilder<B>,
        deadline: Instant,
        send: impl FnOnce(RequestBuilder<B>) -> Result<Reply, ureq::Error>,
    ) -> Result<Reply, Unreachable> {
        // Calls pause after a timeout. Otherwise a service that does not answer would cost a whole
        // deadline for each record of a batch.
        if self.timed_out_at.lock().is_some_and(|at| at.elapsed() < self.limits.pause_after_timeout)
        {
            return Err(Unreachable::new("calls are paused, as the last one timed out"));
        }
        let time_left = deadline.saturating_duration_since(Instant::now());
        let request = request.config().timeout_global(Some(time_left)).build();
        send(request).map_err(|error| self.failed(error))
    }

    /// Reads a whole reply into memory.
    pub fn read(&self, mut response: Response<Body>) -> Result<Reply, ureq::Error> {
        let body = response.body_mut().with_config().limit(self.limits.max_reply_bytes);
        let object = serde_json::from_slice(&body.read_to_vec()?).ok().filter(Value::is_object);
        Ok(Reply { status: response.status(), object })
    }

    fn failed(&self, error: ureq::Error) -> Unreachable {
        match error {
            ureq::Error::Timeout(_) => {
                *self.timed_out_at.lock() = Some(Instant::now());
                Unreachable::new(format!("no full reply within {:?}", self.limits.deadline))
            }
            ureq::Error::BodyExceedsLimit(limit) => {
                Unreachable::new(format!("the reply is over {limit} bytes"))
            }
            #[cfg(feature = "https")]
            error if super::pinned::is_about_certificate(&error) => Unreachable::quoting(
                "its certificate is not trusted (for a chain node, set chain.certificate_file to \
                 its rpc.cert):",
                error,
            ),
            error => Unreachable::quoting("the request failed with", error),
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("url", &self.url)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

impl Reply {
    /// The JSON object of a successful reply.
    pub fn success(self) -> Result<Value, Unreachable> {
        if !self.status.is_success() {
            return Err(Unreachable::new(format!("the reply has HTTP status {}", self.status)));
        }
        self.object.ok_or_else(|| Unreachable::new("the reply is not a JSON object"))
    }
}

/// An HTTP client that uses no proxy and follows no redirect, so that credentials reach only the
/// configured URL.
pub(crate) fn agent() -> Agent {
    let config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("sealkv/", env!("CARGO_PKG_VERSION")))
        .build();
    config.into()
}

pub(crate) fn check_url(url: &str) -> Result<(), &'static str> {
    const MALFORMED: &str = "must have the form http://host:port/path";
    let uri: Uri = url.parse().map_err(|_| MALFORMED)?;
    let authority = uri.authority().filter(|it| !it.host().is_empty()).ok_or(MALFORMED)?;
    if authority.as_str().contains('@') {
        return Err("must not hold a user name or a password");
    }
    if url.contains(['?', '#']) {
        return Err("must not have a query or a fragment");
    }
    if authority.port().is_none() && authority.as_str() != authority.host() {
        return Err("has a port that is not a number up to 65535");
    }
    match uri.scheme_str() {
        Some("https") if !cfg!(feature = "https") => {
            Err("needs sealkv to be built with the cargo feature `https`: add --features https")
        }
        Some("http" | "https") => Ok(()),
        _ => Err(MALFORMED),
    }
}
