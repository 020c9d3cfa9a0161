//! The protocol's checkpoint: a hash over the sorted hashes of all active records.

use std::{
    collections::{BTreeMap, BinaryHeap},
    num::NonZeroUsize,
    ops::Range,
};

use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::{
    Result,
    db::Sorter,
    merkle::{Builder, Summary},
    record::{Fields, Filter, Hash, Height, Namespace, Timestamp, codec::Put},
    store::{
        read::{Active, Scope},
        schema::{changes::LogState, counters::Tally},
    },
};

const CACHED_CHECKPOINTS: NonZeroUsize = NonZeroUsize::new(64).unwrap();
/// Stands for the namespace of a staged record whose key has none.
const NO_NAMESPACE: u8 = u8::MAX;

/// The roots and counts by which two stores are compared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The chain's height, which enters no root.
    pub height: Height,
    /// The number of active records.
    pub active_record_count: u64,
    /// The sum of their sizes.
    pub active_record_total_size: u64,
    /// The root of each namespace that has an active record.
    pub namespace_roots: BTreeMap<Namespace, Hash>,
    /// The root over all of them.
    pub active_record_root: Hash,
    /// The root of their [`Tree`](crate::store::Tree). The checkpoints of other implementations lack it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merkle_root: Option<Hash>,
}

/// Computes checkpoints, and remembers the last one of each set of filters.
pub struct Checkpoints {
    /// Keyed by a hash of the filters.
    cache: Mutex<LruCache<Hash, Cached>>,
    /// Held during a scan, because the memory budget has room for one sort.
    sorting: Mutex<()>,
}

/// A checkpoint, which holds until the next change or the first expiry among its records.
#[derive(Clone)]
struct Cached {
    checkpoint: Checkpoint,
    head: u64,
    times: Range<Timestamp>,
    heights: Range<Height>,
}

/// How the hashes are put in order.
pub enum Sorting {
    /// In one pass over the records, with files for what does not fit in memory.
    WithFiles(Sorter),
    /// With no file, in as many passes as this much memory makes necessary.
    InPasses { memory_bytes: usize },
}

/// A record hash and then its namespace.
type SortKey = [u8; 33];

/// Computes a [`Checkpoint`] in bounded memory, from records in any order.
#[derive(Debug)]
pub struct CheckpointBuilder {
    sorter: Sorter,
    tally: Tally,
}

/// The protocol's roots, over hashes that arrive in order.
#[derive(Default)]
struct Roots {
    all: Sha256,
    namespaces: BTreeMap<u8, Sha256>,
    count: u64,
}

impl Checkpoints {
    pub fn clear(&self) {
        self.cache.lock().clear();
    }

    /// The checkpoint of the active records that match any of `filters`, or with none, of all.
    pub fn get(
        &self,
        active: Active<'_>,
        filters: &[Filter],
        mut sorting: Sorting,
    ) -> Result<Checkpoint> {
        let now = active.now;
        let head = LogState::get(active.rows)?.head;
        let name = Hash::of(filters.iter().map(|filter| format!("{filter} ")).collect::<String>());
        if let Some(cached) = self.cache.lock().get(&name)
            && cached.head == head
            && cached.times.contains(&now.time)
            && cached.heights.contains(&now.height)
        {
            return Ok(Checkpoint { height: now.height, ..cached.checkpoint.clone() });
        }

        let _only_sort = self.sorting.lock();
        let scope = Scope::of(filters);
        let mut tally = Tally::default();
        let mut tree = Builder::default();
        let mut times = now.time..Timestamp(u64::MAX);
        let mut heights = now.height..Height(u64::MAX);
        let additions = active.map_records(&scope, |hash, fields| {
            if let Some(time) = fields.expiry_time() {
                times.end = times.end.min(time);
            }
            if fields.expiry_height != 0 {
                heights.end = heights.end.min(Height(fields.expiry_height));
            }
            tree.push(fields.key, Summary::leaf(fields.key, hash), |_, _, _| {});
            count_in(&mut tally, fields);
            match &mut sorting {
                Sorting::WithFiles(sorter) => sorter.push(&sort_key(hash, fields), &[]),
                Sorting::InPasses { .. } => Ok(()),
            }
        });
        for added in additions {
            added??;
        }
        let merkle_root = Some(tree.finish(|_, _, _| {}).hash);
        let mut roots = Roots::default();
        match sorting {
            Sorting::WithFiles(sorter) => roots.add_sorted(sorter)?,
            Sorting::InPasses { memory_bytes } => {
                roots.add_in_passes(active, &scope, memory_bytes)?
            }
        }
        let checkpoint = Checkpoint { merkle_root, ..roots.finish(tally, now.height) };
        self.cache
            .lock()
            .put(name, Cached { checkpoint: checkpoint.clone(), head, times, heights });
        Ok(checkpoint)
    }
}

impl Default for Checkpoints {
    fn default() -> Self {
        Self { cache: Mutex::new(LruCache::new(CACHED_CHECKPOINTS)), sorting: Mutex::default() }
    }
}

impl CheckpointBuilder {
    pub fn new(sorter: Sorter) -> Self {
        Self { sorter, tally: Tally::default() }
    }

    pub fn add(&mut self, hash: Hash, fields: &Fields<'_>) -> Result<()> {
        count_in(&mut self.tally, fields);
        Ok(self.sorter.push(&sort_key(hash, fields), &[])?)
    }

    pub fn finish(self, height: Height) -> Result<Checkpoint> {
        let mut roots = Roots::default();
        roots.add_sorted(self.sorter)?;
        Ok(roots.finish(self.tally, height))
    }
}

impl Roots {
    fn add_sorted(&mut self, sorter: Sorter) -> Result<()> {
        for row in sorter.into_sorted() {
            self.add(&row?.0);
        }
        Ok(())
    }

    /// Each pass picks the lowest keys that are left.
    fn add_in_passes(
        &mut self,
        active: Active<'_>,
        scope: &Scope,
        memory_bytes: usize,
    ) -> Result<()> {
        let capacity = (memory_bytes / size_of::<SortKey>()).max(1);
        let mut last_added = None;
        loop {
            let mut lowest = BinaryHeap::with_capacity(capacity);
            for key in active.map_records(scope, sort_key) {
                let key = key?;
                if Some(key) <= last_added {
                    continue;
                }
                if lowest.len() < capacity {
                    lowest.push(key);
                } else if let Some(mut highest) = lowest.peek_mut() {
                    *highest = key.min(*highest);
                }
            }
            let keys = lowest.into_sorted_vec();
            keys.iter().for_each(|key| self.add(key));
            if keys.len() < capacity {
                return Ok(());
            }
            last_added = keys.last().copied();
        }
    }

    fn add(&mut self, key: &[u8]) {
        let (&namespace, hash) = key.split_last().expect("`sort_key` made the key");
        self.all.put(hash);
        self.namespaces.entry(namespace).or_default().put(hash);
        self.count += 1;
        yield_at_times(self.count);
    }

    fn finish(self, tally: Tally, height: Height) -> Checkpoint {
        let finish = |(id, hasher)| Some((Namespace::from_repr(id)?, Hash::finish(hasher)));
        Checkpoint {
            height,
            active_record_count: tally.count,
            active_record_total_size: tally.bytes,
            namespace_roots: self.namespaces.into_iter().filter_map(finish).collect(),
            active_record_root: Hash::finish(self.all),
            merkle_root: None,
        }
    }
}

fn sort_key(hash: Hash, fields: &Fields<'_>) -> SortKey {
    let name = fields.key.split(|&byte| byte == b'/').nth(1).unwrap_or_default();
    let namespace = str::from_utf8(name).ok().and_then(|name| name.parse::<Namespace>().ok());
    let mut key = [0; 33];
    key[..32].copy_from_slice(hash.as_bytes());
    key[32] = namespace.map_or(NO_NAMESPACE, |namespace| namespace as u8);
    key
}

fn count_in(tally: &mut Tally, fields: &Fields<'_>) {
    *tally = tally.plus(Tally { count: 1, bytes: fields.encoded_len() as u64 });
    yield_at_times(tally.count);
}

/// Lets other threads run during a long scan. A reader that wakes on the scan's core would
/// otherwise wait for the kernel's whole time slice.
fn yield_at_times(count: u64) {
    if count.is_multiple_of(512) {
        std::thread::yield_now();
    }
}

#[cfg(all(test, feature = "memory"))]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Draft, Key, Options, Signer};

    #[test]
    fn any_number_of_passes_gives_the_same_checkpoint_as_a_sort() {
        let backend = Arc::new(sealkv_memory::Memory::new());
        let store = Options::default().open_backend(backend).unwrap();
        let signer = Signer::generate().unwrap();
        for index in 0..12 {
            let key = Key::personal(signer.account_id(), &index.to_string()).unwrap();
            store.write(&signer, &Draft::new(&key, "x")).unwrap();
        }
        let view = store.view().unwrap();
        for keys_per_pass in [1, 5, 6, 12, 13] {
            let sorting = Sorting::InPasses { memory_bytes: keys_per_pass * size_of::<SortKey>() };
            let in_passes = Checkpoints::default().get(view.active(), &[], sorting).unwrap();
            assert_eq!(in_passes, view.checkpoint(&[]).unwrap());
        }
    }
}
