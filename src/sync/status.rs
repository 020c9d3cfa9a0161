//! What a store can say of its own replication, whether or not a node is running on it.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    settings::Role,
    state::{baseline, outbox, profile::Profile, readiness::Readiness, subscriptions},
};
use crate::{
    Result, Store,
    host::ClockState,
    record::{Key, Record, Timestamp},
    store::{Errand, object_key, schema::counters::Counter},
};

/// How often a wait looks at the store. A confirmation changes no record, so no watch hears of it.
const POLL_PERIOD: Duration = Duration::from_millis(10);

/// Whether all that was written here has reached a source, and how current the store is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SyncStatus {
    /// The own writes that no source has shown yet; a blob counts as one. Before a node has run on
    /// the store, that is all it holds. A bootstrap node that trusts and dials nobody has none.
    pub unconfirmed: u64,
    /// Since when one of them has been waiting for a node's source.
    pub unconfirmed_since: Option<Timestamp>,
    /// The records that [`View::displaced`](crate::store::View::displaced) lists.
    pub displaced: u64,
    /// Whether the node has trust, and either no recent sync or a clock that is in doubt.
    pub stale: bool,
    /// The last finished sync with a source. It is stored only every ten minutes or so.
    pub last_sync: Option<Timestamp>,
    /// Whether the clock is believed.
    pub clock: ClockState,
    /// If it is not, why, and what to do about it.
    pub clock_problem: Option<String>,
    /// How far the clock is ahead of the nearest peer's, or behind a time that the store has seen.
    pub clock_skew_ms: i64,
    /// Whether the node that last ran on the store had a source. `None` if none has run.
    pub has_source: Option<bool>,
    /// Whether that node trusted any other.
    pub has_trust: bool,
}

/// What it means that a store has no record under a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Absence {
    /// There is none, as far as this node can know.
    #[error("dkvs record not found")]
    NotFound,
    /// The store waits for its first Mirror.
    #[error("the node is not ready: it has no copy from a trusted peer yet")]
    NotReady,
    /// The store is a subscriber's, and does not copy that key.
    #[error("the key lies outside this node's subscriptions")]
    NotSubscribed,
}

impl Store {
    /// Whether all that was written here has reached a source, and how current the store is.
    pub fn sync_status(&self) -> Result<SyncStatus> {
        let rows = self.context().rows()?;
        let time = self.context().timekeeper.read();
        let readiness = Readiness::read(&rows)?;
        let has_source = readiness.profile.map(|profile| profile.has_source);
        Ok(SyncStatus {
            unconfirmed: if has_source == Some(false) { 0 } else { outbox::unconfirmed(&rows)? },
            // The clock may have been ahead when the write was made.
            unconfirmed_since: outbox::unconfirmed_since(&rows)?.map(|since| since.min(time.now)),
            displaced: Counter::displaced().get(&rows)?.count,
            stale: readiness.is_stale(time, self.policy()),
            last_sync: baseline::last_sync(&rows)?,
            clock: ClockState::of(time.doubt),
            clock_problem: time.doubt.map(|doubt| doubt.to_string()),
            clock_skew_ms: time.skew_ms,
            has_source,
            has_trust: readiness.has_trust(),
        })
    }

    /// Whether a source has shown the own write `record`, or something that beats it. While a
    /// later write of the same key is unconfirmed, this one counts as unconfirmed too.
    pub fn is_confirmed(&self, record: &Record) -> Result<bool> {
        let rows = self.context().rows()?;
        if !outbox::is_kept(&rows)? {
            return Ok(Profile::get(&rows)?.is_some_and(|profile| !profile.has_source));
        }
        Ok(outbox::errand(&rows, &object_key(record))? != Some(Errand::Confirm))
    }

    /// Waits until [`is_confirmed`](Self::is_confirmed), and returns false if `timeout` passes
    /// first. Only a node that runs on the store can bring that about.
    pub fn wait_until_confirmed(&self, record: &Record, timeout: Duration) -> Result<bool> {
        wait_until(timeout, || self.is_confirmed(record))
    }

    /// What it means if a read finds nothing under `key`, or with no key, under a record hash.
    pub fn absence(&self, key: Option<&Key>) -> Result<Absence> {
        let rows = self.context().rows()?;
        let readiness = Readiness::read(&rows)?;
        if readiness.profile.is_some_and(|profile| profile.role == Role::Ordinary) {
            let scope = subscriptions::widen(&subscriptions::get(&rows)?);
            if !key.is_some_and(|key| scope.iter().any(|filter| filter.matches(key.as_str()))) {
                return Ok(Absence::NotSubscribed);
            }
        }
        Ok(if readiness.awaits_first_mirror() { Absence::NotReady } else { Absence::NotFound })
    }

    /// Whether the store's node needs a copy from a trusted source, and has never had one. Until
    /// then, an empty listing does not show that there are no such records.
    pub fn awaits_first_mirror(&self) -> Result<bool> {
        Ok(Readiness::read(&self.context().rows()?)?.awaits_first_mirror())
    }

    /// The role of the node that last ran on the store.
    #[cfg(feature = "node")]
    pub fn remembered_role(&self) -> Result<Option<Role>> {
        Ok(Profile::get(&self.context().rows()?)?.map(|profile| profile.role))
    }
}

/// Returns whether `is_done` said yes within `timeout`.
pub(crate) fn wait_until(timeout: Duration, is_done: impl Fn() -> Result<bool>) -> Result<bool> {
    let started = Instant::now();
    while !is_done()? {
        let left = timeout.saturating_sub(started.elapsed());
        if left.is_zero() {
            return Ok(false);
        }
        thread::sleep(left.min(POLL_PERIOD));
    }
    Ok(true)
}
