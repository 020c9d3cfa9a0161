//! The columns `records`, `lapsed` and `deletes`. A key has a row in at most one of them.

use super::column;
use crate::{
    Result,
    db::{Decoded, Rows},
    record::{
        DecodeError, Fields, Hash, MAX_KEY_BYTES, Record, Timestamp,
        codec::{Put, Reader},
    },
};

/// What a key holds.
#[derive(Clone, Debug)]
pub enum Slot {
    Empty,
    /// A record that was active at the last commit.
    Active(Record),
    /// A record that expired, or whose signer lost the name. Any record may replace it.
    Lapsed(Record),
    Deleted(StoredDelete),
}

/// A delete command within its window. Its seq is the key's floor: only a higher one gets in.
#[derive(Clone, Debug)]
pub struct StoredDelete {
    pub command: Record,
    /// When the window ends.
    pub until: Timestamp,
    /// Whether peers are given it. An old delete of an absent key is kept from them, or nodes
    /// would hand it to each other for ever.
    pub is_relayed: bool,
    /// Whether the key was empty. Such deletes cost their signer nothing, so they are limited.
    pub found_nothing: bool,
}

impl Slot {
    pub fn get(rows: &Rows, key: &[u8]) -> Result<Self> {
        if let Some(record) = rows.get(column::RECORDS, key, |row| read_record(key, row))? {
            return Ok(Self::Active(record));
        }
        if let Some(record) = rows.get(column::LAPSED, key, |row| read_record(key, row))? {
            return Ok(Self::Lapsed(record));
        }
        let delete = rows.get(column::DELETES, key, |row| StoredDelete::read(key, row))?;
        Ok(delete.map_or(Self::Empty, Self::Deleted))
    }

    /// Writes its row.
    pub fn put(&self, rows: &mut Rows) {
        let Some((column, record)) = self.place() else { return };
        let mut row = Vec::new();
        if let Self::Deleted(StoredDelete { until, is_relayed, found_nothing, .. }) = *self {
            row.put_u64(until.0).put([u8::from(is_relayed), u8::from(found_nothing)]);
        }
        write_record(&mut row, record);
        rows.writes.put(column, record.key_bytes(), row);
    }

    /// Removes its row.
    pub fn remove(&self, rows: &mut Rows) {
        if let Some((column, record)) = self.place() {
            rows.writes.delete(column, record.key_bytes());
        }
    }

    /// The record or the delete command.
    pub fn signed(&self) -> Option<&Record> {
        self.place().map(|(_, record)| record)
    }

    /// The record, whether it is active or has lapsed.
    pub fn retained(&self) -> Option<&Record> {
        match self {
            Self::Active(record) | Self::Lapsed(record) => Some(record),
            Self::Empty | Self::Deleted(_) => None,
        }
    }

    pub fn active(&self) -> Option<&Record> {
        if let Self::Active(record) = self { Some(record) } else { None }
    }

    /// Whether `record` is its active record or its delete command.
    pub fn holds(&self, record: &Record) -> bool {
        !matches!(self, Self::Lapsed(_)) && self.signed().map(Record::hash) == Some(record.hash())
    }

    fn place(&self) -> Option<(&'static str, &Record)> {
        match self {
            Self::Empty => None,
            Self::Active(record) => Some((column::RECORDS, record)),
            Self::Lapsed(record) => Some((column::LAPSED, record)),
            Self::Deleted(delete) => Some((column::DELETES, &delete.command)),
        }
    }
}

impl StoredDelete {
    pub fn read(key: &[u8], row: &mut Reader<'_>) -> Decoded<Self> {
        let until = Timestamp(row.u64()?);
        let is_relayed = row.u8()? != 0;
        let found_nothing = row.u8()? != 0;
        Ok(Self { command: read_record(key, row)?, until, is_relayed, found_nothing })
    }
}

/// Appends a record to a row. The key is left out, as it is the row's. The hash is kept, so that
/// no read has to compute it.
pub fn write_record(row: &mut Vec<u8>, record: &Record) {
    row.reserve_exact(size_of::<Hash>() + record.tail().len());
    row.put(record.hash()).put(record.tail());
}

/// Reads the rest of a row as a record's hash and fields, without copying them.
pub fn read_fields<'a>(key: &'a [u8], row: &Reader<'a>) -> Decoded<(Hash, Fields<'a>)> {
    if key.len() > MAX_KEY_BYTES {
        return Err(DecodeError::Invalid("too long a key"));
    }
    let mut row = Reader(row.0);
    Ok((row.hash()?, Fields::read_tail(key, &mut row)?))
}

/// Reads the rest of a row as a record.
pub fn read_record(key: &[u8], row: &Reader<'_>) -> Decoded<Record> {
    let (hash, fields) = read_fields(key, row)?;
    Ok(Record::assemble(&fields, hash))
}
