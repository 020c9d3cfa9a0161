//! The calls that look after an open store: pruning, checks, backups and compaction.

use std::{
    io::{self, Write},
    sync::atomic::Ordering::SeqCst,
    thread::{self, JoinHandle},
    time::Duration,
};

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};

use super::store::Store;
use crate::{
    Result,
    db::{Compacted, Contents, backup, migrate},
    store::{
        admin::{
            check,
            findings::{Checked, Damage, Repair},
        },
        write::{staging::Staging, upkeep},
    },
};

/// A thread that calls [`Store::maintain`] until this is dropped.
#[derive(Debug)]
#[must_use = "the thread stops when this is dropped"]
pub struct Maintenance {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Store {
    /// Removes the free records that have expired, and returns their number. Paid ones stay.
    ///
    /// It takes your word that the clock is right, unless that shows a time before 2025. From a
    /// timer, call [`maintain`](Self::maintain) instead. Its cost follows the number that
    /// it removes.
    pub fn prune(&self) -> Result<u64> {
        upkeep::prune(self.context())
    }

    /// Does what is due. Call it from a timer and after each block; it is cheap when idle.
    ///
    /// It prunes once an hour and at every 144th block, and returns how many records went.
    /// It destroys only by confirmed time, so a clock that has jumped ahead does no harm.
    /// Expired records are hidden from reads whether it is called or not.
    pub fn maintain(&self) -> Result<u64> {
        let pruned = upkeep::maintain(self.context())?;
        // Whoever has the staging area now removes what was left in it.
        if self.0.may_have_staged_rows.swap(false, SeqCst)
            && let Some(staging) = Staging::begin(self.context())
        {
            staging.discard()?;
        }
        Staging::discard_if_outdated(self.context())?;
        Ok(pruned)
    }

    /// Starts a thread that calls [`maintain`](Self::maintain) every `period`, and logs failures.
    pub fn maintain_every(&self, period: Duration) -> io::Result<Maintenance> {
        let store = self.clone();
        let (stop, stopped) = bounded(1);
        let thread = thread::Builder::new().name("sealkv-upkeep".into()).spawn(move || {
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                // A failure of the database is logged once, where it happens.
                if let Err(error) = store.maintain()
                    && store.context().database.health().is_working()
                {
                    log::error!("upkeep failed: {error}");
                }
            }
        })?;
        Ok(Maintenance { stop, thread: Some(thread) })
    }

    /// Verifies every record, command and pending part, compares every index with a recount, and
    /// reads all other rows. It works on one snapshot, and signatures are checked on all threads.
    ///
    /// `on_damage` is told of each fault. `progress` is told how many more bytes have been read,
    /// and stops the work by failing. If a repair is cut short, writes fail until the store is
    /// opened again, which finishes it. For a store that does not open, see
    /// [`Options::check`](crate::Options::check).
    pub fn check(
        &self,
        repair: Repair,
        mut on_damage: impl FnMut(Damage<'_>),
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Checked> {
        check::run(self.context(), repair, &mut on_damage, &mut progress)
    }

    /// Writes all columns as of one instant, those of the ledger and private events too. Writes
    /// go on meanwhile. The directory's keys are not part of it.
    pub fn backup(&self, to: impl Write) -> Result<Contents> {
        backup::write(&self.context().database, self.network(), to)
    }

    /// Gives back the space that the backend can free in place. Writes wait meanwhile, and the
    /// backend may refuse while a [`View`](crate::store::View) is alive.
    pub fn compact(&self) -> Result<Compacted> {
        migrate::compact_in_place(&self.context().database)
    }

    /// Does the upkeep that a new block makes due, as far as that takes no long wait.
    #[cfg(feature = "ledger")]
    pub(crate) fn maintain_after_block(&self) -> Result<()> {
        upkeep::after_block(self.context())
    }
}

impl Drop for Maintenance {
    fn drop(&mut self) {
        // Sending and joining fail only if the thread has ended already.
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
