//! Bringing the trees up to date from the change log, or building them anew.
//!
//! Commits do not touch the trees. Many changes share most of their branches, so it is cheaper to
//! take them in together when a root is needed.

use std::ops::ControlFlow;

use sealkv_backend::{Durability, KeyRange};
use serde::{Deserialize, Serialize};

use super::subtree::map_leaves;
use crate::{
    Result,
    db::{RowWalk, Rows, Transaction},
    merkle::{Builder, Stem, Summary, bit, first_difference},
    record::{Hash, Moment},
    store::{
        feed::log,
        read::Active,
        rules::policy::Policy,
        schema::{
            changes::{ChangeKind, LogState},
            column,
            counters::Counter,
            deadlines, meta,
            tree::{self, MAX_UNSTORED_LEAVES, TreeKind},
        },
    },
};

/// What a changed key takes in memory, besides its bytes.
const KEY_OVERHEAD_BYTES: usize = 48;

/// What the trees were made from. It is removed while they are being changed, so that a crash
/// between two steps leads to a rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct TreeState {
    /// The last change that they cover.
    head: u64,
    /// A hash of the system keys, which decide whether `/sys` records are active.
    policy: Hash,
}

/// One update of both trees, within a transaction whose other writes are all committed.
pub struct TreeUpdate<'a, 'db> {
    pub transaction: &'a mut Transaction<'db>,
    pub policy: &'a Policy,
    pub now: Moment,
    /// The memory for the keys that have changed.
    pub memory_bytes: usize,
}

impl TreeState {
    fn new(head: u64, policy: &Policy) -> Self {
        let keys = policy.system_keys.iter().flat_map(|key| *key.as_bytes());
        Self { head, policy: Hash::of(Vec::from_iter(keys)) }
    }

    /// A state that cannot be read counts as none, since a rebuild mends that too.
    fn get(rows: &Rows) -> Result<Option<Self>> {
        let key = meta::TREE.as_bytes();
        let state = rows.get(column::META, key, |row| Ok(serde_json::from_slice(row.0).ok()))?;
        Ok(state.flatten())
    }
}

/// Whether the stored trees are those of the active records, so that they can be read as they are.
pub fn is_current(active: Active<'_>) -> Result<bool> {
    let Active { rows, now, policy } = active;
    let current = TreeState::new(LogState::get(rows)?.head, policy);
    Ok(!deadlines::is_sweep_due(rows, now)? && TreeState::get(rows)? == Some(current))
}

/// How many of the changes up to number `head` the trees lack.
pub fn lag(rows: &Rows, head: u64) -> Result<u64> {
    let covered = TreeState::get(rows)?.map_or(0, |state| state.head);
    Ok(head.saturating_sub(covered))
}

/// Makes the next update a rebuild.
pub fn forget(rows: &mut Rows) {
    rows.writes.delete(column::META, meta::TREE);
}

impl TreeUpdate<'_, '_> {
    pub fn run(mut self) -> Result<()> {
        let rows = &mut self.transaction.rows;
        let log = LogState::get(rows)?;
        let old = TreeState::get(rows)?;
        let new = TreeState::new(log.head, self.policy);
        if old == Some(new) {
            return Ok(());
        }
        forget(rows);

        // One change rehashes up to `MAX_UNSTORED_LEAVES` leaves. Past this many changes, hashing
        // every leaf once costs less.
        let leaves = Counter::active().get(rows)?.count;
        let max_changes = (leaves / MAX_UNSTORED_LEAVES).max(MAX_UNSTORED_LEAVES);
        match old {
            Some(TreeState { mut head, policy })
                if policy == new.policy
                    && log.reaches_back_to(head)
                    && log.head - head <= max_changes =>
            {
                while head < log.head {
                    head = self.take_in_changes(head)?;
                    // The next round reads the branches that this one wrote.
                    if head < log.head {
                        self.transaction.commit(Durability::Deferred)?;
                    }
                }
            }
            _ => self.rebuild()?,
        }
        self.transaction.rows.put_json(column::META, meta::TREE, &new);
        Ok(())
    }

    fn rebuild(&mut self) -> Result<()> {
        let mut branches = RowWalk::new(column::TREE, KeyRange::all());
        while let Some((row_key, _)) = branches.next(&self.transaction.rows)? {
            self.transaction.rows.writes.delete(column::TREE, row_key);
            self.transaction.step()?;
        }
        let before = self.transaction.rows.committed();
        for kind in TreeKind::ALL {
            let mut builder = Builder::default();
            self.push_leaves(&before, kind, &Stem::default(), &mut builder)?;
            self.finish(kind, builder);
        }
        Ok(())
    }

    /// Takes in as many changes after number `after` as fit in memory, and returns the last.
    fn take_in_changes(&mut self, after: u64) -> Result<u64> {
        let mut record_keys = Vec::new();
        let mut delete_keys = Vec::new();
        let mut bytes = 0;
        let mut last = after;
        log::each_change(&self.transaction.rows, after, |number, entry| {
            if entry.kind == Some(ChangeKind::Put) || entry.replaced.is_some() {
                record_keys.push(entry.key.to_vec());
                bytes += KEY_OVERHEAD_BYTES + entry.key.len();
            }
            if entry.kind == Some(ChangeKind::Delete) || entry.replaced_delete {
                delete_keys.push(entry.key.to_vec());
                bytes += KEY_OVERHEAD_BYTES + entry.key.len();
            }
            last = number;
            let is_full = bytes >= self.memory_bytes;
            Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        self.rehash(TreeKind::Records, record_keys)?;
        self.rehash(TreeKind::Deletes, delete_keys)?;
        Ok(last)
    }

    /// Takes the tree apart along the paths to the `changed` keys, and joins the pieces again.
    fn rehash(&mut self, kind: TreeKind, mut changed: Vec<Vec<u8>>) -> Result<()> {
        if changed.is_empty() {
            return Ok(());
        }
        changed.sort_unstable();
        let before = self.transaction.rows.committed();
        let mut builder = Builder::default();
        // Each stem, with the changed keys under it. The lowest is last, and is visited first.
        let mut unvisited = vec![(Stem::default(), &changed[..])];
        while let Some((stem, changed)) = unvisited.pop() {
            let Some((branch, summary)) = tree::top_branch(&before, kind, &stem)? else {
                self.push_leaves(&before, kind, &stem, &mut builder)?;
                continue;
            };
            let (Some(first), Some(last)) = (changed.first(), changed.last()) else {
                self.push(kind, branch.as_bytes(), summary, &mut builder)?;
                continue;
            };
            // A new key may part from the old ones above their top branch, which then stays.
            let partings = [first, last].map(|key| first_difference(branch.as_bytes(), key));
            let position = partings.into_iter().flatten().fold(branch.bits(), u16::min);
            if position == branch.bits() {
                tree::remove_branch(&mut self.transaction.rows, kind, &branch);
            }
            let [low, high] = Stem::new(branch.as_bytes(), position).halves();
            let (lower, higher) =
                changed.split_at(changed.partition_point(|key| !bit(key, position)));
            unvisited.extend([(high, higher), (low, lower)]);
        }
        self.finish(kind, builder);
        Ok(())
    }

    fn push_leaves(
        &mut self,
        rows: &Rows,
        kind: TreeKind,
        stem: &Stem,
        builder: &mut Builder,
    ) -> Result<()> {
        let active = Active { rows, now: self.now, policy: self.policy };
        let push = |key: &[u8], hash| self.push(kind, key, Summary::leaf(key, hash), builder);
        for pushed in map_leaves(active, kind, stem, push) {
            pushed??;
        }
        Ok(())
    }

    fn push(
        &mut self,
        kind: TreeKind,
        key: &[u8],
        part: Summary,
        builder: &mut Builder,
    ) -> Result<()> {
        let rows = &mut self.transaction.rows;
        builder.push(key, part, |key, bit, branch| tree::put_branch(rows, kind, key, bit, branch));
        self.transaction.step()
    }

    fn finish(&mut self, kind: TreeKind, builder: Builder) {
        let rows = &mut self.transaction.rows;
        builder.finish(|key, bit, branch| tree::put_branch(rows, kind, key, bit, branch));
    }
}
