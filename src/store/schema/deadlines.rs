//! The column `deadlines`: what falls due and when, so that a sweep reads only what is due.
//!
//! A row's key is the kind, the time or height, and the key of the row that falls due. It has no
//! value.

use sealkv_backend::KeyRange;

use super::column;
use crate::{Result, db::Rows, record::Moment};

/// The length of the kind and the time or height.
const HEAD_BYTES: usize = 1 + size_of::<u64>();

/// The kinds of deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Deadline {
    ExpiryTime = b't',
    ExpiryHeight = b'h',
    DeleteWindow = b'd',
    PendingPart = b'w',
    /// A free record that has lapsed. It is due at once, but only a prune acts on it.
    Prune = b'x',
}

impl Deadline {
    pub const EXPIRIES: [Self; 2] = [Self::ExpiryTime, Self::ExpiryHeight];

    pub fn row_key(self, at: u64, subject: &[u8]) -> Vec<u8> {
        [&[self as u8][..], &at.to_be_bytes(), subject].concat()
    }

    /// The rows of this kind that are due.
    pub fn due(self, now: Moment) -> KeyRange {
        let reached = if self == Self::ExpiryHeight { now.height.0 } else { now.time.0 };
        KeyRange::prefix(&[self as u8]).before(&self.row_key(reached.saturating_add(1), &[]))
    }
}

/// The key of the row that a deadline is about.
pub fn subject(row_key: &[u8]) -> &[u8] {
    row_key.get(HEAD_BYTES..).unwrap_or_default()
}

/// Whether a deadline of one of these kinds is due.
pub fn is_any_due(rows: &Rows, kinds: &[Deadline], now: Moment) -> Result<bool> {
    let due = kinds.iter().map(|kind| kind.due(now)).collect();
    let first = rows.scan(column::DEADLINES, due, |_, _| Ok(Some(()))).next();
    Ok(first.transpose()?.is_some())
}
