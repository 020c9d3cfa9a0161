//! How every transaction on the store begins and ends.
//!
//! What is due is swept in slices, between which the turn passes to whoever waits for it.

use sealkv_backend::Durability;

use super::{
    context::Context,
    displace,
    expiry::{self, Allowance},
    fold, retire,
    writer::Writer,
};
use crate::{Result, db::Turn, store::schema::column};

/// Runs `work` as the only writer, on a store from which all that is due has been swept, and
/// commits what it wrote. After an error, only its whole steps remain.
pub fn transact<T>(
    context: &Context,
    durability: Durability,
    work: impl FnOnce(&mut Writer<'_>) -> Result<T>,
) -> Result<T> {
    let mut work = Some(work);
    let mut sweep_then_work = |writer: &mut Writer<'_>| {
        expiry::sweep(writer, &mut Allowance::slice())?;
        work.take_if(|_| writer.is_swept).map(|work| work(writer)).transpose()
    };
    if let Some(value) = transact_unswept(context, durability, &mut sweep_then_work)? {
        return Ok(value);
    }
    loop {
        if let Some(value) = transact_slice(context, &mut sweep_then_work)? {
            return Ok(value);
        }
    }
}

/// Runs one slice of background work, and syncs it so that the space which it frees can be used by
/// the next. It does no folding, because a fold needs disk space and the slice may have to free
/// some first.
pub(in crate::store) fn transact_slice<T>(
    context: &Context,
    work: impl FnOnce(&mut Writer<'_>) -> Result<T>,
) -> Result<T> {
    context.in_slice(|turn| {
        transact_bare(context, turn, Durability::Synced, |writer| with_tidying(writer, work))
    })
}

/// Like [`transact`], but with no sweep before. So `work` must call [`expiry::sweep_key`] for each
/// key that it judges.
pub(super) fn transact_unswept<T>(
    context: &Context,
    durability: Durability,
    work: impl FnOnce(&mut Writer<'_>) -> Result<T>,
) -> Result<T> {
    fold::keep_pace(context)?;
    let turn = Turn::take(&context.database);
    transact_bare(context, turn, durability, |writer| with_tidying(writer, work))
}

/// Runs `work` and commits it, and does nothing else. So `work` must not judge records: it could
/// meet some that have expired.
pub(in crate::store) fn transact_bare<'a, T>(
    context: &'a Context,
    turn: Turn<'a>,
    durability: Durability,
    work: impl FnOnce(&mut Writer<'_>) -> Result<T>,
) -> Result<T> {
    let mut has_changes = false;
    let result = turn.run(column::PREFIX, context.budget.step(), |transaction| {
        let mut writer = Writer::open(context, transaction)?;
        let head = writer.head();
        let result = work(&mut writer);
        // Even work that failed may have committed steps, of which watchers must hear.
        has_changes = writer.head() != head;
        let value = result?;
        writer.commit(durability)?;
        Ok(value)
    });
    if has_changes {
        context.listeners.wake();
    }
    result
}

/// Runs `work`, and then brings the retired entries, the displaced records and the change log back
/// within their limits.
fn with_tidying<T>(
    writer: &mut Writer<'_>,
    work: impl FnOnce(&mut Writer<'_>) -> Result<T>,
) -> Result<T> {
    let head = writer.head();
    let value = work(writer)?;
    retire::evict_excess(writer)?;
    displace::evict_excess(writer)?;
    writer.trim_log(writer.head() - head)?;
    Ok(value)
}
