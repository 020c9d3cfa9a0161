//! An index of what falls due and when, so that a sweep costs only what it finds.

use sealkv_backend::KeyRange;

use super::{
    counters::Sign,
    rows::{Rows, column},
    slot::Slot,
};
use crate::record::Moment;

/// The kind, and the time or height, before the key of the row that is due.
const HEAD_BYTES: usize = 1 + size_of::<u64>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Deadline {
    ExpiryTime = b't',
    ExpiryHeight = b'h',
    DeleteWindow = b'd',
    Pending = b'w',
    /// A free record that has lapsed is due at once, but waits for a prune.
    Prune = b'x',
}

impl Deadline {
    pub const EXPIRIES: [Self; 2] = [Self::ExpiryTime, Self::ExpiryHeight];

    /// The deadlines of the record in `slot`.
    pub fn of_slot(slot: &Slot) -> impl Iterator<Item = (Self, u64)> {
        let deadlines = match slot {
            Slot::Active(record) => [
                record.fields().expiry_time().map(|time| (Self::ExpiryTime, time.0)),
                record.expiry_height().map(|height| (Self::ExpiryHeight, height.0)),
            ],
            Slot::Lapsed(record) if !record.is_paid() => [Some((Self::Prune, 0)), None],
            Slot::Deleted(tombstone) => [Some((Self::DeleteWindow, tombstone.until.0)), None],
            Slot::Lapsed(_) | Slot::Empty => [None, None],
        };
        deadlines.into_iter().flatten()
    }

    /// The index rows of this kind that are due.
    pub fn due(self, now: Moment) -> KeyRange {
        let reached = if self == Self::ExpiryHeight { now.height.0 } else { now.time.0 };
        KeyRange::prefix(&[self as u8]).before(&self.key(reached.saturating_add(1), &[]))
    }

    /// The key of the row that an index row is about.
    pub fn subject(index_key: &[u8]) -> &[u8] {
        index_key.get(HEAD_BYTES..).unwrap_or_default()
    }

    pub fn key(self, at: u64, subject: &[u8]) -> Vec<u8> {
        [&[self as u8][..], &at.to_be_bytes(), subject].concat()
    }
}

impl Rows {
    pub fn schedule(&mut self, sign: Sign, (kind, at): (Deadline, u64), subject: &[u8]) {
        match sign {
            Sign::Plus => self.overlay.put(column::DEADLINES, kind.key(at, subject), []),
            Sign::Minus => self.overlay.delete(column::DEADLINES, kind.key(at, subject)),
        }
    }
}
