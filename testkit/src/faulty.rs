//! A backend that fails when told to, and a way to see all that a backend holds.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use sealkv::backend::{
    Backend, Batch, Cursor, Direction, Durability, Error, KeyRange, Result, Snapshot,
};

use crate::backends;

/// Passes each call to `inner`, unless one of its fields plants a fault.
#[derive(Debug)]
pub struct Faulty {
    pub inner: Arc<dyn Backend>,
    /// The call that fails, counted from now and from 1. Snapshots, reads and commits all count.
    pub countdown: Arc<AtomicUsize>,
    /// Private events defer no commit, so by default that fails the test.
    pub takes_deferred: AtomicBool,
    pub fail_next_commit: AtomicBool,
    /// The next commit is applied, and fails all the same.
    pub lose_next_answer: AtomicBool,
    /// Held to keep a commit waiting.
    pub gate: std::sync::Mutex<()>,
    pub commits: AtomicUsize,
    pub flushes: AtomicUsize,
}

impl Faulty {
    /// Wraps `inner`, with no fault planted.
    pub fn new(inner: Arc<dyn Backend>) -> Arc<Self> {
        Arc::new(Self {
            inner,
            countdown: Arc::default(),
            takes_deferred: false.into(),
            fail_next_commit: false.into(),
            lose_next_answer: false.into(),
            gate: Default::default(),
            commits: 0.into(),
            flushes: 0.into(),
        })
    }

    /// Every column, key and value.
    pub fn dump(&self) -> Vec<(String, Vec<u8>, Vec<u8>)> {
        backends::rows(&*self.inner)
    }

    /// How many rows `column` has.
    pub fn rows_in(&self, column: &str) -> usize {
        self.dump().iter().filter(|row| row.0 == column).count()
    }

    /// Whether any key or value contains `text`.
    pub fn holds(&self, text: &str) -> bool {
        let has = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(text);
        self.dump().iter().any(|(_, key, value)| has(key) || has(value))
    }
}

fn fail_if(fails: bool) -> Result<()> {
    if fails { Err(Error::failed(io::Error::other("planted fault"))) } else { Ok(()) }
}

fn tick(countdown: &AtomicUsize) -> Result<()> {
    let left = countdown.load(SeqCst);
    countdown.store(left.saturating_sub(1), SeqCst);
    fail_if(left == 1)
}

impl Backend for Faulty {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        tick(&self.countdown)?;
        Ok(Box::new(FaultySnapshot(self.inner.snapshot()?, self.countdown.clone())))
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        assert!(durability == Durability::Synced || self.takes_deferred.load(SeqCst));
        self.commits.fetch_add(1, SeqCst);
        drop(self.gate.lock());
        tick(&self.countdown)?;
        fail_if(self.fail_next_commit.swap(false, SeqCst))?;
        self.inner.commit(batch, durability)?;
        fail_if(self.lose_next_answer.swap(false, SeqCst))
    }

    fn flush(&self) -> Result<()> {
        self.flushes.fetch_add(1, SeqCst);
        tick(&self.countdown)?;
        self.inner.flush()
    }

    fn compact(&self) -> Result<()> {
        self.inner.compact()
    }

    fn close(&self) -> Result<()> {
        self.inner.close()
    }

    fn size_bytes(&self) -> Result<u64> {
        tick(&self.countdown)?;
        self.inner.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        self.inner.is_persistent()
    }
}

struct FaultySnapshot(Box<dyn Snapshot>, Arc<AtomicUsize>);

impl Snapshot for FaultySnapshot {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        tick(&self.1)?;
        self.0.get(column, key)
    }

    fn scan(&self, column: &str, range: &KeyRange, way: Direction) -> Result<Box<dyn Cursor + '_>> {
        tick(&self.1)?;
        Ok(Box::new(FaultyCursor(self.0.scan(column, range, way)?, &self.1)))
    }

    fn columns(&self) -> Result<Vec<String>> {
        self.0.columns()
    }
}

struct FaultyCursor<'a>(Box<dyn Cursor + 'a>, &'a AtomicUsize);

impl Cursor for FaultyCursor<'_> {
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        tick(self.1)?;
        self.0.next()
    }
}
