//! Writing a full table into the inner backend, in slices, while the next table fills.

use std::sync::Arc;

use sealkv_backend::{Batch, Direction, Durability, KeyRange, Result};

use super::Writer;
use crate::{
    journal::file_of,
    row::{self, Row, ends},
    run::RunBuilder,
    table::{Table, TableView},
    view::View,
};

/// A table is written in about this many slices, or in more if it has many small rows.
const SLICES: usize = 8;
const MAX_SLICE_BYTES: usize = 512 << 10;

pub(super) struct TableWrite {
    pub table: TableView,
    run: RunBuilder,
    /// How much of the table the slices so far have covered.
    written_bytes: usize,
}

impl TableWrite {
    pub fn new(table: &Arc<Table>, run: RunBuilder) -> Self {
        Self { table: TableView::of(table), run, written_bytes: 0 }
    }

    pub fn has_begun_run(&self) -> bool {
        !self.run.is_empty()
    }
}

impl Writer {
    /// Writes slices twice as fast as the active table fills. That leaves readers time to let go
    /// of the full table before its memory is needed.
    pub(super) fn keep_table_write_in_pace(&mut self) -> Result<()> {
        let due_bytes = 2 * self.active.table.size_bytes();
        while self.table_write.as_ref().is_some_and(|write| write.written_bytes < due_bytes) {
            self.write_table_slice()?;
        }
        Ok(())
    }

    pub(super) fn finish_table_write(&mut self) -> Result<()> {
        while self.table_write.is_some() {
            self.write_table_slice()?;
        }
        Ok(())
    }

    /// Has `batch` store the summary of a run, and returns the change that shows it to readers.
    pub(super) fn finish_run(
        &mut self,
        builder: RunBuilder,
        batch: &mut Batch,
    ) -> impl FnOnce(&mut View) + use<> {
        let finished = builder.finish(batch);
        self.state.next_run += u64::from(finished.is_some());
        |view| {
            if let Some((run, filter)) = finished {
                Arc::make_mut(&mut Arc::make_mut(&mut view.layers).runs).add(run, filter);
            }
        }
    }

    fn write_table_slice(&mut self) -> Result<()> {
        let Some(mut write) = self.table_write.take() else { return Ok(()) };
        let slice_bytes = (self.sizes.table_bytes / SLICES).min(MAX_SLICE_BYTES);
        let mut unread = KeyRange::all().from(&self.state.unwritten_from);
        let mut row = Row::default();
        let mut slice = Batch::new();
        let mut has_more = true;
        while has_more && slice.size_bytes() < slice_bytes {
            has_more = write.table.next(&mut unread, Direction::Forward, &mut row)?;
            if has_more {
                let (column, key) = row::split(&row.key)?;
                slice.write(column, key.to_vec(), row.value().map(<[u8]>::to_vec));
            }
        }
        write.written_bytes += Table::size_of(&slice);
        let mut batch = self.placement()?.divide(slice, &mut write.run)?;

        // Each slice is synced, since one sync of them all would hold up a commit for long.
        if has_more {
            self.state.unwritten_from = ends(&unread).0.to_vec();
            self.table_write = Some(write);
            return self.commit_inner(batch, Durability::Synced, |_| {});
        }
        let number = self.state.oldest_table;
        self.state.oldest_table += 1;
        self.state.unwritten_from.clear();
        self.state.journal_ends[file_of(number)] = 0;
        let add_run = self.finish_run(write.run, &mut batch);
        self.commit_inner(batch, Durability::Synced, |view| {
            add_run(view);
            Arc::make_mut(&mut view.layers).full = None;
        })?;
        self.written_table = Some(write.table.table);
        self.journal.cut(number, self.sizes.table_bytes)?;
        self.begin_merge_if_due()
    }
}
