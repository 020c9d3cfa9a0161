//! The column `staging`: a Mirror or a snapshot that is being collected out of sight.

use std::ops::Bound;

use sealkv_backend::KeyRange;
use serde::{Deserialize, Serialize};

use super::{
    column,
    counters::Counter,
    slot::{read_record, write_record},
};
use crate::{
    Result,
    db::{Decoded, Rows},
    record::{
        Record,
        codec::{Put, Reader},
    },
};

/// The parts of the column. A row's key is one of these bytes and then a record's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Section {
    Records = b'r',
    Deletes = b'd',
    /// The ranges that a patch replaces. A row's key is a range's start, and its value the end.
    Ranges = b'g',
    /// How many records each payer has gained in a rehearsal so far, by the key of its counter.
    Gains = b'p',
}

/// A staged record or delete command.
pub struct Staged {
    pub record: Record,
    /// False for one that counts towards the source's root, but that this node refuses.
    pub is_admitted: bool,
    /// How many records its payer may have, if it is paid for.
    pub capacity: Option<u64>,
}

/// How the staged rows are to be installed. It is stored in `meta` while that runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Install {
    /// The keys that match these filters become what is staged.
    Mirror(Vec<String>),
    /// The same for the staged ranges, which are all that differs within these filters.
    Patch(Vec<String>),
    /// Every staged record competes for its key as usual, and one refusal fails them all.
    Snapshot,
}

impl Section {
    pub fn all_rows(self) -> KeyRange {
        KeyRange::prefix(&[self as u8])
    }

    pub fn row_key(self, key: &[u8]) -> Vec<u8> {
        [&[self as u8], key].concat()
    }
}

impl Staged {
    pub fn get(rows: &Rows, section: Section, key: &[u8]) -> Result<Option<Self>> {
        let row_key = section.row_key(key);
        rows.get(column::STAGING, &row_key, |row| Self::read(&row_key, row))
    }

    pub fn put(&self, rows: &mut Rows) {
        let mut row = vec![u8::from(self.is_admitted), u8::from(self.capacity.is_some())];
        if let Some(capacity) = self.capacity {
            row.put_u64(capacity);
        }
        write_record(&mut row, &self.record);
        rows.writes.put(column::STAGING, self.row_key(), row);
    }

    pub fn row_key(&self) -> Vec<u8> {
        let section = if self.record.is_delete() { Section::Deletes } else { Section::Records };
        section.row_key(self.record.key_bytes())
    }

    pub fn read(row_key: &[u8], row: &mut Reader<'_>) -> Decoded<Self> {
        let is_admitted = row.u8()? != 0;
        let is_paid = row.u8()? != 0;
        let capacity = if is_paid { Some(row.u64()?) } else { None };
        let key = row_key.get(1..).unwrap_or_default();
        Ok(Self { record: read_record(key, row)?, is_admitted, capacity })
    }
}

/// Stages a range that a patch replaces. Returns false for an empty range, which gets no row
/// because another range may start at the same key.
pub fn put_range(rows: &mut Rows, range: &KeyRange) -> bool {
    let (start, end): (&[u8], &[u8]) = match range.bounds() {
        (Bound::Included(start), Bound::Excluded(end)) if start < end => (start, end),
        (Bound::Included(start), Bound::Unbounded) => (start, &[]),
        _ => return false,
    };
    rows.writes.put(column::STAGING, Section::Ranges.row_key(start), end);
    true
}

pub fn read_range(row_key: &[u8], end: &[u8]) -> KeyRange {
    let range = KeyRange::all().from(&row_key[1..]);
    if end.is_empty() { range } else { range.before(end) }
}

/// How many records `payer` has gained in the stretches of a rehearsal that are over.
pub fn gain(rows: &Rows, payer: &Counter) -> Result<i64> {
    let row_key = Section::Gains.row_key(payer.key());
    Ok(rows.get(column::STAGING, &row_key, |row| row.u64())?.map_or(0, u64::cast_signed))
}

pub fn put_gain(rows: &mut Rows, payer: &Counter, gain: i64) {
    let mut row = Vec::new();
    row.put_u64(gain.cast_unsigned());
    rows.writes.put(column::STAGING, Section::Gains.row_key(payer.key()), row);
}

/// Checks that a row of any section can be read.
pub fn check_row(row_key: &[u8], row: &mut Reader<'_>) -> Decoded<()> {
    let is_in = |section: Section| row_key.first() == Some(&(section as u8));
    if is_in(Section::Gains) {
        row.u64()?;
    } else if !is_in(Section::Ranges) {
        Staged::read(row_key, row)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_or_a_gain_is_not_taken_for_a_damaged_record() {
        let check = |section: Section, row: &[u8]| {
            check_row(&section.row_key(b"/tmp/a"), &mut Reader(row)).is_ok()
        };
        assert!(check(Section::Ranges, b"/tmp/b") && check(Section::Ranges, b""));
        assert!(check(Section::Gains, &[1; 8]) && !check(Section::Gains, b""));
        assert!(!check(Section::Records, b"/tmp/b") && !check(Section::Deletes, b""));
    }
}
