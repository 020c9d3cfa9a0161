//! The change log: a numbered history of the active view, from which peers are notified and
//! the hash index is fed.

use std::{mem, ops::ControlFlow};

use sealkv_backend::KeyRange;
use serde::{Deserialize, Serialize};

use super::{
    View,
    rows::{Decoded, MAX_COUNT, Rows, column, damaged},
    slot::Slot,
};
use crate::{
    Result,
    record::{
        DecodeError, Event, Hash, MAX_KEY_BYTES, Moment,
        codec::{Put, Reader},
    },
};

/// Entries share a row until it has this size, which with one more entry fills 16 KiB.
const BLOCK_BYTES: usize = 15_900;
pub(super) const STATE_KEY: &str = "log";

/// The part of a record hash that the hash index keeps.
pub(super) type ShortHash = [u8; 8];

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
}

/// Whether and how peers are told of a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Notice {
    /// `None` tells nobody.
    pub event: Option<Event>,
    /// The connection that brought the record, and needs no telling; 0 for none.
    pub origin: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    /// `None` when a delete command's window ended, which no reader can see.
    pub kind: Option<ChangeKind>,
    pub notice: Notice,
    pub key: &'a [u8],
    /// Of the new record or command, or else of the record that left.
    pub hash: Hash,
    pub(super) replaced: Option<ShortHash>,
    /// The key held a delete command.
    pub(super) lifts_floor: bool,
}

/// The log holds the changes numbered `trimmed + 1 ..= head`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LogState {
    pub head: u64,
    /// The hash index covers the changes up to this one.
    pub folded: u64,
    pub trimmed: u64,
    pub bytes: u64,
}

/// The log's growing end.
pub(super) struct Log {
    pub state: LogState,
    saved: LogState,
    /// The number of its first entry, then the entries.
    block: Vec<u8>,
}

impl LogState {
    pub fn is_plausible(&self) -> bool {
        [self.trimmed, self.folded, self.head, MAX_COUNT].is_sorted() && self.bytes <= MAX_COUNT
    }
}

impl Log {
    pub fn open(rows: &Rows) -> Result<Self> {
        let state = rows.log_state()?;
        Ok(Self { state, saved: state, block: Vec::new() })
    }

    pub fn append(&mut self, rows: &mut Rows, entry: Entry<'_>) {
        self.state.head += 1;
        if self.block.is_empty() {
            self.block.put_u64(self.state.head);
        }
        entry.write(&mut self.block);
        if self.block.len() >= BLOCK_BYTES {
            self.close_block(rows);
        }
    }

    /// Brings `rows` up to date with the log.
    pub fn save(&mut self, rows: &mut Rows) {
        self.close_block(rows);
        if mem::replace(&mut self.saved, self.state) != self.state {
            rows.put_json(column::META, STATE_KEY, &self.state);
        }
    }

    /// Drops the oldest blocks that the hash index no longer needs, down to `limit` bytes.
    pub fn trim(&mut self, rows: &mut Rows, limit: u64) -> Result<()> {
        // Trimming in runs spares most commits the scan.
        if self.state.bytes <= limit + limit / 16 {
            return Ok(());
        }
        let folded = KeyRange::all().through(&self.state.folded.to_be_bytes());
        let range = folded.after(&self.state.trimmed.to_be_bytes());
        let mut dropped = Vec::new();
        for block in rows.scan(column::CHANGES, vec![range], |key, block| {
            Ok(Some((Reader(key).array()?, block.0.len() as u64)))
        }) {
            let (last, bytes) = block?;
            if self.state.bytes <= limit {
                break;
            }
            self.state.bytes = self.state.bytes.saturating_sub(bytes);
            self.state.trimmed = u64::from_be_bytes(last);
            dropped.push(last);
        }
        dropped.into_iter().for_each(|last| rows.overlay.delete(column::CHANGES, last));
        Ok(())
    }

    fn close_block(&mut self, rows: &mut Rows) {
        if !self.block.is_empty() {
            self.state.bytes += self.block.len() as u64;
            let last = self.state.head.to_be_bytes();
            rows.overlay.put(column::CHANGES, last, mem::take(&mut self.block));
        }
    }
}

impl<'a> Entry<'a> {
    /// The entry for a key that goes from `old` to `new`, unless the change is only to a lapsed record.
    pub(super) fn of(old: &'a Slot, new: &'a Slot, notice: Notice, now: Moment) -> Option<Self> {
        let (kind, record) = match (old, new) {
            (_, Slot::Active(record)) => (Some(ChangeKind::Put), record),
            (_, Slot::Deleted(tombstone)) => (Some(ChangeKind::Delete), &tombstone.command),
            (Slot::Active(record), _) if record.is_expired(now) => {
                (Some(ChangeKind::Expire), record)
            }
            (Slot::Active(record), _) => (Some(ChangeKind::Remove), record),
            (Slot::Deleted(tombstone), _) => (None, &tombstone.command),
            _ => return None,
        };
        let replaced = old.active().map(|record| shorten(record.hash()));
        let lifts_floor = matches!(old, Slot::Deleted(_));
        Some(Self {
            kind,
            notice,
            key: record.key_bytes(),
            hash: record.hash(),
            replaced,
            lifts_floor,
        })
    }

    fn write(&self, block: &mut Vec<u8>) {
        block.put([
            self.kind.map_or(0, |kind| kind as u8),
            self.notice.event.map_or(0, |event| event as u8),
        ]);
        block.put_varint(self.notice.origin).put_varbytes(self.key).put(self.hash);
        block
            .put_varbytes(self.replaced.as_ref().map_or(&[][..], |hash| hash))
            .put([u8::from(self.lifts_floor)]);
    }

    pub(super) fn read(block: &mut Reader<'a>) -> Decoded<Self> {
        Ok(Self {
            kind: match block.u8()? {
                0 => None,
                kind => {
                    Some(ChangeKind::from_repr(kind).ok_or(DecodeError::Invalid("unknown kind"))?)
                }
            },
            notice: Notice { event: Event::from_repr(block.u8()?), origin: block.varint()? },
            key: block.varbytes(MAX_KEY_BYTES)?,
            hash: block.hash()?,
            replaced: block.varbytes(size_of::<ShortHash>())?.try_into().ok(),
            lifts_floor: block.u8()? != 0,
        })
    }
}

impl Rows {
    pub fn log_state(&self) -> Result<LogState> {
        let state = self.get_json(column::META, STATE_KEY)?.unwrap_or_default();
        let state = Some(state).filter(LogState::is_plausible);
        state.ok_or_else(|| damaged(column::META)("it does not describe a change log"))
    }

    /// Visits the changes after number `after` in order, with their numbers, until told to stop.
    /// Callers go on until they reach the head, so a log that does not lead there is an error.
    pub fn each_change(
        &self,
        after: u64,
        mut visit: impl FnMut(u64, Entry<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        const BROKEN: DecodeError = DecodeError::Invalid("changes are missing or out of order");
        let (head, mut last) = (self.log_state()?.head, after);
        let range = KeyRange::all().after(&after.to_be_bytes());
        let mut stops = self.scan(column::CHANGES, vec![range], |_, block| {
            let mut number = block.u64()?;
            while !block.is_empty() {
                let entry = Entry::read(block)?;
                if number > after {
                    if number - 1 != last || number > head {
                        return Err(BROKEN);
                    } else if visit(number, entry).is_break() {
                        return Ok(Some(()));
                    }
                    last = number;
                }
                number += 1;
            }
            Ok(None)
        });
        let stopped = stops.next();
        drop(stops);
        stopped.unwrap_or_else(|| {
            if last < head { Err(damaged(column::CHANGES)(BROKEN)) } else { Ok(()) }
        })
    }
}

impl View {
    /// The number of the last change.
    pub(crate) fn head(&self) -> Result<u64> {
        Ok(self.rows.log_state()?.head)
    }

    /// Visits the changes after number `after`. Returns false, having visited none, if the log
    /// no longer reaches back that far.
    pub(crate) fn each_change(
        &self,
        after: u64,
        visit: impl FnMut(u64, Entry<'_>) -> ControlFlow<()>,
    ) -> Result<bool> {
        let LogState { trimmed, head, .. } = self.rows.log_state()?;
        let is_held = (trimmed..=head).contains(&after);
        if is_held {
            self.rows.each_change(after, visit)?;
        }
        Ok(is_held)
    }
}

pub(super) fn shorten(hash: Hash) -> ShortHash {
    *hash.as_bytes().first_chunk().expect("a hash is longer than its short form")
}
