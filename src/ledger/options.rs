//! How a ledger is opened.

use std::{sync::Arc, time::Duration};

use sealkv_backend::{Backend, Durability};

use super::{
    cache::Cache,
    column::SCHEMA,
    error::{Error, Result},
    handle::Ledger,
    layout::{COLUMN_PREFIX, SCHEMA_VERSION},
    state::LedgerState,
};
use crate::{
    db::{ColumnClaim, Database, Health, SyncTimer},
    host::{Clock, SystemClock},
};

const MIB: usize = 1 << 20;

/// Settings of the database under a ledger. A backend applies those that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The backend's own cache.
    pub cache_bytes: usize,
    /// Writes held in memory before they are sorted into files, over all columns.
    pub write_buffer_bytes: usize,
    /// The files that may be open at once.
    pub max_open_files: u32,
    /// The longest that a commit stays unsynced, and so what a crash can lose.
    ///
    /// Zero syncs each commit before it returns. Anything else starts a thread.
    pub sync_interval: Duration,
    /// Whether files are compressed.
    pub compression: bool,
}

impl Profile {
    /// A 256 MiB cache, a 16 MiB write buffer, 100 files, a sync within 5 s, no compression.
    pub const DEVELOPMENT: Self = Self {
        cache_bytes: 256 * MIB,
        write_buffer_bytes: 16 * MIB,
        max_open_files: 100,
        sync_interval: Duration::from_secs(5),
        compression: false,
    };

    /// A 1 GiB cache, a 64 MiB write buffer, 1000 files, a sync within 30 s, compression.
    pub const PRODUCTION: Self = Self {
        cache_bytes: 1024 * MIB,
        write_buffer_bytes: 64 * MIB,
        max_open_files: 1000,
        sync_interval: Duration::from_secs(30),
        compression: true,
    };
}

/// The settings for opening a [`Ledger`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// `None` syncs each commit before it returns, and leaves the backend's settings alone.
    pub profile: Option<Profile>,
    /// A memory budget for the node, which wins over the profile's cache and write buffer when
    /// the database is opened by [`open_with_ledger`](crate::Options::open_with_ledger).
    pub memory_bytes: Option<usize>,
    /// How many accounts to cache: 10,000 by default, and 0 for no cache.
    pub account_cache_entries: usize,
    /// The same for contracts' storage slots.
    pub slot_cache_entries: usize,
    /// The same for scores.
    pub score_cache_entries: usize,
    /// How long a score is reused; 1,600 s by default.
    pub score_ttl: Duration,
    /// The memory that one batch may hold; 256 MiB by default.
    pub max_batch_bytes: usize,
    /// The clock by which scores expire.
    pub clock: Arc<dyn Clock>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            profile: None,
            memory_bytes: None,
            account_cache_entries: 10_000,
            slot_cache_entries: 10_000,
            score_cache_entries: 10_000,
            score_ttl: Duration::from_secs(1600),
            max_batch_bytes: 256 * MIB,
            clock: Arc::new(SystemClock),
        }
    }
}

impl From<Profile> for Options {
    fn from(profile: Profile) -> Self {
        Self { profile: Some(profile), ..Self::default() }
    }
}

impl Ledger {
    /// Opens the ledger in `backend` with the default [`Options`], creating it if needed.
    pub fn open(backend: Arc<dyn Backend>) -> Result<Self> {
        Options::default().open(backend)
    }
}

impl Options {
    /// Opens the ledger in `backend`, creating it if needed. A backend has one at a time.
    ///
    /// The backend is open already, so of the profile only the sync interval applies.
    pub fn open(self, backend: Arc<dyn Backend>) -> Result<Ledger> {
        start(self.into_state(backend)?)
    }

    /// Opens a ledger on redb in a fresh directory, which is deleted when the last clone is dropped.
    #[cfg(feature = "tempfile")]
    pub fn open_temporary(self) -> Result<Ledger> {
        use crate::db::{Access, BackendLimits, buffer::open_redb};

        const CACHE_BYTES: usize = 16 * MIB;
        const BUFFER_BYTES: usize = 8 * MIB;
        let directory = tempfile::tempdir().map_err(sealkv_backend::Error::from)?;
        let cache_bytes = match (self.memory_bytes, self.profile) {
            (Some(budget), _) => budget / 4,
            (None, profile) => profile.map_or(CACHE_BYTES, |profile| profile.cache_bytes),
        };
        let buffer_bytes = self.memory_bytes.map_or(BUFFER_BYTES, |budget| budget / 8);
        let limits = BackendLimits { cache_bytes, buffer_bytes, max_disk_bytes: u64::MAX };
        let path = directory.path().join("data.redb");
        let backend = open_redb(&path, directory.path(), limits, Access::ReadWrite)?;
        let mut state = self.into_state(backend)?;
        state.directory = Some(directory);
        start(state)
    }

    fn into_state(self, backend: Arc<dyn Backend>) -> Result<LedgerState> {
        let interval = self.profile.map_or(Duration::ZERO, |profile| profile.sync_interval);
        let database = Database::of(backend);
        let claim = ColumnClaim::take(&database, COLUMN_PREFIX).ok_or(Error::AlreadyOpen)?;
        let sync_timer =
            SyncTimer::start(database.clone(), interval).map_err(sealkv_backend::Error::from)?;
        Ok(LedgerState {
            backend: database.clone(),
            database,
            sync_timer,
            _claim: claim,
            durability: if interval.is_zero() { Durability::Synced } else { Durability::Deferred },
            max_batch_bytes: self.max_batch_bytes,
            turn: Default::default(),
            accounts: Cache::new(self.account_cache_entries),
            slots: Cache::new(self.slot_cache_entries),
            scores: Cache::new(self.score_cache_entries),
            score_ttl: self.score_ttl,
            clock: self.clock,
            head: Default::default(),
            listeners: Default::default(),
            meters: Default::default(),
            #[cfg(feature = "tempfile")]
            directory: None,
        })
    }
}

/// Checks or writes the schema version, and reads the head.
fn start(state: LedgerState) -> Result<Ledger> {
    let ledger = Ledger(Arc::new(state));
    ledger.0.database.tell_of_reopening(&ledger.0);
    match ledger.get(SCHEMA, &())? {
        // A database that takes no writes reads as an empty ledger.
        None if matches!(ledger.0.database.health(), Health::ReadOnly) => {}
        None => ledger.put(SCHEMA, &(), &SCHEMA_VERSION)?,
        Some(SCHEMA_VERSION) => {}
        Some(other) => return Err(Error::Schema(other)),
    }
    // A head that is not a block leaves the height unknown, and the ledger open to a repair.
    match ledger.head() {
        Err(error @ Error::Storage(_)) => return Err(error),
        head => ledger.0.head.set(&head),
    };
    Ok(ledger)
}
