//! The counters and deadlines that a record has. Commits and checks both ask here.

use crate::{
    Result,
    db::Rows,
    record::Record,
    store::schema::{
        column,
        counters::{Counter, Tally},
        deadlines::Deadline,
        pending::PendingPart,
        slot::Slot,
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
            Slot::Active(record) => {
                let key = record.key_bytes();
                let mut entries = Self::counted(record, Counter::active());
                entries.counters.extend(Counter::payer_of(record));
                if let Some(time) = record.fields().expiry_time() {
                    entries.deadlines.push(Deadline::ExpiryTime.row_key(time.0, key));
                }
                if let Some(height) = record.expiry_height() {
                    entries.deadlines.push(Deadline::ExpiryHeight.row_key(height.0, key));
                }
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

    pub fn add_to(self, rows: &mut Rows) -> Result<()> {
        for counter in self.counters {
            let total = counter.get(rows)?.plus(self.tally);
            counter.put(rows, total);
        }
        for deadline in self.deadlines {
            rows.writes.put(column::DEADLINES, deadline, []);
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
