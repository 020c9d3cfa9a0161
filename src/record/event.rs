//! The type numbers with which a notify announces a record.

use super::{Record, Shape};

/// What a notify says about the record that it carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
#[non_exhaustive]
pub enum Event {
    /// A record under a key that had none.
    Put = 1,
    /// A record that replaced another.
    Update = 2,
    /// A delete command.
    Tombstone = 3,
    /// A message in a mailbox.
    MailboxMessage = 5,
    /// A record under `/sys/checkpoint`.
    CheckpointReady = 7,
    /// A record under `/sys/snapshot`.
    SnapshotReady = 8,
    /// A record that only extends the life of the one before.
    Renewal = 9,
}

impl Event {
    /// The event with this type number, unless the number is unknown or does not fit `record`.
    pub fn carrying(number: u8, record: &Record) -> Option<Self> {
        Self::from_repr(number).filter(|&event| match event {
            Self::Put | Self::Update | Self::Renewal => !record.is_delete(),
            special => Self::special(record) == Some(special),
        })
    }

    /// The event for a local write of `record` over `stored`.
    pub(crate) fn of_write(record: &Record, stored: Option<&Record>) -> Self {
        match stored {
            Some(stored) if record.renews(stored) => Self::Renewal,
            Some(_) => Self::of_copy(record),
            None => Self::special(record).unwrap_or(Self::Put),
        }
    }

    /// The event for a record whose history is not known.
    pub(crate) fn of_copy(record: &Record) -> Self {
        Self::special(record).unwrap_or(Self::Update)
    }

    /// The event of a record that has a type of its own, whatever was stored before it.
    fn special(record: &Record) -> Option<Self> {
        let under = |prefix: &str| record.key_bytes().starts_with(prefix.as_bytes());
        if record.is_delete() {
            Some(Self::Tombstone)
        } else if under("/sys/checkpoint/") {
            Some(Self::CheckpointReady)
        } else if under("/sys/snapshot/") {
            Some(Self::SnapshotReady)
        } else {
            let is_message = under("/mail/") && matches!(record.shape(), Ok(Shape::Message { .. }));
            is_message.then_some(Self::MailboxMessage)
        }
    }
}
