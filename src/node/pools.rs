//! Shares of the memory budget that connections borrow from.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{Store, sync::Memory};

/// With more reactors than this, none comes to hold much of the queue by itself.
const MAX_HEAPS: usize = 4;

/// The pools of one node, which its peers and HTTP clients share. Clones are the same pools.
#[derive(Clone, Debug)]
pub struct Pools {
    /// Records on their way to a commit.
    pub(super) queue: Pool,
    /// Large frames, and HTTP requests and replies.
    pub(super) buffers: Pool,
    /// Peers' gets that wait for their answers.
    gets: Pool,
}

/// A limit on bytes in use. A user checks for room before it starts on something, and then takes
/// whatever that needs, so a pool can be overdrawn by one frame for each thread.
#[derive(Clone, Debug)]
pub(super) struct Pool {
    used: Arc<AtomicUsize>,
    limit: usize,
    /// Users who are not favoured stop here, so that they cannot lock out the others.
    common_limit: usize,
}

/// Borrowed bytes, given back on drop.
#[derive(Debug)]
pub(super) struct Lease {
    used: Arc<AtomicUsize>,
    bytes: usize,
}

impl Pools {
    /// Divides the part of the store's memory budget that is meant for a node.
    pub(super) fn new(store: &Store) -> Self {
        let budget = store.context().budget;
        // A reactor's heap keeps the most that it has ever held, and each in turn may hold all that
        // a fast sender has queued. So such senders get one reactor's part of the queue.
        let heaps = store.context().threads.get().min(MAX_HEAPS);
        let queue = Pool::new(budget.queue);
        Self {
            queue: Pool { common_limit: queue.common_limit / heaps, ..queue },
            buffers: Pool::new(budget.connections / 5 * 4),
            gets: Pool::new(budget.connections / 5),
        }
    }

    /// The memory that connections and their tasks hold of all pools.
    pub fn borrowed_bytes(&self) -> usize {
        self.queue.used() + self.buffers.used() + self.gets.used()
    }

    pub(super) fn of(&self, memory: Memory) -> &Pool {
        match memory {
            Memory::Queue => &self.queue,
            Memory::Buffers => &self.buffers,
            Memory::Gets => &self.gets,
        }
    }
}

impl Pool {
    fn new(limit: usize) -> Self {
        Self { used: Arc::default(), limit, common_limit: limit / 5 * 4 }
    }

    pub fn has_room(&self, is_favoured: bool) -> bool {
        self.used() < if is_favoured { self.limit } else { self.common_limit }
    }

    /// Whether some room would be left after taking `bytes`. An empty pool takes any amount, so
    /// that something larger than the pool is not refused for ever.
    pub fn fits(&self, bytes: usize) -> bool {
        let used = self.used();
        used == 0 || used + bytes < self.limit
    }

    /// Whether the pool is nearly unused apart from `lease`, so that its holder may outgrow it.
    pub fn is_left_to(&self, lease: &Lease) -> bool {
        self.used().saturating_sub(lease.bytes) < self.limit / 5
    }

    pub fn take(&self, bytes: usize) -> Lease {
        self.used.fetch_add(bytes, Relaxed);
        Lease { used: self.used.clone(), bytes }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn common_limit(&self) -> usize {
        self.common_limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}
