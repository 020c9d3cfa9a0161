//! What all of a node's connections share: its identity, its scope and whether it is Ready.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use parking_lot::{Mutex, RwLock};

use super::{PeerStatus, Replication, Role, pool::Pool, roster::Roster};
use crate::{
    Result, Store,
    merkle::SignedRoot,
    record::{Cause, Filter, Hash, Key, Namespace, PublicKey, Signer},
    store::{Baseline, Listener, Tree},
};

/// A store's part in replication.
pub struct Replica {
    pub(crate) store: Store,
    pub(crate) settings: Replication,
    pub(super) key: Signer,
    /// Records on their way to a commit.
    pub(crate) queue: Pool,
    /// Large frames, in and out.
    pub(crate) buffers: Pool,
    /// Gets that wait. They have a pool of their own, or they could crowd out their answers.
    pub(super) gets: Pool,
    pub(super) roster: Mutex<Roster>,
    pub(super) nonce: u64,
    baseline: RwLock<Option<Baseline>>,
    /// The subscriptions, locked while a change is stored.
    subscriptions: Mutex<BTreeSet<Filter>>,
    scope: RwLock<Arc<[Filter]>>,
    /// Counts commits, so that a peer with nothing to send need not look at the store.
    commits: Arc<AtomicU64>,
    _listener: Listener,
    seed: [u8; 32],
    draws: AtomicU64,
}

impl Replica {
    /// `key` signs sync pages. Session ids come from `seed`, which peers must not be able to guess.
    pub fn new(
        store: Store,
        key: Signer,
        settings: Replication,
        seed: [u8; 32],
    ) -> Result<Arc<Self>> {
        settings.check()?;
        store.keep_outbox(!settings.trusted.is_empty())?;
        let subscriptions = BTreeSet::from_iter(store.subscriptions()?);
        let commits = Arc::new(AtomicU64::new(0));
        let counter = commits.clone();
        let listener: Listener = Arc::new(move || _ = counter.fetch_add(1, SeqCst));
        store.listen(&listener);
        Ok(Arc::new(Self {
            settings,
            key,
            queue: Pool::new(store.budget().queue),
            buffers: Pool::new(store.budget().connections / 5 * 4),
            gets: Pool::new(store.budget().connections / 5),
            roster: Mutex::default(),
            nonce: draw(&seed, 0),
            baseline: store.baseline()?.into(),
            scope: widen(&subscriptions).into(),
            subscriptions: subscriptions.into(),
            commits,
            _listener: listener,
            seed,
            draws: 1.into(),
            store,
        }))
    }

    /// The public key by which other nodes can trust this one.
    pub fn node_id(&self) -> PublicKey {
        self.key.public_key()
    }

    /// The root of `tree`, signed by this node. An ordinary node gives none, as its word would
    /// deny every record outside its subscriptions.
    pub fn sign_root(&self, tree: &Tree) -> Result<Option<SignedRoot>> {
        self.settings.role.stores_all().then(|| tree.sign_root(&self.key)).transpose()
    }

    /// Whether the node serves records: it has a recent baseline from a trusted source, or needs
    /// none, and knows the height if it has a chain.
    pub fn is_ready(&self) -> bool {
        let Replication { role, trusted, .. } = &self.settings;
        // A day short of the window, by default, so that no delete can have been missed.
        let lifetime = self.store.policy().delete_window / 7 * 6;
        let is_recent = |baseline: &Baseline| {
            (baseline.is_whole || !role.stores_all())
                && self.store.now().time < baseline.at + lifetime
        };
        let needs_none = *role == Role::Bootstrap && trusted.is_empty();
        self.store.knows_height()
            && (needs_none || self.baseline.read().as_ref().is_some_and(is_recent))
    }

    /// The connected peers.
    pub fn peers(&self) -> Vec<PeerStatus> {
        self.roster.lock().peers.values().cloned().collect()
    }

    /// The memory that connections and their tasks hold of the shared budget.
    pub fn borrowed_bytes(&self) -> usize {
        self.queue.used() + self.buffers.used() + self.gets.used()
    }

    /// The subscriptions, by type and then target.
    pub fn subscriptions(&self) -> Vec<Filter> {
        self.subscriptions.lock().iter().cloned().collect()
    }

    /// Adds a subscription durably, and returns whether it is new.
    pub fn subscribe(&self, filter: Filter) -> Result<bool> {
        self.edit_subscriptions(|filters| filters.insert(filter))
    }

    /// Removes a subscription durably, and returns whether it was there. Its records stay.
    pub fn unsubscribe(&self, filter: &Filter) -> Result<bool> {
        self.edit_subscriptions(|filters| filters.remove(filter))
    }

    /// The filters of an ordinary node's Mirror.
    pub(super) fn scope(&self) -> Arc<[Filter]> {
        self.scope.read().clone()
    }

    pub(super) fn commits(&self) -> u64 {
        self.commits.load(SeqCst)
    }

    /// A number that is not 0 and that no peer can foresee.
    pub(crate) fn random(&self) -> u64 {
        draw(&self.seed, self.draws.fetch_add(1, SeqCst))
    }

    /// Notes a finished session with a trusted source. It may wait for the disk.
    pub(super) fn note_trusted_sync(&self, filters: &[Filter]) -> Result<()> {
        // Storing each would cost an idle node a sync a minute.
        let slack = self.store.policy().delete_window / 1000;
        let is_fresh = self.store.baseline()?.is_some_and(|baseline| {
            baseline.is_whole == filters.is_empty() && self.store.now().time < baseline.at + slack
        });
        if !is_fresh {
            self.store.renew_baseline(filters)?;
        }
        *self.baseline.write() = self.store.baseline()?;
        self.store.tidy_outbox()
    }

    fn edit_subscriptions(&self, edit: impl FnOnce(&mut BTreeSet<Filter>) -> bool) -> Result<bool> {
        let mut current = self.subscriptions.lock();
        let mut edited = current.clone();
        if !edit(&mut edited) {
            return Ok(false);
        }
        Cause::TooManySubscriptions
            .unless(edited.len() <= Filter::MAX_COUNT, "the limit is 256")?;
        self.store.set_subscriptions(&Vec::from_iter(edited.iter().cloned()))?;
        *self.scope.write() = widen(&edited);
        *current = edited;
        Ok(true)
    }
}

/// A blob is stored whole or not at all, so a filter on a part of one stands for all of it.
fn widen(filters: &BTreeSet<Filter>) -> Arc<[Filter]> {
    let widen = |filter: &Filter| {
        let object = filter.target().as_str().split('/').take(4).collect::<Vec<_>>().join("/");
        let blob =
            Key::new(object + "/manifest").ok().filter(|key| key.namespace() == Namespace::Blob);
        blob.and_then(|key| key.collection()).map_or_else(|| filter.clone(), Filter::from)
    };
    filters.iter().map(widen).collect::<BTreeSet<_>>().into_iter().collect()
}

fn draw(seed: &[u8; 32], number: u64) -> u64 {
    let hash = Hash::of([&seed[..], &number.to_le_bytes()].concat());
    u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")).max(1)
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replica").field("settings", &self.settings).finish_non_exhaustive()
    }
}
