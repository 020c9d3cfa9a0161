//! Reading trees that are up to date: subtrees, proofs, and a comparison with the records.

use std::{collections::BinaryHeap, sync::Arc};

use super::{
    leaves::{hash_leaves, map_leaves},
    outline::Outline,
};
use crate::{
    Result,
    db::{Rows, damaged},
    merkle::{Builder, Proof, Stem, Step, Summary, bit, first_difference},
    record::{Hash, Key},
    store::{
        read::Active,
        schema::{
            column,
            tree::{self, MAX_UNSTORED_LEAVES, TreeKind},
        },
    },
};

/// Both trees of one moment.
#[derive(Clone, Copy)]
pub(crate) struct Trees<'a> {
    pub active: Active<'a>,
    pub branches: &'a Branches,
}

/// Where the large branches are found.
#[derive(Clone)]
pub(crate) enum Branches {
    /// In these rows, which may be later than those of the records.
    Stored(Rows),
    Computed(Arc<Outline>),
}

/// The leaves under some stem.
#[derive(Clone, Debug)]
pub(crate) enum Subtree {
    /// A branch with too many leaves to have them at hand.
    Branch(Stem, Summary),
    /// Keys and record hashes, in order.
    Leaves(Vec<(Vec<u8>, Hash)>),
}

impl Subtree {
    pub fn read(trees: Trees<'_>, kind: TreeKind, stem: &Stem) -> Result<Self> {
        let known = match trees.branches {
            Branches::Stored(rows) => tree::top_branch(rows, kind, stem)?,
            Branches::Computed(outline) => outline.top_branch(kind, stem),
        };
        if let Some((stem, summary)) = known {
            return Ok(Self::Branch(stem, summary));
        }
        let leaves = map_leaves(trees.active, kind, stem, |key, hash| (key.to_vec(), hash));
        let leaves: Vec<_> =
            leaves.take(MAX_UNSTORED_LEAVES as usize + 1).collect::<Result<_>>()?;
        if leaves.len() as u64 <= MAX_UNSTORED_LEAVES {
            return Ok(Self::Leaves(leaves));
        }
        if let Branches::Stored(_) = trees.branches {
            return Err(damaged(column::TREE)("a branch is missing"));
        }
        let mut top_position = 0;
        let summary =
            hash_leaves(trees.active, kind, stem, |_, position, _| top_position = position)?;
        Ok(Self::Branch(Stem::new(&leaves[0].0, top_position), summary))
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Branch(_, summary) => summary.count,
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
            Self::Branch(_, summary) => *summary,
            Self::Leaves(leaves) => {
                Builder::join(leaves.iter().map(|(key, hash)| (key, Summary::leaf(key, *hash))))
            }
        }
    }

    /// Cuts the subtree under `stem` into at most `limit` parts in key order, by halving the
    /// largest part again and again.
    pub fn into_parts(
        self,
        trees: Trees<'_>,
        kind: TreeKind,
        stem: Stem,
        limit: usize,
    ) -> Result<Vec<(Stem, Hash)>> {
        let mut largest = BinaryHeap::from([(self.count(), 0)]);
        let mut parts = vec![(stem, self)];
        while parts.len() < limit
            && let Some((_, index)) = largest.pop()
            && let Some([low, high]) = parts[index].1.halves(trees, kind)?
        {
            largest.extend([(low.1.count(), index), (high.1.count(), parts.len())]);
            parts[index] = low;
            parts.push(high);
        }
        parts.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(parts.into_iter().map(|(stem, part)| (stem, part.summary().hash)).collect())
    }

    /// The two sides of its top branch. A single leaf has none.
    fn halves(&self, trees: Trees<'_>, kind: TreeKind) -> Result<Option<[(Stem, Self); 2]>> {
        match self {
            Self::Branch(stem, _) => {
                let [low_stem, high_stem] = stem.halves();
                let low = Self::read(trees, kind, &low_stem)?;
                let high = Self::read(trees, kind, &high_stem)?;
                Ok(Some([(low_stem, low), (high_stem, high)]))
            }
            Self::Leaves(leaves) => {
                let [(first, _), .., (last, _)] = &leaves[..] else { return Ok(None) };
                let Some(position) = first_difference(first, last) else { return Ok(None) };
                let [low_stem, high_stem] = Stem::new(first, position).halves();
                let (low, high) = leaves.iter().cloned().partition(|(key, _)| !bit(key, position));
                Ok(Some([(low_stem, Self::Leaves(low)), (high_stem, Self::Leaves(high))]))
            }
        }
    }
}

/// Proves which record `key` has, or that it has none.
pub fn prove(trees: Trees<'_>, key: &Key) -> Result<Proof> {
    let mut steps = Vec::new();
    let mut below = Subtree::read(trees, TreeKind::Records, &Stem::default())?;
    while let Some([(stem, low), (_, high)]) = below.halves(trees, TreeKind::Records)? {
        let position = stem.bits() - 1;
        let (own, other) = if bit(key.as_ref(), position) { (high, low) } else { (low, high) };
        steps.push(Step { position, sibling: other.summary().hash });
        below = own;
    }
    let leaf = if let Subtree::Leaves(mut leaves) = below { leaves.pop() } else { None };
    Proof::new(key.clone(), steps, leaf, trees.active.get(key.as_ref())?)
        .map_err(damaged(column::TREE))
}

/// Hashes a tree anew, and gives `on_fault` the key of each row that is missing or differs.
/// Returns how many rows the tree should have.
pub fn audit(active: Active<'_>, kind: TreeKind, mut on_fault: impl FnMut(&[u8])) -> Result<u64> {
    let mut expected_rows = 0;
    // The builder's callback cannot fail, so an error is kept for the end.
    let mut failure = None;
    let compare = |key: &[u8], position, branch: Summary| {
        if branch.count <= MAX_UNSTORED_LEAVES {
            return;
        }
        expected_rows += 1;
        let row_key = tree::row_key(kind, &Stem::new(key, position));
        match active.rows.get(column::TREE, &row_key, |row| Ok(row.0 == tree::encode(branch))) {
            Ok(Some(true)) => {}
            Ok(_) => on_fault(&row_key),
            Err(error) => failure = Some(error),
        }
    };
    hash_leaves(active, kind, &Stem::default(), compare)?;
    match failure {
        Some(error) => Err(error),
        None => Ok(expected_rows),
    }
}
