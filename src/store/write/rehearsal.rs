//! Applying a staged snapshot without keeping it, to meet its first refusal before anything changes.
//!
//! The writes of a whole snapshot would not fit in memory, so it is rehearsed in stretches, and
//! each is undone. Keys come in order and once each. A later stretch therefore depends only on the
//! summary of the collection in which the last one ended, and on how many records each payer has
//! gained. There can be any number of payers, so their gains wait among the staged rows.

use std::mem;

use sealkv_backend::{Batch, Durability, KeyRange};

use super::{
    apply_staged::{apply_staged, next_staged},
    writer::Writer,
};
use crate::{
    Error, Result,
    db::{RowWalk, Rows},
    record::Record,
    store::{
        derived::paths::collection_of,
        rules::source::Source,
        schema::{
            column,
            counters::{Counter, Tally},
            staging::{self, Section},
        },
    },
};

/// What a stretch would have written, and the last record that it applied.
struct Stretch {
    rows: Rows,
    last: Record,
}

/// Fails with the first refusal that the staged snapshot would meet.
pub(super) fn rehearse(writer: &mut Writer<'_>) -> Result<()> {
    // Each stretch then starts with all of its memory free.
    writer.commit(Durability::Deferred)?;
    let mut records = RowWalk::new(column::STAGING, Section::Records.all_rows());
    let mut summary = Batch::new();
    while let Some(stretch) =
        writer.rehearse(|writer| apply_stretch(writer, &mut records, mem::take(&mut summary)))?
    {
        summary = summary_of_last_collection(&stretch);
        set_gains_aside(writer, &stretch.rows)?;
    }
    Ok(())
}

/// Applies records until their writes fill the memory for them. Returns `None` after the last.
fn apply_stretch(
    writer: &mut Writer<'_>,
    records: &mut RowWalk,
    summary: Batch,
) -> Result<Option<Stretch>> {
    for (column, key, row) in summary.iter() {
        writer.rows_mut().writes.write(column, key.into(), row.map(Into::into));
    }
    while let Some(staged) = next_staged(writer, records)? {
        if let Some(payer) = Counter::payer_of(&staged.record) {
            take_gain_back(writer.rows_mut(), payer)?;
        }
        match apply_staged(writer, &staged, Source::Snapshot) {
            Err(Error::Refused(refusal)) => {
                return Err(refusal.about(staged.record.key_bytes()).into());
            }
            Err(error) if !error.is_verdict() => return Err(error),
            _ => {}
        }
        if writer.rows().writes.size_bytes() >= writer.context.budget.sort {
            let mut rows = writer.rows().committed();
            rows.writes = mem::take(&mut writer.rows_mut().writes);
            return Ok(Some(Stretch { rows, last: staged.record }));
        }
    }
    Ok(None)
}

fn summary_of_last_collection(stretch: &Stretch) -> Batch {
    let path = collection_of(&stretch.last).unwrap_or_default().as_bytes();
    let mut summary = Batch::new();
    if let Some(row) = stretch.rows.writes.get(column::PATHS, path) {
        summary.write(column::PATHS, path.into(), row.map(Into::into));
    }
    summary
}

/// Adds what each payer has gained in a stretch to what it had gained before.
fn set_gains_aside(writer: &mut Writer<'_>, rehearsed: &Rows) -> Result<()> {
    let mut payers = 0;
    for (key, _) in rehearsed.writes.range(column::COUNTERS, &KeyRange::all()) {
        let Some(payer) = Counter::payer_with_key(key) else { continue };
        let (before, after) = (payer.get(writer.rows())?.count, payer.get(rehearsed)?.count);
        let gain = staging::gain(rehearsed, &payer)? + after.wrapping_sub(before).cast_signed();
        staging::put_gain(writer.rows_mut(), &payer, gain);
        payers += 1;
    }
    writer.step_or_sync(payers)
}

/// Moves a payer's gain from earlier stretches into its counter, which its quota is checked by.
fn take_gain_back(rows: &mut Rows, payer: Counter) -> Result<()> {
    let gain = staging::gain(rows, &payer)?;
    if gain != 0 {
        staging::put_gain(rows, &payer, 0);
        let tally = payer.get(rows)?;
        payer.put(rows, Tally { count: tally.count.saturating_add_signed(gain), ..tally });
    }
    Ok(())
}
