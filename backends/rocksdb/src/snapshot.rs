//! A snapshot is a handle to one of RocksDB's, which the database owns.

use std::sync::Arc;

use sealkv_backend::{Cursor, Direction, Error, KeyRange, Result, Snapshot};

use crate::{
    cursor::RocksdbCursor,
    database::{Database, SnapshotId},
    keys,
};

pub(crate) struct RocksdbSnapshot {
    database: Arc<Database>,
    id: SnapshotId,
}

impl RocksdbSnapshot {
    pub(crate) fn new(database: Arc<Database>) -> Result<Self> {
        Ok(Self { id: database.take_snapshot()?, database })
    }

    fn first_key_from(&self, start: &[u8]) -> Result<Option<Vec<u8>>> {
        self.database.read(self.id, |snapshot| {
            let mut entries = snapshot.raw_iterator();
            entries.seek(start);
            entries.status()?;
            Ok(entries.key().map(<[u8]>::to_vec))
        })
    }
}

impl Snapshot for RocksdbSnapshot {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.database.read(self.id, |snapshot| {
            Ok(snapshot.get_pinned(keys::encode(column, key))?.map(|value| value.to_vec()))
        })
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(RocksdbCursor::new(&self.database, self.id, column, range, direction)))
    }

    fn columns(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let mut start = Vec::new();
        while let Some(stored) = self.first_key_from(&start)? {
            let name = keys::column_of(&stored)
                .ok_or_else(|| Error::Corrupt("a key belongs to no column".into()))?;
            start = keys::end_of(name);
            names.push(name.to_owned());
        }
        Ok(names)
    }
}

impl Drop for RocksdbSnapshot {
    fn drop(&mut self) {
        self.database.release_snapshot(self.id);
    }
}
