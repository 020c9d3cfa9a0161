//! The filters with which a node subscribes to records.

use std::{fmt, str::FromStr};

use serde::Serialize;
use strum::{Display, EnumString};

use super::{Cause, Key, Prefix, Refusal};

/// A part of the key space that a node subscribes to, written `TYPE:TARGET`.
///
/// Filters sort by type and then target, as the protocol sends them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Filter {
    #[serde(rename = "type")]
    kind: FilterKind,
    target: Prefix,
}

/// The types of [`Filter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[derive(Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum FilterKind {
    /// Exactly one key.
    Key,
    /// A mailbox's messages and shares.
    Mailbox,
    /// A prefix and everything below it.
    Prefix,
    /// Everything of one service.
    Service,
}

impl Filter {
    /// The most filters that a node or a request may have.
    pub const MAX_COUNT: usize = 256;

    /// Brings a type and a target into their normal form.
    pub fn new(kind: &str, target: &str) -> Result<Self, Refusal> {
        let kind = kind.trim().parse().map_err(|_| {
            Cause::InvalidRecord.because("a filter's type is key, prefix, mailbox or service")
        })?;
        let target = target.trim();
        let one_segment = |namespace: &str| {
            let id = target.strip_prefix(namespace).unwrap_or(target);
            let is_single = !id.strip_suffix('/').unwrap_or(id).contains('/');
            Cause::InvalidKey.unless(is_single, "a mailbox or service id is one segment")?;
            Prefix::new(&format!("{namespace}{id}"))
        };
        let target = match kind {
            FilterKind::Key => Key::new(target)?.into(),
            FilterKind::Prefix => Prefix::new(target)?,
            FilterKind::Mailbox => one_segment("/mail/")?,
            FilterKind::Service => one_segment("/svc/")?,
        };
        Ok(Self { kind, target })
    }

    /// The filter's type.
    pub fn kind(&self) -> FilterKind {
        self.kind
    }

    /// The key or prefix that the filter names.
    pub fn target(&self) -> &Prefix {
        &self.target
    }

    /// Whether `key` lies within the filter.
    pub fn matches(&self, key: impl AsRef<[u8]>) -> bool {
        match self.kind {
            FilterKind::Key => key.as_ref() == self.target.as_ref(),
            _ => self.target.matches(key),
        }
    }
}

impl From<Prefix> for Filter {
    fn from(target: Prefix) -> Self {
        Self { kind: FilterKind::Prefix, target }
    }
}

impl FromStr for Filter {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let parts = text.split_once(':');
        let (kind, target) =
            parts.ok_or_else(|| Cause::InvalidRecord.because("a filter is TYPE:TARGET"))?;
        Self::new(kind, target)
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.target)
    }
}
