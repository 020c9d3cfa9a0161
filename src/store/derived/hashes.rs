//! The index from record hash to key.
//!
//! Hashes are random, so writing each with its record would dirty a page apiece. The newest
//! changes, called the tail, are left out of the index until there are many of them. A fold then
//! writes them in sorted order. A look-up searches the index, and then the tail in the change log.

use std::{collections::BTreeMap, mem, ops::ControlFlow};

use sealkv_backend::{Batch, Durability};

use super::tail::{MAX_TAIL, TailIndex};
use crate::{
    Result,
    db::{Database, Rows, SortedRows, Sorter, Transaction},
    record::Hash,
    store::{
        feed::log,
        read::Active,
        rules::policy::Policy,
        schema::{
            changes::{ChangeKind, LogEntry, LogState},
            column,
            hashes::{self, shorten},
        },
    },
};

/// The value in a sorted tail of an index row that is to be removed. A row to add has no value.
pub const REMOVED: &[u8] = &[0];

/// A fold that is under way. It holds no snapshot between its slices.
///
/// Until its last slice the log's state says that nothing of it is folded. So look-ups go on
/// searching the whole tail, and after a crash it is folded again, which does no harm.
pub(crate) struct Fold {
    /// It takes in the changes after this one.
    after: u64,
    through: u64,
    /// The log's head at the time of the last slice.
    seen_head: u64,
    stage: Stage,
}

enum Stage {
    Reading { sorter: Sorter, last_read: u64 },
    Writing(SortedRows),
    Ended,
}

/// The keys of the active records that have any of these hashes.
pub fn find_keys(
    active: Active<'_>,
    database: &Database,
    tail: &TailIndex,
    wanted: &[Hash],
) -> Result<BTreeMap<Hash, Vec<u8>>> {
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

    let missing = Vec::from_iter(in_tail.keys().copied());
    tail.search(database, active.rows, missing.into_iter(), |entry| {
        if let Some(key) = in_tail.get_mut(&entry.hash) {
            *key = Some(entry.key.to_vec());
        }
    })?;
    for record in active.returned()? {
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

/// Whether the tail is long enough to fold, or keeps the log from being trimmed for too long.
pub fn is_fold_due(log: LogState, policy: &Policy) -> bool {
    let is_all_tail = log.trimmed == log.folded && log.head > log.folded;
    log.head - log.folded >= MAX_TAIL || (is_all_tail && log.bytes > log::max_bytes(policy))
}

/// Writes the committed changes after number `folded` to the index, in commits of `step_bytes`. It
/// is for a transaction that is too long to wait for a [`Fold`].
pub fn fold_at_once(
    transaction: &mut Transaction<'_>,
    folded: u64,
    sorter: Sorter,
    step_bytes: usize,
) -> Result<()> {
    for row in sorted_tail(&transaction.rows, folded, sorter)? {
        let (row_key, value) = row?;
        write_row(&mut transaction.rows.writes, row_key, &value);
        if transaction.rows.writes.size_bytes() >= step_bytes {
            transaction.commit(Durability::Deferred)?;
        }
    }
    Ok(())
}

/// The index rows that the changes after number `folded` add or remove, one to a key.
pub fn sorted_tail(rows: &Rows, folded: u64, sorter: Sorter) -> Result<SortedRows> {
    let mut sorter = keeping_the_last(sorter);
    log::each_change(rows, folded, |_, entry| {
        push_rows(&mut sorter, &entry)?;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(sorter.into_sorted())
}

impl Fold {
    /// Begins to fold the whole tail of `log`.
    pub fn begin(log: LogState, sorter: Sorter) -> Self {
        let stage = Stage::Reading { sorter: keeping_the_last(sorter), last_read: log.folded };
        Self { after: log.folded, through: log.head, seen_head: log.head, stage }
    }

    /// False if the index has been brought further in another way, such as by a repair.
    pub fn continues(&self, log: LogState) -> bool {
        log.folded == self.after && log.head >= self.through
    }

    /// How many changes have been made since this was last asked.
    pub fn take_new_changes(&mut self, log: LogState) -> u64 {
        log.head.saturating_sub(mem::replace(&mut self.seen_head, log.head))
    }

    pub fn is_reading(&self) -> bool {
        matches!(self.stage, Stage::Reading { .. })
    }

    /// Sorts in up to `limit` more changes.
    pub fn read(&mut self, rows: &Rows, limit: u64) -> Result<()> {
        let Stage::Reading { mut sorter, last_read } = mem::replace(&mut self.stage, Stage::Ended)
        else {
            unreachable!("the caller has asked whether it is reading");
        };
        let last = self.through.min(last_read.saturating_add(limit));
        log::each_change(rows, last_read, |number, entry| {
            push_rows(&mut sorter, &entry)?;
            Ok(if number == last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        self.stage = if last == self.through {
            Stage::Writing(sorter.into_sorted())
        } else {
            Stage::Reading { sorter, last_read: last }
        };
        Ok(())
    }

    /// The next index rows, and their number.
    pub fn next_slice(&mut self, max_rows: u64, max_bytes: usize) -> Result<(Batch, u64)> {
        let mut slice = Batch::new();
        let mut count = 0;
        while count < max_rows
            && slice.size_bytes() < max_bytes
            && let Stage::Writing(sorted) = &mut self.stage
        {
            match sorted.next().transpose()? {
                Some((row_key, value)) => write_row(&mut slice, row_key, &value),
                None => self.stage = Stage::Ended,
            }
            count += 1;
        }
        Ok((slice, count))
    }

    /// Makes `slice` the writes of a new transaction, and returns whether another is to follow.
    pub fn write(&self, slice: Batch, rows: &mut Rows) -> Result<bool> {
        let log = LogState::get(rows)?;
        if !self.continues(log) {
            return Ok(false);
        }
        rows.writes = slice;
        let has_ended = matches!(self.stage, Stage::Ended);
        if has_ended {
            LogState { folded: self.through, ..log }.put(rows);
        }
        Ok(!has_ended)
    }
}

fn keeping_the_last(sorter: Sorter) -> Sorter {
    sorter.combining(|_, later| later.to_vec())
}

fn push_rows(sorter: &mut Sorter, entry: &LogEntry<'_>) -> Result<()> {
    if let Some(replaced) = entry.replaced {
        sorter.push(&hashes::row_key(replaced, entry.key), REMOVED)?;
    }
    if entry.kind == Some(ChangeKind::Put) {
        sorter.push(&hashes::row_key(shorten(entry.hash), entry.key), &[])?;
    }
    Ok(())
}

fn write_row(writes: &mut Batch, row_key: Vec<u8>, value: &[u8]) {
    if value == REMOVED {
        writes.delete(column::HASHES, row_key);
    } else {
        writes.put(column::HASHES, row_key, []);
    }
}
