//! The derived columns, and how each follows from the records.
//!
//! A column that is listed in [`INDEXES`] is checked against a recount and rebuilt from one.

use super::held::Held;
use crate::{
    record::Moment,
    store::{
        changes::shorten, counters::Counter, deadlines::Deadline, paths::Summary, rows::column,
        spill::Combine,
    },
};

type Row = (Vec<u8>, Vec<u8>);

pub(super) struct Index {
    pub column: &'static str,
    /// The rows that the column would have if the store held nothing else.
    pub rows_of: fn(&Held, Stamp) -> Vec<Row>,
    /// Adds up two such rows that have the same key.
    pub add: Combine,
    /// Whether a stored row says the same as a recounted one.
    pub agrees: fn(&[u8], &[u8]) -> bool,
}

/// What a rebuilt row gives as its last change.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    pub change: u64,
    pub now: Moment,
}

pub(super) const INDEXES: &[Index] = &[
    Index { column: column::COUNTERS, rows_of: counters, add: add_tallies, agrees: <[u8]>::eq },
    Index { column: column::DEADLINES, rows_of: deadlines, add: later, agrees: <[u8]>::eq },
    Index { column: column::HASHES, rows_of: hashes, add: later, agrees: <[u8]>::eq },
    Index { column: column::PATHS, rows_of: paths, add: add_paths, agrees: Summary::rows_agree },
];

fn counters(held: &Held, _: Stamp) -> Vec<Row> {
    let counters = match held {
        Held::Slot(slot) => Counter::of_slot(slot),
        Held::Part(_, part) => part.counters().collect(),
    };
    let tally = [1, held.record().size()].map(u64::to_le_bytes).concat();
    counters.into_iter().map(|counter| (counter.into_key(), tally.clone())).collect()
}

fn deadlines(held: &Held, _: Stamp) -> Vec<Row> {
    let row = |(kind, at): (Deadline, u64)| (kind.key(at, held.key()), Vec::new());
    match held {
        Held::Slot(slot) => Deadline::of_slot(slot).map(row).collect(),
        Held::Part(_, part) => vec![row((Deadline::Pending, part.until.0))],
    }
}

fn hashes(held: &Held, _: Stamp) -> Vec<Row> {
    let key = held.active().map(|record| [&shorten(record.hash()), held.key()].concat());
    Vec::from_iter(key.map(|key| (key, Vec::new())))
}

fn paths(held: &Held, Stamp { change, now }: Stamp) -> Vec<Row> {
    Vec::from_iter(held.active().and_then(|record| {
        Some((record.shape().ok()?.collection()?.into(), Summary::row_of(record, change, now)))
    }))
}

fn add_tallies(first: &[u8], second: &[u8]) -> Vec<u8> {
    let pairs = first.as_chunks().0.iter().zip(second.as_chunks().0);
    pairs
        .flat_map(|(&a, &b)| (u64::from_le_bytes(a) + u64::from_le_bytes(b)).to_le_bytes())
        .collect()
}

fn add_paths(first: &[u8], second: &[u8]) -> Vec<u8> {
    Summary::add_rows(first, second).expect("the recount wrote both rows")
}

pub(super) fn later(_: &[u8], later: &[u8]) -> Vec<u8> {
    later.to_vec()
}
