//! Opening a store, and with it the database and replication's durable state.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use sealkv_backend::Backend;

use crate::{
    Error, Network, Options, Result, Store,
    db::{Access, BackendLimits, Budget, DataDir, Database, DirectoryLock},
    store::{
        FeePolicy, Fees,
        schema::column,
        start::{self, StoreParts},
    },
    sync::DurableState,
    verify::Verifier,
};

/// A data directory that is locked, and whose database is about to be opened.
pub(super) struct Opening {
    pub directory: DataDir,
    budget: Budget,
    pub limits: BackendLimits,
    pub access: Access,
    fees: Fees,
    verifier: Verifier,
    lock: Option<DirectoryLock>,
}

impl Store {
    /// Opens the store in the directory at `path` with the default [`Options`], creating both
    /// if needed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::default().open(path)
    }
}

impl Options {
    /// Opens the store in the directory at `path`, creating both if needed.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Store> {
        let opening = Opening::begin(&self, path.as_ref())?;
        let database = opening.open_database()?;
        start::start(opening.assemble(self, database)?)
    }

    /// Opens the store on a backend of your own, whose cache is yours to size.
    pub fn open_backend(self, backend: Arc<dyn Backend>) -> Result<Store> {
        if self.read_only {
            let mistake = "read_only is for a directory; open your backend read-only instead";
            return Err(Error::Settings(mistake.into()));
        }
        let network = self.network.unwrap_or_default();
        let budget = Budget::divide(self.memory_bytes)?;
        let parts = StoreParts {
            fees: fees_of(&self, network)?,
            verifier: verifier_of(budget)?,
            budget,
            database: Database::of(backend),
            directory: None,
            network,
            replication: Box::new(DurableState),
        };
        start::start(start::assemble(parts, self))
    }
}

impl Opening {
    /// Checks the settings before it makes or changes anything, and then locks the directory.
    pub fn begin(options: &Options, path: &Path) -> Result<Self> {
        let budget = Budget::divide(options.memory_bytes)?;
        let verifier = verifier_of(budget)?;
        let mut directory = DataDir::inspect(anchored(path), options.backend, options.network)?;
        let fees = fees_of(options, directory.network())?;
        directory.opener(directory.backend())?;
        let (access, lock) = if options.read_only || directory.is_read_only() {
            (Access::ReadOnly, directory.lock_for_reading()?)
        } else {
            (Access::ReadWrite, Some(directory.claim()?))
        };
        directory.refuse_if_emptied(!directory.current_path().exists())?;
        let limits = BackendLimits {
            cache_bytes: budget.cache,
            buffer_bytes: budget.buffer,
            max_disk_bytes: options.policy.max_disk_bytes,
        };
        Ok(Self { directory, budget, limits, access, fees, verifier, lock })
    }

    pub fn open_database(&self) -> Result<Arc<Database>> {
        self.open_within(self.limits)
    }

    pub fn open_within(&self, limits: BackendLimits) -> Result<Arc<Database>> {
        let open = move |directory: &DataDir, access| directory.open_backend(limits, access);
        self.directory.open_database(self.access, open)
    }

    /// Puts a store together. None of its rows has been read yet, so they may be damaged.
    pub fn assemble(self, options: Options, database: Arc<Database>) -> Result<Store> {
        let Self { directory, budget, fees, verifier, lock, .. } = self;
        database.keep_locked(lock);
        let columns = database.snapshot()?.columns()?;
        directory.refuse_if_emptied(!columns.iter().any(|it| it.starts_with(column::PREFIX)))?;
        let parts = StoreParts {
            database,
            network: directory.network(),
            directory: Some(directory),
            budget,
            fees,
            verifier,
            replication: Box::new(DurableState),
        };
        Ok(start::assemble(parts, options))
    }
}

/// A program may change its working directory while its store is open, as daemons do. A relative
/// path would then lead to new keys and a new database.
fn anchored(path: &Path) -> PathBuf {
    // Without the right to enter the folders above the working directory, only the relative path works.
    let current = env::current_dir().ok().filter(|current| current.exists());
    current.unwrap_or_default().join(path)
}

/// A contract may have as many payers as the memory budget divided by this. The list of payers then
/// takes a sixth of the budget at most.
const BUDGET_PER_PAYER: usize = 96;

fn verifier_of(budget: Budget) -> Result<Verifier> {
    Verifier::from_env(budget.signers).map_err(|unknown| Error::Settings(unknown.to_string()))
}

fn fees_of(options: &Options, network: Network) -> Result<Fees> {
    let policy = options.policy.fees.clone().unwrap_or_else(|| FeePolicy::default_for(network));
    Fees::new(
        policy,
        network,
        options.host.contracts.clone(),
        options.memory_bytes / BUDGET_PER_PAYER,
    )
}
