//! The client of one node. It changes a bounded set of keys, and knows what each must hold.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use sealkv::{
    Draft, Key, Outcome, Record, Signer,
    client::{self, Client, Error},
    host::{Clock, SystemClock},
    record::{BlobLimits, Cause, Timestamp},
};

use crate::node::Node;

const RECORDS: u32 = 48;
const BLOBS: u32 = 2;
/// A node takes no record from a peer that is dated further ahead than this.
const MAX_DATE_AHEAD: Duration = Duration::from_secs(600);

/// A record's value or a blob's content, or `None` for a key that is deleted or has expired.
type Content = Option<Vec<u8>>;

pub struct Writer {
    signer: Signer,
    rng: Rng,
    histories: BTreeMap<Key, History>,
}

pub struct Change {
    pub key: Key,
    content: Content,
    ttl: Option<Duration>,
}

/// What the writer has been told about one key.
#[derive(Default)]
struct History {
    /// The last write that was acknowledged, with its record; for a blob, that is the manifest.
    acknowledged: Option<(Record, Content)>,
    /// The later writes that a kill interrupted. Each may or may not have been stored.
    unanswered: Vec<Content>,
}

impl Writer {
    pub fn new(signer: Signer, rng: Rng) -> Self {
        Self { signer, rng, histories: BTreeMap::new() }
    }

    /// A new value, a value with a short time to live, or a delete.
    pub fn any_change(&mut self) -> Change {
        let change = self.lasting_change();
        match self.rng.u8(..6) {
            0 => Change { content: None, ..change },
            1 | 2 if !is_blob(&change.key) => {
                Change { ttl: Some(Duration::from_secs(self.rng.u64(2..60))), ..change }
            }
            _ => change,
        }
    }

    /// A new value that does not expire.
    pub fn lasting_change(&mut self) -> Change {
        let account = self.signer.account_id();
        let key = if self.rng.u8(..20) == 0 {
            Key::blob(account, &self.rng.u32(..BLOBS).to_string())
        } else {
            // High numbers are rare, so their writes must last through many faults.
            let number = self.rng.u32(..RECORDS).min(self.rng.u32(..RECORDS));
            Key::personal(account, &number.to_string())
        };
        self.new_value(key.unwrap())
    }

    /// New values for the keys whose last write a wrong clock may have dated too far ahead to be
    /// copied. The date of an unanswered write is not known.
    pub fn replacements_of_writes_dated_ahead(&mut self) -> Vec<Change> {
        let keys = self.histories.iter().filter(|(_, history)| history.may_be_dated_ahead());
        let keys = Vec::from_iter(keys.map(|(key, _)| key.clone()));
        keys.into_iter().map(|key| self.new_value(key)).collect()
    }

    /// Sends a change, and notes what the node has answered.
    pub fn write(&mut self, node: &Client, change: Change) -> client::Result<()> {
        let Change { key, content, ttl } = change;
        let mut draft = match &content {
            Some(value) => Draft::new(&key, value.clone()),
            None => Draft::delete(&key),
        };
        if let Some(ttl) = ttl {
            draft = draft.ttl(ttl);
        }
        let answer = if is_blob(&key) && content.is_some() {
            node.write_blob(&self.signer, &draft, &BlobLimits::default())
        } else {
            node.write(&self.signer, &draft)
        };
        let history = self.histories.entry(key).or_default();
        match answer {
            Ok(written) => {
                assert_eq!(written.outcome, Outcome::Stored, "{:?}", written.record);
                history.acknowledged = Some((written.record, content));
                history.unanswered.clear();
                Ok(())
            }
            Err(error) => {
                if matches!(error, Error::Unreachable(_)) {
                    history.unanswered.push(content);
                }
                Err(error)
            }
        }
    }

    /// Describes each key for which `reader` does not hold what `origin` has acknowledged.
    pub fn losses(&self, origin: &Node, reader: &Node) -> Vec<String> {
        self.histories.keys().filter_map(|key| self.loss(key, origin, reader)).collect()
    }

    /// The same for one key.
    pub fn loss(&self, key: &Key, origin: &Node, reader: &Node) -> Option<String> {
        let history = self.histories.get(key)?;
        let (held, content) = read(reader.client(), key)
            .unwrap_or_else(|error| panic!("{} cannot read {key}: {error}", reader.name));
        // A clock that is ahead may hide a record early. One that is behind does not bring it back.
        let now = reader.clock.now().max(SystemClock.now());
        if history.allows(&content, now) || history.is_displaced(key, origin.client()) {
            return None;
        }
        let acknowledged = history.acknowledged.as_ref().map(|(record, _)| record);
        Some(format!(
            "{key}: {} acknowledged {}, but {} holds {} at {now:?}",
            origin.name,
            describe(acknowledged),
            reader.name,
            describe(held.as_ref()),
        ))
    }

    fn new_value(&mut self, key: Key) -> Change {
        let most_bytes = if is_blob(&key) { 40_000 } else { 2000 };
        let mut value = vec![0; self.rng.usize(16..most_bytes)];
        self.rng.fill(&mut value);
        Change { key, content: Some(value), ttl: None }
    }
}

impl History {
    fn allows(&self, content: &Content, now: Timestamp) -> bool {
        if self.unanswered.contains(content) {
            return true;
        }
        let Some((record, acknowledged)) = &self.acknowledged else { return content.is_none() };
        let has_expired = record.ttl().is_some_and(|ttl| record.issue_time() + ttl <= now);
        content == acknowledged || (has_expired && content.is_none())
    }

    fn is_displaced(&self, key: &Key, origin: &Client) -> bool {
        let Some((record, _)) = &self.acknowledged else { return false };
        origin.displaced(Some(key)).unwrap().any(|displaced| displaced.unwrap().record == *record)
    }

    fn may_be_dated_ahead(&self) -> bool {
        let latest = SystemClock.now() + MAX_DATE_AHEAD;
        !self.unanswered.is_empty()
            || self.acknowledged.as_ref().is_some_and(|(record, _)| record.issue_time() > latest)
    }
}

/// Whether the docs say that a wrong clock, now or earlier, makes a node refuse a write like this.
pub fn is_caused_by_clock(error: &Error) -> bool {
    matches!(error, Error::Declined { cause, .. } if cause == "clock")
        || error.cause() == Some(Cause::DeleteTooOld)
}

/// The key's active record by the node's own clock, and its content.
fn read(node: &Client, key: &Key) -> client::Result<(Option<Record>, Content)> {
    let record = node.key_state(key)?.record;
    let content = match &record {
        Some(_) if is_blob(key) => node.get_blob(key)?,
        Some(record) => Some(record.value().into()),
        None => None,
    };
    Ok((record, content))
}

fn is_blob(key: &Key) -> bool {
    key.as_str().starts_with("/blob/")
}

fn describe(record: Option<&Record>) -> String {
    let Some(record) = record else { return "nothing".into() };
    let kind = if record.is_delete() { "a delete" } else { "a value" };
    format!("{kind} (seq {}, {:?}, ttl {:?})", record.seq(), record.issue_time(), record.ttl())
}
