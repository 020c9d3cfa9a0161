//! What all writes to one store share.

use std::{
    num::NonZeroUsize,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64},
    },
    time::Instant,
};

use parking_lot::Mutex;

use super::{replication::ReplicationState, staging_area::StagingArea};
use crate::{
    Network, Result,
    db::{Budget, Database, Rows, Sorter, Turn},
    host::{Host, Timekeeper},
    record::{Height, Moment, Timestamp},
    store::{
        derived::{hashes::Fold, tree::OutlineCache},
        feed::listeners::CommitListeners,
        rules::{fees::Fees, policy::Policy},
        schema::column,
    },
    verify::Verifier,
};

/// A store's database, settings and sources of time.
pub(crate) struct Context {
    pub database: Arc<Database>,
    pub network: Network,
    pub policy: Policy,
    pub host: Host,
    pub timekeeper: Timekeeper,
    pub fees: Fees,
    pub budget: Budget,
    pub threads: NonZeroUsize,
    /// All threads share one, because a signer's table is large and its records reach any core.
    pub verifier: Verifier,
    pub replication: Box<dyn ReplicationState>,
    pub listeners: CommitListeners,
    /// Where sorts put their files. The system's temporary directory is often held in memory, so
    /// this is the data directory if there is one.
    pub scratch_dir: PathBuf,
    pub staging_area: Mutex<StagingArea>,
    /// Whether a new block of the chain has made upkeep due that is not finished. The next commit
    /// goes on with it.
    pub is_upkeep_owed: AtomicBool,
    /// Whether the clock was in doubt at the last upkeep, so that only a change is logged.
    pub was_clock_in_doubt: AtomicBool,
    /// The last change that is known to have been sent to a peer, with all before it. It is stored
    /// with the next commit, so after a crash it can be too low.
    pub sent_through: AtomicU64,
    /// The size of the free records that have been kept as lapsed since the last prune.
    pub kept_lapsed_bytes: AtomicU64,
    /// Held by the one slice of background work that may wait for the turn, or have it.
    pub slice: Mutex<()>,
    /// The fold of the hash index that is under way.
    pub fold: Mutex<Option<Fold>>,
    /// Whether a write has begun since the store was opened.
    pub has_written: AtomicBool,
    /// Held while the stored Merkle trees are changed.
    pub tree_update: Mutex<()>,
    /// When upkeep last tried in vain to compact the database.
    pub compaction_refused_at: Mutex<Option<Instant>>,
    pub outline: OutlineCache,
    /// Set if a ledger shares the database.
    #[cfg(feature = "node")]
    pub ledger_metrics: std::sync::OnceLock<RegisterMetrics>,
}

#[cfg(feature = "node")]
type RegisterMetrics = Box<dyn Fn(&mut prometheus_client::registry::Registry) + Send + Sync>;

impl Context {
    /// The store's rows, as the last finished transaction left them.
    pub fn rows(&self) -> Result<Rows> {
        Ok(Rows::new(self.database.snapshot_of(column::PREFIX)?))
    }

    pub fn now(&self) -> Moment {
        self.moment_at(self.timekeeper.now())
    }

    /// `time` with the chain's height. While that is unknown it counts as 0.
    pub fn moment_at(&self, time: Timestamp) -> Moment {
        Moment { time, height: self.height().unwrap_or_default() }
    }

    /// `None` until the chain's height has been seen. With no chain it is always 0, at which
    /// nothing expires.
    pub fn height(&self) -> Option<Height> {
        match &self.host.chain {
            Some(chain) => chain.height(),
            None => Some(Height(0)),
        }
    }

    /// Whether the database's files have reached the policy's limit, or the disk its reserve.
    pub fn is_disk_full(&self) -> Result<bool> {
        Ok(self.database.room_to_grow()? == 0)
    }

    /// Runs a slice of background work with the turn. Slices queue apart from writers, so that a
    /// writer finds at most one of them ahead.
    pub fn in_slice<'a, T>(&'a self, work: impl FnOnce(Turn<'a>) -> T) -> T {
        let _only_slice = self.slice.lock();
        work(Turn::take(&self.database))
    }

    /// A sorter within the budget's share for one.
    pub fn sorter(&self) -> Sorter {
        Sorter::new(self.budget.sort, self.scratch_dir.clone())
    }
}
