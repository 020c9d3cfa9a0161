//! The index from record hash to key.
//!
//! Hashes are random, so writing each with its record would dirty a page apiece. The newest
//! changes, called the tail, are left out of the index until there are many of them. A fold then
//! writes them in sorted order. A look-up searches the index, and then the tail in the change log.

use std::{collections::BTreeMap, ops::ControlFlow};

use sealkv_backend::Durability;

use crate::{
    Result,
    db::{Rows, SortedRows, Sorter, Transaction},
    record::Hash,
    store::{
        feed::log,
        read::Active,
        schema::{
            changes::{ChangeKind, LogState},
            column,
            hashes::{self, shorten},
        },
    },
};

/// The tail may be this many times as long as the commit in hand. So it is long during bulk
/// writes, when folds should be few, and short otherwise, when look-ups should be quick.
const TAIL_PER_CHANGE: u64 = 16;
const MIN_TAIL: u64 = 1024;
const MAX_TAIL: u64 = 1 << 18;

/// The value in a sorted tail of an index row that is to be removed. A row to add has no value.
pub const REMOVED: &[u8] = &[0];

/// The keys of the active records that have any of these hashes. The tail is read at most once.
pub fn find_keys(active: Active<'_>, wanted: &[Hash]) -> Result<BTreeMap<Hash, Vec<u8>>> {
    let holds = |key: &[u8], hash| -> Result<bool> {
        Ok(active.get(key)?.is_some_and(|record| record.hash() == hash))
    };
    let mut found = BTreeMap::new();
    // The hashes that the index lacks, each with the last key that the tail has for it.
    let mut in_tail = BTreeMap::new();
    for &hash in wanted {
        for key in hashes::candidates(active.rows, hash) {
            let key = key?;
            if holds(&key, hash)? {
                found.insert(hash, key);
            }
        }
        if !found.contains_key(&hash) {
            in_tail.insert(hash, None);
        }
    }
    if in_tail.is_empty() {
        return Ok(found);
    }

    log::each_change(active.rows, LogState::get(active.rows)?.folded, |_, entry| {
        if let Some(key) = in_tail.get_mut(&entry.hash) {
            *key = Some(entry.key.to_vec());
        }
        Ok(ControlFlow::Continue(()))
    })?;
    for record in active.returned() {
        let record = record?;
        if let Some(key) = in_tail.get_mut(&record.hash()) {
            *key = Some(record.key_bytes().to_vec());
        }
    }
    for (hash, key) in in_tail {
        if let Some(key) = key
            && holds(&key, hash)?
        {
            found.insert(hash, key);
        }
    }
    Ok(found)
}

/// Whether the tail is long enough to fold, after a commit of so many changes.
pub fn is_fold_due(log: LogState, changes: u64) -> bool {
    log.head - log.folded >= changes.saturating_mul(TAIL_PER_CHANGE).clamp(MIN_TAIL, MAX_TAIL)
}

/// Writes the committed changes after number `folded` to the index, in commits of `step_bytes`.
///
/// After a crash the tail is folded again, which does no harm.
pub fn fold(
    transaction: &mut Transaction<'_>,
    folded: u64,
    sorter: Sorter,
    step_bytes: usize,
) -> Result<()> {
    for row in sorted_tail(&transaction.rows, folded, sorter)? {
        let (row_key, value) = row?;
        let writes = &mut transaction.rows.writes;
        if value == REMOVED {
            writes.delete(column::HASHES, row_key);
        } else {
            writes.put(column::HASHES, row_key, value);
        }
        if writes.size_bytes() >= step_bytes {
            transaction.commit(Durability::Deferred)?;
        }
    }
    Ok(())
}

/// The index rows that the changes after number `folded` add or remove, one to a key.
pub fn sorted_tail(rows: &Rows, folded: u64, sorter: Sorter) -> Result<SortedRows> {
    let mut sorter = sorter.combining(|_, later| later.to_vec());
    log::each_change(rows, folded, |_, entry| {
        if let Some(replaced) = entry.replaced {
            sorter.push(&hashes::row_key(replaced, entry.key), REMOVED)?;
        }
        if entry.kind == Some(ChangeKind::Put) {
            sorter.push(&hashes::row_key(shorten(entry.hash), entry.key), &[])?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(sorter.into_sorted())
}
