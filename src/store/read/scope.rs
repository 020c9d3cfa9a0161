//! A part of the key space, as ranges to scan.

use std::ops::Bound;

use sealkv_backend::KeyRange;

use crate::record::{Filter, FilterKind, Prefix};

/// Disjoint ranges in key order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Scope(Vec<KeyRange>);

impl Scope {
    pub fn all() -> Self {
        Self(vec![KeyRange::all()])
    }

    #[cfg(feature = "node")]
    pub fn of_range(range: KeyRange) -> Self {
        Self(vec![range])
    }

    /// The keys that match any of `filters`; with no filters, every key.
    pub fn of(filters: &[Filter]) -> Self {
        if filters.is_empty() {
            return Self::all();
        }
        let mut ranges = Vec::new();
        for filter in filters {
            let target = filter.target().as_ref();
            ranges.push(KeyRange::all().from(target).through(target));
            if filter.kind() != FilterKind::Key {
                ranges.push(KeyRange::prefix(&[target, b"/"].concat()));
            }
        }
        // Two such ranges are either disjoint or nested, and an outer one sorts before those
        // inside it. So dropping each that starts inside its predecessor leaves disjoint ones.
        ranges.sort_by(|a, b| start(a).cmp(start(b)));
        ranges.dedup_by(|inner, outer| contains(outer, start(inner)));
        Self(ranges)
    }

    /// All the keys that it leaves out.
    pub fn complement(&self) -> Self {
        let mut gaps = Vec::new();
        let mut rest = Some(KeyRange::all());
        for range in &self.0 {
            gaps.extend(rest.take().map(|rest| rest.before(start(range))));
            rest = match range.bounds().1 {
                Bound::Excluded(end) => Some(KeyRange::all().from(end)),
                Bound::Included(end) => Some(KeyRange::all().after(end)),
                Bound::Unbounded => None,
            };
        }
        gaps.extend(rest);
        gaps.retain(|gap| contains(gap, start(gap)));
        Self(gaps)
    }

    /// The part that lies after `key`.
    pub fn after(&self, key: &[u8]) -> Self {
        let narrowed = self.0.iter().map(|range| range.clone().after(key));
        Self(narrowed.filter(|range| contains(range, start(range))).collect())
    }

    pub fn ranges(&self) -> Vec<KeyRange> {
        self.0.clone()
    }
}

impl From<&Prefix> for Scope {
    fn from(prefix: &Prefix) -> Self {
        Self::of(&[prefix.clone().into()])
    }
}

fn start(range: &KeyRange) -> &[u8] {
    if let Bound::Included(start) = range.bounds().0 { start } else { &[] }
}

fn contains(range: &KeyRange, key: &[u8]) -> bool {
    std::ops::RangeBounds::<[u8]>::contains(&range.bounds(), key)
}
