//! Reading trees that are up to date: subtrees, proofs, and a comparison with the records.

use std::collections::BinaryHeap;

use crate::{
    Result,
    db::damaged,
    merkle::{Builder, Proof, Stem, Step, Summary, bit, first_difference},
    record::{Hash, Key},
    store::{
        read::Active,
        schema::{
            column,
            slot::{StoredDelete, read_fields},
            tree::{self, MAX_UNSTORED_LEAVES, TreeKind},
        },
    },
};

/// The leaves under some stem.
#[derive(Clone, Debug)]
pub(crate) enum Subtree {
    /// A branch that has a row.
    Stored(Stem, Summary),
    /// Keys and record hashes, in order.
    Leaves(Vec<(Vec<u8>, Hash)>),
}

impl Subtree {
    pub fn read(active: Active<'_>, kind: TreeKind, stem: &Stem) -> Result<Self> {
        if let Some((stem, summary)) = tree::top_branch(active.rows, kind, stem)? {
            return Ok(Self::Stored(stem, summary));
        }
        let leaves = map_leaves(active, kind, stem, |key, hash| (key.to_vec(), hash));
        let leaves: Vec<_> =
            leaves.take(MAX_UNSTORED_LEAVES as usize + 1).collect::<Result<_>>()?;
        if leaves.len() as u64 > MAX_UNSTORED_LEAVES {
            return Err(damaged(column::TREE)("a branch is missing"));
        }
        Ok(Self::Leaves(leaves))
    }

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

    /// Cuts the subtree under `stem` into at most `limit` parts in key order, by halving the
    /// largest part again and again.
    pub fn into_parts(
        self,
        active: Active<'_>,
        kind: TreeKind,
        stem: Stem,
        limit: usize,
    ) -> Result<Vec<(Stem, Hash)>> {
        let mut largest = BinaryHeap::from([(self.count(), 0)]);
        let mut parts = vec![(stem, self)];
        while parts.len() < limit
            && let Some((_, index)) = largest.pop()
            && let Some([low, high]) = parts[index].1.halves(active, kind)?
        {
            largest.extend([(low.1.count(), index), (high.1.count(), parts.len())]);
            parts[index] = low;
            parts.push(high);
        }
        parts.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(parts.into_iter().map(|(stem, part)| (stem, part.summary().hash)).collect())
    }

    /// The two sides of its top branch. A single leaf has none.
    fn halves(&self, active: Active<'_>, kind: TreeKind) -> Result<Option<[(Stem, Self); 2]>> {
        match self {
            Self::Stored(stem, _) => {
                let [low_stem, high_stem] = stem.halves();
                let low = Self::read(active, kind, &low_stem)?;
                let high = Self::read(active, kind, &high_stem)?;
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
pub fn prove(active: Active<'_>, key: &Key) -> Result<Proof> {
    let mut steps = Vec::new();
    let mut below = Subtree::read(active, TreeKind::Records, &Stem::default())?;
    while let Some([(stem, low), (_, high)]) = below.halves(active, TreeKind::Records)? {
        let position = stem.bits() - 1;
        let (own, other) = if bit(key.as_ref(), position) { (high, low) } else { (low, high) };
        steps.push(Step { position, sibling: other.summary().hash });
        below = own;
    }
    let leaf = if let Subtree::Leaves(mut leaves) = below { leaves.pop() } else { None };
    Proof::new(key.clone(), steps, leaf, active.get(key.as_ref())?).map_err(damaged(column::TREE))
}

/// Hashes a tree anew, and gives `on_fault` the key of each row that is missing or differs.
/// Returns how many rows the tree should have.
pub fn audit(active: Active<'_>, kind: TreeKind, mut on_fault: impl FnMut(&[u8])) -> Result<u64> {
    let mut expected_rows = 0;
    // The builder's callback cannot fail, so an error is kept for the end.
    let mut failure = None;
    let mut compare = |key: &[u8], position, branch: Summary| {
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
    let mut builder = Builder::default();
    let push = |key: &[u8], hash| builder.push(key, Summary::leaf(key, hash), &mut compare);
    for pushed in map_leaves(active, kind, &Stem::default(), push) {
        pushed?;
    }
    builder.finish(compare);
    match failure {
        Some(error) => Err(error),
        None => Ok(expected_rows),
    }
}

/// Streams what `make` takes from the key and record hash of each leaf under `stem`.
pub(super) fn map_leaves<'a, T, F: FnMut(&[u8], Hash) -> T>(
    active: Active<'a>,
    kind: TreeKind,
    stem: &Stem,
    mut make: F,
) -> impl Iterator<Item = Result<T>> + use<'a, T, F> {
    let column = if kind == TreeKind::Records { column::RECORDS } else { column::DELETES };
    active.rows.scan(column, vec![stem.range()], move |key, row| {
        let (hash, is_leaf) = match kind {
            TreeKind::Records => {
                let (hash, fields) = read_fields(key, row)?;
                (hash, active.shows(&fields))
            }
            TreeKind::Deletes => {
                let delete = StoredDelete::read(key, row)?;
                (delete.command.hash(), delete.is_relayed)
            }
        };
        Ok(is_leaf.then(|| make(key, hash)))
    })
}
