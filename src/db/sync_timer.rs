//! Commits that return before their sync, and the thread that syncs them in time.
//!
//! Only the ledger can be set to commit like this. Records and private events never are.

use std::{
    io,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use sealkv_backend::{Backend, Batch, Durability, Result};

use super::database::Database;

/// Syncs each deferred commit that goes through it within an interval, and when it is dropped.
pub(crate) struct SyncTimer {
    state: Arc<State>,
    /// Sending wakes the thread, and dropping the sender ends it.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

struct State {
    database: Arc<Database>,
    /// When the oldest commit that may not be on disk was begun.
    unsynced_since: Mutex<Option<Instant>>,
    /// Held during a sync, so that nobody takes a sync in progress for one that is done.
    syncing: Mutex<()>,
}

impl SyncTimer {
    /// Starts a thread unless `interval` is zero, in which case no commit may be deferred.
    pub fn start(database: Arc<Database>, interval: Duration) -> io::Result<Self> {
        let state = State { database, unsynced_since: Mutex::default(), syncing: Mutex::default() };
        let state = Arc::new(state);
        if interval.is_zero() {
            return Ok(Self { state, thread: None });
        }
        // The last tenth of the interval is for the sync itself.
        let delay = interval - interval / 10;
        let (wake, woken) = bounded(1);
        let shared = state.clone();
        let builder = thread::Builder::new().name("sealkv-flush".into());
        let thread = builder.spawn(move || shared.sync_on_time(&woken, delay))?;
        Ok(Self { state, thread: Some((wake, thread)) })
    }

    pub fn commit(&self, batch: Batch, durability: Durability) -> Result<()> {
        let begun = Instant::now();
        self.state.database.commit(batch, durability)?;
        if durability == Durability::Deferred
            && let Some((wake, _)) = &self.thread
        {
            let mut unsynced_since = self.state.unsynced_since.lock();
            if unsynced_since.is_none() {
                *unsynced_since = Some(begun);
                // If the channel is full, the thread is about to wake anyway.
                let _ = wake.try_send(());
            }
        }
        Ok(())
    }

    /// Makes every commit durable now. It costs nothing if none was deferred.
    pub fn sync_now(&self) -> Result<()> {
        self.state.sync_now()
    }
}

impl State {
    fn sync_now(&self) -> Result<()> {
        let _syncing = self.syncing.lock();
        // A database that may have lost a deferred commit never writes again, so it is safe to
        // clear this before the check for a failure.
        let has_unsynced = self.unsynced_since.lock().take().is_some();
        self.database.failure.check()?;
        if has_unsynced {
            self.database.flush()?;
        }
        Ok(())
    }

    fn sync_on_time(&self, woken: &Receiver<()>, delay: Duration) {
        loop {
            let since = *self.unsynced_since.lock();
            let wait = since.map_or(Duration::MAX, |since| delay.saturating_sub(since.elapsed()));
            let is_ending = match woken.recv_timeout(wait) {
                Ok(()) => continue,
                Err(reason) => reason == RecvTimeoutError::Disconnected,
            };
            // The database has logged why a sync failed, and may take writes again later.
            let _ = self.sync_now();
            if is_ending {
                return;
            }
        }
    }
}

impl Drop for SyncTimer {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.thread.take() {
            drop(wake);
            // If the thread panicked, that has been reported already.
            let _ = thread.join();
        }
    }
}
