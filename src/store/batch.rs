//! Conditional batches: several records, stored on this node all or none.

use std::{collections::HashSet, mem};

use serde::{Deserialize, Serialize};

use super::{
    Announce, Intake, Outcome, Source, Store, View,
    admit::Admitted,
    intake::{Stage, lacks_room},
    writer::{Candidate, Writer},
};
use crate::{
    Error, Result, Unavailable,
    record::{BlobPart, Cause, Hash, Key, Record, Refusal, Shape},
};

/// Signed records and delete commands, each with what its key must hold beforehand.
///
/// The conditions and the atomicity hold on this node. Peers get the records one by one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Batch {
    writes: Vec<Write>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Write {
    record: Record,
    expect: Expected,
}

/// What a key must hold for a [`Batch`] to be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", expecting = r#"expected "absent", "any" or 64 hex digits"#)]
#[non_exhaustive]
pub enum Expected {
    /// No active record: there never was one, or it has been deleted or has expired.
    Absent,
    /// Anything, as suits the chunks of a blob whose manifest has the condition.
    Any,
    /// The active record with this hash.
    #[serde(untagged)]
    Hash(Hash),
}

/// What became of a batch that broke no rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a conflict means that nothing was stored"]
pub enum BatchOutcome {
    /// All of its records are in the store, and at least one is new.
    Stored,
    /// Its conditions held, and the store had every record already.
    Unchanged,
    /// None was stored. These keys did not hold what was expected, or else hold something that
    /// outranks the batch's record.
    Conflict(Vec<KeyState>),
}

/// What a key holds, as a writer needs to know it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyState {
    /// The key.
    pub key: String,
    /// Its active record.
    pub record: Option<Record>,
    /// The lowest seq that is sure to win it, a delete's floor included.
    pub next_seq: u64,
}

/// What makes an [`Intake`] a batch.
#[derive(Debug)]
pub(super) enum Terms {
    /// One for each record, in order.
    Open(Vec<Expected>),
    Settled(Result<BatchOutcome>),
}

impl Batch {
    /// The most records in a batch.
    pub const MAX_RECORDS: usize = 512;
    /// The most bytes that a batch's records may have in all: room for a whole blob of 1 MiB.
    pub const MAX_BYTES: usize = 1280 << 10;

    /// A batch with no record yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a record or a delete command. A blob needs its manifest and all its chunks.
    pub fn with(mut self, record: Record, expect: Expected) -> Self {
        self.writes.push(Write { record, expect });
        self
    }

    /// The records, in the order in which they were added.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.writes.iter().map(|write| &write.record)
    }

    /// Checks the limits, and that no key comes twice.
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        Cause::InvalidRecord.unless(!self.writes.is_empty(), "the batch has no record")?;
        let bytes: usize = self.records().map(|record| record.as_bytes().len()).sum();
        if self.writes.len() > Self::MAX_RECORDS || bytes > Self::MAX_BYTES {
            let (records, bytes) = (Self::MAX_RECORDS, Self::MAX_BYTES);
            let detail = format!("a batch holds {records} records and {bytes} bytes at most");
            return Err(Cause::TooLarge.because(detail));
        }
        let mut keys = HashSet::new();
        match self.records().find(|record| !keys.insert(record.key_bytes())) {
            Some(again) => {
                Err(Cause::InvalidKey.because("it comes twice").about(again.key_bytes()))
            }
            None => Ok(()),
        }
    }

    /// Puts it on the road that all records take. Its end is [`Intake::into_batch_outcome`].
    pub(crate) fn into_intake(self) -> Result<Intake> {
        self.check()?;
        let (records, expected): (Vec<_>, _) =
            self.writes.into_iter().map(|write| (write.record, write.expect)).unzip();
        let mut intake = Intake::of(Source::Local, Announce::Write, records);
        intake.terms = Some(Terms::Open(expected));
        Ok(intake)
    }
}

impl From<Option<&Record>> for Expected {
    /// Expects what a read has returned.
    fn from(read: Option<&Record>) -> Self {
        read.map_or(Self::Absent, |record| Self::Hash(record.hash()))
    }
}

impl Store {
    /// Stores all of `batch` in one durable commit, or none of it.
    ///
    /// A record that breaks a rule fails the call, with a refusal that names its key.
    ///
    /// ```
    /// use sealkv::{Draft, Key, Signer, Store, store::{Batch, BatchOutcome}};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let (store, me) = (Store::open(dir.path())?, Signer::generate()?);
    /// let mut batch = Batch::new();
    /// for (path, value) in [("from", "7"), ("to", "3")] {
    ///     let key = Key::personal(me.account_id(), path)?;
    ///     let state = store.view()?.key_state(&key)?;
    ///     let record = Draft::new(&key, value).sign(&me, state.next_seq, store.now().time)?;
    ///     batch = batch.with(record, state.record.as_ref().into());
    /// }
    /// assert_eq!(store.put_batch(batch)?, BatchOutcome::Stored);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn put_batch(&self, batch: Batch) -> Result<BatchOutcome> {
        let mut intake = batch.into_intake()?;
        intake.check(self)?;
        while !intake.is_done() {
            intake.look_up(self)?;
            intake = self.0.combiner.commit(self, intake)?;
        }
        intake.into_batch_outcome()
    }
}

impl View {
    /// What `key` holds, and the seq with which to replace it.
    pub fn key_state(&self, key: &Key) -> Result<KeyState> {
        Ok(KeyState { key: key.to_string(), record: self.get(key)?, next_seq: self.next_seq(key)? })
    }
}

impl Intake {
    /// What became of a batch that is done.
    pub(crate) fn into_batch_outcome(mut self) -> Result<BatchOutcome> {
        self.settle_refused();
        match self.terms {
            Some(Terms::Settled(verdict)) => verdict,
            _ => unreachable!("an outcome is read only of a batch that is done"),
        }
    }

    /// Ends a batch one of whose records has failed. Returns whether it is ready to be written.
    pub(super) fn settle_refused(&mut self) -> bool {
        let failures = self.stages().filter_map(|stage| match stage {
            Stage::Done(record, Err(error)) => Some(blame(record, error.clone())),
            _ => None,
        });
        // Waiting for a service is no use if another record is wrong for good.
        if let Some(error) = failures.min_by_key(Error::is_retryable) {
            self.settle(Err(error));
        }
        !self.is_done() && !self.needs_look_up()
    }

    /// Writes a batch whose records are all admitted, or sends it back to be admitted again.
    pub(super) fn write_batch(&mut self, writer: &mut Writer<'_>) -> Result<()> {
        let Some(Terms::Open(expected)) = &self.terms else { return Ok(()) };
        let records = Vec::from_iter(self.stages().filter_map(|stage| match stage {
            Stage::Admitted(admitted) => Some(admitted),
            _ => None,
        }));
        match writer.write_batch(&records, expected) {
            Err(Error::Unavailable(Unavailable::Contended)) if self.may_retry() => {
                self.advance(|stage| match stage {
                    Stage::Admitted(admitted) => Ok(Stage::Verified(admitted.record)),
                    other => Ok(other),
                })?;
            }
            Err(error) if !error.is_verdict() => return Err(error),
            verdict => self.settle(verdict),
        }
        writer.step()
    }

    fn settle(&mut self, verdict: Result<BatchOutcome>) {
        self.terms = Some(Terms::Settled(verdict));
        self.clear();
    }
}

impl Writer<'_> {
    fn write_batch(&mut self, batch: &[&Admitted], expected: &[Expected]) -> Result<BatchOutcome> {
        let mut unmet = Vec::new();
        for (Admitted { record, .. }, &expected) in batch.iter().copied().zip(expected) {
            let found = Expected::from(self.shown(record.key_bytes())?.as_ref());
            if expected != Expected::Any && expected != found {
                unmet.push(&**record);
            }
        }
        if !unmet.is_empty() {
            return self.conflict(&unmet);
        }

        // What the resolver has said is kept whatever becomes of the batch, as for one record.
        for Admitted { record, grant } in batch {
            self.recheck_owner(record, grant.resolution.as_deref())
                .map_err(|error| blame(record, error))?;
        }
        // The answer for one record may have ruled out the signer of an earlier one.
        for Admitted { record, .. } in batch {
            if self.has_lost_key(record)? {
                return Err(Unavailable::Contended.into());
            }
        }

        let head = self.log.state.head;
        let losers = self.all_or_none(|writer| writer.apply_all(batch), Vec::is_empty)?;
        match losers[..] {
            [] if self.log.state.head == head => Ok(BatchOutcome::Unchanged),
            [] => Ok(BatchOutcome::Stored),
            _ => self.conflict(&losers),
        }
    }

    /// Returns the records that lost their keys.
    fn apply_all<'a>(&mut self, batch: &[&'a Admitted]) -> Result<Vec<&'a Record>> {
        let (mut queue, mut losers) = (batch.to_vec(), Vec::new());
        // Deletes make room, and chunks need their manifest.
        queue.sort_by_key(|admitted| (!admitted.record.is_delete(), is_chunk(&admitted.record)));
        for is_last_chance in [false, true] {
            for admitted in mem::take(&mut queue) {
                let (record, capacity) = (&*admitted.record, admitted.grant.capacity);
                let (source, announce) = (Source::Local, Announce::Write);
                match self.apply(Candidate { record, capacity, source, announce }) {
                    Ok(Outcome::Unchanged) if !self.holds(record)? => losers.push(record),
                    Ok(_) => {}
                    // Such as a chunk that fails only because its manifest has lost.
                    Err(error) if error.is_verdict() && !losers.is_empty() => {}
                    Err(error) if lacks_room(&error) && !is_last_chance => queue.push(admitted),
                    Err(error) => return Err(blame(record, error)),
                }
            }
        }
        for Admitted { record, .. } in batch.iter().filter(|_| losers.is_empty()) {
            Cause::InvalidChunk
                .unless(self.holds(record)?, "a batch needs a blob's manifest and all its chunks")
                .map_err(|refusal| blame(record, refusal.into()))?;
        }
        Ok(losers)
    }

    fn holds(&self, record: &Record) -> Result<bool> {
        Ok(self.rows.slot(record.key_bytes())?.holds(record))
    }

    /// The record that a reader would get.
    fn shown(&self, key: &[u8]) -> Result<Option<Record>> {
        let active = self.rows.slot(key)?.active().cloned();
        Ok(active.filter(|record| self.store.shows(&record.fields(), self.now)))
    }

    fn conflict(&self, records: &[&Record]) -> Result<BatchOutcome> {
        let state = |record: &&Record| {
            let key = Key::new(record.key())?;
            let (record, next_seq) = (self.shown(key.as_ref())?, self.rows.next_seq(&key)?);
            Ok(KeyState { key: key.to_string(), record, next_seq })
        };
        records.iter().map(state).collect::<Result<_>>().map(BatchOutcome::Conflict)
    }
}

fn is_chunk(record: &Record) -> bool {
    matches!(record.shape(), Ok(Shape::Blob { part: BlobPart::Chunk(_), .. }))
}

/// Has a refusal say which of the batch's keys it concerns.
fn blame(record: &Record, error: Error) -> Error {
    match error {
        Error::Refused(refusal) => refusal.about(record.key_bytes()).into(),
        other => other,
    }
}
