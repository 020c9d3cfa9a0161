//! Keeping a copy of a record that leaves the active view, and dropping it later.

use super::writer::Writer;
use crate::{
    Result,
    db::{RowWalk, Rows},
    record::{BlobLimits, BlobPart, Hash, Key, Manifest, Record, Shape},
    store::{
        rules::keeping::{self, Errand},
        schema::{
            column,
            counters::Counter,
            deadlines::{self, Deadline},
            displaced::{self, Displaced, DisplacedReason},
            slot::Slot,
        },
    },
};

/// Whether `slot` holds an own write. An unconfirmed one counts even if its row does not say so,
/// because it was there before the node had a source.
pub fn is_own(writer: &Writer<'_>, slot: &Slot) -> Result<bool> {
    let Some(record) = slot.current() else { return Ok(false) };
    Ok(slot.notes().own_change.is_some()
        || writer.errand(record.key_bytes())? == Some(Errand::Confirm))
}

/// Copies what `slot` holds to the displaced records, with its chunks if it is a manifest. The
/// caller then removes or replaces it.
pub fn keep_copy(writer: &mut Writer<'_>, slot: &Slot, reason: DisplacedReason) -> Result<()> {
    let Some(record) = slot.current() else { return Ok(()) };
    let mut chunks = Vec::new();
    if let Shape::Blob { path, part: BlobPart::Manifest, .. } = record.shape()?
        && !record.is_delete()
    {
        for index in Manifest::of(record, &BlobLimits::NONE)?.indexes() {
            let chunk = writer.slot(BlobPart::Chunk(index).key(path).as_bytes())?;
            chunks.extend(chunk.retained().cloned());
        }
    }
    let copy = Displaced {
        reason,
        displaced_at: writer.now.time,
        is_own: is_own(writer, slot)?,
        record: record.clone(),
        chunks,
    };
    writer.set_displaced(&copy.row_key(), Some(&copy))?;
    Ok(())
}

/// Drops the displaced records that the arrival of `record` makes needless: a copy of itself if it
/// has been stored, and those that it covers if it is a delete or has expired.
pub fn drop_outdated(writer: &mut Writer<'_>, record: &Record, is_stored: bool) -> Result<()> {
    if Counter::displaced().get(writer.rows())?.count == 0 {
        return Ok(());
    }
    let mut copies = RowWalk::new(column::DISPLACED, displaced::rows_of(record.key_bytes()));
    while let Some((row_key, _)) = copies.next(writer.rows())? {
        let Some(copy) = Displaced::get(writer.rows(), &row_key)? else { continue };
        let is_back = is_stored && copy.record.hash() == record.hash();
        if is_back || (record.is_cover(writer.now) && keeping::drops_displaced(record, &copy)) {
            writer.set_displaced(&row_key, None)?;
        }
    }
    Ok(())
}

/// Brings the displaced records of other nodes within their limit, oldest first.
pub fn evict_excess(writer: &mut Writer<'_>) -> Result<()> {
    let limit = writer.context.policy.displaced_limit();
    let mut by_age = RowWalk::new(column::DEADLINES, Deadline::DisplacedAge.all());
    while Counter::displaced_of_others().get(writer.rows())?.bytes > limit
        && let Some((row_key, _)) = by_age.next(writer.rows())?
    {
        writer.set_displaced(deadlines::subject(&row_key), None)?;
        writer.step()?;
    }
    Ok(())
}

/// Drops the records that were displaced from `key`, or from any key, and returns their number.
/// With `hash`, only the record that has it goes.
pub fn drop_on_request(
    writer: &mut Writer<'_>,
    key: Option<&Key>,
    hash: Option<Hash>,
) -> Result<u64> {
    let mut copies = RowWalk::new(column::DISPLACED, displaced::rows_under(key));
    let mut dropped = 0;
    while let Some((row_key, _)) = copies.next(writer.rows())? {
        if hash.is_none_or(|hash| row_key.ends_with(hash.as_bytes())) {
            dropped += u64::from(writer.set_displaced(&row_key, None)?);
            writer.step_or_sync(1)?;
        }
    }
    Ok(dropped)
}

/// Whether the expired `revision` makes a displaced record of its key needless.
pub fn has_copy_ended_by(rows: &Rows, revision: &Record) -> Result<bool> {
    let mut copies = RowWalk::new(column::DISPLACED, displaced::rows_of(revision.key_bytes()));
    while let Some((row_key, _)) = copies.next(rows)? {
        if Displaced::get(rows, &row_key)?.is_some_and(|it| keeping::drops_displaced(revision, &it))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
