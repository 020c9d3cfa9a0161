//! Walking down a source's trees beside our own, into just the ranges that differ.

use std::{
    mem,
    ops::Bound::{Excluded, Included},
};

use sealkv_backend::KeyRange;

use crate::{
    Store,
    merkle::{Builder, Stem, Summary},
    record::{Filter, Hash, Record},
    store::{Tree, View},
    sync::{
        fault::{Abort, Offence},
        ranges,
    },
    wire::{MAX_RANGES, Range, RangeAnswer},
};

/// With more ranges waiting than this, copying page by page costs less than the walk.
const MAX_UNVISITED: usize = 16_384;

#[derive(Debug, Default)]
pub(super) struct Walk {
    /// A Mirror must also learn what the source lacks.
    is_mirror: bool,
    /// Whether only the records are compared.
    skips_deletes: bool,
    /// Our own tree, which is taken when the source's first reply comes.
    tree: Option<Tree>,
    /// Ranges that differ, each with the hash that the source gave for it. The deepest are last
    /// and go first, which keeps their number small.
    unvisited: Vec<(Range, Hash)>,
    asked: Vec<(Range, Hash)>,
}

/// What one reply showed.
#[derive(Debug, Default)]
pub(super) struct Differences {
    pub records: Vec<Record>,
    /// Where the source has no active records but those among `records`.
    pub covered: Vec<KeyRange>,
    /// Whether the stores differ so much that copying page by page would cost less.
    pub is_too_different: bool,
}

impl Walk {
    pub fn new(is_mirror: bool, skips_deletes: bool) -> Self {
        Self { is_mirror, skips_deletes, ..Self::default() }
    }

    /// The ranges to ask about next; none at the end.
    pub fn next_ranges(&mut self) -> Vec<Range> {
        self.asked = self.unvisited.split_off(self.unvisited.len().saturating_sub(MAX_RANGES));
        self.asked.sort();
        self.asked.iter().map(|(range, _)| range.clone()).collect()
    }

    pub fn is_done(&self) -> bool {
        self.unvisited.is_empty()
    }

    pub fn has_deletes_to_visit(&self) -> bool {
        self.unvisited.iter().any(|(range, _)| range.is_deletes)
    }

    pub fn has_records_to_visit(&self) -> bool {
        self.unvisited.iter().any(|(range, _)| !range.is_deletes)
    }

    /// The view of our own tree, once the first reply has been compared.
    pub fn view(&self) -> Option<&View> {
        self.tree.as_ref().map(Tree::view)
    }

    /// Compares one reply with our own tree, which reads the store. Each answer must match the
    /// hash that an earlier reply gave for its range, so the first reply's roots vouch for all.
    pub fn compare(
        &mut self,
        store: &Store,
        filters: &[Filter],
        answers: Vec<RangeAnswer>,
    ) -> Result<Differences, Abort> {
        let Some(tree) = self.tree.clone() else { return self.open(store, filters, &answers) };
        let mut asked = mem::take(&mut self.asked);
        if !(1..=asked.len()).contains(&answers.len()) {
            return Err(Offence::WrongRanges.into());
        }
        // A reply may stop early to fit in a message. The other ranges are asked about again.
        self.unvisited.extend(asked.drain(answers.len()..));
        let mut differences = Differences::default();
        for ((range, hash), answer) in asked.into_iter().zip(answers) {
            match answer {
                RangeAnswer::Parts(parts) if are_parts_of(&parts, &range.stem, hash) => {
                    self.compare_parts(&tree, &range, parts, &mut differences)?;
                }
                RangeAnswer::Records(records) if are_records_of(&records, &range, hash) => {
                    differences.records.extend(records);
                    if !range.is_deletes {
                        differences.covered.push(range.stem.range());
                    }
                }
                _ => return Err(Offence::WrongRanges.into()),
            }
        }
        differences.is_too_different = self.unvisited.len() > MAX_UNVISITED;
        Ok(differences)
    }

    fn open(
        &mut self,
        store: &Store,
        filters: &[Filter],
        answers: &[RangeAnswer],
    ) -> Result<Differences, Abort> {
        let tree = self.tree.insert(store.tree()?);
        let ranges = ranges::of_filters(filters);
        if answers.len() != ranges.len() {
            return Err(Offence::WrongRanges.into());
        }
        let mut ours = 0;
        let mut theirs = 0_u64;
        for (range, answer) in ranges.into_iter().zip(answers) {
            let &RangeAnswer::Summary(hash, count) = answer else {
                return Err(Offence::WrongRanges.into());
            };
            let own = ranges::subtree(tree, &range)?.summary();
            if !range.is_deletes {
                ours += own.count;
                theirs = theirs.saturating_add(count);
            }
            if own.hash != hash && !(range.is_deletes && self.skips_deletes) {
                self.unvisited.push((range, hash));
            }
        }
        Ok(Differences { is_too_different: ours < theirs / 2, ..Differences::default() })
    }

    /// Queues the parts that differ from ours. The source has nothing in the gaps between its
    /// parts, so if we have records there, the gaps are noted for a Mirror to settle.
    fn compare_parts(
        &mut self,
        tree: &Tree,
        whole: &Range,
        parts: Vec<(Stem, Hash)>,
        differences: &mut Differences,
    ) -> Result<(), Abort> {
        let mut gaps = Vec::new();
        let mut rest = Some(whole.stem.range());
        let mut in_gaps = ranges::subtree(tree, whole)?.count();
        for (stem, hash) in parts {
            gaps.extend(rest.clone().map(|rest| rest.before(stem.start())));
            rest = rest.zip(stem.end()).map(|(rest, end)| rest.from(&end));
            let part = Range { is_deletes: whole.is_deletes, stem };
            let own = ranges::subtree(tree, &part)?;
            in_gaps = in_gaps.saturating_sub(own.count());
            // Only a Mirror cares about what the source lacks, and only among the records.
            let minds_extras = self.is_mirror && !whole.is_deletes;
            if own.summary().hash != hash && (minds_extras || !own.has_leaf(hash)) {
                self.unvisited.push((part, hash));
            }
        }
        if in_gaps > 0 && !whole.is_deletes {
            differences.covered.extend(gaps.into_iter().filter(has_width).chain(rest));
        }
        Ok(())
    }
}

/// Whether a gap can hold a key. The gap between two parts that touch cannot.
fn has_width(gap: &KeyRange) -> bool {
    matches!(gap.bounds(), (Included(start), Excluded(end)) if start < end)
}

fn are_parts_of(parts: &[(Stem, Hash)], whole: &Stem, hash: Hash) -> bool {
    let summaries =
        parts.iter().map(|(stem, hash)| (stem.as_bytes(), Summary { hash: *hash, count: 0 }));
    ranges::are_parts_of(parts, whole) && Builder::join(summaries).hash == hash
}

fn are_records_of(records: &[Record], range: &Range, hash: Hash) -> bool {
    let leaves =
        records.iter().map(|it| (it.key_bytes(), Summary::leaf(it.key_bytes(), it.hash())));
    records.iter().all(|it| it.is_delete() == range.is_deletes)
        && ranges::are_records_in(records, &range.stem)
        && Builder::join(leaves).hash == hash
}
