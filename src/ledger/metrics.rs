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
        let (ledger, key_count) = (Arc::downgrade(&self.0), Some(Mutex::default()));
        registry.register_collector(Box::new(Exporter { ledger, key_count }));
    }

    /// A function that registers those of the metrics that take no scan. Timing starts with the
    /// first scrape.
    #[cfg(feature = "node")]
    pub(crate) fn quick_metrics(&self) -> impl Fn(&mut Registry) + Send + Sync + use<> {
        let ledger = Arc::downgrade(&self.0);
        move |registry| {
            registry
                .register_collector(Box::new(Exporter { ledger: ledger.clone(), key_count: None }));
        }
    }
}

#[derive(Debug)]
struct Exporter {
    ledger: Weak<LedgerState>,
    /// `None` if the keys are not to be counted.
    key_count: Option<LastCount>,
}

/// The last count of keys, and when it was made.
type LastCount = Mutex<Option<(Instant, u64)>>;

impl Exporter {
    fn count_keys(ledger: &Ledger, last: &LastCount) -> Result<u64> {
        let mut last = last.lock();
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
        let key_count = self.key_count.as_ref().map(|last| Self::count_keys(&ledger, last));
        for (name, help, value) in [
            ("disk_usage_bytes", "The size of the whole database.", Some(size)),
            ("key_count", "Entries in the ledger's columns.", key_count),
        ] {
            match value {
                Some(Ok(value)) => emit(name, help, &ConstGauge::new(value))?,
                Some(Err(error)) => log::warn!("storage_{name} cannot be measured: {error}"),
                None => {}
            }
        }

        let latencies = ledger.0.meters.latencies.get_or_init(Latencies::new);
        emit("read_latency_ms", "The time of a read from the backend.", &latencies.read_ms)?;
        emit("write_latency_ms", "The time of a commit.", &latencies.write_ms)?;
        emit("compaction_duration_sec", "The time of a compaction.", &latencies.compaction_sec)
    }
}
