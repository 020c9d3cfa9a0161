//! Applying one admitted record: it looks up what `rules::fate` needs, and carries out the answer.

use std::{slice, sync::atomic::Ordering::SeqCst};

use super::{
    blobs,
    candidate::Candidate,
    displace, expiry, outbox, owners,
    retire::{retire, retire_beside},
    room,
    succession::hand_over,
    timing,
    writer::Writer,
};
use crate::{
    Error, Result,
    record::{BlobPart, Record, Shape},
    store::{
        rules::{
            cover::covers,
            fate::{self, Contest, Fate},
            keeping::Errand,
            source::Outcome,
        },
        schema::{
            changes::Notice,
            pending::{self, PendingPart},
            slot::{Notes, Slot, StoredDelete},
        },
    },
};

/// What became of a record that broke no rule.
#[derive(Clone, Copy, Debug)]
pub struct Applied {
    pub outcome: Outcome,
    /// Whether a delete or an expired revision kept it out.
    pub is_covered: bool,
}

/// Stores the candidate if it wins its key and there is room. A refusal changes no record.
pub fn apply(writer: &mut Writer<'_>, candidate: Candidate<'_>) -> Result<Applied> {
    loop {
        match apply_once(writer, candidate) {
            Err(Error::Unavailable(shortage)) if expiry::make_room(writer, &shortage)? => {}
            result => return result,
        }
    }
}

/// Removes a record, or the whole blob if it is a manifest. No delete command is left.
pub fn remove(writer: &mut Writer<'_>, old: &Slot) -> Result<()> {
    let Some(record) = old.unlapsed() else { return Ok(()) };
    writer.set(old, &Slot::Empty, Notice::default())?;
    if let Shape::Blob { path, .. } = record.shape()? {
        blobs::remove_chunks(writer, path, 0)?;
    }
    Ok(())
}

fn apply_once(writer: &mut Writer<'_>, candidate: Candidate<'_>) -> Result<Applied> {
    let Candidate { record, source, .. } = candidate;
    let shape = record.shape()?;
    let object_key = fate::object_key(record);
    let slot = writer.slot(record.key_bytes())?;
    let manifest_slot =
        if fate::is_chunk(record) { writer.slot(&object_key)? } else { Slot::Empty };
    let pending_manifest = pending_manifest(writer, record, shape)?;
    let retired = owners::valid_retired(writer, &object_key, record)?;
    let contest = Contest {
        record,
        shape,
        source,
        slot: &slot,
        holder_lost_permission: match slot.signed() {
            Some(holder) => owners::has_other_lost_permission(writer, holder, record)?,
            None => false,
        },
        retired: &retired,
        // Only the fate of a delete depends on this, so it is not read for other records.
        is_unconfirmed: record.is_delete() && is_unconfirmed(writer, &object_key, &slot)?,
        ends_inactive: !record.is_delete()
            && record.is_expired(writer.now)
            && timing::ends_inactive(writer.rows(), record, source, writer.time)?,
        manifest_slot: &manifest_slot,
        pending_manifest: pending_manifest.as_ref(),
        now: writer.now,
        delete_window: writer.context.policy.delete_window,
    };

    let fate = fate::decide(&contest)?;
    let outcome = carry_out(writer, candidate, &contest, fate)?;
    outbox::note_outcome(writer, &contest, fate, outcome)?;
    Ok(Applied { outcome, is_covered: fate == Fate::Covered })
}

/// Whether `slot` holds a write of this node that no source has shown.
fn is_unconfirmed(writer: &Writer<'_>, key: &[u8], slot: &Slot) -> Result<bool> {
    if writer.keeps_errands {
        return Ok(writer.errand(key)? == Some(Errand::Confirm));
    }
    // Without a source nothing is ever confirmed. But a record that is not marked as an own write
    // may be a peer's, unless the store has never sent anything to one.
    Ok(slot.notes().own_change.is_some() || writer.context.sent_through.load(SeqCst) == 0)
}

fn carry_out(
    writer: &mut Writer<'_>,
    candidate: Candidate<'_>,
    contest: &Contest<'_>,
    fate: Fate,
) -> Result<Outcome> {
    let Contest { record, shape, source, slot: old, .. } = *contest;
    match fate {
        Fate::Unchanged | Fate::Covered => {
            remember_refusal(writer, contest, fate)?;
            Ok(Outcome::Unchanged)
        }
        Fate::Replace => {
            room::check_records(writer, candidate, slice::from_ref(record), slice::from_ref(old))?;
            let new = Slot::Active(record.clone(), hand_over(writer, old, record, source)?);
            writer.set(old, &new, candidate.notice(record, old))?;
            Ok(Outcome::Stored)
        }
        Fate::Delete { found_nothing, is_relayed } => {
            if found_nothing && matches!(old, Slot::Empty) {
                room::check_absent_delete(writer, record, source)?;
            }
            let mut notice = candidate.notice(record, old);
            if !is_relayed {
                notice.event = None;
            }
            let delete = StoredDelete {
                command: record.clone(),
                until: writer.now.time + contest.delete_window,
                is_relayed,
                found_nothing,
                notes: hand_over(writer, old, record, source)?,
            };
            writer.set(old, &Slot::Deleted(delete), notice)?;
            if let Shape::Blob { path, part: BlobPart::Manifest, .. } = shape {
                blobs::remove_chunks(writer, path, 0)?;
                blobs::remove_pending_through(writer, path, record.seq())?;
            }
            Ok(Outcome::Stored)
        }
        Fate::Retire => {
            let found_nothing = if record.is_delete() {
                !source.is_trusted()
            } else {
                !displace::has_copy_ended_by(writer.rows(), record)?
            };
            retire_beside(writer, record, old.signed(), found_nothing)?;
            displace::drop_outdated(writer, record, false)?;
            Ok(Outcome::Unchanged)
        }
        Fate::EndOlder => {
            let notes = Notes { ends_early: true, ..hand_over(writer, old, record, source)? };
            if record.is_expired(writer.confirmed()) || matches!(shape, Shape::Blob { .. }) {
                remove(writer, old)?;
                retire(writer, record, false)?;
            } else {
                // The clock may be wrong, and then this revision is the one to come back.
                writer.set(old, &Slot::Hidden(record.clone(), notes), Notice::default())?;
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

/// Makes sure that whatever has just kept a record out goes on doing so after its own end.
fn remember_refusal(writer: &mut Writer<'_>, contest: &Contest<'_>, fate: Fate) -> Result<()> {
    let Contest { record: loser, slot, retired, .. } = *contest;
    if loser.is_delete() {
        return displace::drop_outdated(writer, loser, false);
    }
    if fate::is_chunk(loser) {
        return Ok(());
    }
    match slot {
        Slot::Active(holder, notes) | Slot::Hidden(holder, notes)
            if !notes.ends_early && covers(holder, loser) && holder.ends_before(loser) =>
        {
            writer.rewrite(slot, &slot.noting(Notes { ends_early: true, ..*notes }))?;
        }
        Slot::Lapsed(holder) if fate == Fate::Covered && covers(holder, loser) => {
            retire(writer, holder, false)?;
        }
        Slot::Deleted(delete) if delete.found_nothing && covers(&delete.command, loser) => {
            let useful = StoredDelete { found_nothing: false, ..delete.clone() };
            writer.rewrite(slot, &Slot::Deleted(useful))?;
        }
        _ => {}
    }
    for entry in retired.iter().filter(|it| it.found_nothing && covers(&it.record, loser)) {
        retire(writer, &entry.record, false)?;
    }
    Ok(())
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
