//! Reading and writing whole databases in bounded memory, whoever owns their columns.

use std::mem;

use sealkv_backend::{Backend, Batch, Direction, Durability, KeyRange, Snapshot};
use serde::Serialize;

use super::budget::Budget;
use crate::Result;

/// How often a long write syncs. A backend remembers every page written since the last sync, so
/// its memory would otherwise grow with the write.
pub(crate) const ROWS_PER_SYNC: u64 = 16_384;
/// A large row fills more pages, so it counts as one more row for each so many bytes.
const LARGE_ROW_BYTES: usize = 4096;
const PROGRESS_BYTES: usize = 64 << 10;

/// A callback that is told how many more bytes of rows have been read. An error ends the work.
pub(crate) type Progress<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

/// How much a database or a backup holds, in all its columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Contents {
    /// The columns that have a row.
    pub columns: u64,
    /// Their rows, those of indexes included.
    pub rows: u64,
    /// The sizes of the rows' keys and values.
    pub bytes: u64,
}

/// Writes any number of rows, in steps.
pub(crate) struct Loader<'a> {
    backend: &'a dyn Backend,
    batch: Batch,
    step_bytes: usize,
    unsynced_rows: u64,
}

impl Contents {
    pub(super) fn add_row(&mut self, key: &[u8], value: &[u8]) {
        self.rows += 1;
        self.bytes += (key.len() + value.len()) as u64;
    }
}

/// Visits every row with its column, in the order of columns and keys.
pub(super) fn each_row(
    snapshot: &dyn Snapshot,
    progress: Progress<'_>,
    mut visit: impl FnMut(&str, &[u8], &[u8]) -> Result<()>,
) -> Result<Contents> {
    let mut contents = Contents::default();
    for column in snapshot.columns()? {
        contents.columns += 1;
        each_row_of(snapshot, &column, progress, |key, value| {
            contents.add_row(key, value);
            visit(&column, key, value)
        })?;
    }
    Ok(contents)
}

/// Visits every row of one column, in key order.
pub(crate) fn each_row_of(
    snapshot: &dyn Snapshot,
    column: &str,
    progress: Progress<'_>,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let mut cursor = snapshot.scan(column, &KeyRange::all(), Direction::Forward)?;
    let mut unreported_bytes = 0;
    while let Some((key, value)) = cursor.next()? {
        visit(key, value)?;
        unreported_bytes += key.len() + value.len();
        if unreported_bytes >= PROGRESS_BYTES {
            progress(mem::take(&mut unreported_bytes) as u64)?;
        }
    }
    progress(unreported_bytes as u64)
}

impl<'a> Loader<'a> {
    pub fn new(backend: &'a dyn Backend, budget: Budget) -> Self {
        Self { backend, batch: Batch::new(), step_bytes: budget.step(), unsynced_rows: 0 }
    }

    /// Sets a row, or with `None` removes it.
    pub fn write(&mut self, column: &str, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.batch.write(column, key.to_vec(), value.map(<[u8]>::to_vec));
        self.unsynced_rows += 1 + (value.map_or(0, <[u8]>::len) / LARGE_ROW_BYTES) as u64;
        if self.unsynced_rows >= ROWS_PER_SYNC {
            return self.sync();
        }
        if self.batch.size_bytes() >= self.step_bytes {
            self.backend.commit(mem::take(&mut self.batch), Durability::Deferred)?;
        }
        Ok(())
    }

    /// Makes all that was written visible and durable.
    pub fn sync(&mut self) -> Result<()> {
        self.unsynced_rows = 0;
        self.backend.commit(mem::take(&mut self.batch), Durability::Synced)?;
        Ok(())
    }
}
