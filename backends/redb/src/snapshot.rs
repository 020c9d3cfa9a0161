//! A snapshot is one of redb's read transactions.

use std::sync::{Arc, OnceLock};

use redb::{
    AccessGuard, Range, ReadOnlyTable, ReadTransaction, ReadableTable, ReadableTableMetadata,
    TableError, TableHandle,
};
use sealkv_backend::{Cursor, Direction, KeyRange, Result, Snapshot};

use crate::{
    file::CheckedFile,
    table::{Bytes, definition},
};

type Table = ReadOnlyTable<Bytes, Bytes>;

pub(crate) struct RedbSnapshot {
    transaction: Arc<ReadTransaction>,
    file: CheckedFile,
    /// The tables opened so far. They are kept because opening one costs as much as a read.
    first_table: OnceLock<Box<OpenTable>>,
}

/// An entry in a linked list that only grows, so that cursors can borrow its table without a lock.
struct OpenTable {
    column: String,
    /// `None` for a column that was never written.
    table: Option<Table>,
    next: OnceLock<Box<Self>>,
}

impl RedbSnapshot {
    pub(crate) fn new(transaction: Arc<ReadTransaction>, file: CheckedFile) -> Self {
        Self { transaction, file, first_table: OnceLock::new() }
    }

    fn table(&self, column: &str) -> Result<Option<&Table>> {
        let mut link = &self.first_table;
        loop {
            match link.get() {
                Some(opened) if opened.column == column => return Ok(opened.table.as_ref()),
                Some(opened) => link = &opened.next,
                None => {
                    // If another thread fills this link first, the loop goes on with that entry.
                    let _ = link.set(self.open(column)?);
                }
            }
        }
    }

    fn open(&self, column: &str) -> Result<Box<OpenTable>> {
        let table = match self.transaction.open_table(definition(column)) {
            Ok(table) => Some(table),
            Err(TableError::TableDoesNotExist(_)) => None,
            Err(cause) => return Err(self.file.explain(cause)),
        };
        Ok(Box::new(OpenTable { column: column.to_owned(), table, next: OnceLock::new() }))
    }
}

impl Snapshot for RedbSnapshot {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(table) = self.table(column)? else { return Ok(None) };
        let value = table.get(key).map_err(|cause| self.file.explain(cause))?;
        Ok(value.map(|value| value.value().to_vec()))
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        let entries = self.table(column)?.map(|table| table.range(range.bounds()));
        let entries = entries.transpose().map_err(|cause| self.file.explain(cause))?;
        Ok(Box::new(RedbCursor { file: &self.file, entries, direction, current: None }))
    }

    fn columns(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for handle in self.transaction.list_tables().map_err(|cause| self.file.explain(cause))? {
            if let Some(table) = self.table(handle.name())?
                && !table.is_empty().map_err(|cause| self.file.explain(cause))?
            {
                names.push(handle.name().to_owned());
            }
        }
        names.sort();
        Ok(names)
    }
}

struct RedbCursor<'a> {
    file: &'a CheckedFile,
    /// `None` if the column has no table, or once the scan has ended.
    entries: Option<Range<'a, Bytes, Bytes>>,
    direction: Direction,
    /// Keeps alive the key and the value that `next` last lent out.
    current: Option<(AccessGuard<'a, Bytes>, AccessGuard<'a, Bytes>)>,
}

impl Cursor for RedbCursor<'_> {
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        let entry = self.entries.as_mut().and_then(|entries| match self.direction {
            Direction::Forward => entries.next(),
            Direction::Backward => entries.next_back(),
        });
        self.current = entry.transpose().map_err(|cause| self.file.explain(cause))?;
        if self.current.is_none() {
            self.entries = None;
        }
        Ok(self.current.as_ref().map(|(key, value)| (key.value(), value.value())))
    }
}
