//! The life of a pending intent: available, then consumed or expired, then removed.

use serde::{Deserialize, Serialize};

use super::{
    rows::{self, EventKey, RowKey, StationWrites},
    timers::Timer,
};
use crate::private::{
    Code, Event, EventId, Kind, Result, Time,
    contracts::Contract,
    intent::{Consumption, Intent, Item, State},
};

/// Maps an account and a proposal's event id to the key of its intent.
const SOURCES: &str = "private.intent_sources";
/// Maps an account and a position in its channel to the key of the intent that changed there.
pub const CHANGES: &str = "private.intent_changes";
/// Maps an account to the last position in its channel.
pub const HEADS: &str = "private.intent_heads";

pub fn column() -> &'static str {
    Contract::of(Kind::Proposal).column()
}

#[derive(Serialize, Deserialize)]
pub struct IntentRow {
    pub item: Item,
    /// The position in the channel at which the intent was created.
    pub created: u64,
    /// The position at which it last changed.
    pub position: u64,
    /// What the intent was at earlier positions, kept for a short while. With these, every page of
    /// a baseline can show the same instant without holding a snapshot of the database open.
    earlier: Vec<(u64, Item)>,
    /// The proposal's row in the retry log, whose ciphertext is erased once the intent ends.
    proposal: EventKey,
}

impl IntentRow {
    /// The intent as it was at the position `cut`, or `None` if it did not exist then.
    pub fn into_item_at(mut self, cut: u64) -> Result<Option<Item>> {
        if self.created > cut {
            return Ok(None);
        }
        self.earlier.push((self.position, self.item));
        match self.earlier.into_iter().rfind(|(position, _)| *position <= cut) {
            Some((_, Item::Remove(_))) => Ok(None),
            Some((_, item)) => Ok(Some(item)),
            None => Err(Code::CursorExpired.because("the baseline is too old; start a new one")),
        }
    }

    fn intent(&self) -> Option<&Intent> {
        match &self.item {
            Item::Upsert(intent) => Some(intent),
            Item::Remove(_) => None,
        }
    }
}

pub fn create(
    rows: &mut StationWrites<'_>,
    key: &RowKey,
    event: &Event,
    intent: Intent,
) -> Result<()> {
    let position = next_position(rows, key)?;
    Timer::ExpireIntent.start(rows, intent.expires_at, key);
    rows.put_bytes(SOURCES, key.owner().part(event.id().as_str()), key.0.clone());
    let row = IntentRow {
        item: Item::Upsert(intent.into()),
        created: position,
        position,
        earlier: Vec::new(),
        proposal: EventKey::of(event),
    };
    rows.put(column(), key, &row);
    Ok(())
}

/// Marks the intent that `source` proposed as consumed by `event`, the first write of its draft.
pub fn consume(
    rows: &mut StationWrites<'_>,
    owner: RowKey,
    source: &EventId,
    event: &Event,
    draft_key: &str,
    now: Time,
) -> Result<()> {
    let unknown = || Code::FailedPrecondition.because("the account has no such pending intent");
    let key = RowKey(rows.bytes(SOURCES, owner.part(source.as_str()))?.ok_or_else(unknown)?);
    let row = load(rows, &key)?;
    let intent = row.intent().ok_or_else(unknown)?;
    let account_data_key = intent.draft_key();
    Code::FailedPrecondition
        .unless(account_data_key.to_string() == draft_key, "the intent is for another draft key")?;
    let is_consumed = matches!(intent.state, State::Consumed { .. });
    Code::DuplicateConflict.unless(!is_consumed, "the intent is already consumed")?;
    let is_available = matches!(intent.state, State::Available { .. }) && now < intent.expires_at;
    Code::FailedPrecondition.unless(is_available, "the intent has expired")?;

    Timer::ExpireIntent.cancel(rows, intent.expires_at, &key);
    let consumption = Consumption {
        account_data_set_event_id: event.id().clone(),
        account_data_key,
        accepted_revision: 1,
        consumed_at: now,
    };
    end(rows, &key, row, State::Consumed { consumption }, now)
}

/// Marks an intent as expired. It must be available, since consuming it cancels the timer that
/// calls this.
pub fn expire(rows: &mut StationWrites<'_>, key: &RowKey) -> Result<()> {
    let row = load(rows, key)?;
    let expired_at = row.intent().ok_or_else(rows::damaged)?.expires_at;
    end(rows, key, row, State::Expired { expired_at }, expired_at)
}

pub fn remove(rows: &mut StationWrites<'_>, key: &RowKey, now: Time) -> Result<()> {
    let row = load(rows, key)?;
    let removal = row.intent().ok_or_else(rows::damaged)?.clone().into_removal(now);
    change(rows, key, row, Item::Remove(removal.into()), now)
}

pub fn erase_earlier(rows: &mut StationWrites<'_>, key: &RowKey) -> Result<()> {
    let row = IntentRow { earlier: Vec::new(), ..load(rows, key)? };
    rows.put(column(), key, &row);
    Ok(())
}

fn load(rows: &StationWrites<'_>, key: &RowKey) -> Result<IntentRow> {
    rows.get(column(), key)?.ok_or_else(rows::damaged)
}

/// Gives an intent its final state, and starts the timers that erase its secrets and remove it.
fn end(
    rows: &mut StationWrites<'_>,
    key: &RowKey,
    row: IntentRow,
    state: State,
    at: Time,
) -> Result<()> {
    let intent = Intent { state, ..row.intent().ok_or_else(rows::damaged)?.clone() };
    Timer::RemoveIntent.start(rows, at, key);
    Timer::EraseEventSecrets.start(rows, at, row.proposal.to_bytes());
    change(rows, key, row, Item::Upsert(intent.into()), at)
}

fn change(
    rows: &mut StationWrites<'_>,
    key: &RowKey,
    mut row: IntentRow,
    item: Item,
    at: Time,
) -> Result<()> {
    let previous = std::mem::replace(&mut row.item, item);
    row.earlier.push((row.position, previous));
    row.position = next_position(rows, key)?;
    Timer::EraseEarlierIntent.start(rows, at, key);
    rows.put(column(), key, &row);
    Ok(())
}

/// Takes the next position in the account's channel for a change to the intent under `key`.
fn next_position(rows: &mut StationWrites<'_>, key: &RowKey) -> Result<u64> {
    let position = rows.get::<u64>(HEADS, key.owner())?.unwrap_or(0) + 1;
    rows.put(HEADS, key.owner(), &position);
    rows.put_bytes(CHANGES, key.owner().number(position), key.0.clone());
    Ok(position)
}
