//! Why a call to a node failed.

use std::io;

use serde::Deserialize;

use crate::record::{Cause, Refusal};

const MAX_MESSAGE_CHARS: usize = 500;

/// The result of a call to a node.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call to a node failed. A node's own words are shortened, and safe to print.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input broke a rule. Sending it again will not help.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The node did not carry the request out, for a reason other than a record's rules.
    #[error("{message}")]
    #[non_exhaustive]
    Declined {
        /// The node's name for it, such as `not_ready` or `unauthorized`.
        cause: String,
        /// The same, for people.
        message: String,
        /// Whether the same call may work later.
        is_retryable: bool,
    },
    /// No whole reply came in time. A write may have been stored all the same.
    #[error("the node cannot be reached: {0}")]
    Unreachable(String),
    /// The reply is malformed or too long, or holds a record that is forged or was not asked for.
    #[error("the node's reply cannot be trusted: {0}")]
    Untrusted(String),
    /// The URL or an option is wrong.
    #[error("{0}")]
    Settings(String),
    /// The caller's own reader or writer failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The members that every reply has, and those of a failure.
#[derive(Deserialize)]
pub(super) struct Envelope {
    pub code: i64,
    msg: String,
    #[serde(default)]
    pub cause: String,
    #[serde(default)]
    retryable: bool,
}

impl Error {
    /// Which kind of rule was broken, if this is a refusal.
    pub fn cause(&self) -> Option<Cause> {
        if let Self::Refused(refusal) = self { Some(refusal.cause()) } else { None }
    }

    /// Whether the same call may work later.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Declined { is_retryable: true, .. })
    }

    pub(super) fn untrusted(why: impl ToString) -> Self {
        Self::Untrusted(harmless(&why.to_string()))
    }

    pub(super) fn not_asked_for(key: &str) -> Self {
        Self::untrusted(format!("{key} is not what was asked for"))
    }

    pub(super) fn unreachable(why: impl ToString) -> Self {
        Self::Unreachable(harmless(&why.to_string()))
    }

    pub(super) fn is_declined_as(&self, name: &str) -> bool {
        matches!(self, Self::Declined { cause, .. } if cause == name)
    }
}

impl From<Envelope> for Error {
    fn from(Envelope { msg, cause, retryable, .. }: Envelope) -> Self {
        let message = harmless(&msg);
        let Ok(rule) = cause.parse::<Cause>() else {
            return Self::Declined { cause: harmless(&cause), message, is_retryable: retryable };
        };
        let detail = message.strip_prefix(rule.protocol_text()).unwrap_or(&message);
        rule.because(detail.trim_start_matches(": ").to_owned()).into()
    }
}

/// Shortens a node's text and escapes its control characters, so that it is safe to print.
fn harmless(text: &str) -> String {
    let spell =
        |c: char| if c.is_ascii_graphic() { c.into() } else { c.escape_debug().to_string() };
    text.chars().take(MAX_MESSAGE_CHARS).map(spell).collect()
}
