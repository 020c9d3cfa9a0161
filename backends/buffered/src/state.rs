//! What the buffer keeps in the inner backend about its own work.
//!
//! Each slice of work changes this in the same commit as its rows, so it goes on after a crash.

use sealkv_backend::{Backend, Batch, Result, Snapshot};

use crate::row::{Reader, garbled, put_bytes, put_number};

const PREFIX: &str = "buffer.";
/// Holds one row, under the empty key.
const COLUMN: &str = "buffer.state";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct State {
    /// A random secret, for the journal's salts and the filters' hashes.
    pub salt: u64,
    /// The number of the oldest table that is not wholly in the inner backend.
    pub oldest_table: u64,
    /// That table's rows from this full key on are still to be written. It is empty at first.
    pub unwritten_from: Vec<u8>,
    /// How far each of the journal's files had been synced when this was stored.
    pub journal_ends: [u64; 2],
    /// The number of the run that is being written, or is the next to be.
    pub next_run: u64,
    pub merge: Option<Merge>,
}

/// A merge in progress.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Merge {
    /// It takes the runs with lower numbers than this.
    pub end_run: u64,
    /// The rows from this full key on are still to be moved. It is `None` once all have been,
    /// and only the runs' own rows are left to remove.
    pub unmoved_from: Option<Vec<u8>>,
    /// When it began and when it must end. Ticks measure how far the tables have filled.
    pub start_tick: u64,
    pub end_tick: u64,
    /// How much work it is, and how much is done, in moved rows.
    pub work: u64,
    pub work_done: u64,
}

/// Whether a column is one of the buffer's own.
pub(crate) fn is_reserved(column: &str) -> bool {
    column.starts_with(PREFIX)
}

impl State {
    pub fn exists(inner: &dyn Backend) -> Result<bool> {
        Ok(inner.get(COLUMN, &[])?.is_some())
    }

    /// `None` if no buffer has ever written to this backend.
    pub fn get(inner: &dyn Snapshot) -> Result<Option<Self>> {
        let Some(row) = inner.get(COLUMN, &[])? else { return Ok(None) };
        let mut row = Reader(&row);
        let mut state = Self {
            salt: row.number()?,
            oldest_table: row.number()?,
            unwritten_from: row.bytes()?.to_vec(),
            journal_ends: [row.number()?, row.number()?],
            next_run: row.number()?,
            merge: None,
        };
        if !row.0.is_empty() {
            state.merge = Some(Merge {
                end_run: row.number()?,
                start_tick: row.number()?,
                end_tick: row.number()?,
                work: row.number()?,
                work_done: row.number()?,
                unmoved_from: if row.0.is_empty() { None } else { Some(row.bytes()?.to_vec()) },
            });
        }
        // Counting on from numbers this high would overflow.
        if state.oldest_table.max(state.next_run) > u64::from(u32::MAX) {
            return Err(garbled());
        }
        Ok(Some(state))
    }

    pub fn put(&self, batch: &mut Batch) {
        let mut row = Vec::new();
        put_number(&mut row, self.salt);
        put_number(&mut row, self.oldest_table);
        put_bytes(&mut row, &self.unwritten_from);
        for number in [self.journal_ends[0], self.journal_ends[1], self.next_run] {
            put_number(&mut row, number);
        }
        if let Some(merge) = &self.merge {
            let Merge { end_run, start_tick, end_tick, work, work_done, .. } = *merge;
            for number in [end_run, start_tick, end_tick, work, work_done] {
                put_number(&mut row, number);
            }
            if let Some(key) = &merge.unmoved_from {
                put_bytes(&mut row, key);
            }
        }
        batch.put(COLUMN, [], row);
    }
}
