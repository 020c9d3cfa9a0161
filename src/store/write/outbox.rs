//! Which errand a key has once a record has been applied to it.

use super::writer::Writer;
use crate::{
    Result,
    store::{
        rules::{
            fate::{self, Contest, Fate},
            keeping::Errand,
            source::{Outcome, Source},
        },
        schema::slot::Notes,
    },
};

/// Makes an own write unconfirmed, and ends the errand of a key whose record a source has shown.
pub(super) fn note_outcome(
    writer: &mut Writer<'_>,
    contest: &Contest<'_>,
    fate: Fate,
    outcome: Outcome,
) -> Result<()> {
    let Contest { record, source, slot, .. } = *contest;
    let key = fate::object_key(record);
    let was_there = outcome == Outcome::Unchanged && slot.holds(record) && !fate::is_chunk(record);
    match source {
        Source::Local | Source::Import | Source::Snapshot => {
            if fate == Fate::EndOlder && !writer.slot(&key)?.holds(record) {
                return writer.set_errand(&key, Some(Errand::Share));
            }
            // If a caller puts a record that a peer brought earlier, it becomes an own write. That
            // caller gets the same guarantees as any other.
            let is_adopted = was_there && slot.notes().own_change.is_none();
            if is_adopted {
                let slot = writer.slot(&key)?;
                let notes = Notes { own_change: Some(writer.head()), ..slot.notes() };
                writer.rewrite(&slot, &slot.noting(notes))?;
            }
            if outcome == Outcome::Stored || is_adopted {
                writer.set_errand(&key, Some(Errand::Confirm))?;
            }
        }
        // The source should hear of what covers its record. A connection tells its peer by itself,
        // but a Mirror is installed apart from any connection, so the key gets an errand.
        Source::Mirror if fate == Fate::Covered => add_if_none(writer, &key, Errand::Share)?,
        _ if source.is_trusted() && (outcome == Outcome::Stored || was_there) => {
            writer.end_errand(&key)?;
        }
        Source::Mirror | Source::Peer { .. } => {}
    }
    Ok(())
}

fn add_if_none(writer: &mut Writer<'_>, key: &[u8], errand: Errand) -> Result<()> {
    if writer.errand(key)?.is_none() {
        writer.set_errand(key, Some(errand))?;
    }
    Ok(())
}
