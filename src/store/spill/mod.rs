//! Ordering more than fits in memory, through unnamed files.

mod buckets;
mod runs;
mod sort;

pub(super) use {
    buckets::Buckets,
    runs::{Combine, Runs, Sorted},
    sort::Sorter,
};

/// Merges sorted runs. An error comes out as soon as it is met.
pub(super) fn merge<T, E>(
    runs: impl IntoIterator<Item = impl Iterator<Item = Result<T, E>>>,
    precedes: impl Fn(&T, &T) -> bool,
) -> impl Iterator<Item = Result<T, E>> {
    itertools::kmerge_by(runs, move |a: &Result<T, E>, b: &Result<T, E>| match (a, b) {
        (Ok(a), Ok(b)) => precedes(a, b),
        _ => a.is_err(),
    })
}
