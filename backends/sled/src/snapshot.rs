//! A snapshot is the number of a commit, and its cursors read in short steps.

use std::{collections::VecDeque, mem, sync::Arc};

use sealkv_backend::{Cursor, Direction, KeyRange, Result, Snapshot};
use sled::IVec;

use crate::{keys, shared::Shared, version::Commit, versioned::VersionedTree};

/// These bound how long a cursor holds up a writer, and how much it buffers.
const MAX_STEP_KEYS: usize = 256;
const MAX_STEP_BYTES: usize = 64 << 10;

pub(crate) struct SledSnapshot {
    shared: Arc<Shared>,
    at: Commit,
}

impl SledSnapshot {
    pub(crate) fn new(shared: Arc<Shared>) -> Result<Self> {
        Ok(Self { at: shared.pin()?, shared })
    }

    fn cursor(&self, stored_range: KeyRange, direction: Direction) -> SledCursor<'_> {
        SledCursor {
            snapshot: self,
            direction,
            unread: Some(stored_range),
            // Steps start small and grow, since many scans want only their first entry.
            step_keys: 1,
            buffered: VecDeque::new(),
            key: Vec::new(),
            value: IVec::default(),
        }
    }
}

impl Drop for SledSnapshot {
    fn drop(&mut self) {
        self.shared.unpin(self.at);
    }
}

impl Snapshot for SledSnapshot {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let key = keys::encode(column, key);
        Ok(self.shared.read(|tree| tree.get(&key, self.at))?.map(|value| value.to_vec()))
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(self.cursor(keys::encode_range(column, range), direction)))
    }

    fn columns(&self) -> Result<Vec<String>> {
        let mut names: Vec<String> = Vec::new();
        loop {
            let rest = keys::columns_after(names.last().map_or("", String::as_str));
            let Some((key, _)) = self.cursor(rest, Direction::Forward).next_stored()? else {
                return Ok(names);
            };
            names.push(keys::decode(&key, &mut Vec::new())?.to_owned());
        }
    }
}

/// Reads in steps, and holds neither a lock nor any part of the database between them.
struct SledCursor<'a> {
    snapshot: &'a SledSnapshot,
    direction: Direction,
    /// The stored keys that no step has looked at, or `None` at the end.
    unread: Option<KeyRange>,
    step_keys: usize,
    buffered: VecDeque<(IVec, IVec)>,
    key: Vec<u8>,
    value: IVec,
}

impl SledCursor<'_> {
    fn next_stored(&mut self) -> Result<Option<(IVec, IVec)>> {
        while self.buffered.is_empty() && self.unread.is_some() {
            self.snapshot.shared.read(|tree| self.step(tree))?;
        }
        Ok(self.buffered.pop_front())
    }

    /// Buffers the next entries. A failure changes nothing, so that a second try neither skips nor
    /// repeats any.
    fn step(&mut self, tree: &VersionedTree) -> Result<()> {
        let Some(unread) = &mut self.unread else { return Ok(()) };
        let mut entries = VecDeque::new();
        let mut bytes = 0;
        let mut stopped_at = None;
        for (count, candidate) in (1..).zip(tree.scan(unread, self.direction, self.snapshot.at)) {
            let (key, value) = candidate?;
            if let Some(value) = value {
                bytes += key.len() + value.len();
                entries.push_back((key.clone(), value));
            }
            if count == self.step_keys || bytes >= MAX_STEP_BYTES {
                stopped_at = Some(key);
                break;
            }
        }
        self.unread = stopped_at.map(|key| match self.direction {
            Direction::Forward => mem::take(unread).after(&key),
            Direction::Backward => mem::take(unread).before(&key),
        });
        self.buffered = entries;
        self.step_keys = (self.step_keys * 4).min(MAX_STEP_KEYS);
        Ok(())
    }
}

impl Cursor for SledCursor<'_> {
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        let Some((key, value)) = self.next_stored()? else { return Ok(None) };
        keys::decode(&key, &mut self.key)?;
        self.value = value;
        Ok(Some((&self.key, &self.value)))
    }
}
