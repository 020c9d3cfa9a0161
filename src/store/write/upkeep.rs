//! Upkeep: the background work of pruning expired records and updating the Merkle trees.

use std::{
    sync::atomic::Ordering::{Relaxed, SeqCst},
    time::Duration,
};

use sealkv_backend::Durability;

use super::{
    context::Context,
    expiry::{self, Allowance},
    transaction::{transact, transact_bare},
    writer::Writer,
};
use crate::{
    Result,
    db::Turn,
    record::Moment,
    store::{
        derived::tree,
        schema::{column, meta},
    },
};

const PRUNE_PERIOD: Duration = Duration::from_secs(3600);
const PRUNE_BLOCKS: u64 = 144;
/// Upkeep does not update the trees if there were more changes than this since its last run. One
/// rebuild after a flood of writes costs less than many updates during it.
const CALM_CHANGES: u64 = 2048;
/// The trees are left alone until they lack this many changes.
const TREE_LAG_CHANGES: u64 = 256;
/// The most deadlines that a block's commit waits for.
const SLICE_DEADLINES: u64 = 1024;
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
    transact(context, Durability::Synced, |writer| prune_within(writer, Allowance::unlimited()))
}

/// Does all that is due, and returns how many records were pruned.
pub fn maintain(context: &Context) -> Result<u64> {
    transact(context, Durability::Synced, |writer| {
        log_clock(writer);
        let head = writer.head();
        let recent_changes = head.abs_diff(context.maintained_head.swap(head, Relaxed));
        if recent_changes <= CALM_CHANGES && tree::lag(writer.rows(), head)? >= TREE_LAG_CHANGES {
            writer.update_trees()?;
        }
        let saved = writer.stored_confirmed_time()?.unwrap_or_default();
        if Duration::from_millis(saved.0.abs_diff(writer.time.confirmed.0)) >= SAVE_PERIOD {
            writer.save_time_and_sent_mark()?;
        }
        if is_prune_due(writer)? { prune_within(writer, Allowance::unlimited()) } else { Ok(0) }
    })
}

/// Does one slice of the expiry and pruning that a new block makes due.
///
/// It runs on the thread that committed the block, so it waits for no other writer. What it
/// leaves is owed, and later blocks and commits go on with it.
#[cfg(feature = "ledger")]
pub fn after_block(context: &Context) -> Result<()> {
    context.is_upkeep_owed.store(true, SeqCst);
    let Some(turn) = Turn::take_if_free(&context.database) else { return Ok(()) };
    transact_bare(context, turn, Durability::Synced, |writer| do_owed_slice(writer, 0))
}

/// Does one slice of the upkeep that blocks have left, if there is any.
///
/// The slice grows with the `records_written` beside it, so that pruning keeps up with writing.
pub(super) fn do_owed_slice(writer: &mut Writer<'_>, records_written: u64) -> Result<()> {
    let context = writer.context;
    if !context.is_upkeep_owed.swap(false, SeqCst) {
        return Ok(());
    }
    let mut allowance = Allowance(SLICE_DEADLINES + records_written);
    expiry::sweep(writer, &mut allowance)?;
    let is_swept = !allowance.is_used_up();
    if is_swept && is_prune_due(writer)? {
        prune_within(writer, allowance)?;
    }
    // A block may have come since this transaction read the height.
    if !is_swept || is_prune_due(writer)? || context.height() != Some(writer.now.height) {
        context.is_upkeep_owed.store(true, SeqCst);
    }
    Ok(())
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
fn prune_within(writer: &mut Writer<'_>, mut allowance: Allowance) -> Result<u64> {
    let pruned = expiry::prune(writer, &mut allowance)?;
    if !allowance.is_used_up() {
        let now = writer.confirmed();
        writer.rows_mut().put_json(column::META, meta::LAST_PRUNE, &now);
    }
    Ok(pruned)
}
