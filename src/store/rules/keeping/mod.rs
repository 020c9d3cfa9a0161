//! What becomes of a record that loses its key, or that a Mirror's source lacks.
//!
//! The aim is to tell "deleted there" from "never got there" and "lost there", and to keep a copy
//! when there is no telling. `tests.rs` shows the cases as tables.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{cover::covers, fate::is_chunk};
use crate::{
    record::{MAX_CLOCK_SKEW, Record},
    store::schema::{displaced::Displaced, staging::Staged},
};

/// How long a displaced record is kept if it is not an own write.
pub const DISPLACED_LIFETIME: Duration = Duration::from_secs(90 * 86_400);

/// What this node has yet to settle with a source about one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(crate) enum Errand {
    /// The key has an unconfirmed own write, which is offered until the source shows it.
    Confirm = 0,
    /// The source has lost another node's record. It is offered, and displaced if it is not taken.
    GiveBack = 1,
    /// What the key holds is offered once, and stays whatever the answer.
    Share = 2,
    /// The key's record was displaced. The source is asked whether it was deleted.
    Ask = 3,
    /// The source may have been restored, and no Mirror covers the key. It is asked whether it
    /// still has what we hold.
    Recheck = 4,
}

/// How a node stands towards the source of a Mirror.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    /// It has synced so recently that it would have seen any delete.
    Fresh,
    /// It may have missed a delete.
    Stale,
    /// It is a core or bootstrap node, whose records count as much as the source's.
    Authority,
}

/// How far an own write has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It has not left this node.
    Unsent,
    /// It was sent, but no source has shown it.
    Unconfirmed,
    /// A source has shown it, or it was sent by a node that has no source.
    Arrived,
}

/// An active record within a Mirror's range, and what the Mirror has staged under its key.
#[derive(Clone, Copy)]
pub struct Mirrored<'a> {
    pub local: &'a Record,
    pub is_own: bool,
    pub is_unconfirmed: bool,
    pub copy: Option<&'a Staged>,
    pub delete: Option<&'a Staged>,
}

/// What a Mirror does with a local record, before the staged rows compete for their keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MirrorFate {
    Stays,
    /// It stays, and its key gets this errand.
    Offered(Errand),
    /// It is displaced, and the source is asked whether it was deleted.
    Displaced,
}

/// Decides what a Mirror does with a local record.
pub fn in_mirror(mirrored: Mirrored<'_>, standing: Standing) -> MirrorFate {
    let Mirrored { local, is_own, is_unconfirmed, copy, delete } = mirrored;
    // If the source has this record or one that beats it, nothing is missing there. Ours then
    // stays until the source's takes its place, which does not happen if we refuse that one.
    let is_matched = copy.is_some_and(|copy| copy.record.rank() >= local.rank())
        || delete.is_some_and(|delete| covers(&delete.record, local));
    // A chunk stays or goes with its manifest, and an unconfirmed write is on offer already.
    if is_matched || is_chunk(local) || is_unconfirmed {
        return MirrorFate::Stays;
    }
    match standing {
        Standing::Stale => MirrorFate::Displaced,
        _ if is_own => MirrorFate::Offered(Errand::Confirm),
        Standing::Fresh => MirrorFate::Offered(Errand::GiveBack),
        Standing::Authority => MirrorFate::Offered(Errand::Share),
    }
}

/// Whether an own write that loses to a peer's `winner` was unknown to the winner's author.
pub fn is_conflict(own: &Record, winner: &Record, delivery: Delivery) -> bool {
    let says_the_same = own.is_delete() == winner.is_delete() && own.value() == winner.value();
    if says_the_same {
        return false;
    }
    // Once the write has arrived, a winner that seems a little older is most likely its successor
    // from a device with a slow clock.
    let slack = if delivery == Delivery::Arrived { MAX_CLOCK_SKEW } else { Duration::ZERO };
    own.seq() == winner.seq()
        || winner.issue_time() + slack < own.issue_time()
        || (delivery == Delivery::Unsent && !winner.is_delete())
}

/// Whether a delete command or an expired revision removes a displaced record for good. An own
/// write goes only by a delete that is later in both seq and time, since only the author of such a
/// delete can have seen the write.
pub fn drops_displaced(cover: &Record, displaced: &Displaced) -> bool {
    let Displaced { record, is_own, .. } = displaced;
    let is_later_delete = cover.is_delete()
        && cover.seq() > record.seq()
        && cover.issue_time() >= record.issue_time();
    covers(cover, record) && (is_later_delete || !is_own)
}
