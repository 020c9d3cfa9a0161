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

use super::{
    settings::{Replication, Role},
    state::{
        baseline::{self, Baseline},
        outbox, subscriptions,
    },
};
use crate::{
    Result, Store,
    merkle::SignedRoot,
    record::{Cause, Filter, Hash, Key, Namespace, PublicKey, Signer},
    store::{CommitListener, Tree},
};

/// A store's part in replication.
pub struct Replica {
    pub(crate) store: Store,
    pub(crate) settings: Replication,
    pub(super) key: Signer,
    /// Sent in each handshake, so that the node notices when it has dialled itself.
    pub(super) nonce: u64,
    baseline: RwLock<Option<Baseline>>,
    subscriptions: RwLock<BTreeSet<Filter>>,
    /// Held while a change to the subscriptions is stored. Readers do not take it, so they never
    /// wait for the disk.
    editing_subscriptions: Mutex<()>,
    /// The subscriptions, widened to whole blobs.
    scope: RwLock<Arc<[Filter]>>,
    /// Counts commits, so that a peer with nothing to send need not look at the store.
    commits: Arc<AtomicU64>,
    _listener: CommitListener,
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
        outbox::set_enabled(&store, !settings.trusted.is_empty())?;
        let subscriptions = subscriptions::get(&store)?;
        let commits = Arc::new(AtomicU64::new(0));
        let counter = commits.clone();
        let listener: CommitListener = Arc::new(move || {
            counter.fetch_add(1, SeqCst);
        });
        store.context().listeners.add(&listener);
        Ok(Arc::new(Self {
            settings,
            key,
            editing_subscriptions: Mutex::default(),
            nonce: draw(&seed, 0),
            baseline: baseline::get(&store)?.into(),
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

    /// The root of `tree`, signed by this node. An ordinary node signs none: it lacks the records
    /// outside its subscriptions, and a signed root would claim that they do not exist.
    pub fn sign_root(&self, tree: &Tree) -> Result<Option<SignedRoot>> {
        if !self.settings.role.stores_all() {
            return Ok(None);
        }
        Ok(Some(tree.sign_root(&self.key)?))
    }

    /// Whether the node serves records: it has a recent baseline from a trusted source, or needs
    /// none, and knows the height if it has a chain.
    pub fn is_ready(&self) -> bool {
        let Replication { role, trusted, .. } = &self.settings;
        // A baseline lapses before the delete window ends (by a day, with the default window), so
        // a node that is Ready cannot have missed a delete that its source has forgotten.
        let lifetime = self.store.policy().delete_window / 7 * 6;
        let is_recent = |baseline: &Baseline| {
            (baseline.is_whole || !role.stores_all())
                && self.store.now().time < baseline.at + lifetime
        };
        let needs_none = *role == Role::Bootstrap && trusted.is_empty();
        self.store.context().height().is_some()
            && (needs_none || self.baseline.read().as_ref().is_some_and(is_recent))
    }

    /// The subscriptions, by type and then target.
    pub fn subscriptions(&self) -> Vec<Filter> {
        self.subscriptions.read().iter().cloned().collect()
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
        // A fresh baseline is not stored again, or an idle node would write to disk every minute.
        let slack = self.store.policy().delete_window / 1000;
        let is_fresh = baseline::get(&self.store)?.is_some_and(|baseline| {
            baseline.is_whole == filters.is_empty() && self.store.now().time < baseline.at + slack
        });
        if !is_fresh {
            baseline::renew(&self.store, filters)?;
        }
        *self.baseline.write() = baseline::get(&self.store)?;
        outbox::tidy(&self.store)
    }

    fn edit_subscriptions(&self, edit: impl FnOnce(&mut BTreeSet<Filter>) -> bool) -> Result<bool> {
        let _editing = self.editing_subscriptions.lock();
        let mut edited = self.subscriptions.read().clone();
        if !edit(&mut edited) {
            return Ok(false);
        }
        Cause::TooManySubscriptions
            .unless(edited.len() <= Filter::MAX_COUNT, "the limit is 256")?;
        subscriptions::set(&self.store, &edited)?;
        *self.scope.write() = widen(&edited);
        *self.subscriptions.write() = edited;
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

/// The random number at position `number` of the sequence that `seed` determines.
fn draw(seed: &[u8; 32], number: u64) -> u64 {
    let hash = Hash::of([&seed[..], &number.to_le_bytes()].concat());
    u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes")).max(1)
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replica").field("settings", &self.settings).finish_non_exhaustive()
    }
}
