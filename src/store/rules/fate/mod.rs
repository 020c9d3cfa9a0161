//! What a record does to its key.
//!
//! [`decide`] is asked about every admitted record and delete command, from every source.
//! `tests.rs` shows all of its cases as a table. Whether there is room for a winner is a matter for
//! `quota`, and what becomes of the loser for `keeping`.

#[cfg(test)]
mod tests;

use std::{borrow::Cow, time::Duration};

use super::{
    cover::{are_rival_signers, covers, keeps_retired, supersedes},
    source::{Outcome, Source},
};
use crate::{
    record::{
        BlobLimits, BlobPart, Cause, Hash, MAX_CLOCK_SKEW, Manifest, Moment, Record, Refusal, Shape,
    },
    store::schema::{retired::Retired, slot::Slot},
};

/// Why a chunk is refused that its manifest does not describe.
pub const WRONG_CHUNK: &str = "it does not fit the manifest";

/// An admitted record, and all that the store knows which bears on it.
#[derive(Clone, Copy, Debug)]
pub struct Contest<'a> {
    /// The record or delete command that has arrived.
    pub record: &'a Record,
    pub shape: Shape<'a>,
    pub source: Source,
    /// What its key holds.
    pub slot: &'a Slot,
    /// Whether the signer of what the key holds may no longer write it, because a name has
    /// changed hands or a system key has left the policy.
    pub holder_lost_permission: bool,
    /// What has retired under its key, or for a chunk under its manifest's. Entries whose signer
    /// may no longer write the key are left out.
    pub retired: &'a [Retired],
    /// Whether the key holds a write of this node that no source has shown yet.
    pub is_unconfirmed: bool,
    /// Whether the record has expired, and covers one that was displaced from its key or may cover
    /// one that has yet to arrive.
    pub ends_inactive: bool,
    /// For a chunk, what the key of its blob's manifest holds.
    pub manifest_slot: &'a Slot,
    /// For a part of a blob, the manifest of its own generation if that is pending.
    pub pending_manifest: Option<&'a Record>,
    pub now: Moment,
    pub delete_window: Duration,
}

/// What a record does to its key, unless it is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It loses, or is there already.
    Unchanged,
    /// A delete or an expired revision keeps it out, of which its sender should be told.
    Covered,
    /// It becomes the key's active record.
    Replace,
    /// It is a delete command, and takes the key for the length of the delete window.
    Delete { found_nothing: bool, is_relayed: bool },
    /// It is a delete command or an expired revision that does not take the key. It retires at
    /// once, beside what the key holds.
    Retire,
    /// It has expired, but takes the place of the older revision that the key holds.
    EndOlder,
    /// It is a part of a blob, and becomes active together with the rest of its generation.
    JoinGeneration,
}

/// Decides what a record does to its key.
pub fn decide(contest: &Contest<'_>) -> Result<Fate, Refusal> {
    let Contest { record, slot, .. } = *contest;
    if record.is_delete() {
        return decide_delete(contest);
    }
    if record.is_expired(contest.now) {
        return decide_expired(contest);
    }
    if !slot.holds(record) && contest.is_covered() {
        return Ok(Fate::Covered);
    }
    match contest.shape {
        Shape::Blob { part: BlobPart::Manifest, .. } => Ok(decide_manifest(contest)),
        Shape::Blob { part: BlobPart::Chunk(index), .. } => decide_chunk(contest, index),
        _ => decide_single(contest),
    }
}

/// Whether the `expired` revision covers the record in `slot`. A blob ends by its manifest.
pub fn ends_older(expired: &Record, slot: &Slot) -> bool {
    !is_chunk(expired) && slot.unlapsed().is_some_and(|holder| covers(expired, holder))
}

/// Whether the `expired` revision may have replaced a record that this node has not seen. A peer
/// offers such a revision only once, which may be before another peer brings the older record.
pub fn may_end_unseen(expired: &Record, source: Source) -> bool {
    matches!(source, Source::Peer { .. })
        && expired.seq() > 1
        && !is_chunk(expired)
        && expired.shape().is_ok_and(keeps_retired)
}

fn decide_expired(contest: &Contest<'_>) -> Result<Fate, Refusal> {
    // A local write that has expired already is a mistake, so it must not end the old revision.
    if contest.source != Source::Local {
        if ends_older(contest.record, contest.slot) {
            return Ok(Fate::EndOlder);
        } else if contest.ends_inactive {
            return Ok(Fate::Retire);
        }
    }
    Err(Cause::Expired.because("it ran out before it could be stored"))
}

/// Decides on a record that is no part of a blob.
fn decide_single(contest: &Contest<'_>) -> Result<Fate, Refusal> {
    let Contest { record, slot, .. } = *contest;
    if let (Shape::Message { .. }, Some(first)) = (contest.shape, slot.unlapsed()) {
        let is_same_sender = first.pubkey() == record.pubkey();
        Cause::PermissionDenied.unless(is_same_sender, "another sender has this message id")?;
    }
    let loses = !contest.holder_lost_permission
        && slot.active().is_some_and(|holder| holder.rank() >= record.rank());
    Ok(if loses { Fate::Unchanged } else { Fate::Replace })
}

fn decide_delete(contest: &Contest<'_>) -> Result<Fate, Refusal> {
    let Contest { record: command, slot, source, .. } = *contest;
    if contest.retired.iter().any(|earlier| supersedes(&earlier.record, command)) {
        return Ok(Fate::Unchanged);
    }
    let found_nothing = match slot {
        Slot::Empty => true,
        Slot::Lapsed(_) => false,
        // This delete could not retire beside the record, so it would leave no trace at all.
        Slot::Hidden(..) if !keeps_retired(contest.shape) => false,
        Slot::Active(holder, _) | Slot::Hidden(holder, _) => {
            if !contest.removes(holder) {
                let is_too_old = source == Source::Local && command.seq() >= holder.seq();
                let detail = "the record is dated too long after this delete, and stays";
                Cause::DeleteTooOld.unless(!is_too_old, detail)?;
                return Ok(Fate::Retire);
            }
            false
        }
        Slot::Deleted(earlier) => {
            if earlier.command.rank() >= command.rank() && !contest.holder_lost_permission {
                let adds_nothing = supersedes(&earlier.command, command);
                return Ok(if adds_nothing { Fate::Unchanged } else { Fate::Retire });
            }
            earlier.found_nothing
        }
    };
    // Each node's window starts on receipt, so an old delete that removed nothing could be handed
    // back and forth for ever.
    let is_recent = command.issue_time() + contest.delete_window > contest.now.time;
    Ok(Fate::Delete {
        found_nothing: found_nothing && !source.is_trusted(),
        is_relayed: slot.retained().is_some() || is_recent,
    })
}

fn decide_manifest(contest: &Contest<'_>) -> Fate {
    let Contest { record, slot, .. } = *contest;
    let outranks = |rival: &Record| rival.rank() > record.rank();
    let loses = if contest.source.is_staged() {
        // A staged manifest brings all its chunks. Even if we hold it, they may differ from ours.
        slot.active().is_some_and(outranks)
    } else {
        slot.active().is_some_and(|holder| holder.rank() >= record.rank())
            || contest.pending_manifest.is_some_and(outranks)
    };
    if loses { Fate::Unchanged } else { Fate::JoinGeneration }
}

fn decide_chunk(contest: &Contest<'_>, index: u32) -> Result<Fate, Refusal> {
    let Contest { record: chunk, slot, manifest_slot, pending_manifest, .. } = *contest;
    let active_manifest = manifest_slot.active();
    if let Some(manifest) = active_manifest
        && takes_chunk(manifest, index, chunk)?
    {
        // The blob has these bytes already, so at most the signature is new.
        let loses = slot.active().is_some_and(|holder| holder.rank() >= chunk.rank());
        return Ok(if loses { Fate::Unchanged } else { Fate::Replace });
    }

    let own_manifest = match pending_manifest {
        Some(manifest) if takes_chunk(manifest, index, chunk)? => Some(manifest),
        _ => None,
    };
    if own_manifest.is_none() && contest.source == Source::Local {
        let has_any_manifest = active_manifest.is_some() || pending_manifest.is_some();
        Cause::InvalidManifest.unless(has_any_manifest, "a blob's manifest must come first")?;
        return Err(Cause::InvalidChunk.because(WRONG_CHUNK));
    }
    // A better generation may have become active while this one was pending.
    let loses = match (active_manifest, own_manifest) {
        (None, _) => false,
        (Some(active), Some(own)) => active.rank() > own.rank(),
        (Some(active), None) => generation_rank(active) > generation_rank(chunk),
    };
    Ok(if loses { Fate::Unchanged } else { Fate::JoinGeneration })
}

impl Contest<'_> {
    /// Whether a delete or an expired revision that the store holds keeps the record out.
    fn is_covered(&self) -> bool {
        let is_chunk = is_chunk(self.record);
        let in_slot = match if is_chunk { self.manifest_slot } else { self.slot } {
            Slot::Deleted(_) if self.holder_lost_permission => None,
            Slot::Deleted(delete) => Some(&delete.command),
            // This revision cannot retire, so no peer can be told of it. If it kept a peer's record
            // out, the two nodes would disagree.
            Slot::Lapsed(_) if self.source.is_replica() && !keeps_retired(self.shape) => None,
            slot => slot.retained().filter(|holder| holder.is_expired(self.now)),
        };
        let mut held = in_slot.into_iter().chain(self.retired.iter().map(|it| &it.record));
        held.any(|cover| match cover.is_delete() {
            true => covers(cover, self.record) && !self.starts_name_anew(cover),
            // A chunk's rank says nothing of its manifest's, so only the seq can rule it out.
            false => covers(cover, self.record) && (!is_chunk || self.record.seq() < cover.seq()),
        })
    }

    /// Whether the record lies under a name, has another signer than `delete`, and has the very
    /// same issue time. The dates cannot tell their order then, so the order of arrival does.
    fn starts_name_anew(&self, delete: &Record) -> bool {
        are_rival_signers(delete, self.record) && self.record.issue_time() == delete.issue_time()
    }

    /// Whether the delete command removes `holder`.
    fn removes(&self, holder: &Record) -> bool {
        let command = self.record;
        // A write from a time when the clock was far ahead is out of any new delete's reach. No
        // source has taken it, so removing it here is enough.
        let is_new_and_ours =
            !self.source.is_replica() && command.issue_time() + MAX_CLOCK_SKEW >= self.now.time;
        let takes_back = is_new_and_ours && self.is_unconfirmed && holder.seq() <= command.seq();
        self.holder_lost_permission || covers(command, holder) || takes_back
    }
}

/// What has become of a part of a blob that was answered with [`Outcome::Pending`]. Later parts
/// may have completed its generation, or a better generation may have pushed it out.
///
/// `part` is its hash, and `active` is the record that its key holds now.
pub fn of_pending_part(part: Hash, active: Option<&Record>, is_still_pending: bool) -> Outcome {
    if active.is_some_and(|record| record.hash() == part) {
        Outcome::Stored
    } else if is_still_pending {
        Outcome::Pending
    } else {
        Outcome::Unchanged
    }
}

/// Whether `chunk` is chunk number `index` of the generation that `manifest` describes.
pub fn takes_chunk(manifest: &Record, index: u32, chunk: &Record) -> Result<bool, Refusal> {
    Ok(Manifest::of(manifest, &BlobLimits::NONE)?.takes(manifest, index, chunk))
}

/// The part of a manifest's rank that its chunks share: seq, then expiry height.
pub fn generation_rank(part: &Record) -> [u64; 2] {
    let [seq, expiry_height, ..] = part.generation();
    [seq, expiry_height]
}

pub fn is_chunk(record: &Record) -> bool {
    matches!(record.shape(), Ok(Shape::Blob { part: BlobPart::Chunk(_), .. }))
}

/// The key under which the record is offered and covered: its own, or for a chunk its manifest's.
pub fn object_key(record: &Record) -> Cow<'_, [u8]> {
    match record.shape() {
        Ok(Shape::Blob { path, part: BlobPart::Chunk(_), .. }) => {
            BlobPart::Manifest.key(path).into_bytes().into()
        }
        _ => record.key_bytes().into(),
    }
}
