//! Bringing the trees up to date from the change log, or building them anew.
//!
//! Commits leave the trees behind, since a run of changes shares most of its branches.

use std::ops::ControlFlow;

use sealkv_backend::KeyRange;
use serde::{Deserialize, Serialize};

use super::{Kind, rows::MAX_UNSTORED_LEAVES};
use crate::{
    Result,
    merkle::{Builder, Stem, Summary, bit, first_difference},
    record::Hash,
    store::{
        ChangeKind, Policy, View,
        counters::Counter,
        deadlines::Deadline,
        rows::{Rows, column},
        writer::Writer,
    },
};

const STATE_KEY: &str = "tree";
/// What a changed key takes in memory, besides its bytes.
const KEY_OVERHEAD_BYTES: usize = 48;

/// What the trees were made from. There is none while they are being changed, so a crash between
/// two steps leads to a rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct State {
    /// The last change that they cover.
    head: u64,
    /// A hash of the system keys, which decide whether `/sys` records are active.
    policy: Hash,
}

impl State {
    fn new(head: u64, policy: &Policy) -> Self {
        let keys = policy.system_keys.iter().flat_map(|key| *key.as_bytes());
        Self { head, policy: Hash::of(Vec::from_iter(keys)) }
    }
}

impl View {
    pub(in crate::store) fn has_current_tree(&self) -> Result<bool> {
        let due = [Deadline::ExpiryTime, Deadline::ExpiryHeight, Deadline::DeleteWindow];
        let due = due.map(|kind| kind.due(self.now)).into();
        let overdue = self.rows.scan(column::DEADLINES, due, |_, _| Ok(Some(()))).next();
        let current = State::new(self.head()?, &self.store.policy);
        Ok(overdue.transpose()?.is_none() && self.rows.tree_state()? == Some(current))
    }
}

impl Rows {
    fn tree_state(&self) -> Result<Option<State>> {
        // One that cannot be read is as good as none.
        Ok(self
            .get(column::META, STATE_KEY.as_bytes(), |row| Ok(serde_json::from_slice(row.0).ok()))?
            .flatten())
    }
}

impl Writer<'_> {
    /// How many changes the trees lack; all of them if they must be rebuilt.
    pub(in crate::store) fn tree_lag(&self) -> Result<u64> {
        let covered = self.rows.tree_state()?.map_or(0, |state| state.head);
        Ok(self.log.state.head.saturating_sub(covered))
    }

    /// Makes the next update a rebuild.
    pub(in crate::store) fn forget_trees(&mut self) {
        self.rows.overlay.delete(column::META, STATE_KEY);
    }

    pub(in crate::store) fn update_trees(&mut self) -> Result<()> {
        let (log, old) = (self.log.state, self.rows.tree_state()?);
        let new = State::new(log.head, &self.store.policy);
        if old == Some(new) {
            return Ok(());
        }
        self.flush()?;
        self.forget_trees();
        // A change costs about as much as hashing the most leaves that a subtree without rows has.
        let leaves = self.rows.tally(&Counter::active())?.count;
        let affordable = (leaves / MAX_UNSTORED_LEAVES).max(MAX_UNSTORED_LEAVES);
        let reachable = log.trimmed.max(log.head.saturating_sub(affordable))..=log.head;
        match old.filter(|old| old.policy == new.policy && reachable.contains(&old.head)) {
            Some(State { mut head, .. }) => {
                while head < log.head {
                    head = self.take_in_changes(head)?;
                }
            }
            None => self.rebuild_trees()?,
        }
        self.rows.put_json(column::META, STATE_KEY, &new);
        Ok(())
    }

    fn rebuild_trees(&mut self) -> Result<()> {
        self.each_row(column::TREE, KeyRange::all(), |writer, key, _| {
            writer.rows.overlay.delete(column::TREE, key);
            writer.step()
        })?;
        let before = self.rows.without_overlay();
        Kind::ALL.into_iter().try_for_each(|kind| {
            let mut builder = Builder::default();
            self.push_leaves(&before, kind, &Stem::default(), &mut builder)?;
            builder
                .finish(|key, position, branch| self.rows.put_branch(kind, key, position, branch));
            Ok(())
        })
    }

    /// Takes in as many changes after number `after` as fit in memory, and returns the last.
    fn take_in_changes(&mut self, after: u64) -> Result<u64> {
        let (mut keys, mut bytes, mut last) = ([Vec::new(), Vec::new()], 0, self.log.state.head);
        self.rows.each_change(after, |number, entry| {
            let touches = [
                entry.kind == Some(ChangeKind::Put) || entry.replaced.is_some(),
                entry.kind == Some(ChangeKind::Delete) || entry.lifts_floor,
            ];
            for (keys, _) in keys.iter_mut().zip(touches).filter(|(_, touches)| *touches) {
                keys.push(entry.key.to_vec());
                bytes += KEY_OVERHEAD_BYTES + entry.key.len();
            }
            if bytes < self.store.budget.sort {
                return ControlFlow::Continue(());
            }
            last = number;
            ControlFlow::Break(())
        })?;
        for (kind, mut keys) in Kind::ALL.into_iter().zip(keys).filter(|(_, keys)| !keys.is_empty())
        {
            keys.sort_unstable();
            self.rehash(kind, &keys)?;
        }
        if last < self.log.state.head {
            self.flush()?;
        }
        Ok(last)
    }

    /// Takes the tree apart along the paths of `changed`, and joins the pieces again.
    fn rehash(&mut self, kind: Kind, changed: &[Vec<u8>]) -> Result<()> {
        let (before, mut builder) = (self.rows.without_overlay(), Builder::default());
        let mut unvisited = vec![(Stem::default(), changed)];
        while let Some((stem, changed)) = unvisited.pop() {
            let Some((branch, summary)) = before.top_branch(kind, &stem)? else {
                self.push_leaves(&before, kind, &stem, &mut builder)?;
                continue;
            };
            let (Some(first), Some(last)) = (changed.first(), changed.last()) else {
                self.push(kind, branch.as_bytes(), summary, &mut builder)?;
                continue;
            };
            // New keys may part from the old ones above their top branch.
            let partings = [first, last].map(|key| first_difference(branch.as_bytes(), key));
            let position = partings.into_iter().flatten().fold(branch.bits(), u16::min);
            if position == branch.bits() {
                self.rows.delete_branch(kind, &branch);
            }
            let [low, high] = Stem::new(branch.as_bytes(), position).halves();
            let (lower, higher) =
                changed.split_at(changed.partition_point(|key| !bit(key, position)));
            unvisited.extend([(high, higher), (low, lower)]);
        }
        builder.finish(|key, position, branch| self.rows.put_branch(kind, key, position, branch));
        Ok(())
    }

    fn push_leaves(
        &mut self,
        from: &Rows,
        kind: Kind,
        stem: &Stem,
        builder: &mut Builder,
    ) -> Result<()> {
        let (store, now) = (self.store, self.now);
        let push = |key: &[u8], hash| self.push(kind, key, Summary::leaf(key, hash), builder);
        store.leaves(from, now, kind, stem, push).try_for_each(|pushed| pushed?)
    }

    fn push(&mut self, kind: Kind, key: &[u8], part: Summary, builder: &mut Builder) -> Result<()> {
        builder.push(key, part, |key, position, branch| {
            self.rows.put_branch(kind, key, position, branch)
        });
        self.step()
    }
}
