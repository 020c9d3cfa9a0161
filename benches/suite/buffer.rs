//! The write buffer of a closed store: looking at it, filling it and merging it.

use std::{env, path::Path, process::Command, sync::Arc};

use sealkv::{Options, Outcome, Record, Store, backend::Backend};
use sealkv_buffered::{Buffered, Limits};
use sealkv_redb::Redb;
use sealkv_testkit::bench::Author;
use tempfile::TempDir;

use crate::{
    data::{DIVISOR, Series, kept_store},
    process::run,
};

/// How many usual records the buffer takes from one merge to the next, with the default budget.
pub const RECORDS_PER_MERGE: usize = 400_000;
/// A hundredth of what the default budget has to share out.
pub const BUDGET_PERCENT: usize = (48 << 20) / 100;
/// The backend's cache with the default budget.
pub const CACHE_BYTES: usize = 20 * BUDGET_PERCENT;
/// The buffer's memory with the default budget.
const BUFFER_BYTES: usize = 20 * BUDGET_PERCENT;
/// How many records a commit has while the buffer is being filled, as with 64 writers.
const COMMIT_RECORDS: usize = 64;

/// Runs `look` on the buffer of the store in `directory`, and closes it again.
pub fn with_buffer<T>(directory: &Path, look: impl FnOnce(&Arc<Buffered>) -> T) -> T {
    let buffer = Arc::new(open(directory));
    let result = look(&buffer);
    buffer.close().unwrap();
    result
}

/// Moves all that is in the buffer to its final place.
pub fn merge(directory: &Path) {
    with_buffer(directory, |buffer| buffer.merge_all().unwrap());
}

/// Merges in another process, so that this one stays small.
pub fn merge_apart(directory: &Path) {
    run(Command::new(env::current_exe().unwrap()).arg("--merge").arg(directory));
}

/// Does all the work that writes have put off: the hash index, the trees, and the buffer's merge.
pub fn settle(directory: &Path, last_written: &Record) {
    let store = Store::open(directory).unwrap();
    assert_eq!(store.get_by_hash(last_written.hash()).unwrap().as_ref(), Some(last_written));
    store.tree().unwrap().root().unwrap();
    // A look-up may be answered from the change log, but every import ends by indexing all of it.
    store.import(&b""[..], |_| {}).unwrap();
    store.close().unwrap();
    merge(directory);
}

/// The store of a million, written to until its buffer has just begun a merge. Its records are
/// the first so many of the same series.
pub fn store_with_fullest_runs() -> TempDir {
    kept_store(&Series::MILLION.path("fullest"), || {
        let directory = Series::MILLION.store();
        // A trial run stops long before a merge.
        let is_trial_over = |written| DIVISOR > 1 && written >= RECORDS_PER_MERGE / DIVISOR;
        let written =
            fill(directory.path(), |buffer, written| buffer.is_merging() || is_trial_over(written));
        eprintln!("the buffer was filled with {written} records");
        directory
    })
}

/// Adds to a store of a million until `is_full`, which is also told how many records it has added.
/// Returns that number.
pub fn fill(directory: &Path, is_full: impl Fn(&Buffered, usize) -> bool) -> usize {
    let Series { count: first, signers, .. } = Series::MILLION;
    let authors: Vec<_> = (0..signers).map(Author::new).collect();
    with_buffer(directory, |buffer| {
        let store = Options::default().open_backend(buffer.clone()).unwrap();
        let mut written = 0;
        while !is_full(buffer, written) {
            let numbers = (first + written..).take(COMMIT_RECORDS);
            let records = numbers.map(|number| authors[number % signers].record(number));
            for verdict in store.put_many(records).unwrap() {
                assert_eq!(verdict.unwrap(), Outcome::Stored);
            }
            written += COMMIT_RECORDS;
        }
        store.close().unwrap();
        written
    })
}

/// Opens the database as a store with the default budget does.
fn open(directory: &Path) -> Buffered {
    let inner = Redb::open_bounded(directory.join("data.redb"), CACHE_BYTES).unwrap();
    let limits = Limits { memory_bytes: BUFFER_BYTES, disk_bytes: u64::MAX };
    Buffered::open(inner, directory, limits).unwrap()
}
