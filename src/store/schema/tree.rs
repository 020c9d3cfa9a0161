//! The column `tree`: the large branches of the two Merkle trees.
//!
//! Rows sort by their lowest key and then by their depth, so a branch comes before all below it.

use sealkv_backend::KeyRange;

use super::{column, count::read_count};
use crate::{
    Result,
    db::Rows,
    merkle::{Stem, Summary},
    record::DecodeError,
};

/// A branch with more leaves than this has a row. A smaller one is hashed from its records when
/// it is needed. That reads only a few adjacent pages, and saves about 95% of the tree's rows.
pub const MAX_UNSTORED_LEAVES: u64 = 32;

/// Which tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum TreeKind {
    /// Over the active records.
    Records = 0,
    /// Over the delete commands that are relayed to peers.
    Deletes = 1,
}

impl TreeKind {
    pub const ALL: [Self; 2] = [Self::Records, Self::Deletes];

    pub fn all_rows(self) -> KeyRange {
        KeyRange::prefix(&[self as u8])
    }
}

/// The branch that joins all leaves under `stem`, if it has a row.
pub fn top_branch(rows: &Rows, kind: TreeKind, stem: &Stem) -> Result<Option<(Stem, Summary)>> {
    let mut range = kind.all_rows().from(&row_key(kind, stem));
    if let Some(end) = stem.end() {
        range = range.before(&[&[kind as u8], &end[..]].concat());
    }
    let mut branches = rows.scan(column::TREE, vec![range], |key, row| {
        let &[_, ref start @ .., 0, high, low] = key else {
            return Err(DecodeError::Truncated);
        };
        let found = Stem::new(start, u16::from_be_bytes([high, low]).min(Stem::MAX_BITS));
        Ok(Some((found, Summary { hash: row.hash()?, count: read_count(row)? })))
    });
    Ok(branches.next().transpose()?.filter(|(found, _)| stem.includes(found)))
}

/// Writes the branch at bit `position` of `key`, if it is large enough to have a row.
pub fn put_branch(rows: &mut Rows, kind: TreeKind, key: &[u8], position: u16, branch: Summary) {
    if branch.count > MAX_UNSTORED_LEAVES {
        rows.writes.put(column::TREE, row_key(kind, &Stem::new(key, position)), encode(branch));
    }
}

pub fn remove_branch(rows: &mut Rows, kind: TreeKind, stem: &Stem) {
    rows.writes.delete(column::TREE, row_key(kind, stem));
}

pub fn row_key(kind: TreeKind, stem: &Stem) -> Vec<u8> {
    [&[kind as u8], stem.start(), &[0], &stem.bits().to_be_bytes()].concat()
}

pub fn encode(branch: Summary) -> Vec<u8> {
    [branch.hash.as_ref(), &branch.count.to_le_bytes()].concat()
}
