//! What a key holds, and how that is laid out in rows.

use super::rows::{Decoded, Rows, column};
use crate::{
    Result,
    record::{
        DecodeError, Fields, Hash, MAX_KEY_BYTES, Record, Timestamp,
        codec::{Put, Reader},
    },
};

/// A key has a row in at most one of three columns.
#[derive(Clone, Debug)]
pub(super) enum Slot {
    Empty,
    /// A record that was active at the last commit.
    Active(Record),
    /// A record that expired, or whose signer lost the name. It blocks nothing.
    Lapsed(Record),
    Deleted(Tombstone),
}

/// A delete command in its window, during which its seq is the key's floor.
#[derive(Clone, Debug)]
pub(super) struct Tombstone {
    pub command: Record,
    pub until: Timestamp,
    /// False for an old delete of an absent key, which would otherwise circle for ever.
    pub is_relayed: bool,
    /// Such a delete cost its signer nothing, so their number is limited.
    pub found_nothing: bool,
}

impl Slot {
    /// The record or the delete command.
    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::Empty => None,
            Self::Active(record) | Self::Lapsed(record) => Some(record),
            Self::Deleted(tombstone) => Some(&tombstone.command),
        }
    }

    /// The record, active or not.
    pub fn stored(&self) -> Option<&Record> {
        self.record().filter(|record| !record.is_delete())
    }

    pub fn active(&self) -> Option<&Record> {
        if let Self::Active(record) = self { Some(record) } else { None }
    }

    pub fn holds(&self, record: &Record) -> bool {
        !matches!(self, Self::Lapsed(_)) && self.record().map(Record::hash) == Some(record.hash())
    }

    /// The column that holds this kind of slot.
    pub fn column(&self) -> Option<&'static str> {
        match self {
            Self::Empty => None,
            Self::Active(_) => Some(column::RECORDS),
            Self::Lapsed(_) => Some(column::LAPSED),
            Self::Deleted(_) => Some(column::DELETES),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut row = Vec::new();
        if let Self::Deleted(Tombstone { until, is_relayed, found_nothing, .. }) = *self {
            row.put_u64(until.0).put([u8::from(is_relayed), u8::from(found_nothing)]);
        }
        self.record().inspect(|record| put_record(&mut row, record));
        row
    }
}

impl Tombstone {
    pub fn read(key: &[u8], row: &mut Reader<'_>) -> Decoded<Self> {
        let (until, [is_relayed, found_nothing]) = (Timestamp(row.u64()?), row.array()?);
        let command = read_record(key, row)?;
        Ok(Self { command, until, is_relayed: is_relayed != 0, found_nothing: found_nothing != 0 })
    }
}

impl Rows {
    pub fn slot(&self, key: &[u8]) -> Result<Slot> {
        Ok(if let Some(record) = self.get(column::RECORDS, key, |row| read_record(key, row))? {
            Slot::Active(record)
        } else if let Some(record) = self.get(column::LAPSED, key, |row| read_record(key, row))? {
            Slot::Lapsed(record)
        } else {
            let tombstone = self.get(column::DELETES, key, |row| Tombstone::read(key, row))?;
            tombstone.map_or(Slot::Empty, Slot::Deleted)
        })
    }
}

/// A record's row leaves out its key, and keeps its hash so that no read computes one.
pub(super) fn put_record(row: &mut Vec<u8>, record: &Record) {
    row.reserve_exact(size_of::<Hash>() + record.tail().len());
    row.put(record.hash()).put(record.tail());
}

pub(super) fn read_fields<'a>(key: &'a [u8], row: &mut Reader<'a>) -> Decoded<(Hash, Fields<'a>)> {
    if key.len() > MAX_KEY_BYTES {
        return Err(DecodeError::Invalid("too long a key"));
    }
    Ok((row.hash()?, Fields::read_tail(key, row)?))
}

pub(super) fn read_record(key: &[u8], row: &mut Reader<'_>) -> Decoded<Record> {
    read_fields(key, &mut Reader(row.0)).map(|(hash, fields)| Record::assemble(&fields, hash))
}
