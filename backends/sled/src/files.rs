//! Syncs and measures sled's files.
//!
//! On Linux sled flushes its log with `sync_file_range`, which covers neither the file's length nor
//! the drive's cache. It never syncs its directories, or the blobs that hold its large pages.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use sealkv_backend::{Error, Result, Watermark, allocated_bytes, sync_parent};

use crate::version::Commit;

/// This file exists between a clean close and the next open. It says that every blob is synced,
/// and that sled's checkpoint covers every commit.
const CLOSED_MARKER: &str = "closed";
/// A commit needs this much free space, plus `ROOM_PER_BYTE` for each of its bytes, because sled
/// also rewrites the pages that a batch touches and moves others.
pub const SPARE_BYTES: u64 = 8 << 20;
const ROOM_PER_BYTE: u64 = 4;

pub(crate) struct Files {
    directory: PathBuf,
    blob_directory: PathBuf,
    log: File,
    pub(crate) synced: Watermark,
    pub(crate) was_closed: bool,
    /// The size of each synced blob, by the number that names it. A blob is written only once.
    synced_blobs: BTreeMap<u64, u64>,
    /// The size of all blobs, as of the last sync.
    blob_bytes: u64,
    checkpoint_bytes: u64,
}

impl Files {
    /// Call this once sled has opened `directory`, which is when it writes its checkpoint.
    pub(crate) fn open(directory: &Path) -> Result<Self> {
        let mut files = Self {
            directory: directory.to_owned(),
            blob_directory: directory.join("blobs"),
            log: open_to_sync(&directory.join("db"))?,
            synced: Watermark::open(directory)?,
            was_closed: unless_missing(fs::remove_file(directory.join(CLOSED_MARKER)))?.is_some(),
            synced_blobs: BTreeMap::new(),
            blob_bytes: 0,
            checkpoint_bytes: 0,
        };
        if files.was_closed {
            for blob in files.list_blobs()? {
                if let Some(metadata) = unless_missing(files.blob_path(blob).metadata())? {
                    files.synced_blobs.insert(blob, allocated_bytes(&metadata));
                }
            }
        }
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b"snap.") {
                files.checkpoint_bytes += allocated_bytes(&entry.metadata()?);
            }
        }
        open_to_sync(&directory.join("conf"))?.sync_all()?;
        sync_parent(&directory.join("conf"))?;
        sync_parent(directory)?;
        Ok(files)
    }

    /// Syncs what sled has flushed, which is everything up to `commit`.
    ///
    /// `blobs` must have been listed before the flush, so that all of them are complete. A reader
    /// may have made sled begin others since.
    pub(crate) fn sync(&mut self, blobs: Vec<u64>, commit: Commit) -> Result<()> {
        self.synced_blobs.retain(|blob, _| blobs.binary_search(blob).is_ok());
        let known_count = self.synced_blobs.len();
        for blob in blobs {
            if !self.synced_blobs.contains_key(&blob)
                && let Some(file) = unless_missing(open_to_sync(&self.blob_path(blob)))?
            {
                file.sync_all()?;
                self.synced_blobs.insert(blob, allocated_bytes(&file.metadata()?));
            }
        }
        if self.synced_blobs.len() > known_count {
            // The blobs share their directory, so the name of any one stands for all.
            sync_parent(&self.blob_path(0))?;
        }
        self.blob_bytes = self.synced_blobs.values().sum();
        self.log.sync_data()?;
        self.synced.raise(commit)
    }

    /// Refuses a batch that might fill the disk: if a blob fails midway, sled keeps half of it.
    pub(crate) fn require_room(&self, batch_bytes: usize) -> Result<()> {
        let needed = SPARE_BYTES + ROOM_PER_BYTE * batch_bytes as u64;
        if batch_bytes == 0 || fs2::available_space(&self.directory)? >= needed {
            return Ok(());
        }
        let what = format!("this write needs {} MiB free", needed.div_ceil(1 << 20));
        Err(Error::OutOfSpace(what).at(&self.directory))
    }

    /// Writes the marker that spares the next open from checking every row and syncing every blob.
    /// It is not synced, since losing it costs only that time.
    pub(crate) fn mark_closed(&self) -> Result<()> {
        Ok(fs::write(self.directory.join(CLOSED_MARKER), [])?)
    }

    /// The size of all files. Blobs count as of the last sync, so that this takes one system call.
    pub(crate) fn size_bytes(&self) -> Result<u64> {
        Ok(allocated_bytes(&self.log.metadata()?) + self.blob_bytes + self.checkpoint_bytes)
    }

    /// The numbers of all blobs, sorted.
    pub(crate) fn list_blobs(&self) -> io::Result<Vec<u64>> {
        let mut blobs = Vec::new();
        for entry in fs::read_dir(&self.blob_directory)? {
            if let Some(name) = entry?.file_name().to_str()
                && let Ok(blob) = name.parse()
            {
                blobs.push(blob);
            }
        }
        blobs.sort_unstable();
        Ok(blobs)
    }

    fn blob_path(&self, blob: u64) -> PathBuf {
        self.blob_directory.join(blob.to_string())
    }
}

/// Refuses a directory that has lost its log. sled's own error would only name a missing page.
pub(crate) fn require_log(directory: &Path) -> Result<()> {
    let log = unless_missing(directory.join("db").metadata())?;
    // A watermark above 0 shows that there was a log.
    let is_lost = log.is_none_or(|log| log.len() == 0)
        && directory.exists()
        && Watermark::open(directory)?.check(0).is_err();
    if is_lost {
        return Err(Error::Corrupt("its log is missing or empty; restore a backup".into()));
    }
    Ok(())
}

/// Removes a checkpoint that a kill or a full disk cut short, which sled takes for a damaged one.
/// The previous checkpoint is still in place. Returns whether anything was removed.
pub(crate) fn remove_unfinished_checkpoint(directory: &Path) -> io::Result<bool> {
    let mut was_found = false;
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "generating") {
            fs::remove_file(path)?;
            was_found = true;
        }
    }
    Ok(was_found)
}

/// Windows syncs only a file that is open for writing.
fn open_to_sync(path: &Path) -> io::Result<File> {
    File::options().write(true).open(path)
}

/// Turns "not found" into `None`. sled deletes replaced blobs in the background, so one may vanish
/// at any time.
fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
