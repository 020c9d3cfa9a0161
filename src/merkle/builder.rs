//! The hashes of a leaf, a branch and the empty tree, and a builder that computes a root from
//! leaves or subtrees that arrive in key order.

use sha2::Sha256;

use super::first_difference;
use crate::record::{Hash, codec::Put};

const LEAF: u8 = 0;
const BRANCH: u8 = 1;
const EMPTY: u8 = 2;

/// A subtree's hash and its number of leaves. The number is not part of any hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub hash: Hash,
    pub count: u64,
}

/// Computes a tree's root in one pass. It holds only the subtrees along one path of the tree.
#[derive(Debug, Default)]
pub(crate) struct Builder {
    /// Finished subtrees that wait for their right sibling, each with the position of the first bit
    /// in which it differs from the keys after it.
    open: Vec<(Summary, u16)>,
    /// The part that was pushed last.
    last: Option<Summary>,
    last_key: Vec<u8>,
}

impl Summary {
    pub fn empty() -> Self {
        Self { hash: Hash::of([EMPTY]), count: 0 }
    }

    pub fn leaf(key: &[u8], record_hash: Hash) -> Self {
        let mut hasher = Sha256::default();
        hasher.put([LEAF]).put(record_hash).put(key);
        Self { hash: Hash::finish(hasher), count: 1 }
    }

    /// Joins two subtrees whose keys first differ at bit `position`.
    pub fn branch(position: u16, low: Self, high: Self) -> Self {
        let mut hasher = Sha256::default();
        hasher.put([BRANCH]).put(position.to_le_bytes()).put(low.hash).put(high.hash);
        Self { hash: Hash::finish(hasher), count: low.count.saturating_add(high.count) }
    }
}

impl Builder {
    /// The tree of these leaves or subtrees, each given with its key or stem, in order.
    pub fn join<K: AsRef<[u8]>>(parts: impl IntoIterator<Item = (K, Summary)>) -> Summary {
        let mut builder = Self::default();
        for (key, part) in parts {
            builder.push(key.as_ref(), part, |_, _, _| {});
        }
        builder.finish(|_, _, _| {})
    }

    /// Adds the next leaf or subtree. `on_branch` gets each branch that this completes, as a key
    /// below it, its bit position and its summary.
    pub fn push(&mut self, key: &[u8], part: Summary, on_branch: impl FnMut(&[u8], u16, Summary)) {
        let position = first_difference(&self.last_key, key).unwrap_or(u16::MAX);
        if let Some(before) = self.close(position, on_branch) {
            self.open.push((before, position));
        }
        self.last = Some(part);
        key.clone_into(&mut self.last_key);
    }

    pub fn finish(mut self, on_branch: impl FnMut(&[u8], u16, Summary)) -> Summary {
        self.close(0, on_branch).unwrap_or_else(Summary::empty)
    }

    /// Completes the branches at `position` and below it, and returns the topmost.
    fn close(
        &mut self,
        position: u16,
        mut on_branch: impl FnMut(&[u8], u16, Summary),
    ) -> Option<Summary> {
        let mut high = self.last?;
        while let Some((low, at)) = self.open.pop_if(|(_, at)| *at >= position) {
            high = Summary::branch(at, low, high);
            on_branch(&self.last_key, at, high);
        }
        Some(high)
    }
}
