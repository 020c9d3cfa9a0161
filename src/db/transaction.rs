//! A write that is too large for memory, and so reaches the backend in steps.
//!
//! Readers see its columns as they were before it, until it ends. The other kinds of state go on
//! reading and writing meanwhile, and wait for one step at most.

use std::mem;

use parking_lot::ReentrantMutexGuard;
use sealkv_backend::{Backend, Durability};

use super::{database::Database, failure::catch_panic, rows::Rows, snapshot::Frozen};
use crate::{Error, Result};

/// The right to run a transaction, which one thread has at a time.
pub(crate) struct Turn<'a> {
    database: &'a Database,
    guard: ReentrantMutexGuard<'a, ()>,
}

/// A transaction in progress. Writes that it has not committed when it ends are dropped.
pub(crate) struct Transaction<'a> {
    database: &'a Database,
    /// The rows as the transaction sees them, its own writes included.
    pub rows: Rows,
    step_bytes: usize,
    has_unsynced_steps: bool,
}

impl<'a> Turn<'a> {
    /// Waits until no other transaction is running.
    pub fn take(database: &'a Database) -> Self {
        Self { database, guard: database.take_turn() }
    }

    /// `None` if another transaction is running.
    #[cfg(feature = "ledger")]
    pub fn take_if_free(database: &'a Database) -> Option<Self> {
        Some(Self { database, guard: database.take_turn_if_free()? })
    }

    /// Runs `work` as the only writer of the columns whose names begin with `prefix`.
    ///
    /// After a storage error or a panic, the steps so far may be half of a change. Readers then
    /// stay on the state from before it, and the database takes no more writes.
    pub fn run<T>(
        self,
        prefix: &'static str,
        step_bytes: usize,
        work: impl FnOnce(Transaction<'a>) -> Result<T>,
    ) -> Result<T> {
        let database = self.database;
        database.failure.check()?;
        let snapshot = database.latest()?;
        *database.frozen.write() = Some(Frozen { prefix, snapshot: snapshot.clone() });

        let rows = Rows::new(snapshot);
        let transaction = Transaction { database, rows, step_bytes, has_unsynced_steps: false };
        let result = catch_panic(|| work(transaction)).unwrap_or_else(|cause| Err(cause.into()));
        match &result {
            Err(Error::Storage(cause)) => database.failure.stop_writes(cause),
            _ => *database.frozen.write() = None,
        }
        // A plain unlock would let a thread that works in slices take the turn again at once.
        ReentrantMutexGuard::unlock_fair(self.guard);
        result
    }
}

impl Transaction<'_> {
    /// Whether enough writes have gathered to hand them to the backend.
    pub fn is_step_due(&self) -> bool {
        self.rows.writes.size_bytes() >= self.step_bytes
    }

    /// Whether a [`commit`](Self::commit) would have anything to write or to sync.
    pub fn needs_commit(&self, durability: Durability) -> bool {
        !self.rows.writes.is_empty()
            || (self.has_unsynced_steps && durability == Durability::Synced)
    }

    /// Hands the writes so far to the backend. Readers see none until the transaction ends.
    pub fn commit(&mut self, durability: Durability) -> Result<()> {
        if !self.needs_commit(durability) {
            return Ok(());
        }
        self.database.commit(mem::take(&mut self.rows.writes), durability)?;
        self.has_unsynced_steps = durability == Durability::Deferred;
        self.rows = Rows::new(self.database.latest()?);
        Ok(())
    }
}
