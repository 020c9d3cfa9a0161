//! Finding a hash among the changes that the hash index lacks, without reading them all each time.
//!
//! Four bytes of each change's hash are kept in memory, from the first look-up that meets a long
//! tail. So look-ups write nothing, and nobody can wear the flash out by asking for hashes.

use std::{collections::BTreeSet, ops::ControlFlow};

use parking_lot::Mutex;

use crate::{
    Result,
    db::{Database, Rows},
    record::Hash,
    store::{
        feed::{cursor::Cursor, log},
        schema::{
            changes::{LogEntry, LogState},
            column,
        },
    },
};

/// A tail of this many changes is folded into the index. Each row lands on a random page, so only
/// in a large fold do many rows share the cost of writing one page.
pub const MAX_TAIL: u64 = 1 << 18;
/// A tail of up to this many changes is simply read.
const SHORT_TAIL: u64 = 1024;
/// Leaves room for the changes that are made while a fold runs.
const MAX_FINGERPRINTS: usize = MAX_TAIL as usize / 4 * 5;
/// The fingerprints' memory grows by so many at a time.
const GROWTH: usize = 4096;

/// The fingerprints of the tail, if a look-up has needed them.
#[derive(Default)]
pub(crate) struct TailIndex(Mutex<Option<Fingerprints>>);

struct Fingerprints {
    /// The change before the first.
    after: u64,
    of_changes: Vec<u32>,
    /// The place up to which the log was read. It tells if the history is still the same.
    read_to: Cursor,
}

impl TailIndex {
    /// Visits every change in the tail of `rows` that has one of the `wanted` hashes. It may visit
    /// other changes too.
    pub fn search(
        &self,
        database: &Database,
        rows: &Rows,
        wanted: impl Iterator<Item = Hash>,
        mut visit: impl FnMut(LogEntry<'_>),
    ) -> Result<()> {
        let LogState { folded, head, .. } = LogState::get(rows)?;
        let mut searched = folded;
        let mut matches = Vec::new();
        if head - folded > SHORT_TAIL {
            let mut place = self.0.lock();
            // The fingerprints are made from the present state, since `rows` may be older than the
            // rows of the last look-up.
            let present = Rows::new(database.snapshot_of(column::PREFIX)?);
            let extended = Fingerprints::extended(place.take(), &present)?;
            let fingerprints = place.insert(extended);
            if fingerprints.after == folded {
                let wanted = BTreeSet::from_iter(wanted.map(fingerprint));
                for (number, found) in (folded + 1..=head).zip(&fingerprints.of_changes) {
                    searched = number;
                    if wanted.contains(found) {
                        matches.push(number);
                    }
                }
            }
        }
        for number in matches {
            log::each_change(rows, number - 1, |_, entry| {
                visit(entry);
                Ok(ControlFlow::Break(()))
            })?;
        }
        log::each_change(rows, searched, |_, entry| {
            visit(entry);
            Ok(ControlFlow::Continue(()))
        })
    }
}

impl Fingerprints {
    /// The fingerprints of the tail of `rows`, made from the `earlier` ones if those still fit.
    fn extended(earlier: Option<Self>, rows: &Rows) -> Result<Self> {
        let LogState { folded, head, .. } = LogState::get(rows)?;
        let mut of_changes = match earlier {
            Some(earlier) if earlier.after == folded && earlier.read_to.can_resume(rows)? => {
                earlier.of_changes
            }
            _ => Vec::new(),
        };
        let count = (head - folded).min(MAX_FINGERPRINTS as u64) as usize;
        if of_changes.len() < count {
            of_changes.reserve_exact(count.next_multiple_of(GROWTH) - of_changes.len());
            log::each_change(rows, folded + of_changes.len() as u64, |_, entry| {
                of_changes.push(fingerprint(entry.hash));
                let is_full = of_changes.len() == count;
                Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
        }
        Ok(Self { after: folded, of_changes, read_to: Cursor::at_head(rows)? })
    }
}

fn fingerprint(hash: Hash) -> u32 {
    u32::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has more than four bytes"))
}
