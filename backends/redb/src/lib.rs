//! The default backend of sealkv: one [redb](https://docs.rs/redb) file, a table per column.
//!
//! A synced commit survives a power cut. A deferred one is lost even by a kill, until the next
//! synced commit. Opening after a crash walks the file, and logs its progress.
//!
//! Each page that is read from the file is compared with a checksum, which redb itself does not do.

mod checksums;
mod file;
mod snapshot;
mod table;

use std::{
    fs::File,
    path::Path,
    sync::{
        PoisonError, RwLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use redb::{
    CompactionMode, Database, ReadableDatabase, ReadableTable, StorageBackend,
    backends::FileBackend,
};
use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};

use file::CheckedFile;
use snapshot::RedbSnapshot;
use table::{apply, definition};

/// The pages' checksums may take the cache's size divided by this, on top of the cache. Those
/// that do not fit go to a temporary file.
const CHECKSUM_MEMORY_DIVISOR: usize = 6;

/// A [`Backend`] on one redb file.
#[derive(Debug)]
pub struct Redb {
    file: CheckedFile,
    /// `None` once closed. Only `compact` and `close` take the write lock.
    database: RwLock<Option<Database>>,
    is_last_commit_deferred: AtomicBool,
}

impl Redb {
    /// Opens or creates the file at `path`. The cache holds both read and dirty pages.
    pub fn open(path: impl AsRef<Path>, cache_bytes: usize) -> Result<Self> {
        let path = path.as_ref();
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.map_err(|cause| Error::from(cause).at(path))?;
        Self::open_on(FileBackend::new(file), path, cache_bytes)
    }

    /// Opens or creates a database on other storage than a file. Errors name it as `path`.
    #[doc(hidden)]
    pub fn open_on(storage: impl StorageBackend, path: &Path, cache_bytes: usize) -> Result<Self> {
        let file =
            CheckedFile::open(Box::new(storage), path, cache_bytes / CHECKSUM_MEMORY_DIVISOR)?;
        let was_verified = file.is_verified();
        // If the open fails, some checksums may be those of damaged pages, and must not be saved.
        file.set_verified(false);
        let shown = path.to_owned();
        let database = Database::builder()
            .set_cache_size(cache_bytes)
            .set_check_integrity_on_open(!was_verified)
            .set_repair_callback(move |repair| {
                let percent = repair.progress() * 100.0;
                log::warn!("{shown:?} was not closed; checking it: {percent:.0}%");
            })
            .create_with_backend(file.clone())
            .map_err(|cause| file.explain(cause))?;
        file.set_verified(true);
        Ok(Self {
            file,
            database: RwLock::new(Some(database)),
            is_last_commit_deferred: false.into(),
        })
    }

    fn with_database<T>(
        &self,
        call: impl FnOnce(&Database) -> std::result::Result<T, redb::Error>,
    ) -> Result<T> {
        let database = self.database.read().unwrap_or_else(PoisonError::into_inner);
        call(database.as_ref().ok_or(Error::Closed)?).map_err(|cause| self.file.explain(cause))
    }
}

impl Backend for Redb {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let transaction = self.with_database(|database| Ok(database.begin_read()?))?;
        Ok(Box::new(RedbSnapshot::new(transaction, self.file.clone())))
    }

    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.with_database(|database| match database.begin_read()?.open_table(definition(column)) {
            Err(redb::TableError::TableDoesNotExist(_)) => Ok(None),
            table => Ok(table?.get(key)?.map(|value| value.value().to_vec())),
        })
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        self.with_database(|database| {
            let mut transaction = database.begin_write()?;
            self.is_last_commit_deferred.store(durability == Durability::Deferred, SeqCst);
            // With one phase, redb takes damage to the last commit before a crash for a write that
            // was cut short, and silently undoes a commit that was acknowledged.
            transaction.set_two_phase_commit(true);
            transaction.set_durability(match durability {
                Durability::Synced => redb::Durability::Immediate,
                Durability::Deferred => redb::Durability::None,
            })?;
            for (column, writes) in batch.into_columns() {
                apply(&mut transaction.open_table(definition(&column))?, writes)?;
            }
            Ok(transaction.commit()?)
        })
    }

    fn flush(&self) -> Result<()> {
        self.commit(Batch::new(), Durability::Synced)
    }

    fn compact(&self) -> Result<()> {
        let mut database = self.database.write().unwrap_or_else(PoisonError::into_inner);
        let database = database.as_mut().ok_or(Error::Closed)?;
        database.compact(CompactionMode::Maximum).map_err(|cause| self.file.explain(cause))?;
        Ok(())
    }

    fn close(&self) -> Result<()> {
        // redb keeps its last two durable commits, and a bit that no checksum covers chooses
        // between them. Closing adds a commit, so after this flush both hold every row, and damage
        // to that bit loses nothing.
        let needs_flush = self.is_last_commit_deferred.swap(false, SeqCst);
        let flushed = if needs_flush { self.flush() } else { Ok(()) };
        let database = self.database.write().unwrap_or_else(PoisonError::into_inner).take();
        let Some(database) = database else { return Ok(()) };
        let closed = database.close().map_err(|cause| self.file.explain(cause));
        flushed.and(closed)
    }

    fn size_bytes(&self) -> Result<u64> {
        self.with_database(|_| Ok(self.file.len().map_err(redb::StorageError::from)?))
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
