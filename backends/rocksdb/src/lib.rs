//! A backend of sealkv on a [RocksDB](https://rocksdb.org) directory. Needs the feature `link`.
//!
//! A synced commit survives a power cut, and a deferred one survives a kill.
//!
//! Building needs libclang. It also compiles RocksDB, unless `ROCKSDB_LIB_DIR` names a directory
//! that holds a prebuilt RocksDB 11.8.1.

#![cfg(feature = "link")]

mod cursor;
mod database;
mod error;
mod keys;
mod snapshot;
mod tuning;

use std::{fs, io, path::Path, sync::Arc};

use rocksdb::{
    BottommostLevelCompaction, CompactOptions, ErrorKind, WaitForCompactOptions, WriteBatch,
    WriteOptions, properties,
};
use sealkv_backend::{Backend, Batch, Durability, Result, Snapshot, allocated_bytes};

/// The library underneath, for benchmarks to compare with.
#[doc(hidden)]
pub use rocksdb as library;
pub use tuning::Tuning;

use {database::Database, snapshot::RocksdbSnapshot};

/// How long `compact` waits for background work. It needs a limit, since other writers can keep
/// that work going for ever.
const SETTLE_MICROSECONDS: u64 = 1_000_000;

/// A [`Backend`] on one RocksDB directory.
#[derive(Debug)]
pub struct Rocksdb {
    database: Arc<Database>,
}

impl Rocksdb {
    /// Opens or creates the directory at `path`.
    ///
    /// Half of `cache_bytes` goes to the block cache, and half to the write buffers.
    pub fn open(path: impl AsRef<Path>, cache_bytes: usize) -> Result<Self> {
        Self::open_tuned(path, Tuning::within(cache_bytes))
    }

    /// Opens or creates the directory at `path`, with settings of your own.
    pub fn open_tuned(path: impl AsRef<Path>, tuning: Tuning) -> Result<Self> {
        let path = path.as_ref();
        let database = Database::open(path, &tuning.options()).map_err(|error| error.at(path))?;
        Ok(Self { database: Arc::new(database) })
    }
}

impl Backend for Rocksdb {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(RocksdbSnapshot::new(self.database.clone())?))
    }

    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let key = keys::encode(column, key);
        self.database.with(|db| Ok(db.get_pinned(key)?.map(|value| value.to_vec())))
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        let mut encoded = WriteBatch::default();
        let mut stored_key = Vec::new();
        for (column, writes) in batch.into_columns() {
            for (key, value) in writes {
                keys::encode_into(&mut stored_key, &column, &key);
                match value {
                    Some(value) => encoded.put(&stored_key, value),
                    None => encoded.delete(&stored_key),
                }
            }
        }
        let mut options = WriteOptions::default();
        options.set_sync(durability == Durability::Synced);
        match durability {
            Durability::Synced => {
                self.database.sync(encoded.len(), |db| db.write_opt(encoded, &options))
            }
            Durability::Deferred => self.database.with(|db| db.write_opt(encoded, &options)),
        }
    }

    fn flush(&self) -> Result<()> {
        self.database.sync(0, |db| db.flush_wal(true))
    }

    fn compact(&self) -> Result<()> {
        let mut everything = CompactOptions::default();
        // Otherwise the last level keeps what was deleted or overwritten under a snapshot.
        everything.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        let mut briefly = WaitForCompactOptions::default();
        briefly.set_timeout(SETTLE_MICROSECONDS);

        let has_failed = self.database.with(|db| {
            // The call that compacts returns no status, so its failure shows only in this count.
            let failures = || db.property_int_value(properties::BACKGROUND_ERRORS);
            let before = failures()?;
            db.flush()?;
            db.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &everything);
            // Replaced files are removed in the background.
            match db.wait_for_compact(&briefly) {
                Err(cause) if cause.kind() != ErrorKind::TimedOut => Err(cause),
                _ => Ok(failures()? > before),
            }
        })?;
        if has_failed {
            let log = self.database.path.join("LOG");
            return Err(io::Error::other(format!("compaction failed; {log:?} says why")).into());
        }
        Ok(())
    }

    fn close(&self) -> Result<()> {
        self.database.close()
    }

    fn size_bytes(&self) -> Result<u64> {
        self.database.with(|_| Ok(()))?;
        let mut total = 0;
        for entry in fs::read_dir(&self.database.path)? {
            match entry?.metadata() {
                // A compaction removed the file after it was listed.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                file => total += allocated_bytes(&file?),
            }
        }
        Ok(total)
    }

    fn is_persistent(&self) -> bool {
        true
    }
}

impl Drop for Rocksdb {
    /// Frees the files even if a snapshot is alive. Only `close` can report a failure.
    fn drop(&mut self) {
        let _ = self.database.close();
    }
}
