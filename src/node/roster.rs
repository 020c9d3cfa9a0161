//! Who is connected, who is banned, and who has a sync session: the limits that peers share.

use std::{
    collections::BTreeMap,
    fmt,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;

use super::{
    address::AddressGroup,
    meters::{BanScore, RateLimit},
    pools::Pools,
};
use crate::{
    record::PublicKey,
    sync::{
        Activity, Memory, Peer, PeerEvent, Penalty, Replica, Replication, Reservation, Supervisor,
        SyncProgress,
    },
};

/// How many Merges and Mirrors this node runs at once.
const MAX_PULLS: usize = 4;
/// How many sessions the strangers at one address may have, in each direction.
const SESSIONS_PER_ADDRESS: usize = 2;
/// After a stranger made us scan the store, its address waits this many times as long.
const PAUSE_PER_SCAN_TIME: u32 = 4;
/// A scan seems to take hours if the host was suspended meanwhile, which is not the peer's fault.
const LONGEST_SCAN_PAUSE: Duration = Duration::from_secs(600);

/// A connected peer.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PeerStatus {
    /// The other end of the connection.
    pub address: SocketAddr,
    /// Whether this node dialled it.
    pub is_configured: bool,
    /// Whether it has finished the handshake.
    pub is_established: bool,
    /// The node id that it claims.
    pub node_id: Option<PublicKey>,
    /// Whether it has proven that it holds a trusted id's key.
    pub is_trusted: bool,
    /// Whether it claims to store every record.
    pub is_miner: bool,
    /// The session in which this node is copying from it.
    pub sync: Option<SyncProgress>,
    /// How many such sessions have finished on this connection.
    pub syncs: u64,
    /// Why the last one failed, unless one has finished since.
    pub last_error: Option<String>,
    /// How many of its records the last finished session left out, and why the first.
    pub left_out: Option<String>,
    /// How many of this node's writes it did not take when they were last offered. `None` unless it
    /// is a source, and has been offered all.
    pub not_taken: Option<u64>,
    #[serde(skip)]
    will_sync: bool,
    /// The last round of syncs that it has finished.
    #[serde(skip)]
    round: u64,
}

/// A node's peers. It admits each connection, and supervises it until it ends.
pub struct Roster {
    replica: Arc<Replica>,
    pools: Pools,
    state: Mutex<State>,
}

struct State {
    peers: BTreeMap<u64, PeerStatus>,
    last_id: u64,
    sessions: Vec<OpenSession>,
    banned_until: LruCache<AddressGroup, Instant>,
    /// When the strangers at an address that made us scan the store may have their next session.
    paused_until: LruCache<AddressGroup, Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct OpenSession {
    activity: Activity,
    /// The peer's address, unless the peer is configured or proven.
    stranger: Option<AddressGroup>,
}

/// One connection's place in the roster, which is given up on drop.
struct Member {
    roster: Arc<Roster>,
    id: u64,
    group: AddressGroup,
    score: BanScore,
    rate: RateLimit,
}

/// Removes a session from the roster on drop.
struct SessionSlot {
    roster: Arc<Roster>,
    session: OpenSession,
}

impl Roster {
    /// An empty roster, with new memory pools for its peers.
    pub fn new(replica: Arc<Replica>) -> Arc<Self> {
        let pools = Pools::new(&replica.store);
        let state = Mutex::new(State {
            peers: BTreeMap::new(),
            last_id: 0,
            sessions: Vec::new(),
            banned_until: AddressGroup::table(),
            paused_until: AddressGroup::table(),
        });
        Arc::new(Self { replica, pools, state })
    }

    /// Starts the protocol on a connection that this node dialled, or else accepted. The error
    /// says why an accepted connection is turned away.
    pub fn connect(
        self: &Arc<Self>,
        address: SocketAddr,
        is_dialled: bool,
        now: Instant,
    ) -> Result<Peer, &'static str> {
        let settings = &self.replica.settings;
        let group = AddressGroup::of(address);
        let mut state = self.state.lock();
        if !is_dialled {
            state.check_inbound(group, settings, now)?;
        }
        let id = state.add_peer(address, is_dialled);
        drop(state);

        let member = Member {
            roster: self.clone(),
            id,
            group,
            score: BanScore::new(now),
            rate: RateLimit::new(settings.max_items_per_second, now),
        };
        Ok(Peer::new(&self.replica, Box::new(member), id, address, is_dialled, now))
    }

    /// The connected peers.
    pub fn peers(&self) -> Vec<PeerStatus> {
        self.state.lock().peers.values().cloned().collect()
    }

    /// Whether a source has finished this round of syncs, and so has every configured peer that
    /// is connected and has not failed.
    pub fn has_finished(&self, round: u64) -> bool {
        let state = self.state.lock();
        let is_awaited = |peer: &PeerStatus| {
            peer.is_configured && peer.will_sync && peer.last_error.is_none() && peer.round < round
        };
        state.peers.values().any(|peer| peer.round >= round && peer.not_taken.is_some())
            && !state.peers.values().any(is_awaited)
    }

    /// The replica that the peers are connected to.
    pub fn replica(&self) -> &Arc<Replica> {
        &self.replica
    }

    /// The pools that the peers borrow from.
    pub fn pools(&self) -> &Pools {
        &self.pools
    }
}

impl State {
    fn check_inbound(
        &self,
        group: AddressGroup,
        limits: &Replication,
        now: Instant,
    ) -> Result<(), &'static str> {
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

    /// Returns the new peer's id.
    fn add_peer(&mut self, address: SocketAddr, is_configured: bool) -> u64 {
        let status = PeerStatus {
            address,
            is_configured,
            is_established: false,
            node_id: None,
            is_trusted: false,
            is_miner: false,
            sync: None,
            syncs: 0,
            last_error: None,
            left_out: None,
            not_taken: None,
            will_sync: true,
            round: 0,
        };
        self.last_id += 1;
        self.peers.insert(self.last_id, status);
        self.last_id
    }

    /// Sessions that we serve and sessions that we run are limited separately.
    fn has_slot_for(&self, session: OpenSession, limits: &Replication, now: Instant) -> bool {
        let is_served = |session: &OpenSession| session.activity == Activity::Serving;
        let limit = if is_served(&session) { limits.max_sessions } else { MAX_PULLS };
        let alike = self.sessions.iter().filter(|other| is_served(other) == is_served(&session));
        if alike.clone().count() >= limit {
            return false;
        }
        let Some(group) = session.stranger else { return true };

        // A quarter of the slots is kept for known peers, so that strangers cannot lock them out.
        let strangers = alike.filter_map(|other| other.stranger);
        if strangers.clone().count() >= (limit - limit.div_ceil(4)).max(1) {
            return false;
        }
        let neighbours = strangers.filter(|&other| other == group).count();
        if !group.is_loopback() && neighbours >= SESSIONS_PER_ADDRESS {
            return false;
        }
        self.paused_until.peek(&group).is_none_or(|&until| until <= now)
    }
}

impl Supervisor for Member {
    fn has_room(&self, memory: Memory, is_favoured: bool) -> bool {
        self.roster.pools.of(memory).has_room(is_favoured)
    }

    fn fits(&self, memory: Memory, bytes: usize) -> bool {
        self.roster.pools.of(memory).fits(bytes)
    }

    fn reserve(&self, memory: Memory, bytes: usize) -> Reservation {
        Reservation::new(self.roster.pools.of(memory).take(bytes))
    }

    fn reserve_session(
        &self,
        activity: Activity,
        is_stranger: bool,
        now: Instant,
    ) -> Option<Reservation> {
        let session = OpenSession { activity, stranger: is_stranger.then_some(self.group) };
        let mut state = self.roster.state.lock();
        if !state.has_slot_for(session, &self.roster.replica.settings, now) {
            return None;
        }
        state.sessions.push(session);
        Some(Reservation::new(SessionSlot { roster: self.roster.clone(), session }))
    }

    fn charge_scan(&self, started: Instant, now: Instant) {
        let until = now + ((now - started) * PAUSE_PER_SCAN_TIME).min(LONGEST_SCAN_PAUSE);
        self.roster.state.lock().paused_until.put(self.group, until);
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
        if let Some(status) = self.roster.state.lock().peers.get_mut(&self.id) {
            status.apply(event);
        }
    }
}

impl PeerStatus {
    fn apply(&mut self, event: PeerEvent) {
        match event {
            PeerEvent::Established { node_id, is_miner, will_sync } => {
                self.will_sync = will_sync;
                self.is_established = true;
                self.node_id = node_id;
                self.is_miner = is_miner;
            }
            PeerEvent::Syncing { progress, is_proven } => {
                self.sync = Some(progress);
                self.is_trusted = is_proven;
            }
            PeerEvent::RoundFinished { round, not_taken } => {
                self.round = round;
                self.not_taken = not_taken;
            }
            PeerEvent::SyncFinished { left_out } => {
                self.left_out = left_out;
                self.sync = None;
                self.last_error = None;
                self.syncs += 1;
            }
            PeerEvent::SyncFailed(reason) => {
                self.sync = None;
                self.last_error = Some(reason);
            }
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.roster.state.lock().peers.remove(&self.id);
    }
}

impl Drop for SessionSlot {
    fn drop(&mut self) {
        let sessions = &mut self.roster.state.lock().sessions;
        if let Some(index) = sessions.iter().position(|session| *session == self.session) {
            sessions.swap_remove(index);
        }
    }
}

impl fmt::Debug for Roster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Roster").field("peers", &self.peers()).finish_non_exhaustive()
    }
}
