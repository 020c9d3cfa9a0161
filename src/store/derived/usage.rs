//! Counting the active records of a collection, a prefix or the whole store.

use sealkv_backend::KeyRange;
use serde::{Deserialize, Serialize};

use super::paths;
use crate::{
    Result,
    record::{Cause, Hash, Height, Moment, Prefix, Record, Shape, Timestamp, codec::Reader},
    store::{
        read::{Active, Scope},
        schema::{
            changes::LogState,
            column,
            counters::{Counter, Tally},
            deadline_bounds,
            deadlines::{self, Deadline},
            paths::{Extremes, PathRow},
            slot::Slot,
        },
    },
};

/// The summary of one collection: an account's personal records, a service, one kind of a
/// mailbox's mail, or a blob.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathMeta {
    /// The version of this summary in the protocol, which is always 2.
    pub version: u32,
    /// The collection.
    pub path: String,
    /// Grows with every change on this node.
    pub generation: u64,
    /// The number of active records.
    pub active_records: u64,
    /// The sum of their sizes.
    pub active_total_size: u64,
    /// The XOR of a hash of each, in the reversed byte order in which the protocol shows it.
    /// It can be forged, so base no trust on it.
    pub active_root: Hash,
    /// The greatest seq among them.
    pub max_seq: u64,
    /// The lowest expiry height among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_expiry_height: Option<Height>,
    /// The earliest end of a time to live among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_expiry_time: Option<Timestamp>,
    /// The height at the last change.
    pub updated_height: Height,
    /// The time of the last change.
    pub updated_at: Timestamp,
}

/// The active records under a prefix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Their number.
    pub active_records: u64,
    /// The sum of their sizes.
    pub active_total_size: u64,
}

pub fn path_meta(active: Active<'_>, path: &Prefix) -> Result<PathMeta> {
    Cause::InvalidKey.unless(is_collection(path), "the path is not a collection")?;
    let PathRow { tally, mut generation, root, mut extremes, needs_rescan, updated } =
        current_row(active, path)?;
    if needs_rescan {
        extremes = Extremes::default();
        for record in active.records(&Scope::from(path)) {
            extremes = paths::join_extremes(extremes, paths::extremes_of(&record?));
        }
    }
    if tally.count == 0 {
        // An empty collection has no row, and the log's head is above every generation it had.
        generation = LogState::get(active.rows)?.head;
    }
    let finite = |expiry: u64| (expiry != u64::MAX).then_some(expiry);
    Ok(PathMeta {
        version: 2,
        path: path.to_string(),
        generation,
        active_records: tally.count,
        active_total_size: tally.bytes,
        active_root: Hash::from(root).reversed(),
        max_seq: extremes.max_seq,
        min_expiry_height: finite(extremes.min_height).map(Height),
        min_expiry_time: finite(extremes.min_time).map(Timestamp),
        updated_height: updated.height,
        updated_at: updated.time,
    })
}

/// Counts a collection from its summary, and any other prefix by a scan.
pub fn of_prefix(active: Active<'_>, prefix: &Prefix) -> Result<Usage> {
    if is_collection(prefix) {
        return Ok(Usage::of(current_row(active, prefix)?.tally));
    }
    let mut tally = Tally::default();
    for size in active.map_records(&Scope::from(prefix), |_, fields| fields.encoded_len()) {
        tally = tally.plus(Tally { count: 1, bytes: size? as u64 });
    }
    Ok(Usage::of(tally))
}

/// Takes the counter of active records, less those in it that a reader is not shown.
pub fn total(active: Active<'_>) -> Result<Usage> {
    let mut tally = Counter::active().get(active.rows)?;
    each_unswept(active, None, |record| tally = tally.minus(Tally::of(record)))?;
    for record in active.returned()? {
        tally = tally.plus(Tally::of(&record?));
    }
    let system = vec![KeyRange::prefix(b"/sys/")];
    let read = |key: &[u8], row: &mut Reader<'_>| Slot::read(column::RECORDS, key, row).map(Some);
    for slot in active.rows.scan(column::RECORDS, system, read) {
        let Slot::Active(record, _) = slot? else { continue };
        if !record.is_expired(active.now) && !active.shows(&record.fields()) {
            tally = tally.minus(Tally::of(&record));
        }
    }
    Ok(Usage::of(tally))
}

/// Whether some key could have `path` as its collection.
fn is_collection(path: &Prefix) -> bool {
    ["/x", "/x/x", "/manifest"].iter().any(|rest| {
        let key = format!("{path}{rest}");
        Shape::parse(key.as_bytes()).is_ok_and(|key| key.collection() == Some(path.as_str()))
    })
}

/// A collection's summary, corrected for what the clock has changed since the last commit.
fn current_row(active: Active<'_>, path: &Prefix) -> Result<PathRow> {
    let mut row = PathRow::get(active.rows, path.as_str())?.unwrap_or_default();
    each_unswept(active, Some(path), |record| paths::replace(&mut row, Some(record), None))?;
    for record in active.returned()? {
        let record = record?;
        if path.matches(record.key_bytes()) {
            paths::replace(&mut row, None, Some(&record));
        }
    }
    Ok(row)
}

/// Visits the records that have expired but are not swept yet, and so are still counted.
fn each_unswept(
    active: Active<'_>,
    prefix: Option<&Prefix>,
    mut visit: impl FnMut(&Record),
) -> Result<()> {
    let Active { rows, now, .. } = active;
    for kind in Deadline::EXPIRIES {
        for row_key in deadline_bounds::row_keys(rows, kind, kind.due(now))? {
            let row_key = row_key?;
            let key = deadlines::subject(&row_key);
            if prefix.is_some_and(|prefix| !prefix.matches(key)) {
                continue;
            }
            let Slot::Active(record, _) = Slot::get(rows, key)? else { continue };
            // A record whose time and height have both passed has two deadlines that are due. It
            // must be visited once, so its height's deadline is skipped.
            let has_timed_out = record.is_expired(Moment { height: Height(0), ..now });
            if has_timed_out == (kind == Deadline::ExpiryTime) {
                visit(&record);
            }
        }
    }
    Ok(())
}

impl Usage {
    fn of(tally: Tally) -> Self {
        Self { active_records: tally.count, active_total_size: tally.bytes }
    }
}
