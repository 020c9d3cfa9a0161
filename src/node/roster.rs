//! Who is connected and who is banned, and the limits that peers share.

use std::{collections::BTreeMap, fmt, net::SocketAddr, sync::Arc, task::Waker, time::Instant};

use crossbeam_channel::Sender;
use lru::LruCache;
use parking_lot::Mutex;

use super::{
    address::AddressGroup,
    meters::{BanScore, RateLimit},
    peer_status::PeerStatus,
    pools::{PeerId, Pools},
    slots::{Slot, Slots},
};
use crate::sync::{
    Activity, Memory, Peer, PeerEvent, Penalty, Replica, Replication, Reservation, Supervisor,
};

/// A node's peers. It admits each connection, and supervises it until it ends.
pub struct Roster {
    replica: Arc<Replica>,
    pools: Pools,
    state: Mutex<State>,
    slots: Mutex<Slots>,
}

struct State {
    peers: BTreeMap<PeerId, PeerStatus>,
    last_id: PeerId,
    banned_until: LruCache<AddressGroup, Instant>,
}

/// One connection's place in the roster, which is given up on drop.
struct Member {
    roster: Arc<Roster>,
    id: PeerId,
    group: AddressGroup,
    score: BanScore,
    rate: RateLimit,
    waker: Option<Waker>,
    /// Tells a dialer when the handshake is finished, and why the connection has ended.
    dialer: Option<Sender<PeerEvent>>,
}

/// Gives a slot back on drop.
struct TakenSlot {
    roster: Arc<Roster>,
    slot: Slot,
}

impl Roster {
    /// An empty roster, with new memory pools for its peers.
    pub fn new(replica: Arc<Replica>) -> Arc<Self> {
        let pools = Pools::new(&replica.store);
        let state =
            State { peers: BTreeMap::new(), last_id: 0, banned_until: AddressGroup::table() };
        let slots = Slots::new(replica.settings.max_sessions);
        Arc::new(Self { replica, pools, state: state.into(), slots: slots.into() })
    }

    /// Starts the protocol on a connection that this node dialled, or else accepted. The error
    /// says why an accepted connection is turned away.
    pub fn connect(
        self: &Arc<Self>,
        address: SocketAddr,
        is_dialled: bool,
        now: Instant,
    ) -> Result<Peer, &'static str> {
        if !is_dialled {
            self.state.lock().check_inbound(address, &self.replica.settings, now)?;
        }
        Ok(self.admit(address, is_dialled, None, now))
    }

    /// Starts the protocol on a connection that `dialer` has made.
    pub(super) fn dial(self: &Arc<Self>, address: SocketAddr, dialer: Sender<PeerEvent>) -> Peer {
        self.admit(address, true, Some(dialer), Instant::now())
    }

    /// The connected peers.
    pub fn peers(&self) -> Vec<PeerStatus> {
        // A store that cannot be read says so elsewhere, and the rest is still worth showing.
        let head = self.replica.store.view().and_then(|view| view.head()).ok();
        self.state.lock().peers.values().map(|peer| peer.at(head)).collect()
    }

    /// Whether a source has finished this round of syncs, and so has every configured peer that
    /// is connected and has not failed.
    pub fn has_finished(&self, round: u64) -> bool {
        let peers = &self.state.lock().peers;
        peers.values().any(|peer| peer.has_finished(round))
            && !peers.values().any(|peer| peer.is_awaited(round))
    }

    /// The replica that the peers are connected to.
    pub fn replica(&self) -> &Arc<Replica> {
        &self.replica
    }

    /// The pools that the peers borrow from.
    pub fn pools(&self) -> &Pools {
        &self.pools
    }

    fn admit(
        self: &Arc<Self>,
        address: SocketAddr,
        is_dialled: bool,
        dialer: Option<Sender<PeerEvent>>,
        now: Instant,
    ) -> Peer {
        let id = self.state.lock().add(PeerStatus::new(address, is_dialled));
        let member = Member {
            roster: self.clone(),
            id,
            group: AddressGroup::of(address),
            score: BanScore::new(now),
            rate: RateLimit::new(self.replica.settings.max_items_per_second, now),
            waker: None,
            dialer,
        };
        Peer::new(&self.replica, Box::new(member), id, address, is_dialled, now)
    }
}

impl State {
    fn check_inbound(
        &self,
        address: SocketAddr,
        limits: &Replication,
        now: Instant,
    ) -> Result<(), &'static str> {
        let group = AddressGroup::of(address);
        if self.banned_until.peek(&group).is_some_and(|&until| now < until) {
            return Err("its address is banned");
        }
        let inbound = self.peers.values().filter(|peer| !peer.is_configured);
        if inbound.clone().count() >= limits.max_peers {
            return Err("this node has all the peers that it takes");
        }
        let neighbours = inbound.filter(|peer| AddressGroup::of(peer.address) == group).count();
        if !group.is_loopback() && neighbours >= limits.max_peers_per_address {
            return Err("its address has all the connections that one may have");
        }
        Ok(())
    }

    fn add(&mut self, status: PeerStatus) -> PeerId {
        self.last_id += 1;
        self.peers.insert(self.last_id, status);
        self.last_id
    }
}

impl Supervisor for Member {
    fn has_room(&self, memory: Memory, is_favoured: bool) -> bool {
        self.roster.pools.of(memory).has_room_for(Some(self.id), is_favoured)
    }

    fn fits(&self, memory: Memory, bytes: usize) -> bool {
        self.roster.pools.of(memory).fits(self.id, bytes)
    }

    fn reserve(&self, memory: Memory, bytes: usize) -> Reservation {
        let pool = self.roster.pools.of(memory);
        // Records in the queue move on whatever their sender does.
        Reservation::new(match memory {
            Memory::Queue => pool.take(bytes),
            _ => pool.lend(self.id, bytes),
        })
    }

    fn reserve_session(
        &self,
        activity: Activity,
        is_stranger: bool,
        now: Instant,
    ) -> Option<Reservation> {
        let slot = Slot { activity, stranger: is_stranger.then_some(self.group) };
        let is_taken = self.roster.slots.lock().take(slot, self.id, self.waker.as_ref(), now);
        is_taken.then(|| Reservation::new(TakenSlot { roster: self.roster.clone(), slot }))
    }

    fn set_waker(&mut self, waker: Waker) {
        self.waker = Some(waker);
    }

    fn charge_scan(&self, started: Instant, now: Instant) {
        self.roster.slots.lock().charge_scan(self.group, now - started, now);
    }

    fn is_within_rate(&self, now: Instant) -> bool {
        self.rate.has_room(now)
    }

    fn charge_items(&mut self, items: usize, now: Instant) {
        self.rate.charge(items, now);
    }

    fn add_penalty(&mut self, penalty: Penalty, now: Instant) -> bool {
        self.score.add(penalty, now) > self.roster.replica.settings.ban_threshold
    }

    fn ban(&self, now: Instant) {
        if self.group.is_loopback() {
            return;
        }
        let until = now + self.roster.replica.settings.ban_duration;
        self.roster.state.lock().banned_until.put(self.group, until);
    }

    fn report(&self, event: PeerEvent) {
        if let Some(dialer) = &self.dialer
            && matches!(event, PeerEvent::Established { .. } | PeerEvent::Closed(_))
        {
            // The dialer has gone if its peer was removed.
            let _ = dialer.send(event.clone());
        }
        if let Some(status) = self.roster.state.lock().peers.get_mut(&self.id) {
            status.apply(event, || self.roster.replica.store.now().time);
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.roster.state.lock().peers.remove(&self.id);
        self.roster.slots.lock().stop_waiting(self.id);
    }
}

impl Drop for TakenSlot {
    fn drop(&mut self) {
        self.roster.slots.lock().give_back(self.slot);
    }
}

impl fmt::Debug for Roster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Roster").field("peers", &self.peers()).finish_non_exhaustive()
    }
}
