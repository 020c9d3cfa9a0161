//! How a node is started.

use std::net::{Ipv4Addr, SocketAddr};

use super::{
    HttpOptions, Replication, Role,
    peering::{Peering, StoredPeering},
};
use crate::{
    Error, Result, Store,
    record::{Filter, PublicKey},
    store::FeePolicy,
    sync::Replica,
};

/// Each peer that may dial in needs this much of the budget's share for connections.
const PEER_BYTES: usize = 2 << 10;
/// The open files that are kept from peers, for HTTP connections and the database.
#[cfg(unix)]
const OTHER_FILES: usize = 960;
/// At least this many peers may dial in, however low the limit of open files is.
#[cfg(unix)]
const MIN_PEERS: usize = 64;

/// The settings of a [`Node`](super::Node).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeOptions {
    /// Where to listen for peers; port 7420 on loopback by default. Port 0 picks a free one.
    pub listen: SocketAddr,
    /// How to serve REST. By default it is not served.
    pub http: Option<HttpOptions>,
    /// The peers to stay connected to, each as `host:port`. What [`Node::add`](super::Node::add) and
    /// [`Node::remove`](super::Node::remove) have stored wins over these, over the subscriptions
    /// and over the trusted ids.
    pub peers: Vec<String>,
    /// Subscriptions to add to those that the store remembers.
    pub subscriptions: Vec<Filter>,
    /// Lets a node with free fees and no list of signers listen beyond loopback, where anyone
    /// can fill its disk.
    pub allow_open_writes: bool,
    /// The role, the trusted sources and the limits.
    pub replication: Replication,
    /// Whether the role bootstrap replaces the role that the store remembers. Bootstrap is also the
    /// default, so without this it is taken to mean that no role was chosen.
    pub forgets_role: bool,
}

impl Default for NodeOptions {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7420).into(),
            http: None,
            peers: Vec::new(),
            subscriptions: Vec::new(),
            allow_open_writes: false,
            replication: Replication::default(),
            forgets_role: false,
        }
    }
}

impl NodeOptions {
    /// The settings of an edge that keeps a copy of what `filters` match. Its source is the node at
    /// `peer`, as `host:port`, whose id is `source`. It listens on a free port of loopback.
    pub fn subscriber(
        peer: &str,
        source: PublicKey,
        filters: impl IntoIterator<Item = Filter>,
    ) -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            peers: vec![peer.into()],
            subscriptions: filters.into_iter().collect(),
            replication: Replication {
                role: Role::Ordinary,
                trusted: vec![source],
                ..Replication::default()
            },
            ..Self::default()
        }
    }

    /// Sets the role as `sealkv serve` does: the `named` one, else ordinary if these options have
    /// subscriptions, else the one that `store` remembers, else miner if they have trust, else
    /// bootstrap.
    pub fn choose_role(&mut self, store: &Store, named: Option<Role>) -> Result<()> {
        // Bootstrap is what a node is until it is given trust, so only a node that has had trust
        // can have chosen that role.
        let has_had_trust = store.sync_status()?.has_trust;
        let remembered =
            store.remembered_role()?.filter(|&role| role != Role::Bootstrap || has_had_trust);
        self.replication.role = match (named, remembered) {
            (Some(role), _) => role,
            _ if !self.subscriptions.is_empty() => Role::Ordinary,
            (None, Some(role)) => role,
            _ if !self.replication.trusted.is_empty() => Role::Miner,
            _ => Role::Bootstrap,
        };
        self.forgets_role = true;
        Ok(())
    }

    pub(super) fn check(&self, store: &Store) -> Result<()> {
        let is_open = matches!(store.fee_policy(), FeePolicy::Free)
            && store.policy().allowed_signers.is_none()
            && !self.allow_open_writes;
        let mut addresses = self.http.iter().map(|http| http.listen).chain([self.listen]);
        let exposed = addresses.find(|address| !address.ip().to_canonical().is_loopback());
        if is_open && let Some(address) = exposed {
            return Err(Error::Settings(format!(
                "listening on {address} with free fees lets anyone fill the disk: \
                 list the allowed signers, or allow open writes (--allow-open-writes)"
            )));
        }
        Ok(())
    }

    /// Its peers, trusted ids and subscriptions.
    pub fn peering(&self) -> Peering {
        Peering {
            peers: self.peers.clone(),
            trusted: self.replication.trusted.clone(),
            subscriptions: self.subscriptions.clone(),
        }
    }

    /// Fills in the settings of replication that follow from the others and from the store.
    /// Returns the lists of these options, with the edits that the store remembers.
    pub(super) fn complete(&mut self, store: &Store) -> Result<StoredPeering> {
        let mut peering = StoredPeering::read(store)?;
        peering.configure(&self.peering())?;
        let Peering { peers, trusted, .. } = peering.wanted();
        let replication = &mut self.replication;
        replication.trusted = trusted;
        replication.has_configured_peers = !peers.is_empty();
        if replication.role == Role::Bootstrap && !self.forgets_role {
            replication.role = store.remembered_role()?.unwrap_or_default();
        }
        self.fit_peers(store.context().budget.connections / PEER_BYTES, "the memory budget");
        #[cfg(unix)]
        if let Some(files) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
            let spare = usize::try_from(files).unwrap_or(usize::MAX).saturating_sub(OTHER_FILES);
            self.fit_peers(spare.max(MIN_PEERS), "the limit of open files");
        }
        Ok(peering)
    }

    fn fit_peers(&mut self, most: usize, limit: &str) {
        if self.replication.max_peers > most {
            log::info!("{limit} has room for {most} peers that dial in");
            self.replication.max_peers = most;
        }
    }

    pub(super) fn warn_if_never_ready(&self, replica: &Replica) {
        let Replication { role, trusted, .. } = &self.replication;
        if *role != Role::Bootstrap && trusted.is_empty() {
            log::warn!("the role {role} needs a Mirror from a trusted node id, and none is given");
        } else if *role == Role::Ordinary && replica.subscriptions().is_empty() {
            log::warn!("an ordinary node copies nothing until it has a subscription");
        } else if *role != Role::Ordinary && !replica.subscriptions().is_empty() {
            log::warn!(
                "only the role ordinary keeps to the stored subscriptions; {role} stores all"
            );
        }
    }
}
