//! Checking the change log. A damaged one cannot be rebuilt, so it is begun afresh.

use sealkv_backend::{Direction, KeyRange};

use super::{Fault, Inspection};
use crate::{
    Result,
    record::codec::Reader,
    store::{
        changes::{Entry, LogState, STATE_KEY},
        copy::{self, Loader},
        rows::{MAX_COUNT, Rows, column},
    },
};

impl Inspection<'_> {
    /// Returns the log's state if the log is sound.
    pub fn check_log(&mut self, rows: &Rows) -> Result<Option<LogState>> {
        let Self { progress, findings, .. } = self;
        let state = read_state(rows)?;
        let (mut last, mut is_sound) = (state.map(|state| state.trimmed), true);
        copy::each_row_of(rows.snapshot(), column::CHANGES, *progress, |key, block| {
            findings.checked.index_rows += 1;
            last = check_block(key, block, last)
                .map_err(|fault| findings.note(column::CHANGES, key, fault))
                .ok();
            is_sound &= last.is_some();
            Ok(())
        })?;
        if state.is_none_or(|state| is_sound && last != Some(state.head)) {
            let fault = "it does not describe the change log".into();
            findings.note(column::META, STATE_KEY.as_bytes(), fault);
            is_sound = false;
        }
        Ok(state.filter(|_| is_sound))
    }
}

/// The log's state, unless it makes no sense.
pub(super) fn read_state(rows: &Rows) -> Result<Option<LogState>> {
    let row = rows.snapshot().get(column::META, STATE_KEY.as_bytes())?;
    let state = row.map_or(Some(LogState::default()), |row| serde_json::from_slice(&row).ok());
    Ok(state.filter(LogState::is_plausible))
}

/// Empties the log, and returns a state that is past every cursor, so that each gets a gap.
pub(super) fn clear(rows: &Rows, loader: &mut Loader<'_>) -> Result<LogState> {
    let mut head = read_state(rows)?.unwrap_or_default().head;
    let mut blocks = rows.snapshot().scan(column::CHANGES, &KeyRange::all(), Direction::Forward)?;
    while let Some((key, block)) = blocks.next()? {
        head = head.max(check_block(key, block, None).unwrap_or(0));
        loader.write(column::CHANGES, key, None)?;
    }
    // If the head was lost too, later changes may reuse numbers that watchers have seen.
    let mut fresh = rows.clone();
    fresh.start_epoch()?;
    for (key, row) in fresh.overlay.range(column::META, &KeyRange::all()) {
        loader.write(column::META, key, row)?;
    }
    // Only damage brings a head near its limit, and the new epoch makes any number safe.
    let head = head % (MAX_COUNT / 2) + 1;
    Ok(LogState { head, folded: head, trimmed: head, bytes: 0 })
}

/// Returns the number of the block's last change.
fn check_block(key: &[u8], block: &[u8], previous: Option<u64>) -> Result<u64, Fault> {
    let mut block = Reader(block);
    let first = block.u64()?;
    if !(1..=MAX_COUNT).contains(&first) || previous.is_some_and(|last| last + 1 != first) {
        return Err("it does not follow the block before it".into());
    }
    let mut last = first - 1;
    while !block.is_empty() {
        Entry::read(&mut block)?;
        last += 1;
    }
    if key == last.to_be_bytes() { Ok(last) } else { Err("it ends at another change".into()) }
}
