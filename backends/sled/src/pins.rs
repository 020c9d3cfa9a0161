//! Which commits the live snapshots look at.

use std::{collections::BTreeMap, ops::Range};

use crate::version::Commit;

/// Counts the live snapshots of each commit. A snapshot pins its commit: the values of that time
/// are kept until it is dropped.
///
/// Writers work on a copy. It may list a snapshot that has since been dropped, which only keeps
/// some old values for longer.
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
            _ => {
                self.snapshot_counts.remove(&at);
            }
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
        self.within(lifetime.clone()).next().is_some()
    }

    /// The pinned commits that see a value with this lifetime.
    pub(crate) fn within(&self, lifetime: Range<Commit>) -> impl Iterator<Item = Commit> {
        let later = self.snapshot_counts.range(lifetime.start..).map(|(&at, _)| at);
        later.take_while(move |&at| at < lifetime.end)
    }

    pub(crate) fn contains(&self, at: Commit) -> bool {
        self.snapshot_counts.contains_key(&at)
    }
}
