//! Bringing writes back after a full disk, or after the process has run out of file descriptors.
//!
//! The backend is closed and opened again behind the handles that were given out, which is what a
//! restart would do. Then each user of the database puts right what it keeps in memory. There is no
//! thread for this: whoever next writes, does upkeep or asks for the health makes the attempt.

use std::{
    sync::{Arc, Weak, atomic::Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use sealkv_backend::Error;

use super::{
    database::Database,
    failure::{Health, catch_panic, is_shortage},
    kind::Access,
    reopener::{AfterReopen, OpenBackend},
};
use crate::Result;

/// The time that reads under way get to finish before the backend is closed under them.
const GRACE: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
#[error("commits that were not synced may have been lost when {0}")]
struct UnsyncedCommitsLost(Error);

impl Database {
    /// Tells `user` of each reopening, for as long as it lives.
    pub fn tell_of_reopening(&self, user: &Arc<impl AfterReopen + 'static>) {
        let mut users = self.users.lock();
        users.retain(|user| user.strong_count() > 0);
        users.push(Arc::downgrade(user) as Weak<dyn AfterReopen>);
    }

    /// How often the backend has been opened again. Deferred commits may have been lost each time,
    /// and one that failed may have turned up.
    pub fn reopenings(&self) -> u64 {
        self.reopenings.load(SeqCst)
    }

    /// The health after an attempt to bring writes back, if one is due.
    pub fn check_health(&self) -> Health {
        self.resume_writes();
        self.health_with_room()
    }

    /// Opens the backend again, if a shortage has stopped writes and may be over.
    pub fn resume_writes(&self) {
        if !self.is_stopped_by_shortage() {
            return;
        }
        // A transaction that is under way must end on the backend on which it began.
        let Some(_turn) = self.take_turn_if_free() else { return };
        let Some(mut reopener) = self.reopener.try_lock() else { return };
        let (Some(reopener), Err(cause)) = (reopener.as_mut(), self.failure.check()) else {
            return;
        };
        let begun = Instant::now();
        let lacks_room = matches!(cause, Error::OutOfSpace(_))
            && self.disk.as_ref().is_some_and(|disk| !disk.has_any_room());
        if !is_shortage(&cause) || lacks_room || !reopener.is_due() {
            return;
        }
        let attempt = || self.reopen(&reopener.open, cause).and_then(|()| self.tell_users());
        match catch_panic(attempt).unwrap_or_else(|cause| Err(cause.into())) {
            Ok(()) => log::info!("the database was opened again, and takes writes"),
            Err(error) => self.failure.replace(error.into_storage_cause()),
        }
        reopener.pause_after(begun);
    }

    /// Runs a read. If it fails during a shortage, this tries a reopening and reads again.
    ///
    /// A failure can leave a backend unable to read. Reopening cannot be left to the next write,
    /// because that begins with a read too.
    pub(super) fn read<T>(
        &self,
        read: impl Fn() -> sealkv_backend::Result<T>,
    ) -> sealkv_backend::Result<T> {
        let result = read();
        if result.is_ok() || !self.is_stopped_by_shortage() {
            return result;
        }
        self.resume_writes();
        // A backend that could not be opened again would only say that it is closed.
        read().map_err(|error| self.failure.check().err().unwrap_or(error))
    }

    fn is_stopped_by_shortage(&self) -> bool {
        self.failure.check().is_err_and(|cause| is_shortage(&cause))
    }

    fn reopen(&self, open: &OpenBackend, cause: Error) -> Result<()> {
        let mut frozen = self.frozen.write();
        let mut backend = self.backend.write();
        // Reopening may lose unsynced commits. Their writer believes that they are stored, and
        // would build on them. So writes stay stopped until the program restarts.
        if self.has_unsynced_relied_on_commits() {
            return Err(Error::failed(UnsyncedCommitsLost(cause)).into());
        }
        thread::sleep(GRACE);
        self.readers.end_all("the database was opened again");
        *frozen = None;
        // An error here would only repeat the failure that stopped the writes.
        let _ = backend.close();
        self.reopenings.fetch_add(1, SeqCst);
        self.has_synced.store(false, SeqCst);
        match open(Access::ReadWrite) {
            Ok(reopened) => *backend = reopened,
            Err(error) => {
                // Reads can go on until the next attempt.
                match open(Access::ReadOnly) {
                    Ok(for_reading) => *backend = for_reading,
                    Err(error) => log::error!("the database cannot be read for now: {error}"),
                }
                return Err(match error {
                    // sled can keep its lock for a while after a failure.
                    crate::Error::Storage(Error::InUse(_)) => cause.into(),
                    other => other,
                });
            }
        }
        self.failure.clear();
        Ok(())
    }

    fn tell_users(&self) -> Result<()> {
        let users = Vec::from_iter(self.users.lock().iter().filter_map(Weak::upgrade));
        users.iter().try_for_each(|user| user.after_reopen())
    }
}
