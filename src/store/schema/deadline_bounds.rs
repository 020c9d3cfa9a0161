//! Where in `deadlines` the rows of each kind lie.
//!
//! Opening a scan is slow, and so is passing over rows that were deleted a short while ago. So one
//! row of `meta` keeps the bounds of each kind. They show that nothing is due, or where an
//! unfinished sweep goes on. They change in the same batch as the deadlines, so they are right in
//! every snapshot, though they may be wider than needed.

use std::collections::BTreeMap;

use sealkv_backend::KeyRange;
use serde::{Deserialize, Serialize};

use super::{
    column,
    deadlines::{self, Deadline},
    meta,
};
use crate::{
    Result,
    db::Rows,
    record::{Moment, Timestamp},
};

/// The end of a wait is rounded up to about a minute, so that few writes change the bounds.
const WAIT_ROUNDING_MS: u64 = 0xffff;

/// The bounds of each kind that may have rows, by its letter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadlineBounds(BTreeMap<char, Bounds>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Bounds {
    /// No row has a lower key.
    #[serde(with = "hex")]
    first: Vec<u8>,
    /// No row has a later time. It is kept only for the kinds whose late rows a sweep looks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    last: Option<u64>,
}

impl DeadlineBounds {
    /// If the row is missing or cannot be read, deadlines may lie anywhere. The next sweep finds
    /// out where.
    pub fn get(rows: &Rows) -> Result<Self> {
        let key = meta::DEADLINE_BOUNDS.as_bytes();
        let stored = rows.get(column::META, key, |row| Ok(serde_json::from_slice(row.0).ok()))?;
        let anywhere = |kind| (letter(kind), Bounds::default());
        Ok(stored.flatten().unwrap_or_else(|| Self(Deadline::TIMED.map(anywhere).into())))
    }

    /// The part of `range` in which `kind` may have rows, if there is one.
    pub fn clip(&self, kind: Deadline, range: KeyRange) -> Option<KeyRange> {
        let Bounds { first, last } = self.0.get(&letter(kind))?;
        let mut range = range.from(first);
        if let Some(end) = last.and_then(|last| last.checked_add(1)) {
            range = range.before(&kind.row_key(end, &[]));
        }
        (!range.is_empty()).then_some(range)
    }

    fn update(rows: &mut Rows, change: impl FnOnce(&mut BTreeMap<char, Bounds>)) -> Result<()> {
        let old = Self::get(rows)?;
        let mut new = old.clone();
        change(&mut new.0);
        if new != old {
            rows.put_json(column::META, meta::DEADLINE_BOUNDS, &new);
        }
        Ok(())
    }
}

/// Writes a row of `deadlines`, and widens the bounds to hold it.
pub fn add(rows: &mut Rows, row_key: Vec<u8>) -> Result<()> {
    if let Some((kind, at)) = deadlines::kind_and_time(&row_key) {
        let first = kind.row_key(at, &[]);
        let last = match kind {
            Deadline::Hidden => Some(at),
            Deadline::PendingPart | Deadline::DeleteWindow => Some(at | WAIT_ROUNDING_MS),
            _ => None,
        };
        DeadlineBounds::update(rows, |all| {
            let bounds = all.entry(letter(kind)).or_insert(Bounds { first: first.clone(), last });
            if row_key < bounds.first {
                bounds.first = first;
            }
            bounds.last = bounds.last.zip(last).map(|(old, new)| old.max(new));
        })?;
    }
    rows.writes.put(column::DEADLINES, row_key, []);
    Ok(())
}

/// Moves the lower bound of `kind` up to its first row.
pub fn raise_first(rows: &mut Rows, kind: Deadline) -> Result<()> {
    let Some(range) = DeadlineBounds::get(rows)?.clip(kind, kind.all()) else { return Ok(()) };
    let first_key = rows.first_key(column::DEADLINES, &range)?;
    DeadlineBounds::update(rows, |all| match (first_key, all.get_mut(&letter(kind))) {
        (Some(mut key), Some(bounds)) => {
            // The time alone keeps the row short. The whole key is needed only to get past many
            // deadlines of the same time.
            if deadlines::kind_and_time(&key) != deadlines::kind_and_time(&bounds.first) {
                key.truncate(deadlines::HEAD_BYTES);
            }
            bounds.first = key;
        }
        _ => drop(all.remove(&letter(kind))),
    })
}

/// Notes that `kind` has no row later than `last`.
pub fn lower_last(rows: &mut Rows, kind: Deadline, last: Timestamp) -> Result<()> {
    DeadlineBounds::update(rows, |all| {
        if let Some(bounds) = all.get_mut(&letter(kind)) {
            bounds.last = Some(last.0);
        }
    })
}

/// Streams the keys of the rows of `kind` in `range`. It opens no scan if there can be none.
pub fn row_keys(
    rows: &Rows,
    kind: Deadline,
    range: KeyRange,
) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
    let ranges = Vec::from_iter(DeadlineBounds::get(rows)?.clip(kind, range));
    Ok(rows.scan(column::DEADLINES, ranges, |row_key, _| Ok(Some(row_key.to_vec()))))
}

/// Whether a record has expired and is not swept yet, or has come back because the clock went back.
pub fn is_sweep_due(rows: &Rows, now: Moment) -> Result<bool> {
    let bounds = DeadlineBounds::get(rows)?;
    let mut due = Vec::from(Deadline::EXPIRIES.map(|kind| bounds.clip(kind, kind.due(now))));
    due.push(bounds.clip(Deadline::Hidden, Deadline::Hidden.not_due(now)));
    let ranges = due.into_iter().flatten().collect();
    let first = rows.scan(column::DEADLINES, ranges, |_, _| Ok(Some(()))).next();
    Ok(first.transpose()?.is_some())
}

/// Whether every deadline lies within the bounds.
pub fn are_sound(rows: &Rows) -> Result<bool> {
    let bounds = DeadlineBounds::get(rows)?;
    for kind in Deadline::TIMED {
        let outside = match bounds.0.get(&letter(kind)) {
            None => vec![kind.all()],
            Some(Bounds { first, last }) => {
                let end = last.and_then(|last| last.checked_add(1));
                let later = end.map(|end| kind.all().from(&kind.row_key(end, &[])));
                later.into_iter().chain([kind.all().before(first)]).collect()
            }
        };
        if rows.scan(column::DEADLINES, outside, |_, _| Ok(Some(()))).next().transpose()?.is_some()
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn letter(kind: Deadline) -> char {
    char::from(kind as u8)
}
