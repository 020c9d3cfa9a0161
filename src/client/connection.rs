//! The client and its options.

use std::{fmt, sync::Arc, time::Duration};

use super::{Error, Result};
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
    pub(super) agent: ureq::Agent,
    pub(super) options: ClientOptions,
    pub(super) verifier: Arc<Verifier>,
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
        }
    }
}

impl Client {
    /// A client for the node at `url`, which includes any path prefix. Nothing is sent yet.
    pub fn new(url: &str) -> Result<Self> {
        Self::with_options(url, ClientOptions::default())
    }

    /// The same, with options of your own.
    pub fn with_options(url: &str, options: ClientOptions) -> Result<Self> {
        let url = url.trim().trim_end_matches('/');
        crate::remote::check_url(url)
            .map_err(|fault| Error::Settings(format!("the node's URL {fault}")))?;
        let spans = Duration::from_millis(1)..=LONGEST_DEADLINE;
        if !spans.contains(&options.deadline) || !spans.contains(&options.transfer_deadline) {
            return Err(Error::Settings("a deadline must be from a millisecond to a week".into()));
        }
        let verifier = Arc::new(Verifier::new(VERIFIER_BYTES));
        Ok(Self { url: url.into(), agent: crate::remote::agent(), options, verifier })
    }

    /// The node's URL, with no trailing slash.
    pub fn url(&self) -> &str {
        &self.url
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
