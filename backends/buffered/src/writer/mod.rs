//! The one writer: what a commit does, and in which order things become durable.
//!
//! These rules make a crash safe at any instant:
//!
//! - A table's journal is synced before any of its rows is written into the inner backend, and is
//!   cut only after all of them are synced there. In between, a replay only repeats rows.
//! - A commit that bypasses the tables comes after they have been emptied, and the inner backend
//!   is synced before the journal next is. So no commit is durable before an earlier one.

mod merge;
mod placement;
mod table_write;

use std::{
    mem,
    sync::{Arc, atomic::AtomicU64},
};

use sealkv_backend::{Backend, Batch, Durability, Error, Result, Snapshot};

use crate::{
    files::Files,
    journal::{Journal, Replayed, file_of},
    limits::Sizes,
    run::{RunBuilder, Runs},
    state::State,
    table::{Table, TableView},
    view::{Layers, Shared, View},
};
use table_write::TableWrite;

/// A batch may bypass the tables if it has at least a table's size divided by this. For a smaller
/// batch, the inner backend's own cost for a commit would outweigh the saving.
const BYPASS_DIVISOR: usize = 16;

pub(crate) struct Writer {
    shared: Arc<Shared>,
    sizes: Sizes,
    journal: Journal,
    state: State,
    /// Whether the journal's files and the state existed when this handle was opened.
    existed_at_open: bool,
    /// Whether this handle has committed. If not, closing it writes nothing.
    has_committed: bool,
    /// Whether a deferred commit has bypassed the tables since the inner backend's last sync.
    is_inner_unsynced: bool,
    /// Whether the last commit was large and deferred, as the steps of a long write are.
    was_large_step: bool,
    active: ActiveTable,
    table_write: Option<TableWrite>,
    /// The last table that was written out. It keeps its memory until the next table needs it, by
    /// when nearly all readers have let go of it.
    written_table: Option<Arc<Table>>,
}

/// How far a buffer's work has come. Tests use it to show where their faults fell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// How many runs have been merged, ever.
    pub merged_runs: u64,
    /// Some rows of a run are written, and others are not.
    pub is_writing_run: bool,
    /// A merge has moved some of its rows.
    pub is_moving_rows: bool,
    /// A merge has moved all of its rows, and is removing them from the runs.
    pub is_removing_runs: bool,
}

/// The table that commits go to.
struct ActiveTable {
    table: Arc<Table>,
    number: u64,
    /// How much of its log is synced to the journal.
    synced_bytes: usize,
    /// Where an entry ends that was replayed but may not be on the disk. It must be written again
    /// as it was, since a crash could tear a longer entry in its place and so lose both.
    replayed_bytes: usize,
}

impl Writer {
    pub fn open(inner: Box<dyn Backend>, files: Box<dyn Files>, sizes: Sizes) -> Result<Self> {
        let snapshot: Arc<dyn Snapshot> = inner.snapshot()?.into();
        let stored = State::get(&*snapshot)?;
        let existed_at_open = stored.is_some();
        let state = match stored {
            Some(state) => state,
            None => {
                State { salt: getrandom::u64().map_err(std::io::Error::other)?, ..State::default() }
            }
        };
        let file_bytes = Arc::new(AtomicU64::new(0));
        let mut journal = Journal::open(files, state.salt, file_bytes.clone())?;
        // Without a state, any files are left from another database, or from a cut-short creation.
        let (full, active) = if existed_at_open {
            replay(&mut journal, &state)?
        } else {
            (None, Replayed::default())
        };

        let make_table = |rows| Table::new(state.salt, rows, sizes.table_bytes).map(Arc::new);
        let mut table_write = None;
        if let Some(full) = full {
            let builder = RunBuilder::resume(state.salt, state.next_run, &*snapshot)?;
            table_write = Some(TableWrite::new(&make_table(full.rows)?, builder));
        }
        let active = ActiveTable {
            number: state.oldest_table + u64::from(table_write.is_some()),
            synced_bytes: active.synced_bytes,
            replayed_bytes: active.rows.len(),
            table: make_table(active.rows)?,
        };
        let layers = Layers {
            salt: state.salt,
            full: table_write.as_ref().map(|write| write.table.clone()),
            runs: Arc::new(Runs::load(&*snapshot)?),
            inner: snapshot,
            gaps: Arc::default(),
        };
        let view = View { layers: layers.into(), active: TableView::of(&active.table), commits: 0 };
        Ok(Self {
            shared: Arc::new(Shared::new(inner, file_bytes, view)),
            sizes,
            journal,
            state,
            existed_at_open,
            has_committed: false,
            is_inner_unsynced: false,
            was_large_step: false,
            active,
            table_write,
            written_table: None,
        })
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub fn progress(&self) -> Result<Progress> {
        let unmoved_from = self.state.merge.as_ref().map(|merge| merge.unmoved_from.as_deref());
        Ok(Progress {
            merged_runs: self.state.next_run.saturating_sub(self.layers()?.runs.len() as u64),
            is_writing_run: self.table_write.as_ref().is_some_and(TableWrite::has_begun_run),
            is_moving_rows: matches!(unmoved_from, Some(Some([_, ..]))),
            is_removing_runs: matches!(unmoved_from, Some(None)),
        })
    }

    pub fn commit(&mut self, batch: Batch, durability: Durability) -> Result<()> {
        if batch.is_empty() {
            return if durability == Durability::Synced { self.sync() } else { Ok(()) };
        }
        if !self.has_committed {
            self.prepare_files()?;
            self.has_committed = true;
        }

        let batch_bytes = Table::size_of(&batch);
        let table_bytes = self.active.table.size_bytes();
        let fits = table_bytes + batch_bytes <= self.sizes.table_bytes;
        let is_large = batch_bytes >= self.sizes.table_bytes / BYPASS_DIVISOR;
        // The last step of a long write may be small. In the table it would keep the steps of the
        // next long write from bypassing.
        let is_last_step =
            mem::replace(&mut self.was_large_step, is_large && durability == Durability::Deferred);
        // Bypassing empties the tables, and doing that early would make a small run. So a batch
        // bypasses only if it would end the active table anyway, or both tables are empty.
        let may_bypass = (is_large || is_last_step)
            && (!fits || (table_bytes == 0 && self.table_write.is_none()));
        if batch_bytes > self.sizes.table_bytes {
            // It counts as a table, so that a merge keeps pace with the run that it may become.
            self.begin_next_table()?;
            return self.bypass_tables(batch, durability);
        } else if may_bypass && self.placement()?.is_all_direct(&batch)? {
            return self.bypass_tables(batch, durability);
        } else if !fits {
            self.begin_next_table()?;
        }

        self.active.table.append(&batch)?;
        // This comes before the sync, so that a commit which fails here is not stored.
        self.keep_table_write_in_pace()?;
        self.keep_merge_in_pace()?;
        if durability == Durability::Synced {
            self.sync()?;
        }
        let mut view = self.shared.view()?;
        view.commits = view.layers.gaps.lock().note_commit(&batch);
        view.active = TableView::of(&self.active.table);
        self.shared.publish(view);
        Ok(())
    }

    /// Makes every commit durable.
    pub fn sync(&mut self) -> Result<()> {
        if self.is_inner_unsynced {
            self.shared.inner.flush()?;
            self.is_inner_unsynced = false;
        }
        let ActiveTable { table, number, synced_bytes, replayed_bytes } = &mut self.active;
        table.with_log(|log| {
            if *synced_bytes < *replayed_bytes {
                self.journal.write_again(*number, &log[*synced_bytes..*replayed_bytes])?;
                *synced_bytes = *replayed_bytes;
            }
            if *synced_bytes < log.len() {
                self.journal.append(*number, &log[*synced_bytes..])?;
                *synced_bytes = log.len();
            }
            Ok(())
        })
    }

    /// Merges everything, and gives back the room that the journal has taken.
    pub fn shrink(&mut self) -> Result<()> {
        self.merge_all()?;
        self.journal.shorten(self.active.number, 0)?;
        self.journal.shorten(self.active.number + 1, 0)
    }

    /// Prepares for a close. The next open then replays one table, and knows where it must end.
    pub fn finish(mut self) -> Result<()> {
        if !self.has_committed {
            return Ok(());
        }
        self.sync()?;
        match self.record_journal_ends() {
            // Every commit is durable already. The next open only has to recover as after a crash.
            Err(Error::OutOfSpace(_)) => Ok(()),
            recorded => recorded,
        }
    }

    fn record_journal_ends(&mut self) -> Result<()> {
        self.finish_table_write()?;
        if self.state.journal_ends != self.journal.synced_ends() {
            self.state.journal_ends = self.journal.synced_ends();
            self.commit_inner(Batch::new(), Durability::Synced, |_| {})?;
        }
        Ok(())
    }

    /// Creates the journal, or syncs the one that was found, before a handle's first commit.
    fn prepare_files(&mut self) -> Result<()> {
        if self.existed_at_open {
            return self.journal.take_over();
        }
        // The files come first, so that a state always has them.
        self.journal.create()?;
        self.commit_inner(Batch::new(), Durability::Synced, |_| {})
    }

    /// Ends the active table, which is then written into the inner backend in slices.
    fn begin_next_table(&mut self) -> Result<()> {
        self.finish_table_write()?;
        self.sync()?;
        self.journal.finish(self.active.number)?;
        self.state.journal_ends = self.journal.synced_ends();

        let release = |it: Arc<Table>| it.release(self.journal.files(), &self.shared.file_bytes);
        let log = self.written_table.take().map(release).unwrap_or_default();
        let builder = RunBuilder::new(self.state.salt, self.state.next_run);
        let table_write = TableWrite::new(&self.active.table, builder);
        self.active = ActiveTable {
            table: Arc::new(Table::new(self.state.salt, log, self.sizes.table_bytes)?),
            number: self.active.number + 1,
            synced_bytes: 0,
            replayed_bytes: 0,
        };

        let mut view = self.shared.view()?;
        Arc::make_mut(&mut view.layers).full = Some(table_write.table.clone());
        view.active = TableView::of(&self.active.table);
        self.shared.publish(view);
        self.table_write = Some(table_write);
        Ok(())
    }

    /// Writes both tables into the inner backend.
    fn empty_tables(&mut self) -> Result<()> {
        if self.active.table.log_bytes() > 0 {
            self.begin_next_table()?;
        }
        self.finish_table_write()
    }

    /// Commits a large batch straight to the inner backend, as an import's are.
    fn bypass_tables(&mut self, batch: Batch, durability: Durability) -> Result<()> {
        self.empty_tables()?;
        self.keep_merge_in_pace()?;
        let commits = self.shared.view()?.layers.gaps.lock().note_commit(&batch);
        let mut builder = RunBuilder::new(self.state.salt, self.state.next_run);
        let mut batch = self.placement()?.divide(batch, &mut builder)?;
        let add_run = self.finish_run(builder, &mut batch);
        self.commit_inner(batch, durability, |view| {
            add_run(view);
            view.commits = commits;
        })?;
        self.begin_merge_if_due()
    }

    /// Commits `batch` and the state to the inner backend. Readers then see that, and whatever
    /// `change` does to their view, at one instant.
    fn commit_inner(
        &mut self,
        mut batch: Batch,
        durability: Durability,
        change: impl FnOnce(&mut View),
    ) -> Result<()> {
        self.state.put(&mut batch);
        self.shared.inner.commit(batch, durability)?;
        self.is_inner_unsynced = durability == Durability::Deferred;
        let mut view = self.shared.view()?;
        Arc::make_mut(&mut view.layers).inner = self.shared.inner.snapshot()?.into();
        change(&mut view);
        self.shared.publish(view);
        Ok(())
    }

    fn layers(&self) -> Result<Arc<Layers>> {
        self.shared.with_view(|view| Ok(view.layers.clone()))
    }
}

/// Reads the table that was being written out, if there is one, and the active table.
fn replay(journal: &mut Journal, state: &State) -> Result<(Option<Replayed>, Replayed)> {
    let mut replay = |table| journal.replay(table, state.journal_ends[file_of(table)]);
    let older = replay(state.oldest_table)?;
    let newer = replay(state.oldest_table + 1)?;
    if newer.rows.is_empty() && state.unwritten_from.is_empty() {
        return Ok((None, older));
    }
    if !older.is_sealed {
        return Err(journal.damage(state.oldest_table, "its end is lost"));
    }
    Ok((Some(older), newer))
}
