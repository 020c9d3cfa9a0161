//! Bringing the trees up to date from the change log, or building them anew.
//!
//! Commits do not touch the trees. Many changes share most of their branches, so it is cheaper to
//! take them in together when a root is needed.
//!
//! An update reads one snapshot of the records, and is the only writer of the trees' rows. So it
//! needs no turn among the store's writers, and neither waits for the other.

use std::{mem, ops::ControlFlow};

use sealkv_backend::{Backend, Durability, KeyRange};
use serde::{Deserialize, Serialize};

use super::leaves::map_leaves;
use crate::{
    Result,
    db::{Budget, Database, RowWalk, Rows},
    merkle::{Builder, Stem, Summary, bit, first_difference},
    record::Hash,
    store::{
        feed::log,
        read::Active,
        rules::policy::Policy,
        schema::{
            changes::{ChangeKind, LogState},
            column,
            counters::Counter,
            deadline_bounds, meta,
            tree::{self, MAX_UNSTORED_LEAVES, TreeKind},
        },
    },
};

/// What a changed key takes in memory, besides its bytes.
const KEY_OVERHEAD_BYTES: usize = 48;
/// Taking in one change opens a few scans, and costs about as much as hashing this many leaves.
const LEAVES_PER_CHANGE: u64 = 128;

/// What the trees were made from. It is removed while they are being changed, so that a crash
/// between two steps leads to a rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct TreeState {
    /// The last change that they cover.
    head: u64,
    /// A hash of the system keys, which decide whether `/sys` records are active.
    policy: Hash,
}

/// One update of both trees. Only one may run at a time.
pub struct TreeUpdate<'a> {
    database: &'a Database,
    /// The records that the trees are to be made from. No sweep is due on them.
    active: Active<'a>,
    /// The trees' rows, with this update's writes.
    branches: Rows,
    budget: Budget,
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

    /// Its `head`, if taking in the changes after that is possible and cheaper than a rebuild.
    fn start_of_update(self, log: LogState, leaves: u64, policy: &Policy) -> Option<u64> {
        let max_changes = (leaves / LEAVES_PER_CHANGE).max(MAX_UNSTORED_LEAVES);
        let is_usable = self == Self::new(self.head, policy) && log.reaches_back_to(self.head);
        (is_usable && log.head - self.head <= max_changes).then_some(self.head)
    }
}

/// Whether the stored trees are those of the active records, so that they can be read as they are.
pub fn is_current(active: Active<'_>) -> Result<bool> {
    let Active { rows, now, policy } = active;
    let current = TreeState::new(LogState::get(rows)?.head, policy);
    Ok(!deadline_bounds::is_sweep_due(rows, now)? && TreeState::get(rows)? == Some(current))
}

/// The last change that the trees cover, if their next update would take in those after it. `None`
/// if it would build them anew, because the log lacks those changes or they are too many.
pub fn needs_changes_after(rows: &Rows, log: LogState, policy: &Policy) -> Result<Option<u64>> {
    let leaves = Counter::active().get(rows)?.count;
    Ok(TreeState::get(rows)?.and_then(|state| state.start_of_update(log, leaves, policy)))
}

impl<'a> TreeUpdate<'a> {
    pub fn new(database: &'a Database, active: Active<'a>, budget: Budget) -> Result<Self> {
        Ok(Self { database, active, branches: Rows::new(database.latest()?), budget })
    }

    /// Returns rows that hold the updated trees.
    pub fn run(mut self) -> Result<Rows> {
        let Active { rows, policy, .. } = self.active;
        let log = LogState::get(rows)?;
        let leaves = Counter::active().get(rows)?.count;
        let state = TreeState::get(&self.branches)?;
        let Some(mut head) = state.and_then(|state| state.start_of_update(log, leaves, policy))
        else {
            return self.run_from_nothing();
        };
        if head == log.head {
            return Ok(self.branches);
        }
        self.branches.writes.delete(column::META, meta::TREE);
        while head < log.head {
            head = self.take_in_changes(head)?;
            // The next round reads the branches that this one wrote.
            if head < log.head {
                self.commit(Durability::Synced)?;
            }
        }
        self.end()
    }

    /// Like [`run`](Self::run), but builds the trees anew, whatever their rows hold.
    pub fn run_from_nothing(mut self) -> Result<Rows> {
        self.branches.writes.delete(column::META, meta::TREE);
        let mut old_rows = RowWalk::new(column::TREE, KeyRange::all());
        let mut next_old = old_rows.next(&self.branches)?;
        // An old row is removed just before its branch could be made again. Most come back in the
        // same batch, and are then written once.
        let mut remove_old_below = |update: &mut Self, end: Option<&[&[u8]]>| -> Result<()> {
            let is_below = |row_key: &[u8]| {
                end.is_none_or(|parts| row_key.iter().lt(parts.iter().copied().flatten()))
            };
            while let Some((row_key, _)) = next_old.take_if(|(row_key, _)| is_below(row_key)) {
                update.branches.writes.delete(column::TREE, row_key);
                update.step()?;
                next_old = old_rows.next(&update.branches)?;
            }
            Ok(())
        };
        for kind in TreeKind::ALL {
            let mut builder = Builder::default();
            let active = self.active;
            let push = |key: &[u8], hash| {
                remove_old_below(&mut self, Some(&[&[kind as u8], key, &[1]]))?;
                self.push(kind, key, Summary::leaf(key, hash), &mut builder)
            };
            for pushed in map_leaves(active, kind, &Stem::default(), push) {
                pushed??;
            }
            self.finish(kind, builder);
        }
        remove_old_below(&mut self, None)?;
        self.end()
    }

    fn end(mut self) -> Result<Rows> {
        let state = TreeState::new(LogState::get(self.active.rows)?.head, self.active.policy);
        self.branches.put_json(column::META, meta::TREE, &state);
        // The trees can be made again after a crash, so this needs no sync.
        self.commit(Durability::Deferred)?;
        Ok(self.branches)
    }

    /// Commits if enough writes have gathered. It syncs, so that the last commit of an update never
    /// rests on one that a failure of the database has lost.
    fn step(&mut self) -> Result<()> {
        if self.branches.writes.size_bytes() >= self.budget.step() {
            self.commit(Durability::Synced)?;
        }
        Ok(())
    }

    fn commit(&mut self, durability: Durability) -> Result<()> {
        self.database.commit(mem::take(&mut self.branches.writes), durability)?;
        self.branches = Rows::new(self.database.latest()?);
        Ok(())
    }

    /// Takes in as many changes after number `after` as fit in memory, and returns the last.
    fn take_in_changes(&mut self, after: u64) -> Result<u64> {
        let mut record_keys = Vec::new();
        let mut delete_keys = Vec::new();
        let mut bytes = 0;
        let mut last = after;
        log::each_change(self.active.rows, after, |number, entry| {
            if entry.kind == Some(ChangeKind::Put) || entry.replaced.is_some() {
                record_keys.push(entry.key.to_vec());
                bytes += KEY_OVERHEAD_BYTES + entry.key.len();
            }
            if entry.kind == Some(ChangeKind::Delete) || entry.replaced_delete {
                delete_keys.push(entry.key.to_vec());
                bytes += KEY_OVERHEAD_BYTES + entry.key.len();
            }
            last = number;
            let is_full = bytes >= self.budget.sort;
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
        let before = self.branches.committed();
        let mut builder = Builder::default();
        // Each stem, with the changed keys under it. The lowest is last, and is visited first.
        let mut unvisited = vec![(Stem::default(), &changed[..])];
        while let Some((stem, changed)) = unvisited.pop() {
            let Some((branch, summary)) = tree::top_branch(&before, kind, &stem)? else {
                self.push_leaves(kind, &stem, &mut builder)?;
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
                tree::remove_branch(&mut self.branches, kind, &branch);
            }
            let [low, high] = Stem::new(branch.as_bytes(), position).halves();
            let (lower, higher) =
                changed.split_at(changed.partition_point(|key| !bit(key, position)));
            unvisited.extend([(high, higher), (low, lower)]);
        }
        self.finish(kind, builder);
        Ok(())
    }

    fn push_leaves(&mut self, kind: TreeKind, stem: &Stem, builder: &mut Builder) -> Result<()> {
        let active = self.active;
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
        let rows = &mut self.branches;
        builder.push(key, part, |key, bit, branch| tree::put_branch(rows, kind, key, bit, branch));
        self.step()
    }

    fn finish(&mut self, kind: TreeKind, builder: Builder) {
        let rows = &mut self.branches;
        builder.finish(|key, bit, branch| tree::put_branch(rows, kind, key, bit, branch));
    }
}
