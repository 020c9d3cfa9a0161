//! Reading rows through a snapshot, with the writes that have not reached it yet on top.

use std::{fmt::Display, iter, sync::Arc, vec};

use sealkv_backend::{Batch, Cursor, Direction, KeyRange, Snapshot};
use serde::{Serialize, de::DeserializeOwned};

use super::database::Database;
use crate::{
    Error, Result,
    record::{DecodeError, codec::Reader},
};

/// How much a [`RowWalk`] reads ahead.
const WALK_ROWS: usize = 256;
const WALK_BYTES: usize = 128 << 10;

/// What a row says, or why it makes no sense.
pub(crate) type Decoded<T> = Result<T, DecodeError>;

/// A key and its value.
pub(crate) type Row = (Vec<u8>, Vec<u8>);

#[derive(Clone)]
pub(crate) struct Rows {
    snapshot: Arc<dyn Snapshot>,
    /// The writes that are not committed yet. Point reads see them, and scans do not.
    pub writes: Batch,
}

/// Visits the rows of a range in key order, while the caller changes and commits them.
///
/// It reads ahead, so a row may have changed by the time that it is returned.
pub(crate) struct RowWalk {
    column: &'static str,
    /// `None` once the last rows have been read.
    unread: Option<KeyRange>,
    read_ahead: vec::IntoIter<Row>,
}

impl Rows {
    pub fn new(snapshot: Arc<dyn Snapshot>) -> Self {
        Self { snapshot, writes: Batch::new() }
    }

    /// The committed rows, for a reader who may take any time over them.
    pub fn lent_by(self, database: &Database) -> Self {
        Self::new(database.lend(self.snapshot))
    }

    pub fn snapshot(&self) -> &dyn Snapshot {
        &*self.snapshot
    }

    /// The same rows without the uncommitted writes.
    pub fn committed(&self) -> Self {
        Self::new(self.snapshot.clone())
    }

    pub fn get<T>(
        &self,
        column: &str,
        key: &[u8],
        decode: impl FnOnce(&mut Reader<'_>) -> Decoded<T>,
    ) -> Result<Option<T>> {
        let decode = |row: &[u8]| decode(&mut Reader(row)).map_err(damaged(column));
        match self.writes.get(column, key) {
            Some(row) => row.map(decode).transpose(),
            None => self.snapshot.get(column, key)?.as_deref().map(decode).transpose(),
        }
    }

    pub fn has(&self, column: &str, key: &[u8]) -> Result<bool> {
        Ok(self.get(column, key, |_| Ok(()))?.is_some())
    }

    pub fn get_json<T: DeserializeOwned>(&self, column: &str, key: &str) -> Result<Option<T>> {
        let parsed = self.get(column, key.as_bytes(), |row| Ok(serde_json::from_slice(row.0)))?;
        parsed.transpose().map_err(damaged(column))
    }

    pub fn put_json(&mut self, column: &str, key: &str, value: &impl Serialize) {
        let json = serde_json::to_vec(value).expect("stored types have only text keys");
        self.writes.put(column, key, json);
    }

    /// Streams what `pick` makes of the committed rows in `ranges`. An error is the last item.
    pub fn scan<'a, T, F>(
        &'a self,
        column: &'static str,
        ranges: Vec<KeyRange>,
        mut pick: F,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T, F>
    where
        F: FnMut(&[u8], &mut Reader<'_>) -> Decoded<Option<T>>,
    {
        let mut ranges = ranges.into_iter();
        let mut current: Option<Box<dyn Cursor + 'a>> = None;
        let mut advance = move || loop {
            if let Some(cursor) = &mut current {
                while let Some((key, row)) = cursor.next()? {
                    if let Some(item) = pick(key, &mut Reader(row)).map_err(damaged(column))? {
                        return Ok(Some(item));
                    }
                }
            }
            let Some(range) = ranges.next() else { return Ok(None) };
            current = Some(self.snapshot.scan(column, &range, Direction::Forward)?);
        };
        let mut has_failed = false;
        iter::from_fn(move || {
            if has_failed {
                return None;
            }
            let item = advance().transpose();
            has_failed = matches!(item, Some(Err(_)));
            item
        })
    }

    /// The lowest key in `range`, uncommitted writes included.
    pub fn first_key(&self, column: &str, range: &KeyRange) -> Result<Option<Vec<u8>>> {
        let (rows, _) = self.first_rows(column, range, 1)?;
        Ok(rows.into_iter().next().map(|(key, _)| key))
    }

    /// The first rows of `range` in key order, uncommitted writes included, and whether they are
    /// all that it has. At most `limit` of them are committed ones.
    fn first_rows(&self, column: &str, range: &KeyRange, limit: usize) -> Result<(Vec<Row>, bool)> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        let mut covered = range.clone();
        let mut cursor = self.snapshot.scan(column, range, Direction::Forward)?;
        while let Some((key, row)) = cursor.next()? {
            if self.writes.get(column, key).is_none() {
                rows.push((key.to_vec(), row.to_vec()));
                bytes += row.len();
            }
            if rows.len() == limit || bytes >= WALK_BYTES {
                covered = covered.through(key);
                break;
            }
        }
        for (key, row) in self.writes.range(column, &covered) {
            if let Some(row) = row {
                rows.push((key.to_vec(), row.to_vec()));
            }
        }
        rows.sort();
        Ok((rows, covered == *range))
    }
}

impl RowWalk {
    pub fn new(column: &'static str, range: KeyRange) -> Self {
        Self { column, unread: Some(range), read_ahead: Vec::new().into_iter() }
    }

    pub fn next(&mut self, rows: &Rows) -> Result<Option<Row>> {
        if self.read_ahead.len() == 0
            && let Some(unread) = self.unread.take()
        {
            let (next_rows, is_all) = rows.first_rows(self.column, &unread, WALK_ROWS)?;
            if !is_all {
                self.unread = next_rows.last().map(|(last_key, _)| unread.after(last_key));
            }
            self.read_ahead = next_rows.into_iter();
        }
        Ok(self.read_ahead.next())
    }
}

/// Makes the error for a row of `column` that makes no sense.
pub(crate) fn damaged<E: Display>(column: &str) -> impl Fn(E) -> Error {
    move |cause| sealkv_backend::Error::Corrupt(format!("a row of {column}: {cause}")).into()
}
