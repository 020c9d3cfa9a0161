//! Following the changes to the active records. A watcher is only a cursor into the change log,
//! so a commit neither waits for one nor keeps anything for it.

use std::{
    collections::VecDeque,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, bounded};

use super::{
    cursor::Cursor,
    listeners::{CommitListener, CommitListeners},
    updates::{Update, UpdateRun},
};
use crate::{Result, record::Prefix};

/// How often a waiting watcher looks for expiries, which no commit announces.
const EXPIRY_PERIOD: Duration = Duration::from_millis(250);

/// What a [`Watch`] needs of its store.
pub trait Watched: Send + Sync {
    /// The next updates after `cursor`, as the store is now.
    fn updates(&self, prefix: Option<&Prefix>, cursor: Cursor) -> Result<UpdateRun>;

    /// Commits some of the expiries that are not logged yet, and returns whether there were any.
    fn log_expiries(&self) -> Result<bool>;

    fn listeners(&self) -> &CommitListeners;
}

/// A feed of changes in the order of their commits. As an iterator it waits for each, and
/// never ends; once the store is closed it gives errors.
///
/// It holds no lock and no view between calls, so its owner may read and write the store.
pub struct Watch {
    store: Arc<dyn Watched>,
    prefix: Option<Prefix>,
    /// The place before the first of `unread`.
    cursor: Cursor,
    unread: UpdateRun,
    woken: Receiver<()>,
    _on_commit: CommitListener,
}

impl Watch {
    pub(in crate::store) fn new(
        store: Arc<dyn Watched>,
        prefix: Option<&Prefix>,
        cursor: Cursor,
    ) -> Self {
        let (wake, woken) = bounded(1);
        let on_commit: CommitListener = Arc::new(move || {
            // If the channel is full, the watcher has been told already.
            let _ = wake.try_send(());
        });
        store.listeners().add(&on_commit);
        let unread = UpdateRun { updates: VecDeque::new(), end: cursor, is_last: false };
        Self { store, prefix: prefix.cloned(), cursor, unread, woken, _on_commit: on_commit }
    }

    /// The next update, if there is one now.
    ///
    /// If it finds that records have expired, it commits that first.
    pub fn try_next(&mut self) -> Result<Option<Update>> {
        self.read_ahead()?;
        while self.unread.updates.is_empty() && self.store.log_expiries()? {
            self.read_ahead()?;
        }
        let Some(update) = self.unread.updates.pop_front() else { return Ok(None) };
        let was_last = self.unread.updates.is_empty();
        self.cursor = if was_last { self.unread.end } else { update.cursor() };
        Ok(Some(update))
    }

    /// The next update, if one comes within `timeout`.
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<Update>> {
        let started = Instant::now();
        loop {
            let update = self.try_next()?;
            let time_left = timeout.saturating_sub(started.elapsed());
            if update.is_some() || time_left.is_zero() {
                return Ok(update);
            }
            // A timeout is as good a reason to look again as a commit: a record may have expired.
            let _ = self.woken.recv_timeout(time_left.min(EXPIRY_PERIOD));
        }
    }

    /// The place after all that has been returned. It also moves past changes to other keys, so
    /// on a quiet prefix it is fresher than the last update's.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// Reads on until there is an unread update, or the log ends.
    fn read_ahead(&mut self) -> Result<()> {
        while self.unread.updates.is_empty() {
            self.unread = self.store.updates(self.prefix.as_ref(), self.cursor)?;
            if self.unread.updates.is_empty() {
                self.cursor = self.unread.end;
                if self.unread.is_last {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Iterator for Watch {
    type Item = Result<Update>;

    fn next(&mut self) -> Option<Result<Update>> {
        self.next_within(Duration::MAX).transpose()
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch")
            .field("prefix", &self.prefix)
            .field("cursor", &self.cursor)
            .finish_non_exhaustive()
    }
}
