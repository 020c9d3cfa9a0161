//! Ranges of the trees: a source's answers about them, and the form that an answer must have.

use std::ops::RangeInclusive;

use super::output::MESSAGE_BYTES;
use crate::{
    Result,
    merkle::Stem,
    record::{Filter, FilterKind, Hash, Record},
    store::{Subtree, Tree, TreeKind},
    wire::{MAX_PARTS, Range, RangeAnswer},
};

/// A part's hash and lengths on the wire.
const PART_BYTES: usize = 38;
/// Ranges with this many leaves are cut into fewer parts. A large range is worth many parts,
/// since several differences share its cost. A middling one usually holds a single difference,
/// so fewer parts cost fewer bytes. The smallest are cut straight into their leaves.
const COARSE_COUNTS: RangeInclusive<u64> = MAX_PARTS as u64 + 1..=4096;
const COARSE_PARTS: usize = 12;

/// The disjoint ranges that `filters` match, in key order: first of records, then of deletes.
pub(super) fn of_filters(filters: &[Filter]) -> Vec<Range> {
    let mut stems = if filters.is_empty() { vec![Stem::default()] } else { Vec::new() };
    for filter in filters {
        let ending = |byte| {
            let bytes = [filter.target().as_ref(), &[byte]].concat();
            Stem::new(&bytes, 8 * bytes.len() as u16)
        };
        stems.push(ending(0));
        if filter.kind() != FilterKind::Key {
            stems.push(ending(b'/'));
        }
    }
    stems.sort();
    stems.dedup_by(|inner, outer| outer.includes(inner));
    let in_tree =
        |is_deletes| stems.iter().map(move |stem| Range { is_deletes, stem: stem.clone() });
    in_tree(false).chain(in_tree(true)).collect()
}

pub(super) fn subtree(tree: &Tree, range: &Range) -> Result<Subtree> {
    tree.subtree(kind(range), &range.stem)
}

pub(super) fn summarise(tree: &Tree, ranges: &[Range]) -> Result<Vec<RangeAnswer>> {
    let mut answers = Vec::new();
    for range in ranges {
        let summary = subtree(tree, range)?.summary();
        answers.push(RangeAnswer::Summary(summary.hash, summary.count));
    }
    Ok(answers)
}

/// Answers as many of `ranges` as fit in one message.
pub(super) fn expand(tree: &Tree, ranges: &[Range]) -> Result<Vec<RangeAnswer>> {
    let mut answers = Vec::new();
    let mut bytes = 0;
    for range in ranges {
        answers.push(match subtree(tree, range)? {
            // Records are sent only one to a range. A hash costs a tenth of a small record, and
            // the neighbours of a record that differs are mostly equal.
            Subtree::Leaves(leaves) if leaves.len() <= 1 => {
                let mut records = Vec::new();
                for (key, _) in &leaves {
                    records.extend(tree.view().active().for_peer(key)?);
                }
                bytes += records.iter().map(|record| record.as_bytes().len()).sum::<usize>();
                RangeAnswer::Records(records)
            }
            whole => {
                let is_coarse = COARSE_COUNTS.contains(&whole.count());
                let limit = if is_coarse { COARSE_PARTS } else { MAX_PARTS };
                let parts =
                    whole.into_parts(tree.trees(), kind(range), range.stem.clone(), limit)?;
                // This is an upper bound: it assumes that parts share only the range's own stem.
                let own = range.stem.as_bytes().len();
                bytes += own;
                bytes += parts
                    .iter()
                    .map(|(stem, _)| PART_BYTES + stem.as_bytes().len() - own)
                    .sum::<usize>();
                RangeAnswer::Parts(parts)
            }
        });
        if bytes >= MESSAGE_BYTES {
            break;
        }
    }
    Ok(answers)
}

/// With two or more parts, each has a longer stem than the whole, so every walk ends.
pub(super) fn are_parts_of(parts: &[(Stem, Hash)], whole: &Stem) -> bool {
    parts.len() >= 2
        && parts.iter().all(|(stem, _)| whole.includes(stem))
        && parts.is_sorted_by(|(a, _), (b, _)| a < b && !a.includes(b))
}

pub(super) fn are_records_in(records: &[Record], whole: &Stem) -> bool {
    records.iter().all(|record| whole.covers(record.key_bytes()))
        && records.is_sorted_by(|a, b| a.key_bytes() < b.key_bytes())
}

fn kind(range: &Range) -> TreeKind {
    if range.is_deletes { TreeKind::Deletes } else { TreeKind::Records }
}
