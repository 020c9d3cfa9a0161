//! The record store: admission, commit, reads, expiry, blobs and roots.

mod admit;
mod backup;
mod baseline;
mod batch;
mod budget;
mod changes;
mod check;
mod copy;
mod counters;
mod cursor;
mod database;
mod deadlines;
mod directory;
mod fees;
mod hashes;
mod held;
mod intake;
mod listeners;
mod migrate;
mod names;
mod options;
mod outbox;
mod paths;
mod pending;
mod policy;
mod roots;
mod rows;
mod scope;
mod slot;
mod spill;
mod staging;
mod transfer;
mod tree;
mod upkeep;
mod view;
mod watch;
mod write;
mod writer;

use std::{
    fmt,
    num::NonZeroUsize,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64},
    },
};

use parking_lot::Mutex;
use sealkv_backend::Durability;
use serde::{Deserialize, Serialize};

pub use backup::verify_backup;
pub use batch::{Batch, BatchOutcome, Expected, KeyState};
pub use changes::ChangeKind;
pub use check::{Checked, Damage, Repair};
pub use copy::Contents;
pub use cursor::Cursor;
pub use directory::DataDir;
pub use fees::{Autopay, FeePolicy};
pub use intake::Outcome;
pub use migrate::{Compacted, Migrated};
pub use options::{BackendKind, Options};
pub use paths::{PathMeta, Usage};
pub use policy::{MailLimits, Policy};
pub use roots::Checkpoint;
pub use transfer::{Imported, Rejected};
pub use tree::Tree;
pub use upkeep::Maintenance;
pub use view::View;
pub use watch::{Change, Update, Watch};
pub use write::Written;

#[cfg(feature = "remote")]
pub(crate) use transfer::split::{Piece, Splitter};
pub(crate) use {
    baseline::Baseline,
    budget::Budget,
    changes::Entry,
    intake::{Announce, Intake, Source},
    listeners::Listener,
    scope::Scope,
    staging::Staging,
    tree::{Kind, Subtree},
};

#[cfg(feature = "ledger")]
pub(crate) use options::Site;

use crate::{
    Error, Network, Result,
    host::Host,
    record::{Height, Moment},
    verify::Verifier,
};
use {database::Database, directory::FORMAT, fees::Fees, rows::column};

/// A store of signed records. Clones share it, and it can be used from any thread.
///
/// Every write is checked in full and is durable when its call returns.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    database: Database,
    directory: Option<DataDir>,
    network: Network,
    policy: Policy,
    host: Host,
    fees: Fees,
    budget: Budget,
    threads: NonZeroUsize,
    /// One cache for all threads: a signer's table is large, and its records reach any core.
    verifier: Verifier,
    combiner: write::Combiner,
    listeners: listeners::Listeners,
    roots: Mutex<roots::RootCache>,
    sorting: Mutex<()>,
    is_staging: AtomicBool,
    /// The last change at the time of the last upkeep.
    maintained_head: AtomicU64,
}

/// What a database says of itself, for those that are opened without a directory's marker.
#[derive(Serialize, Deserialize)]
struct Label {
    format: u32,
    network: String,
}

impl Store {
    /// Opens the store in the directory at `path` with the default [`Options`], creating both
    /// if needed.
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Self> {
        Options::default().open(path)
    }

    /// The network that the store belongs to.
    pub fn network(&self) -> Network {
        self.0.network
    }

    /// The rules and limits that it was opened with.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// The fee policy in force: the one that was set, or the network's default.
    pub fn fee_policy(&self) -> &FeePolicy {
        self.0.fees.policy()
    }

    /// Its directory, unless it was opened on a backend.
    pub fn directory(&self) -> Option<&DataDir> {
        self.0.directory.as_ref()
    }

    /// The database, which the ledger and private events can share. The columns whose names
    /// begin with `dkvs.` are the store's own.
    pub fn backend(&self) -> Arc<dyn sealkv_backend::Backend> {
        self.0.database.backend.clone()
    }

    /// The host's time and height.
    pub fn now(&self) -> Moment {
        self.0.now()
    }

    /// Releases the files at once and reports any failure, which dropping the last clone cannot.
    ///
    /// Later calls on any clone fail.
    pub fn close(&self) -> Result<()> {
        self.0.database.close()
    }

    pub(crate) fn budget(&self) -> Budget {
        self.0.budget
    }

    pub(crate) fn threads(&self) -> NonZeroUsize {
        self.0.threads
    }

    /// False while there is a chain whose height has not been seen.
    pub(crate) fn knows_height(&self) -> bool {
        self.0.height().is_some()
    }

    /// Calls `listener` after each commit that changes the active view, while it is kept.
    pub(crate) fn listen(&self, listener: &Listener) {
        self.0.listeners.add(listener);
    }

    /// Reads and writes nothing. The store is fit for use after [`start`](Self::start).
    fn assemble(
        database: Database,
        directory: Option<DataDir>,
        network: Network,
        fees: Fees,
        options: Options,
    ) -> Result<Self> {
        let budget = Budget::divide(options.memory_bytes)?;
        Ok(Self(Arc::new(Shared {
            database,
            directory,
            network,
            policy: options.policy,
            host: options.host,
            fees,
            budget,
            threads: options.threads,
            verifier: Verifier::new(budget.signers),
            combiner: Default::default(),
            listeners: Default::default(),
            roots: Default::default(),
            sorting: Default::default(),
            is_staging: Default::default(),
            maintained_head: Default::default(),
        })))
    }

    /// Finishes what a crash cut short, and sweeps what fell due while the store was closed.
    fn start(self) -> Result<Self> {
        let (network, store) = (self.network(), self);
        let is_new = !store.check_label()?;
        store.resume_rebuild()?;
        store.0.transact(Durability::Synced, |writer| {
            if is_new {
                let label = Label { format: FORMAT, network: network.to_string() };
                writer.rows.put_json(column::META, Label::KEY, &label);
            }
            writer.rows.ensure_epoch()?;
            writer.resume_install()
        })?;
        store.clear_staging()?;
        Ok(store)
    }

    /// Returns whether the database has a label, and refuses one that is not ours.
    fn check_label(&self) -> Result<bool> {
        let label = self.0.database.read()?.get_json(column::META, Label::KEY)?;
        let Some(Label { format, network }) = label else { return Ok(false) };
        let wanted = self.network();
        if format != FORMAT || network != wanted.to_string() {
            return Err(Error::Settings(format!(
                "the database has format {format} and network {}, not {FORMAT} and {wanted}",
                network.escape_debug()
            )));
        }
        Ok(true)
    }
}

impl Shared {
    fn now(&self) -> Moment {
        Moment { time: self.host.clock.now(), height: self.height().unwrap_or_default() }
    }

    /// With no chain the height is 0 for good, at which nothing expires.
    fn height(&self) -> Option<Height> {
        self.host.chain.as_ref().map_or(Some(Height(0)), |chain| chain.height())
    }

    fn is_disk_full(&self) -> Result<bool> {
        Ok(self.database.backend.size_bytes()? >= self.policy.max_disk_bytes)
    }

    /// Where to spill. The system's temporary directory is often held in memory.
    fn scratch_dir(&self) -> PathBuf {
        self.directory.as_ref().map_or_else(std::env::temp_dir, |dir| dir.path().to_owned())
    }
}

impl Label {
    const KEY: &str = "label";
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("backend", &self.0.database.backend)
            .field("network", &self.0.network)
            .finish_non_exhaustive()
    }
}
