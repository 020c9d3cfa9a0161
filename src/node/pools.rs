//! Shares of the memory budget that connections borrow from.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use crate::{Store, sync::Memory};

/// The queue's common limit is divided by the number of reactors, but by no more than this. With
/// more reactors, no single one comes to hold much of the queue.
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
    /// The other memory that slow peers keep between polls. Past its common limit, connections to
    /// strangers buffer less.
    backlog: Pool,
}

/// A limit on bytes in use. A user checks for room before it starts on something, and then takes
/// whatever that needs, so a pool can be overdrawn by one frame for each thread.
///
/// Some bytes come back only when a peer sends or reads, and on a small budget one frame can be
/// larger than the pool. So the peer that holds most of those is not counted against anyone else.
/// No single peer can then hold up the others, and the pool is exceeded by one peer's share at most.
#[derive(Clone, Debug)]
pub(super) struct Pool {
    usage: Arc<Usage>,
    limit: usize,
    /// Users who are not favoured stop here, so that they cannot lock out the others.
    common_limit: usize,
}

#[derive(Debug, Default)]
struct Usage {
    bytes: AtomicUsize,
    /// The part of them that each peer can hold for as long as it likes.
    held_by: Mutex<HashMap<PeerId, usize>>,
}

/// The id of a connection to a peer.
pub(super) type PeerId = u64;

/// Borrowed bytes, given back on drop.
#[derive(Debug)]
pub(super) struct Lease {
    usage: Arc<Usage>,
    holder: Option<PeerId>,
    bytes: usize,
}

impl Pools {
    /// Divides the part of the store's memory budget that is meant for a node.
    pub(super) fn new(store: &Store) -> Self {
        let budget = store.context().budget;
        // The allocator keeps a heap for each reactor, which stays as large as it has ever been.
        // Each reactor in turn may hold all that a fast sender has queued, so senders that are not
        // favoured get only one reactor's part of the queue.
        let heaps = store.context().threads.get().min(MAX_HEAPS);
        let queue = Pool::new(budget.queue);
        Self {
            queue: Pool { common_limit: queue.common_limit / heaps, ..queue },
            buffers: Pool::new(budget.connections / 5 * 4),
            gets: Pool::new(budget.connections / 5),
            backlog: Pool {
                common_limit: budget.connections / 4,
                ..Pool::new(budget.connections / 2)
            },
        }
    }

    /// The memory that connections and their tasks hold of all pools.
    pub fn borrowed_bytes(&self) -> usize {
        self.queue.used() + self.buffers.used() + self.gets.used() + self.backlog.used()
    }

    pub(super) fn of(&self, memory: Memory) -> &Pool {
        match memory {
            Memory::Queue | Memory::ArrivingPage => &self.queue,
            Memory::Backlog => &self.backlog,
            Memory::Buffers => &self.buffers,
            Memory::Gets => &self.gets,
        }
    }
}

impl Pool {
    fn new(limit: usize) -> Self {
        Self { usage: Arc::default(), limit, common_limit: limit / 5 * 4 }
    }

    pub fn has_room(&self, is_favoured: bool) -> bool {
        self.has_room_for(None, is_favoured)
    }

    /// Like [`has_room`](Self::has_room). The bytes of the peer `asker` always count against it.
    pub fn has_room_for(&self, asker: Option<PeerId>, is_favoured: bool) -> bool {
        let limit = if is_favoured { self.limit } else { self.common_limit };
        self.used() < limit || self.used_against(asker) < limit
    }

    /// Whether some room would be left after taking `bytes`. An empty pool takes any amount, so
    /// that something larger than the pool is not refused for ever.
    pub fn fits(&self, asker: PeerId, bytes: usize) -> bool {
        // Only the largest holding is left out of the count. A second large one would count against
        // everyone, so a large request must fit beside all that is really in use.
        let used =
            if bytes > self.limit / 2 { self.used() } else { self.used_against(Some(asker)) };
        used == 0 || used + bytes < self.limit
    }

    fn used_against(&self, asker: Option<PeerId>) -> usize {
        let held_by = self.usage.held_by.lock();
        let others = held_by.iter().filter(|(holder, _)| Some(**holder) != asker);
        self.used().saturating_sub(others.map(|(_, bytes)| *bytes).max().unwrap_or(0))
    }

    /// Whether the pool is nearly unused apart from `lease`, so that its holder may outgrow it.
    pub fn is_left_to(&self, lease: &Lease) -> bool {
        self.used().saturating_sub(lease.bytes) < self.limit / 5
    }

    pub fn take(&self, bytes: usize) -> Lease {
        self.usage.bytes.fetch_add(bytes, Relaxed);
        Lease { usage: self.usage.clone(), holder: None, bytes }
    }

    /// Takes bytes that come back only when the peer `holder` does its part.
    pub fn lend(&self, holder: PeerId, bytes: usize) -> Lease {
        *self.usage.held_by.lock().entry(holder).or_default() += bytes;
        let mut lease = self.take(bytes);
        lease.holder = Some(holder);
        lease
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn common_limit(&self) -> usize {
        self.common_limit
    }

    pub fn used(&self) -> usize {
        self.usage.bytes.load(Relaxed)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.usage.bytes.fetch_sub(self.bytes, Relaxed);
        if let Some(holder) = self.holder
            && let Entry::Occupied(mut held) = self.usage.held_by.lock().entry(holder)
        {
            *held.get_mut() -= self.bytes;
            if *held.get() == 0 {
                held.remove();
            }
        }
    }
}
