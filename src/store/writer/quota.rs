//! Whether there is room: in a mailbox, in a payer's slots and on the disk.

use super::{Candidate, Writer};
use crate::{
    Result, Unavailable,
    record::{Cause, Record, Shape},
    store::{Source, counters::Counter, slot::Slot},
};

impl Writer<'_> {
    /// Checks that the records `new`, all of the candidate's collection, fit in place of `old`.
    pub(super) fn check_room(
        &self,
        candidate: Candidate<'_>,
        new: &[&Record],
        old: &[&Slot],
    ) -> Result<()> {
        let active = || old.iter().filter_map(|slot| slot.active());
        let new_bytes = new.iter().map(|record| record.size()).sum();
        // Nodes meet records in different orders, so each takes a quarter more from its peers
        // than from writers, or they would refuse one another's last records.
        let fits = |used: u64, added: u64, freed: u64, limit: u64| {
            let headroom = if candidate.source.is_replica() { limit / 4 } else { 0 };
            added <= freed || used + (added - freed) <= limit.saturating_add(headroom)
        };

        let mail = match candidate.record.shape()? {
            Shape::Message { path, .. } => Some((path, self.store.policy.messages)),
            Shape::Share { path, .. } => Some((path, self.store.policy.shares)),
            _ => None,
        };
        if let Some((path, limits)) = mail {
            let used = self.rows.summary(path)?.unwrap_or_default().tally;
            let (freed, freed_bytes) = (active().count() as u64, active().map(Record::size).sum());
            let has_place = fits(used.count, new.len() as u64, freed, limits.count);
            Cause::MailboxFull.unless(has_place, "it holds as many records as it may")?;
            let has_bytes = fits(used.bytes, new_bytes, freed_bytes, limits.total_bytes);
            Cause::MailboxFull.unless(has_bytes, "it holds as many bytes as it may")?;
        }

        if let Some(capacity) = candidate.capacity
            && let Some(payer) = Counter::payer_of(candidate.record)
        {
            let is_payers = |record: &&Record| Counter::payer_of(record).as_ref() == Some(&payer);
            let added = new.iter().copied().filter(is_payers).count() as u64;
            let freed = active().filter(is_payers).count() as u64;
            if !fits(self.rows.tally(&payer)?.count, added, freed, capacity) {
                let detail = format!("the payer's payments cover {capacity} records");
                return Err(Cause::FeeCapacityExceeded.because(detail).into());
            }
        }

        // A blob's parts were counted while they waited, and staged records when they came.
        if new.len() == 1 && !matches!(candidate.source, Source::Staged { .. }) {
            let freed_bytes = old.iter().filter_map(|slot| slot.record()).map(Record::size).sum();
            self.check_disk(new_bytes.saturating_sub(freed_bytes))?;
        }
        Ok(())
    }

    /// Files do not shrink when records leave, so a full one still takes what it has held before.
    pub fn check_disk(&self, growth_bytes: u64) -> Result<()> {
        let is_refused = self.is_disk_full
            && growth_bytes > 0
            && self.rows.stored_bytes()? + growth_bytes > self.high_water;
        if is_refused { Err(Unavailable::DiskFull.into()) } else { Ok(()) }
    }
}
