//! Keys and rows on the backend.

use std::ops::ControlFlow;

use sealkv_backend::{Batch, Direction, KeyRange, Snapshot};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    private::{AccountId, Code, Event, EventId, Place, Problem, Result, Time, json},
    record::Hash,
};

/// The column that holds the hashes of grants, and of the proofs that were used recently.
pub const CREDENTIALS: &str = "private.credentials";

/// A key that is built from several parts. Keys sort by their parts, and those of one account lie
/// together.
#[derive(Clone, Debug)]
pub struct RowKey(pub Vec<u8>);

impl RowKey {
    const OWNER_BYTES: usize = 20;

    /// The prefix of every key of the account. It is a hash because short keys keep a B-tree small.
    pub fn of(AccountId { principal_id, station_id }: &AccountId) -> Self {
        let hash = Hash::of([principal_id.as_str(), " ", station_id.as_str()].concat());
        Self(hash.as_bytes()[..Self::OWNER_BYTES].to_vec())
    }

    /// The prefix that names this key's account.
    pub fn owner(&self) -> Self {
        Self(self.0.iter().take(Self::OWNER_BYTES).copied().collect())
    }

    /// Appends a part of any bytes. A zero is escaped, so that `0 0` can end the part.
    pub fn part(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.reserve(part.as_ref().len() + 2);
        for &byte in part.as_ref() {
            self.0.push(byte);
            if byte == 0 {
                self.0.push(0xff);
            }
        }
        self.0.extend([0, 0]);
        self
    }

    pub fn number(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub fn range(&self) -> KeyRange {
        KeyRange::prefix(&self.0)
    }
}

impl AsRef<[u8]> for RowKey {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The key of an event in the retry log.
///
/// The time comes first, so that new rows share the last few pages of a B-tree and a commit writes
/// few pages. An event's id is a hash that covers its time, so the same id cannot have two keys.
#[derive(Clone, Serialize, Deserialize)]
pub struct EventKey(Time, EventId);

impl EventKey {
    pub fn of(event: &Event) -> Self {
        Self(event.created_at(), event.id().clone())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.0.sortable(), self.1.token().as_bytes()].concat()
    }
}

/// The row of any kind but an intent.
#[derive(Default, Serialize, Deserialize)]
pub struct StationRow {
    /// The value that the kind's contract builds from the event.
    pub value: Value,
    /// For a push route, the event in the retry log that also holds its target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<EventKey>,
    /// For a cursor, where its position was committed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
}

impl StationRow {
    pub fn revision(&self) -> u64 {
        self.value["revision"].as_u64().unwrap_or(0)
    }
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|_| damaged())
}

pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|_| damaged())
}

pub fn damaged() -> Problem {
    Code::InternalError.because("a row of private state is damaged")
}

pub fn read<T: DeserializeOwned>(
    snapshot: &dyn Snapshot,
    column: &str,
    key: impl AsRef<[u8]>,
) -> Result<Option<T>> {
    snapshot.get(column, key.as_ref())?.as_deref().map(decode).transpose()
}

/// Visits the rows in `range`, and tells whether the visitor stopped before their end.
pub fn scan(
    snapshot: &dyn Snapshot,
    column: &str,
    range: &KeyRange,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>>,
) -> Result<bool> {
    let mut cursor = snapshot.scan(column, range, Direction::Forward)?;
    while let Some((key, value)) = cursor.next()? {
        if visit(key, value)?.is_break() {
            return Ok(true);
        }
    }
    Ok(false)
}

struct ColumnWrite {
    column: &'static str,
    key: Vec<u8>,
    /// `None` deletes the key.
    value: Option<Vec<u8>>,
}

/// One transaction. It sees those before it in its group, and its writes join theirs only if it
/// succeeds.
pub struct StationWrites<'a> {
    snapshot: &'a dyn Snapshot,
    group: &'a mut Batch,
    writes: Vec<ColumnWrite>,
}

impl<'a> StationWrites<'a> {
    pub fn run<T>(
        snapshot: &'a dyn Snapshot,
        group: &'a mut Batch,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = Self { snapshot, group, writes: Vec::new() };
        let result = work(&mut transaction)?;
        for ColumnWrite { column, key, value } in transaction.writes {
            match value {
                Some(value) => transaction.group.put(column, key, value),
                None => transaction.group.delete(column, key),
            }
        }
        Ok(result)
    }

    pub fn bytes(&self, column: &str, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        let key = key.as_ref();
        if let Some(own) = self.writes.iter().rfind(|own| own.column == column && own.key == key) {
            return Ok(own.value.clone());
        }
        if let Some(written) = self.group.get(column, key) {
            return Ok(written.map(<[u8]>::to_vec));
        }
        Ok(self.snapshot.get(column, key)?)
    }

    pub fn get<T: DeserializeOwned>(
        &self,
        column: &str,
        key: impl AsRef<[u8]>,
    ) -> Result<Option<T>> {
        self.bytes(column, key)?.as_deref().map(decode).transpose()
    }

    pub fn put_bytes(&mut self, column: &'static str, key: impl AsRef<[u8]>, value: Vec<u8>) {
        self.writes.push(ColumnWrite { column, key: key.as_ref().to_vec(), value: Some(value) });
    }

    pub fn put(&mut self, column: &'static str, key: impl AsRef<[u8]>, value: &impl Serialize) {
        self.put_bytes(column, key, json::to_bytes(value));
    }

    pub fn delete(&mut self, column: &'static str, key: impl AsRef<[u8]>) {
        self.writes.push(ColumnWrite { column, key: key.as_ref().to_vec(), value: None });
    }

    /// The memory that its writes hold.
    pub fn size_bytes(&self) -> usize {
        self.writes
            .iter()
            .map(|write| write.key.len() + write.value.as_ref().map_or(0, Vec::len))
            .sum()
    }
}
