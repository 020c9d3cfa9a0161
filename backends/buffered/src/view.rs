//! What readers see: the tables on top of the runs on top of the real columns.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::AtomicU64},
};

use parking_lot::{Mutex, RwLock};
use sealkv_backend::{Backend, Cursor, Direction, Error, KeyRange, Result, Snapshot};

use crate::{
    filter::KeyHash,
    gaps::{Gaps, MIN_DELETED_ROWS},
    row::{self, Row, full_key, prefixed},
    run::{self, Runs},
    scan::{NewestRows, Source},
    state,
    table::TableView,
};

/// What readers and the writer share. Nothing here is locked during a write to disk.
pub(crate) struct Shared {
    pub inner: Box<dyn Backend>,
    /// The size of the buffer's own files.
    pub file_bytes: Arc<AtomicU64>,
    /// The latest view, or why there is none.
    view: RwLock<Result<View>>,
}

/// The state of all columns at one instant.
#[derive(Clone)]
pub(crate) struct View {
    pub layers: Arc<Layers>,
    /// The table that commits go to.
    pub active: TableView,
    /// How many commits it shows, as [`Gaps`] counts them.
    pub commits: u64,
}

/// The parts of a view that an ordinary commit leaves alone.
#[derive(Clone)]
pub(crate) struct Layers {
    pub salt: u64,
    /// The table that is being written into the inner backend.
    pub full: Option<TableView>,
    pub runs: Arc<Runs>,
    pub inner: Arc<dyn Snapshot>,
    pub gaps: Arc<Mutex<Gaps>>,
}

/// A scan of one column through all layers.
struct LayeredCursor<'a> {
    view: &'a View,
    rows: NewestRows<'a>,
    column: String,
    /// The range of a forward scan, until it has found its first row.
    empty_so_far: Option<KeyRange>,
}

impl Shared {
    pub fn new(inner: Box<dyn Backend>, file_bytes: Arc<AtomicU64>, view: View) -> Self {
        Self { inner, file_bytes, view: RwLock::new(Ok(view)) }
    }

    pub fn with_view<T>(&self, call: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        call(self.view.read().as_ref().map_err(Error::clone)?)
    }

    pub fn view(&self) -> Result<View> {
        self.with_view(|view| Ok(view.clone()))
    }

    pub fn publish(&self, view: View) {
        // The old view is dropped after the lock is released, since that may take a while.
        let _old = std::mem::replace(&mut *self.view.write(), Ok(view));
    }

    pub fn end_reads(&self, cause: Error) {
        *self.view.write() = Err(cause);
    }

    /// Compacts the inner backend. A live snapshot may prevent that, so the view drops its own and
    /// takes a new one afterwards.
    pub fn compact_inner(&self) -> Result<()> {
        let mut slot = self.view.write();
        let View { layers, active, commits } = slot.clone()?;
        *slot = Err(Error::Busy);
        let Layers { salt, full, runs, inner, gaps } = Arc::unwrap_or_clone(layers);
        drop(inner);

        let compacted = self.inner.compact();
        *slot = self.inner.snapshot().map(|inner| {
            let layers = Arc::new(Layers { salt, full, runs, inner: inner.into(), gaps });
            View { layers, active, commits }
        });
        compacted?;
        slot.as_ref().map(drop).map_err(Error::clone)
    }
}

impl View {
    /// Newest first.
    fn tables(&self) -> impl Iterator<Item = &TableView> {
        [Some(&self.active), self.layers.full.as_ref()].into_iter().flatten()
    }
}

impl Snapshot for View {
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        // The buffer's own rows are hidden, or it would seem to need another buffer around it.
        if state::is_reserved(column) {
            return Ok(None);
        }
        let Layers { salt, runs, inner, .. } = &*self.layers;
        if self.tables().all(|table| table.log_bytes == 0) && runs.len() == 0 {
            return inner.get(column, key);
        }
        let full_key = full_key(column, key);
        let probe = KeyHash::of(*salt, &full_key).probe();
        for table in self.tables() {
            if let Some(write) = table.get(&full_key, &probe)? {
                return Ok(write);
            }
        }
        match runs.get(&**inner, column, &full_key, &probe)? {
            Some(write) => Ok(write),
            None => inner.get(column, key),
        }
    }

    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>> {
        let Layers { runs, inner, gaps, .. } = &*self.layers;
        let keys = gaps.lock().skip(column, range, self.commits);
        let full_keys = prefixed(&full_key(column, &[]), &keys);

        let mut rows = NewestRows::new(direction);
        if !keys.is_empty() && !state::is_reserved(column) {
            for table in self.tables() {
                rows.add(Source::Table(table, full_keys.clone()))?;
            }
            for span in runs.spans_of(column).iter().rev().filter(|span| span.overlaps(&keys)) {
                rows.add(Source::Run(run::scan(&**inner, span.run, &full_keys, direction)?))?;
            }
            let stored = inner.scan(column, &keys, direction)?;
            if rows.next_key().is_none() {
                return Ok(stored);
            }
            rows.add(Source::Column(stored, column.to_owned()))?;
        }
        let empty_so_far = (direction == Direction::Forward).then(|| range.clone());
        Ok(Box::new(LayeredCursor { view: self, rows, column: column.to_owned(), empty_so_far }))
    }

    fn columns(&self) -> Result<Vec<String>> {
        let mut names = BTreeSet::from_iter(self.layers.inner.columns()?);
        names.retain(|column| !state::is_reserved(column));
        names.extend(self.layers.runs.columns().map(str::to_owned));
        for table in self.tables() {
            let (mut unread, mut row) = (KeyRange::all(), Row::default());
            while table.next(&mut unread, Direction::Forward, &mut row)? {
                let (column, _) = row::split(&row.key)?;
                unread = unread.from(&[column.as_bytes(), &[1]].concat());
                names.insert(column.to_owned());
            }
        }

        // A column's rows may all have been deleted in a layer above them.
        let mut columns = Vec::new();
        for column in names {
            if self.scan(&column, &KeyRange::all(), Direction::Forward)?.next()?.is_some() {
                columns.push(column);
            }
        }
        Ok(columns)
    }
}

impl Cursor for LayeredCursor<'_> {
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        // It is taken first, since a call that fails may have passed over a row.
        let empty_so_far = self.empty_so_far.take();
        let mut deleted_rows = 0;
        let mut has_row = self.rows.advance()?;
        while has_row && self.rows.current().value().is_none() {
            deleted_rows += 1;
            has_row = self.rows.advance()?;
        }
        let row = self.rows.current();
        let found = match row.value() {
            Some(value) if has_row => Some((&row.key[self.column.len() + 1..], value)),
            _ => None,
        };

        if let Some(mut gap) = empty_so_far
            && deleted_rows >= MIN_DELETED_ROWS
        {
            if let Some((key, _)) = found {
                gap = gap.before(key);
            }
            self.view.layers.gaps.lock().report(&self.column, gap, self.view.commits);
        }
        Ok(found)
    }
}
