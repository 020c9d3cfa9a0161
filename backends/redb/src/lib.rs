//! The default backend of sealkv: one [redb](https://docs.rs/redb) file, a table per column.
//!
//! A synced commit survives a power cut. A deferred one is lost even by a kill, until the next
//! synced commit. Opening after a crash walks the file, and logs its progress.
//!
//! Each page that is read from the file is compared with a checksum, which redb itself does not do.

mod file;
mod snapshot;
mod sums;

use std::{
    fs::File,
    ops::Bound,
    path::Path,
    sync::{
        PoisonError, RwLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use redb::{
    CompactionMode, Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition,
    backends::FileBackend,
};
use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot, Write};

use file::CheckedFile;
use snapshot::RedbSnapshot;

type Bytes = &'static [u8];

/// The pages' checksums take this part of the cache's size on top of it, and spill beyond that.
const SUMS_DIVISOR: usize = 6;

/// A [`Backend`] on one redb file.
#[derive(Debug)]
pub struct Redb {
    file: CheckedFile,
    /// Locked exclusively only to compact and to close.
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

    /// Opens or creates a database on storage that stands for the file at `path`.
    #[doc(hidden)]
    pub fn open_on(storage: impl StorageBackend, path: &Path, cache_bytes: usize) -> Result<Self> {
        let file = CheckedFile::open(Box::new(storage), path, cache_bytes / SUMS_DIVISOR)?;
        // An open that fails must not leave sums behind, as they may have learnt the damage.
        let was_verified = file.set_verified(false);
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

    fn with<T>(
        &self,
        call: impl FnOnce(&Database) -> std::result::Result<T, redb::Error>,
    ) -> Result<T> {
        let database = self.database.read().unwrap_or_else(PoisonError::into_inner);
        call(database.as_ref().ok_or(Error::Closed)?).map_err(|cause| self.file.explain(cause))
    }
}

impl Backend for Redb {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let transaction = self.with(|database| Ok(database.begin_read()?))?;
        Ok(Box::new(RedbSnapshot::new(transaction, self.file.clone())))
    }

    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.with(|database| match database.begin_read()?.open_table(definition(column)) {
            Err(redb::TableError::TableDoesNotExist(_)) => Ok(None),
            table => Ok(table?.get(key)?.map(|value| value.value().to_vec())),
        })
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        self.with(|database| {
            let mut transaction = database.begin_write()?;
            self.is_last_commit_deferred.store(durability == Durability::Deferred, SeqCst);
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
        database
            .compact(CompactionMode::Maximum)
            .map(drop)
            .map_err(|cause| self.file.explain(cause))
    }

    fn close(&self) -> Result<()> {
        // One unchecked bit chooses between the last two durable commits. redb's close makes
        // another, so after this both hold all rows.
        let flushed =
            if self.is_last_commit_deferred.swap(false, SeqCst) { self.flush() } else { Ok(()) };
        let database = self.database.write().unwrap_or_else(PoisonError::into_inner).take();
        let Some(database) = database else { return Ok(()) };
        flushed.and(database.close().map_err(|cause| self.file.explain(cause)))
    }

    fn size_bytes(&self) -> Result<u64> {
        self.with(|_| Ok(self.file.len().map_err(redb::StorageError::from)?))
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

fn definition(column: &str) -> TableDefinition<'_, Bytes, Bytes> {
    TableDefinition::new(column)
}

/// Applies sorted writes. Those past the table's last key take redb's faster append path.
fn apply(
    table: &mut redb::Table<'_, Bytes, Bytes>,
    writes: impl Iterator<Item = Write>,
) -> std::result::Result<(), redb::Error> {
    let last = table.last()?.map(|(key, _)| key.value().to_vec());
    let mut writes = writes.peekable();
    while let Some((key, value)) = writes.next_if(|(key, _)| Some(key) <= last.as_ref()) {
        match value {
            Some(value) => table.insert(&key[..], &value[..])?,
            None => table.remove(&key[..])?,
        };
    }
    if writes.peek().is_some() {
        let mut end = table.upper_bound_mut(Bound::<&[u8]>::Unbounded)?;
        for (key, value) in writes {
            if let Some(value) = value {
                end.insert_before(&key[..], &value[..])?;
            }
        }
        end.close()?;
    }
    Ok(())
}
