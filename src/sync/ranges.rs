//! The source's answers about ranges of its trees.

use std::ops::RangeInclusive;

use super::link::MESSAGE_BYTES;
use crate::{
    Result,
    merkle::Stem,
    record::{Filter, FilterKind},
    store::{Kind, Subtree, Tree},
    wire::{Answer, MAX_PARTS, Range},
};

/// A part's hash and lengths on the wire.
const PART_BYTES: usize = 38;
/// Scattered differences share the large ranges, but each pays for the smaller ones on its own
/// path, so those are cut coarsely, until one cut reaches the leaves.
const COARSE_COUNTS: RangeInclusive<u64> = MAX_PARTS as u64 + 1..=4096;
const COARSE_PARTS: usize = 12;

/// The disjoint ranges that `filters` match, in key order: first of records, then of deletes.
pub(super) fn of_filters(filters: &[Filter]) -> Vec<Range> {
    let mut stems = Vec::from_iter(filters.is_empty().then(Stem::default));
    for filter in filters {
        let ending = |byte| {
            let bytes = [filter.target().as_ref(), &[byte]].concat();
            Stem::new(&bytes, 8 * bytes.len() as u16)
        };
        stems.push(ending(0));
        stems.extend((filter.kind() != FilterKind::Key).then(|| ending(b'/')));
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

pub(super) fn summarise(tree: &Tree, ranges: &[Range]) -> Result<Vec<Answer>> {
    let summaries = ranges.iter().map(|range| Ok(subtree(tree, range)?.summary()));
    summaries.map(|summary| summary.map(|it| Answer::Summary(it.hash, it.count))).collect()
}

/// Answers as many of `ranges` as fit in one message.
pub(super) fn expand(tree: &Tree, ranges: &[Range]) -> Result<Vec<Answer>> {
    let (mut answers, mut bytes) = (Vec::new(), 0);
    for range in ranges {
        answers.push(match subtree(tree, range)? {
            // A part costs a tenth of a small record, and most neighbours do not differ.
            Subtree::Leaves(leaves) if leaves.len() <= 1 => {
                let records = tree.records(&leaves)?;
                bytes += records.iter().map(|record| record.as_bytes().len()).sum::<usize>();
                Answer::Records(records)
            }
            whole => {
                let is_coarse = COARSE_COUNTS.contains(&whole.count());
                let limit = if is_coarse { COARSE_PARTS } else { MAX_PARTS };
                let parts = tree.parts(kind(range), range.stem.clone(), whole, limit)?;
                // At worst each repeats all that follows the range's own stem.
                let own = range.stem.as_bytes().len();
                bytes += own;
                bytes += parts
                    .iter()
                    .map(|(stem, _)| PART_BYTES + stem.as_bytes().len() - own)
                    .sum::<usize>();
                Answer::Parts(parts)
            }
        });
        if bytes >= MESSAGE_BYTES {
            break;
        }
    }
    Ok(answers)
}

fn kind(range: &Range) -> Kind {
    if range.is_deletes { Kind::Deletes } else { Kind::Records }
}
