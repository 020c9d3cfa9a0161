//! The counters and deadlines that a record has. Commits and checks both ask here.

use crate::{
    Result,
    db::Rows,
    record::Record,
    store::{
        rules::keeping::DISPLACED_LIFETIME,
        schema::{
            column,
            counters::{Counter, Tally},
            deadline_bounds,
            deadlines::Deadline,
            displaced::Displaced,
            pending::PendingPart,
            retired::Retired,
            slot::Slot,
        },
    },
};

/// What one stored record, delete command or pending part adds to the counters and deadlines.
#[derive(Default)]
pub struct IndexEntries {
    /// What it adds to each of `counters`.
    pub tally: Tally,
    pub counters: Vec<Counter>,
    /// The keys of its rows in the column `deadlines`.
    pub deadlines: Vec<Vec<u8>>,
}

impl IndexEntries {
    pub fn of_slot(slot: &Slot) -> Self {
        match slot {
            Slot::Empty => Self::default(),
            Slot::Active(record, _) => {
                let key = record.key_bytes();
                let mut entries = Self::counted(record, Counter::active());
                entries.counters.extend(Counter::payer_of(record));
                entries.counters.extend(Counter::sender_of(record));
                if let Some(time) = record.fields().expiry_time() {
                    entries.deadlines.push(Deadline::ExpiryTime.row_key(time.0, key));
                }
                if let Some(height) = record.expiry_height() {
                    entries.deadlines.push(Deadline::ExpiryHeight.row_key(height.0, key));
                }
                entries
            }
            Slot::Hidden(record, _) => {
                let mut entries = Self::counted(record, Counter::inactive());
                let end = record.fields().expiry_time().unwrap_or_default();
                entries.deadlines.push(Deadline::Hidden.row_key(end.0, record.key_bytes()));
                entries
            }
            Slot::Lapsed(record) => {
                let mut entries = Self::counted(record, Counter::inactive());
                if !record.is_paid() {
                    entries.deadlines.push(Deadline::Prune.row_key(0, record.key_bytes()));
                }
                entries
            }
            Slot::Deleted(delete) => {
                let command = &delete.command;
                let mut entries = Self::counted(command, Counter::inactive());
                if delete.found_nothing {
                    entries.counters.push(Counter::absent_deletes_of(command.pubkey()));
                    entries.counters.push(Counter::absent_deletes());
                }
                let window = Deadline::DeleteWindow.row_key(delete.until.0, command.key_bytes());
                entries.deadlines.push(window);
                entries
            }
        }
    }

    pub fn of_pending_part(row_key: &[u8], part: &PendingPart) -> Self {
        let mut entries = Self::counted(&part.record, Counter::pending());
        entries.counters.push(Counter::pending_of(part.record.pubkey()));
        if part.is_from_peer {
            entries.counters.push(Counter::pending_from_peers());
        }
        entries.deadlines.push(Deadline::PendingPart.row_key(part.until.0, row_key));
        entries
    }

    pub fn of_retired(retired: &Retired) -> Self {
        let mut entries = Self::counted(&retired.record, Counter::retired());
        entries.counters.push(Counter::retired_of(&retired.account()));
        entries.deadlines.push(retired.age_key());
        entries
    }

    pub fn of_displaced(displaced: &Displaced) -> Self {
        let Displaced { record, is_own, displaced_at, .. } = displaced;
        let row_key = displaced.row_key();
        let mut entries = Self::counted(record, Counter::displaced());
        entries.tally.bytes = displaced.parts().map(Record::size).sum();
        if let Some(time) = record.fields().expiry_time() {
            entries.deadlines.push(Deadline::DisplacedExpiryTime.row_key(time.0, &row_key));
        }
        if let Some(height) = record.expiry_height() {
            entries.deadlines.push(Deadline::DisplacedExpiryHeight.row_key(height.0, &row_key));
        }
        if !is_own {
            let end = *displaced_at + DISPLACED_LIFETIME;
            entries.counters.push(Counter::displaced_of_others());
            entries.deadlines.push(Deadline::DisplacedAge.row_key(end.0, &row_key));
        }
        entries
    }

    pub fn add_to(self, rows: &mut Rows) -> Result<()> {
        for counter in self.counters {
            let total = counter.get(rows)?.plus(self.tally);
            counter.put(rows, total);
        }
        for deadline in self.deadlines {
            deadline_bounds::add(rows, deadline)?;
        }
        Ok(())
    }

    pub fn remove_from(self, rows: &mut Rows) -> Result<()> {
        for counter in self.counters {
            let total = counter.get(rows)?.minus(self.tally);
            counter.put(rows, total);
        }
        for deadline in self.deadlines {
            rows.writes.delete(column::DEADLINES, deadline);
        }
        Ok(())
    }

    fn counted(record: &Record, counter: Counter) -> Self {
        Self { tally: Tally::of(record), counters: vec![counter], deadlines: Vec::new() }
    }
}
