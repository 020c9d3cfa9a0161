//! A plain statement of what writes, deletes and time do to keys, to compare a store with.
//!
//! It knows one signer, no blobs, and a clock that is right. The fuzz target `store` uses it too.

use std::{collections::BTreeMap, time::Duration};

use sealkv::{
    Outcome, Record,
    record::{Moment, Timestamp},
};

pub const DELETE_WINDOW: Duration = Duration::from_secs(5 * 3600);
const DELETE_REACH: Duration = Duration::from_secs(7 * 86_400);
/// A store forgets some of a key's retired entries past this many.
const MAX_RETIRED: usize = 4;

#[derive(Clone, Default)]
pub struct Model(BTreeMap<String, KeyModel>);

#[derive(Clone, Default)]
struct KeyModel {
    /// The record or delete command.
    held: Option<Record>,
    /// When the window of a held delete ends.
    until: Timestamp,
    /// Whether the held record may expire before one that it has beaten.
    ends_early: bool,
    retired: Vec<Record>,
    has_overflowed: bool,
}

impl Model {
    /// The record must not have expired.
    pub fn put(&mut self, record: &Record, now: Moment) -> Outcome {
        let key = self.0.entry(record.key().into()).or_default();
        key.sweep(now);
        let wins =
            if record.is_delete() { key.takes_delete(record, now) } else { key.takes(record, now) };
        if !wins {
            return Outcome::Unchanged;
        }
        let old = key.held.replace(record.clone());
        key.until = now.time + DELETE_WINDOW;
        let can_expire = record.ttl().is_some() || record.expiry_height().is_some();
        key.ends_early = match old {
            Some(old) if old.is_delete() => {
                if !says_as_much(record, &old) {
                    key.retire(&old);
                }
                false
            }
            Some(old) if !old.is_expired(now) => {
                record.ends_before(&old) || (key.ends_early && can_expire)
            }
            _ => false,
        };
        Outcome::Stored
    }

    /// Removes the free records that have expired, and returns their number.
    pub fn prune(&mut self, now: Moment) -> u64 {
        let pruned = self.0.values_mut().filter_map(|key| {
            key.sweep(now);
            key.held.take_if(|held| held.is_expired(now) && held.fee_proof().is_none())
        });
        pruned.count() as u64
    }

    /// The record or delete command under `key`, unless it has expired.
    pub fn current(&self, key: &str, now: Moment) -> Option<&Record> {
        self.0.get(key)?.held.as_ref().filter(|held| !held.is_expired(now))
    }

    pub fn active(&self, now: Moment) -> Vec<Record> {
        let current = self.0.keys().filter_map(|key| self.current(key, now));
        current.filter(|held| !held.is_delete()).cloned().collect()
    }

    /// False once a key has had more retired entries than a store keeps.
    pub fn is_exact(&self) -> bool {
        !self.0.values().any(|key| key.has_overflowed)
    }
}

impl KeyModel {
    fn sweep(&mut self, now: Moment) {
        let Some(held) = self.held.clone() else { return };
        if held.is_delete() && self.until <= now.time {
            self.held = None;
            self.retire(&held);
        } else if self.ends_early && held.is_expired(now) {
            self.ends_early = false;
            self.retire(&held);
        }
    }

    fn takes(&mut self, record: &Record, now: Moment) -> bool {
        let is_covered = self.retired.iter().any(|cover| covers(cover, record));
        let Some(held) = self.held.clone() else { return !is_covered };
        if held.is_delete() {
            return !is_covered && !covers(&held, record);
        }
        if !covers(&held, record) {
            return !is_covered && (held.is_expired(now) || record.rank() > held.rank());
        }
        if held.is_expired(now) {
            self.retire(&held);
        } else {
            self.ends_early |= held.ends_before(record);
        }
        false
    }

    fn takes_delete(&mut self, delete: &Record, now: Moment) -> bool {
        if self.retired.iter().any(|earlier| says_as_much(earlier, delete)) {
            return false;
        }
        let wins = match &self.held {
            Some(held) if held.is_delete() && held.rank() >= delete.rank() => {
                if says_as_much(held, delete) {
                    return false;
                }
                false
            }
            Some(held) => held.is_delete() || held.is_expired(now) || delete.seq() >= held.seq(),
            None => true,
        };
        if !wins {
            self.retire(delete);
        }
        wins
    }

    fn retire(&mut self, record: &Record) {
        let is_needless = self.retired.iter().any(|it| says_as_much(it, record));
        if !is_needless && !record.key().starts_with("/tmp/") {
            self.retired.retain(|it| !says_as_much(record, it));
            self.retired.push(record.clone());
            self.has_overflowed |= self.retired.len() > MAX_RETIRED;
        }
    }
}

/// Whether a delete or an expired revision keeps `record` out.
fn covers(cover: &Record, record: &Record) -> bool {
    if cover.is_delete() {
        record.seq() <= cover.seq() && record.issue_time() < cover.issue_time() + DELETE_REACH
    } else {
        record.rank() < cover.rank() && record.issue_time() <= cover.issue_time()
    }
}

/// Whether `cover` keeps out all that `other` does.
fn says_as_much(cover: &Record, other: &Record) -> bool {
    if other.is_delete() {
        cover.is_delete() && other.seq() <= cover.seq() && other.issue_time() <= cover.issue_time()
    } else {
        cover == other || covers(cover, other)
    }
}
