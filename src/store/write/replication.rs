//! What the store needs of replication, whose durable state must change together with the records.

use crate::{
    Result,
    db::{Decoded, Rows},
    host::TimeReading,
    record::{Filter, Timestamp},
    store::rules::{
        keeping::{Errand, Standing},
        policy::Policy,
    },
};

/// The rows that replication keeps beside the records. `sync::DurableState` implements it.
///
/// Every store has it, node or no node, since a write made while the node is down must still
/// reach its peers later.
pub(crate) trait ReplicationState: Send + Sync {
    /// Whether the node has a source, and so keeps errands. It is asked once for each transaction.
    fn keeps_errands(&self, rows: &Rows) -> Result<bool>;

    fn errand(&self, rows: &Rows, key: &[u8]) -> Result<Option<Errand>>;

    fn set_errand(
        &self,
        rows: &mut Rows,
        key: &[u8],
        errand: Option<Errand>,
        now: Timestamp,
    ) -> Result<()>;

    /// The first key after `key` that has an errand.
    fn next_errand_key(&self, rows: &Rows, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Whether the node needs a copy from a trusted source, and has never had one.
    fn awaits_first_mirror(&self, rows: &Rows) -> Result<bool>;

    /// How the node stands towards a source, as a Mirror is about to be installed.
    fn standing(&self, rows: &Rows, time: TimeReading, policy: &Policy) -> Result<Standing>;

    /// Learns that a Mirror of `filters`, which was whole at the time `at`, is being installed.
    fn note_mirror(&self, rows: &mut Rows, filters: &[Filter], at: Timestamp);

    /// Brings its rows from format 1 to the present one, in the transaction that changes the label.
    fn upgrade(&self, rows: &mut Rows) -> Result<()>;

    /// Checks the layout of a row, if `column` is replication's.
    fn check_row(&self, column: &str, row: &[u8]) -> Decoded<()>;
}
