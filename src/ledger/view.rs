//! Reads: of single entries, of ranges, and of one instant.

use std::{fmt, iter, sync::Arc};

use sealkv_backend::{Cursor, Direction, KeyRange, Snapshot};

use super::{
    column::{self, Column, Key},
    error::Result,
    layout::COLUMN_PREFIX,
    state::LedgerState,
    stats::Timed,
    value::Value,
};

/// A full key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// The ledger at one instant, read without the caches.
///
/// It keeps old data on disk, so hold it only as long as needed.
pub struct View<'a> {
    ledger: &'a LedgerState,
    snapshot: Arc<dyn Snapshot>,
}

impl View<'_> {
    pub(super) fn new(ledger: &LedgerState) -> Result<View<'_>> {
        let snapshot = ledger.database.snapshot_of(COLUMN_PREFIX)?;
        Ok(View { ledger, snapshot: ledger.database.lend(snapshot) })
    }

    /// Reads a typed entry.
    pub fn get<K: Key + ?Sized, V: Value>(&self, column: Column<K, V>, key: &K) -> Result<V::Read> {
        let key = column.key(key);
        column.found(&key, self.get_cf(column.name(), &key)?.as_deref())
    }

    /// Reads an entry's bytes.
    pub fn get_cf(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let column = column::stored_name(column)?;
        Ok(self.ledger.meters.time(Timed::Read, || self.snapshot.get(column, key))?)
    }

    /// Streams a whole column in ascending order.
    pub fn iter_cf(&self, column: &str) -> Result<impl Iterator<Item = Result<Entry>> + use<'_>> {
        self.scan(column, &KeyRange::all(), Direction::Forward)
    }

    /// Streams the entries in `range`. An error is the last item.
    pub fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<impl Iterator<Item = Result<Entry>> + use<'_>> {
        let mut cursor = Some(self.cursor(column, range, direction)?);
        Ok(iter::from_fn(move || {
            let entry = cursor.as_mut()?.next().transpose()?;
            let entry = entry.map(|(key, value)| (key.to_vec(), value.to_vec()));
            cursor.take_if(|_| entry.is_err());
            Some(entry.map_err(Into::into))
        }))
    }

    /// Counts a column's entries, by reading them all.
    pub fn count(&self, column: &str) -> Result<u64> {
        let mut count = 0;
        self.visit(column, |_, _| {
            count += 1;
            Ok(())
        })?;
        Ok(count)
    }

    /// Lends each of a column's entries in ascending order.
    pub(super) fn visit(
        &self,
        column: &str,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = self.cursor(column, &KeyRange::all(), Direction::Forward)?;
        while let Some((key, value)) = cursor.next()? {
            visit(key, value)?;
        }
        Ok(())
    }

    fn cursor(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        let column = column::stored_name(column)?;
        Ok(self.ledger.meters.time(Timed::Read, || self.snapshot.scan(column, range, direction))?)
    }
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").finish_non_exhaustive()
    }
}
