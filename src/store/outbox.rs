//! The outbox: keys written here that no trusted source has shown yet.
//!
//! A Mirror does not roll such a key back, and the node sends what it holds again. A blob has
//! one entry, under its manifest's key.

use std::borrow::Cow;

use sealkv_backend::{Durability, KeyRange};

use super::{
    Outcome, Source, Store, View,
    rows::{Rows, column},
    slot::Slot,
    writer::{Candidate, Writer},
};
use crate::{
    Result,
    record::{BlobPart, Record, Shape, Timestamp},
};

const ENABLED_KEY: &str = "keeps_outbox";

impl Store {
    /// Starts or stops keeping an outbox. It is stored, so that writes made while the node is
    /// down are kept too.
    pub(crate) fn keep_outbox(&self, keeps: bool) -> Result<()> {
        self.0.transact(Durability::Synced, |writer| {
            if writer.keeps_outbox != keeps {
                writer.rows.put_json(column::META, ENABLED_KEY, &keeps);
            }
            writer.keeps_outbox = keeps;
            writer.tidy_outbox()
        })
    }

    /// Forgets the entries whose records have left, and reports those too old to send again.
    pub(crate) fn tidy_outbox(&self) -> Result<()> {
        self.0.transact(Durability::Synced, |writer| writer.tidy_outbox())
    }
}

impl View {
    /// The keys in the outbox, from the one after `after`.
    pub(crate) fn outbox<'a>(
        &'a self,
        after: &[u8],
    ) -> impl Iterator<Item = Result<Vec<u8>>> + use<'a> {
        let range = KeyRange::all().after(after);
        self.rows.scan(column::OUTBOX, vec![range], |key, _| Ok(Some(key.to_vec())))
    }
}

impl Rows {
    pub fn keeps_outbox(&self) -> Result<bool> {
        Ok(self.get_json(column::META, ENABLED_KEY)?.unwrap_or(false))
    }

    pub fn is_in_outbox(&self, record: &Record) -> Result<bool> {
        record
            .shape()
            .map_or(Ok(false), |shape| self.has(column::OUTBOX, &entry_key(record, shape)))
    }
}

impl Writer<'_> {
    pub fn update_outbox(
        &mut self,
        Candidate { record, source, .. }: Candidate<'_>,
        shape: Shape<'_>,
        outcome: Outcome,
    ) -> Result<()> {
        if !self.keeps_outbox {
            return Ok(());
        }
        let key = entry_key(record, shape);
        let confirms = matches!(
            source,
            Source::Peer { confirms: true, .. } | Source::Staged { is_mirror: true }
        );
        // A writer who is told "unchanged" because the record is here relies on it as well.
        let is_held = || -> Result<bool> {
            Ok(outcome == Outcome::Stored || self.rows.slot(record.key_bytes())?.holds(record))
        };
        // Only a manifest that beats ours waits, and outside our range its chunks never come.
        let outranks = outcome == Outcome::Pending && *key == *record.key_bytes();
        if !source.is_replica() && is_held()? {
            self.rows.overlay.put(column::OUTBOX, key, self.now.time.0.to_le_bytes());
        } else if confirms && self.rows.has(column::OUTBOX, &key)? && (outranks || is_held()?) {
            self.rows.overlay.delete(column::OUTBOX, key);
        }
        Ok(())
    }

    pub fn tidy_outbox(&mut self) -> Result<()> {
        let mut too_old = 0;
        self.each_row(column::OUTBOX, KeyRange::all(), |writer, key, _| {
            let queued = writer.rows.get(column::OUTBOX, key, |row| row.u64().map(Timestamp))?;
            let end = queued.unwrap_or_default() + writer.store.policy.delete_window;
            let is_held = matches!(writer.rows.slot(key)?, Slot::Active(_) | Slot::Deleted(_));
            let is_too_old = end <= writer.now.time;
            if is_held && is_too_old {
                too_old += 1;
                let level = if too_old <= 100 { log::Level::Warn } else { log::Level::Debug };
                let key = key.escape_ascii();
                log::log!(level, "no trusted peer took {key} within the delete window");
            }
            if !writer.keeps_outbox || !is_held || is_too_old {
                writer.rows.overlay.delete(column::OUTBOX, key);
            }
            writer.step()
        })?;
        if too_old > 0 {
            log::warn!(
                "{too_old} local writes are too old to send again; a Mirror may remove them"
            );
        }
        Ok(())
    }
}

fn entry_key<'a>(record: &'a Record, shape: Shape<'_>) -> Cow<'a, [u8]> {
    match shape {
        Shape::Blob { path, .. } => BlobPart::Manifest.key(path).into_bytes().into(),
        _ => record.key_bytes().into(),
    }
}
