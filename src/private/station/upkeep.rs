//! Firing the timers that are due, which expires intents, erases secrets and drops old rows.

use std::ops::ControlFlow;

use sealkv_backend::{KeyRange, Snapshot};
use serde_json::Value;

use super::{
    commit::StationWriter,
    intents, retry_log,
    rows::{self, CREDENTIALS, RowKey, StationRow, StationWrites},
    timers::{self, Timer},
};
use crate::private::{Kind, Result, Retention, Time, contracts::Contract};

/// One transaction fires at most this many timers, so that submitters never wait long behind it.
const BATCH_TIMERS: usize = 256;
/// For the same reason, it fires no more once its writes hold this much.
const BATCH_BYTES: usize = 1 << 20;

/// Fires every timer of one class that is due at `now`, and returns how many there were.
pub fn fire_due(
    writer: &StationWriter,
    retention: &Retention,
    timer: Timer,
    now: Time,
) -> Result<usize> {
    let mut range = timer.due_at(now, retention);
    let mut fired = 0;
    loop {
        let due = next_batch(&*writer.snapshot()?, &range)?;
        let Some(first) = due.first() else { return Ok(fired) };
        // A scan from the start would pass over all the timers that have just been deleted.
        range = range.from(first);
        fired += writer.transact(move |rows| fire_batch(rows, timer, &due, now))?;
    }
}

/// The keys of the first timers in `range`.
fn next_batch(snapshot: &dyn Snapshot, range: &KeyRange) -> Result<Vec<Vec<u8>>> {
    let mut keys = Vec::new();
    let mut bytes = 0;
    rows::scan(snapshot, timers::COLUMN, range, |key, _| {
        keys.push(key.to_vec());
        bytes += key.len();
        let is_full = keys.len() == BATCH_TIMERS || bytes >= BATCH_BYTES;
        Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(keys)
}

fn fire_batch(
    rows: &mut StationWrites<'_>,
    timer: Timer,
    keys: &[Vec<u8>],
    now: Time,
) -> Result<usize> {
    let mut fired = 0;
    for key in keys {
        if rows.size_bytes() >= BATCH_BYTES {
            break;
        }
        // Another thread may have fired or cancelled this timer since the scan.
        if rows.bytes(timers::COLUMN, key)?.is_none() {
            continue;
        }
        rows.delete(timers::COLUMN, key);
        fire(rows, timer, Timer::row_of(key)?, now)?;
        fired += 1;
    }
    Ok(fired)
}

fn fire(rows: &mut StationWrites<'_>, timer: Timer, row: &[u8], now: Time) -> Result<()> {
    let key = RowKey(row.to_vec());
    match timer {
        Timer::ExpireIntent => intents::expire(rows, &key)?,
        Timer::RemoveIntent => intents::remove(rows, &key, now)?,
        Timer::EraseEarlierIntent => intents::erase_earlier(rows, &key)?,
        Timer::EraseEventSecrets => retry_log::erase_secrets(rows, row)?,
        Timer::CollectValue => collect_tombstone(rows, Kind::AccountData, row)?,
        Timer::CollectRoute => collect_tombstone(rows, Kind::PushRoute, row)?,
        Timer::ForgetCredential => rows.delete(CREDENTIALS, row),
        Timer::ForgetEvent => rows.delete(retry_log::COLUMN, row),
    }
    Ok(())
}

/// Shrinks a tombstone to its key and revision, unless the key has been written again.
fn collect_tombstone(
    rows: &mut StationWrites<'_>,
    kind: Kind,
    key_and_revision: &[u8],
) -> Result<()> {
    let (key, revision) = key_and_revision.split_last_chunk().ok_or_else(rows::damaged)?;
    let column = Contract::of(kind).column();
    let row: StationRow = rows.get(column, key)?.ok_or_else(rows::damaged)?;
    if row.revision() == u64::from_be_bytes(*revision)
        && let Value::Object(mut members) = row.value
    {
        members.retain(|name, _| name == "revision" || name == "account_data_key");
        rows.put(column, key, &StationRow { value: members.into(), ..StationRow::default() });
    }
    Ok(())
}
