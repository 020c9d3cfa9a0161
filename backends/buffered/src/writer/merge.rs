//! Moving the rows of the runs into the real columns, in slices of keys.
//!
//! Until its last row is moved, a merge changes nothing that a reader sees: the runs still hide the
//! rows that it writes. Then the runs are dropped at once, and their own rows are removed.

use std::sync::Arc;

use sealkv_backend::{Batch, Direction, Durability, KeyRange, Result};

use super::Writer;
use crate::{
    limits::MERGE_PACE,
    row, run,
    scan::{NewestRows, Source},
    state::Merge,
};

/// A merge is paced by how far the tables have filled, in this many ticks to a table. That needs
/// no clock, and goes on from one short-lived process to the next.
const TICKS_PER_TABLE: u64 = 4096;
/// Removing this many rows of a run takes about as long as moving one.
const REMOVALS_PER_MOVE: u64 = 16;
/// The largest slice has this many times the rows of the smallest.
const MAX_SLICE_FACTOR: u64 = 8;
const MAX_SLICE_BYTES: usize = 768 << 10;
/// With less free space than this, every commit takes a merge one slice further, since the room
/// that deletes free comes back only then. More slices would not help: the caller's snapshot may
/// keep the pages that they free from being used again.
const SCARCE_BYTES: u64 = 8 << 20;
/// A slice copies pages before it frees any, so it needs this much free space for each row.
const FREE_BYTES_PER_ROW: u64 = 64 << 10;
/// A slice may move this many rows however little space is free.
const MIN_SCARCE_ROWS: u64 = 4;

impl Writer {
    pub fn is_merging(&self) -> bool {
        self.state.merge.is_some()
    }

    pub fn merge_all(&mut self) -> Result<()> {
        self.empty_tables()?;
        self.finish_merge()?;
        if self.layers()?.runs.len() > 0 {
            self.begin_merge()?;
            self.finish_merge()?;
        }
        Ok(())
    }

    pub(super) fn begin_merge_if_due(&mut self) -> Result<()> {
        let runs = self.layers()?.runs.clone();
        if self.is_merging() || runs.len() == 0 {
            return Ok(());
        }
        let mut max_bytes = self.sizes.merge_at_run_bytes;
        if let Some(parts) = self.sizes.merge_at_share_of_disk {
            let space = self.shared.inner.size_bytes()?.min(self.journal.files().free_bytes());
            max_bytes = max_bytes.min(space / parts);
        }
        if runs.len() >= self.sizes.merge_at_runs
            || runs.filter_bytes() >= self.sizes.merge_at_filter_bytes
            || runs.iter().map(|run| run.bytes).sum::<u64>() >= max_bytes
        {
            self.begin_merge()?;
        }
        Ok(())
    }

    /// Does the work that is due by now, once that is enough for a slice.
    pub(super) fn keep_merge_in_pace(&mut self) -> Result<()> {
        if self.is_merging() && self.journal.files().free_bytes() < SCARCE_BYTES {
            self.merge_slice(u64::MAX)?;
        }
        let now = self.tick();
        while let Some(merge) = &self.state.merge {
            let rows = if now >= merge.end_tick {
                u64::MAX
            } else {
                let passed = u128::from(now.saturating_sub(merge.start_tick));
                let allowed = u128::from(merge.end_tick.saturating_sub(merge.start_tick).max(1));
                let due = (u128::from(merge.work) * passed / allowed) as u64;
                due.saturating_sub(merge.work_done)
            };
            if rows < self.sizes.slice_rows {
                break;
            }
            self.merge_slice(rows)?;
        }
        Ok(())
    }

    fn tick(&self) -> u64 {
        let Self { active, sizes, .. } = self;
        let filled = active.table.size_bytes().min(sizes.table_bytes) as u64;
        active.number * TICKS_PER_TABLE + filled * TICKS_PER_TABLE / sizes.table_bytes as u64
    }

    fn begin_merge(&mut self) -> Result<()> {
        let runs = self.layers()?.runs.clone();
        let rows: u64 = runs.iter().map(|run| run.rows).sum();
        let start_tick = self.tick();
        self.state.merge = Some(Merge {
            end_run: self.state.next_run,
            unmoved_from: Some(Vec::new()),
            start_tick,
            end_tick: start_tick + runs.len() as u64 * TICKS_PER_TABLE / MERGE_PACE,
            // One slice is added, so that the last real one falls due before the end.
            work: rows + rows / REMOVALS_PER_MOVE + self.sizes.slice_rows,
            work_done: 0,
        });
        Ok(())
    }

    fn finish_merge(&mut self) -> Result<()> {
        while self.is_merging() {
            self.merge_slice(u64::MAX)?;
        }
        Ok(())
    }

    /// Each slice is synced, since only then can the inner backend reuse the pages that it freed.
    fn merge_slice(&mut self, rows: u64) -> Result<()> {
        let Some(merge) = self.state.merge.take() else { return Ok(()) };
        let fitting = (self.journal.files().free_bytes() / FREE_BYTES_PER_ROW).max(MIN_SCARCE_ROWS);
        let rows = rows.min(self.sizes.slice_rows * MAX_SLICE_FACTOR).min(fitting);
        match merge.unmoved_from.clone() {
            Some(from) => self.move_rows(merge, &from, rows),
            None => self.remove_run_rows(merge, rows),
        }
    }

    fn move_rows(&mut self, mut merge: Merge, from: &[u8], count: u64) -> Result<()> {
        let layers = self.layers()?;
        let unmoved = KeyRange::all().from(from);
        let mut rows = NewestRows::new(Direction::Forward);
        for run in layers.runs.iter().rev().filter(|run| run.number < merge.end_run) {
            let cursor = run::scan(&*layers.inner, run.number, &unmoved, Direction::Forward)?;
            rows.add(Source::Run(cursor))?;
        }
        let mut batch = Batch::new();
        while rows.rows_read < count && batch.size_bytes() < MAX_SLICE_BYTES && rows.advance()? {
            let row = rows.current();
            let (column, key) = row::split(&row.key)?;
            batch.write(column, key.to_vec(), row.value().map(<[u8]>::to_vec));
        }
        merge.work_done += rows.rows_read;
        merge.unmoved_from = rows.next_key().map(<[u8]>::to_vec);
        drop(rows);

        let mut runs = layers.runs.clone();
        drop(layers);
        if merge.unmoved_from.is_none() {
            Arc::make_mut(&mut runs).remove_before(merge.end_run, &mut batch);
        }
        self.state.merge = Some(merge);
        self.commit_inner(batch, Durability::Synced, |view| {
            Arc::make_mut(&mut view.layers).runs = runs.clone();
        })?;
        runs.drop_unused_filters();
        Ok(())
    }

    fn remove_run_rows(&mut self, mut merge: Merge, work: u64) -> Result<()> {
        let layers = self.layers()?;
        let range = run::rows_before(merge.end_run);
        let mut rows = layers.inner.scan(run::ROWS, &range, Direction::Forward)?;
        let mut batch = Batch::new();
        let mut removed = 0;
        while let Some((key, _)) = rows.next()? {
            batch.delete(run::ROWS, key);
            removed += 1;
            if removed == work * REMOVALS_PER_MOVE || batch.size_bytes() >= MAX_SLICE_BYTES {
                merge.work_done += removed.div_ceil(REMOVALS_PER_MOVE);
                self.state.merge = Some(merge);
                break;
            }
        }
        drop(rows);
        drop(layers);
        self.commit_inner(batch, Durability::Synced, |_| {})
    }
}
