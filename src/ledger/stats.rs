//! What the ledger counts of its own work.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[cfg(feature = "prometheus")]
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use super::cache::CacheStats;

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

/// The kinds of work whose duration is measured.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Timed {
    Read,
    Write,
    Compaction,
}

#[derive(Default)]
pub(super) struct Meters {
    pub reads: AtomicU64,
    pub writes: AtomicU64,
    pub batches: AtomicU64,
    /// Nothing is timed until somebody asks for the metrics.
    #[cfg(feature = "prometheus")]
    pub latencies: std::sync::OnceLock<Latencies>,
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

#[cfg(feature = "prometheus")]
pub(super) struct Latencies {
    pub read_ms: Histogram,
    pub write_ms: Histogram,
    pub compaction_sec: Histogram,
}

#[cfg(feature = "prometheus")]
impl Latencies {
    pub fn new() -> Self {
        let starting_at = |least| Histogram::new(exponential_buckets(least, 4.0, 10));
        Self {
            read_ms: starting_at(0.001),
            write_ms: starting_at(0.01),
            compaction_sec: starting_at(0.01),
        }
    }

    fn time<T>(&self, kind: Timed, work: impl FnOnce() -> T) -> T {
        let (histogram, units_per_second) = match kind {
            Timed::Read => (&self.read_ms, 1000.0),
            Timed::Write => (&self.write_ms, 1000.0),
            Timed::Compaction => (&self.compaction_sec, 1.0),
        };
        let start = std::time::Instant::now();
        let value = work();
        histogram.observe(start.elapsed().as_secs_f64() * units_per_second);
        value
    }
}
