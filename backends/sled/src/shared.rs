//! The locking between the backend and its snapshots.

use std::{
    mem,
    path::PathBuf,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError, RwLock},
};

use sealkv_backend::{Error, Result};

use crate::{
    error::{guarded, may_hang_flushes, release},
    pins::Pins,
    version::Commit,
    versioned::VersionedTree,
};

pub(crate) struct Shared {
    pub(crate) directory: PathBuf,
    /// The data, or the error that every call returns after a close or a failed write. Readers wait
    /// while a batch is applied, as they would inside sled anyway, and hold the lock only briefly.
    tree: RwLock<Result<VersionedTree>>,
    /// Locked after `tree`, and only briefly, so that dropping a snapshot never waits for I/O.
    pins: Mutex<Pins>,
    /// Set if a read failed in a way that may hang sled. Every later call returns this error.
    read_failure: OnceLock<Error>,
}

impl Shared {
    pub(crate) fn new(directory: PathBuf, tree: VersionedTree) -> Self {
        Self {
            directory,
            tree: RwLock::new(Ok(tree)),
            pins: Mutex::default(),
            read_failure: OnceLock::new(),
        }
    }

    pub(crate) fn read<T>(&self, call: impl FnOnce(&VersionedTree) -> Result<T>) -> Result<T> {
        let tree = self.tree.read().map_err(|_| interrupted())?;
        let tree = tree.as_ref().map_err(Error::clone)?;
        if let Some(failure) = self.read_failure.get() {
            return Err(failure.clone());
        }
        let result = guarded(&self.directory, || call(tree));
        if let Err(failure) = &result
            && may_hang_flushes(failure)
        {
            self.read_failure.get_or_init(|| failure.clone());
        }
        result
    }

    /// Runs `call` with readers locked out. If it fails, half a batch may be left behind, so the
    /// database is released before any reader can see it.
    pub(crate) fn write<T>(
        &self,
        call: impl FnOnce(&mut VersionedTree, &Pins) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.tree.write().map_err(|_| interrupted())?;
        let pins = self.pins().clone();
        let tree = slot.as_mut().map_err(|reason| reason.clone())?;
        let result = match self.read_failure.get() {
            Some(failure) => Err(failure.clone()),
            None => guarded(&self.directory, || call(tree, &pins)),
        };
        if let Err(failure) = &result {
            let failed = mem::replace(&mut *slot, Err(failure.clone()));
            release(failed, failure);
        }
        result
    }

    /// Releases the database. Every later call fails with `reason`.
    pub(crate) fn close_with(&self, reason: Error) {
        let mut tree = self.tree.write().unwrap_or_else(PoisonError::into_inner);
        let closed = mem::replace(&mut *tree, Err(reason.clone()));
        release(closed, self.read_failure.get().unwrap_or(&reason));
        self.tree.clear_poison();
    }

    /// Keeps the state after the last commit readable until it is unpinned.
    pub(crate) fn pin(&self) -> Result<Commit> {
        self.read(|tree| {
            self.pins().add(tree.last_commit());
            Ok(tree.last_commit())
        })
    }

    pub(crate) fn unpin(&self, at: Commit) {
        let mut pins = self.pins();
        pins.remove(at);
        // Waiting for `tree` while holding `pins` could deadlock. If it is busy, a later commit
        // prunes instead.
        if pins.is_empty()
            && let Ok(mut tree) = self.tree.try_write()
            && let Ok(tree) = tree.as_mut()
        {
            tree.prune(&pins);
        }
    }

    fn pins(&self) -> MutexGuard<'_, Pins> {
        self.pins.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn interrupted() -> Error {
    std::io::Error::other("a write panicked midway").into()
}
