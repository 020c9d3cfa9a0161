//! Which commits the live snapshots look at.

use std::{collections::BTreeMap, ops::Range};

use crate::version::Commit;

/// A copy that is out of date errs on the safe side: a newer snapshot needs no older value.
#[derive(Clone, Default)]
pub(crate) struct Pins {
    snapshot_counts: BTreeMap<Commit, usize>,
}

impl Pins {
    pub(crate) fn add(&mut self, at: Commit) {
        *self.snapshot_counts.entry(at).or_default() += 1;
    }

    pub(crate) fn remove(&mut self, at: Commit) {
        match self.snapshot_counts.get_mut(&at) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.snapshot_counts.remove(&at)),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.snapshot_counts.is_empty()
    }

    pub(crate) fn oldest(&self) -> Option<Commit> {
        self.snapshot_counts.keys().next().copied()
    }

    /// Whether any snapshot sees a value with this lifetime.
    pub(crate) fn any_within(&self, lifetime: &Range<Commit>) -> bool {
        let mut later = self.snapshot_counts.range(lifetime.start..);
        later.next().is_some_and(|(&at, _)| at < lifetime.end)
    }

    pub(crate) fn within(&self, lifetime: Range<Commit>) -> impl Iterator<Item = Commit> {
        let later = self.snapshot_counts.range(lifetime.start..).map(|(&at, _)| at);
        later.take_while(move |&at| at < lifetime.end)
    }

    pub(crate) fn contains(&self, at: Commit) -> bool {
        self.snapshot_counts.contains_key(&at)
    }
}
