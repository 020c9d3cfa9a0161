//! The work that follows from writes is bounded. These tests count rows, commits and scans.

mod expiry;
mod hashes;
mod idle;
mod trees;

use std::{
    mem,
    ops::Deref,
    sync::{Arc, LazyLock, Mutex},
};

use sealkv::{
    Draft, Options, Record, Store,
    backend::{Batch, Error, KeyRange},
    host::ManualClock,
};
use sealkv_testkit::{
    alice,
    clock::{MINUTE, manual_clock},
    hooked::Hooked,
    store::{fill, small_options},
};

/// Records that take ten slices to sweep, and hold more than is kept as lapsed.
static SHORT_LIVED: LazyLock<Vec<Record>> = LazyLock::new(|| {
    let draft = |index| Draft::new(&alice::key(&format!("old/{index:04}")), vec![7; 1000]);
    (0..2560).map(|index| alice::sign(&draft(index).ttl(MINUTE), 5)).collect()
});

/// A store whose backend notes every commit and scan. It dereferences to the store.
struct Counted {
    store: Store,
    backend: Arc<Hooked>,
    clock: Arc<ManualClock>,
    commits: Arc<Mutex<Vec<Batch>>>,
    scans: Arc<Mutex<Vec<String>>>,
}

impl Counted {
    /// A store that holds `records`. The work of putting them is not noted.
    fn new(records: &[Record], configure: impl FnOnce(&mut Options)) -> Self {
        let (backend, clock) = (Arc::new(Hooked::default()), manual_clock());
        let mut options = small_options(&clock);
        configure(&mut options);
        let store = options.open_backend(backend.clone()).unwrap();
        store.maintain().unwrap();
        fill(&store, records);

        let counted =
            Self { store, backend, clock, commits: Arc::default(), scans: Arc::default() };
        let (commits, scans) = (counted.commits.clone(), counted.scans.clone());
        counted.backend.before_commit(move |batch| {
            commits.lock().unwrap().push(batch.clone());
            Ok(())
        });
        counted.backend.before_scan(move |column| scans.lock().unwrap().push(column.into()));
        counted
    }

    /// The commits since the last call.
    fn commits(&self) -> Vec<Batch> {
        mem::take(&mut self.commits.lock().unwrap())
    }

    /// The column of each scan since the last call.
    fn scans(&self) -> Vec<String> {
        mem::take(&mut self.scans.lock().unwrap())
    }

    /// Makes every commit fail from now on. The database has yet to find that out.
    fn break_disk(&self) {
        self.backend.before_commit(|_| Err(Error::failed(std::io::Error::other("planted"))));
    }
}

impl Deref for Counted {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

/// How many rows of one of the store's columns `batch` writes or deletes.
fn rows_in(batch: &Batch, column: &str) -> usize {
    batch.range(&format!("dkvs.{column}"), &KeyRange::all()).count()
}

/// The size of the values that `commits` write to one of the store's columns.
fn bytes_in(commits: &[Batch], column: &str) -> usize {
    let (column, all) = (format!("dkvs.{column}"), KeyRange::all());
    let writes = commits.iter().flat_map(|batch| batch.range(&column, &all));
    writes.map(|(_, value)| value.map_or(0, <[u8]>::len)).sum()
}
