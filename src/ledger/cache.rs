//! The caches of accounts, storage slots and scores.

use std::{hash::Hash, num::NonZeroUsize};

use foldhash::fast::RandomState;
use lru::LruCache;
use parking_lot::Mutex;

use crate::record::Timestamp;

/// The kinds of transaction that a mempool scores apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransactionClass {
    /// Payments.
    Financial,
    /// Readings from devices.
    IoTData,
    /// Updates of a shared model.
    FederatedUpdate,
    /// The network's own traffic.
    System,
}

/// One cache's counts since the ledger was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct CacheStats {
    /// Look-ups that it answered.
    pub hits: u64,
    /// Look-ups that it could not answer.
    pub misses: u64,
    /// The entries that it holds now.
    pub entries: usize,
}

/// Maps a fee and a class to their score, and to the time at which it was computed.
pub(super) type Scores = Cache<(u64, TransactionClass), (f64, Timestamp)>;

/// A least-recently-used cache, or none if its capacity is zero.
pub(super) struct Cache<K, V>(Option<Mutex<CacheState<K, V>>>);

struct CacheState<K, V> {
    /// The hasher is foldhash, because SipHash slows commits by 2%. Keys chosen to collide can do
    /// little harm, since the seed is random and the capacity is limited.
    entries: LruCache<K, V, RandomState>,
    /// Equals `writes`, or is `None` during a commit and after [`Cache::shut`].
    ///
    /// A value that was loaded while this changed may be stale, and is not kept.
    version: Option<u64>,
    /// The number of commits that have written keys of this cache's kind.
    writes: u64,
    stats: CacheStats,
}

impl<K: Hash + Eq, V: Copy> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self(NonZeroUsize::new(capacity).map(|capacity| {
            // Unlike `LruCache::new`, this takes memory only as it fills.
            let mut entries = LruCache::unbounded_with_hasher(RandomState::default());
            entries.resize(capacity);
            Mutex::new(CacheState {
                entries,
                version: Some(0),
                writes: 0,
                stats: Default::default(),
            })
        }))
    }

    /// Drops the keys that a commit is about to change, and keeps loads from bringing them back.
    pub fn begin_write(&self, changes: &[(K, V)]) {
        let Some(cache) = &self.0 else { return };
        if changes.is_empty() {
            return;
        }
        let mut state = cache.lock();
        state.version = None;
        for (key, _) in changes {
            state.entries.pop(key);
        }
    }

    /// Caches what the commit wrote, and lets loads be cached again.
    pub fn end_write(&self, changes: Vec<(K, V)>) {
        let Some(cache) = &self.0 else { return };
        if changes.is_empty() {
            return;
        }
        let mut state = cache.lock();
        for (key, value) in changes {
            state.entries.put(key, value);
        }
        state.writes += 1;
        state.version = Some(state.writes);
    }

    /// Empties the cache, and keeps loads out of it.
    pub fn shut(&self) {
        let Some(cache) = &self.0 else { return };
        let mut state = cache.lock();
        state.version = None;
        state.entries.clear();
    }

    pub fn stats(&self) -> CacheStats {
        let Some(cache) = &self.0 else { return CacheStats::default() };
        let state = cache.lock();
        CacheStats { entries: state.entries.len(), ..state.stats }
    }

    pub fn get_or_load<E>(
        &self,
        key: K,
        is_fresh: impl FnOnce(&V) -> bool,
        load: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E> {
        let Some(cache) = &self.0 else { return load() };
        let mut state = cache.lock();
        if let Some(value) = state.entries.get(&key).copied().filter(is_fresh) {
            state.stats.hits += 1;
            return Ok(value);
        }
        state.stats.misses += 1;
        let version = state.version;
        drop(state);

        let value = load()?;
        let mut state = cache.lock();
        if version.is_some() && state.version == version {
            state.entries.put(key, value);
        }
        Ok(value)
    }
}
