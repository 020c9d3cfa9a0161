//! The exact-retry ledger: each accepted event with its first outcome.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{
    Outcome,
    rows::{self, Transaction},
    timers::Timer,
};
use crate::private::{
    Digest, Event, EventId, Result, Time, contracts::Contract, json, payload::Payload,
};

pub const COLUMN: &str = "private.ledger";

/// The members of a payload that must not outlive their use.
const SECRETS: [&str; 3] = ["content_handoff", "push_target_id", "encryption_key"];

/// An event's id is a hash over its `created_at`, so the pair is as unique as the id. With the time
/// first, new rows fall on the last few pages of the tree and not each on one of its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct LedgerKey(Time, EventId);

impl LedgerKey {
    pub fn of(event: &Event) -> Self {
        Self(event.created_at(), event.id().clone())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.0.sortable(), &self.1.as_str().as_bytes()["ak:event:".len()..]].concat()
    }
}

/// The first line of a row. The second is the canonical event.
#[derive(Serialize, Deserialize)]
struct Receipt<D = Digest, O = Value> {
    digest: D,
    /// Without an entry's `content`, which a retry brings along.
    outcome: O,
    created: bool,
}

struct WithoutContent<'a>(&'a Value);

impl Serialize for WithoutContent<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let members = self.0.as_object().into_iter().flatten();
        to.collect_map(members.filter(|(name, _)| *name != "content"))
    }
}

/// The first outcome, if the event was accepted before.
pub fn replay(
    rows: &Transaction<'_>,
    contract: &Contract,
    event: &Event,
) -> Result<Option<Outcome>> {
    let Some(row) = rows.bytes(COLUMN, LedgerKey::of(event).to_bytes())? else { return Ok(None) };
    let Receipt { digest, outcome: mut body, created }: Receipt = rows::decode(split(&row)?.0)?;
    contract.exact_retry.different_bytes.unless(
        digest == *event.canonical_digest(),
        "this event was accepted with another proof; a retry must send the same bytes",
    )?;
    if let Payload::AccountData(data) = event.payload()
        && let Some(content) = data.content()
    {
        body["content"] = content.clone();
    }
    Ok(Some(Outcome { body, created, replayed: true, changed: false }))
}

pub fn record(rows: &mut Transaction<'_>, event: &Event, outcome: &Outcome, now: Time) {
    let receipt = Receipt {
        digest: event.canonical_digest(),
        outcome: WithoutContent(&outcome.body),
        created: outcome.created,
    };
    let key = LedgerKey::of(event).to_bytes();
    Timer::ForgetEvent.start(rows, now, &key);
    rows.put_bytes(COLUMN, key, [&json::to_bytes(&receipt), &b"\n"[..], event.as_bytes()].concat());
}

/// Takes the secrets out of a stored event. Its id, digest and outcome stay, and so do retries.
pub fn erase_secrets(rows: &mut Transaction<'_>, key: &[u8]) -> Result<()> {
    let Some(row) = rows.bytes(COLUMN, key)? else { return Ok(()) };
    let (receipt, event) = split(&row)?;
    let mut event: Value = rows::decode(event)?;
    let payload = event.get_mut("payload").and_then(Value::as_object_mut);
    payload.ok_or_else(rows::damaged)?.retain(|name, _| !SECRETS.contains(&name.as_str()));
    rows.put_bytes(COLUMN, key, [receipt, b"\n", &json::canonical(&event)].concat());
    Ok(())
}

fn split(row: &[u8]) -> Result<(&[u8], &[u8])> {
    let end = row.iter().position(|&byte| byte == b'\n').ok_or_else(rows::damaged)?;
    Ok((&row[..end], &row[end + 1..]))
}
