//! The file as redb sees it: a page that is not as it was written cannot be read.
//!
//! redb verifies its own checksums only in a walk of the whole file. Otherwise it trusts what it
//! reads, and a damaged page gives a wrong value, a missing key or a panic.

use std::{
    fmt, io,
    ops::Bound::Unbounded,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use redb::{BackendError, StorageBackend};
use sealkv_backend::{Error, Result};

use crate::sums::{PAGE_BYTES, Sums};

/// In redb's file format, the header begins with a magic number and a byte of flags.
const MAGIC_BYTES: usize = 9;
/// The flag that says that the last commit is whole on disk. redb sets it only in a commit that
/// syncs twice. Without it, redb takes damage to that commit for a torn write, and undoes it.
const WHOLE_COMMIT: u8 = 4;

type Outcome<T> = std::result::Result<T, BackendError>;

/// Clones share the file.
#[derive(Clone)]
pub(crate) struct CheckedFile(Arc<Shared>);

struct Shared {
    path: PathBuf,
    storage: Box<dyn StorageBackend>,
    sums: Mutex<Sums>,
    /// Whether the sums vouch for every page in use.
    is_verified: AtomicBool,
    /// The flags of a header that has been written since the last sync.
    unsynced_flags: Mutex<Option<u8>>,
    /// The first failure. To later calls redb says only that there was one.
    failure: OnceLock<Error>,
}

impl CheckedFile {
    /// Locks the file, and takes the sums that its last close left.
    pub(crate) fn open(
        storage: Box<dyn StorageBackend>,
        path: &Path,
        memory_bytes: usize,
    ) -> Result<Self> {
        let failed = |cause| failure(cause).at(path);
        match storage.try_lock_range(Unbounded, Unbounded) {
            Ok(true) | Err(BackendError::Unsupported) => {}
            Err(BackendError::Io(cause)) if cause.kind() == io::ErrorKind::Unsupported => {}
            Ok(false) => return Err(Error::InUse(path.to_owned())),
            Err(cause) => return Err(failed(cause)),
        }
        let absolute = std::path::absolute(path)?;
        let mut sums = Sums::new(memory_bytes, absolute.parent().unwrap_or(&absolute));
        let is_verified = clear_if_unborn(&*storage).map_err(failed)?
            || sums.take_trailer(&*storage).map_err(failed)?;
        Ok(Self(Arc::new(Shared {
            path: path.to_owned(),
            storage,
            sums: Mutex::new(sums),
            is_verified: is_verified.into(),
            unsynced_flags: Mutex::default(),
            failure: OnceLock::new(),
        })))
    }

    /// Returns whether the sums vouch for every page in use, and from now on takes that as given
    /// or not. They learn a page when it is first read, so redb's own walk completes them.
    pub(crate) fn set_verified(&self, is_verified: bool) -> bool {
        self.0.is_verified.swap(is_verified, SeqCst)
    }

    /// Turns an error of redb into one that names the file.
    pub(crate) fn explain(&self, cause: impl Into<redb::Error>) -> Error {
        let error = match (cause.into(), self.0.failure.get()) {
            (redb::Error::DatabaseClosed, _) => Error::Closed,
            (redb::Error::TransactionInProgress, _) => Error::Busy,
            (_, Some(first)) => first.clone(),
            (redb::Error::Corrupted(what), _) => Error::Corrupt(what),
            (redb::Error::Io(cause), _) if is_damage(&cause) => Error::Corrupt(cause.to_string()),
            (other, _) => Error::failed(other),
        };
        error.at(&self.0.path)
    }

    fn sums(&self) -> MutexGuard<'_, Sums> {
        lock(&self.0.sums)
    }

    fn verify(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        for (page, found) in page_sums(offset, bytes) {
            let mut sums = self.sums();
            match sums.get(page)? {
                0 => sums.set(page, found)?,
                known if known == found => {}
                _ => {
                    let at = page * PAGE_BYTES as u64;
                    return Err(Error::Corrupt(format!("the page at byte {at} has changed")));
                }
            }
        }
        Ok(())
    }

    fn remember<T>(&self, call: impl FnOnce(&dyn StorageBackend) -> Result<T>) -> Outcome<T> {
        call(&*self.0.storage).map_err(|error| {
            self.0.failure.get_or_init(|| error.clone());
            BackendError::Other(error.into())
        })
    }
}

impl StorageBackend for CheckedFile {
    fn len(&self) -> Outcome<u64> {
        self.remember(|storage| storage.len().map_err(failure))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        self.remember(|storage| {
            storage.read(offset, out).map_err(failure)?;
            self.verify(offset, out)
        })
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        self.remember(|storage| {
            page_sums(offset, data).try_for_each(|(page, sum)| self.sums().set(page, sum))?;
            if offset == 0 {
                *lock(&self.0.unsynced_flags) = data.get(MAGIC_BYTES).copied();
            }
            storage.write(offset, data).map_err(failure)
        })
    }

    fn set_len(&self, len: u64) -> Outcome<()> {
        self.remember(|storage| storage.set_len(len).map_err(failure))
    }

    fn sync_data(&self) -> Outcome<()> {
        self.remember(|storage| {
            let mut flags = lock(&self.0.unsynced_flags);
            storage.sync_data().map_err(failure)?;
            // The flag needs no sync of its own: losing it only proves less.
            let Some(flags) = flags.take().filter(|flags| flags & WHOLE_COMMIT == 0) else {
                return Ok(());
            };
            storage.write(MAGIC_BYTES as u64, &[flags | WHOLE_COMMIT]).map_err(failure)
        })
    }

    fn close(&self) -> Outcome<()> {
        let Shared { path, storage, is_verified, failure: first, .. } = &*self.0;
        if is_verified.load(SeqCst)
            && first.get().is_none()
            && let Err(cause) = self.sums().put_trailer(&**storage)
        {
            log::warn!("{path:?} will be checked when it is next opened: {}", failure(cause));
        }
        storage.close()
    }
}

impl fmt::Debug for CheckedFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.path.fmt(formatter)
    }
}

/// Empties a file whose making was cut short, which redb would refuse for good: it has no magic
/// number yet, and nothing after the first page. Returns whether the file is empty.
fn clear_if_unborn(storage: &dyn StorageBackend) -> Outcome<bool> {
    let (length, mut page) = (storage.len()?, [0; PAGE_BYTES]);
    if length % PAGE_BYTES as u64 != 0 {
        return Ok(false);
    }
    for at in (0..length).step_by(PAGE_BYTES) {
        storage.read(at, &mut page)?;
        let blank = if at == 0 { MAGIC_BYTES } else { PAGE_BYTES };
        if page[..blank] != [0; PAGE_BYTES][..blank] {
            return Ok(false);
        }
    }
    storage.set_len(0).map(|()| true)
}

/// redb moves whole pages, but for its header in the first, which has checksums of its own.
fn page_sums(offset: u64, bytes: &[u8]) -> impl Iterator<Item = (u64, u32)> {
    let pages = (offset / PAGE_BYTES as u64..).zip(bytes.chunks(PAGE_BYTES));
    pages.filter(|&(page, _)| page > 0).map(|(page, bytes)| (page, crc32fast::hash(bytes)))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn failure(cause: BackendError) -> Error {
    match cause {
        BackendError::Io(cause) if is_damage(&cause) => Error::Corrupt(cause.to_string()),
        BackendError::Io(cause) => cause.into(),
        other => Error::failed(other),
    }
}

fn is_damage(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData)
}
