//! The settings of the HTTP interface.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use crate::{Error, Result, Store, store::DataDir};

const MIN_TOKEN_BYTES: usize = 16;

/// Where and within which limits a node serves REST.
#[derive(Clone)]
#[non_exhaustive]
pub struct HttpOptions {
    /// Port 7421 on loopback by default. Port 0 picks a free one.
    pub listen: SocketAddr,
    /// A path under which all routes lie, such as `/testnet`; none by default.
    pub prefix: String,
    /// The web origins whose pages may use the public routes, or `*` for all; none by default.
    pub cors_origins: Vec<String>,
    /// What the admin routes need; by default the data directory's
    /// [token](DataDir::admin_token). With neither, they are closed.
    pub admin_token: Option<String>,
    /// Whether the loopback-only routes need the token too, as they do by default. Behind a proxy,
    /// any caller may seem to be on loopback.
    pub loopback_needs_token: bool,
    /// How many connections may be open; 768 by default. An eighth are kept for loopback.
    pub max_connections: usize,
    /// How many of them may come from one address other than loopback; 64 by default.
    pub max_connections_per_address: usize,
    /// How long a request may take to arrive, and a reply to be read; 30 seconds by default.
    /// A streamed body has this long for each 32 KiB.
    pub request_timeout: Duration,
    /// How long a connection stays open between requests; a minute by default.
    pub idle_timeout: Duration,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7421).into(),
            prefix: String::new(),
            cors_origins: Vec::new(),
            admin_token: None,
            loopback_needs_token: true,
            max_connections: 768,
            max_connections_per_address: 64,
            request_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(60),
        }
    }
}

impl HttpOptions {
    /// Checks the settings, and brings them into the form in which requests are compared.
    pub(super) fn normalise(mut self, store: &Store) -> Result<Self> {
        let segments = self.prefix.trim().split('/').filter(|segment| !segment.is_empty());
        self.prefix = segments.map(|segment| format!("/{segment}")).collect();
        for origin in &mut self.cors_origins {
            *origin = origin.trim().trim_end_matches('/').to_ascii_lowercase();
        }
        if self.admin_token.is_none() {
            self.admin_token = store.directory().map(DataDir::admin_token).transpose()?;
        }
        if let Some(problem) = self.problem() {
            return Err(Error::Settings(problem));
        }
        Ok(self)
    }

    fn problem(&self) -> Option<String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-._~".contains(c);
        let is_origin = |origin: &&String| {
            let host = origin.split_once("://").map(|(_, host)| host);
            *origin == "*" || host.is_some_and(|host| !host.contains(['/', '*', ' ']))
        };
        let is_token = |token: &String| {
            token.len() >= MIN_TOKEN_BYTES && token.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let spans = Duration::from_millis(1)..=Duration::from_secs(86_400);
        Some(if !self.prefix.chars().all(is_plain) {
            format!("the HTTP prefix {:?} may hold only letters, digits and /-._~", self.prefix)
        } else if let Some(origin) = self.cors_origins.iter().find(|origin| !is_origin(origin)) {
            format!("the CORS origin {origin:?} is neither * nor like https://example.org")
        } else if !self.admin_token.iter().all(is_token) {
            format!("the admin token must be {MIN_TOKEN_BYTES} or more visible ASCII characters")
        } else if !spans.contains(&self.request_timeout) || !spans.contains(&self.idle_timeout) {
            "request_timeout and idle_timeout must be from a millisecond to a day".into()
        } else if self.max_connections == 0 {
            "max_connections must be above 0".into()
        } else {
            return None;
        })
    }
}

impl fmt::Debug for HttpOptions {
    /// Leaves the token out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = f.debug_struct("HttpOptions");
        options.field("listen", &self.listen).field("prefix", &self.prefix).finish_non_exhaustive()
    }
}
