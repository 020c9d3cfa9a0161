//! Runs: tables that have been written into the inner backend, and wait there for a merge.
//!
//! All runs share one column. A row's key is its run's number and its full key, so a new run is
//! appended. Its value is a byte that says whether it is a delete, and then the value if it is not.
//! Once a run is whole it gets a summary, which is all of it that is kept in memory.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::RwLock;
use sealkv_backend::{Batch, Cursor, Direction, KeyRange, Result, Snapshot};

use crate::{
    filter::{Filter, KeyHash, Probe},
    row::{self, Reader, Row, ends, garbled, prefixed, put_bytes, put_number},
};

pub(crate) const ROWS: &str = "buffer.runs";
/// Holds the summaries, under the runs' numbers.
const SUMMARIES: &str = "buffer.summaries";
const NUMBER_BYTES: usize = 8;
const DELETE: u8 = 0;
const PUT: u8 = 1;

/// The summary of a run, but for its filter.
pub(crate) struct Run {
    pub number: u64,
    pub rows: u64,
    /// The size of its rows, and of those in the real columns that its deletes will remove.
    pub bytes: u64,
    spans: Vec<Span>,
}

/// The first and the last key that a run has in one column.
#[derive(Clone)]
pub(crate) struct Span {
    /// A get goes through the spans of all runs and needs only this, so it is kept inline.
    pub run: u64,
    keys: Arc<SpanKeys>,
}

struct SpanKeys {
    column: String,
    first: Vec<u8>,
    last: Vec<u8>,
}

/// The runs of one moment.
#[derive(Clone)]
pub(crate) struct Runs {
    /// Oldest first. Their numbers have no gaps.
    runs: Vec<Arc<Run>>,
    /// Each column's spans, oldest first.
    columns: Vec<(String, Vec<Span>)>,
    /// The filters of the runs that exist now. A snapshot does not keep those of merged runs,
    /// since each slow reader would then hold its own set.
    filters: Arc<RwLock<Filters>>,
}

#[derive(Default)]
struct Filters {
    first_run: u64,
    filters: VecDeque<Filter>,
}

/// Gathers the summary of a run while its rows are written, in key order.
pub(crate) struct RunBuilder {
    salt: u64,
    number: u64,
    bytes: u64,
    hashes: Vec<KeyHash>,
    spans: Vec<SpanKeys>,
}

impl Span {
    pub fn overlaps(&self, range: &KeyRange) -> bool {
        let (start, end) = ends(range);
        start <= &self.keys.last[..] && end.is_none_or(|end| &self.keys.first[..] < end)
    }
}

impl Runs {
    pub fn load(inner: &dyn Snapshot) -> Result<Self> {
        let mut runs = Self { runs: Vec::new(), columns: Vec::new(), filters: Arc::default() };
        let mut summaries = inner.scan(SUMMARIES, &KeyRange::all(), Direction::Forward)?;
        while let Some((key, summary)) = summaries.next()? {
            let number = u64::from_be_bytes(key.try_into().map_err(|_| garbled())?);
            if runs.runs.last().is_some_and(|last| last.number + 1 != number) {
                return Err(garbled());
            }
            let (run, filter) = decode_summary(number, summary)?;
            runs.add(run, filter);
        }
        Ok(runs)
    }

    pub fn len(&self) -> usize {
        self.runs.len()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs.iter().map(|run| &**run)
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(column, _)| &column[..])
    }

    /// Oldest first.
    pub fn spans_of(&self, column: &str) -> &[Span] {
        self.columns.iter().find(|(name, _)| name == column).map_or(&[], |(_, spans)| spans)
    }

    pub fn filter_bytes(&self) -> usize {
        self.filters.read().filters.iter().map(Filter::size_bytes).sum()
    }

    /// The latest write to a key: `None` if no run has one, and `Some(None)` for a delete.
    pub fn get(
        &self,
        inner: &dyn Snapshot,
        column: &str,
        full_key: &[u8],
        probe: &Probe,
    ) -> Result<Option<Option<Vec<u8>>>> {
        let mut spans = self.spans_of(column);
        while let Some(position) = self.last_that_may_hold(spans, probe) {
            if let Some(stored) = inner.get(ROWS, &row_key(spans[position].run, full_key))? {
                return Ok(Some(decode_value(&stored)?.map(<[u8]>::to_vec)));
            }
            spans = &spans[..position];
        }
        Ok(None)
    }

    /// Adds the run with the next number.
    pub fn add(&mut self, run: Run, filter: Filter) {
        let mut filters = self.filters.write();
        if filters.filters.is_empty() {
            filters.first_run = run.number;
        }
        filters.filters.push_back(filter);
        drop(filters);
        self.list(Arc::new(run));
    }

    /// Forgets the runs with lower numbers than `end`, and has `batch` remove their summaries.
    /// Their filters stay until [`drop_unused_filters`](Self::drop_unused_filters).
    pub fn remove_before(&mut self, end: u64, batch: &mut Batch) {
        self.columns.clear();
        for run in std::mem::take(&mut self.runs) {
            if run.number < end {
                batch.delete(SUMMARIES, run.number.to_be_bytes());
            } else {
                self.list(run);
            }
        }
    }

    pub fn drop_unused_filters(&self) {
        let mut filters = self.filters.write();
        while filters.filters.len() > self.runs.len() {
            filters.filters.pop_front();
            filters.first_run += 1;
        }
    }

    fn list(&mut self, run: Arc<Run>) {
        for span in &run.spans {
            match self.columns.iter_mut().find(|(name, _)| *name == span.keys.column) {
                Some((_, spans)) => spans.push(span.clone()),
                None => self.columns.push((span.keys.column.clone(), vec![span.clone()])),
            }
        }
        self.runs.push(run);
    }

    fn last_that_may_hold(&self, spans: &[Span], probe: &Probe) -> Option<usize> {
        if spans.is_empty() {
            return None;
        }
        let Filters { first_run, filters } = &*self.filters.read();
        spans.iter().rposition(|span| {
            let filter = span.run.checked_sub(*first_run).and_then(|it| filters.get(it as usize));
            filter.is_none_or(|filter| filter.may_hold(probe))
        })
    }
}

impl RunBuilder {
    pub fn new(salt: u64, number: u64) -> Self {
        Self { salt, number, bytes: 0, hashes: Vec::new(), spans: Vec::new() }
    }

    /// Goes on with a run of which some rows may have been written before a crash.
    pub fn resume(salt: u64, number: u64, inner: &dyn Snapshot) -> Result<Self> {
        let mut builder = Self::new(salt, number);
        let mut cursor = scan(inner, number, &KeyRange::all(), Direction::Forward)?;
        let mut row = Row::default();
        while read_row(&mut *cursor, &mut row)? {
            builder.note(inner, &row.key, row.value())?;
        }
        Ok(builder)
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// Has `batch` write the next row of the run.
    pub fn write(
        &mut self,
        inner: &dyn Snapshot,
        full_key: &[u8],
        value: Option<&[u8]>,
        batch: &mut Batch,
    ) -> Result<()> {
        let stored = match value {
            Some(value) => [&[PUT], value].concat(),
            None => vec![DELETE],
        };
        batch.put(ROWS, row_key(self.number, full_key), stored);
        self.note(inner, full_key, value)
    }

    /// Has `batch` write the summary, unless the run has no rows.
    pub fn finish(self, batch: &mut Batch) -> Option<(Run, Filter)> {
        if self.is_empty() {
            return None;
        }
        let mut filter = Filter::with_room_for(self.hashes.len());
        for hash in &self.hashes {
            filter.insert(&hash.probe());
        }
        let span = |keys| Span { run: self.number, keys: Arc::new(keys) };
        let spans = self.spans.into_iter().map(span).collect();
        let run =
            Run { number: self.number, rows: self.hashes.len() as u64, bytes: self.bytes, spans };
        batch.put(SUMMARIES, run.number.to_be_bytes(), encode_summary(&run, &filter));
        Some((run, filter))
    }

    fn note(&mut self, inner: &dyn Snapshot, full_key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let (column, key) = row::split(full_key)?;
        // A delete is small, but the room that it frees comes back only with a merge.
        let value_bytes = match value {
            Some(value) => value.len(),
            None => inner.get(column, key)?.map_or(0, |value| key.len() + value.len()),
        };
        self.bytes += (NUMBER_BYTES + full_key.len() + value_bytes) as u64;
        self.hashes.push(KeyHash::of(self.salt, full_key));
        match self.spans.last_mut() {
            Some(span) if span.column == column => key.clone_into(&mut span.last),
            _ => self.spans.push(SpanKeys {
                column: column.to_owned(),
                first: key.to_vec(),
                last: key.to_vec(),
            }),
        }
        Ok(())
    }
}

/// Scans a run's rows in a range of full keys, for [`read_row`].
pub(crate) fn scan<'a>(
    inner: &'a dyn Snapshot,
    run: u64,
    range: &KeyRange,
    direction: Direction,
) -> Result<Box<dyn Cursor + 'a>> {
    inner.scan(ROWS, &prefixed(&run.to_be_bytes(), range), direction)
}

/// It is `false` at the end.
pub(crate) fn read_row(cursor: &mut dyn Cursor, row: &mut Row) -> Result<bool> {
    let Some((key, stored)) = cursor.next()? else { return Ok(false) };
    row.set(&[key.get(NUMBER_BYTES..).ok_or_else(garbled)?], decode_value(stored)?);
    Ok(true)
}

/// The keys in [`ROWS`] of all runs with lower numbers than `end`.
pub(crate) fn rows_before(end: u64) -> KeyRange {
    KeyRange::all().before(&end.to_be_bytes())
}

fn row_key(run: u64, full_key: &[u8]) -> Vec<u8> {
    [&run.to_be_bytes(), full_key].concat()
}

fn decode_value(stored: &[u8]) -> Result<Option<&[u8]>> {
    match stored {
        [DELETE] => Ok(None),
        [PUT, value @ ..] => Ok(Some(value)),
        _ => Err(garbled()),
    }
}

fn encode_summary(run: &Run, filter: &Filter) -> Vec<u8> {
    let mut summary = Vec::new();
    put_number(&mut summary, run.rows);
    put_number(&mut summary, run.bytes);
    put_bytes(&mut summary, &filter.to_bytes());
    for Span { keys, .. } in &run.spans {
        put_bytes(&mut summary, &row::full_key(&keys.column, &keys.first));
        put_bytes(&mut summary, &keys.last);
    }
    summary
}

fn decode_summary(number: u64, summary: &[u8]) -> Result<(Run, Filter)> {
    let mut summary = Reader(summary);
    let mut run = Run { number, rows: summary.number()?, bytes: summary.number()?, spans: vec![] };
    let filter = Filter::from_bytes(summary.bytes()?)?;
    while !summary.0.is_empty() {
        let (column, first) = row::split(summary.bytes()?)?;
        let (column, first, last) = (column.to_owned(), first.to_vec(), summary.bytes()?.to_vec());
        run.spans.push(Span { run: number, keys: Arc::new(SpanKeys { column, first, last }) });
    }
    Ok((run, filter))
}
