//! What a record does to its key.
//!
//! [`decide`] is asked about every record and delete command, from every source. `tests.rs` shows
//! all of its cases as a table. Whether there is room for a winner is a matter for `quota`.

#[cfg(test)]
mod tests;

use std::time::Duration;

use super::source::{Outcome, Source};
use crate::{
    record::{BlobLimits, BlobPart, Cause, Hash, Manifest, Moment, Record, Refusal, Shape},
    store::schema::{slot::Slot, staging::Staged},
};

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
    /// Whether the key holds a write of this node that no trusted peer has shown yet.
    pub is_unconfirmed: bool,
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
    /// It becomes the key's active record.
    Replace,
    /// It is a delete command, and takes the key for the length of the delete window.
    Delete { found_nothing: bool, is_relayed: bool },
    /// It is a part of a blob, and becomes active together with the rest of its generation.
    JoinGeneration,
}

/// Decides what a record does to its key.
pub fn decide(contest: &Contest<'_>) -> Result<Fate, Refusal> {
    if contest.record.is_delete() {
        return Ok(decide_delete(contest));
    }
    if contest.record.is_expired(contest.now) {
        return Err(Cause::Expired.because("it ran out before it could be stored"));
    }
    match contest.shape {
        Shape::Blob { part: BlobPart::Manifest, .. } => Ok(decide_manifest(contest)),
        Shape::Blob { part: BlobPart::Chunk(index), .. } => decide_chunk(contest, index),
        _ => decide_single(contest),
    }
}

/// Decides on a record that is no part of a blob.
fn decide_single(contest: &Contest<'_>) -> Result<Fate, Refusal> {
    let Contest { record, slot, .. } = *contest;
    if contest.overrides() {
        return Ok(if slot.holds(record) { Fate::Unchanged } else { Fate::Replace });
    }
    if let (Shape::Message { .. }, Some(first)) = (contest.shape, slot.retained()) {
        let is_same_sender = first.pubkey() == record.pubkey();
        Cause::PermissionDenied.unless(is_same_sender, "another sender has this message id")?;
    }
    let loses = match slot {
        _ if contest.holder_lost_permission => false,
        Slot::Empty | Slot::Lapsed(_) => false,
        Slot::Active(holder) => holder.rank() >= record.rank() && !holder.is_expired(contest.now),
        Slot::Deleted(delete) => {
            record.seq() <= delete.command.seq() && !contest.starts_name_anew(&delete.command)
        }
    };
    Ok(if loses { Fate::Unchanged } else { Fate::Replace })
}

fn decide_delete(contest: &Contest<'_>) -> Fate {
    let Contest { record: command, slot, .. } = *contest;
    let (loses, found_nothing) = match slot {
        Slot::Empty => (false, true),
        // A delete also removes a record of its own seq, so their order does not matter.
        Slot::Active(holder) | Slot::Lapsed(holder) => (holder.seq() > command.seq(), false),
        Slot::Deleted(earlier) => (earlier.command.rank() >= command.rank(), earlier.found_nothing),
    };
    if loses && !contest.holder_lost_permission {
        return Fate::Unchanged;
    }
    // Each node's window starts on receipt, so an old delete that removed nothing could be handed
    // back and forth for ever.
    let is_recent = command.issue_time() + contest.delete_window > contest.now.time;
    Fate::Delete { found_nothing, is_relayed: slot.retained().is_some() || is_recent }
}

fn decide_manifest(contest: &Contest<'_>) -> Fate {
    let Contest { record, slot, .. } = *contest;
    if contest.overrides() {
        return Fate::JoinGeneration;
    }
    let outranks = |rival: &Record| rival.rank() > record.rank();
    let loses = if contest.source.is_staged() {
        // A staged manifest brings all its chunks. Even if we hold it, they may differ from ours.
        slot.active().is_some_and(outranks)
    } else {
        slot.active().is_some_and(|holder| holder.rank() >= record.rank())
            || contest.pending_manifest.is_some_and(outranks)
    };
    if loses || is_under_floor(record, slot) { Fate::Unchanged } else { Fate::JoinGeneration }
}

fn decide_chunk(contest: &Contest<'_>, index: u32) -> Result<Fate, Refusal> {
    let Contest { record: chunk, slot, manifest_slot, pending_manifest, .. } = *contest;
    if is_under_floor(chunk, manifest_slot) {
        return Ok(Fate::Unchanged);
    }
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
        return Err(Cause::InvalidChunk.because("it does not fit the manifest"));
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
    /// Whether the record takes its key whatever its rank. A Mirror copies its source exactly,
    /// except over our own writes that the source may not have seen yet. Deletes always compete,
    /// and chunks follow their manifest.
    pub fn overrides(&self) -> bool {
        self.source == Source::Mirror
            && !self.is_unconfirmed
            && !self.record.is_delete()
            && !is_chunk(self.record)
    }

    /// Whether another of a name's keys is starting again from a low seq, after `delete`. A
    /// record from before the delete is no new start, but a replay of what was deleted.
    fn starts_name_anew(&self, delete: &Record) -> bool {
        self.shape.owned_path().is_some()
            && self.record.pubkey() != delete.pubkey()
            && self.record.issue_time() >= delete.issue_time()
    }
}

/// Whether a Mirror leaves the active record `local` for its staged rows to compete with. If not,
/// the source lacks the key, and the record is removed.
///
/// `copy` and `delete` are what the Mirror has staged under the same key.
pub fn survives_mirror(
    local: &Record,
    copy: Option<&Staged>,
    delete: Option<&Staged>,
    is_unconfirmed: bool,
) -> bool {
    // A copy that we would refuse today still shows that the source holds our record.
    let has_copy = copy.is_some_and(|it| it.is_admitted || it.record.hash() == local.hash());
    // The delete will remove the record itself, and leave a floor.
    let has_delete = delete.is_some_and(|it| it.is_admitted && it.record.seq() >= local.seq());
    // A chunk stays or goes with its manifest.
    has_copy || has_delete || is_unconfirmed || is_chunk(local)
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

/// Whether the blob's manifest was deleted at the seq of `part` or above.
fn is_under_floor(part: &Record, manifest_slot: &Slot) -> bool {
    matches!(manifest_slot, Slot::Deleted(delete) if part.seq() <= delete.command.seq())
}
