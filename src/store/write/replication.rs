//! What the store needs of replication, whose durable state must change together with the records.

use crate::{
    Result,
    db::{Decoded, Rows},
    record::{Filter, Record, Timestamp},
    store::rules::source::{Outcome, Source},
};

/// The rows that replication keeps beside the records. `sync::DurableState` implements it.
///
/// Every store has it, node or no node, since a write made while the node is down must still
/// reach its peers later.
pub(crate) trait ReplicationState: Send + Sync {
    /// Whether [`note_outcome`](Self::note_outcome) is to be called. It is asked once for each
    /// transaction.
    fn tracks_writes(&self, rows: &Rows) -> Result<bool>;

    /// Learns what became of a record, in the batch that stores it.
    fn note_outcome(
        &self,
        rows: &mut Rows,
        record: &Record,
        source: Source,
        outcome: Outcome,
        now: Timestamp,
    ) -> Result<()>;

    /// Whether the key of `record` holds a write of this node that no trusted peer has shown yet.
    fn is_unconfirmed(&self, rows: &Rows, record: &Record) -> Result<bool>;

    /// Learns that a Mirror of `filters` is being installed, in the same transaction.
    fn note_mirror(&self, rows: &mut Rows, filters: &[Filter], now: Timestamp);

    /// Checks the layout of a row, if `column` is replication's.
    fn check_row(&self, column: &str, row: &[u8]) -> Decoded<()>;
}
