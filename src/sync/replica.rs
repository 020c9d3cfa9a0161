//! What all of a node's connections share: its identity, its scope and whether it is Ready.

use std::{
    collections::BTreeSet,
    fmt, mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use parking_lot::{Mutex, RwLock};
use sealkv_backend::Durability;

use super::{
    audience::Audience,
    finished::FinishedSync,
    settings::{Replication, Sources},
    state::{
        baseline, outbox,
        profile::Profile,
        readiness::Readiness,
        subscriptions::{self, widen},
    },
    unfinished::Unfinished,
};
use crate::{
    Result, Store, Unavailable,
    host::{TimeReading, Timekeeper},
    merkle::SignedRoot,
    record::{Filter, Hash, PublicKey, Signer, Timestamp},
    store::{CommitListener, Tree, transact},
};

/// A store's part in replication.
pub struct Replica {
    pub(crate) store: Store,
    /// Its list of trusted ids is empty. They can change, so they are kept in `sources`.
    pub(crate) settings: Replication,
    sources: RwLock<Sources>,
    pub(super) audience: Arc<Audience>,
    pub(super) unfinished: Mutex<Unfinished>,
    pub(super) key: Signer,
    /// Sent in each handshake, so that the node notices when it has dialled itself.
    pub(super) nonce: u64,
    readiness: RwLock<Readiness>,
    /// The last finished sync with a source in this run. The stored time is coarser.
    last_sync: Mutex<Option<Timestamp>>,
    /// How many syncs the operator has asked for.
    rounds_asked: AtomicU64,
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
        mut settings: Replication,
        seed: [u8; 32],
    ) -> Result<Arc<Self>> {
        settings.check()?;
        let sources = Sources {
            trusted: mem::take(&mut settings.trusted).into(),
            has_configured_peers: settings.has_configured_peers,
        };
        let profile = Profile::of(settings.role, &sources);
        let adopted = adopt_profile(&store, profile);
        let rows = store.context().rows()?;
        // A node that runs as it did before has nothing to store, and so starts on a full disk.
        let is_unchanged = Profile::get(&rows)? == Some(profile);
        if !is_unchanged || store.context().database.health().restart_would_help() {
            adopted?;
        }
        let subscriptions = subscriptions::get(&rows)?;
        let commits = Arc::new(AtomicU64::new(0));
        let counter = commits.clone();
        let listener: CommitListener = Arc::new(move || {
            counter.fetch_add(1, SeqCst);
        });
        store.context().listeners.add(&listener);
        let replica = Arc::new(Self {
            settings,
            sources: sources.into(),
            audience: Arc::default(),
            unfinished: Mutex::default(),
            key,
            editing_subscriptions: Mutex::default(),
            nonce: draw(&seed, 0),
            readiness: Readiness::read(&rows)?.into(),
            last_sync: Mutex::default(),
            rounds_asked: 0.into(),
            scope: widen(&subscriptions).into(),
            subscriptions: subscriptions.into(),
            commits,
            _listener: listener,
            seed,
            draws: 1.into(),
            store,
        });
        replica.store.context().database.tell_of_reopening(&replica);
        Ok(replica)
    }

    /// The public key by which other nodes can trust this one.
    pub fn node_id(&self) -> PublicKey {
        self.key.public_key()
    }

    /// The root of `tree`, signed by this node. An ordinary node signs none: it lacks the records
    /// outside its subscriptions, and a signed root would claim that they do not exist.
    /// Nor does a node before its first Mirror.
    pub fn sign_root(&self, tree: &Tree) -> Result<Option<SignedRoot>> {
        if !self.settings.role.stores_all() {
            return Ok(None);
        }
        if self.awaits_first_mirror() {
            return Err(Unavailable::NotReady.into());
        }
        Ok(Some(tree.sign_root(&self.key)?))
    }

    /// Whether the node serves its peers: it is fresh or needs no baseline, and knows the height if
    /// it has a chain.
    pub fn is_ready(&self) -> bool {
        self.is_ready_at(self.timekeeper().read())
    }

    pub(super) fn is_ready_at(&self, time: TimeReading) -> bool {
        self.knows_height() && self.readiness.read().is_ready(time, self.store.policy())
    }

    /// Whether the node has trust, and either no recent sync or a clock that is in doubt.
    pub fn is_stale(&self) -> bool {
        !self.sources.read().trusted.is_empty()
            && self.readiness.read().is_stale(self.timekeeper().read(), self.store.policy())
    }

    pub(crate) fn awaits_first_mirror(&self) -> bool {
        self.readiness.read().awaits_first_mirror()
    }

    /// Without the height, a node would show records that have expired.
    pub(crate) fn knows_height(&self) -> bool {
        self.store.context().height().is_some()
    }

    /// The store's [`SyncStatus`](crate::SyncStatus), with the exact time of the last sync.
    #[cfg(feature = "node")]
    pub(crate) fn sync_status(&self) -> Result<crate::SyncStatus> {
        let mut status = self.store.sync_status()?;
        status.last_sync = self.last_sync.lock().or(status.last_sync);
        Ok(status)
    }

    /// Makes every connection start a session when it is next polled. Returns the number of the
    /// round, which each reports when it is done.
    pub fn ask_for_sync(&self) -> u64 {
        self.rounds_asked.fetch_add(1, SeqCst) + 1
    }

    /// Stores confirmed time and the mark of how far own writes have been sent. Both normally wait
    /// for the next commit, which a node that is about to stop will not make.
    pub fn save(&self) -> Result<()> {
        transact(self.store.context(), Durability::Synced, |writer| {
            writer.save_time_and_sent_mark()
        })
    }

    pub(super) fn rounds_asked(&self) -> u64 {
        self.rounds_asked.load(SeqCst)
    }

    /// Whether a subscriber with no subscriptions has a reason to sync: it has written, or was told
    /// to. If the store cannot be read, the session will say so.
    pub(super) fn has_anything_to_deliver(&self) -> bool {
        let has_changes = || self.store.view()?.head().map(|head| head > 0);
        self.rounds_asked() > 0 || has_changes().unwrap_or(true)
    }

    pub(super) fn has_source(&self) -> bool {
        Profile::of(self.settings.role, &self.sources.read()).has_source
    }

    pub(super) fn timekeeper(&self) -> &Timekeeper {
        &self.store.context().timekeeper
    }

    /// The node ids from which a Mirror is taken.
    pub fn trusted(&self) -> Arc<[PublicKey]> {
        self.sources.read().trusted.clone()
    }

    /// Changes whom the node trusts, and whether it dials anyone, as a restart would. A connection
    /// whose peer gains or loses trust, or its place as a source, ends at its next poll. Calls must
    /// not overlap.
    pub fn set_sources(&self, trusted: &[PublicKey], has_configured_peers: bool) -> Result<()> {
        let sources = Sources { trusted: trusted.into(), has_configured_peers };
        if *self.sources.read() == sources {
            return Ok(());
        }
        let is_withdrawal = !self.trusted().iter().all(|node_id| trusted.contains(node_id));
        adopt_profile(&self.store, Profile::of(self.settings.role, &sources))?;
        *self.sources.write() = sources;
        self.unfinished.lock().withdrawals += u64::from(is_withdrawal);
        self.reload_readiness()
    }

    /// Wakes the subscribers that the latest changes concern, and returns whether there are more
    /// changes to look at. A driver that gives its connections wakers calls it after each commit.
    pub fn route_changes(&self) -> Result<bool> {
        self.audience.route(&self.store, self.commits())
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

    /// Notes a finished session with a source. It may wait for the disk.
    ///
    /// Returns whether it takes another session to tell if the source has lost writes of ours.
    pub(super) fn note_sync(&self, sync: &FinishedSync) -> Result<bool> {
        let noted = sync.note(&self.store, &self.trusted());
        // An install has stored its own baseline, even if the rest has failed.
        self.reload_readiness()?;
        let needs_another = noted?;
        *self.last_sync.lock() = Some(self.store.now().time);
        Ok(needs_another)
    }

    fn reload_readiness(&self) -> Result<()> {
        // Reading under the lock keeps an older state from overwriting a newer one.
        let mut readiness = self.readiness.write();
        *readiness = Readiness::read(&self.store.context().rows()?)?;
        Ok(())
    }

    fn edit_subscriptions(&self, edit: impl FnOnce(&mut BTreeSet<Filter>) -> bool) -> Result<bool> {
        let _editing = self.editing_subscriptions.lock();
        let mut edited = self.subscriptions.read().clone();
        if !edit(&mut edited) {
            return Ok(false);
        }
        subscriptions::set(&self.store, &edited)?;
        self.reload_readiness()?;
        *self.scope.write() = widen(&edited);
        *self.subscriptions.write() = edited;
        Ok(true)
    }
}

impl crate::db::AfterReopen for Replica {
    /// A change of subscriptions or an install that failed may have been stored after all.
    fn after_reopen(&self) -> Result<()> {
        let stored = subscriptions::get(&self.store.context().rows()?)?;
        *self.scope.write() = widen(&stored);
        *self.subscriptions.write() = stored;
        // Whoever has this lock is reloading it, and that may be this very thread.
        if let Some(mut readiness) = self.readiness.try_write() {
            *readiness = Readiness::read(&self.store.context().rows()?)?;
        }
        Ok(())
    }
}

/// Stores how the node runs, and starts or stops keeping an outbox. That also holds for the writes
/// that are made while the node is down.
fn adopt_profile(store: &Store, profile: Profile) -> Result<()> {
    transact(store.context(), Durability::Synced, |writer| {
        let earlier = Profile::get(writer.rows())?;
        // What an untrusted peer has confirmed has yet to reach the trusted source.
        let gains_trust = profile.has_trust && !earlier.is_some_and(|earlier| earlier.has_trust);
        let needs_all = gains_trust && baseline::get(writer.rows())?.is_none();
        match (outbox::is_kept(writer.rows())?, profile.has_source) {
            (true, false) => outbox::stop_keeping(writer)?,
            (is_kept, true) if !is_kept || needs_all => outbox::start_keeping(writer)?,
            _ => {}
        }
        // This comes last, so that after a crash the rest is done again.
        if earlier != Some(profile) {
            profile.put(writer.rows_mut());
        }
        Ok(())
    })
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
