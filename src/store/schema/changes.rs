//! The column `changes`: the change log, a numbered history of the active records.
//!
//! A row is a block of entries. Its key is the number of its last entry, and its value is the
//! number of its first and then the entries.

use serde::{Deserialize, Serialize};

use super::{column, count::MAX_COUNT, hashes::ShortHash, meta};
use crate::{
    Result,
    db::{Decoded, Rows, damaged},
    record::{
        DecodeError, Event, Hash, MAX_KEY_BYTES,
        codec::{Put, Reader},
    },
};

/// What happened to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::FromRepr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It got a new record.
    Put = 1,
    /// A delete command was stored, whether or not it found a record.
    Delete = 2,
    /// Its record's time or height passed.
    Expire = 3,
    /// Its record left with no command: by a Mirror, with its blob, or with its signer's name.
    Remove = 4,
    /// A write of this node lost the key to one whose author had not seen it, and was displaced.
    /// The change that the winner made follows.
    Conflict = 5,
}

/// Whether and how peers are told of a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notice {
    /// The event of the notify, or `None` if none is sent.
    pub event: Option<Event>,
    /// The connection that brought the record and so need not be told, or 0.
    pub origin: u64,
}

/// One change to one key.
#[derive(Clone, Copy, Debug)]
pub struct LogEntry<'a> {
    /// `None` when a delete command's window ended, which no reader can see.
    pub kind: Option<ChangeKind>,
    pub notice: Notice,
    pub key: &'a [u8],
    /// The hash of the new record or command, or else of the record that left.
    pub hash: Hash,
    /// The hash of the active record that the key held before.
    pub replaced: Option<ShortHash>,
    /// Whether the key held a delete command before.
    pub replaced_delete: bool,
}

/// The log holds the changes numbered `trimmed + 1 ..= head`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogState {
    pub head: u64,
    /// The last change that the hash index covers.
    pub folded: u64,
    pub trimmed: u64,
    /// The size of all blocks.
    pub bytes: u64,
}

impl<'a> LogEntry<'a> {
    pub fn write(&self, block: &mut Vec<u8>) {
        let kind = self.kind.map_or(0, |kind| kind as u8);
        let event = self.notice.event.map_or(0, |event| event as u8);
        let replaced = self.replaced.as_ref().map_or(&[][..], |hash| hash);
        block.put([kind, event]).put_varint(self.notice.origin);
        block.put_varbytes(self.key).put(self.hash);
        block.put_varbytes(replaced).put([u8::from(self.replaced_delete)]);
    }

    pub fn read(block: &mut Reader<'a>) -> Decoded<Self> {
        let kind = match block.u8()? {
            0 => None,
            kind => Some(ChangeKind::from_repr(kind).ok_or(DecodeError::Invalid("unknown kind"))?),
        };
        Ok(Self {
            kind,
            notice: Notice { event: Event::from_repr(block.u8()?), origin: block.varint()? },
            key: block.varbytes(MAX_KEY_BYTES)?,
            hash: block.hash()?,
            replaced: block.varbytes(size_of::<ShortHash>())?.try_into().ok(),
            replaced_delete: block.u8()? != 0,
        })
    }
}

impl LogState {
    pub fn get(rows: &Rows) -> Result<Self> {
        let state: Self = rows.get_json(column::META, meta::LOG)?.unwrap_or_default();
        if !state.is_plausible() {
            return Err(damaged(column::META)("it does not describe a change log"));
        }
        Ok(state)
    }

    pub fn put(&self, rows: &mut Rows) {
        rows.put_json(column::META, meta::LOG, self);
    }

    pub fn is_plausible(&self) -> bool {
        [self.trimmed, self.folded, self.head, MAX_COUNT].is_sorted() && self.bytes <= MAX_COUNT
    }

    /// Whether the log still holds every change after number `change`.
    pub fn reaches_back_to(&self, change: u64) -> bool {
        (self.trimmed..=self.head).contains(&change)
    }
}
