//! The backend, shared by many readers and one writer at a time.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use sealkv_backend::{Backend, Snapshot};

use super::{directory::Lock, rows::Rows};
use crate::{Error, Result};

pub(super) struct Database {
    pub backend: Arc<dyn Backend>,
    /// What readers see during a write, which may reach the backend in several steps.
    before_write: RwLock<Option<Arc<dyn Snapshot>>>,
    /// The writer's turn, and the failure that ended all writing.
    turn: Mutex<Option<Error>>,
    /// Declared last, so that it is released after the backend's files.
    directory_lock: Mutex<Option<Lock>>,
}

impl Database {
    pub fn new(backend: Arc<dyn Backend>, directory_lock: Option<Lock>) -> Self {
        let directory_lock = Mutex::new(directory_lock);
        Self { backend, before_write: RwLock::default(), turn: Mutex::default(), directory_lock }
    }

    /// The rows as the last finished write left them.
    pub fn read(&self) -> Result<Rows> {
        Ok(Rows::new(match &*self.before_write.read() {
            Some(snapshot) => snapshot.clone(),
            None => self.backend.snapshot()?.into(),
        }))
    }

    /// Runs `work` as the only writer. Readers see none of it until it returns.
    ///
    /// After a storage failure nobody knows what the backend holds, so readers stay on the last
    /// good state and every later write fails, until the store is opened again.
    pub fn write<T>(&self, work: impl FnOnce(Rows) -> Result<T>) -> Result<T> {
        let mut failure = self.turn.lock();
        failure.clone().map_or(Ok(()), Err)?;
        let snapshot: Arc<dyn Snapshot> = self.backend.snapshot()?.into();
        *self.before_write.write() = Some(snapshot.clone());
        let result = work(Rows::new(snapshot));
        match &result {
            Err(error @ Error::Storage(_)) => *failure = Some(error.clone()),
            _ => *self.before_write.write() = None,
        }
        result
    }

    /// Takes the writer's turn without a snapshot, which would keep the space in use.
    pub fn compact(&self) -> Result<()> {
        let failure = self.turn.lock();
        failure.clone().map_or(Ok(()), Err)?;
        Ok(self.backend.compact()?)
    }

    pub fn close(&self) -> Result<()> {
        let _turn = self.turn.lock();
        *self.before_write.write() = None;
        let closed = self.backend.close();
        *self.directory_lock.lock() = None;
        Ok(closed?)
    }
}
