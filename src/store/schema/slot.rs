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

const IS_OWN: u8 = 1;
const ENDS_EARLY: u8 = 2;
const IS_HIDDEN: u8 = 4;

/// What a key holds.
#[derive(Clone, Debug)]
pub enum Slot {
    Empty,
    /// A record that was active at the last commit.
    Active(Record, Notes),
    /// A record that had expired by the clock at the last commit, but not by confirmed time. It
    /// is not counted as active, but stays in `records`, where readers find it again if the clock
    /// goes back.
    Hidden(Record, Notes),
    /// A record that has truly expired, or whose signer lost the name.
    Lapsed(Record),
    Deleted(StoredDelete),
}

/// What a row remembers besides its record. A row with nothing to note ends after its record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    /// For an own write, the number of the change that stored it.
    pub own_change: Option<u64>,
    /// Whether the record may expire before a revision that it has beaten. If so, it must be
    /// retired when it expires, or that revision could come back.
    pub ends_early: bool,
}

/// A delete command within its window.
#[derive(Clone, Debug)]
pub struct StoredDelete {
    pub command: Record,
    /// When the window ends, and the delete retires.
    pub until: Timestamp,
    /// Whether it is in pages and notifies. An old delete of an absent key is not, or nodes would
    /// hand it to each other for ever.
    pub is_relayed: bool,
    /// Whether it has neither removed nor refused a record, and came from no source. Such deletes
    /// cost their signer nothing, so they are limited.
    pub found_nothing: bool,
    pub notes: Notes,
}

impl Slot {
    pub fn get(rows: &Rows, key: &[u8]) -> Result<Self> {
        for column in [column::RECORDS, column::LAPSED, column::DELETES] {
            if let Some(slot) = rows.get(column, key, |row| Self::read(column, key, row))? {
                return Ok(slot);
            }
        }
        Ok(Self::Empty)
    }

    /// Reads a row of one of the three columns.
    pub fn read(column: &str, key: &[u8], row: &mut Reader<'_>) -> Decoded<Self> {
        if column == column::DELETES {
            return Ok(Self::Deleted(StoredDelete::read(key, row)?));
        }
        let record = read_record(key, row)?;
        Ok(match Notes::read(row)? {
            _ if column == column::LAPSED => Self::Lapsed(record),
            (notes, false) => Self::Active(record, notes),
            (notes, true) => Self::Hidden(record, notes),
        })
    }

    /// Writes its row.
    pub fn put(&self, rows: &mut Rows) {
        let Some((column, record)) = self.place() else { return };
        let mut row = Vec::new();
        if let Self::Deleted(StoredDelete { until, is_relayed, found_nothing, .. }) = *self {
            row.put_u64(until.0).put([u8::from(is_relayed), u8::from(found_nothing)]);
        }
        write_record(&mut row, record);
        self.notes().write(&mut row, matches!(self, Self::Hidden(..)));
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

    /// The record, even if it has lapsed.
    pub fn retained(&self) -> Option<&Record> {
        if let Self::Lapsed(record) = self { Some(record) } else { self.unlapsed() }
    }

    /// The record, if it is active or may become so again.
    pub fn unlapsed(&self) -> Option<&Record> {
        if let Self::Hidden(record, _) = self { Some(record) } else { self.active() }
    }

    pub fn active(&self) -> Option<&Record> {
        if let Self::Active(record, _) = self { Some(record) } else { None }
    }

    /// The record or delete command, unless it has lapsed.
    pub fn current(&self) -> Option<&Record> {
        if let Self::Lapsed(_) = self { None } else { self.signed() }
    }

    /// Whether `record` is its [`current`](Self::current) one.
    pub fn holds(&self, record: &Record) -> bool {
        self.current().map(Record::hash) == Some(record.hash())
    }

    pub fn notes(&self) -> Notes {
        match self {
            Self::Active(_, notes) | Self::Hidden(_, notes) => *notes,
            Self::Deleted(delete) => delete.notes,
            Self::Empty | Self::Lapsed(_) => Notes::default(),
        }
    }

    /// The same slot with other notes.
    #[must_use]
    pub fn noting(&self, new: Notes) -> Self {
        let mut slot = self.clone();
        if let Self::Active(_, notes)
        | Self::Hidden(_, notes)
        | Self::Deleted(StoredDelete { notes, .. }) = &mut slot
        {
            *notes = new;
        }
        slot
    }

    fn place(&self) -> Option<(&'static str, &Record)> {
        match self {
            Self::Empty => None,
            Self::Active(record, _) | Self::Hidden(record, _) => Some((column::RECORDS, record)),
            Self::Lapsed(record) => Some((column::LAPSED, record)),
            Self::Deleted(delete) => Some((column::DELETES, &delete.command)),
        }
    }
}

impl Notes {
    /// The most bytes that notes take.
    const MAX_BYTES: usize = 10;

    /// Also returns whether the record is hidden.
    fn read(row: &mut Reader<'_>) -> Decoded<(Self, bool)> {
        let flags = if row.is_empty() { 0 } else { row.u8()? };
        let own_change = if flags & IS_OWN != 0 { Some(row.varint()?) } else { None };
        Ok((Self { own_change, ends_early: flags & ENDS_EARLY != 0 }, flags & IS_HIDDEN != 0))
    }

    fn write(self, row: &mut Vec<u8>, is_hidden: bool) {
        let flag = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
        let flags = flag(self.own_change.is_some(), IS_OWN)
            | flag(self.ends_early, ENDS_EARLY)
            | flag(is_hidden, IS_HIDDEN);
        if flags != 0 {
            row.push(flags);
        }
        if let Some(change) = self.own_change {
            row.put_varint(change);
        }
    }
}

impl StoredDelete {
    pub fn read(key: &[u8], row: &mut Reader<'_>) -> Decoded<Self> {
        let until = Timestamp(row.u64()?);
        let is_relayed = row.u8()? != 0;
        let found_nothing = row.u8()? != 0;
        let command = read_record(key, row)?;
        let (notes, _) = Notes::read(row)?;
        Ok(Self { command, until, is_relayed, found_nothing, notes })
    }
}

/// Appends a record to a row. The key is left out, as it is the row's. The hash is kept, so that
/// no read has to compute it.
pub fn write_record(row: &mut Vec<u8>, record: &Record) {
    row.reserve_exact(size_of::<Hash>() + record.bytes_after_key().len() + Notes::MAX_BYTES);
    row.put(record.hash()).put(record.bytes_after_key());
}

/// Reads a record's hash and fields from a row, without copying them.
pub fn read_fields<'a>(key: &'a [u8], row: &Reader<'a>) -> Decoded<(Hash, Fields<'a>)> {
    take_fields(key, &mut Reader(row.0))
}

fn take_fields<'a>(key: &'a [u8], row: &mut Reader<'a>) -> Decoded<(Hash, Fields<'a>)> {
    if key.len() > MAX_KEY_BYTES {
        return Err(DecodeError::Invalid("too long a key"));
    }
    Ok((row.hash()?, Fields::read_after_key(key, row)?))
}

/// Reads a record from a row, and leaves what follows it.
pub fn read_record(key: &[u8], row: &mut Reader<'_>) -> Decoded<Record> {
    let mut rest = Reader(row.0);
    let (hash, fields) = take_fields(key, &mut rest)?;
    row.take(row.0.len() - rest.0.len())?;
    Ok(Record::assemble(&fields, hash))
}
