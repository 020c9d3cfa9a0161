use std::sync::{Arc, Mutex, PoisonError};

use redb::{
    OwnedAccessGuard, OwnedRange, ReadOnlyTable, ReadTransaction, ReadableTable,
    ReadableTableMetadata, TableError, TableHandle,
};
use sealkv_backend::{Cursor, Direction, KeyRange, Result, Snapshot};

use crate::{Bytes, definition, file::CheckedFile};

/// An open table, or `None` for a column that was never written.
type Table = Option<Arc<ReadOnlyTable<Bytes, Bytes>>>;

pub(crate) struct RedbSnapshot {
    transaction: ReadTransaction,
    file: CheckedFile,
    /// Opening a table costs as much as a read, so each is opened once.
    tables: Mutex<Vec<(String, Table)>>,
}

impl RedbSnapshot {
    pub(crate) fn new(transaction: ReadTransaction, file: CheckedFile) -> Self {
        Self { transaction, file, tables: Mutex::default() }
    }

    fn table(&self, column: &str) -> Result<Table> {
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, table)) = tables.iter().find(|(name, _)| name == column) {
            return Ok(table.clone());
        }
        let table = match self.transaction.open_table(definition(column)) {
            Ok(table) => Some(Arc::new(table)),
            Err(TableError::TableDoesNotExist(_)) => None,
            Err(cause) => return Err(self.file.explain(cause)),
        };
        tables.push((column.to_owned(), table.clone()));
        Ok(table)
    }
}

impl Snapshot for RedbSnapshot {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(table) = self.table(column)? else { return Ok(None) };
        Ok(table
            .get(key)
            .map_err(|cause| self.file.explain(cause))?
            .map(|value| value.value().to_vec()))
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        let entries = self.table(column)?.map(|table| table.range_owned(range.bounds()));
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
    entries: Option<OwnedRange<Bytes, Bytes>>,
    direction: Direction,
    current: Option<(OwnedAccessGuard<Bytes>, OwnedAccessGuard<Bytes>)>,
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
