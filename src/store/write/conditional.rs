//! Writing a conditional batch: all of its records, or none.

use std::mem;

use super::{
    admit::Admitted,
    apply::apply,
    batch::{BatchOutcome, Expected, KeyState, naming_key},
    candidate::{Announce, Candidate},
    owners,
    writer::Writer,
};
use crate::{
    Result, Unavailable,
    record::{Cause, Key, Record},
    store::rules::{
        fate,
        quota::lacks_room,
        source::{Outcome, Source},
    },
};

/// Stores all of `batch` if every condition holds. `expected` has the condition of each record, in
/// the same order.
pub fn write(
    writer: &mut Writer<'_>,
    batch: &[&Admitted],
    expected: &[Expected],
) -> Result<BatchOutcome> {
    let mut unmet: Vec<&Record> = Vec::new();
    for (admitted, &expected) in batch.iter().zip(expected) {
        let found = writer.active().get(admitted.record.key_bytes())?;
        if expected != Expected::Any && expected != Expected::from(found.as_ref()) {
            unmet.push(&admitted.record);
        }
    }
    if !unmet.is_empty() {
        // A batch that is sent again after a lost reply fails its conditions, because its first
        // sending has changed the keys. That is no conflict.
        if are_all_stored(writer, batch)? {
            return Ok(BatchOutcome::Unchanged);
        }
        return conflict(writer, &unmet);
    }

    // The resolver's answers are stored whatever becomes of the batch, as for a single record.
    for Admitted { record, clearance, .. } in batch {
        owners::recheck(writer, record, clearance.resolution.as_deref())
            .map_err(|error| naming_key(record, error))?;
    }
    // The answer for one record may have ruled out the signer of an earlier one.
    for Admitted { record, .. } in batch {
        if owners::has_lost_permission(writer, record)? {
            return Err(Unavailable::Contended.into());
        }
    }

    let head = writer.head();
    let losers = writer.all_or_none(|writer| apply_all(writer, batch), Vec::is_empty)?;
    if !losers.is_empty() {
        return conflict(writer, &losers);
    }
    Ok(if writer.head() == head { BatchOutcome::Unchanged } else { BatchOutcome::Stored })
}

/// Returns the records that lost their keys.
fn apply_all<'a>(writer: &mut Writer<'_>, batch: &[&'a Admitted]) -> Result<Vec<&'a Record>> {
    let mut queue = batch.to_vec();
    // Deletes go first because they make room, and chunks last because they need their manifest.
    queue.sort_by_key(|it| (!it.record.is_delete(), fate::is_chunk(&it.record)));
    let mut losers = Vec::new();
    for is_last_round in [false, true] {
        for admitted in mem::take(&mut queue) {
            let record = &*admitted.record;
            let candidate = Candidate {
                record,
                capacity: admitted.clearance.capacity,
                source: Source::Local,
                announce: Announce::Write,
            };
            match apply(writer, candidate).map(|applied| applied.outcome) {
                Ok(Outcome::Unchanged) if !is_stored(writer, record)? => losers.push(record),
                Ok(_) => {}
                // The batch is a conflict already, and a chunk may fail only because its manifest
                // has lost.
                Err(error) if error.is_verdict() && !losers.is_empty() => {}
                Err(error) if lacks_room(&error) && !is_last_round => queue.push(admitted),
                Err(error) => return Err(naming_key(record, error)),
            }
        }
    }
    if losers.is_empty() {
        for Admitted { record, .. } in batch {
            if !is_stored(writer, record)? {
                let detail = "a batch needs a blob's manifest and all its chunks";
                return Err(naming_key(record, Cause::InvalidChunk.because(detail).into()));
            }
        }
    }
    Ok(losers)
}

fn are_all_stored(writer: &Writer<'_>, batch: &[&Admitted]) -> Result<bool> {
    for Admitted { record, .. } in batch {
        if !is_stored(writer, record)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn is_stored(writer: &Writer<'_>, record: &Record) -> Result<bool> {
    Ok(writer.slot(record.key_bytes())?.holds(record))
}

fn conflict(writer: &Writer<'_>, records: &[&Record]) -> Result<BatchOutcome> {
    let mut states = Vec::new();
    for record in records {
        states.push(KeyState::read(writer.active(), &Key::new(record.key())?)?);
    }
    Ok(BatchOutcome::Conflict(states))
}
