//! What the ledger counts of its own work.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{CacheStats, Ledger};

/// Counts since the ledger was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Point reads and scans that reached the backend.
    pub reads: u64,
    /// Puts and deletes that were committed.
    pub writes: u64,
    /// Commits that wrote something.
    pub batches: u64,
    /// The cache of accounts.
    pub accounts: CacheStats,
    /// The cache of storage slots.
    pub slots: CacheStats,
    /// The cache of scores.
    pub scores: CacheStats,
}

impl Ledger {
    /// The ledger's counts. Taking them reads nothing from the backend.
    pub fn stats(&self) -> Stats {
        let shared = &self.0;
        let meters = &shared.meters;
        Stats {
            reads: meters.reads.load(Relaxed),
            writes: meters.writes.load(Relaxed),
            batches: meters.batches.load(Relaxed),
            accounts: shared.accounts.stats(),
            slots: shared.slots.stats(),
            scores: shared.scores.stats(),
        }
    }
}

/// The kinds of work whose duration is measured.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Timed {
    Read,
    Write,
    Compaction,
}

#[derive(Default)]
pub(super) struct Meters {
    reads: AtomicU64,
    writes: AtomicU64,
    batches: AtomicU64,
    /// Nothing is timed until somebody asks for the metrics.
    #[cfg(feature = "prometheus")]
    pub latencies: std::sync::OnceLock<super::metrics::Latencies>,
}

impl Meters {
    /// Runs `work`, counts it if it is a read, and times it if the metrics are in use.
    pub fn time<T>(&self, kind: Timed, work: impl FnOnce() -> T) -> T {
        if kind == Timed::Read {
            self.reads.fetch_add(1, Relaxed);
        }
        #[cfg(feature = "prometheus")]
        if let Some(latencies) = self.latencies.get() {
            return latencies.time(kind, work);
        }
        work()
    }

    pub fn count_batch(&self, writes: u64) {
        self.writes.fetch_add(writes, Relaxed);
        self.batches.fetch_add(1, Relaxed);
    }
}
