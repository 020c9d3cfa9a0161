//! The locking between the backend and its snapshots.

use std::{
    mem,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, OnceLock, PoisonError, RwLock},
    thread,
};

use sealkv_backend::{Error, Result};

use crate::{pins::Pins, store::Store, version::Commit};

pub(crate) struct Shared {
    pub(crate) directory: PathBuf,
    /// The store, or why there is none any more. Readers wait while a batch is applied, as they
    /// would inside sled anyway, and hold the lock for one short step at a time.
    store: RwLock<Result<Store>>,
    /// Locked after `store`, and only briefly, so that dropping a snapshot never waits for I/O.
    pins: Mutex<Pins>,
    /// A reader's failure after which sled must not be called again.
    jam: OnceLock<Error>,
}

impl Shared {
    pub(crate) fn new(directory: PathBuf, store: Store) -> Self {
        Self {
            directory,
            store: RwLock::new(Ok(store)),
            pins: Mutex::default(),
            jam: OnceLock::new(),
        }
    }

    pub(crate) fn read<T>(&self, call: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        let store = self.store.read().map_err(|_| interrupted())?;
        let store = store.as_ref().map_err(Error::clone)?;
        self.check_jam()?;
        guarded(&self.directory, || call(store)).inspect_err(|failure| {
            if may_jam(failure) {
                self.jam.get_or_init(|| failure.clone());
            }
        })
    }

    /// A failure may leave half a batch behind, so it shuts the store before anyone can look.
    pub(crate) fn write<T>(&self, call: impl FnOnce(&mut Store, &Pins) -> Result<T>) -> Result<T> {
        let mut store = self.store.write().map_err(|_| interrupted())?;
        let pins = self.pins().clone();
        let open = store.as_mut().map_err(|reason| reason.clone())?;
        let outcome =
            self.check_jam().and_then(|()| guarded(&self.directory, || call(open, &pins)));
        outcome.inspect_err(|failure| {
            release(mem::replace(&mut *store, Err(failure.clone())), failure)
        })
    }

    /// Releases the database. Every later call fails with `reason`.
    pub(crate) fn shut(&self, reason: Error) {
        let mut store = self.store.write().unwrap_or_else(PoisonError::into_inner);
        release(mem::replace(&mut *store, Err(reason.clone())), self.jam.get().unwrap_or(&reason));
        self.store.clear_poison();
    }

    /// Keeps the state after the last commit readable until it is unpinned.
    pub(crate) fn pin(&self) -> Result<Commit> {
        self.read(|store| {
            self.pins().add(store.last_commit());
            Ok(store.last_commit())
        })
    }

    pub(crate) fn unpin(&self, at: Commit) {
        let mut pins = self.pins();
        pins.remove(at);
        // Not waiting for the store keeps the lock order safe. If it is busy, a commit prunes later.
        if pins.is_empty()
            && let Ok(mut store) = self.store.try_write()
            && let Ok(store) = store.as_mut()
        {
            store.prune(&pins);
        }
    }

    fn check_jam(&self) -> Result<()> {
        self.jam.get().cloned().map_or(Ok(()), Err)
    }

    fn pins(&self) -> MutexGuard<'_, Pins> {
        self.pins.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs work on the database in `directory`, which its errors then name.
///
/// sled panics on some pages that are not as it wrote them.
pub(crate) fn guarded<T>(directory: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    let outcome = outcome.unwrap_or_else(|_| Err(Error::Corrupt("sled cannot read it".into())));
    outcome.map_err(|error| error.at(directory))
}

/// When sled fails to write a blob, as even a reader can make it do, it never frees that place in
/// its log, and every later flush waits for ever.
fn may_jam(failure: &Error) -> bool {
    matches!(failure, Error::OutOfSpace { .. } | Error::Failed { .. })
}

/// Drops a database after `failure`. sled flushes then, so one that may be jammed gets a thread.
pub(crate) fn release(database: impl Send + 'static, failure: &Error) {
    if may_jam(failure) {
        let database = mem::ManuallyDrop::new(database);
        // Without a thread it is leaked, which keeps the directory locked until the process ends.
        let _ = thread::Builder::new().spawn(|| drop(mem::ManuallyDrop::into_inner(database)));
    }
}

fn interrupted() -> Error {
    std::io::Error::other("a write panicked midway").into()
}
