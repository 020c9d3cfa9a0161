//! What a node counts as it works. No label holds text from outside, so callers cannot make the
//! number of series grow.

use std::time::Duration;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    Error,
    store::{Intake, Source},
};

type Counters<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Counter>;

pub(super) struct Metrics {
    writes: Counters<3>,
    requests: Counters<2>,
    commit_seconds: Histogram,
    commit_records: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            writes: Family::default(),
            requests: Family::default(),
            commit_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 16)),
            commit_records: Histogram::new(exponential_buckets(1.0, 4.0, 9)),
        }
    }

    pub fn count_verdicts(&self, intake: &Intake) {
        let source = if matches!(intake.source, Source::Peer { .. }) { "peer" } else { "http" };
        for verdict in intake.verdicts() {
            let (outcome, cause) = match verdict {
                Ok(outcome) => (outcome.into(), ""),
                Err(Error::Refused(refusal)) => ("refused", refusal.cause().into()),
                Err(Error::Unavailable(reason)) => ("unavailable", reason.into()),
                Err(_) => ("failed", ""),
            };
            let labels = [("source", source), ("outcome", outcome), ("cause", cause)];
            self.writes.get_or_create(&labels).inc();
        }
    }

    pub fn count_request(&self, route: &'static str, outcome: &'static str) {
        self.requests.get_or_create(&[("route", route), ("outcome", outcome)]).inc();
    }

    pub fn count_commit(&self, records: usize, took: Duration) {
        self.commit_records.observe(records as f64);
        self.commit_seconds.observe(took.as_secs_f64());
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("writes", "Records judged, Mirrors apart", self.writes.clone());
        registry.register("http_requests", "HTTP requests answered", self.requests.clone());
        registry.register("commit_seconds", "The time of a commit", self.commit_seconds.clone());
        registry.register("commit_records", "The records in a commit", self.commit_records.clone());
    }
}
