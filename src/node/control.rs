//! Changing a running node's peers, trusted ids and subscriptions.

use std::{collections::BTreeMap, mem, sync::Arc, thread::JoinHandle};

use parking_lot::Mutex;

use super::{
    dialer::{ConfiguredPeer, Dialer},
    hub::Hub,
    peering::{Peering, PeeringEntry, StoredPeering},
    workers::join_all,
};
use crate::{Result, sync::stored_subscriptions};

pub(super) struct Control {
    hub: Arc<Hub>,
    /// This lock is held for the whole of a change, which waits for the disk.
    peering: Mutex<StoredPeering>,
    dialers: Mutex<BTreeMap<String, Dialer>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Control {
    /// The replica has been given the trusted ids of `peering` already.
    pub fn new(hub: Arc<Hub>, peering: StoredPeering) -> Arc<Self> {
        let (dialers, threads) = Default::default();
        Arc::new(Self { hub, peering: peering.into(), dialers, threads })
    }

    /// Adds the configured subscriptions, and starts to dial.
    pub fn start(&self) -> Result<()> {
        let peering = self.peering.lock();
        peering.warn_of_overruled();
        let wanted = peering.wanted();
        for filter in wanted.subscriptions {
            self.hub.replica.subscribe(filter)?;
        }
        // A failure is only logged, so that the node starts on a full disk too. The stored copy of
        // the configuration is needed only by commands that run while the node is down.
        if let Err(error) = peering.write(&self.hub.replica.store) {
            log::warn!("the node's list of peers could not be stored: {error}");
        }
        self.dial(&wanted.peers)
    }

    /// Adds or removes an entry durably, and returns whether that is a change.
    pub fn edit(&self, entry: &PeeringEntry, is_wanted: bool) -> Result<bool> {
        let replica = &self.hub.replica;
        let mut peering = self.peering.lock();
        let mut edited = peering.clone();
        let mut has_changed = edited.edit(entry, is_wanted)?;
        if let PeeringEntry::Subscription(filter) = entry {
            has_changed = match is_wanted {
                true => replica.subscribe(filter.clone())?,
                false => replica.unsubscribe(filter)?,
            };
        }
        self.adopt(&mut peering, edited)?;
        Ok(has_changed)
    }

    /// Replaces the configured lists, and keeps the edits that commands have made to them. If the
    /// new lists are refused, nothing changes.
    pub fn reconfigure(&self, configured: &Peering) -> Result<()> {
        let replica = &self.hub.replica;
        let mut peering = self.peering.lock();
        let mut edited = peering.clone();
        edited.configure(configured)?;

        let (mut dropped, mut added) =
            (peering.wanted().subscriptions, edited.wanted().subscriptions);
        dropped.retain(|filter| !added.contains(filter));
        let mut kept = replica.subscriptions();
        kept.retain(|filter| !dropped.contains(filter));
        added.retain(|filter| !kept.contains(filter));
        stored_subscriptions::check_count(kept.len() + added.len())?;
        for filter in dropped {
            replica.unsubscribe(&filter)?;
        }
        for filter in added {
            replica.subscribe(filter)?;
        }
        edited.warn_of_overruled();
        self.adopt(&mut peering, edited)
    }

    pub fn configured_peers(&self) -> Vec<ConfiguredPeer> {
        let now = self.hub.replica.store.now().time;
        self.dialers.lock().iter().map(|(peer, dialer)| dialer.status(peer, now)).collect()
    }

    pub fn peering(&self) -> Peering {
        Peering {
            peers: self.dialers.lock().keys().cloned().collect(),
            trusted: self.hub.replica.trusted().to_vec(),
            subscriptions: self.hub.replica.subscriptions(),
        }
    }

    /// Ends the dialers, and waits for their threads.
    pub fn finish(&self) {
        self.dialers.lock().clear();
        join_all(mem::take(&mut *self.threads.lock()));
    }

    fn adopt(&self, peering: &mut StoredPeering, edited: StoredPeering) -> Result<()> {
        edited.write(&self.hub.replica.store)?;
        *peering = edited;
        let Peering { peers, trusted, .. } = peering.wanted();
        self.hub.replica.set_sources(&trusted, !peers.is_empty())?;
        self.hub.wake_followers();
        self.dial(&peers)
    }

    /// Makes the dialers those of `peers`. One that is there already keeps its connection.
    fn dial(&self, peers: &[String]) -> Result<()> {
        let (mut dialers, mut threads) = (self.dialers.lock(), self.threads.lock());
        dialers.retain(|peer, _| peers.contains(peer));
        threads.retain(|thread| !thread.is_finished());
        for peer in peers {
            if !dialers.contains_key(peer) {
                let (dialer, thread) = Dialer::start(&self.hub, peer)?;
                dialers.insert(peer.clone(), dialer);
                threads.push(thread);
            }
        }
        Ok(())
    }
}
