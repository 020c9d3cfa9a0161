//! Adding what format 2 keeps and format 1 did not. Each step can be done again after a crash.

use std::{collections::BTreeMap, mem};

use sealkv_backend::KeyRange;

use crate::{
    Result,
    db::{OLDEST_FORMAT, Rows},
    store::{
        schema::{
            column,
            counters::{Counter, Tally},
            meta::{self, Label},
            slot::{Notes, Slot},
        },
        write::writer::Writer,
    },
};

pub fn from_format_1(writer: &mut Writer<'_>) -> Result<()> {
    count_senders(writer)?;
    mark_own_writes(writer)?;
    writer.context.replication.upgrade(writer.rows_mut())
}

/// Whether the rows are still in format 1. A label that cannot be read does not say so.
pub fn is_due(rows: &Rows) -> bool {
    let label = rows.get_json::<Label>(column::META, meta::LABEL);
    label.is_ok_and(|label| label.is_some_and(|label| label.format == OLDEST_FORMAT))
}

/// Format 1 did not count the messages of each sender in a mailbox.
fn count_senders(writer: &mut Writer<'_>) -> Result<()> {
    let stored = writer.context.rows()?;
    let slots = stored.scan(column::RECORDS, vec![KeyRange::prefix(b"/mail/")], |key, row| {
        Slot::read(column::RECORDS, key, row).map(Some)
    });
    // One mailbox's messages lie together, so only its own senders are in memory.
    let mut mailbox = String::new();
    let mut senders = BTreeMap::<Counter, Tally>::new();
    for slot in slots {
        let slot = slot?;
        let Some(record) = slot.active() else { continue };
        let Some(sender) = Counter::sender_of(record) else { continue };
        let path = record.shape()?.collection().unwrap_or_default();
        if path != mailbox {
            put_counters(writer, mem::take(&mut senders))?;
            path.clone_into(&mut mailbox);
        }
        let tally = senders.entry(sender).or_default();
        *tally = tally.plus(Tally::of(record));
    }
    put_counters(writer, senders)
}

fn put_counters(writer: &mut Writer<'_>, counters: BTreeMap<Counter, Tally>) -> Result<()> {
    for (counter, tally) in counters {
        counter.put(writer.rows_mut(), tally);
        writer.step_or_sync(1)?;
    }
    Ok(())
}

/// Format 1 knew an own write only by its row in the outbox, which goes once it is confirmed.
fn mark_own_writes(writer: &mut Writer<'_>) -> Result<()> {
    let notes = Notes { own_change: Some(writer.head()), ends_early: false };
    let mut key = Vec::new();
    while let Some(next) = writer.context.replication.next_errand_key(writer.rows(), &key)? {
        key = next;
        let slot = writer.slot(&key)?;
        writer.rewrite(&slot, &slot.noting(notes))?;
        writer.step_or_sync(1)?;
    }
    Ok(())
}
