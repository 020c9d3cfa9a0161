//! How branches are laid out, and where leaves come from.

use sealkv_backend::KeyRange;

use super::Kind;
use crate::{
    Result,
    merkle::{Builder, Stem, Summary},
    record::{DecodeError, Hash, Moment},
    store::{
        Shared, View,
        rows::{Rows, column, read_count},
        slot::{Tombstone, read_fields},
    },
};

/// A branch with more leaves than this has a row.
pub(super) const MAX_UNSTORED_LEAVES: u64 = 32;

impl Rows {
    /// The branch that joins all leaves under `stem`, if it has a row.
    pub(super) fn top_branch(&self, kind: Kind, stem: &Stem) -> Result<Option<(Stem, Summary)>> {
        let mut range = KeyRange::prefix(&[kind as u8]).from(&row_key(kind, stem));
        if let Some(end) = stem.end() {
            range = range.before(&[&[kind as u8], &end[..]].concat());
        }
        let mut branches = self.scan(column::TREE, vec![range], |key, row| {
            let &[_, ref start @ .., 0, high, low] = key else {
                return Err(DecodeError::Truncated);
            };
            let found = Stem::new(start, u16::from_be_bytes([high, low]).min(Stem::MAX_BITS));
            Ok(Some((found, Summary { hash: row.hash()?, count: read_count(row)? })))
        });
        Ok(branches.next().transpose()?.filter(|(found, _)| stem.includes(found)))
    }

    pub(super) fn put_branch(&mut self, kind: Kind, key: &[u8], position: u16, summary: Summary) {
        if summary.count > MAX_UNSTORED_LEAVES {
            self.overlay.put(
                column::TREE,
                row_key(kind, &Stem::new(key, position)),
                encode(summary),
            );
        }
    }

    pub(super) fn delete_branch(&mut self, kind: Kind, stem: &Stem) {
        self.overlay.delete(column::TREE, row_key(kind, stem));
    }
}

impl View {
    /// Hashes a tree anew, and names each row that is missing or differs. Returns how many rows
    /// the tree should have.
    pub(in crate::store) fn audit_tree(
        &self,
        kind: Kind,
        mut on_fault: impl FnMut(&[u8]),
    ) -> Result<u64> {
        let (mut builder, mut rows, mut failure) = (Builder::default(), 0, Ok(()));
        let mut compare = |key: &[u8], position, branch: Summary| {
            if branch.count > MAX_UNSTORED_LEAVES {
                rows += 1;
                let key = row_key(kind, &Stem::new(key, position));
                match self.rows.get(column::TREE, &key, |row| Ok(row.0 == encode(branch))) {
                    Ok(Some(true)) => {}
                    Ok(_) => on_fault(&key),
                    Err(error) => failure = Err(error),
                }
            }
        };
        let push = |key: &[u8], hash| builder.push(key, Summary::leaf(key, hash), &mut compare);
        self.store
            .leaves(&self.rows, self.now, kind, &Stem::default(), push)
            .collect::<Result<()>>()?;
        builder.finish(compare);
        failure.map(|()| rows)
    }
}

impl Shared {
    /// Streams what `make` takes from the key and record hash of each leaf under `stem`.
    pub(super) fn leaves<'a, T, F: FnMut(&[u8], Hash) -> T>(
        &'a self,
        rows: &'a Rows,
        now: Moment,
        kind: Kind,
        stem: &Stem,
        mut make: F,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T, F> {
        let column = if kind == Kind::Records { column::RECORDS } else { column::DELETES };
        rows.scan(column, vec![stem.range()], move |key, row| {
            let (hash, is_leaf) = match kind {
                Kind::Records => read_fields(key, &mut { *row })
                    .map(|(hash, fields)| (hash, self.shows(&fields, now)))?,
                Kind::Deletes => {
                    Tombstone::read(key, row).map(|held| (held.command.hash(), held.is_relayed))?
                }
            };
            Ok(is_leaf.then(|| make(key, hash)))
        })
    }
}

fn encode(summary: Summary) -> Vec<u8> {
    [summary.hash.as_ref(), &summary.count.to_le_bytes()].concat()
}

/// Rows sort by their lowest key and then by length, so that a branch comes before all below it.
fn row_key(kind: Kind, stem: &Stem) -> Vec<u8> {
    [&[kind as u8], stem.start(), &[0], &stem.bits().to_be_bytes()].concat()
}
