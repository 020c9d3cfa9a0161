//! A backend that can fail a chosen commit, and that forgets what a crash may forget.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard},
};

use sealkv::{
    backend::{Backend, Batch, Direction, Durability, KeyRange, Result, Snapshot},
    record::Hash,
    store::BackendKind,
};
use tempfile::TempDir;

use crate::backends;

/// The store's column of records.
pub const RECORDS: &str = "dkvs.records";
/// The store's column of deletes.
pub const DELETES: &str = "dkvs.deletes";
/// The store's column of deletes whose window has ended.
pub const RETIRED: &str = "dkvs.retired";
/// The store's column of displaced records.
pub const DISPLACED: &str = "dkvs.displaced";
/// The store's column of keys that have an errand with a source.
pub const OUTBOX: &str = "dkvs.outbox";
const CHANGES: &str = "dkvs.changes";
const CACHE_BYTES: usize = 1 << 20;

/// Wraps a real backend, and knows how to undo the commits that were not synced.
#[derive(Debug)]
pub struct Disk(Mutex<DiskState>);

/// Says by column and key which writes a faulty disk drops.
pub type Leak = fn(&str, &[u8]) -> bool;

/// The faults that a test plants in a [`Disk`], and what the disk has seen.
#[derive(Debug)]
pub struct DiskState {
    pub backend: Arc<dyn Backend>,
    /// How many more commits succeed.
    pub commits_left: Option<u64>,
    pub has_failed: bool,
    pub leak: Option<Leak>,
    /// Whether the change log has grown, and a blob has changed, since these were last cleared.
    pub has_news: bool,
    pub has_blob_news: bool,
    /// The hash of every record and delete command that has ever held its key here.
    pub ever_stored: HashSet<Hash>,
    /// The hash of every record that has ever been displaced here.
    pub ever_displaced: HashSet<Hash>,
    /// Takes back the commits since the last sync.
    undo: Batch,
    kind: BackendKind,
    directory: Option<TempDir>,
}

impl Disk {
    /// An empty disk with no faults.
    pub fn new(kind: BackendKind) -> Arc<Self> {
        let directory = (kind != BackendKind::Memory).then(|| TempDir::new().unwrap());
        Arc::new(Self(Mutex::new(DiskState {
            backend: open(kind, directory.as_ref()),
            commits_left: None,
            has_failed: false,
            leak: None,
            has_news: false,
            has_blob_news: false,
            ever_stored: HashSet::new(),
            ever_displaced: HashSet::new(),
            undo: Batch::new(),
            kind,
            directory,
        })))
    }

    /// A disk with the same rows and no faults, as when a directory is copied.
    pub fn copy(&self) -> Arc<Self> {
        let kind = self.state().kind;
        let (copy, snapshot) = (Self::new(kind), self.snapshot().unwrap());
        let mut batch = Batch::new();
        for column in snapshot.columns().unwrap() {
            let mut cursor = snapshot.scan(&column, &KeyRange::all(), Direction::Forward).unwrap();
            while let Some((key, row)) = cursor.next().unwrap() {
                batch.put(&column, key, row);
            }
        }
        copy.commit(batch, Durability::Synced).unwrap();
        copy
    }

    /// Whether any row has the bytes of `signature`, in whatever state its record is.
    pub fn has_trace_of(&self, signature: &[u8]) -> bool {
        let snapshot = self.snapshot().unwrap();
        [RECORDS, DELETES, RETIRED, DISPLACED].into_iter().any(|column| {
            let mut cursor = snapshot.scan(column, &KeyRange::all(), Direction::Forward).unwrap();
            while let Some((_, row)) = cursor.next().unwrap() {
                if row.windows(signature.len()).any(|bytes| bytes == signature) {
                    return true;
                }
            }
            false
        })
    }

    pub fn state(&self) -> MutexGuard<'_, DiskState> {
        self.0.lock().unwrap()
    }

    /// The keys in a column.
    pub fn rows(&self, column: &str) -> Vec<Vec<u8>> {
        let (snapshot, mut keys) = (self.snapshot().unwrap(), Vec::new());
        let mut cursor = snapshot.scan(column, &KeyRange::all(), Direction::Forward).unwrap();
        while let Some((key, _)) = cursor.next().unwrap() {
            keys.push(key.to_vec());
        }
        keys
    }

    /// Removes rows behind the store's back.
    pub fn remove_rows(&self, column: &str, goes: impl Fn(&[u8]) -> bool) {
        let mut batch = Batch::new();
        let keys = self.rows(column).into_iter();
        keys.filter(|key| goes(key)).for_each(|key| batch.delete(column, key));
        self.state().backend.commit(batch, Durability::Deferred).unwrap();
    }

    /// Ends a run of the node. Commits that were not synced are either all kept or all lost.
    pub fn crash(&self, keeps_unsynced: bool) {
        let mut state = self.state();
        let undo = std::mem::take(&mut state.undo);
        if !keeps_unsynced {
            state.backend.commit(undo, Durability::Deferred).unwrap();
        }
        (state.commits_left, state.has_failed) = (None, false);
        if state.directory.is_some() {
            state.backend.close().unwrap();
            state.backend = open(state.kind, state.directory.as_ref());
        }
    }
}

fn open(kind: BackendKind, directory: Option<&TempDir>) -> Arc<dyn Backend> {
    let path = directory.map(|directory| directory.path().join("data"));
    backends::open(kind, path.unwrap_or_default(), CACHE_BYTES)
}

impl Backend for Disk {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        self.state().backend.snapshot()
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        let mut state = self.state();
        if state.commits_left == Some(0) {
            state.has_failed = true;
            return Err(std::io::Error::other("the power is gone").into());
        }
        state.commits_left = state.commits_left.map(|left| left - 1);
        state.has_news |= batch.range(CHANGES, &KeyRange::all()).next().is_some();
        state.has_blob_news |= batch.range(RECORDS, &KeyRange::prefix(b"/blob/")).next().is_some();

        let (before, mut kept) = (state.backend.snapshot()?, Batch::new());
        for (column, writes) in batch.into_columns() {
            for (key, value) in writes {
                if durability == Durability::Deferred && state.undo.get(&column, &key).is_none() {
                    write(&mut state.undo, &column, key.clone(), before.get(&column, &key)?);
                }
                state.ever_stored.extend(value.as_deref().and_then(|row| hash_in(&column, row)));
                if &*column == DISPLACED {
                    state.ever_displaced.extend(key.last_chunk().copied().map(Hash::from));
                }
                if !state.leak.is_some_and(|leak| leak(&column, &key)) {
                    write(&mut kept, &column, key, value);
                }
            }
        }
        drop(before);
        if durability == Durability::Synced {
            state.undo = Batch::new();
        }
        // What a crash loses is decided here, so the real disk need not be waited for.
        state.backend.commit(kept, Durability::Deferred)
    }

    fn flush(&self) -> Result<()> {
        self.state().undo = Batch::new();
        Ok(())
    }

    fn compact(&self) -> Result<()> {
        self.state().backend.compact()
    }

    fn close(&self) -> Result<()> {
        self.flush()
    }

    fn size_bytes(&self) -> Result<u64> {
        self.state().backend.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        true
    }
}

/// The record hash in a row. A delete's row begins with the end of its window and two flags.
fn hash_in(column: &str, row: &[u8]) -> Option<Hash> {
    let body = match column {
        RECORDS => row,
        DELETES => row.get(10..)?,
        _ => return None,
    };
    body.first_chunk().map(|bytes| Hash::from(*bytes))
}

fn write(batch: &mut Batch, column: &str, key: Vec<u8>, value: Option<Vec<u8>>) {
    match value {
        Some(value) => batch.put(column, key, value),
        None => batch.delete(column, key),
    }
}
