//! Folding the change log's tail into the hash index, slice by slice.
//!
//! The tail is read and sorted outside the writer's turn. Whoever commits while a fold is due takes
//! it a little further, so it ends even if nobody calls upkeep.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;
use sealkv_backend::{Backend, Durability};

use super::context::Context;
use crate::{
    Error, Result,
    store::{
        derived::hashes::{self, Fold},
        schema::{changes::LogState, column},
    },
};

/// The index rows in one slice. If more changes were made since the last slice, it has that many.
const SLICE_ROWS: u64 = 512;
/// A fold moves this many rows for each change that is made meanwhile. That bounds how far the log
/// grows past the point at which the fold became due.
const ROWS_PER_CHANGE: u64 = 8;
/// Reading a change costs about this many times less than writing a row.
const READS_PER_ROW: u64 = 4;

/// The sole right to fold. While background work holds it, no writer spends time on a fold.
pub struct FoldLock<'a> {
    context: &'a Context,
    fold: MutexGuard<'a, Option<Fold>>,
}

#[derive(Clone, Copy)]
enum Urgency {
    WhenDue,
    /// The index is wanted now, up to this change.
    Through(u64),
}

impl<'a> FoldLock<'a> {
    pub fn take(context: &'a Context) -> Self {
        Self { context, fold: context.fold.lock() }
    }

    /// Runs a fold that is due to its end.
    pub fn finish_if_due(mut self) -> Result<()> {
        self.advance(Urgency::WhenDue)?;
        while self.fold.is_some() {
            self.advance(Urgency::WhenDue)?;
        }
        Ok(())
    }

    /// Folds in every change so far, in slices as large as memory allows. It is for the end of an
    /// import.
    pub fn fold_all(mut self) -> Result<()> {
        let head = LogState::get(&self.context.rows()?)?.head;
        while self.advance(Urgency::Through(head))? {}
        Ok(())
    }

    /// Folds enough to keep pace with the writers, and returns whether there was a fold to work on.
    /// After an error the fold starts anew.
    fn advance(&mut self, urgency: Urgency) -> Result<bool> {
        let context = self.context;
        let rows = context.rows()?;
        let log = LogState::get(&rows)?;
        let is_due = match urgency {
            Urgency::WhenDue => hashes::is_fold_due(log, &context.policy),
            Urgency::Through(change) => log.folded < change.min(log.head),
        };
        let mut fold = match self.fold.take().filter(|fold| fold.continues(log)) {
            Some(fold) => fold,
            None if is_due => {
                // A fold goes on after a failure of the database. So the changes that it reads are
                // synced first, or it could index some that the failure has lost.
                context.database.flush()?;
                Fold::begin(log, context.sorter())
            }
            None => return Ok(false),
        };
        let new_changes = fold.take_new_changes(log);
        let (slice_rows, mut rows_left) = match urgency {
            Urgency::WhenDue => {
                (new_changes.max(SLICE_ROWS), (new_changes * ROWS_PER_CHANGE).max(SLICE_ROWS))
            }
            Urgency::Through(_) => (u64::MAX, u64::MAX),
        };
        if fold.is_reading() {
            fold.read(&rows, rows_left.saturating_mul(READS_PER_ROW))?;
        }
        drop(rows);
        while !fold.is_reading() && rows_left > 0 {
            let (slice, row_count) = fold.next_slice(slice_rows, context.budget.sort)?;
            rows_left = rows_left.saturating_sub(row_count);
            let goes_on = context.in_slice(|turn| {
                turn.run(column::PREFIX, context.budget.step(), |mut transaction| {
                    let goes_on = fold.write(slice, &mut transaction.rows)?;
                    transaction.commit(Durability::Synced)?;
                    Ok(goes_on)
                })
            })?;
            if !goes_on {
                return Ok(true);
            }
        }
        *self.fold = Some(fold);
        Ok(true)
    }
}

/// Takes a fold that is due a little further, unless another thread holds the [`FoldLock`].
pub fn keep_pace(context: &Context) -> Result<()> {
    // The caller must get as far as its turn, which is where a failed database is opened again.
    if !context.database.health().is_working() {
        return Ok(());
    }
    let is_first_write = !context.has_written.swap(true, Relaxed);
    let Some(fold) = context.fold.try_lock() else { return Ok(()) };
    let mut fold_lock = FoldLock { context, fold };
    // An unfinished fold is lost when the process exits. So the first write finishes it, or a
    // series of commands that each write once would never get to its end.
    let result = if is_first_write {
        fold_lock.finish_if_due()
    } else {
        fold_lock.advance(Urgency::WhenDue).map(drop)
    };
    match result {
        // The sort may lack room for its file, and the caller's write may be what makes room.
        Err(Error::Io(cause)) => {
            log::warn!("the hash index could not be brought up to date: {cause}");
            Ok(())
        }
        result => result,
    }
}
