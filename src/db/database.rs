//! The backend's owner. Every read and write of every kind of state goes through it.

use std::{
    fmt, mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};

use super::{
    directory::DirectoryLock,
    failure::{FailureState, Health},
    group_commit::GroupCommit,
    snapshot::{Frozen, PartlyFrozen},
};

/// Every open database, with the address of its backend.
///
/// A program may hand one backend to the store, the ledger and a Station separately. This is how
/// they still come to share one owner.
static OPEN_DATABASES: Mutex<Vec<(usize, Weak<Database>)>> = Mutex::new(Vec::new());

/// A backend, with one group commit and one failure state for all who use it.
///
/// It is a [`Backend`] itself, and that is the handle that programs are given.
pub(crate) struct Database {
    backend: Arc<dyn Backend>,
    commits: GroupCommit<(Batch, Durability), Result<()>>,
    pub(super) failure: FailureState,
    /// Held by the one transaction that may run at a time. Single commits do not need it.
    pub(super) turn: Mutex<()>,
    /// Set while a transaction runs, and for good if it fails half-way.
    pub(super) frozen: RwLock<Option<Frozen>>,
    /// Whether anything has been synced since the database was opened.
    has_synced: AtomicBool,
    #[cfg(feature = "ledger")]
    claims: Mutex<Vec<&'static str>>,
    /// Declared last, so that it is released after the backend's files.
    directory_lock: Mutex<Option<DirectoryLock>>,
}

impl Database {
    /// Returns the `Database` that owns `backend`, and makes one if there is none. If `backend` is
    /// itself a `Database`, that is returned.
    ///
    /// An owner that has failed never writes again, so giving its bare backend here counts as
    /// opening the database anew.
    pub fn of(backend: Arc<dyn Backend>) -> Arc<Self> {
        let address = Arc::as_ptr(&backend).addr();
        let mut open = OPEN_DATABASES.lock();
        open.retain(|(_, database)| database.strong_count() > 0);
        for (backend_address, database) in open.iter() {
            // Other databases are not upgraded to an `Arc`. This thread might then hold the last
            // reference to one, and keep its directory locked after its user had dropped it.
            let is_itself = database.as_ptr().addr() == address;
            if (is_itself || *backend_address == address)
                && let Some(database) = database.upgrade()
                && (is_itself || database.health().is_working())
            {
                return database;
            }
        }
        let database = Arc::new(Self {
            backend,
            commits: GroupCommit::new(Duration::ZERO),
            failure: FailureState::default(),
            turn: Mutex::default(),
            frozen: RwLock::default(),
            has_synced: AtomicBool::new(false),
            #[cfg(feature = "ledger")]
            claims: Mutex::default(),
            directory_lock: Mutex::default(),
        });
        open.push((address, Arc::downgrade(&database)));
        database
    }

    /// Keeps the data directory locked until the database is closed or dropped.
    pub fn keep_locked(&self, lock: DirectoryLock) {
        *self.directory_lock.lock() = Some(lock);
    }

    pub fn health(&self) -> Health {
        self.failure.health()
    }

    /// Fails if an earlier failure has ended all writing.
    #[cfg(any(feature = "ledger", feature = "private"))]
    pub fn check_writable(&self) -> Result<()> {
        self.failure.check()
    }

    /// A snapshot that is right for the columns whose names begin with `prefix`, and only those.
    /// It is cheaper than one of all columns.
    pub fn snapshot_of(&self, prefix: &str) -> Result<Arc<dyn Snapshot>> {
        // The lock is held so that no transaction can begin and take a step meanwhile.
        match &*self.frozen.read() {
            Some(frozen) if frozen.covers(prefix) => Ok(frozen.snapshot.clone()),
            _ => self.latest(),
        }
    }

    /// Makes sure that the rows found at opening are on disk. Only the first call can cost a sync.
    ///
    /// The last commit before a failure or a kill can be readable without being durable, so an
    /// answer that rests on stored rows alone must not be given before this.
    #[cfg(feature = "private")]
    pub fn sync_earlier_rows(&self) -> Result<()> {
        if self.has_synced.load(SeqCst) { self.check_writable() } else { self.flush() }
    }

    /// Closes the backend, and returns the directory's lock for a caller who replaces the files.
    pub(super) fn close_but_stay_locked(&self) -> Result<Option<DirectoryLock>> {
        let _turn = self.turn.lock();
        *self.frozen.write() = None;
        let closed = self.backend.close();
        self.failure.stop_writes(&Error::Closed);
        let lock = self.directory_lock.lock().take();
        closed?;
        Ok(lock)
    }

    /// A snapshot that also shows the steps of an unfinished transaction, for that transaction.
    pub fn latest(&self) -> Result<Arc<dyn Snapshot>> {
        Ok(self.backend.snapshot()?.into())
    }

    /// Writes the batches of a group as one, with one sync if any of them wants it.
    fn commit_group(
        &self,
        group: &mut dyn Iterator<Item = (Batch, Durability)>,
    ) -> Vec<Result<()>> {
        let mut joined = Batch::new();
        let mut durability = Durability::Deferred;
        let mut members = 0;
        for (batch, wanted) in group {
            join(&mut joined, batch);
            members += 1;
            if wanted == Durability::Synced {
                durability = Durability::Synced;
            }
        }
        let result = self.failure.guard(|| self.backend.commit(joined, durability));
        if result.is_ok() && durability == Durability::Synced {
            self.has_synced.store(true, SeqCst);
        }
        vec![result; members]
    }
}

impl Backend for Database {
    /// Shows every write that has been acknowledged, and no step of an unfinished transaction.
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let frozen = self.frozen.read();
        let latest = self.backend.snapshot()?;
        Ok(match frozen.clone() {
            Some(frozen) => Box::new(PartlyFrozen { frozen, latest }),
            None => latest,
        })
    }

    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match &*self.frozen.read() {
            Some(frozen) if frozen.covers(column) => frozen.snapshot.get(column, key),
            _ => self.backend.get(column, key),
        }
    }

    /// Every write of every kind of state reaches the backend here. It is durable on return, unless
    /// it is deferred: then the next synced commit or [`flush`](Self::flush) makes it so.
    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        self.commits.submit((batch, durability), |group| self.commit_group(group))?
    }

    fn flush(&self) -> Result<()> {
        self.failure.guard(|| self.backend.flush())?;
        self.has_synced.store(true, SeqCst);
        Ok(())
    }

    fn compact(&self) -> Result<()> {
        // A transaction's snapshot would keep in use the space that is to be freed.
        let _turn = self.turn.lock();
        self.failure.check()?;
        self.backend.compact()
    }

    fn close(&self) -> Result<()> {
        let lock = self.close_but_stay_locked()?;
        drop(lock);
        Ok(())
    }

    fn size_bytes(&self) -> Result<u64> {
        self.backend.size_bytes()
    }

    fn is_persistent(&self) -> bool {
        self.backend.is_persistent()
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.backend.fmt(f)
    }
}

/// Adds `batch` to `joined`. Their writers were concurrent, so the order does not matter, and the
/// smaller batch is copied into the larger to save time.
fn join(joined: &mut Batch, mut batch: Batch) {
    if batch.size_bytes() > joined.size_bytes() {
        mem::swap(joined, &mut batch);
    }
    for (column, writes) in batch.into_columns() {
        for (key, value) in writes {
            match value {
                Some(value) => joined.put(&column, key, value),
                None => joined.delete(&column, key),
            }
        }
    }
}

/// The sole right to some of a database's columns, for a user that caches their rows.
#[cfg(feature = "ledger")]
pub(crate) struct ColumnClaim {
    database: Arc<Database>,
    prefix: &'static str,
}

#[cfg(feature = "ledger")]
impl ColumnClaim {
    /// Claims the columns whose names begin with `prefix`, unless someone else has.
    pub fn take(database: &Arc<Database>, prefix: &'static str) -> Option<Self> {
        let mut claims = database.claims.lock();
        if claims.contains(&prefix) {
            return None;
        }
        claims.push(prefix);
        Some(Self { database: database.clone(), prefix })
    }
}

#[cfg(feature = "ledger")]
impl Drop for ColumnClaim {
    fn drop(&mut self) {
        self.database.claims.lock().retain(|claimed| *claimed != self.prefix);
    }
}
