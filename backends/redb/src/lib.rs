//! The default backend of sealkv: one [redb](https://docs.rs/redb) file, a table per column.
//!
//! A synced commit survives a power cut. A deferred one is lost even by a kill, until the next
//! synced commit. Opening after a crash walks the file, and logs its progress.

mod snapshot;

use std::{
    ops::Bound,
    path::{Path, PathBuf},
    sync::{PoisonError, RwLock},
};

use redb::{CompactionMode, Database, ReadableDatabase, ReadableTable, TableDefinition};
use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot, Write};

use snapshot::RedbSnapshot;

type Bytes = &'static [u8];

/// A [`Backend`] on one redb file.
#[derive(Debug)]
pub struct Redb {
    path: PathBuf,
    /// Locked exclusively only to compact and to close.
    database: RwLock<Option<Database>>,
}

impl Redb {
    /// Opens or creates the file at `path`. The cache holds both read and dirty pages.
    pub fn open(path: impl AsRef<Path>, cache_bytes: usize) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let shown = path.clone();
        let is_new = path.metadata().map_or(true, |file| file.len() == 0);
        let opened = Database::builder()
            .set_cache_size(cache_bytes)
            .set_repair_callback(move |repair| {
                let percent = repair.progress() * 100.0;
                if !is_new {
                    log::warn!("{shown:?} was not closed; checking it: {percent:.0}%");
                }
            })
            .create(&path);
        match opened {
            Ok(database) => Ok(Self { path, database: RwLock::new(Some(database)) }),
            Err(redb::DatabaseError::DatabaseAlreadyOpen) => Err(Error::InUse(path)),
            Err(cause) => Err(convert(cause)),
        }
    }

    fn with<T>(
        &self,
        call: impl FnOnce(&Database) -> std::result::Result<T, redb::Error>,
    ) -> Result<T> {
        let database = self.database.read().unwrap_or_else(PoisonError::into_inner);
        call(database.as_ref().ok_or(Error::Closed)?).map_err(convert)
    }
}

impl Backend for Redb {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        let transaction = self.with(|database| Ok(database.begin_read()?))?;
        Ok(Box::new(RedbSnapshot::new(transaction)))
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
        database.compact(CompactionMode::Maximum).map(drop).map_err(convert)
    }

    fn close(&self) -> Result<()> {
        let database = self.database.write().unwrap_or_else(PoisonError::into_inner).take();
        database.map_or(Ok(()), |database| database.close().map_err(convert))
    }

    fn size_bytes(&self) -> Result<u64> {
        self.with(|_| Ok(self.path.metadata()?.len()))
    }

    fn is_persistent(&self) -> bool {
        true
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

fn convert(cause: impl Into<redb::Error>) -> Error {
    match cause.into() {
        redb::Error::DatabaseClosed => Error::Closed,
        redb::Error::TransactionInProgress => Error::Busy,
        redb::Error::Corrupted(what) => Error::Corrupt(what),
        other => Error::failed(other),
    }
}
