//! The column `deadlines`: what falls due and when, so that a sweep reads only what is due.
//!
//! A row's key is the kind, the time or height, and the key of the row that falls due. It has no
//! value.

use sealkv_backend::KeyRange;

use crate::record::Moment;

/// The length of the kind and the time or height.
pub const HEAD_BYTES: usize = 1 + size_of::<u64>();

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
    /// The expiry time of a hidden record. It lapses when confirmed time gets there, and is active
    /// again if the clock goes back before it.
    Hidden = b'u',
    DisplacedExpiryTime = b'e',
    DisplacedExpiryHeight = b'g',
    /// The end of the time for which a displaced record is kept if it is not an own write.
    DisplacedAge = b'o',
    /// These rows list each account's retired entries by age, and never fall due. Their layout is
    /// in the module `retired`.
    RetiredAge = b'r',
}

impl Deadline {
    pub const EXPIRIES: [Self; 2] = [Self::ExpiryTime, Self::ExpiryHeight];
    /// The kinds whose rows fall due.
    pub const TIMED: [Self; 9] = [
        Self::ExpiryTime,
        Self::ExpiryHeight,
        Self::DeleteWindow,
        Self::PendingPart,
        Self::Prune,
        Self::Hidden,
        Self::DisplacedExpiryTime,
        Self::DisplacedExpiryHeight,
        Self::DisplacedAge,
    ];

    pub fn row_key(self, at: u64, subject: &[u8]) -> Vec<u8> {
        [&[self as u8][..], &at.to_be_bytes(), subject].concat()
    }

    /// The rows of this kind that are due.
    pub fn due(self, now: Moment) -> KeyRange {
        self.all().before(&self.first_not_due(now))
    }

    pub fn not_due(self, now: Moment) -> KeyRange {
        self.all().from(&self.first_not_due(now))
    }

    pub fn all(self) -> KeyRange {
        KeyRange::prefix(&[self as u8])
    }

    fn first_not_due(self, now: Moment) -> Vec<u8> {
        let is_height = matches!(self, Self::ExpiryHeight | Self::DisplacedExpiryHeight);
        let reached = if is_height { now.height.0 } else { now.time.0 };
        self.row_key(reached.saturating_add(1), &[])
    }
}

/// The key of the row that a deadline is about.
pub fn subject(row_key: &[u8]) -> &[u8] {
    row_key.get(HEAD_BYTES..).unwrap_or_default()
}

/// The kind and the time or height of a row that falls due.
pub fn kind_and_time(row_key: &[u8]) -> Option<(Deadline, u64)> {
    let (&tag, rest) = row_key.split_first()?;
    let kind = Deadline::TIMED.into_iter().find(|&kind| kind as u8 == tag)?;
    Some((kind, u64::from_be_bytes(*rest.first_chunk()?)))
}
