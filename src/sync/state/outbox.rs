//! The outbox: the keys of this node's writes that no trusted source has shown yet.
//!
//! A Mirror leaves such a key alone, and the node sends what it holds again. A row's value is the
//! time of the write. A blob has one row, under its manifest's key.

use std::borrow::Cow;

use sealkv_backend::{Durability, KeyRange};

use crate::{
    Result,
    db::{Decoded, RowWalk, Rows, damaged},
    record::{BlobPart, Record, Shape, Timestamp, codec::Reader},
    store::{
        Outcome, Source, Store, View,
        schema::{column::META, slot::Slot},
        transact,
    },
};

const COLUMN: &str = "dkvs.outbox";
const ENABLED_KEY: &str = "keeps_outbox";
/// So many keys that are too old to send are named in warnings. The rest are only counted.
const MAX_WARNINGS: u64 = 100;

/// Starts or stops keeping an outbox. The choice is stored, so that it also holds for writes that
/// are made while the node is down.
pub fn set_enabled(store: &Store, is_wanted: bool) -> Result<()> {
    transact(store.context(), Durability::Synced, |writer| {
        if is_enabled(writer.rows())? != is_wanted {
            writer.rows_mut().put_json(META, ENABLED_KEY, &is_wanted);
        }
        Ok(())
    })?;
    tidy(store)
}

/// Forgets the keys whose records have left, and those that are too old to send again.
pub fn tidy(store: &Store) -> Result<()> {
    let window = store.policy().delete_window;
    transact(store.context(), Durability::Synced, |writer| {
        let is_enabled = is_enabled(writer.rows())?;
        let mut too_old = 0;
        let mut entries = RowWalk::new(COLUMN, KeyRange::all());
        while let Some((key, row)) = entries.next(writer.rows())? {
            let written_at = read_time(&row).map_err(damaged(COLUMN))?;
            let is_too_old = written_at + window <= writer.now.time;
            let is_stored = matches!(writer.slot(&key)?, Slot::Active(_) | Slot::Deleted(_));
            if is_stored && is_too_old {
                too_old += 1;
                let level =
                    if too_old <= MAX_WARNINGS { log::Level::Warn } else { log::Level::Debug };
                let key = key.escape_ascii();
                log::log!(level, "no trusted peer took {key} within the delete window");
            }
            if !is_enabled || !is_stored || is_too_old {
                writer.rows_mut().writes.delete(COLUMN, key);
            }
            writer.step()?;
        }
        if too_old > 0 {
            log::warn!(
                "{too_old} local writes are too old to send again; a Mirror may remove them"
            );
        }
        Ok(())
    })
}

/// The first key in the outbox that sorts after `key`.
pub fn key_after(view: &View, key: &[u8]) -> Result<Option<Vec<u8>>> {
    let range = KeyRange::all().after(key);
    let mut keys = view.active().rows.scan(COLUMN, vec![range], |key, _| Ok(Some(key.to_vec())));
    keys.next().transpose()
}

pub(super) fn is_enabled(rows: &Rows) -> Result<bool> {
    Ok(rows.get_json(META, ENABLED_KEY)?.unwrap_or(false))
}

pub(super) fn contains(rows: &Rows, record: &Record) -> Result<bool> {
    rows.has(COLUMN, &row_key(record))
}

/// Adds the key of a local write, or removes one that a trusted source has confirmed.
pub(super) fn update(
    rows: &mut Rows,
    record: &Record,
    source: Source,
    outcome: Outcome,
    now: Timestamp,
) -> Result<()> {
    let key = row_key(record);
    // "Unchanged" can mean that this very record was here already, and then it counts too.
    let is_stored = |rows: &Rows| -> Result<bool> {
        Ok(outcome == Outcome::Stored || Slot::get(rows, record.key_bytes())?.holds(record))
    };
    match source {
        Source::Local | Source::Import | Source::Snapshot => {
            if is_stored(rows)? {
                rows.writes.put(COLUMN, key, now.0.to_le_bytes());
            }
        }
        Source::Peer { confirms: true, .. } | Source::Mirror => {
            // A manifest is pending only if it beats ours. That settles the key, even though its
            // chunks never come if the blob is outside our subscriptions.
            let is_better_manifest = outcome == Outcome::Pending && *key == *record.key_bytes();
            if rows.has(COLUMN, &key)? && (is_better_manifest || is_stored(rows)?) {
                rows.writes.delete(COLUMN, key);
            }
        }
        Source::Peer { confirms: false, .. } => {}
    }
    Ok(())
}

pub(super) fn check_row(column: &str, row: &[u8]) -> Decoded<()> {
    if column == COLUMN {
        read_time(row)?;
    }
    Ok(())
}

fn read_time(row: &[u8]) -> Decoded<Timestamp> {
    Reader(row).u64().map(Timestamp)
}

fn row_key(record: &Record) -> Cow<'_, [u8]> {
    match record.shape() {
        Ok(Shape::Blob { path, .. }) => BlobPart::Manifest.key(path).into_bytes().into(),
        _ => record.key_bytes().into(),
    }
}
