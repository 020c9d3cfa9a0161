//! Giving back the room in the files, when nothing else would let new records in again.
//!
//! A compaction makes readers and writers wait, so upkeep does one only if it knows that the files
//! hold unused space.

use std::time::{Duration, Instant};

use sealkv_backend::{Backend, Durability};

use super::{context::Context, transaction::transact_bare};
use crate::{
    Result,
    db::Turn,
    store::schema::{column, counters, meta},
};

/// The wait after a compaction that was refused, as it is while a reader has a snapshot.
const RETRY_PERIOD: Duration = Duration::from_secs(600);

/// Compacts a full database if slow readers have made it grow, or if an eighth of its records have
/// gone and the disk is too short of room to put new ones in their place.
pub(super) fn compact_if_stuck(context: &Context) -> Result<()> {
    let database = &context.database;
    if !context.is_disk_full()? {
        return Ok(());
    }
    let rows = context.rows()?;
    let high_water: u64 = rows.get_json(column::META, meta::HIGH_WATER)?.unwrap_or(0);
    let has_shrunk = counters::stored_bytes(&rows)? < high_water - high_water / 8;
    drop(rows);
    if !(database.was_grown_by_readers() || (has_shrunk && database.is_reserve_low())) {
        return Ok(());
    }

    let mut refused_at = context.compaction_refused_at.lock();
    if refused_at.is_some_and(|at| at.elapsed() < RETRY_PERIOD) {
        return Ok(());
    }
    log::warn!("the database is full, and is being compacted to take new records again");
    *refused_at = Some(Instant::now());
    match database.compact() {
        Err(sealkv_backend::Error::Busy) => return Ok(()),
        compacted => compacted?,
    }
    *refused_at = None;

    // The files no longer have room for more than they hold.
    transact_bare(context, Turn::take(database), Durability::Synced, |writer| {
        writer.set_high_water(counters::stored_bytes(writer.rows())?);
        Ok(())
    })
}
