//! What is kept of a key's holder when another record takes its place.

use std::sync::atomic::Ordering::SeqCst;

use super::{
    displace, owners,
    retire::{retire, retire_beside},
    writer::Writer,
};
use crate::{
    Result,
    record::Record,
    store::{
        rules::{
            cover::{covers, supersedes},
            fate::is_chunk,
            keeping::{self, Delivery, Errand},
            source::Source,
        },
        schema::{
            displaced::{self, Displaced, DisplacedReason},
            retired::Retired,
            slot::{Notes, Slot},
        },
    },
};

/// Prepares for `winner` to replace `old`, and returns the notes for the winner's row.
///
/// For a blob it must be called for the manifest first, while the old chunks are still there.
pub fn hand_over(
    writer: &mut Writer<'_>,
    old: &Slot,
    winner: &Record,
    source: Source,
) -> Result<Notes> {
    let mut notes = Notes::default();
    if is_chunk(winner) {
        return Ok(notes);
    }
    if must_be_displaced(writer, old, winner, source)? {
        displace::keep_copy(writer, old, DisplacedReason::Conflict)?;
        writer.log_conflict(old.current().expect("only a slot with a record is displaced"));
    }
    let copy =
        Displaced::get(writer.rows(), &displaced::row_key(winner.key_bytes(), winner.hash()))?;
    displace::drop_outdated(writer, winner, true)?;
    match old {
        Slot::Deleted(delete) if !(winner.is_delete() && supersedes(winner, &delete.command)) => {
            retire_beside(writer, &delete.command, Some(winner), delete.found_nothing)?;
        }
        Slot::Hidden(record, old_notes) if old_notes.ends_early => retire(writer, record, false)?,
        Slot::Active(record, old_notes) if !winner.is_delete() => {
            let can_expire = winner.ttl().is_some() || winner.expiry_height().is_some();
            notes.ends_early = winner.ends_before(record) || (old_notes.ends_early && can_expire);
        }
        _ => {}
    }
    if winner.shape()?.owned_path().is_some() {
        forget_former_owners(writer, winner)?;
    }
    // An own write is still one when a peer brings it back.
    if !source.is_replica() || copy.is_some_and(|copy| copy.is_own) {
        notes.own_change = Some(writer.head() + 1);
    }
    Ok(notes)
}

/// Whether losing the key to `winner` would destroy a write that nobody meant to replace.
fn must_be_displaced(
    writer: &Writer<'_>,
    old: &Slot,
    winner: &Record,
    source: Source,
) -> Result<bool> {
    let Some(loser) = old.current() else { return Ok(false) };
    // Such a record loses only because a clock that may be wrong has expired it.
    let would_stay =
        if winner.is_delete() { !covers(winner, loser) } else { loser.rank() > winner.rank() };
    if matches!(old, Slot::Hidden(..)) && would_stay {
        return Ok(true);
    }
    if !source.is_replica() || !displace::is_own(writer, old)? {
        return Ok(false);
    }
    Ok(keeping::is_conflict(loser, winner, delivery(writer, loser, old.notes())?))
}

fn delivery(writer: &Writer<'_>, own: &Record, notes: Notes) -> Result<Delivery> {
    let is_unconfirmed = writer.errand(own.key_bytes())? == Some(Errand::Confirm);
    if writer.keeps_errands && !is_unconfirmed {
        return Ok(Delivery::Arrived);
    }
    let sent_through = writer.context.sent_through.load(SeqCst);
    if notes.own_change.is_none_or(|change| change > sent_through) {
        return Ok(Delivery::Unsent);
    }
    Ok(if is_unconfirmed { Delivery::Unconfirmed } else { Delivery::Arrived })
}

/// Forgets what a name's former owners have retired under the key. It covers nothing any more, and
/// could keep the key's next seq needlessly high.
fn forget_former_owners(writer: &mut Writer<'_>, winner: &Record) -> Result<()> {
    let key = winner.key_bytes();
    let valid = owners::valid_retired(writer, key, winner)?;
    if valid.len() < Retired::of_key(writer.rows(), key)?.len() {
        writer.set_retired(key, &valid)?;
    }
    Ok(())
}
