//! The backend's owner. Every read and write of every kind of state goes through it.

use std::{
    fmt, mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard, ReentrantMutex, ReentrantMutexGuard, RwLock};
use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};

use super::{
    directory::DirectoryLock,
    disk::Disk,
    failure::{FailureState, Health, is_shortage},
    group_commit::GroupCommit,
    kind::Access,
    readers::Readers,
    reopener::{AfterReopen, OpenBackend, Reopener},
    snapshot::{Frozen, PartlyFrozen},
};

/// Every open database, with the address of its backend if a program gave it one.
///
/// A program may hand one backend to the store, the ledger and a Station separately. This is how
/// they still come to share one owner.
static OPEN_DATABASES: Mutex<OpenDatabases> = Mutex::new(Vec::new());

type OpenDatabases = Vec<(Option<usize>, Weak<Database>)>;

/// What the names of the record store's columns begin with.
pub(crate) const STORE_PREFIX: &str = "dkvs.";

/// A backend, with one group commit and one failure state for all who use it.
///
/// It is a [`Backend`] itself, and that is the handle that programs are given.
pub(crate) struct Database {
    /// Only a reopening takes the write lock.
    pub(super) backend: RwLock<Arc<dyn Backend>>,
    commits: GroupCommit<(Batch, Durability), Result<()>>,
    pub(super) failure: FailureState,
    /// Held by the one transaction that may run at a time. Single commits do not need it.
    /// It is reentrant so that a reopening can keep it across the transactions that follow.
    turn: ReentrantMutex<()>,
    /// Set while a transaction runs, and until a reopening if it fails half-way.
    pub(super) frozen: RwLock<Option<Frozen>>,
    /// Whether anything has been synced since the database was opened.
    pub(super) has_synced: AtomicBool,
    /// How many deferred commits there have been whose writers rely on them. If one of them may be
    /// lost, the backend is not reopened, since only a restart would tell its writer.
    relied_on_commits: AtomicU64,
    /// How many of those are known to be synced.
    synced_relied_on_commits: AtomicU64,
    pub(super) readers: Readers,
    /// `None` for a backend that a program gave, or that has no files.
    pub(super) disk: Option<Disk>,
    /// `None` whenever `disk` is, and once the database is closed.
    pub(super) reopener: Mutex<Option<Reopener>>,
    pub(super) reopenings: AtomicU64,
    /// Those who are told of each reopening.
    pub(super) users: Mutex<Vec<Weak<dyn AfterReopen>>>,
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
        let mut open = lock_open_databases();
        for (backend_address, database) in open.iter() {
            // Other databases are not upgraded to an `Arc`. This thread might then hold the last
            // reference to one, and keep its directory locked after its user had dropped it.
            let is_itself = database.as_ptr().addr() == address;
            if (is_itself || *backend_address == Some(address))
                && let Some(database) = database.upgrade()
                && (is_itself || database.health().is_working())
            {
                return database;
            }
        }
        #[cfg(feature = "redb")]
        let backend = super::buffer::refuse_if_bare(backend);
        let database = Arc::new(Self::new(backend));
        open.push((Some(address), Arc::downgrade(&database)));
        database
    }

    /// Opens a backend that has files on `disk`, and keeps the means to open it again.
    ///
    /// If a shortage of space or of file descriptors keeps it from being opened for writing, it is
    /// opened for reading until the shortage is over.
    pub(super) fn open(open: OpenBackend, access: Access, disk: Disk) -> crate::Result<Arc<Self>> {
        let (backend, failure) = match open(access) {
            Ok(backend) => (backend, (access == Access::ReadOnly).then_some(Error::ReadOnly)),
            Err(crate::Error::Storage(cause)) if is_shortage(&cause) => {
                (open(Access::ReadOnly).map_err(|_| cause.clone())?, Some(cause))
            }
            Err(error) => return Err(error),
        };
        let reopener = Mutex::new(Some(Reopener::new(open)));
        let database = Arc::new(Self { disk: Some(disk), reopener, ..Self::new(backend) });
        if let Some(cause) = failure {
            database.failure.stop_writes(&cause);
        }
        lock_open_databases().push((None, Arc::downgrade(&database)));
        Ok(database)
    }

    fn new(backend: Arc<dyn Backend>) -> Self {
        Self {
            backend: RwLock::new(backend),
            commits: GroupCommit::new(Duration::ZERO),
            failure: FailureState::default(),
            turn: ReentrantMutex::default(),
            frozen: RwLock::default(),
            has_synced: AtomicBool::new(false),
            relied_on_commits: 0.into(),
            synced_relied_on_commits: 0.into(),
            readers: Readers::new(),
            disk: None,
            reopener: Mutex::default(),
            reopenings: 0.into(),
            users: Mutex::default(),
            #[cfg(feature = "ledger")]
            claims: Mutex::default(),
            directory_lock: Mutex::default(),
        }
    }

    /// Keeps the data directory locked until the database is closed or dropped.
    pub fn keep_locked(&self, lock: Option<DirectoryLock>) {
        *self.directory_lock.lock() = lock;
    }

    /// Whether the backend takes commits. This never waits.
    pub fn health(&self) -> Health {
        self.failure.health()
    }

    /// Like [`health`](Self::health), but it also looks at the disk's free space.
    pub fn health_with_room(&self) -> Health {
        match self.health() {
            Health::Working if self.room_on_disk() == 0 => Health::NearlyFull,
            health => health,
        }
    }

    /// Fails if an earlier failure has ended all writing, and writes cannot be brought back now.
    /// A writer calls this before it reads what its write will rest on.
    pub fn check_writable(&self) -> Result<()> {
        self.resume_writes();
        self.failure.check()
    }

    /// Sets the size that the files are to keep to.
    pub fn set_max_disk(&self, bytes: u64) {
        self.readers.set_max_disk(bytes);
    }

    /// How much the files may still grow, within their limit and short of the disk's reserve.
    pub fn room_to_grow(&self) -> Result<u64> {
        let within_limit = self.readers.max_disk_bytes().saturating_sub(self.size_bytes()?);
        Ok(within_limit.min(self.room_on_disk()))
    }

    /// Whether so little of the disk's reserve is left that it must be kept for making room.
    pub fn is_reserve_low(&self) -> bool {
        self.disk.as_ref().is_some_and(Disk::is_reserve_low)
    }

    /// Whether slow readers have left room in the files that only a compaction gives back.
    pub fn was_grown_by_readers(&self) -> bool {
        self.readers.has_grown_files.load(SeqCst)
    }

    /// Wraps a snapshot for a reader who may be slow. It is ended before it can fill the disk.
    pub fn lend(&self, snapshot: Arc<dyn Snapshot>) -> Arc<dyn Snapshot> {
        Arc::new(self.readers.lend(snapshot))
    }

    /// Waits until no other transaction is running.
    pub(super) fn take_turn(&self) -> ReentrantMutexGuard<'_, ()> {
        self.resume_writes();
        self.turn.lock()
    }

    /// `None` if a transaction is running, on this thread or another.
    pub(super) fn take_turn_if_free(&self) -> Option<ReentrantMutexGuard<'_, ()>> {
        if self.turn.is_owned_by_current_thread() { None } else { self.turn.try_lock() }
    }

    /// Whether a deferred commit that its writer relies on may not be on disk.
    pub(super) fn has_unsynced_relied_on_commits(&self) -> bool {
        self.relied_on_commits.load(SeqCst) > self.synced_relied_on_commits.load(SeqCst)
    }

    /// A snapshot that is right for the columns whose names begin with `prefix`, and only those.
    /// It is cheaper than one of all columns.
    pub fn snapshot_of(&self, prefix: &str) -> Result<Arc<dyn Snapshot>> {
        // The lock is held so that no transaction can begin and take a step meanwhile.
        self.read(|| match &*self.frozen.read() {
            Some(frozen) if frozen.covers(prefix) => Ok(frozen.snapshot.clone()),
            _ => self.latest(),
        })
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
        *self.reopener.lock() = None;
        *self.frozen.write() = None;
        let closed = self.backend.read().close();
        self.failure.stop_writes(&Error::Closed);
        let lock = self.directory_lock.lock().take();
        closed?;
        Ok(lock)
    }

    /// A snapshot that also shows the steps of an unfinished transaction, for that transaction.
    pub fn latest(&self) -> Result<Arc<dyn Snapshot>> {
        Ok(self.backend.read().snapshot()?.into())
    }

    fn room_on_disk(&self) -> u64 {
        self.disk.as_ref().map_or(u64::MAX, Disk::room_to_grow)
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
        // The store recovers from a lost deferred commit as it does from a crash. Other writers
        // cannot, so they rely on theirs.
        let is_relied_on = durability == Durability::Deferred
            && joined.columns().any(|column| !column.starts_with(STORE_PREFIX));
        if is_relied_on && self.room_on_disk() == 0 {
            // The disk is nearly full, so the next write may fail. This commit is synced now, or
            // it would then keep the backend from being reopened.
            durability = Durability::Synced;
        }
        let result = self.write(durability, |backend| {
            backend.commit(joined, durability)?;
            if is_relied_on && durability == Durability::Deferred {
                self.relied_on_commits.fetch_add(1, SeqCst);
            }
            Ok(())
        });
        self.readers.after_commit(|| Some((self.size_bytes().ok()?, self.room_on_disk())));
        vec![result; members]
    }

    /// Changes the backend, unless writing has ended, and notes what has been synced.
    fn write(
        &self,
        durability: Durability,
        change: impl FnOnce(&dyn Backend) -> Result<()>,
    ) -> Result<()> {
        let backend = self.backend.read();
        let relied_on_commits = self.relied_on_commits.load(SeqCst);
        self.failure.guard(|| change(&**backend))?;
        if durability == Durability::Synced {
            self.has_synced.store(true, SeqCst);
            self.synced_relied_on_commits.fetch_max(relied_on_commits, SeqCst);
        }
        Ok(())
    }
}

impl Backend for Database {
    /// Shows every write that has been acknowledged, and no step of an unfinished transaction.
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let (frozen, latest) = self.read(|| {
            let frozen = self.frozen.read();
            Ok((frozen.clone(), self.backend.read().snapshot()?))
        })?;
        Ok(Box::new(self.readers.lend(match frozen {
            Some(frozen) => Arc::new(PartlyFrozen { frozen, latest }),
            None => latest.into(),
        })))
    }

    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.read(|| match &*self.frozen.read() {
            Some(frozen) if frozen.covers(column) => frozen.snapshot.get(column, key),
            _ => self.backend.read().get(column, key),
        })
    }

    /// Every write of every kind of state reaches the backend here. It is durable on return, unless
    /// it is deferred: then the next synced commit or [`flush`](Self::flush) makes it so.
    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        self.resume_writes();
        self.commits.submit((batch, durability), |group| self.commit_group(group))?
    }

    fn flush(&self) -> Result<()> {
        self.write(Durability::Synced, |backend| backend.flush())
    }

    fn compact(&self) -> Result<()> {
        // A transaction's snapshot would keep in use the space that is to be freed.
        let _turn = self.take_turn();
        self.failure.check()?;
        let compacted = self.backend.read().compact();
        self.readers.has_grown_files.fetch_and(compacted.is_err(), SeqCst);
        // The backend has stopped writing too, and only a reopening brings it back.
        compacted.inspect_err(|cause| {
            if is_shortage(cause) {
                self.failure.stop_writes(cause);
            }
        })
    }

    fn close(&self) -> Result<()> {
        let lock = self.close_but_stay_locked()?;
        drop(lock);
        Ok(())
    }

    fn size_bytes(&self) -> Result<u64> {
        self.backend.read().size_bytes()
    }

    fn is_persistent(&self) -> bool {
        self.backend.read().is_persistent()
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.backend.read().fmt(f)
    }
}

/// Locks the list of open databases, and removes those that have been dropped.
fn lock_open_databases() -> MutexGuard<'static, OpenDatabases> {
    let mut open = OPEN_DATABASES.lock();
    open.retain(|(_, database)| database.strong_count() > 0);
    open
}

/// Adds `batch` to `joined`. Their writers were concurrent, so the order does not matter, and the
/// smaller batch is copied into the larger to save time.
fn join(joined: &mut Batch, mut batch: Batch) {
    if batch.size_bytes() > joined.size_bytes() {
        mem::swap(joined, &mut batch);
    }
    for (column, writes) in batch.into_columns() {
        for (key, value) in writes {
            joined.write(&column, key, value);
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
