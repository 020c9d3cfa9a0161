//! The open database. It owns RocksDB's snapshots, so that closing can release them all.

use std::{
    collections::BTreeMap,
    fmt,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, RwLock,
        atomic::{AtomicU64, Ordering},
    },
};

use rocksdb::{DB, Options, Snapshot};
use sealkv_backend::{Error, Result, Watermark, sync_parent};
use self_cell::self_cell;

use crate::error::convert;

/// We lock this file ourselves, because RocksDB's lock misses a second open by the same process
/// under another spelling of the path.
const LOCK_FILE: &str = "sealkv.lock";

type RocksdbResult<T> = std::result::Result<T, rocksdb::Error>;
type Snapshots<'db> = Mutex<BTreeMap<SnapshotId, Arc<Snapshot<'db>>>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SnapshotId(u64);

self_cell!(
    struct OpenDatabase {
        owner: DB,
        #[not_covariant]
        dependent: Snapshots,
    }
);

pub(crate) struct Database {
    pub(crate) path: PathBuf,
    /// `None` once closed. Only `close` takes the write lock.
    open: RwLock<Option<OpenDatabase>>,
    snapshots_taken: AtomicU64,
    synced: Mutex<Watermark>,
    directory_lock: File,
}

impl Database {
    pub(crate) fn open(path: &Path, options: &Options) -> Result<Self> {
        fs::create_dir_all(path)?;
        let directory_lock =
            File::options().create(true).append(true).open(path.join(LOCK_FILE))?;
        directory_lock.try_lock().map_err(|refusal| match refusal {
            TryLockError::WouldBlock => Error::InUse(path.to_owned()),
            TryLockError::Error(cause) => cause.into(),
        })?;
        // RocksDB syncs the files in its directory, but not the directory's own name.
        sync_parent(path)?;
        let synced = Watermark::open(path)?;
        let db = DB::open(options, path).map_err(convert)?;
        synced.check(db.latest_sequence_number())?;
        Ok(Self {
            path: path.to_owned(),
            open: RwLock::new(Some(OpenDatabase::new(db, |_| Mutex::default()))),
            snapshots_taken: 0.into(),
            synced: Mutex::new(synced),
            directory_lock,
        })
    }

    /// Runs `call`, which must add `writes` entries to the log and sync it. Then raises the
    /// watermark.
    pub(crate) fn sync(
        &self,
        writes: usize,
        call: impl FnOnce(&DB) -> RocksdbResult<()>,
    ) -> Result<()> {
        self.enter(|db, _| self.sync_on(db, writes, call))
    }

    pub(crate) fn with<T>(&self, call: impl FnOnce(&DB) -> RocksdbResult<T>) -> Result<T> {
        self.enter(|db, _| call(db).map_err(convert))
    }

    pub(crate) fn take_snapshot(&self) -> Result<SnapshotId> {
        let id = SnapshotId(self.snapshots_taken.fetch_add(1, Ordering::Relaxed));
        self.enter(|db, snapshots| {
            let snapshot = Arc::new(db.snapshot());
            lock(snapshots).insert(id, snapshot);
            Ok(id)
        })
    }

    pub(crate) fn read<T>(
        &self,
        id: SnapshotId,
        call: impl FnOnce(&Snapshot<'_>) -> RocksdbResult<T>,
    ) -> Result<T> {
        self.enter(|_, snapshots| {
            let snapshot = lock(snapshots).get(&id).cloned().ok_or(Error::Closed)?;
            call(&snapshot).map_err(convert)
        })
    }

    pub(crate) fn release_snapshot(&self, id: SnapshotId) {
        // The only error is that the database was closed, which released every snapshot.
        let _ = self.enter(|_, snapshots| {
            // The snapshot is dropped in a second step, so that the lock is free by then.
            let released = lock(snapshots).remove(&id);
            drop(released);
            Ok(())
        });
    }

    pub(crate) fn close(&self) -> Result<()> {
        let mut slot = self.open.write().unwrap_or_else(PoisonError::into_inner);
        let Some(open) = slot.take() else { return Ok(()) };
        let synced = self.sync_on(&open.into_owner(), 0, |db| db.flush_wal(true));
        let unlocked = self.directory_lock.unlock();
        synced.and(unlocked.map_err(Error::from)).map_err(|error| error.at(&self.path))
    }

    fn sync_on(
        &self,
        db: &DB,
        writes: usize,
        call: impl FnOnce(&DB) -> RocksdbResult<()>,
    ) -> Result<()> {
        // The number is read before the call, since afterwards it may include another thread's
        // unsynced writes.
        let position = db.latest_sequence_number() + writes as u64;
        call(db).map_err(convert)?;
        lock(&self.synced).raise(position)
    }

    /// Runs `call` unless the database is closed, and adds the path to its error.
    fn enter<T>(
        &self,
        call: impl for<'db> FnOnce(&'db DB, &Snapshots<'db>) -> Result<T>,
    ) -> Result<T> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        let open = open.as_ref().ok_or(Error::Closed)?;
        open.with_dependent(|db, snapshots| call(db, snapshots))
            .map_err(|error| error.at(&self.path))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Database").finish_non_exhaustive()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
