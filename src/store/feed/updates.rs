//! What a watcher is told, read from the change log in bounded runs.

use std::{collections::VecDeque, ops::ControlFlow};

use serde::{Deserialize, Serialize};

use super::{cursor::Cursor, log};
use crate::{
    Result,
    record::{Hash, Prefix, Record},
    store::{
        read::Active,
        schema::{
            changes::{ChangeKind, LogEntry, LogState},
            displaced::{self, Displaced},
            slot::Slot,
        },
    },
};

/// The memory that one run of updates may take, not counting its last record.
const RUN_BYTES: usize = 16 << 10;
/// The most log entries that are searched for one run.
const RUN_ENTRIES: u64 = 4096;

/// What a watcher is told.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Update {
    /// Changes were missed: the log no longer reaches back to the cursor, or the cursor is from
    /// another history. Read the records again; the watch goes on from the present.
    Gap {
        /// Where the watch goes on.
        cursor: Cursor,
    },
    /// A key has changed.
    #[serde(untagged)]
    Change(Change),
}

/// One change to one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// What happened.
    pub kind: ChangeKind,
    /// The key.
    pub key: String,
    /// The hash of the new record or the delete command, or else of the record that left.
    pub hash: Hash,
    /// The place just after this change.
    pub cursor: Cursor,
    /// The new record or the delete command, if it was still current when the change was read.
    /// For a conflict it is the write that lost, while that is displaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Record>,
}

/// The next few updates after a cursor.
pub(crate) struct UpdateRun {
    pub updates: VecDeque<Update>,
    /// The place after them, and after the changes to other keys that were passed over.
    pub end: Cursor,
    /// Whether `end` is the head of the log.
    pub is_last: bool,
}

impl Update {
    /// The place from which to resume once this has been handled.
    pub fn cursor(&self) -> Cursor {
        match self {
            Self::Gap { cursor } | Self::Change(Change { cursor, .. }) => *cursor,
        }
    }
}

impl UpdateRun {
    /// Reads the updates after `cursor`. The work is small, and never waits for a writer.
    pub fn read(active: Active<'_>, prefix: Option<&Prefix>, cursor: Cursor) -> Result<Self> {
        if !cursor.can_resume(active.rows)? {
            let end = Cursor::at_head(active.rows)?;
            return Ok(Self { updates: [Update::Gap { cursor: end }].into(), end, is_last: true });
        }
        let mut updates = VecDeque::new();
        let mut end = cursor;
        let mut bytes = 0;
        log::each_change(active.rows, cursor.number, |number, entry| {
            end = cursor.after(number, &entry);
            if let Some(kind) = entry.kind
                && prefix.is_none_or(|prefix| prefix.matches(entry.key))
            {
                let record = record_if_current(active, &entry)?;
                bytes += size_of::<Update>() + entry.key.len();
                bytes += record.as_ref().map_or(0, |record| record.as_bytes().len());
                let key = String::from_utf8_lossy(entry.key).into();
                let change = Change { kind, key, hash: entry.hash, cursor: end, record };
                updates.push_back(Update::Change(change));
            }
            let is_full = bytes >= RUN_BYTES || number - cursor.number >= RUN_ENTRIES;
            Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(Self { updates, end, is_last: end.number == LogState::get(active.rows)?.head })
    }
}

/// The record or delete command that a change brought, unless the key has changed again.
fn record_if_current(active: Active<'_>, entry: &LogEntry<'_>) -> Result<Option<Record>> {
    let current = match entry.kind {
        Some(ChangeKind::Put) => active.get(entry.key)?,
        Some(ChangeKind::Delete) => Slot::get(active.rows, entry.key)?.signed().cloned(),
        Some(ChangeKind::Conflict) => {
            let row_key = displaced::row_key(entry.key, entry.hash);
            Displaced::get(active.rows, &row_key)?.map(|displaced| displaced.record)
        }
        Some(ChangeKind::Expire | ChangeKind::Remove) | None => None,
    };
    Ok(current.filter(|record| record.hash() == entry.hash))
}
