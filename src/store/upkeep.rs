//! Pruning, and the work that falls due with time and blocks.

use std::{
    io,
    sync::atomic::Ordering::Relaxed,
    thread::{self, JoinHandle},
    time::Duration,
};

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use sealkv_backend::Durability;

use super::{Store, rows::column, writer::Writer};
use crate::{Result, record::Moment};

const PRUNE_PERIOD: Duration = Duration::from_secs(3600);
const PRUNE_BLOCKS: u64 = 144;
/// The trees are left behind during a flood of writes, after which one rebuild costs less.
const CALM_CHANGES: u64 = 2048;
const TREE_LAG_CHANGES: u64 = 256;
const LAST_PRUNE_KEY: &str = "last_prune";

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
    /// Its cost follows that number, not the size of the store.
    pub fn prune(&self) -> Result<u64> {
        self.0.transact(Durability::Synced, prune)
    }

    /// Does what is due. Call it from a timer and after each block; it is cheap when idle.
    ///
    /// It prunes once an hour and at every 144th block, and returns how many records went.
    /// Expired records are hidden from reads whether it is called or not.
    pub fn maintain(&self) -> Result<u64> {
        self.0.transact(Durability::Synced, |writer| {
            let head = writer.log.state.head;
            let is_calm = head.abs_diff(self.0.maintained_head.swap(head, Relaxed)) <= CALM_CHANGES;
            if is_calm && writer.tree_lag()? >= TREE_LAG_CHANGES {
                writer.update_trees()?;
            }
            let last: Moment =
                writer.rows.get_json(column::META, LAST_PRUNE_KEY)?.unwrap_or_default();
            let is_due = !(last.time..last.time + PRUNE_PERIOD).contains(&writer.now.time)
                || writer.now.height.0 / PRUNE_BLOCKS > last.height.0 / PRUNE_BLOCKS;
            if is_due { prune(writer) } else { Ok(0) }
        })
    }

    /// Starts a thread that calls [`maintain`](Self::maintain) every `period`, and logs failures.
    pub fn maintain_every(&self, period: Duration) -> io::Result<Maintenance> {
        let (store, (stop, stopped)) = (self.clone(), bounded(1));
        let thread = thread::Builder::new().name("sealkv-upkeep".into()).spawn(move || {
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = store.maintain() {
                    log::error!("upkeep failed: {error}");
                }
            }
        })?;
        Ok(Maintenance { stop, thread: Some(thread) })
    }
}

fn prune(writer: &mut Writer<'_>) -> Result<u64> {
    let pruned = writer.prune()?;
    writer.rows.put_json(column::META, LAST_PRUNE_KEY, &writer.now);
    Ok(pruned)
}

impl Drop for Maintenance {
    fn drop(&mut self) {
        // Either fails only if the thread has ended already.
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
