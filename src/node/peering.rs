//! Whom a node dials and trusts, and what it copies: the lists of its configuration, and on top of
//! them the edits that were made by command.

use std::collections::{BTreeMap, BTreeSet};

use sealkv_backend::Durability;
use serde::{Deserialize, Serialize};

use super::typed_address::peer_address;
use crate::{
    Error, Result, Store,
    record::{Filter, PublicKey},
    store::{schema::column, transact},
    sync::stored_subscriptions,
};

const META_KEY: &str = "peering";
/// The most peers that a node dials, and the most ids that it trusts.
const MAX_PEERS: usize = 256;

/// Whom a node dials and trusts, and what it copies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peering {
    /// The peers to stay connected to, each as `host:port`.
    pub peers: Vec<String>,
    /// The node ids from which a Mirror is taken.
    pub trusted: Vec<PublicKey>,
    /// What an ordinary node copies.
    pub subscriptions: Vec<Filter>,
}

/// One entry of a [`Peering`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PeeringEntry {
    /// A peer to stay connected to, as `host:port`.
    Peer(String),
    /// A node id from which a Mirror is taken.
    Trusted(PublicKey),
    /// Records to copy.
    Subscription(Filter),
}

/// What the store remembers. Its subscriptions are kept apart, as replication itself needs them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StoredPeering {
    peers: EditedList,
    trusted: EditedList,
    subscriptions: EditedList,
}

/// One list, with its entries as text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct EditedList {
    /// What the node was last started or reloaded with.
    configured: BTreeSet<String>,
    /// For each entry that a command has named, whether it is wanted.
    edits: BTreeMap<String, bool>,
}

impl PeeringEntry {
    /// The entries that one command names, all checked before any is applied. Trust comes first, so
    /// that a new peer is trusted from its first connection on.
    #[doc(hidden)]
    pub fn list(
        peers: impl IntoIterator<Item = String>,
        trusted: impl IntoIterator<Item = PublicKey>,
        subscriptions: impl IntoIterator<Item = Filter>,
    ) -> Result<Vec<Self>> {
        let mut entries = Vec::from_iter(trusted.into_iter().map(Self::Trusted));
        entries.extend(subscriptions.into_iter().map(Self::Subscription));
        for peer in peers {
            entries.push(Self::Peer(peer_address(&peer)?));
        }
        if entries.is_empty() {
            return Err(Error::Settings("name a peer, a node id or a subscription".into()));
        }
        Ok(entries)
    }
}

impl EditedList {
    fn wanted(&self) -> impl Iterator<Item = &String> {
        let unedited = self.configured.iter().filter(|entry| !self.edits.contains_key(*entry));
        unedited.chain(self.edits.iter().filter(|(_, is_wanted)| **is_wanted).map(|(it, _)| it))
    }

    fn is_wanted(&self, entry: &str) -> bool {
        self.edits.get(entry).copied().unwrap_or_else(|| self.configured.contains(entry))
    }

    /// Returns whether that changes the list.
    fn edit(&mut self, entry: String, is_wanted: bool) -> bool {
        let was_wanted = self.is_wanted(&entry);
        // A removal is remembered only if the configuration would otherwise bring the entry back.
        if is_wanted || self.configured.contains(&entry) {
            self.edits.insert(entry, is_wanted);
        } else if was_wanted {
            self.edits.remove(&entry);
        }
        was_wanted != is_wanted
    }

    fn overruled(&self) -> impl Iterator<Item = &String> {
        self.configured.iter().filter(|entry| !self.is_wanted(entry))
    }
}

impl StoredPeering {
    pub fn read(store: &Store) -> Result<Self> {
        Ok(store.context().rows()?.get_json(column::META, META_KEY)?.unwrap_or_default())
    }

    pub fn write(&self, store: &Store) -> Result<()> {
        if Self::read(store)? == *self {
            return Ok(());
        }
        transact(store.context(), Durability::Synced, |writer| {
            writer.rows_mut().put_json(column::META, META_KEY, self);
            Ok(())
        })
    }

    /// Replaces the configured lists, and keeps the edits.
    pub fn configure(&mut self, configured: &Peering) -> Result<()> {
        for list in [&mut self.peers, &mut self.trusted, &mut self.subscriptions] {
            list.configured.clear();
        }
        self.add_configured(configured)
    }

    /// Guesses the lists of the node's next start while no node is running. That start's flags are
    /// not known, so this joins the configuration of the last start with `configured`.
    fn expected(store: &Store, configured: &Peering) -> Result<Self> {
        let mut stored = Self::read(store)?;
        stored.add_configured(configured)?;
        Ok(stored)
    }

    fn add_configured(&mut self, configured: &Peering) -> Result<()> {
        let Peering { peers, trusted, subscriptions } = configured;
        for peer in peers {
            self.peers.configured.insert(peer_address(peer)?);
        }
        self.trusted.configured.extend(trusted.iter().map(PublicKey::to_string));
        self.subscriptions.configured.extend(subscriptions.iter().map(Filter::to_string));
        self.check()
    }

    /// Returns whether that changes whom the node dials or trusts.
    pub fn edit(&mut self, entry: &PeeringEntry, is_wanted: bool) -> Result<bool> {
        let has_changed = match entry {
            PeeringEntry::Peer(peer) => self.peers.edit(peer_address(peer)?, is_wanted),
            PeeringEntry::Trusted(node_id) => self.trusted.edit(node_id.to_string(), is_wanted),
            PeeringEntry::Subscription(filter) => {
                self.subscriptions.edit(filter.to_string(), is_wanted);
                false
            }
        };
        self.check()?;
        Ok(has_changed)
    }

    /// The configuration with the edits. A store may have older subscriptions besides these.
    pub fn wanted(&self) -> Peering {
        // The entries were made from values of these types.
        Peering {
            peers: self.peers.wanted().cloned().collect(),
            trusted: self.trusted.wanted().flat_map(|it| it.parse()).collect(),
            subscriptions: self.subscriptions.wanted().flat_map(|it| it.parse()).collect(),
        }
    }

    /// Says which entries of the configuration have no effect, or the operator would wonder.
    pub fn warn_of_overruled(&self) {
        for (list, command) in [
            (&self.peers, "peer add"),
            (&self.trusted, "peer add --trust"),
            (&self.subscriptions, "subscribe"),
        ] {
            for entry in list.overruled().map(|entry| entry.escape_debug()) {
                log::warn!(
                    "{entry} was removed by command; `sealkv {command} {entry}` undoes that"
                );
            }
        }
    }

    fn check(&self) -> Result<()> {
        if self.peers.wanted().count().max(self.trusted.wanted().count()) > MAX_PEERS {
            let limit =
                format!("a node has at most {MAX_PEERS} peers to dial, and as many to trust");
            return Err(Error::Settings(limit));
        }
        Ok(())
    }
}

impl Peering {
    /// The peers that a node would dial on `store` if it were started with `configured`.
    pub fn peers_to_dial(store: &Store, configured: &Self) -> Result<Vec<String>> {
        let mut stored = StoredPeering::read(store)?;
        stored.configure(configured)?;
        Ok(stored.wanted().peers)
    }

    /// What a node is expected to run with on `store`: the options of its last run, `configured`,
    /// and on top of both what was added and removed.
    pub fn of_store(store: &Store, configured: &Self) -> Result<Self> {
        let mut peering = StoredPeering::expected(store, configured)?.wanted();
        let mut subscriptions = stored_subscriptions::get(&store.context().rows()?)?;
        subscriptions.extend(peering.subscriptions);
        peering.subscriptions = subscriptions.into_iter().collect();
        Ok(peering)
    }

    /// Does for a store on which no node is running what [`Node::add`](super::Node::add) and
    /// [`Node::remove`](super::Node::remove) do. `configured` is as for
    /// [`of_store`](Self::of_store).
    pub fn edit_store(
        store: &Store,
        configured: &Self,
        entry: &PeeringEntry,
        is_wanted: bool,
    ) -> Result<bool> {
        let mut stored = StoredPeering::expected(store, configured)?;
        let mut has_changed = stored.edit(entry, is_wanted)?;
        if let PeeringEntry::Subscription(filter) = entry {
            has_changed =
                Self::of_store(store, configured)?.subscriptions.contains(filter) != is_wanted;
            let mut filters = stored_subscriptions::get(&store.context().rows()?)?;
            filters.retain(|other| other != filter);
            filters.extend(is_wanted.then(|| filter.clone()));
            stored_subscriptions::set(store, &filters)?;
        }
        stored.write(store)?;
        Ok(has_changed)
    }
}
