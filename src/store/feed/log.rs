//! Writing and reading the change log. Peers are notified from it, and it feeds the hash index
//! and the Merkle trees.

use std::{mem, ops::ControlFlow};

use sealkv_backend::{Direction, KeyRange};

use crate::{
    Result,
    db::{Rows, damaged},
    record::{
        Moment, Record,
        codec::{Put, Reader},
    },
    store::rules::policy::Policy,
    store::schema::{
        changes::{ChangeKind, LogEntry, LogState, Notice},
        column,
        hashes::shorten,
        slot::Slot,
    },
};

/// A block is closed at this size. With the entry that reaches it, it still fits in 16 KiB.
const BLOCK_BYTES: usize = 15_900;
/// The log is trimmed once it is this far past its limit, so that most commits need not scan it.
const TRIM_BYTES: u64 = 16 << 10;

/// The growing end of the log.
pub struct LogWriter {
    pub state: LogState,
    /// The state that the rows hold.
    saved: LogState,
    open_block: Vec<u8>,
}

impl LogWriter {
    pub fn open(rows: &Rows) -> Result<Self> {
        let state = LogState::get(rows)?;
        Ok(Self { state, saved: state, open_block: Vec::new() })
    }

    /// Logs that a key goes from `old` to `new`. A change that no reader sees is left out.
    pub fn append(&mut self, rows: &mut Rows, old: &Slot, new: &Slot, notice: Notice, now: Moment) {
        let (kind, record) = match (old, new) {
            (_, Slot::Active(record, _)) => (Some(ChangeKind::Put), record),
            (_, Slot::Deleted(delete)) => (Some(ChangeKind::Delete), &delete.command),
            (Slot::Active(record, _), _) if record.is_expired(now) => {
                (Some(ChangeKind::Expire), record)
            }
            (Slot::Active(record, _), _) => (Some(ChangeKind::Remove), record),
            (Slot::Deleted(delete), _) => (None, &delete.command),
            _ => return,
        };
        let entry = LogEntry {
            kind,
            notice,
            key: record.key_bytes(),
            hash: record.hash(),
            replaced: old.active().map(|record| shorten(record.hash())),
            replaced_delete: matches!(old, Slot::Deleted(_)),
        };
        self.push(rows, &entry);
    }

    /// Logs that the own write `loser` is displaced by a conflict.
    pub fn append_conflict(&mut self, rows: &mut Rows, loser: &Record) {
        let entry = LogEntry {
            kind: Some(ChangeKind::Conflict),
            notice: Notice::default(),
            key: loser.key_bytes(),
            hash: loser.hash(),
            replaced: None,
            replaced_delete: false,
        };
        self.push(rows, &entry);
    }

    fn push(&mut self, rows: &mut Rows, entry: &LogEntry<'_>) {
        self.state.head += 1;
        if self.open_block.is_empty() {
            self.open_block.put_u64(self.state.head);
        }
        entry.write(&mut self.open_block);
        if self.open_block.len() >= BLOCK_BYTES {
            self.close_block(rows);
        }
    }

    /// Writes the open block and the log's state to `rows`. It is due before each commit.
    pub fn save(&mut self, rows: &mut Rows) {
        self.close_block(rows);
        if self.saved != self.state {
            self.state.put(rows);
            self.saved = self.state;
        }
    }

    /// Whether the log has grown far enough past `limit` bytes to be trimmed.
    pub fn is_trim_due(&self, limit: u64) -> bool {
        self.state.bytes > limit.saturating_add(TRIM_BYTES.min(limit / 16))
    }

    /// Drops up to `max_blocks` of the oldest blocks, down to `limit` bytes. The changes after
    /// number `through` stay.
    pub fn trim(
        &mut self,
        rows: &mut Rows,
        limit: u64,
        through: u64,
        max_blocks: usize,
    ) -> Result<()> {
        if through <= self.state.trimmed {
            return Ok(());
        }
        let range = KeyRange::all().through(&through.to_be_bytes());
        let range = range.after(&self.state.trimmed.to_be_bytes());
        let committed = rows.committed();
        let blocks = committed.scan(column::CHANGES, vec![range], |key, block| {
            Ok(Some((Reader(key).array()?, block.0.len() as u64)))
        });
        for block in blocks.take(max_blocks) {
            let (last_change, bytes) = block?;
            if self.state.bytes <= limit {
                break;
            }
            self.state.bytes = self.state.bytes.saturating_sub(bytes);
            self.state.trimmed = u64::from_be_bytes(last_change);
            rows.writes.delete(column::CHANGES, last_change);
        }
        Ok(())
    }

    fn close_block(&mut self, rows: &mut Rows) {
        if !self.open_block.is_empty() {
            self.state.bytes += self.open_block.len() as u64;
            let last_change = self.state.head.to_be_bytes();
            rows.writes.put(column::CHANGES, last_change, mem::take(&mut self.open_block));
        }
    }
}

/// The size up to which the log may grow while the hash index or the trees still need its oldest
/// changes: twice its limit, or less on a small disk.
pub fn max_bytes(policy: &Policy) -> u64 {
    let limit = policy.change_log_bytes;
    limit.saturating_add(limit.min(policy.max_disk_bytes / 16))
}

/// Visits the committed changes after number `after`, with their numbers, until told to stop.
///
/// Callers loop until they reach the head, so a log that does not lead there is an error.
pub fn each_change(
    rows: &Rows,
    after: u64,
    mut visit: impl FnMut(u64, LogEntry<'_>) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let broken = || damaged(column::CHANGES)("changes are missing or out of order");
    let head = LogState::get(rows)?.head;
    let block_ending_at = |change: u64| rows.snapshot().get(column::CHANGES, &change.to_be_bytes());
    let mut visit_block = |block: &[u8], last_visited: &mut u64| {
        let unreadable = damaged(column::CHANGES);
        let mut block = Reader(block);
        let mut number = block.u64().map_err(&unreadable)?;
        while !block.is_empty() {
            let entry = LogEntry::read(&mut block).map_err(&unreadable)?;
            if number > after {
                if number - 1 != *last_visited || number > head {
                    return Err(broken());
                }
                if visit(number, entry)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                *last_visited = number;
            }
            number += 1;
        }
        Ok(ControlFlow::Continue(()))
    };

    // A reader who keeps up needs only the block that ends with its next change, or the last one.
    // Those are found without a scan.
    let mut last_visited = after;
    for last_change in [after.saturating_add(1), head] {
        if last_visited < head
            && let Some(block) = block_ending_at(last_change)?
            && Reader(&block).u64().is_ok_and(|first| first <= last_visited + 1)
            && visit_block(&block, &mut last_visited)?.is_break()
        {
            return Ok(());
        }
    }
    if last_visited < head {
        let range = KeyRange::all().after(&last_visited.to_be_bytes());
        let mut blocks = rows.snapshot().scan(column::CHANGES, &range, Direction::Forward)?;
        while let Some((_, block)) = blocks.next()? {
            if visit_block(block, &mut last_visited)?.is_break() {
                return Ok(());
            }
        }
    }
    if last_visited < head || block_ending_at(head + 1)?.is_some() { Err(broken()) } else { Ok(()) }
}
