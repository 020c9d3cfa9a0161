//! A snapshot of the backend, with the writes that have not reached it yet on top.

use std::{fmt::Display, iter, sync::Arc};

use sealkv_backend::{Batch, Cursor, Direction, KeyRange, Snapshot};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, Result,
    record::{DecodeError, codec::Reader},
};

/// The store's columns. `docs/storage.md` gives their layouts.
pub(super) mod column {
    pub const RECORDS: &str = "dkvs.records";
    pub const LAPSED: &str = "dkvs.lapsed";
    pub const DELETES: &str = "dkvs.deletes";
    pub const PENDING: &str = "dkvs.pending";
    pub const NAMES: &str = "dkvs.names";
    pub const OUTBOX: &str = "dkvs.outbox";
    pub const STAGING: &str = "dkvs.staging";
    pub const META: &str = "dkvs.meta";
    pub const CHANGES: &str = "dkvs.changes";
    // These can be rebuilt from the others: see `check/indexes.rs`.
    pub const DEADLINES: &str = "dkvs.deadlines";
    pub const PATHS: &str = "dkvs.paths";
    pub const COUNTERS: &str = "dkvs.counters";
    pub const HASHES: &str = "dkvs.hashes";
    pub const TREE: &str = "dkvs.tree";
}

const PAGE_ROWS: usize = 256;
const PAGE_BYTES: usize = 128 << 10;

/// No store counts this far, so a greater count is damage, and sums of counts cannot overflow.
pub(super) const MAX_COUNT: u64 = 1 << 56;

pub(super) type Decoded<T> = Result<T, DecodeError>;

#[derive(Clone)]
pub(super) struct Rows {
    snapshot: Arc<dyn Snapshot>,
    pub overlay: Batch,
}

impl Rows {
    pub fn new(snapshot: Arc<dyn Snapshot>) -> Self {
        Self { snapshot, overlay: Batch::new() }
    }

    /// The snapshot itself, for work on every column, whoever owns it.
    pub fn snapshot(&self) -> &dyn Snapshot {
        &*self.snapshot
    }

    pub fn without_overlay(&self) -> Self {
        Self::new(self.snapshot.clone())
    }

    pub fn get<T>(
        &self,
        column: &str,
        key: &[u8],
        decode: impl FnOnce(&mut Reader<'_>) -> Decoded<T>,
    ) -> Result<Option<T>> {
        let decode = |row: &[u8]| decode(&mut Reader(row)).map_err(damaged(column));
        match self.overlay.get(column, key) {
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
        self.overlay.put(column, key, json);
    }

    /// The first rows of `range` in key order, overlay included. Only the end gives none.
    pub fn page(&self, column: &str, range: &KeyRange) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let (mut page, mut bytes, mut covered) = (Vec::new(), 0, range.clone());
        let mut cursor = self.snapshot.scan(column, range, Direction::Forward)?;
        while let Some((key, row)) = cursor.next()? {
            if self.overlay.get(column, key).is_none() {
                page.push((key.to_vec(), row.to_vec()));
                bytes += row.len();
            }
            if page.len() == PAGE_ROWS || bytes >= PAGE_BYTES {
                covered = covered.through(key);
                break;
            }
        }
        let written = self.overlay.range(column, &covered);
        page.extend(written.filter_map(|(key, row)| Some((key.to_vec(), row?.to_vec()))));
        page.sort();
        Ok(page)
    }

    /// Streams what `pick` makes of the rows in `ranges`, leaving the overlay out.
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
            let item = if has_failed { None } else { advance().transpose() };
            has_failed |= matches!(item, Some(Err(_)));
            item
        })
    }
}

pub(super) fn read_count(row: &mut Reader<'_>) -> Decoded<u64> {
    let count = Some(row.u64()?).filter(|&count| count <= MAX_COUNT);
    count.ok_or(DecodeError::Invalid("a count is out of range"))
}

/// Names the column in which a row makes no sense.
pub(super) fn damaged<E: Display>(column: &str) -> impl Fn(E) -> Error {
    move |cause| sealkv_backend::Error::Corrupt(format!("a row of {column}: {cause}")).into()
}
