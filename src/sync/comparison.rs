//! Listing the keys in which a peer differs from us, in key order, by walking down both trees.

use std::collections::VecDeque;

use sealkv_backend::KeyRange;
use serde::{Deserialize, Serialize};

use super::ranges;
use crate::{
    Result,
    merkle::Stem,
    record::{Filter, Hash, Record},
    store::{Scope, Tree},
    wire::{MAX_RANGES, Range, RangeAnswer},
};

/// How many of our own keys are read at once where the peer has none.
const KEYS_PER_SCAN: usize = 256;
/// With more pieces than this waiting, one range is asked about at a time. The pieces then grow only
/// with the depth of the tree, however finely the peer divides it.
const MANY_PIECES: usize = 16_384;

/// A key under which two nodes do not have the same active record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The key.
    pub key: String,
    /// What this node has, if anything.
    pub ours: Option<Revision>,
    /// What the peer has, if anything.
    pub theirs: Option<Revision>,
}

/// Which record a node has under a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Revision {
    /// The record's seq.
    pub seq: u64,
    /// The record hash.
    pub hash: Hash,
}

/// A key, and the record under it.
type Leaf = (Vec<u8>, Revision);

#[derive(Debug)]
pub(crate) struct Comparison {
    tree: Tree,
    /// What is left of the key space, in key order.
    pieces: VecDeque<Piece>,
    /// The keys through this one are of no interest.
    after: Vec<u8>,
}

#[derive(Debug)]
enum Piece {
    /// The peer must be asked about this.
    Unknown(Stem),
    /// The peer has nothing here.
    OursAlone(KeyRange),
    Found(Difference),
}

/// What a comparison needs or has next.
#[derive(Debug)]
pub(crate) enum ComparisonStep {
    Ask(Vec<Range>),
    Found(Difference),
    Done,
}

impl Comparison {
    /// Compares the keys after `after` that match `filters`, or with no filters, all of them.
    pub fn new(tree: Tree, filters: &[Filter], after: Vec<u8>) -> Self {
        let stems = ranges::of_filters(filters).into_iter().filter(|range| !range.is_deletes);
        Self { tree, pieces: stems.map(|range| Piece::Unknown(range.stem)).collect(), after }
    }

    pub fn step(&mut self) -> Result<ComparisonStep> {
        loop {
            match self.pieces.pop_front() {
                None => return Ok(ComparisonStep::Done),
                Some(Piece::Found(found)) if found.key.as_bytes() <= &self.after[..] => {}
                Some(Piece::Found(found)) => return Ok(ComparisonStep::Found(found)),
                Some(Piece::OursAlone(range)) => self.list_ours(range)?,
                Some(unknown @ Piece::Unknown(_)) => {
                    self.pieces.push_front(unknown);
                    let ranges = self.pieces.iter().filter_map(Piece::unknown);
                    return Ok(ComparisonStep::Ask(ranges.take(self.ranges_at_once()).collect()));
                }
            }
        }
    }

    /// Takes the answers about the first of the ranges that were asked for. Returns false if they
    /// do not fit those.
    pub fn handle_answers(&mut self, answers: Vec<RangeAnswer>) -> Result<bool> {
        if answers.len() > self.ranges_at_once() {
            return Ok(false);
        }
        let mut known = Vec::new();
        for answer in answers {
            let stem = loop {
                match self.pieces.pop_front() {
                    Some(Piece::Unknown(stem)) => break stem,
                    Some(other) => known.push(other),
                    None => return Ok(false),
                }
            };
            match answer {
                RangeAnswer::Parts(parts) if ranges::are_parts_of(&parts, &stem) => {
                    self.split(&stem, parts, &mut known)?;
                }
                RangeAnswer::Records(records) if ranges::are_records_in(&records, &stem) => {
                    self.split_at_records(&stem, &records, &mut known)?;
                }
                _ => return Ok(false),
            }
        }
        let has_advanced = !known.is_empty();
        known.into_iter().rev().for_each(|piece| self.pieces.push_front(piece));
        Ok(has_advanced)
    }

    fn ranges_at_once(&self) -> usize {
        if self.pieces.len() > MANY_PIECES { 1 } else { MAX_RANGES }
    }

    fn split(&self, whole: &Stem, parts: Vec<(Stem, Hash)>, into: &mut Vec<Piece>) -> Result<()> {
        let mut rest = Some(whole.range());
        for (stem, hash) in parts {
            into.extend(rest.clone().map(|rest| Piece::OursAlone(rest.before(stem.start()))));
            rest = rest.zip(stem.end()).map(|(rest, end)| rest.from(&end));
            let is_wanted = stem.end().is_none_or(|end| end > self.after);
            let part = Range { is_deletes: false, stem };
            if is_wanted && ranges::subtree(&self.tree, &part)?.summary().hash != hash {
                into.push(Piece::Unknown(part.stem));
            }
        }
        into.extend(rest.map(Piece::OursAlone));
        Ok(())
    }

    fn split_at_records(
        &self,
        whole: &Stem,
        theirs: &[Record],
        into: &mut Vec<Piece>,
    ) -> Result<()> {
        let mut rest = whole.range();
        for record in theirs {
            let key = record.key_bytes();
            into.push(Piece::OursAlone(rest.clone().before(key)));
            rest = rest.after(key);
            let ours = self.tree.view().active().get(key)?;
            let (ours, theirs) = (ours.as_ref().map(Revision::of), Some(Revision::of(record)));
            if ours != theirs {
                into.push(Piece::found(key, ours, theirs));
            }
        }
        into.push(Piece::OursAlone(rest));
        Ok(())
    }

    /// Puts the first of our records in `range` at the front, and the rest of the range after them.
    fn list_ours(&mut self, range: KeyRange) -> Result<()> {
        let scope = Scope::of_range(range.clone()).after(&self.after);
        let leaves = self.tree.view().active().map_records(&scope, |hash, fields| -> Leaf {
            (fields.key.to_vec(), Revision { seq: fields.seq, hash })
        });
        let leaves: Vec<Leaf> = leaves.take(KEYS_PER_SCAN).collect::<Result<_>>()?;
        if let Some((last, _)) = leaves.get(KEYS_PER_SCAN - 1) {
            self.pieces.push_front(Piece::OursAlone(range.after(last)));
        }
        for (key, ours) in leaves.into_iter().rev() {
            self.pieces.push_front(Piece::found(&key, Some(ours), None));
        }
        Ok(())
    }
}

impl Piece {
    fn found(key: &[u8], ours: Option<Revision>, theirs: Option<Revision>) -> Self {
        Self::Found(Difference { key: String::from_utf8_lossy(key).into(), ours, theirs })
    }

    fn unknown(&self) -> Option<Range> {
        let Self::Unknown(stem) = self else { return None };
        Some(Range { is_deletes: false, stem: stem.clone() })
    }
}

impl Revision {
    fn of(record: &Record) -> Self {
        Self { seq: record.seq(), hash: record.hash() }
    }
}

#[cfg(all(test, feature = "memory"))]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Options;

    #[test]
    fn a_peer_that_keeps_dividing_does_not_fill_the_memory() {
        let store = Options::default().open_backend(Arc::new(sealkv_memory::Memory::new()));
        let mut comparison = Comparison::new(store.unwrap().tree().unwrap(), &[], Vec::new());
        let divide = |Range { stem, .. }| {
            let part = |byte| Stem::new(&[stem.as_bytes(), &[byte]].concat(), stem.bits() + 8);
            RangeAnswer::Parts((1..=32).map(|byte| (part(byte), Hash::default())).collect())
        };
        for _ in 0..20 {
            let ComparisonStep::Ask(ranges) = comparison.step().unwrap() else { panic!() };
            assert!(comparison.handle_answers(ranges.into_iter().map(divide).collect()).unwrap());
        }
        assert!((MANY_PIECES..3 * MANY_PIECES).contains(&comparison.pieces.len()));
    }
}
