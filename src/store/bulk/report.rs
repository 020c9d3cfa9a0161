//! Counting what became of an import's records, for a store and for a client of a node alike.

use std::io;

use serde::{Deserialize, Serialize};

use crate::{
    Error,
    db::Sorter,
    record::{Hash, Record},
    store::{rules::source::Outcome, schema::pending},
};

/// What became of an import's records. The last four add up to the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// Lines or array elements that were not blank.
    pub read: u64,
    /// Those that changed the store, though a later one may have replaced them.
    pub stored: u64,
    /// Those that the store had, or that lost their key.
    pub unchanged: u64,
    /// Parts of blobs that were still incomplete at the end.
    pub pending: u64,
    /// Those that were refused, or could not be taken just then.
    pub rejected: u64,
}

/// A record that an import did not take.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rejected<E = Error> {
    /// The line on which it starts, counted from 1.
    pub line: u64,
    /// Its place among the records of the input, counted from 1.
    pub position: u64,
    /// Why.
    pub error: E,
}

/// Where a record stands in the input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InputPlace {
    pub line: u64,
    pub position: u64,
}

/// Enough of a part of a blob to ask later what became of it.
#[derive(Serialize, Deserialize)]
pub(crate) struct PartId {
    pub key: String,
    pub seq: u64,
    pub hash: Hash,
    #[serde(with = "hex")]
    pub pending_row: Vec<u8>,
}

/// The counts of an import that is under way.
pub(crate) struct ImportReport<F> {
    counts: Imported,
    on_rejected: F,
    /// The parts that were pending at their turn. Only the end shows what became of them, and
    /// there may be more than fit in memory.
    pending_parts: Sorter,
}

impl PartId {
    pub fn of(part: &Record) -> Self {
        let pending_row = pending::key_of(part).unwrap_or_default();
        Self { key: part.key().into_owned(), seq: part.seq(), hash: part.hash(), pending_row }
    }
}

impl<F> ImportReport<F> {
    pub fn new(on_rejected: F, sorter: Sorter) -> Self {
        Self { counts: Imported::default(), on_rejected, pending_parts: sorter }
    }

    /// Counts one more line or array element as read.
    pub fn next_place(&mut self, line: u64) -> InputPlace {
        self.counts.read += 1;
        InputPlace { line, position: self.counts.read }
    }

    /// Counts a verdict that is final.
    pub fn count<E>(&mut self, place: InputPlace, verdict: Result<Outcome, E>)
    where
        F: FnMut(Rejected<E>),
    {
        match verdict {
            Ok(outcome) => self.counts.add(outcome),
            Err(error) => {
                self.counts.rejected += 1;
                (self.on_rejected)(Rejected { line: place.line, position: place.position, error });
            }
        }
    }

    /// Counts the verdict on `record`, or keeps the record for the end if it is pending.
    pub fn count_record<E>(
        &mut self,
        place: InputPlace,
        record: &Record,
        verdict: Result<Outcome, E>,
    ) -> io::Result<()>
    where
        F: FnMut(Rejected<E>),
    {
        if matches!(verdict, Ok(Outcome::Pending)) {
            let part = serde_json::to_vec(&PartId::of(record))?;
            return self.pending_parts.push(record.key_bytes(), &part);
        }
        self.count(place, verdict);
        Ok(())
    }

    /// Asks `outcome_of` about each part that was pending, and returns the final counts.
    pub fn finish<E: From<io::Error>>(
        mut self,
        outcome_of: impl Fn(&PartId) -> Result<Outcome, E>,
    ) -> Result<Imported, E> {
        for row in self.pending_parts.into_sorted() {
            let (_, part) = row?;
            let part = serde_json::from_slice(&part).map_err(io::Error::from)?;
            self.counts.add(outcome_of(&part)?);
        }
        Ok(self.counts)
    }
}

impl Imported {
    fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Stored => self.stored += 1,
            Outcome::Unchanged => self.unchanged += 1,
            Outcome::Pending => self.pending += 1,
        }
    }
}
