//! The error of a service that a store depends on.

/// A service gave no usable answer. This is not a "no": asking again may succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

impl Unreachable {
    /// An error whose message is `cause`.
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }

    /// An error that quotes a service's own words after `cause`, shortened and made safe for a log
    /// or a terminal.
    pub(crate) fn quoting(cause: &str, words: impl ToString) -> Self {
        const MAX_CHARS: usize = 120;
        let words = words.to_string();
        let mut rest = words.trim().chars();
        let start: String = rest.by_ref().take(MAX_CHARS).collect();
        let ellipsis = if rest.next().is_some() { "..." } else { "" };
        Self(format!("{cause} {start:?}{ellipsis}"))
    }
}
