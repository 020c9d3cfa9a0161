//! The [sled](https://docs.rs/sled/0.34) backend of sealkv.
//!
//! sled has no snapshots, so this crate makes them. Commits are numbered, and each value is stored
//! with the number of the commit that wrote it. A snapshot is just such a number: it ignores newer
//! values, and finds those they replaced in a history that spills from memory to disk.
//!
//! A synced commit calls `fsync` on every file that sled wrote, which sled's own flush does not.
//! It survives a kill. sled reuses space without waiting for `fsync`, though, so a power cut
//! *during later writes* may still damage the database. Prefer redb where that matters.
//!
//! sled also takes damage in its log for a torn write. So a close leaves no commit to be replayed,
//! and an open after a crash recounts the rows.
//!
//! sled's periodic flush is off: an idle database does no I/O, and dead space is cleaned in the
//! course of later commits.

mod digest;
mod files;
mod history;
mod keys;
mod pins;
mod shared;
mod snapshot;
mod spill;
mod store;
mod version;

use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};

use files::Files;
use shared::{Shared, guarded, release};
use snapshot::SledSnapshot;
use store::Store;
use version::Commit;

/// Part of the file format. sled buffers a whole segment at a time, and gives each page above a
/// quarter of one a file of its own, which costs an `fsync`.
const SEGMENT_BYTES: usize = 256 << 10;
/// sled's cache takes about ten times the capacity it is given.
const CACHE_DIVISOR: usize = 16;
/// sled panics if a shard of its cache gets nothing.
const LEAST_CACHE_CAPACITY: usize = 4096;
const HISTORY_DIVISOR: usize = 8;

const LOCK_RETRIES: u32 = 200;
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(10);

/// A [`Backend`] on a sled directory.
///
/// After a failed write every call returns that failure, until the directory is opened anew.
pub struct Sled {
    shared: Arc<Shared>,
    /// The last commit that sled's checkpoint covers.
    checkpointed: Commit,
    /// Writers take turns on this lock, so that readers need not wait for an `fsync`.
    files: Mutex<Files>,
}

impl Sled {
    /// Opens or creates the database in `dir`.
    ///
    /// `cache_bytes` is divided among sled's cache, its buffers and the old values that snapshots
    /// need. It is a target, not a bound: sled evicts late, and indexes all its pages in memory.
    pub fn open(dir: impl AsRef<Path>, cache_bytes: usize) -> Result<Self> {
        // sled opens files by name later on, when the working directory may have changed.
        let directory = std::path::absolute(dir)?;
        let database = guarded(&directory, || {
            files::require_log(&directory)?;
            open_database(&directory, cache_bytes)
        })?;
        let opened = guarded(&directory, || {
            let store = Store::open(&database, cache_bytes / HISTORY_DIVISOR)?;
            let mut files = Files::open(&directory)?;
            files.synced.check(store.last_commit())?;
            if !files.was_closed {
                store.verify()?;
            }
            let blobs = files.list_blobs()?;
            database.flush().map_err(convert)?;
            files.sync(blobs, store.last_commit())?;
            Ok((store, Mutex::new(files)))
        });
        let (store, files) = opened.inspect_err(|failure| release(database, failure))?;
        let checkpointed = store.last_commit();
        Ok(Self { shared: Arc::new(Shared::new(directory, store)), checkpointed, files })
    }

    fn take_turn(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the last commit.
    fn sync(&self, files: &mut Files) -> Result<Commit> {
        // Readers are kept out of the flush, which one of them could jam.
        let (blobs, commit) = self.shared.write(|store, _| {
            let blobs = files.list_blobs()?;
            store.tree().flush().map_err(convert)?;
            Ok((blobs, store.last_commit()))
        })?;
        let synced = guarded(&self.shared.directory, || files.sync(blobs, commit));
        // The system reports a lost write only once, so a second try would succeed falsely.
        synced.map(|()| commit).inspect_err(|failure| self.shared.shut(failure.clone()))
    }

    /// Call this once the database is released: sled writes a checkpoint only when it is opened.
    fn mark_closed(&self, files: &Files, last_commit: Commit) -> Result<()> {
        let directory = &self.shared.directory;
        guarded(directory, || {
            let is_behind = last_commit > self.checkpointed;
            let _reopened = is_behind.then(|| open_database(directory, 0)).transpose()?;
            files.mark_closed()
        })
    }
}

impl Backend for Sled {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(SledSnapshot::new(Arc::clone(&self.shared))?))
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        let mut files = self.take_turn();
        files.require_room(batch.size_bytes())?;
        self.shared.write(|store, pins| store.apply(batch, pins))?;
        match durability {
            Durability::Synced => self.sync(&mut files).map(drop),
            Durability::Deferred => Ok(()),
        }
    }

    fn flush(&self) -> Result<()> {
        self.sync(&mut self.take_turn()).map(drop)
    }

    /// Drops the old values that no snapshot needs. sled has no call to shrink its files.
    fn compact(&self) -> Result<()> {
        let mut files = self.take_turn();
        while self.shared.write(|store, pins| store.tidy(pins, 0))? {}
        self.sync(&mut files).map(drop)
    }

    fn close(&self) -> Result<()> {
        let mut files = self.take_turn();
        let synced = self.sync(&mut files);
        self.shared.shut(Error::Closed);
        match synced.and_then(|last_commit| self.mark_closed(&files, last_commit)) {
            Err(Error::Closed) => Ok(()),
            other => other,
        }
    }

    fn size_bytes(&self) -> Result<u64> {
        let files = self.take_turn();
        self.shared.read(|_| files.size_bytes())
    }

    fn is_persistent(&self) -> bool {
        true
    }
}

impl Drop for Sled {
    /// Snapshots share the database, and would otherwise keep it locked.
    fn drop(&mut self) {
        if let Err(failure) = self.close() {
            log::warn!("{:?} was not closed cleanly: {failure}", self.shared.directory);
        }
    }
}

impl fmt::Debug for Sled {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Sled")
            .field("directory", &self.shared.directory)
            .finish_non_exhaustive()
    }
}

/// Retries, because sled's I/O threads can hold the lock for a moment after a close.
fn open_database(directory: &Path, cache_bytes: usize) -> Result<sled::Db> {
    let config = sled::Config::new()
        .path(directory)
        .segment_size(SEGMENT_BYTES)
        .cache_capacity((cache_bytes / CACHE_DIVISOR).max(LEAST_CACHE_CAPACITY) as u64)
        .flush_every_ms(None);
    for _ in 0..LOCK_RETRIES {
        match config.open() {
            // Only the text tells this error from others.
            Err(sled::Error::Io(cause)) if cause.to_string().contains("could not acquire lock") => {
                thread::sleep(LOCK_RETRY_PAUSE);
            }
            Err(sled::Error::Corruption { .. }) if files::remove_unfinished(directory)? => {}
            outcome => return outcome.map_err(convert),
        }
    }
    Err(Error::InUse(directory.to_owned()))
}

fn convert(cause: sled::Error) -> Error {
    match cause {
        sled::Error::Corruption { .. } => Error::Corrupt(cause.to_string()),
        sled::Error::Io(cause) => cause.into(),
        other => Error::failed(other),
    }
}
