//! Where a record comes from, and what its sender is told.

use serde::{Deserialize, Serialize};

/// The way by which records have come.
///
/// In comments, "a source" or "the source" means something narrower: a peer that this node trusts
/// and copies from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// A library call or REST.
    Local,
    /// An import, in which a blob's chunks may come before its manifest.
    Import,
    /// A notify, or a page of a Merge.
    Peer {
        connection: u64,
        /// Whether the peer is one of this node's sources, so that its copy of an unconfirmed
        /// write confirms it.
        is_source: bool,
    },
    /// A staged snapshot.
    Snapshot,
    /// A staged copy of a trusted peer's records.
    Mirror,
}

/// What became of a record that broke no rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// It changed the store.
    Stored,
    /// The store already had it, or something that outranks it.
    Unchanged,
    /// It is a part of an incomplete blob, and waits unseen for the others for a limited time.
    Pending,
}

impl Source {
    /// Whether another node has accepted the records before.
    pub fn is_replica(self) -> bool {
        matches!(self, Self::Peer { .. } | Self::Mirror)
    }

    /// Whether the records come from a peer that this node relies on.
    pub fn is_trusted(self) -> bool {
        matches!(self, Self::Peer { is_source: true, .. } | Self::Mirror)
    }

    /// Whether the records were collected whole before any of them is applied.
    pub fn is_staged(self) -> bool {
        matches!(self, Self::Snapshot | Self::Mirror)
    }
}
