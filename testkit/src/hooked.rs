//! Running a test's own code inside a backend's calls, and stopping a thread there.

use std::{
    fmt,
    sync::{Arc, Condvar, Mutex},
};

use sealkv::backend::{Backend, Batch, Cursor, Direction, Durability, KeyRange, Result, Snapshot};

use crate::wait::DEADLINE;

type CommitHook = Arc<dyn Fn(&Batch) -> Result<()> + Send + Sync>;
type ScanHook = Arc<dyn Fn(&str) + Send + Sync>;
type SnapshotHook = Arc<dyn Fn() + Send + Sync>;

/// A backend in memory whose commits, snapshots and scans first call a hook.
#[derive(Default)]
pub struct Hooked {
    memory: sealkv_memory::Memory,
    before_commit: Mutex<Option<CommitHook>>,
    before_snapshot: Mutex<Option<SnapshotHook>>,
    before_scan: Arc<Mutex<Option<ScanHook>>>,
}

struct HookedSnapshot {
    inner: Box<dyn Snapshot>,
    before_scan: Arc<Mutex<Option<ScanHook>>>,
}

/// Stops the first thread that reaches it, until the test lets it go.
#[derive(Debug, Default)]
pub struct Stop {
    state: Mutex<StopState>,
    changed: Condvar,
}

#[derive(Debug, Default, PartialEq)]
enum StopState {
    #[default]
    Waiting,
    Holding,
    Released,
}

impl Hooked {
    /// Calls `hook` before each commit from now on. If it fails, so does the commit.
    pub fn before_commit(&self, hook: impl Fn(&Batch) -> Result<()> + Send + Sync + 'static) {
        *self.before_commit.lock().unwrap() = Some(Arc::new(hook));
    }

    /// Calls `hook` before each snapshot from now on.
    pub fn before_snapshot(&self, hook: impl Fn() + Send + Sync + 'static) {
        *self.before_snapshot.lock().unwrap() = Some(Arc::new(hook));
    }

    /// Calls `hook` with the column before each scan from now on.
    pub fn before_scan(&self, hook: impl Fn(&str) + Send + Sync + 'static) {
        *self.before_scan.lock().unwrap() = Some(Arc::new(hook));
    }
}

impl Snapshot for HookedSnapshot {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.inner.get(column, key)
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        let hook = self.before_scan.lock().unwrap().clone();
        if let Some(hook) = hook {
            hook(column);
        }
        self.inner.scan(column, range, direction)
    }

    fn columns(&self) -> Result<Vec<String>> {
        self.inner.columns()
    }
}

impl Stop {
    /// Blocks the first caller until [`release`](Self::release). Later callers pass.
    pub fn reach(&self) {
        let mut state = self.state.lock().unwrap();
        if *state == StopState::Waiting {
            *state = StopState::Holding;
            self.changed.notify_all();
            self.wait_while(state, StopState::Holding);
        }
    }

    /// Waits until a thread is stopped here.
    pub fn wait_until_reached(&self) {
        self.wait_while(self.state.lock().unwrap(), StopState::Waiting);
    }

    /// Lets the stopped thread go on.
    pub fn release(&self) {
        *self.state.lock().unwrap() = StopState::Released;
        self.changed.notify_all();
    }

    fn wait_while(&self, state: std::sync::MutexGuard<'_, StopState>, unwanted: StopState) {
        let waited = self.changed.wait_timeout_while(state, DEADLINE, |it| *it == unwanted);
        assert!(!waited.unwrap().1.timed_out(), "the stop stayed {unwanted:?}");
    }
}

impl Backend for Hooked {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let hook = self.before_snapshot.lock().unwrap().clone();
        if let Some(hook) = hook {
            hook();
        }
        Ok(Box::new(HookedSnapshot {
            inner: self.memory.snapshot()?,
            before_scan: self.before_scan.clone(),
        }))
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        let hook = self.before_commit.lock().unwrap().clone();
        if let Some(hook) = hook {
            hook(&batch)?;
        }
        self.memory.commit(batch, durability)
    }

    fn flush(&self) -> Result<()> {
        self.memory.flush()
    }

    fn compact(&self) -> Result<()> {
        self.memory.compact()
    }

    fn close(&self) -> Result<()> {
        self.memory.close()
    }

    fn size_bytes(&self) -> Result<u64> {
        self.memory.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        false
    }
}

impl fmt::Debug for Hooked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooked").finish_non_exhaustive()
    }
}
