//! Ranges of keys that are known to be empty.
//!
//! A deleted row stays until a merge, and a scan must step over it. A column that is used as a
//! queue would have each scan from its start step over all that was taken from it so far. So a
//! scan that had to do so says where it found the first row, and the next scan begins there.

use std::collections::VecDeque;

use sealkv_backend::{Batch, KeyRange};

use crate::row::ends;

/// A scan reports a gap if it has stepped over this many deleted rows.
pub(crate) const MIN_DELETED_ROWS: usize = 16;
const MAX_GAPS: usize = 32;

#[derive(Default)]
pub(crate) struct Gaps {
    /// How many commits have been noted.
    commits: u64,
    /// The newest is first.
    gaps: VecDeque<Gap>,
}

struct Gap {
    column: String,
    keys: KeyRange,
    /// The number of commits when it was found. It has been empty ever since.
    since: u64,
}

impl Gaps {
    /// Ends each gap before the first row that `batch` puts into it. This must be called before
    /// readers can see the batch. It returns the number of commits that they will then have seen.
    pub fn note_commit(&mut self, batch: &Batch) -> u64 {
        for gap in &mut self.gaps {
            let first_put = batch.range(&gap.column, &gap.keys).find(|(_, value)| value.is_some());
            if let Some((key, _)) = first_put {
                gap.keys = gap.keys.clone().before(key);
            }
        }
        self.commits += 1;
        self.commits
    }

    /// If `range` begins in a gap, returns the rest of it. `commits` is how many the reader sees.
    pub fn skip(&self, column: &str, range: &KeyRange, commits: u64) -> KeyRange {
        let (start, _) = ends(range);
        let is_usable = |gap: &&Gap| gap.since <= commits && gap.holds(column, start);
        match self.gaps.iter().find(is_usable).map(|gap| ends(&gap.keys)) {
            None => range.clone(),
            Some((_, Some(end))) => range.clone().from(end),
            Some((_, None)) => range.clone().before(start),
        }
    }

    /// Notes that a reader who has seen so many commits found no row in `keys`.
    pub fn report(&mut self, column: &str, keys: KeyRange, commits: u64) {
        // A later commit may have put a row there.
        if commits != self.commits {
            return;
        }
        self.gaps.retain(|gap| !gap.holds(column, ends(&keys).0));
        self.gaps.push_front(Gap { column: column.to_owned(), keys, since: commits });
        self.gaps.truncate(MAX_GAPS);
    }
}

impl Gap {
    fn holds(&self, column: &str, key: &[u8]) -> bool {
        let (start, end) = ends(&self.keys);
        self.column == column && start <= key && end.is_none_or(|end| key < end)
    }
}
