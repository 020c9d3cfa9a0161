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
mod error;
mod files;
mod history;
mod keys;
mod pins;
mod shared;
mod snapshot;
mod spill;
mod version;
mod versioned;

use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};

use error::{convert, guarded, release};
use files::Files;
#[doc(hidden)]
pub use files::SPARE_BYTES;
use shared::Shared;
use snapshot::SledSnapshot;
use version::Commit;
use versioned::VersionedTree;

/// Part of the file format. sled buffers a whole segment at a time, and gives each page above a
/// quarter of one a file of its own, which costs an `fsync`.
const SEGMENT_BYTES: usize = 256 << 10;
/// sled is given `cache_bytes` divided by this, since it takes about ten times what it is given.
const CACHE_DIVISOR: usize = 16;
/// sled panics if a shard of its cache gets nothing.
const MIN_CACHE_CAPACITY: usize = 4096;
/// The history may take `cache_bytes` divided by this before it spills to disk.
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
    /// Each writer holds this lock for its whole commit. Readers do not take it, so they need not
    /// wait for an `fsync`.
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
        let (tree, files) =
            match guarded(&directory, || recover(&database, &directory, cache_bytes)) {
                Ok(recovered) => recovered,
                Err(failure) => {
                    release(database, &failure);
                    return Err(failure);
                }
            };
        let checkpointed = tree.last_commit();
        Ok(Self {
            shared: Arc::new(Shared::new(directory, tree)),
            checkpointed,
            files: Mutex::new(files),
        })
    }

    fn lock_files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Puts every commit so far on disk, and returns the number of the last.
    fn sync(&self, files: &mut Files) -> Result<Commit> {
        // The write lock keeps readers out, since a read that fails can make the flush hang.
        let (blobs, commit) = self.shared.write(|tree, _| {
            let blobs = files.list_blobs()?;
            tree.flush()?;
            Ok((blobs, tree.last_commit()))
        })?;
        if let Err(failure) = guarded(&self.shared.directory, || files.sync(blobs, commit)) {
            // The system reports a lost write only once, so a second try would succeed falsely.
            self.shared.close_with(failure.clone());
            return Err(failure);
        }
        Ok(commit)
    }

    /// Leaves the directory so that the next open has no commit to replay, and marks it as such.
    ///
    /// sled writes a checkpoint only when it is opened, so the database must be released by now.
    fn mark_closed(&self, files: &Files, last_commit: Commit) -> Result<()> {
        let directory = &self.shared.directory;
        guarded(directory, || {
            if last_commit <= self.checkpointed {
                return files.mark_closed();
            }
            // This holds the directory's lock until the marker is written.
            let _reopened = open_database(directory, 0)?;
            files.mark_closed()
        })
    }
}

impl Backend for Sled {
    fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(SledSnapshot::new(Arc::clone(&self.shared))?))
    }

    fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        let mut files = self.lock_files();
        files.require_room(batch.size_bytes())?;
        self.shared.write(|tree, pins| tree.apply(batch, pins))?;
        if durability == Durability::Synced {
            self.sync(&mut files)?;
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.sync(&mut self.lock_files())?;
        Ok(())
    }

    /// Drops the old values that no snapshot needs. sled has no call to shrink its files.
    fn compact(&self) -> Result<()> {
        let mut files = self.lock_files();
        // Each step takes the write lock anew, so that readers get their turn in between.
        while self.shared.write(|tree, pins| tree.free_history(pins, 0))? {}
        self.sync(&mut files)?;
        Ok(())
    }

    fn close(&self) -> Result<()> {
        let mut files = self.lock_files();
        let synced = self.sync(&mut files);
        self.shared.close_with(Error::Closed);
        match synced.and_then(|last_commit| self.mark_closed(&files, last_commit)) {
            Err(Error::Closed) => Ok(()),
            other => other,
        }
    }

    fn size_bytes(&self) -> Result<u64> {
        let files = self.lock_files();
        self.shared.read(|_| files.size_bytes())
    }

    fn is_persistent(&self) -> bool {
        true
    }
}

impl Drop for Sled {
    /// Closes the database, which live snapshots would otherwise keep locked.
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

/// Checks that sled's replay has lost no synced commit, and syncs what it has replayed.
fn recover(
    database: &sled::Db,
    directory: &Path,
    cache_bytes: usize,
) -> Result<(VersionedTree, Files)> {
    let tree = VersionedTree::open(database, cache_bytes / HISTORY_DIVISOR)?;
    let mut files = Files::open(directory)?;
    files.synced.check(tree.last_commit())?;
    if !files.was_closed {
        tree.verify()?;
    }
    let blobs = files.list_blobs()?;
    database.flush().map_err(convert)?;
    files.sync(blobs, tree.last_commit())?;
    Ok((tree, files))
}

/// Opens sled. It retries, because sled's I/O threads can hold the lock for a moment after a close.
fn open_database(directory: &Path, cache_bytes: usize) -> Result<sled::Db> {
    let config = sled::Config::new()
        .path(directory)
        .segment_size(SEGMENT_BYTES)
        .cache_capacity((cache_bytes / CACHE_DIVISOR).max(MIN_CACHE_CAPACITY) as u64)
        .flush_every_ms(None);
    for _ in 0..LOCK_RETRIES {
        match config.open() {
            // sled has no error kind for a held lock, so the text must be matched.
            Err(sled::Error::Io(cause)) if cause.to_string().contains("could not acquire lock") => {
                thread::sleep(LOCK_RETRY_PAUSE);
            }
            Err(sled::Error::Corruption { .. })
                if files::remove_unfinished_checkpoint(directory)? => {}
            outcome => return outcome.map_err(convert),
        }
    }
    Err(Error::InUse(directory.to_owned()))
}
