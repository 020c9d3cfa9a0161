//! The default backend of sealkv: one [redb](https://docs.rs/redb) file, a table per column.
//!
//! A synced commit survives a power cut. A deferred one is lost even by a kill, until the next
//! synced commit, which a long series of deferred ones brings about by itself. Opening after a crash
//! walks the file, and logs its progress.
//!
//! Each page that is read from the file is compared with a checksum, which redb itself does not do.

mod cache;
mod checksums;
mod file;
mod overlay;
mod read_ahead;
mod snapshot;
mod storage;
mod table;

use std::{
    fs::File,
    io,
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, RwLock,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use redb::{
    CompactionMode, Database, ReadTransaction, ReadableDatabase, ReadableTable, StorageBackend,
};
use sealkv_backend::{
    Backend, Batch, Durability, Error, Result, Snapshot, allocated_bytes, sync_parent,
};

use cache::{CacheSizes, Cached};
use file::{Access, CheckedFile};
use read_ahead::ReadAhead;
use snapshot::RedbSnapshot;
use table::{apply, definition};

/// redb keeps lists of the pages that were written since its last synced commit, which take about
/// a fortieth of their size. So a commit is synced once this many times the cache has been written.
const UNSYNCED_CACHES: u64 = 4;
/// With a tiny cache, syncs would otherwise cost far more than the lists.
const MIN_UNSYNCED_BYTES: u64 = 8 << 20;

/// A [`Backend`] on one redb file.
///
/// After a failed write it takes no more, and reads show the state from before that write.
#[derive(Debug)]
pub struct Redb {
    file: CheckedFile,
    /// The same file, to measure it. Other storage than a file has none.
    on_disk: Option<Arc<File>>,
    /// `None` once closed. Only `compact` and `close` take the write lock.
    database: RwLock<Option<Database>>,
    /// Held for a whole commit.
    committing: Mutex<()>,
    /// The state before the commit that is under way, or that has failed.
    before_commit: Mutex<Option<Arc<ReadTransaction>>>,
    is_last_commit_deferred: AtomicBool,
    /// How much had been written to the file by the end of the last synced commit.
    synced_bytes: AtomicU64,
    max_unsynced_bytes: u64,
}

impl Redb {
    /// Opens or creates the file at `path`. The cache holds both read and dirty pages.
    ///
    /// It is redb's own, which is the fastest. But an allocator with a heap for each thread may come
    /// to hold several times `cache_bytes` for it.
    pub fn open(path: impl AsRef<Path>, cache_bytes: usize) -> Result<Self> {
        Self::open_file(path.as_ref(), CacheSizes::fastest(cache_bytes), Access::ReadWrite)
    }

    /// Like [`open`](Self::open), with a cache that stays near `cache_bytes` however many threads
    /// read. A data directory is opened like this.
    pub fn open_bounded(path: impl AsRef<Path>, cache_bytes: usize) -> Result<Self> {
        Self::open_file(path.as_ref(), CacheSizes::bounded(cache_bytes), Access::ReadWrite)
    }

    /// Opens the file at `path` without ever changing it, even if a crash has left it unclosed.
    ///
    /// Commits fail with [`Error::ReadOnly`]. Other readers may have it open too, but no writer.
    pub fn open_read_only(path: impl AsRef<Path>, cache_bytes: usize) -> Result<Self> {
        Self::open_file(path.as_ref(), CacheSizes::bounded(cache_bytes), Access::ReadOnly)
    }

    /// Opens or creates a database on other storage than a file. Errors name it as `path`.
    #[doc(hidden)]
    pub fn open_on(storage: impl StorageBackend, path: &Path, cache_bytes: usize) -> Result<Self> {
        let file = CheckedFile::open(Box::new(storage), path, cache_bytes, Access::ReadWrite)?;
        Self::start(file, path, CacheSizes::bounded(cache_bytes))
    }

    fn open_file(path: &Path, cache: CacheSizes, access: Access) -> Result<Self> {
        let failed = |cause| Error::from(cause).at(path);
        let on_disk = Arc::new(open_or_create(path, access).map_err(failed)?);
        let storage = ReadAhead::new(on_disk.clone()).map_err(failed)?;
        let file = CheckedFile::open(Box::new(storage), path, cache.total, access)?;
        let mut backend = Self::start(file, path, cache)?;
        backend.on_disk = Some(on_disk);
        Ok(backend)
    }

    fn start(file: CheckedFile, path: &Path, cache: CacheSizes) -> Result<Self> {
        let was_verified = file.is_verified();
        // If the open fails, some checksums may be those of damaged pages, and must not be saved.
        file.set_verified(false);
        let shown = path.to_owned();
        let database = Database::builder()
            .set_cache_size(cache.of_redb)
            .set_check_integrity_on_open(!was_verified)
            .set_repair_callback(move |repair| {
                let percent = repair.progress() * 100.0;
                log::warn!("{shown:?} was not closed; checking it: {percent:.0}%");
            })
            .create_with_backend(Cached::new(file.clone(), cache.block))
            .map_err(|cause| file.explain(cause))?;
        file.check_writes()?;
        file.set_verified(true);
        Ok(Self {
            file,
            on_disk: None,
            database: RwLock::new(Some(database)),
            committing: Mutex::default(),
            before_commit: Mutex::default(),
            is_last_commit_deferred: false.into(),
            synced_bytes: 0.into(),
            max_unsynced_bytes: (cache.total as u64)
                .saturating_mul(UNSYNCED_CACHES)
                .max(MIN_UNSYNCED_BYTES),
        })
    }

    fn with_database<T>(
        &self,
        call: impl FnOnce(&Database) -> std::result::Result<T, redb::Error>,
    ) -> Result<T> {
        let database = self.database.read().unwrap_or_else(PoisonError::into_inner);
        call(database.as_ref().ok_or(Error::Closed)?).map_err(|cause| self.file.explain(cause))
    }

    fn begin_read(
        &self,
        database: &Database,
    ) -> std::result::Result<Arc<ReadTransaction>, redb::Error> {
        let latest = database.begin_read()?;
        // redb is not told that a commit's writes failed and counts it as done, but a reader must
        // not see it.
        if self.file.check_writes().is_err()
            && let Some(earlier) = &*lock(&self.before_commit)
        {
            return Ok(earlier.clone());
        }
        Ok(Arc::new(latest))
    }

    fn check_writable(&self) -> Result<()> {
        self.with_database(|_| Ok(()))?;
        if self.file.is_read_only() { Err(Error::ReadOnly) } else { self.file.check_writes() }
    }
}

impl Backend for Redb {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let transaction = self.with_database(|database| self.begin_read(database))?;
        Ok(Box::new(RedbSnapshot::new(transaction, self.file.clone())))
    }

    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.with_database(|database| {
            match self.begin_read(database)?.open_table(definition(column)) {
                Err(redb::TableError::TableDoesNotExist(_)) => Ok(None),
                table => Ok(table?.get(key)?.map(|value| value.value().to_vec())),
            }
        })
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        let _committing = lock(&self.committing);
        self.check_writable()?;
        let unsynced_bytes = self.file.written_bytes() - self.synced_bytes.load(SeqCst);
        let is_sync_due = unsynced_bytes >= self.max_unsynced_bytes;
        let durability = if is_sync_due { Durability::Synced } else { durability };
        let committed = self.with_database(|database| {
            *lock(&self.before_commit) = Some(Arc::new(database.begin_read()?));
            let mut transaction = database.begin_write()?;
            // With one phase, redb takes damage to the last commit before a crash for a write that
            // was cut short, and silently undoes a commit that was acknowledged.
            transaction.set_two_phase_commit(true);
            transaction.set_durability(match durability {
                Durability::Synced => redb::Durability::Immediate,
                Durability::Deferred => redb::Durability::None,
            })?;
            for (column, writes) in batch.into_columns() {
                // After a failure, every further write would only take memory.
                let writes = writes.take_while(|_| self.file.check_writes().is_ok());
                apply(&mut transaction.open_table(definition(&column))?, writes)?;
            }
            if self.file.check_writes().is_ok() {
                transaction.commit()?;
            }
            Ok(())
        });
        self.file.check_writes()?;
        *lock(&self.before_commit) = None;
        committed?;
        self.is_last_commit_deferred.store(durability == Durability::Deferred, SeqCst);
        if durability == Durability::Synced {
            self.synced_bytes.store(self.file.written_bytes(), SeqCst);
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.commit(Batch::new(), Durability::Synced)
    }

    fn compact(&self) -> Result<()> {
        let _committing = lock(&self.committing);
        self.check_writable()?;
        let mut database = self.database.write().unwrap_or_else(PoisonError::into_inner);
        let database = database.as_mut().ok_or(Error::Closed)?;
        database.compact(CompactionMode::Maximum).map_err(|cause| self.file.explain(cause))?;
        self.file.check_writes()
    }

    fn close(&self) -> Result<()> {
        // redb keeps its last two durable commits, and a bit that no checksum covers chooses
        // between them. Closing adds a commit, so after this flush both hold every row, and damage
        // to that bit loses nothing.
        let needs_flush = self.is_last_commit_deferred.swap(false, SeqCst);
        let flushed = if needs_flush { self.flush() } else { Ok(()) };
        let database = self.database.write().unwrap_or_else(PoisonError::into_inner).take();
        let Some(database) = database else { return Ok(()) };
        *lock(&self.before_commit) = None;
        let closed = database.close().map_err(|cause| self.file.explain(cause));
        flushed?;
        match closed.and(self.file.check_writes()) {
            _ if self.file.is_read_only() => Ok(()),
            // Every commit that succeeded is on disk. Closing without room only means that the
            // next open checks the file.
            Err(Error::OutOfSpace(_)) => Ok(()),
            closed => closed,
        }
    }

    fn size_bytes(&self) -> Result<u64> {
        let file_bytes = self.with_database(|_| match &self.on_disk {
            Some(file) => Ok(allocated_bytes(&file.metadata()?)),
            None => Ok(self.file.len().map_err(redb::StorageError::from)?),
        })?;
        Ok(file_bytes + self.file.spilled_bytes()?)
    }

    fn is_persistent(&self) -> bool {
        true
    }
}

impl Drop for Redb {
    /// Only `close` can report a failure.
    fn drop(&mut self) {
        let _ = self.close();
    }
}

fn open_or_create(path: &Path, access: Access) -> io::Result<File> {
    if access == Access::ReadOnly {
        return File::open(path);
    }
    let file = sealkv_backend::owner_only()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    if file.metadata()?.len() == 0 {
        sync_parent(path)?;
    }
    Ok(file)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
