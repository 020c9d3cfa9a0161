//! What replication must remember across restarts: the node's profile, its baseline, its
//! subscriptions and its outbox.

pub(super) mod baseline;
pub(super) mod key_walk;
pub(super) mod outbox;
pub(super) mod profile;
pub(super) mod readiness;
pub(super) mod recheck;
pub(crate) mod subscriptions;

use super::settings::Role;
use crate::{
    Result,
    db::{Decoded, Rows},
    host::TimeReading,
    record::{Filter, Timestamp},
    store::{Errand, Policy, ReplicationState, Standing},
};
use {profile::Profile, readiness::Readiness};

/// Keeps replication's stored state in step with the records, from within the store's transactions.
pub(crate) struct DurableState;

impl ReplicationState for DurableState {
    fn keeps_errands(&self, rows: &Rows) -> Result<bool> {
        outbox::is_kept(rows)
    }

    fn errand(&self, rows: &Rows, key: &[u8]) -> Result<Option<Errand>> {
        outbox::errand(rows, key)
    }

    fn set_errand(
        &self,
        rows: &mut Rows,
        key: &[u8],
        errand: Option<Errand>,
        now: Timestamp,
    ) -> Result<()> {
        outbox::set_errand(rows, key, errand, now)
    }

    fn next_errand_key(&self, rows: &Rows, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(outbox::errands_after(rows, key).next().transpose()?.map(|(key, _)| key))
    }

    fn awaits_first_mirror(&self, rows: &Rows) -> Result<bool> {
        Ok(Readiness::read(rows)?.awaits_first_mirror())
    }

    fn standing(&self, rows: &Rows, time: TimeReading, policy: &Policy) -> Result<Standing> {
        Ok(Readiness::read(rows)?.standing(time, policy))
    }

    fn note_mirror(&self, rows: &mut Rows, filters: &[Filter], at: Timestamp) {
        baseline::put(rows, filters, at);
    }

    /// Format 1 kept an outbox exactly if the node had trust, and stored no role.
    fn upgrade(&self, rows: &mut Rows) -> Result<()> {
        outbox::recount(rows)?;
        if !outbox::is_kept(rows)? {
            return Ok(());
        }
        let baseline = baseline::get(rows)?;
        let is_subscriber = match &baseline {
            Some(baseline) => !baseline.is_whole,
            None => !subscriptions::get(rows)?.is_empty(),
        };
        let role = if is_subscriber { Role::Ordinary } else { Role::Miner };
        Profile { role, has_trust: true, has_source: true }.put(rows);
        // Its outbox lacks what was written before the node had trust. Until the first sync all
        // of that counts, and the next start of a node adds it.
        if baseline.is_none() {
            outbox::set_kept(rows, false);
        }
        Ok(())
    }

    fn check_row(&self, column: &str, row: &[u8]) -> Decoded<()> {
        outbox::check_row(column, row)
    }
}
