//! Rebuilding the indexes from a recount.
//!
//! A rebuild takes many commits. So its intent is synced first, and a store that is opened with
//! the intent still there finishes the rebuild before anything else.
//!
//! Unlike most long work, it keeps the turn throughout. It runs only on indexes that are known to
//! be wrong. A writer would judge quotas by them, and add to them after they had been recounted.

use super::{
    change_log,
    recount::{self, INDEXES},
};
use crate::{
    Error, Result,
    db::{
        Rows, Turn,
        copy::{Loader, Progress},
    },
    store::{
        schema::{changes::LogState, column, meta},
        write::context::Context,
    },
};

/// Finishes a rebuild that was cut short.
pub fn resume(context: &Context) -> Result<()> {
    let Some(clears_log) = read_intent(context)? else { return Ok(()) };
    log::warn!("finishing a rebuild of the indexes that was interrupted");
    as_only_writer(context, |_| {
        run(context, clears_log, &mut |_| Ok(()))?;
        Ok(())
    })
}

/// Runs a repair while no one else writes records. If it fails with its intent stored, the indexes
/// are half rebuilt, so readers stay on the earlier state and all writing stops.
pub(super) fn as_only_writer(
    context: &Context,
    repair: impl FnOnce(Rows) -> Result<()>,
) -> Result<()> {
    let turn = Turn::take(&context.database);
    let result = turn.run(column::PREFIX, context.budget.step(), |transaction| {
        match repair(transaction.rows) {
            Err(error)
                if !matches!(error, Error::Storage(_)) && read_intent(context)?.is_some() =>
            {
                Err(error.into_storage_failure())
            }
            result => result,
        }
    });
    context.listeners.wake();
    result
}

/// Makes sure that the store is not used again before a rebuild has run to its end.
pub(super) fn store_intent(context: &Context, clears_log: bool) -> Result<()> {
    let mut loader = Loader::new(&*context.database, context.budget);
    let intent = clears_log.to_string();
    loader.write(column::META, meta::REBUILD.as_bytes(), Some(intent.as_bytes()))?;
    loader.sync()
}

/// Makes every index equal to a recount, and returns those in which a row changed. The caller is
/// the only writer, and has stored its intent.
pub(super) fn run(
    context: &Context,
    clears_log: bool,
    progress: Progress<'_>,
) -> Result<Vec<&'static str>> {
    let rows = Rows::new(context.database.latest()?);
    let mut loader = Loader::new(&*context.database, context.budget);
    let log = match change_log::read_state(&rows)? {
        // The rebuilt hash index covers every change, so it has no tail.
        Some(log) if !clears_log => LogState { folded: log.head, ..log },
        _ => change_log::clear(&rows, &mut loader)?,
    };
    let mut changed_columns = Vec::new();
    let recounts = recount::recount(context, &rows, log.head, progress)?;
    for (index, recounted) in INDEXES.iter().zip(recounts) {
        let mut has_changed = false;
        index.compare(index.stored(&rows), recounted, progress, |difference| {
            has_changed = true;
            loader.write(index.column, &difference.key, difference.expected.as_deref())
        })?;
        if has_changed {
            changed_columns.push(index.column);
        }
    }
    let log = serde_json::to_vec(&log).expect("numbers always serialise");
    loader.write(column::META, meta::LOG.as_bytes(), Some(&log))?;
    loader.write(column::META, meta::DEADLINE_BOUNDS.as_bytes(), None)?;
    loader.write(column::META, meta::REBUILD.as_bytes(), None)?;
    loader.sync()?;
    Ok(changed_columns)
}

/// If a rebuild is unfinished, whether it is to clear the change log. A garbled intent says yes,
/// which is always safe.
fn read_intent(context: &Context) -> Result<Option<bool>> {
    let intent = context.database.latest()?.get(column::META, meta::REBUILD.as_bytes())?;
    Ok(intent.map(|clears_log| clears_log != b"false"))
}
