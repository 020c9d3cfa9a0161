//! Scans that copy a run of entries at a time.
//!
//! A RocksDB iterator that lived between calls would pin old write buffers outside the memory
//! budget, and would keep the database from closing.

use std::{collections::VecDeque, ops::Bound};

use rocksdb::ReadOptions;
use sealkv_backend::{Cursor, Direction, KeyRange, Result};

use crate::{
    database::{Database, SnapshotId},
    keys,
};

/// Many scans want only their first entries, so runs start short and grow.
const FIRST_RUN_ENTRIES: usize = 4;
const RUN_GROWTH: usize = 4;
const MAX_RUN_ENTRIES: usize = 1024;
/// A run ends with the entry that takes it to this size.
const FULL_RUN_BYTES: usize = 64 << 10;

pub(crate) struct RocksdbCursor<'a> {
    database: &'a Database,
    snapshot: SnapshotId,
    direction: Direction,
    prefix_len: usize,
    /// The stored keys that are still to be read: from a start, included, to an end, excluded.
    /// `None` once the scan has ended.
    remaining: Option<(Vec<u8>, Vec<u8>)>,
    run_entries: usize,
    run: Run,
}

impl<'a> RocksdbCursor<'a> {
    pub(crate) fn new(
        database: &'a Database,
        snapshot: SnapshotId,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Self {
        // A `KeyRange` always includes its start and excludes its end.
        let stored = |bound| match bound {
            Bound::Included(key) | Bound::Excluded(key) => keys::encode(column, key),
            Bound::Unbounded => keys::end_of(column),
        };
        let (start, end) = range.bounds();
        Self {
            database,
            snapshot,
            direction,
            prefix_len: keys::prefix_len(column),
            remaining: Some((stored(start), stored(end))),
            run_entries: FIRST_RUN_ENTRIES,
            run: Run::default(),
        }
    }

    /// Copies the next entries into `run`. A failure leaves `remaining` as it was, so that a second
    /// try does not look like the end of the scan.
    fn read_run(&mut self) -> Result<()> {
        let Some((start, end)) = self.remaining.as_ref().filter(|(start, end)| start < end) else {
            return Ok(());
        };
        let mut options = ReadOptions::default();
        options.set_iterate_lower_bound(start.clone());
        options.set_iterate_upper_bound(end.clone());

        self.run.clear();
        let remaining = self.database.read(self.snapshot, |snapshot| {
            let mut entries = snapshot.raw_iterator_opt(options);
            match self.direction {
                Direction::Forward => entries.seek(start),
                Direction::Backward => entries.seek_to_last(),
            }
            while let Some((key, value)) = entries.item() {
                self.run.push(&key[self.prefix_len..], value);
                let is_full = self.run.lengths.len() == self.run_entries
                    || self.run.bytes.len() >= FULL_RUN_BYTES;
                match self.direction {
                    Direction::Forward if is_full => {
                        return Ok(Some(([key, &[0]].concat(), end.clone())));
                    }
                    Direction::Backward if is_full => {
                        return Ok(Some((start.clone(), key.to_vec())));
                    }
                    Direction::Forward => entries.next(),
                    Direction::Backward => entries.prev(),
                }
            }
            entries.status()?;
            Ok(None)
        });
        if remaining.is_err() {
            self.run.clear();
        }
        self.remaining = remaining?;
        self.run_entries = (self.run_entries * RUN_GROWTH).min(MAX_RUN_ENTRIES);
        Ok(())
    }
}

impl Cursor for RocksdbCursor<'_> {
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if self.run.lengths.is_empty() {
            self.read_run()?;
        }
        Ok(self.run.pop())
    }
}

/// A queue of entries in one buffer.
#[derive(Default)]
struct Run {
    bytes: Vec<u8>,
    /// The length of the key and of the value, for each entry that has not been popped.
    lengths: VecDeque<(usize, usize)>,
    popped_bytes: usize,
}

impl Run {
    fn push(&mut self, key: &[u8], value: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.lengths.push_back((key.len(), value.len()));
    }

    fn pop(&mut self) -> Option<(&[u8], &[u8])> {
        let (key_len, value_len) = self.lengths.pop_front()?;
        let entry = &self.bytes[self.popped_bytes..][..key_len + value_len];
        self.popped_bytes += entry.len();
        Some(entry.split_at(key_len))
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.lengths.clear();
        self.popped_bytes = 0;
    }
}
