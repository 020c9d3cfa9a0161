//! Who is connected, who is banned, and who has a session: the limits that peers share.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    num::NonZeroUsize,
    sync::Arc,
    time::Instant,
};

use lru::LruCache;
use serde::Serialize;

use super::{Replica, Replication};
use crate::record::PublicKey;

const REMEMBERED_ADDRESSES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const MAX_PULLS: usize = 4;
const SESSIONS_PER_ADDRESS: usize = 2;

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
}

/// How far a session has come.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SyncProgress {
    /// A Mirror, or else a Merge.
    pub is_mirror: bool,
    /// The pages received.
    pub pages: u64,
    /// The records and delete commands in them.
    pub records: u64,
    /// The sum of their sizes.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    Serving,
    Merging,
    Mirroring,
}

#[derive(Debug)]
pub(super) struct Roster {
    pub peers: BTreeMap<u64, PeerStatus>,
    last_id: u64,
    /// Each with its address, if it is a stranger's.
    sessions: Vec<(Activity, Option<IpAddr>)>,
    banned_until: LruCache<IpAddr, Instant>,
    /// An address that made us scan the store waits in proportion before it may again.
    resting_until: LruCache<IpAddr, Instant>,
}

/// The right to run one session, given back on drop.
#[derive(Debug)]
pub(super) struct Permit {
    replica: Arc<Replica>,
    session: (Activity, Option<IpAddr>),
}

impl Roster {
    /// Returns the new peer's id, or why there is no place for it.
    pub fn join(
        &mut self,
        address: SocketAddr,
        is_configured: bool,
        limits: &Replication,
        now: Instant,
    ) -> Result<u64, &'static str> {
        if !is_configured {
            let site = site(address);
            let inbound = || self.peers.values().filter(|peer| !peer.is_configured);
            let neighbours = inbound().filter(|peer| self::site(peer.address) == site).count();
            if self.banned_until.peek(&site).is_some_and(|&until| now < until) {
                return Err("its address is banned");
            } else if inbound().count() >= limits.max_peers {
                return Err("this node has all the peers that it takes");
            } else if !site.is_loopback() && neighbours >= limits.max_peers_per_address {
                return Err("its address has all the connections that one may have");
            }
        }
        self.last_id += 1;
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
        };
        self.peers.insert(self.last_id, status);
        Ok(self.last_id)
    }

    /// Loopback is spared, as it stands for every program on this machine.
    pub fn ban(&mut self, address: SocketAddr, until: Instant) {
        if !site(address).is_loopback() {
            self.banned_until.put(site(address), until);
        }
    }

    pub fn rest(&mut self, address: SocketAddr, until: Instant) {
        self.resting_until.put(site(address), until);
    }

    pub fn is_mirroring(&self) -> bool {
        self.sessions.iter().any(|(activity, _)| *activity == Activity::Mirroring)
    }
}

impl Permit {
    /// `stranger` is the peer's address, unless it is configured or trusted.
    pub fn take(
        replica: &Arc<Replica>,
        activity: Activity,
        stranger: Option<SocketAddr>,
        now: Instant,
    ) -> Option<Self> {
        let (mut roster, stranger) = (replica.roster.lock(), stranger.map(site));
        let is_serving = activity == Activity::Serving;
        let limit = if is_serving { replica.settings.max_sessions } else { MAX_PULLS };
        let alike = || {
            roster.sessions.iter().filter(|(other, _)| (*other == Activity::Serving) == is_serving)
        };
        let suits_stranger = |site: IpAddr| {
            let strangers = || alike().filter_map(|(_, address)| *address);
            strangers().count() < (limit - limit.div_ceil(4)).max(1)
                && (site.is_loopback()
                    || strangers().filter(|&at| at == site).count() < SESSIONS_PER_ADDRESS)
                && roster.resting_until.peek(&site).is_none_or(|&until| until <= now)
        };
        (alike().count() < limit && stranger.is_none_or(suits_stranger)).then(|| {
            roster.sessions.push((activity, stranger));
            Self { replica: replica.clone(), session: (activity, stranger) }
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let sessions = &mut self.replica.roster.lock().sessions;
        if let Some(index) = sessions.iter().position(|session| *session == self.session) {
            sessions.swap_remove(index);
        }
    }
}

impl Default for Roster {
    fn default() -> Self {
        Self {
            peers: BTreeMap::new(),
            last_id: 0,
            sessions: Vec::new(),
            banned_until: LruCache::sparse(REMEMBERED_ADDRESSES),
            resting_until: LruCache::sparse(REMEMBERED_ADDRESSES),
        }
    }
}

/// What counts as one address: with IPv6 a host has a whole /64 to choose from.
pub(crate) fn site(address: SocketAddr) -> IpAddr {
    match address.ip().to_canonical() {
        IpAddr::V6(ip) if !ip.is_loopback() => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}
