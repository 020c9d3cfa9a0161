//! Reading a change log that may be damaged. It cannot be rebuilt, so a repair begins it afresh.

use sealkv_backend::{Direction, KeyRange};

use super::fault::RowFault;
use crate::{
    Result,
    db::{Rows, copy::Loader},
    record::codec::Reader,
    store::{
        feed::cursor,
        schema::{
            changes::{LogEntry, LogState},
            column,
            count::MAX_COUNT,
            meta,
        },
    },
};

/// The log's state, unless it makes no sense.
pub fn read_state(rows: &Rows) -> Result<Option<LogState>> {
    let Some(row) = rows.snapshot().get(column::META, meta::LOG.as_bytes())? else {
        return Ok(Some(LogState::default()));
    };
    Ok(serde_json::from_slice(&row).ok().filter(LogState::is_plausible))
}

/// Checks a block that should follow change number `previous`, and returns its last change.
pub fn check_block(key: &[u8], block: &[u8], previous: Option<u64>) -> Result<u64, RowFault> {
    let mut block = Reader(block);
    let first = block.u64()?;
    if !(1..=MAX_COUNT).contains(&first) || previous.is_some_and(|last| last + 1 != first) {
        return Err("it does not follow the block before it".into());
    }
    let mut last = first - 1;
    while !block.is_empty() {
        LogEntry::read(&mut block)?;
        last += 1;
    }
    if key == last.to_be_bytes() { Ok(last) } else { Err("it ends at another change".into()) }
}

/// Empties the log, and returns its new state. It starts a new epoch, so every cursor gets a gap.
pub fn clear(rows: &Rows, loader: &mut Loader<'_>) -> Result<LogState> {
    let mut head = read_state(rows)?.unwrap_or_default().head;
    let mut blocks = rows.snapshot().scan(column::CHANGES, &KeyRange::all(), Direction::Forward)?;
    while let Some((key, block)) = blocks.next()? {
        head = head.max(check_block(key, block, None).unwrap_or(0));
        loader.write(column::CHANGES, key, None)?;
    }
    // If the true head was lost too, later changes may reuse numbers that watchers have seen. A
    // new epoch keeps them apart, and so makes any head safe.
    let epoch = cursor::new_epoch()?.to_string();
    loader.write(column::META, meta::EPOCH.as_bytes(), Some(epoch.as_bytes()))?;
    // A head near its limit comes from damage, and would leave the log no room to grow.
    let head = head % (MAX_COUNT / 2) + 1;
    Ok(LogState { head, folded: head, trimmed: head, bytes: 0 })
}
