//! Working out from the records alone what each index should hold, and comparing it with that.

use itertools::{EitherOrBoth, Itertools};
use sealkv_backend::KeyRange;

use super::signed_rows::{self, SignedRow};
use crate::{
    Result,
    db::{
        Combine, Row, Rows, SortedRows, Sorter,
        copy::{self, Progress},
    },
    record::{Moment, codec::Reader},
    store::{
        derived::{hashes::REMOVED, indexes::IndexEntries, paths},
        schema::{
            column,
            counters::Tally,
            hashes::{self, shorten},
            paths::PathRow,
        },
        write::context::Context,
    },
};

/// A column that is a sum over the signed rows.
pub struct Index {
    pub column: &'static str,
    /// The rows that the column would have if the store held this one row alone.
    rows_of: fn(&SignedRow, Stamp) -> Vec<Row>,
    /// Adds up two such rows that have the same key.
    add: Combine,
    /// Whether a stored row says the same as a recounted one.
    agrees: fn(&[u8], &[u8]) -> bool,
}

/// What a rebuilt row gives as its last change, since the true one is not known.
#[derive(Clone, Copy, Debug)]
struct Stamp {
    change: u64,
    now: Moment,
}

/// A column that is listed here is checked against a recount, and rebuilt from one.
pub const INDEXES: &[Index] = &[
    Index { column: column::COUNTERS, rows_of: counters, add: add_tallies, agrees: <[u8]>::eq },
    Index { column: column::DEADLINES, rows_of: deadlines, add: keep_one, agrees: <[u8]>::eq },
    Index { column: column::HASHES, rows_of: short_hashes, add: keep_one, agrees: <[u8]>::eq },
    Index {
        column: column::PATHS,
        rows_of: summaries,
        add: add_summaries,
        agrees: summaries_agree,
    },
];

/// A key at which an index is not what it should be.
pub struct Difference {
    pub key: Vec<u8>,
    pub is_stored: bool,
    /// `None` if the key should have no row.
    pub expected: Option<Vec<u8>>,
}

/// What each of [`INDEXES`] should hold. A row that cannot be read counts for nothing.
pub fn recount(
    context: &Context,
    rows: &Rows,
    change: u64,
    progress: Progress<'_>,
) -> Result<Vec<SortedRows>> {
    let stamp = Stamp { change, now: context.now() };
    let mut sorters = Vec::from_iter(INDEXES.iter().map(|it| sorter(context).combining(it.add)));
    for column in signed_rows::COLUMNS {
        copy::each_row_of(rows.snapshot(), column, progress, |key, row| {
            let Ok(row) = SignedRow::read(column, key, row) else { return Ok(()) };
            for (index, sorter) in INDEXES.iter().zip(&mut sorters) {
                for (key, value) in (index.rows_of)(&row, stamp) {
                    sorter.push(&key, &value)?;
                }
            }
            Ok(())
        })?;
    }
    Ok(sorters.into_iter().map(Sorter::into_sorted).collect())
}

/// The sorters of all indexes and of the hash index's tail share half of the queue's memory.
pub fn sorter(context: &Context) -> Sorter {
    Sorter::new(context.budget.queue / 2 / (INDEXES.len() + 1), context.scratch_dir.clone())
}

impl Index {
    pub fn stored<'a>(&self, rows: &'a Rows) -> impl Iterator<Item = Result<Row>> + use<'a> {
        rows.scan(self.column, vec![KeyRange::all()], |key, row| {
            Ok(Some((key.to_vec(), row.0.to_vec())))
        })
    }

    /// Visits each key at which `stored` differs from `recounted`, and returns how many keys the
    /// two have in all.
    pub fn compare(
        &self,
        stored: impl Iterator<Item = Result<Row>>,
        recounted: SortedRows,
        progress: Progress<'_>,
        mut visit: impl FnMut(Difference) -> Result<()>,
    ) -> Result<u64> {
        let mut keys = 0;
        for pair in side_by_side(stored, recounted) {
            let (key, found, expected) = pair?;
            keys += 1;
            progress(key.len() as u64)?;
            match (&found, &expected) {
                (Some(found), Some(expected)) if (self.agrees)(found, expected) => {}
                _ => visit(Difference { key, is_stored: found.is_some(), expected })?,
            }
        }
        Ok(keys)
    }
}

/// The stored hash index as it will be once `tail` has been folded into it.
pub fn with_tail(
    stored: impl Iterator<Item = Result<Row>>,
    tail: SortedRows,
) -> impl Iterator<Item = Result<Row>> {
    side_by_side(stored, tail).filter_map_ok(|(key, stored, in_tail)| match in_tail {
        Some(value) if value == REMOVED => None,
        Some(value) => Some((key, value)),
        None => Some((key, stored?)),
    })
}

/// A key, with its value on the left and its value on the right.
type Pair = (Vec<u8>, Option<Vec<u8>>, Option<Vec<u8>>);

/// Joins two streams of rows by key. An error in either comes out as soon as it is met.
fn side_by_side(
    left: impl Iterator<Item = Result<Row>>,
    right: SortedRows,
) -> impl Iterator<Item = Result<Pair>> {
    let joined = left.merge_join_by(right, |left, right| match (left, right) {
        (Ok((left, _)), Ok((right, _))) => left.cmp(right),
        _ => std::cmp::Ordering::Equal,
    });
    joined.map(|rows| match rows {
        EitherOrBoth::Left(left) => left.map(|(key, value)| (key, Some(value), None)),
        EitherOrBoth::Right(right) => {
            let (key, value) = right?;
            Ok((key, None, Some(value)))
        }
        EitherOrBoth::Both(left, right) => {
            let (key, left_value) = left?;
            let (_, right_value) = right?;
            Ok((key, Some(left_value), Some(right_value)))
        }
    })
}

fn counters(row: &SignedRow, _: Stamp) -> Vec<Row> {
    let mut rows = Vec::new();
    for IndexEntries { tally, counters, .. } in row.index_entries() {
        rows.extend(counters.into_iter().map(|counter| (counter.into_key(), tally.encode())));
    }
    rows
}

fn deadlines(row: &SignedRow, _: Stamp) -> Vec<Row> {
    let keys = row.index_entries().into_iter().flat_map(|entries| entries.deadlines);
    keys.map(|key| (key, Vec::new())).collect()
}

fn short_hashes(row: &SignedRow, _: Stamp) -> Vec<Row> {
    let Some(record) = row.active() else { return Vec::new() };
    vec![(hashes::row_key(shorten(record.hash()), record.key_bytes()), Vec::new())]
}

fn summaries(row: &SignedRow, stamp: Stamp) -> Vec<Row> {
    let Some(path) = row.active().and_then(paths::collection_of) else { return Vec::new() };
    let mut summary =
        PathRow { generation: stamp.change, updated: stamp.now, ..PathRow::default() };
    paths::replace(&mut summary, None, row.active());
    vec![(path.into(), summary.encode())]
}

fn add_tallies(first: &[u8], second: &[u8]) -> Vec<u8> {
    let read = |row| Tally::read(&mut Reader(row)).expect("the recount wrote the row");
    read(first).plus(read(second)).encode()
}

fn add_summaries(first: &[u8], second: &[u8]) -> Vec<u8> {
    let read = |row| PathRow::read(&mut Reader(row)).expect("the recount wrote the row");
    paths::join(read(first), &read(second)).encode()
}

fn keep_one(_: &[u8], later: &[u8]) -> Vec<u8> {
    later.to_vec()
}

/// The generation and the time of the last change are not compared, as no recount can tell them.
fn summaries_agree(stored: &[u8], recounted: &[u8]) -> bool {
    let read = |row| PathRow::read(&mut Reader(row));
    let (Ok(stored), Ok(recounted)) = (read(stored), read(recounted)) else { return false };
    stored.tally == recounted.tally
        && stored.root == recounted.root
        && (stored.needs_rescan || stored.extremes == recounted.extremes)
}
