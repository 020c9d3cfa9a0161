//! The protocol's checkpoint: a hash over the sorted hashes of all active records.

use std::{collections::BTreeMap, num::NonZeroUsize, ops::Range};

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
        schema::changes::LogState,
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

/// Computes a [`Checkpoint`] in bounded memory, from records in any order.
#[derive(Debug)]
pub struct CheckpointBuilder {
    /// Each key is a record hash and then its namespace.
    sorter: Sorter,
    count: u64,
    bytes: u64,
}

impl Checkpoints {
    /// The checkpoint of the active records that match any of `filters`, or with none, of all.
    pub fn get(
        &self,
        active: Active<'_>,
        filters: &[Filter],
        sorter: Sorter,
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

        let _sorting = self.sorting.lock();
        let mut builder = CheckpointBuilder::new(sorter);
        let mut tree = Builder::default();
        let mut times = now.time..Timestamp(u64::MAX);
        let mut heights = now.height..Height(u64::MAX);
        let additions = active.map_records(&Scope::of(filters), |hash, fields| {
            if let Some(time) = fields.expiry_time() {
                times.end = times.end.min(time);
            }
            if fields.expiry_height != 0 {
                heights.end = heights.end.min(Height(fields.expiry_height));
            }
            tree.push(fields.key, Summary::leaf(fields.key, hash), |_, _, _| {});
            builder.add(hash, fields)
        });
        for added in additions {
            added??;
        }
        let merkle_root = Some(tree.finish(|_, _, _| {}).hash);
        let checkpoint = Checkpoint { merkle_root, ..builder.finish(now.height)? };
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
        Self { sorter, count: 0, bytes: 0 }
    }

    pub fn add(&mut self, hash: Hash, fields: &Fields<'_>) -> Result<()> {
        let name = fields.key.split(|&byte| byte == b'/').nth(1).unwrap_or_default();
        let namespace = str::from_utf8(name).ok().and_then(|name| name.parse::<Namespace>().ok());
        let mut key = [0; 33];
        key[..32].copy_from_slice(hash.as_bytes());
        key[32] = namespace.map_or(NO_NAMESPACE, |namespace| namespace as u8);
        self.sorter.push(&key, &[])?;
        self.count += 1;
        self.bytes += fields.encoded_len() as u64;
        yield_at_times(self.count);
        Ok(())
    }

    pub fn finish(self, height: Height) -> Result<Checkpoint> {
        let mut all = Sha256::default();
        let mut namespaces = BTreeMap::<u8, Sha256>::new();
        for (row, count) in self.sorter.into_sorted().zip(1..) {
            let (key, _) = row?;
            let (&namespace, hash) = key.split_last().expect("`add` wrote the key");
            all.put(hash);
            namespaces.entry(namespace).or_default().put(hash);
            yield_at_times(count);
        }
        let finish = |(id, hasher)| Some((Namespace::from_repr(id)?, Hash::finish(hasher)));
        Ok(Checkpoint {
            height,
            active_record_count: self.count,
            active_record_total_size: self.bytes,
            namespace_roots: namespaces.into_iter().filter_map(finish).collect(),
            active_record_root: Hash::finish(all),
            merkle_root: None,
        })
    }
}

/// Lets other threads run during a long scan. A reader that wakes on the scan's core would
/// otherwise wait for the kernel's whole time slice.
fn yield_at_times(count: u64) {
    if count.is_multiple_of(512) {
        std::thread::yield_now();
    }
}
