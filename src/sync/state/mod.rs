//! What replication must remember across restarts: its baseline, its subscriptions and its outbox.

pub(super) mod baseline;
pub(super) mod outbox;
pub(super) mod subscriptions;

use crate::{
    Result,
    db::{Decoded, Rows},
    record::{Filter, Record, Timestamp},
    store::{Outcome, ReplicationState, Source},
};

/// Keeps that state in step with the records, from within the store's transactions.
pub(crate) struct DurableState;

impl ReplicationState for DurableState {
    fn tracks_writes(&self, rows: &Rows) -> Result<bool> {
        outbox::is_enabled(rows)
    }

    fn note_outcome(
        &self,
        rows: &mut Rows,
        record: &Record,
        source: Source,
        outcome: Outcome,
        now: Timestamp,
    ) -> Result<()> {
        outbox::update(rows, record, source, outcome, now)
    }

    fn is_unconfirmed(&self, rows: &Rows, record: &Record) -> Result<bool> {
        outbox::contains(rows, record)
    }

    fn note_mirror(&self, rows: &mut Rows, filters: &[Filter], now: Timestamp) {
        baseline::put(rows, filters, now);
    }

    fn check_row(&self, column: &str, row: &[u8]) -> Decoded<()> {
        outbox::check_row(column, row)
    }
}
