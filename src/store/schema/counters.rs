//! The column `counters`: running totals, which make every quota check one read.

use super::{column, count::read_count};
use crate::{
    Result,
    db::{Decoded, Rows},
    record::{
        FeeProof, Record,
        codec::{Put, Reader},
    },
};

/// A number of records and the sum of their sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

/// The key of a [`Tally`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter(Vec<u8>);

impl Counter {
    pub fn active() -> Self {
        Self::tagged(b'a', &[])
    }

    /// Lapsed records and delete commands.
    pub fn inactive() -> Self {
        Self::tagged(b'i', &[])
    }

    /// The active records that the payer and contract of `record` pay for, if it is paid for.
    pub fn payer_of(record: &Record) -> Option<Self> {
        let FeeProof::Autopay { pool_contract } = record.fee_proof()? else { return None };
        // A payer is an address, and the address depends only on the key's x coordinate.
        let mut counter = Self::tagged(b'p', record.pubkey().get(1..33)?);
        counter.0.put(pool_contract.trim().to_lowercase());
        Some(counter)
    }

    /// All pending parts of blobs.
    pub fn pending() -> Self {
        Self::pending_of(&[])
    }

    pub fn pending_of(signer: &[u8]) -> Self {
        Self::tagged(b'w', signer)
    }

    pub fn pending_from_peers() -> Self {
        Self::tagged(b'r', &[])
    }

    /// All delete commands that found no record.
    pub fn absent_deletes() -> Self {
        Self::absent_deletes_of(&[])
    }

    pub fn absent_deletes_of(signer: &[u8]) -> Self {
        Self::tagged(b'd', signer)
    }

    pub fn get(&self, rows: &Rows) -> Result<Tally> {
        Ok(rows.get(column::COUNTERS, &self.0, Tally::read)?.unwrap_or_default())
    }

    /// A counter at zero has no row.
    pub fn put(self, rows: &mut Rows, tally: Tally) {
        if tally.count == 0 {
            rows.writes.delete(column::COUNTERS, self.0);
        } else {
            rows.writes.put(column::COUNTERS, self.0, tally.encode());
        }
    }

    pub fn into_key(self) -> Vec<u8> {
        self.0
    }

    fn tagged(tag: u8, rest: &[u8]) -> Self {
        Self([&[tag], rest].concat())
    }
}

impl Tally {
    pub fn of(record: &Record) -> Self {
        Self { count: 1, bytes: record.size() }
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }

    #[must_use]
    pub fn minus(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_sub(other.count),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }

    pub fn read(row: &mut Reader<'_>) -> Decoded<Self> {
        Ok(Self { count: read_count(row)?, bytes: read_count(row)? })
    }

    pub fn encode(self) -> Vec<u8> {
        [self.count, self.bytes].map(u64::to_le_bytes).concat()
    }
}

impl<'a> FromIterator<&'a Record> for Tally {
    fn from_iter<I: IntoIterator<Item = &'a Record>>(records: I) -> Self {
        records.into_iter().map(Self::of).fold(Self::default(), Self::plus)
    }
}

/// The size of all records, delete commands and pending parts.
pub fn stored_bytes(rows: &Rows) -> Result<u64> {
    let counters = [Counter::active(), Counter::inactive(), Counter::pending()];
    counters.iter().map(|counter| Ok(counter.get(rows)?.bytes)).sum()
}
