//! What can go wrong with a peer, and what it costs the peer.

use super::supervisor::Penalty;
use crate::{Error, Unavailable, wire::FrameError};

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("it broke the handshake: {0}")]
    Handshake(&'static str),
    #[error("it is this node itself")]
    Ourselves,
    #[error("{0}")]
    Timeout(&'static str),
    #[error("its clock and ours disagree, and a new handshake tells if they still do")]
    Clock,
    #[error("it has missed changes, and will sync when it connects again")]
    Gap,
    #[error("the trusted ids have changed, so it must connect again")]
    TrustChanged,
    #[error("its ban score is over the threshold; last: {0}")]
    Banned(Offence),
    #[error("the store failed: {0}")]
    Store(#[from] Error),
}

/// A breach of the protocol. Each adds to the peer's ban score, and the connection ends only when
/// that is over the threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Offence {
    #[error("a notify whose data is not a record of its type")]
    BadNotify,
    #[error("{0} records with forged signatures")]
    Forged(u32),
    #[error("{0} records that were not asked for")]
    Unrequested(u32),
    #[error("more gets than it waits to have answered")]
    TooManyGets,
    #[error("an unfiltered sync request, though it is no miner")]
    NotAMiner,
    #[error("a sync request for a session that is not open")]
    BadSession,
    #[error("a page of a session that is not open")]
    StrayPage,
    #[error("a page that its node id did not sign in answer to our request")]
    BadSignature,
    #[error("a cursor that makes no progress")]
    LoopingCursor,
    #[error("a key twice in one Mirror")]
    RepeatedKey,
    #[error("a record with a bad signature or encoding")]
    BadRecord,
    #[error("records that do not have the root that it signed")]
    WrongRoot,
    #[error("ranges that do not fit our request or the hashes that it gave")]
    WrongRanges,
}

impl Offence {
    pub fn penalty(self) -> Penalty {
        let points = match self {
            Self::Unrequested(count) => count,
            Self::Forged(count) => count.saturating_mul(5),
            Self::BadNotify | Self::BadSession | Self::StrayPage | Self::TooManyGets => 5,
            Self::NotAMiner | Self::LoopingCursor => 10,
            Self::BadSignature
            | Self::RepeatedKey
            | Self::BadRecord
            | Self::WrongRoot
            | Self::WrongRanges => 20,
        };
        Penalty { points, is_lasting: self == Self::BadSignature }
    }
}

/// Why a session that we started ends early. It is tried again later.
#[derive(Debug, thiserror::Error)]
pub(super) enum Abort {
    #[error("it sent {0}")]
    Offence(#[from] Offence),
    #[error("it sent {0}: {1}")]
    Detailed(Offence, Error),
    #[error("its root changed in mid-session")]
    RootChanged,
    #[error("it sent no page in time")]
    Silence,
    #[error("it sent no page in time; only a Ready core or bootstrap node serves subscribers")]
    Unserved,
    #[error("it is slow to send its page, and another source is waiting")]
    Yielded,
    #[error("it took longer than a session may")]
    TooSlow,
    #[error(transparent)]
    Local(#[from] Error),
}

impl Abort {
    /// Whether what the session has brought so far is worth keeping for the next.
    pub fn leaves_progress(&self) -> bool {
        use Unavailable::{Clock, DiskFull};
        match self {
            Self::Silence | Self::Unserved | Self::TooSlow | Self::Yielded => true,
            Self::Local(Error::Unavailable(want)) => !matches!(want, Clock(_) | DiskFull),
            Self::Local(_) | Self::Offence(_) | Self::Detailed(..) | Self::RootChanged => false,
        }
    }

    pub fn offence(&self) -> Option<Offence> {
        match self {
            Self::Offence(offence) | Self::Detailed(offence, _) => Some(*offence),
            _ => None,
        }
    }
}
