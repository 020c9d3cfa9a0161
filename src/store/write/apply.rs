//! Applying one admitted record: it looks up what `rules::fate` needs, and carries out the answer.

use std::slice;

use super::{blobs, candidate::Candidate, owners, room, writer::Writer};
use crate::{
    Result,
    record::{BlobPart, Record, Shape},
    store::{
        rules::{
            fate::{self, Contest, Fate},
            source::{Outcome, Source},
        },
        schema::{
            changes::Notice,
            pending::{self, PendingPart},
            slot::{Slot, StoredDelete},
        },
    },
};

/// Stores the candidate if it wins its key and there is room.
///
/// A refusal leaves the active records as they were, unless the candidate is a Mirror's.
pub fn apply(writer: &mut Writer<'_>, candidate: Candidate<'_>) -> Result<Outcome> {
    let Candidate { record, source, .. } = candidate;
    let replication = &writer.context.replication;
    let shape = record.shape()?;
    let slot = writer.slot(record.key_bytes())?;
    let manifest_slot = match shape {
        Shape::Blob { path, part: BlobPart::Chunk(_), .. } => {
            writer.slot(BlobPart::Manifest.key(path).as_bytes())?
        }
        _ => Slot::Empty,
    };
    let pending_manifest = pending_manifest(writer, record, shape)?;
    let contest = Contest {
        record,
        shape,
        source,
        slot: &slot,
        holder_lost_permission: has_holder_lost_permission(writer, &slot, record)?,
        // Only a Mirror cares, and the others are spared the read.
        is_unconfirmed: source == Source::Mirror
            && replication.is_unconfirmed(writer.rows(), record)?,
        manifest_slot: &manifest_slot,
        pending_manifest: pending_manifest.as_ref(),
        now: writer.now,
        delete_window: writer.context.policy.delete_window,
    };

    let fate = fate::decide(&contest)?;
    let outcome = match carry_out(writer, candidate, &contest, fate) {
        Ok(outcome) => outcome,
        Err(error) => {
            // The source no longer has our record, so it must go even if its successor cannot come.
            if error.is_verdict() && contest.overrides() && !slot.holds(record) {
                remove(writer, &slot)?;
            }
            return Err(error);
        }
    };
    if writer.tracks_writes {
        let now = writer.now.time;
        replication.note_outcome(writer.rows_mut(), record, source, outcome, now)?;
    }
    Ok(outcome)
}

/// Removes an active record, or the whole blob if it is a manifest. No delete command is left.
pub fn remove(writer: &mut Writer<'_>, old: &Slot) -> Result<()> {
    let Some(record) = old.active() else { return Ok(()) };
    writer.set(old, &Slot::Empty, Notice::default())?;
    if let Shape::Blob { path, .. } = record.shape()? {
        blobs::remove_chunks(writer, path, 0)?;
    }
    Ok(())
}

fn carry_out(
    writer: &mut Writer<'_>,
    candidate: Candidate<'_>,
    contest: &Contest<'_>,
    fate: Fate,
) -> Result<Outcome> {
    let Contest { record, shape, slot: old, .. } = *contest;
    match fate {
        Fate::Unchanged => Ok(Outcome::Unchanged),
        Fate::Replace => {
            room::check_records(writer, candidate, slice::from_ref(record), slice::from_ref(old))?;
            writer.set(old, &Slot::Active(record.clone()), candidate.notice(record, old))?;
            Ok(Outcome::Stored)
        }
        Fate::Delete { found_nothing, is_relayed } => {
            if matches!(old, Slot::Empty) {
                room::check_absent_delete(writer, record)?;
            }
            let mut notice = candidate.notice(record, old);
            if !is_relayed {
                notice.event = None;
            }
            let until = writer.now.time + contest.delete_window;
            let delete = StoredDelete { command: record.clone(), until, is_relayed, found_nothing };
            writer.set(old, &Slot::Deleted(delete), notice)?;
            if let Shape::Blob { path, part: BlobPart::Manifest, .. } = shape {
                blobs::remove_chunks(writer, path, 0)?;
                blobs::remove_pending_through(writer, path, record.seq())?;
            }
            Ok(Outcome::Stored)
        }
        Fate::JoinGeneration => {
            let Shape::Blob { path, part, .. } = shape else {
                unreachable!("only a part of a blob has a generation");
            };
            blobs::join_generation(writer, candidate, path, part, contest.pending_manifest)
        }
    }
}

fn pending_manifest(
    writer: &Writer<'_>,
    record: &Record,
    shape: Shape<'_>,
) -> Result<Option<Record>> {
    let Shape::Blob { path, .. } = shape else { return Ok(None) };
    let row_key = pending::manifest_key(path, record.generation());
    Ok(PendingPart::get(writer.rows(), &row_key)?.map(|part| part.record))
}

fn has_holder_lost_permission(writer: &Writer<'_>, slot: &Slot, record: &Record) -> Result<bool> {
    match slot.signed() {
        // The signer of `record` has just been checked, so only another one can have lost the key.
        Some(holder) if holder.pubkey() != record.pubkey() => {
            owners::has_lost_permission(writer, holder)
        }
        _ => Ok(false),
    }
}
