//! A running node: one mio reactor for each core, a committer, and a few threads for what blocks.
//!
//! ```
//! use sealkv::{Signer, Store, node::{Node, NodeOptions}};
//!
//! # let dir = tempfile::tempdir()?;
//! let store = Store::open(dir.path())?;
//! let mut options = NodeOptions::default();
//! options.listen = "127.0.0.1:0".parse()?;
//! let node = Node::start(store.clone(), Signer::generate()?, options)?;
//! println!("peers can dial {}", node.p2p_address());
//! // Whatever is written to `store` from here on reaches them.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod acceptor;
mod address;
mod checker;
mod connection;
mod control;
mod dialer;
mod diff;
mod http;
mod hub;
mod inbox;
mod meters;
mod metrics;
mod options;
mod peer_status;
mod peering;
mod pools;
mod reactor;
mod roster;
mod slots;
#[cfg(all(test, feature = "memory"))]
mod tests;
mod typed_address;
mod workers;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

pub use crate::sync::{Difference, Replication, Revision, Role, SyncProgress};
pub use {
    dialer::ConfiguredPeer,
    diff::{Diff, DiffError},
    http::HttpOptions,
    options::NodeOptions,
    peer_status::PeerStatus,
    peering::{Peering, PeeringEntry},
    typed_address::listen_address,
};
// The simulator and the protocol tests run peers under the same limits as a node does.
#[doc(hidden)]
pub use {pools::Pools, roster::Roster};

use crate::{
    Result, Store, SyncStatus,
    record::{Filter, PublicKey, Signer},
    store::{CommitListener, Maintenance},
    sync::{Replica, wait_until},
};
use {acceptor::Acceptor, control::Control, http::Api, hub::Hub, inbox::Inbox, reactor::Reactor};

/// How soon an expiry shows in the change log if nothing is written.
const UPKEEP_PERIOD: Duration = Duration::from_secs(1);

/// A store that is replicating. Dropping it stops its threads, and leaves the store open.
pub struct Node {
    hub: Arc<Hub>,
    control: Arc<Control>,
    p2p_address: SocketAddr,
    http: Option<(Arc<Api>, SocketAddr)>,
    threads: Vec<JoinHandle<()>>,
    _upkeep: Maintenance,
    _on_commit: CommitListener,
}

impl Node {
    /// Listens, dials the configured peers, and replicates `store`. `key` signs sync pages, and
    /// its public half is the node id.
    pub fn start(store: Store, key: Signer, mut options: NodeOptions) -> Result<Self> {
        options.check(&store)?;
        let peering = options.complete(&store)?;
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(io::Error::other)?;
        let replica = Replica::new(store.clone(), key, options.replication.clone(), seed)?;
        let inboxes = (0..store.context().threads.get()).map(|_| Inbox::new());
        let inboxes = inboxes.collect::<io::Result<Vec<_>>>()?;
        let hub = Hub::new(replica, inboxes.iter().map(Inbox::handle).collect());
        let roster = hub.roster.clone();
        let p2p = Acceptor::bind(options.listen, move |address| {
            Ok(Box::new(roster.connect(address, false, Instant::now())?))
        })?;

        let weak_hub = Arc::downgrade(&hub);
        let on_commit: CommitListener = Arc::new(move || {
            if let Some(hub) = weak_hub.upgrade() {
                hub.wake_followers();
            }
        });
        store.context().listeners.add(&on_commit);
        let mut node = Self {
            control: Control::new(hub.clone(), peering),
            hub,
            p2p_address: p2p.address(),
            http: None,
            threads: Vec::new(),
            _upkeep: store.maintain_every(UPKEEP_PERIOD)?,
            _on_commit: on_commit,
        };

        node.control.start()?;
        options.warn_if_never_ready(&node.hub.replica);

        let mut acceptors = vec![p2p];
        if let Some(options) = options.http {
            let (api, read_workers) = Api::new(node.hub.clone(), node.control.clone(), options)?;
            // The routes have threads by now, which would keep the store open.
            let acceptor = http::listen(&api).inspect_err(|_| api.finish())?;
            node.http = Some((api, acceptor.address()));
            acceptors.push(acceptor);
            for worker in read_workers {
                node.spawn(worker.name(), |hub| worker.run(hub))?;
            }
        }
        for (index, inbox) in inboxes.into_iter().enumerate() {
            // The first reactor takes all acceptors.
            let reactor = Reactor::new(index, inbox, std::mem::take(&mut acceptors))?;
            node.spawn("reactor", move |hub| reactor.run(hub))?;
        }
        for (name, count, work) in workers::ALL {
            for _ in 0..count {
                node.spawn(name, work)?;
            }
        }
        Ok(node)
    }

    /// Where it listens for peers, with the port that was picked if 0 was asked for.
    pub fn p2p_address(&self) -> SocketAddr {
        self.p2p_address
    }

    /// Where it listens for HTTP, if it does.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http.as_ref().map(|(_, address)| *address)
    }

    /// The URL under which programs on this machine find its routes, if it serves HTTP.
    pub fn http_url(&self) -> Option<String> {
        let (api, address) = self.http.as_ref()?;
        let ip = match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        Some(format!("http://{}{}", SocketAddr::new(ip, address.port()), api.prefix()))
    }

    /// The public key by which other nodes can trust this one.
    pub fn node_id(&self) -> PublicKey {
        self.hub.replica.node_id()
    }

    /// The role in which it runs.
    pub fn role(&self) -> Role {
        self.hub.replica.settings.role
    }

    /// Whether it serves its peers: it has synced with a trusted source lately, or needs none.
    pub fn is_ready(&self) -> bool {
        self.hub.replica.is_ready()
    }

    /// Waits until it is Ready, and returns false if `timeout` passes first.
    pub fn wait_until_ready(&self, timeout: Duration) -> bool {
        matches!(wait_until(timeout, || Ok(self.is_ready())), Ok(true))
    }

    /// Syncs with its peers now, and waits until every own write is confirmed. Returns false if
    /// `timeout` passes first; the node goes on trying.
    pub fn sync(&self, timeout: Duration) -> Result<bool> {
        let round = self.hub.start_sync();
        wait_until(timeout, || self.hub.is_synced(round))
    }

    /// [`Store::sync_status`], with the exact time of the last sync.
    pub fn sync_status(&self) -> Result<SyncStatus> {
        self.hub.replica.sync_status()
    }

    /// The connected peers.
    pub fn peers(&self) -> Vec<PeerStatus> {
        self.hub.roster.peers()
    }

    /// The peers that it dials, and for each that is down, since when and why.
    pub fn configured_peers(&self) -> Vec<ConfiguredPeer> {
        self.control.configured_peers()
    }

    /// Whom it dials and trusts now, and what it copies.
    pub fn peering(&self) -> Peering {
        self.control.peering()
    }

    /// Adds a peer, a trusted id or a subscription, and returns whether it is new. The store
    /// remembers it, on top of the options of this and every later start. The role stays as it is.
    pub fn add(&self, entry: &PeeringEntry) -> Result<bool> {
        self.control.edit(entry, true)
    }

    /// The opposite of [`add`](Self::add). An entry of the options stays removed at later starts.
    pub fn remove(&self, entry: &PeeringEntry) -> Result<bool> {
        self.control.edit(entry, false)
    }

    /// Replaces the peers, trusted ids and subscriptions of its options. What was added and removed
    /// stays so, and the connections that are not affected stay open.
    pub fn reconfigure(&self, configured: &Peering) -> Result<()> {
        self.control.reconfigure(configured)
    }

    /// The subscriptions, by type and then target. Only an ordinary node acts on them.
    pub fn subscriptions(&self) -> Vec<Filter> {
        self.hub.replica.subscriptions()
    }

    /// Adds a subscription durably and starts a Mirror. Returns whether it is new.
    pub fn subscribe(&self, filter: Filter) -> Result<bool> {
        self.add(&PeeringEntry::Subscription(filter))
    }

    /// Removes a subscription durably, and returns whether it was there. Its records stay.
    pub fn unsubscribe(&self, filter: &Filter) -> Result<bool> {
        self.remove(&PeeringEntry::Subscription(filter.clone()))
    }

    fn spawn(
        &mut self,
        name: &str,
        work: impl FnOnce(&Arc<Hub>) + Send + 'static,
    ) -> io::Result<()> {
        let hub = self.hub.clone();
        let thread = thread::Builder::new().name(format!("sealkv-{name}"));
        self.threads.push(thread.spawn(move || work(&hub))?);
        Ok(())
    }
}

impl Drop for Node {
    /// Waits for a commit or install that is under way. Queued work was never acknowledged, and is
    /// dropped.
    fn drop(&mut self) {
        self.hub.stop();
        workers::join_all(self.threads.drain(..));
        self.hub.clear();
        if let Some((api, _)) = &self.http {
            api.finish();
        }
        self.control.finish();
        let replica = &self.hub.replica;
        // A failure of the database has been logged where it happened.
        if let Err(error) = replica.save()
            && replica.store.context().database.health().is_working()
        {
            log::warn!("the node's last state could not be stored: {error}");
        }
    }
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Node").field("p2p_address", &self.p2p_address).finish_non_exhaustive()
    }
}
