//! Upkeep: the background work of sweeping, pruning and folding, all of it in slices.

use std::{
    sync::atomic::Ordering::{Relaxed, SeqCst},
    time::Duration,
};

use sealkv_backend::Durability;

use super::{
    compaction::compact_if_stuck,
    context::Context,
    expiry::{self, Allowance},
    fold::FoldLock,
    transaction::{transact, transact_bare, transact_slice},
    writer::Writer,
};
use crate::{
    Result,
    db::Turn,
    record::Moment,
    store::schema::{column, deadline_bounds, meta},
};

const PRUNE_PERIOD: Duration = Duration::from_secs(3600);
const PRUNE_BLOCKS: u64 = 144;
/// The most deadlines that a block's commit waits for.
#[cfg(feature = "ledger")]
const BLOCK_DEADLINES: u64 = 1024;
/// How far the stored confirmed time may lag on a store that nobody writes to. A restart after a
/// longer lag would look like a long stop.
const SAVE_PERIOD: Duration = Duration::from_secs(300);

/// Believes the clock, removes the free records that have expired, and returns their number.
pub fn prune(context: &Context) -> Result<u64> {
    // The host's clock is asked within a turn, where its panic becomes an error.
    transact_bare(context, Turn::take(&context.database), Durability::Deferred, |_| {
        context.timekeeper.believe_wall_clock();
        Ok(())
    })?;
    let _no_fold_meanwhile = FoldLock::take(context);
    in_slices(context, prune_within)
}

/// Does all that is due, and returns how many records were pruned.
pub fn maintain(context: &Context) -> Result<u64> {
    // Writers would otherwise pay for folding all the changes that a long sweep makes.
    let fold_lock = FoldLock::take(context);
    let pruned = in_slices(context, |writer, allowance| {
        log_clock(writer);
        let saved = writer.stored_confirmed_time()?.unwrap_or_default();
        if Duration::from_millis(saved.0.abs_diff(writer.time.confirmed.0)) >= SAVE_PERIOD {
            writer.save_time_and_sent_mark()?;
        }
        do_what_is_due(writer, allowance)
    })?;
    fold_lock.finish_if_due()?;
    compact_if_stuck(context)?;
    Ok(pruned)
}

/// Sweeps all that is due, while other writers go on.
pub(in crate::store) fn finish_sweep(context: &Context) -> Result<()> {
    transact(context, Durability::Synced, |_| Ok(()))
}

/// Sweeps one slice if there are expiries that the change log lacks, and returns whether it did.
pub fn log_expiries(context: &Context) -> Result<bool> {
    let is_working = || context.database.health().is_working();
    if !is_working() || !deadline_bounds::is_sweep_due(&context.rows()?, context.now())? {
        return Ok(false);
    }
    match transact_slice(context, |writer| expiry::sweep(writer, &mut Allowance::slice())) {
        // A watcher only reads, so it goes on when the database stops taking writes.
        Err(_) if !is_working() => Ok(false),
        swept => swept.map(|()| true),
    }
}

/// Does one slice of the expiry and pruning that a new block makes due.
///
/// It runs on the thread that committed the block, so it waits for no other writer. Later
/// blocks and commits go on with what it leaves undone.
#[cfg(feature = "ledger")]
pub fn after_block(context: &Context) -> Result<()> {
    context.is_upkeep_owed.store(true, SeqCst);
    let Some(turn) = Turn::take_if_free(&context.database) else { return Ok(()) };
    transact_bare(context, turn, Durability::Synced, |writer| {
        do_slice(writer, Allowance(BLOCK_DEADLINES))
    })
}

/// Sweeps within `allowance`, and goes on with the pruning that blocks have left, if there is any.
pub(super) fn do_slice(writer: &mut Writer<'_>, mut allowance: Allowance) -> Result<()> {
    let context = writer.context;
    if !context.is_upkeep_owed.swap(false, SeqCst) {
        return expiry::sweep(writer, &mut allowance);
    }
    do_what_is_due(writer, &mut allowance)?;
    // A block may have come since this transaction read the height.
    if allowance.is_used_up() || context.height() != Some(writer.now.height) {
        context.is_upkeep_owed.store(true, SeqCst);
    }
    Ok(())
}

/// Runs `work` again and again until it leaves some of its allowance, and returns how many records
/// it pruned.
fn in_slices(
    context: &Context,
    work: impl Fn(&mut Writer<'_>, &mut Allowance) -> Result<()>,
) -> Result<u64> {
    let mut pruned = 0;
    loop {
        let mut allowance = Allowance::slice();
        pruned += transact_slice(context, |writer| {
            work(writer, &mut allowance)?;
            Ok(writer.pruned)
        })?;
        if !allowance.is_used_up() {
            return Ok(pruned);
        }
    }
}

fn do_what_is_due(writer: &mut Writer<'_>, allowance: &mut Allowance) -> Result<()> {
    if is_prune_due(writer)? {
        prune_within(writer, allowance)
    } else {
        expiry::sweep(writer, allowance)
    }
}

/// Says in the log when the clock comes into doubt, and when that ends.
fn log_clock(writer: &Writer<'_>) {
    let doubt = writer.time.doubt;
    if writer.context.was_clock_in_doubt.swap(doubt.is_some(), Relaxed) == doubt.is_some() {
        return;
    }
    match doubt {
        Some(doubt) => log::warn!("no Mirror and no write with a time to live is taken: {doubt}"),
        None => log::info!("the clock is no longer in doubt"),
    }
}

fn is_prune_due(writer: &Writer<'_>) -> Result<bool> {
    let last: Moment = writer.rows().get_json(column::META, meta::LAST_PRUNE)?.unwrap_or_default();
    let Moment { time, height } = writer.confirmed();
    // A clock that went back also counts, or pruning would stop until it had caught up.
    let is_recent = (last.time..last.time + PRUNE_PERIOD).contains(&time);
    Ok(!is_recent || height.0 / PRUNE_BLOCKS > last.height.0 / PRUNE_BLOCKS)
}

/// A prune that uses up its allowance is not recorded as done, and so stays due.
fn prune_within(writer: &mut Writer<'_>, allowance: &mut Allowance) -> Result<()> {
    expiry::sweep_and_prune(writer, allowance)?;
    if !allowance.is_used_up() {
        let now = writer.confirmed();
        writer.rows_mut().put_json(column::META, meta::LAST_PRUNE, &now);
    }
    Ok(())
}
