//! Expiry and retention. A write that will need later work leaves a timer, so upkeep reads only
//! what is due.

use std::{ops::ControlFlow, time::Duration};

use sealkv_backend::KeyRange;
use serde_json::Value;
use strum::VariantArray;

use super::{
    Station, intents, ledger,
    rows::{self, Row, RowKey, Transaction},
};
use crate::private::{Kind, Result, Retention, Time, contracts::Contract, http};

const COLUMN: &str = "private.timers";
const HOUR: Duration = Duration::from_secs(3600);
/// The class and the time that a timer's key begins with. The key of its row follows.
const HEAD_BYTES: usize = 9;
const BATCH_TIMERS: usize = 256;
const BATCH_BYTES: usize = 1 << 20;

/// What is to be done. The numbers are stored, and upkeep works in their order.
#[derive(Clone, Copy, VariantArray)]
pub enum Timer {
    ExpireIntent = 1,
    RemoveIntent = 2,
    EraseEarlierIntent = 3,
    EraseEventSecrets = 4,
    CollectValue = 5,
    CollectRoute = 6,
    ForgetCredential = 7,
    /// Last, so that the one timer that every event has is an append.
    ForgetEvent = 0xff,
}

impl Timer {
    /// The delay is added only when the timer is read, so a new retention time covers old rows.
    pub fn start(self, rows: &mut Transaction<'_>, from: Time, row: impl AsRef<[u8]>) {
        rows.put_bytes(COLUMN, self.key(from, row.as_ref()), Vec::new());
    }

    pub fn cancel(self, rows: &mut Transaction<'_>, from: Time, row: impl AsRef<[u8]>) {
        rows.delete(COLUMN, self.key(from, row.as_ref()));
    }

    fn key(self, from: Time, row: &[u8]) -> Vec<u8> {
        [&[self as u8], &from.sortable()[..], row].concat()
    }

    fn delay(self, retention: &Retention) -> Duration {
        match self {
            Self::ExpireIntent | Self::ForgetCredential => Duration::ZERO,
            Self::RemoveIntent => retention.terminal_intents,
            Self::EraseEarlierIntent | Self::EraseEventSecrets => retention.secrets.min(23 * HOUR),
            Self::CollectValue | Self::CollectRoute => retention.tombstones,
            Self::ForgetEvent => retention.ledger.max(24 * HOUR),
        }
    }

    fn fire(self, rows: &mut Transaction<'_>, row: &[u8], now: Time) -> Result<()> {
        let key = RowKey(row.to_vec());
        match self {
            Self::ExpireIntent => intents::expire(rows, &key)?,
            Self::RemoveIntent => intents::remove(rows, &key, now)?,
            Self::EraseEarlierIntent => intents::erase_earlier(rows, &key)?,
            Self::EraseEventSecrets => ledger::erase_secrets(rows, row)?,
            Self::CollectValue => collect(rows, Kind::AccountData, row)?,
            Self::CollectRoute => collect(rows, Kind::PushRoute, row)?,
            Self::ForgetCredential => rows.delete(http::CREDENTIALS, row),
            Self::ForgetEvent => rows.delete(ledger::COLUMN, row),
        }
        Ok(())
    }
}

/// Cuts a tombstone down to its high-water mark, unless the key was written again. The timer names
/// the row's key followed by the tombstone's revision.
fn collect(rows: &mut Transaction<'_>, kind: Kind, named: &[u8]) -> Result<()> {
    let (key, revision) = named.split_last_chunk().ok_or_else(rows::damaged)?;
    let column = Contract::of(kind).column();
    let row: Row = rows.get(column, key)?.ok_or_else(rows::damaged)?;
    if row.revision() == u64::from_be_bytes(*revision)
        && let Value::Object(mut members) = row.value
    {
        members.retain(|name, _| name == "revision" || name == "account_data_key");
        rows.put(column, key, &Row { value: members.into(), ..Row::default() });
    }
    Ok(())
}

impl Station {
    /// Expires intents, erases secrets and drops what is past its [`Retention`], in small
    /// transactions. Call it every minute or so. Returns how many things were due.
    pub fn upkeep(&self) -> Result<usize> {
        let now = self.host.now();
        Timer::VARIANTS.iter().map(|&timer| self.fire_due(timer, now)).sum()
    }

    pub(super) fn fire_due(&self, timer: Timer, now: Time) -> Result<usize> {
        let latest = now - timer.delay(&self.host.retention());
        let end = timer.key(latest + Duration::from_millis(1), &[]);
        let range = KeyRange::prefix(&[timer as u8]).before(&end);
        let mut fired = 0;
        loop {
            let (mut due, mut bytes) = (Vec::new(), 0);
            rows::scan(&*self.snapshot()?, COLUMN, &range, |key, _| {
                due.push(key.to_vec());
                bytes += key.len();
                let is_full = due.len() == BATCH_TIMERS || bytes >= BATCH_BYTES;
                Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
            if due.is_empty() {
                return Ok(fired);
            }
            fired += self.committer.transact(move |rows| {
                let mut fired = 0;
                for key in due {
                    // Another thread may have fired or cancelled it since the scan.
                    if rows.size_bytes() < BATCH_BYTES && rows.bytes(COLUMN, &key)?.is_some() {
                        rows.delete(COLUMN, &key);
                        timer.fire(rows, key.get(HEAD_BYTES..).ok_or_else(rows::damaged)?, now)?;
                        fired += 1;
                    }
                }
                Ok(fired)
            })?;
        }
    }
}
