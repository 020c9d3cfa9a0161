//! Expiry and retention. A write that will need later work leaves a timer, so upkeep reads only
//! what is due.

use std::time::Duration;

use sealkv_backend::KeyRange;
use strum::VariantArray;

use super::rows::{self, StationWrites};
use crate::private::{Result, Retention, Time};

pub const COLUMN: &str = "private.timers";
const HOUR: Duration = Duration::from_secs(3600);
/// A timer's key is its class and its start time, in this many bytes, and then the key of its row.
const HEAD_BYTES: usize = 9;

/// The classes of timer, by the work that they ask for. The numbers are stored, and upkeep works in
/// their order.
#[derive(Clone, Copy, VariantArray)]
pub enum Timer {
    ExpireIntent = 1,
    RemoveIntent = 2,
    EraseEarlierIntent = 3,
    EraseEventSecrets = 4,
    CollectValue = 5,
    CollectRoute = 6,
    ForgetCredential = 7,
    /// Every event starts this timer. Its number is the highest, so that its key goes at the end of
    /// the column, where inserting is cheapest.
    ForgetEvent = 0xff,
}

impl Timer {
    /// Starts a timer for `row`. Only its start time is stored and not its delay, so a changed
    /// retention time also applies to timers that are running.
    pub fn start(self, rows: &mut StationWrites<'_>, from: Time, row: impl AsRef<[u8]>) {
        rows.put_bytes(COLUMN, self.key(from, row.as_ref()), Vec::new());
    }

    pub fn cancel(self, rows: &mut StationWrites<'_>, from: Time, row: impl AsRef<[u8]>) {
        rows.delete(COLUMN, self.key(from, row.as_ref()));
    }

    /// The keys of this class's timers that are due at `now`.
    pub fn due_at(self, now: Time, retention: &Retention) -> KeyRange {
        let latest_start = now - self.delay(retention);
        let end = self.key(latest_start + Duration::from_millis(1), &[]);
        KeyRange::prefix(&[self as u8]).before(&end)
    }

    /// The `row` that the timer with this key was started for.
    pub fn row_of(key: &[u8]) -> Result<&[u8]> {
        key.get(HEAD_BYTES..).ok_or_else(rows::damaged)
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
}
