//! The protocol's checkpoint: a hash over the sorted hashes of all active records.

use std::{collections::BTreeMap, num::NonZeroUsize};

use lru::LruCache;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::{Scope, Shared, Store, View, spill::Sorter};
use crate::{
    Result,
    merkle::{Builder, Summary},
    record::{Fields, Filter, Hash, Height, Moment, Namespace, Timestamp, codec::Put},
};

const CACHED_ROOTS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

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
    /// The root of their [`Tree`](super::Tree). The checkpoints of other implementations lack it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merkle_root: Option<Hash>,
}

/// Computes a [`Checkpoint`] in bounded memory from records in any order.
#[derive(Debug)]
pub(super) struct RootBuilder {
    /// Each item is a record hash and then its namespace.
    sorter: Sorter<33>,
    count: u64,
    bytes: u64,
}

/// The last checkpoint of each set of filters, by a hash of the set.
pub(super) struct RootCache(LruCache<Hash, Cached>);

#[derive(Clone)]
struct Cached {
    checkpoint: Checkpoint,
    /// It holds for this change number, from one moment until the first expiry.
    head: u64,
    from: Moment,
    until: Moment,
}

impl Store {
    /// The roots and counts of all active records. It reads them all, unless nothing has
    /// changed or expired since the last call.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.view()?.checkpoint(&[])
    }
}

impl View {
    /// The roots and counts of the active records that match any of `filters`, or with no
    /// filters, of all.
    pub fn checkpoint(&self, filters: &[Filter]) -> Result<Checkpoint> {
        let (head, now) = (self.head()?, self.now);
        let name = Hash::of(filters.iter().map(|filter| format!("{filter} ")).collect::<String>());
        let cached = self.store.roots.lock().0.get(&name).cloned().filter(|cached| {
            cached.head == head
                && (cached.from.time..cached.until.time).contains(&now.time)
                && (cached.from.height..cached.until.height).contains(&now.height)
        });
        if let Some(cached) = cached {
            return Ok(Checkpoint { height: now.height, ..cached.checkpoint });
        }

        // The budget has room for one sort.
        let _sorting = self.store.sorting.lock();
        let (mut builder, mut tree) = (RootBuilder::new(&self.store), Builder::default());
        let mut until = Moment { time: Timestamp(u64::MAX), height: Height(u64::MAX) };
        for added in self.pick(&Scope::of(filters), |hash, fields| {
            until.time = fields.expiry_time().map_or(until.time, |time| time.min(until.time));
            if fields.expiry_height != 0 {
                until.height = until.height.min(Height(fields.expiry_height));
            }
            tree.push(fields.key, Summary::leaf(fields.key, hash), |_, _, _| {});
            builder.add(hash, fields)
        }) {
            added??;
        }
        let merkle_root = Some(tree.finish(|_, _, _| {}).hash);
        let checkpoint = Checkpoint { merkle_root, ..builder.finish(now.height)? };
        let cached = Cached { checkpoint: checkpoint.clone(), head, from: now, until };
        self.store.roots.lock().0.put(name, cached);
        Ok(checkpoint)
    }
}

impl RootBuilder {
    pub fn new(store: &Shared) -> Self {
        Self { sorter: Sorter::new(store.budget.sort, store.scratch_dir()), count: 0, bytes: 0 }
    }

    pub fn add(&mut self, hash: Hash, fields: &Fields<'_>) -> Result<()> {
        let name = fields.key.split(|&byte| byte == b'/').nth(1).unwrap_or_default();
        let namespace = str::from_utf8(name).ok().and_then(|name| name.parse::<Namespace>().ok());
        let mut item = [namespace.map_or(u8::MAX, |namespace| namespace as u8); 33];
        item[..32].copy_from_slice(hash.as_bytes());
        self.count += 1;
        give_way(self.count);
        self.bytes += fields.encoded_len() as u64;
        Ok(self.sorter.push(item)?)
    }

    pub fn finish(self, height: Height) -> Result<Checkpoint> {
        let (mut all, mut namespaces) = (Sha256::default(), BTreeMap::<u8, Sha256>::new());
        let mut count = 0;
        self.sorter.drain(|[hash @ .., namespace]| {
            count += 1;
            give_way(count);
            all.put(hash);
            namespaces.entry(namespace).or_default().put(hash);
        })?;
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

/// A reader that wakes on a scan's core would otherwise wait for the kernel's whole time slice.
fn give_way(count: u64) {
    if count.is_multiple_of(512) {
        std::thread::yield_now();
    }
}

impl Default for RootCache {
    fn default() -> Self {
        Self(LruCache::new(CACHED_ROOTS))
    }
}
