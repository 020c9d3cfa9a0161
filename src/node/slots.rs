//! Who has a sync session, and who waits for one.

use std::{
    collections::BTreeMap,
    task::Waker,
    time::{Duration, Instant},
};

use lru::LruCache;

use super::{address::AddressGroup, pools::PeerId};
use crate::sync::Activity;

/// How many Merges and Mirrors this node runs at once.
const MAX_PULLS: usize = 4;
/// How many scans may run or be queued for sessions that this node serves.
const MAX_SCANS: usize = 8;
/// The strangers at one address get a quarter of each kind of slot, but at least this many.
const MIN_SLOTS_PER_ADDRESS: usize = 2;
/// After a stranger made us scan the store, its address waits this many times as long.
const PAUSE_PER_SCAN_TIME: u32 = 4;
/// A scan that is shorter brings no pause. On a busy node even a trivial one can take so long, and
/// hundreds of subscribers may share an address.
const FREE_SCAN_TIME: Duration = Duration::from_millis(200);
/// A scan seems to take hours if the host was suspended meanwhile, which is not the peer's fault.
const LONGEST_SCAN_PAUSE: Duration = Duration::from_secs(600);

/// A slot that is taken or wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub activity: Activity,
    /// The peer's address, unless the peer is configured or proven.
    pub stranger: Option<AddressGroup>,
}

pub(super) struct Slots {
    max_served: usize,
    taken: Vec<Slot>,
    /// When the strangers at an address that made us scan the store may have their next session.
    paused_until: LruCache<AddressGroup, Instant>,
    /// A waiting peer also tries again by itself, but a whole fleet would take minutes that way.
    waiting: BTreeMap<PeerId, (Slot, Waker)>,
    /// The waiting peers are woken in turn, starting after this one.
    last_woken: PeerId,
}

impl Slot {
    /// Merges and Mirrors share their slots.
    fn is_like(self, other: Self) -> bool {
        let is_pull = |slot: Self| matches!(slot.activity, Activity::Merging | Activity::Mirroring);
        self.activity == other.activity || (is_pull(self) && is_pull(other))
    }
}

impl Slots {
    pub fn new(max_served: usize) -> Self {
        Self {
            max_served,
            taken: Vec::new(),
            paused_until: AddressGroup::table(),
            waiting: BTreeMap::new(),
            last_woken: 0,
        }
    }

    /// Returns whether `peer` got the slot. If not, `waker` may be used once it can have one.
    pub fn take(&mut self, slot: Slot, peer: PeerId, waker: Option<&Waker>, now: Instant) -> bool {
        self.stop_waiting(peer);
        let pause = slot.stranger.and_then(|group| self.paused_until.peek(&group));
        if slot.activity != Activity::Serving && pause.is_some_and(|&until| now < until) {
            return false;
        }
        let is_free = self.is_free(slot);
        if is_free {
            self.taken.push(slot);
        } else if let Some(waker) = waker {
            self.waiting.insert(peer, (slot, waker.clone()));
        }
        is_free
    }

    pub fn give_back(&mut self, slot: Slot) {
        if let Some(index) = self.taken.iter().position(|taken| *taken == slot) {
            self.taken.swap_remove(index);
        }
        let mut in_turn =
            self.waiting.range(self.last_woken + 1..).chain(self.waiting.range(..=self.last_woken));
        let next = in_turn.find(|(_, (wanted, _))| wanted.is_like(slot) && self.is_free(*wanted));
        if let Some((&peer, (_, waker))) = next {
            waker.wake_by_ref();
            self.last_woken = peer;
            self.stop_waiting(peer);
        }
    }

    pub fn stop_waiting(&mut self, peer: PeerId) {
        self.waiting.remove(&peer);
    }

    /// Notes that a stranger at `group` made us scan the store for so long.
    pub fn charge_scan(&mut self, group: AddressGroup, took: Duration, now: Instant) {
        if took >= FREE_SCAN_TIME {
            self.paused_until
                .put(group, now + (took * PAUSE_PER_SCAN_TIME).min(LONGEST_SCAN_PAUSE));
        }
    }

    fn is_free(&self, slot: Slot) -> bool {
        let limit = match slot.activity {
            Activity::Serving => self.max_served,
            Activity::Scanning => MAX_SCANS,
            Activity::Merging | Activity::Mirroring => MAX_PULLS,
        };
        let alike = self.taken.iter().filter(|other| other.is_like(slot));
        if alike.clone().count() >= limit {
            return false;
        }
        let Some(group) = slot.stranger else { return true };

        // A quarter of the slots is kept for known peers, so that strangers cannot lock them out.
        let strangers = alike.filter_map(|other| other.stranger);
        if strangers.clone().count() >= (limit - limit.div_ceil(4)).max(1) {
            return false;
        }
        let neighbours = strangers.filter(|&other| other == group).count();
        group.is_loopback() || neighbours < (limit / 4).max(MIN_SLOTS_PER_ADDRESS)
    }
}
