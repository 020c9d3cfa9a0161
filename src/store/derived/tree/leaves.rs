//! Reading the leaves of a tree from the records.

use crate::{
    Result,
    merkle::{Builder, Stem, Summary},
    record::Hash,
    store::{
        read::Active,
        schema::{
            column,
            slot::{StoredDelete, read_fields},
            tree::TreeKind,
        },
    },
};

/// Hashes all leaves under `stem`. `on_branch` gets each branch as a key below it, its bit position
/// and its summary, and gets the topmost last.
pub(super) fn hash_leaves(
    active: Active<'_>,
    kind: TreeKind,
    stem: &Stem,
    mut on_branch: impl FnMut(&[u8], u16, Summary),
) -> Result<Summary> {
    let mut builder = Builder::default();
    let push = |key: &[u8], hash| builder.push(key, Summary::leaf(key, hash), &mut on_branch);
    for pushed in map_leaves(active, kind, stem, push) {
        pushed?;
    }
    Ok(builder.finish(on_branch))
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
