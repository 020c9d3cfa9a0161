//! An admitted record, as the writer sees it.

use crate::{
    record::{Event, Record},
    store::{
        rules::source::Source,
        schema::{changes::Notice, slot::Slot},
    },
};

/// What peers are told if a record changes the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Announce {
    Nothing,
    /// The event that fits what the record replaced.
    Write,
    /// The event with which a peer announced it to us.
    As(Event),
}

/// An admitted record, and how it came.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub record: &'a Record,
    /// How many records its payer may have, if it is paid for.
    pub capacity: Option<u64>,
    pub source: Source,
    pub announce: Announce,
}

impl Candidate<'_> {
    /// What peers are told when `record` replaces `old`. `record` is the candidate's own, or
    /// another part of its blob.
    pub fn notice(&self, record: &Record, old: &Slot) -> Notice {
        let event = match self.announce {
            Announce::Nothing => None,
            Announce::As(event) if record.hash() == self.record.hash() => Some(event),
            Announce::As(_) | Announce::Write => Some(Event::of_write(record, old.retained())),
        };
        let origin = if let Source::Peer { connection, .. } = self.source { connection } else { 0 };
        Notice { event, origin }
    }
}
