//! Running totals, which make every quota check one read.

use super::{
    rows::{Decoded, Rows, column, read_count},
    slot::Slot,
};
use crate::{
    Result,
    record::{
        FeeProof, Record,
        codec::{Put, Reader},
    },
};

/// A number of records and the sum of their sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub count: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    Plus,
    Minus,
}

/// The key of a [`Tally`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Counter(Vec<u8>);

impl Counter {
    pub fn active() -> Self {
        Self::tagged(b'a', &[])
    }

    /// Lapsed records and delete commands.
    pub fn inactive() -> Self {
        Self::tagged(b'i', &[])
    }

    /// The active records that the same payer and contract pay for, if `record` is one.
    pub fn payer_of(record: &Record) -> Option<Self> {
        let FeeProof::Autopay { pool_contract } = record.fee_proof()? else { return None };
        // A payer is an address, which every spelling of a key with this x shares.
        let mut counter = Self::tagged(b'p', record.pubkey().get(1..33)?);
        counter.0.put(pool_contract.trim().to_lowercase());
        Some(counter)
    }

    /// The parts of incomplete blobs: of one signer, or with an empty key, of all.
    pub fn pending(pubkey: &[u8]) -> Self {
        Self::tagged(b'w', pubkey)
    }

    pub fn pending_from_peers() -> Self {
        Self::tagged(b'r', &[])
    }

    /// Deletes that found no record: of one signer, or with an empty key, of all.
    pub fn absent_deletes(pubkey: &[u8]) -> Self {
        Self::tagged(b'd', pubkey)
    }

    /// The counters that include the record in `slot`.
    pub fn of_slot(slot: &Slot) -> Vec<Self> {
        match slot {
            Slot::Empty => Vec::new(),
            Slot::Active(record) => {
                [Self::active()].into_iter().chain(Self::payer_of(record)).collect()
            }
            Slot::Deleted(tombstone) if tombstone.found_nothing => {
                let signer = tombstone.command.pubkey();
                vec![Self::inactive(), Self::absent_deletes(signer), Self::absent_deletes(&[])]
            }
            Slot::Lapsed(_) | Slot::Deleted(_) => vec![Self::inactive()],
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
    pub fn read(row: &mut Reader<'_>) -> Decoded<Self> {
        Ok(Self { count: read_count(row)?, bytes: read_count(row)? })
    }

    pub fn apply(&mut self, sign: Sign, record: &Record) {
        let step = if sign == Sign::Plus { u64::saturating_add } else { u64::saturating_sub };
        *self = Self { count: step(self.count, 1), bytes: step(self.bytes, record.size()) };
    }
}

impl Rows {
    pub fn tally(&self, counter: &Counter) -> Result<Tally> {
        Ok(self.get(column::COUNTERS, &counter.0, Tally::read)?.unwrap_or_default())
    }

    pub fn count(&mut self, counter: Counter, sign: Sign, record: &Record) -> Result<()> {
        let mut tally = self.tally(&counter)?;
        tally.apply(sign, record);
        if tally.count == 0 {
            self.overlay.delete(column::COUNTERS, counter.0);
        } else {
            let row = [tally.count, tally.bytes].map(u64::to_le_bytes);
            self.overlay.put(column::COUNTERS, counter.0, row.as_flattened());
        }
        Ok(())
    }

    /// The sizes of all records, commands and waiting parts.
    pub fn stored_bytes(&self) -> Result<u64> {
        let counters = [Counter::active(), Counter::inactive(), Counter::pending(&[])];
        counters.iter().map(|counter| Ok(self.tally(counter)?.bytes)).sum()
    }
}
