//! The backend as the ledger uses it: claimed, synced on an interval, and given up after a failure.

use std::{
    io,
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use sealkv_backend::{Backend, Batch, Durability};

use super::{Error, Result};

/// The addresses of the backends that have a ledger.
static CLAIMED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

pub(super) struct Disk {
    state: Arc<State>,
    /// Wakes the thread that syncs, and ends it by being dropped.
    syncer: Option<(Sender<()>, JoinHandle<()>)>,
}

struct State {
    backend: Arc<dyn Backend>,
    /// When the oldest commit that may not be on disk was begun.
    unsynced_since: Mutex<Option<Instant>>,
    /// Held during a sync, so that nobody takes one in progress for one that is done.
    syncing: Mutex<()>,
    /// The failure that ended all writing.
    failure: OnceLock<sealkv_backend::Error>,
}

impl Disk {
    /// Starts a thread unless `sync_interval` is zero.
    pub fn claim(backend: Arc<dyn Backend>, sync_interval: Duration) -> Result<Self> {
        let mut claimed = CLAIMED.lock();
        if claimed.contains(&address(&backend)) {
            return Err(Error::AlreadyOpen);
        }
        claimed.push(address(&backend));
        drop(claimed);

        let (unsynced_since, syncing, failure) = Default::default();
        let state = Arc::new(State { backend, unsynced_since, syncing, failure });
        let mut disk = Self { state, syncer: None };
        if !sync_interval.is_zero() {
            disk.start_syncer(sync_interval).map_err(sealkv_backend::Error::from)?;
        }
        Ok(disk)
    }

    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.state.backend
    }

    /// Fails if a commit or a sync ever has.
    pub fn check(&self) -> Result<()> {
        self.state.check()
    }

    pub fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        let begun = Instant::now();
        self.state.remember(self.backend().commit(batch, durability))?;
        if let (Durability::Deferred, Some((wake, _))) = (durability, &self.syncer) {
            let mut unsynced_since = self.state.unsynced_since.lock();
            if unsynced_since.is_none() {
                *unsynced_since = Some(begun);
                // A full channel will wake the thread just as well.
                let _ = wake.try_send(());
            }
        }
        Ok(())
    }

    /// Makes every commit durable, at no cost if they all are.
    pub fn settle(&self) -> Result<()> {
        self.state.settle()
    }

    fn start_syncer(&mut self, interval: Duration) -> io::Result<()> {
        let (state, (wake, woken)) = (self.state.clone(), bounded(1));
        // The last tenth of the interval is for the sync itself.
        let work = move || state.sync_on_time(&woken, interval - interval / 10);
        self.syncer = Some((wake, thread::Builder::new().name("sealkv-sync".into()).spawn(work)?));
        Ok(())
    }
}

impl State {
    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(failure.clone().into()))
    }

    fn remember(&self, result: sealkv_backend::Result<()>) -> Result<()> {
        Ok(result.inspect_err(|failure| _ = self.failure.set(failure.clone()))?)
    }

    fn settle(&self) -> Result<()> {
        let _syncing = self.syncing.lock();
        self.check()?;
        let is_settled = self.unsynced_since.lock().take().is_none();
        if is_settled { Ok(()) } else { self.remember(self.backend.flush()) }
    }

    fn sync_on_time(&self, woken: &Receiver<()>, delay: Duration) {
        loop {
            let since = *self.unsynced_since.lock();
            let wait = since.map_or(Duration::MAX, |since| delay.saturating_sub(since.elapsed()));
            let event = woken.recv_timeout(wait);
            if event.is_ok() {
                continue;
            }
            match self.settle() {
                Ok(()) if event == Err(RecvTimeoutError::Timeout) => {}
                // Whoever closed the backend has synced it.
                Ok(()) | Err(Error::Storage(sealkv_backend::Error::Closed)) => return,
                Err(error) => return log::error!("the ledger cannot be synced: {error}"),
            }
        }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.syncer.take() {
            drop(wake);
            // A panic there has been reported already.
            let _ = thread.join();
        }
        CLAIMED.lock().retain(|claimed| *claimed != address(self.backend()));
    }
}

fn address(backend: &Arc<dyn Backend>) -> usize {
    Arc::as_ptr(backend).addr()
}
