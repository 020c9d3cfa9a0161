//! A step that another thread hands to the backend while the writer judges the next.

use std::{
    io,
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;
use sealkv_backend::{Backend, Batch, Cursor, Direction, Durability, KeyRange, Result, Snapshot};

type Landed = Result<Arc<dyn Snapshot>>;

/// Reads as the backend will once the step has landed. Point reads do not wait for that.
pub(super) struct Handover {
    before: Arc<dyn Snapshot>,
    batch: Batch,
    thread: Mutex<Option<JoinHandle<Landed>>>,
    after: OnceLock<Landed>,
}

impl Handover {
    pub fn start(
        backend: Arc<dyn Backend>,
        before: Arc<dyn Snapshot>,
        batch: Batch,
    ) -> io::Result<Self> {
        let copy = batch.clone();
        let thread = thread::Builder::new().name("sealkv-step".into()).spawn(move || {
            backend.commit(copy, Durability::Deferred)?;
            Ok(backend.snapshot()?.into())
        })?;
        Ok(Self { before, batch, thread: Some(thread).into(), after: OnceLock::new() })
    }

    /// Waits for the step, and returns the backend with it.
    pub fn landed(&self) -> Result<&Arc<dyn Snapshot>> {
        let join = || self.thread.lock().take()?.join().ok();
        let after = self.after.get_or_init(|| join().expect("a commit does not panic"));
        after.as_ref().map_err(Clone::clone)
    }
}

impl Snapshot for Handover {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.batch.get(column, key) {
            Some(row) => Ok(row.map(<[u8]>::to_vec)),
            None => self.before.get(column, key),
        }
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        self.landed()?.scan(column, range, direction)
    }

    fn columns(&self) -> Result<Vec<String>> {
        self.landed()?.columns()
    }
}

impl Drop for Handover {
    /// Even after a panic, no step may land during the next writer's turn.
    fn drop(&mut self) {
        let _ = self.thread.get_mut().take().map(JoinHandle::join);
    }
}
