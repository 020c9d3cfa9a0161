//! The stored Merkle trees: one over the active records, and one over the delete commands that
//! are passed on.
//!
//! Only branches with many leaves have rows. A smaller subtree is hashed from its records when
//! it is needed, which costs a few adjacent pages and spares nineteen rows in twenty.

mod rows;
mod update;

use std::collections::BinaryHeap;

use sealkv_backend::Durability;

use super::{Store, View, rows::damaged};
use crate::{
    Result,
    merkle::{Builder, Proof, SignedRoot, Stem, Step, Summary, bit, first_difference},
    record::{Hash, Key, Record, Signer},
};

/// Which tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    Records = 0,
    Deletes = 1,
}

/// The Merkle tree of a store at one moment. Later writes and expiries do not change it.
#[derive(Clone, Debug)]
pub struct Tree(View);

/// The leaves under some stem.
#[derive(Clone, Debug)]
pub(crate) enum Subtree {
    /// A branch that has a row.
    Stored(Stem, Summary),
    /// Keys and record hashes, in order.
    Leaves(Vec<(Vec<u8>, Hash)>),
}

impl Store {
    /// The Merkle tree of the active records as they are now.
    ///
    /// It first takes in the changes since the last call, at a cost that follows their number,
    /// for which it waits for its turn among the writers.
    pub fn tree(&self) -> Result<Tree> {
        let view = self.view()?;
        if view.has_current_tree()? {
            return Ok(Tree(view));
        }
        // The trees can be derived again, so they need no sync.
        self.0.transact(Durability::Deferred, |writer| {
            writer.update_trees()?;
            writer.flush()?;
            Ok(Tree(View { rows: writer.rows.clone(), now: writer.now, store: self.0.clone() }))
        })
    }
}

impl Tree {
    /// The root, which depends only on the set of active records.
    pub fn root(&self) -> Result<Hash> {
        Ok(self.subtree(Kind::Records, &Stem::default())?.summary().hash)
    }

    /// The root with the network and this tree's moment, signed by `key`.
    pub fn sign_root(&self, key: &Signer) -> Result<SignedRoot> {
        Ok(SignedRoot::new(key, self.0.store.network, self.root()?, self.0.now))
    }

    /// Proves which record `key` has, or that it has none.
    pub fn prove(&self, key: &Key) -> Result<Proof> {
        let (mut steps, mut below) = (Vec::new(), self.subtree(Kind::Records, &Stem::default())?);
        while let Some([(stem, low), (_, high)]) = self.split(Kind::Records, &below)? {
            let position = stem.bits() - 1;
            let (own, other) = if bit(key.as_ref(), position) { (high, low) } else { (low, high) };
            steps.push(Step { position, sibling: other.summary().hash });
            below = own;
        }
        let leaf = if let Subtree::Leaves(mut leaves) = below { leaves.pop() } else { None };
        Proof::new(key.clone(), steps, leaf, self.0.get(key)?)
            .map_err(damaged(super::rows::column::TREE))
    }

    /// The store at the same moment.
    pub fn view(&self) -> &View {
        &self.0
    }

    pub(crate) fn subtree(&self, kind: Kind, stem: &Stem) -> Result<Subtree> {
        let View { rows, now, store } = &self.0;
        if let Some((stem, summary)) = rows.top_branch(kind, stem)? {
            return Ok(Subtree::Stored(stem, summary));
        }
        let leaves = store.leaves(rows, *now, kind, stem, |key, hash| (key.to_vec(), hash));
        let leaves =
            leaves.take(rows::MAX_UNSTORED_LEAVES as usize + 1).collect::<Result<Vec<_>>>()?;
        if leaves.len() as u64 > rows::MAX_UNSTORED_LEAVES {
            return Err(damaged(super::rows::column::TREE)("a branch is missing"));
        }
        Ok(Subtree::Leaves(leaves))
    }

    /// Cuts a subtree into at most `limit` parts in key order, always halving the largest.
    pub(crate) fn parts(
        &self,
        kind: Kind,
        stem: Stem,
        whole: Subtree,
        limit: usize,
    ) -> Result<Vec<(Stem, Hash)>> {
        let mut largest = BinaryHeap::from([(whole.count(), 0)]);
        let mut parts = vec![(stem, whole)];
        while parts.len() < limit
            && let Some((_, index)) = largest.pop()
            && let Some([low, high]) = self.split(kind, &parts[index].1)?
        {
            largest.extend([(low.1.count(), index), (high.1.count(), parts.len())]);
            parts[index] = low;
            parts.push(high);
        }
        parts.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(parts.into_iter().map(|(stem, part)| (stem, part.summary().hash)).collect())
    }

    /// The records or commands at these leaves.
    pub(crate) fn records(&self, leaves: &[(Vec<u8>, Hash)]) -> Result<Vec<Record>> {
        leaves.iter().filter_map(|(key, _)| self.0.offer(key).transpose()).collect()
    }

    /// The two sides of a subtree's top branch, if it has one.
    fn split(&self, kind: Kind, whole: &Subtree) -> Result<Option<[(Stem, Subtree); 2]>> {
        let ([low, high], below) = match whole {
            Subtree::Stored(stem, _) => {
                let halves = stem.halves();
                let below = (self.subtree(kind, &halves[0])?, self.subtree(kind, &halves[1])?);
                (halves, below)
            }
            Subtree::Leaves(leaves) => {
                let [(first, _), .., (last, _)] = &leaves[..] else { return Ok(None) };
                let Some(position) = first_difference(first, last) else { return Ok(None) };
                let (low, high) = leaves.iter().cloned().partition(|(key, _)| !bit(key, position));
                (Stem::new(first, position).halves(), (Subtree::Leaves(low), Subtree::Leaves(high)))
            }
        };
        Ok(Some([(low, below.0), (high, below.1)]))
    }
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Records, Self::Deletes];
}

impl Subtree {
    pub fn count(&self) -> u64 {
        match self {
            Self::Stored(_, summary) => summary.count,
            Self::Leaves(leaves) => leaves.len() as u64,
        }
    }

    /// Whether it is small enough to have its leaves at hand, and one of them hashes to `wanted`.
    pub fn has_leaf(&self, wanted: Hash) -> bool {
        let Self::Leaves(leaves) = self else { return false };
        leaves.iter().any(|(key, hash)| Summary::leaf(key, *hash).hash == wanted)
    }

    pub fn summary(&self) -> Summary {
        match self {
            Self::Stored(_, summary) => *summary,
            Self::Leaves(leaves) => {
                Builder::join(leaves.iter().map(|(key, hash)| (key, Summary::leaf(key, *hash))))
            }
        }
    }
}
