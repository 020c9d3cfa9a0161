//! The retry log: each accepted event with its first outcome, which an exact retry gets again.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{
    rows::{self, EventKey, StationWrites},
    timers::Timer,
};
use crate::private::{
    Digest, Event, Outcome, Result, Time, contracts::Contract, json, payload::Payload,
};

/// The protocol calls this log a ledger. It has nothing to do with the chain's ledger.
pub const COLUMN: &str = "private.ledger";

/// The members of a payload that must not outlive their use.
const SECRETS: [&str; 3] = ["content_handoff", "push_target_id", "encryption_key"];

/// The first line of a row. The second is the canonical event.
#[derive(Serialize, Deserialize)]
struct FirstOutcome<D = Digest, O = Value> {
    digest: D,
    /// The outcome's body without `content`, which can be large and which a retry carries itself.
    outcome: O,
    created: bool,
}

/// An object that serializes without its `content` member.
struct WithoutContent<'a>(&'a Value);

impl Serialize for WithoutContent<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let members = self.0.as_object().into_iter().flatten();
        serializer.collect_map(members.filter(|(name, _)| *name != "content"))
    }
}

/// The first outcome, if the event was accepted before.
pub fn replay(
    rows: &StationWrites<'_>,
    contract: &Contract,
    event: &Event,
) -> Result<Option<Outcome>> {
    let Some(row) = rows.bytes(COLUMN, EventKey::of(event).to_bytes())? else { return Ok(None) };
    let (first_outcome, _) = split(&row)?;
    let FirstOutcome { digest, outcome: mut body, created }: FirstOutcome =
        rows::decode(first_outcome)?;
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

pub fn record(rows: &mut StationWrites<'_>, event: &Event, outcome: &Outcome, now: Time) {
    let first_outcome = FirstOutcome {
        digest: event.canonical_digest(),
        outcome: WithoutContent(&outcome.body),
        created: outcome.created,
    };
    let key = EventKey::of(event).to_bytes();
    Timer::ForgetEvent.start(rows, now, &key);
    rows.put_bytes(
        COLUMN,
        key,
        [&json::to_bytes(&first_outcome), &b"\n"[..], event.as_bytes()].concat(),
    );
}

/// Takes the secrets out of a stored event. Its digest and outcome stay, so a retry is still
/// answered.
pub fn erase_secrets(rows: &mut StationWrites<'_>, key: &[u8]) -> Result<()> {
    let Some(row) = rows.bytes(COLUMN, key)? else { return Ok(()) };
    let (first_outcome, event) = split(&row)?;
    let mut event: Value = rows::decode(event)?;
    let payload = event.get_mut("payload").and_then(Value::as_object_mut);
    payload.ok_or_else(rows::damaged)?.retain(|name, _| !SECRETS.contains(&name.as_str()));
    rows.put_bytes(COLUMN, key, [first_outcome, b"\n", &json::canonical(&event)].concat());
    Ok(())
}

fn split(row: &[u8]) -> Result<(&[u8], &[u8])> {
    let end = row.iter().position(|&byte| byte == b'\n').ok_or_else(rows::damaged)?;
    Ok((&row[..end], &row[end + 1..]))
}
