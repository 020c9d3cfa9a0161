//! The column `counters`: running totals, which make every quota check one read.

use sealkv_backend::KeyRange;

use super::{column, count::read_count, retired::Account};
use crate::{
    Result,
    db::{Decoded, Rows},
    record::{
        FeeProof, Record, Shape,
        codec::{Put, Reader},
    },
};

const PAYER_TAG: u8 = b'p';
const SENDER_TAG: u8 = b'm';

/// A number of records and the sum of their sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

/// The key of a [`Tally`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter(Vec<u8>);

impl Counter {
    pub fn active() -> Self {
        Self::tagged(b'a', &[])
    }

    /// Hidden and lapsed records, and delete commands in their window.
    pub fn inactive() -> Self {
        Self::tagged(b'i', &[])
    }

    /// The active records that the payer and contract of `record` pay for, if it is paid for.
    pub fn payer_of(record: &Record) -> Option<Self> {
        let FeeProof::Autopay { pool_contract } = record.fee_proof()? else { return None };
        // A payer is an address, and the address depends only on the key's x coordinate.
        let mut counter = Self::tagged(PAYER_TAG, record.signer_x()?);
        counter.0.put(pool_contract.trim().to_lowercase());
        Some(counter)
    }

    /// The counter that is stored under `key`, if it is one from [`payer_of`](Self::payer_of).
    pub fn payer_with_key(key: &[u8]) -> Option<Self> {
        (key.first() == Some(&PAYER_TAG)).then(|| Self(key.into()))
    }

    /// The active messages of the signer of `record` in its mailbox, if it is a message.
    pub fn sender_of(record: &Record) -> Option<Self> {
        let Shape::Message { mailbox, .. } = record.shape().ok()? else { return None };
        let mut counter = Self::tagged(SENDER_TAG, record.signer_x()?);
        counter.0.put(mailbox);
        Some(counter)
    }

    /// Whether `key` is that of a counter from [`sender_of`](Self::sender_of). Format 1 had none.
    pub fn is_of_sender(key: &[u8]) -> bool {
        key.first() == Some(&SENDER_TAG)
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

    /// All retired deletes and revisions.
    pub fn retired() -> Self {
        Self::retired_of(&[])
    }

    pub fn retired_of(account: &[u8]) -> Self {
        Self::tagged(b'x', account)
    }

    /// All displaced records. A blob counts as one.
    pub fn displaced() -> Self {
        Self::tagged(b's', &[])
    }

    /// The displaced records that are not own writes.
    pub fn displaced_of_others() -> Self {
        Self::tagged(b'o', &[])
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

    pub fn key(&self) -> &[u8] {
        &self.0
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

/// Streams each account that has retired entries, with their size.
pub fn retired_accounts(rows: &Rows) -> impl Iterator<Item = Result<(u64, Account)>> {
    let total = Counter::retired().into_key();
    rows.scan(column::COUNTERS, vec![KeyRange::prefix(&total).after(&total)], |key, row| {
        Ok(Some((Tally::read(row)?.bytes, Reader(&key[1..]).array()?)))
    })
}

/// The size of all records and delete commands, in whatever state.
pub fn stored_bytes(rows: &Rows) -> Result<u64> {
    let counters = [
        Counter::active(),
        Counter::inactive(),
        Counter::pending(),
        Counter::retired(),
        Counter::displaced(),
    ];
    counters.iter().map(|counter| Ok(counter.get(rows)?.bytes)).sum()
}
