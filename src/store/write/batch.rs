//! Conditional batches, as a caller builds them.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    record::{Cause, Hash, Key, Record, Refusal},
    store::read::Active,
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
    /// The store had every record already, whatever the conditions say: this batch was sent
    /// before, or another writer has signed the very same records.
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
    /// The lowest seq that is sure to win it, even if it holds a delete.
    pub next_seq: u64,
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

    /// The records, and the condition of each.
    pub(super) fn into_parts(self) -> (Vec<Record>, Vec<Expected>) {
        self.writes.into_iter().map(|write| (write.record, write.expect)).unzip()
    }
}

impl From<Option<&Record>> for Expected {
    /// Expects what a read has returned.
    fn from(read: Option<&Record>) -> Self {
        read.map_or(Self::Absent, |record| Self::Hash(record.hash()))
    }
}

impl KeyState {
    pub(in crate::store) fn read(active: Active<'_>, key: &Key) -> Result<Self> {
        let record = active.get(key.as_ref())?;
        Ok(Self { key: key.to_string(), record, next_seq: active.next_seq(key)? })
    }
}

/// Adds the key of `record` to a refusal, for a caller who sent many records at once.
pub fn naming_key(record: &Record, error: Error) -> Error {
    match error {
        Error::Refused(refusal) => refusal.about(record.key_bytes()).into(),
        other => other,
    }
}
