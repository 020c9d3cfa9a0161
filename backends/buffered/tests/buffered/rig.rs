//! A buffer in a directory of its own, over a backend that counts what reaches it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use sealkv_backend::{Backend, Batch, Cursor, Direction, Durability, KeyRange, Result, Snapshot};
use sealkv_buffered::{Buffered, Directory, Sizes};
use sealkv_memory::Memory;
use tempfile::TempDir;

/// A few hundred rows pass through many tables, runs and merges.
pub const TINY: Sizes = Sizes {
    table_bytes: 8 << 10,
    merge_at_runs: 5,
    merge_at_filter_bytes: usize::MAX,
    merge_at_run_bytes: u64::MAX,
    merge_at_share_of_disk: None,
    slice_rows: 8,
    min_dense_rows: 4,
    copied_bytes_per_row: 0,
};

pub type Model = BTreeMap<Vec<u8>, Vec<u8>>;

/// It outlives a close, as a file does. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Inner {
    pub rows: Arc<Memory>,
    /// For each commit, how many rows it wrote to each column.
    pub commits: Arc<Mutex<Vec<BTreeMap<String, usize>>>>,
    /// How many gets and steps of scans it has answered.
    pub reads: Arc<AtomicUsize>,
}

pub struct Rig {
    pub inner: Inner,
    pub directory: TempDir,
    pub sizes: Sizes,
}

impl Rig {
    pub fn new(sizes: Sizes) -> Self {
        Self { inner: Inner::default(), directory: TempDir::new().unwrap(), sizes }
    }

    pub fn open(&self) -> Buffered {
        let files = Directory::open(self.directory.path(), true).unwrap();
        Buffered::open_on(self.inner.clone(), files, self.sizes).unwrap()
    }

    /// How many rows each commit since the last call wrote to `column`, if any.
    pub fn take_writes_to(&self, column: &str) -> Vec<usize> {
        let commits = std::mem::take(&mut *self.inner.commits.lock().unwrap());
        commits.iter().filter_map(|commit| commit.get(column).copied()).collect()
    }
}

/// Writes to the column `data`. A value of `None` is a delete.
pub fn commit(
    buffered: &Buffered,
    model: &mut Model,
    writes: impl IntoIterator<Item = (u32, Option<Vec<u8>>)>,
) {
    let mut batch = Batch::new();
    for (key, value) in writes {
        let key = key.to_be_bytes().to_vec();
        match &value {
            Some(value) => model.insert(key.clone(), value.clone()),
            None => model.remove(&key),
        };
        batch.write("data", key, value);
    }
    buffered.commit(batch, Durability::Deferred).unwrap();
}

pub fn scan(
    snapshot: &dyn Snapshot,
    range: &KeyRange,
    direction: Direction,
) -> Vec<(Vec<u8>, Vec<u8>)> {
    let (mut cursor, mut rows) = (snapshot.scan("data", range, direction).unwrap(), Vec::new());
    while let Some((key, value)) = cursor.next().unwrap() {
        rows.push((key.to_vec(), value.to_vec()));
    }
    rows
}

pub fn assert_holds(snapshot: &dyn Snapshot, model: &Model) {
    let rows = scan(snapshot, &KeyRange::all(), Direction::Forward);
    assert!(rows.iter().map(|(key, value)| (key, value)).eq(model));
    for (key, value) in model.iter().step_by(7) {
        assert_eq!(snapshot.get("data", key).unwrap().as_ref(), Some(value));
    }
}

impl Backend for Inner {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(Counting(self.rows.snapshot()?, self.reads.clone())))
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        let mut counts = BTreeMap::new();
        batch.iter().for_each(|(column, ..)| *counts.entry(column.to_owned()).or_default() += 1);
        self.commits.lock().unwrap().push(counts);
        self.rows.commit(batch, durability)
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn compact(&self) -> Result<()> {
        Ok(())
    }

    fn close(&self) -> Result<()> {
        Ok(())
    }

    fn size_bytes(&self) -> Result<u64> {
        self.rows.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        true
    }
}

struct Counting<T>(T, Arc<AtomicUsize>);

impl Snapshot for Counting<Box<dyn Snapshot>> {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.1.fetch_add(1, Relaxed);
        self.0.get(column, key)
    }

    fn scan(&self, column: &str, keys: &KeyRange, way: Direction) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(Counting(self.0.scan(column, keys, way)?, self.1.clone())))
    }

    fn columns(&self) -> Result<Vec<String>> {
        self.0.columns()
    }
}

impl Cursor for Counting<Box<dyn Cursor + '_>> {
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.1.fetch_add(1, Relaxed);
        self.0.next()
    }
}
