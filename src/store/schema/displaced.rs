//! The column `displaced`: records that have left the active view, but may be restored.
//!
//! A row's key is the record's key, a zero and the record's hash. A blob has one row for all of
//! its parts.

use sealkv_backend::KeyRange;
use serde::{Deserialize, Serialize};

use super::column;
use crate::{
    Result,
    db::{Decoded, Rows},
    record::{
        DecodeError, Hash, Key, Record, Timestamp,
        codec::{Put, Reader},
    },
};

/// A record that is out of the active view, but kept so that it can be restored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Displaced {
    /// Why it left.
    pub reason: DisplacedReason,
    /// When it left.
    pub displaced_at: Timestamp,
    /// Whether it was written through this node. Other records are kept only for a while.
    pub is_own: bool,
    /// The record or delete command; for a blob, its manifest.
    pub record: Record,
    /// A blob's chunks, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chunks: Vec<Record>,
}

/// Why a record was displaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::FromRepr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
#[non_exhaustive]
pub enum DisplacedReason {
    /// It lost its key to a write whose author had not seen it.
    Conflict = 1,
    /// The source lacked it, after so long without a sync that it may have been deleted there.
    Missing = 2,
    /// The source had lost it, and did not take it back.
    Refused = 3,
    /// Its signer no longer owns the name that it is under.
    Transferred = 4,
}

impl Displaced {
    /// The record and then its chunks.
    pub fn parts(&self) -> impl Iterator<Item = &Record> {
        [&self.record].into_iter().chain(&self.chunks)
    }

    /// This one, or `other` if that was displaced later. Of several records from one key, a restore
    /// takes the latest.
    #[must_use]
    pub fn or_if_later(self, other: Option<Self>) -> Self {
        let order = |it: &Self| (it.displaced_at, it.record.rank());
        other.filter(|other| order(other) > order(&self)).unwrap_or(self)
    }

    pub(crate) fn get(rows: &Rows, row_key: &[u8]) -> Result<Option<Self>> {
        rows.get(column::DISPLACED, row_key, Self::read)
    }

    pub(crate) fn put(&self, rows: &mut Rows) {
        let mut row = vec![self.reason as u8, u8::from(self.is_own)];
        row.put_u64(self.displaced_at.0);
        for part in self.parts() {
            row.put(part.as_bytes());
        }
        rows.writes.put(column::DISPLACED, self.row_key(), row);
    }

    pub(crate) fn read(row: &mut Reader<'_>) -> Decoded<Self> {
        let reason = DisplacedReason::from_repr(row.u8()?);
        let reason = reason.ok_or(DecodeError::Invalid("unknown reason"))?;
        let is_own = row.u8()? != 0;
        let displaced_at = Timestamp(row.u64()?);
        let record = Record::read(row)?;
        let mut chunks = Vec::new();
        while !row.is_empty() {
            chunks.push(Record::read(row)?);
        }
        Ok(Self { reason, displaced_at, is_own, record, chunks })
    }

    pub(crate) fn row_key(&self) -> Vec<u8> {
        row_key(self.record.key_bytes(), self.record.hash())
    }
}

pub fn row_key(key: &[u8], hash: Hash) -> Vec<u8> {
    [key, &[0], hash.as_bytes()].concat()
}

/// The rows of the records that were displaced from `key`.
pub fn rows_of(key: &[u8]) -> KeyRange {
    KeyRange::prefix(&[key, &[0]].concat())
}

/// The rows of the records that were displaced from `key`, or with no key, all rows.
pub fn rows_under(key: Option<&Key>) -> KeyRange {
    key.map_or_else(KeyRange::all, |key| rows_of(key.as_ref()))
}
