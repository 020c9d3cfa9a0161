//! The storage metrics, for Prometheus.

use std::{
    fmt,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};

use super::{column, error::Result, handle::Ledger, state::LedgerState, stats::Latencies};

/// Counting keys reads the whole ledger, so scrapes share a count for this long.
const RECOUNT_AFTER: Duration = Duration::from_secs(300);

impl Ledger {
    /// Adds the `storage_` metrics to `registry`, and starts timing reads, writes and compactions.
    ///
    /// At most every five minutes a scrape counts the keys, by reading the whole ledger. The
    /// registry does not keep the ledger open.
    pub fn register_metrics(&self, registry: &mut Registry) {
        self.0.meters.latencies.get_or_init(Latencies::new);
        let exporter = Exporter { ledger: Arc::downgrade(&self.0), key_count: Mutex::default() };
        registry.register_collector(Box::new(exporter));
    }
}

#[derive(Debug)]
struct Exporter {
    ledger: Weak<LedgerState>,
    /// The last count of keys, and when it was made.
    key_count: Mutex<Option<(Instant, u64)>>,
}

impl Exporter {
    fn key_count(&self, ledger: &Ledger) -> Result<u64> {
        let mut last = self.key_count.lock();
        if let Some((_, count)) = last.filter(|(at, _)| at.elapsed() < RECOUNT_AFTER) {
            return Ok(count);
        }
        let view = ledger.view()?;
        let count = column::ALL.iter().map(|column| view.count(column)).sum::<Result<_>>()?;
        *last = Some((Instant::now(), count));
        Ok(count)
    }
}

impl Collector for Exporter {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Some(ledger) = self.ledger.upgrade().map(Ledger) else { return Ok(()) };
        let mut emit = |name: &str, help: &str, metric: &dyn EncodeMetric| {
            let name = format!("storage_{name}");
            metric.encode(encoder.encode_descriptor(&name, help, None, metric.metric_type())?)
        };

        let stats = ledger.stats();
        let caches = [stats.accounts, stats.slots, stats.scores];
        let hits: u64 = caches.iter().map(|cache| cache.hits).sum();
        let misses: u64 = caches.iter().map(|cache| cache.misses).sum();
        for (name, help, count) in [
            ("cache_hits", "Look-ups that a cache answered.", hits),
            ("cache_misses", "Look-ups that a cache could not answer.", misses),
            ("reads", "Point reads and scans that reached the backend.", stats.reads),
            ("writes", "Puts and deletes committed.", stats.writes),
            ("batches", "Commits that wrote something.", stats.batches),
        ] {
            emit(name, help, &ConstCounter::new(count))?;
        }
        let rate = 100.0 * hits as f64 / (hits + misses).max(1) as f64;
        emit("cache_hit_rate", "Hits per 100 look-ups.", &ConstGauge::new(rate))?;

        let size = ledger.backend().size_bytes().map_err(Into::into);
        for (name, help, value) in [
            ("disk_usage_bytes", "The size of the whole database.", size),
            ("key_count", "Entries in the ledger's columns.", self.key_count(&ledger)),
        ] {
            match value {
                Ok(value) => emit(name, help, &ConstGauge::new(value))?,
                Err(error) => log::warn!("storage_{name} cannot be measured: {error}"),
            }
        }

        let latencies = ledger.0.meters.latencies.get_or_init(Latencies::new);
        emit("read_latency_ms", "The time of a read from the backend.", &latencies.read_ms)?;
        emit("write_latency_ms", "The time of a commit.", &latencies.write_ms)?;
        emit("compaction_duration_sec", "The time of a compaction.", &latencies.compaction_sec)
    }
}
