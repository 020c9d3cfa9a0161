//! A layer between redb and its file, which fails the read of a page that was damaged.
//!
//! redb verifies its own checksums only in a walk of the whole file. Otherwise it trusts what it
//! reads, and a damaged page gives a wrong value, a missing key or a panic.
//!
//! This relies on redb's file layout. The backends' README lists each assumption.

use std::{
    env, fmt, io,
    ops::Bound::Unbounded,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use redb::{BackendError, StorageBackend};
use sealkv_backend::{Error, Result};

use crate::{
    checksums::{Checksums, PAGE_BYTES, page_offset},
    storage::Storage,
};

/// redb's header starts with a magic number of this length.
const MAGIC_BYTES: usize = 9;
/// The pages' checksums may take the cache's size divided by this, on top of the cache. Those
/// that do not fit go to a temporary file.
const CHECKSUM_MEMORY_DIVISOR: usize = 6;
/// Writes that cannot reach the file may take this much more memory than the cache. That is room
/// for the cache's unwritten pages, and for the rest of the commit that failed.
const SPARE_OVERLAY_BYTES: usize = 4 << 20;

type StorageResult<T> = std::result::Result<T, BackendError>;

/// Whether a file may be changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    ReadWrite,
    ReadOnly,
}

/// A file whose pages are checked as they are read. Clones share the file.
#[derive(Clone)]
pub(crate) struct CheckedFile(Arc<FileState>);

struct FileState {
    path: PathBuf,
    access: Access,
    storage: Storage,
    checksums: Mutex<Checksums>,
    /// Whether every page in use has a checksum that is known to be right. Only then may a close
    /// write the trailer.
    is_verified: AtomicBool,
    /// The first failure, kept because redb's later errors say only that there was one.
    first_failure: OnceLock<Error>,
    /// The first failure of a write. redb is not told of it, or it would stop reading too.
    write_failure: OnceLock<Error>,
    written_bytes: AtomicU64,
}

impl CheckedFile {
    /// Locks the file, and loads the checksums that its last close left.
    pub(crate) fn open(
        storage: Box<dyn StorageBackend>,
        path: &Path,
        cache_bytes: usize,
        access: Access,
    ) -> Result<Self> {
        let failed = |cause| convert(cause).at(path);
        let locked = match access {
            Access::ReadWrite => storage.try_lock_range(Unbounded, Unbounded),
            Access::ReadOnly => storage.try_lock_shared_range(Unbounded, Unbounded),
        };
        match locked {
            Ok(true) | Err(BackendError::Unsupported) => {}
            Err(BackendError::Io(cause)) if cause.kind() == io::ErrorKind::Unsupported => {}
            Ok(false) => return Err(Error::InUse(path.to_owned())),
            Err(cause) => return Err(failed(cause)),
        }
        let storage = Storage::new(storage, cache_bytes.saturating_add(SPARE_OVERLAY_BYTES));
        let memory_bytes = cache_bytes / CHECKSUM_MEMORY_DIVISOR;
        let mut checksums = if access == Access::ReadOnly {
            storage.divert_writes().map_err(failed)?;
            Checksums::new(memory_bytes, &env::temp_dir())
        } else {
            let absolute = std::path::absolute(path)?;
            Checksums::new(memory_bytes, absolute.parent().unwrap_or(&absolute))
        };
        checksums.may_forget = access == Access::ReadOnly;
        let is_empty = clear_if_half_created(&storage).map_err(failed)?;
        let is_verified = is_empty || checksums.take_trailer(&storage).map_err(failed)?;
        Ok(Self(Arc::new(FileState {
            path: path.to_owned(),
            access,
            storage,
            checksums: Mutex::new(checksums),
            is_verified: is_verified.into(),
            first_failure: OnceLock::new(),
            write_failure: OnceLock::new(),
            written_bytes: 0.into(),
        })))
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.0.access == Access::ReadOnly
    }

    /// Fails if a write has not reached the file, whatever redb has made of it.
    pub(crate) fn check_writes(&self) -> Result<()> {
        match self.0.write_failure.get() {
            Some(failure) => Err(failure.clone().at(&self.0.path)),
            None => Ok(()),
        }
    }

    /// What the temporary file of checksums takes on disk.
    pub(crate) fn spilled_bytes(&self) -> Result<u64> {
        Ok(self.checksums().spilled_bytes()?)
    }

    /// How much redb has written since the file was opened.
    pub(crate) fn written_bytes(&self) -> u64 {
        self.0.written_bytes.load(SeqCst)
    }

    /// Whether every page in use has a checksum that is known to be right.
    pub(crate) fn is_verified(&self) -> bool {
        self.0.is_verified.load(SeqCst)
    }

    /// A page without a checksum gets one when it is first read. So the file is verified once
    /// redb's integrity check has read and accepted every page.
    pub(crate) fn set_verified(&self, is_verified: bool) {
        self.0.is_verified.store(is_verified, SeqCst);
    }

    /// Turns an error of redb into one that names the file.
    pub(crate) fn explain(&self, cause: impl Into<redb::Error>) -> Error {
        let error = match (cause.into(), self.0.first_failure.get()) {
            (redb::Error::DatabaseClosed, _) => Error::Closed,
            (redb::Error::TransactionInProgress, _) => Error::Busy,
            (_, Some(first)) => first.clone(),
            (redb::Error::Corrupted(what), _) => Error::Corrupt(what),
            (redb::Error::Io(cause), _) if is_damage(&cause) => Error::Corrupt(cause.to_string()),
            (other, _) => Error::failed(other),
        };
        error.at(&self.0.path)
    }

    fn checksums(&self) -> MutexGuard<'_, Checksums> {
        self.0.checksums.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Compares the pages that were just read with their checksums, and notes those that are new.
    fn verify(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        for (page, found) in page_checksums(offset, bytes) {
            let mut checksums = self.checksums();
            match checksums.get(page)? {
                0 => checksums.set(page, found)?,
                known if known == found => {}
                _ => {
                    let at = page_offset(page);
                    return Err(Error::Corrupt(format!("the page at byte {at} has changed")));
                }
            }
        }
        Ok(())
    }

    /// Runs `call` on the storage, and keeps its error if that is the first.
    fn with_storage<T>(
        &self,
        call: impl FnOnce(&dyn StorageBackend) -> Result<T>,
    ) -> StorageResult<T> {
        call(&self.0.storage).map_err(|error| {
            self.0.first_failure.get_or_init(|| error.clone());
            BackendError::Other(error.into())
        })
    }

    /// Runs `call`, which changes the storage. If it fails, it is done again in memory, where all
    /// later changes go too.
    fn change(&self, call: impl Fn(&dyn StorageBackend) -> Result<()>) -> StorageResult<()> {
        self.with_storage(|storage| {
            let Err(failure) = call(storage) else { return Ok(()) };
            self.0.first_failure.get_or_init(|| failure.clone());
            self.0.write_failure.get_or_init(|| failure);
            self.checksums().may_forget = true;
            self.0.storage.divert_writes().map_err(convert)?;
            call(storage)
        })
    }
}

impl StorageBackend for CheckedFile {
    fn len(&self) -> StorageResult<u64> {
        self.with_storage(|storage| storage.len().map_err(convert))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> StorageResult<()> {
        self.with_storage(|storage| {
            storage.read(offset, out).map_err(convert)?;
            self.verify(offset, out)
        })
    }

    fn write(&self, offset: u64, data: &[u8]) -> StorageResult<()> {
        self.0.written_bytes.fetch_add(data.len() as u64, SeqCst);
        self.change(|storage| {
            for (page, checksum) in page_checksums(offset, data) {
                self.checksums().set(page, checksum)?;
            }
            storage.write(offset, data).map_err(convert)
        })
    }

    fn set_len(&self, len: u64) -> StorageResult<()> {
        self.change(|storage| storage.set_len(len).map_err(convert))
    }

    fn sync_data(&self) -> StorageResult<()> {
        self.change(|storage| storage.sync_data().map_err(convert))
    }

    fn close(&self) -> StorageResult<()> {
        let FileState { path, storage, first_failure, .. } = &*self.0;
        if self.is_verified()
            && !self.is_read_only()
            && first_failure.get().is_none()
            && let Err(cause) = self.checksums().put_trailer(storage)
        {
            log::warn!("{path:?} will be checked when it is next opened: {}", convert(cause));
        }
        storage.close()
    }
}

impl fmt::Debug for CheckedFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.path.fmt(formatter)
    }
}

/// Empties a file whose creation was cut short, and returns whether the file is now empty.
///
/// Such a file has no magic number yet, and only zeros after the first page. redb would refuse it
/// at every open.
fn clear_if_half_created(storage: &dyn StorageBackend) -> StorageResult<bool> {
    let length = storage.len()?;
    if length % PAGE_BYTES as u64 != 0 {
        return Ok(false);
    }
    let mut page = [0; PAGE_BYTES];
    for at in (0..length).step_by(PAGE_BYTES) {
        storage.read(at, &mut page)?;
        let blank = if at == 0 { MAGIC_BYTES } else { PAGE_BYTES };
        if page[..blank] != [0; PAGE_BYTES][..blank] {
            return Ok(false);
        }
    }
    storage.set_len(0)?;
    Ok(true)
}

/// Yields the number and the checksum of each page in `bytes`, which start at `offset` in the file.
///
/// redb reads and writes whole pages, except for its header. That is in page 0 and has checksums
/// of its own, so page 0 is skipped.
fn page_checksums(offset: u64, bytes: &[u8]) -> impl Iterator<Item = (u64, u32)> {
    let pages = (offset / PAGE_BYTES as u64..).zip(bytes.chunks(PAGE_BYTES));
    pages.filter(|&(page, _)| page > 0).map(|(page, bytes)| (page, crc32fast::hash(bytes)))
}

fn convert(cause: BackendError) -> Error {
    match cause {
        BackendError::Io(cause) if is_damage(&cause) => Error::Corrupt(cause.to_string()),
        BackendError::Io(cause) => cause.into(),
        other => Error::failed(other),
    }
}

fn is_damage(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData)
}
