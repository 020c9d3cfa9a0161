use std::sync::Arc;

use sealkv_backend::{Cursor, Direction, KeyRange, Result, Snapshot};

use crate::Columns;

pub(crate) struct MemorySnapshot {
    pub(crate) columns: Arc<Columns>,
}

impl Snapshot for MemorySnapshot {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.columns.get(column).and_then(|column| column.get(key)).cloned())
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        // The cursor outlives `range`, so it needs bounds of its own.
        let (start, end) = range.bounds();
        let bounds = (start.map(<[u8]>::to_vec), end.map(<[u8]>::to_vec));
        let entries = self.columns.get(column).map(|column| column.range::<Vec<u8>, _>(bounds));
        let entries = entries.into_iter().flatten();
        Ok(Box::new(MemoryCursor(match direction {
            Direction::Forward => Box::new(entries),
            Direction::Backward => Box::new(entries.rev()),
        })))
    }

    fn columns(&self) -> Result<Vec<String>> {
        Ok(self.columns.keys().cloned().collect())
    }
}

struct MemoryCursor<'a>(Box<dyn Iterator<Item = (&'a Vec<u8>, &'a Vec<u8>)> + 'a>);

impl Cursor for MemoryCursor<'_> {
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        Ok(self.0.next().map(|(key, value)| (&key[..], &value[..])))
    }
}
