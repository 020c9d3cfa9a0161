//! How a store is opened.

use std::{num::NonZeroUsize, path::Path, sync::Arc, thread};

use sealkv_backend::Backend;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{Budget, DataDir, FeePolicy, Policy, Store, database::Database, fees::Fees};
use crate::{Network, Result, host::Host};

/// The backends that a data directory can hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(Display, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum BackendKind {
    /// One redb file.
    #[default]
    Redb,
    /// A sled directory.
    Sled,
    /// A map that is lost when the store is closed.
    Memory,
    /// A RocksDB directory. Opening it needs the feature `rocksdb`, which is off by default.
    Rocksdb,
}

/// The settings for opening a [`Store`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// `None` takes the directory's backend, or redb for a new one.
    pub backend: Option<BackendKind>,
    /// `None` takes the directory's network, or the local one for a new one.
    pub network: Option<Network>,
    /// The budget for caches, tables and queues; 64 MiB by default, and at least 16.
    pub memory_bytes: usize,
    /// How many threads may check signatures in bulk calls and in a node; all cores by default.
    pub threads: NonZeroUsize,
    /// The rules and limits.
    pub policy: Policy,
    /// The sources of time, height, owners and payments.
    pub host: Host,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            backend: None,
            network: None,
            memory_bytes: 64 << 20,
            threads: thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            policy: Policy::default(),
            host: Host::default(),
        }
    }
}

impl Options {
    /// Opens the store in the directory at `path`, creating both if needed.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Store> {
        self.open_by(path.as_ref(), |_, site| (site.open)(site.path, site.cache_bytes))
    }

    /// Like [`open`](Self::open), but leaves it to `open_database` to open the backend.
    pub(crate) fn open_by(
        self,
        path: &Path,
        open_database: impl FnOnce(&mut Host, Site<'_>) -> Result<Arc<dyn Backend>>,
    ) -> Result<Store> {
        let store = self.assemble(path, open_database)?.start()?;
        let directory = store.directory().filter(|_| store.backend().is_persistent());
        directory.map_or(Ok(()), DataDir::note_filled).map(|()| store)
    }

    /// Opens the database without looking at its rows, which may be damaged.
    pub(super) fn open_as_found(self, path: &Path) -> Result<Store> {
        self.assemble(path, |_, site| (site.open)(site.path, site.cache_bytes))
    }

    fn assemble(
        mut self,
        path: &Path,
        open_database: impl FnOnce(&mut Host, Site<'_>) -> Result<Arc<dyn Backend>>,
    ) -> Result<Store> {
        let budget = Budget::divide(self.memory_bytes)?;
        let mut directory = DataDir::inspect(path, self.backend, self.network)?;
        let (kind, network) = (directory.backend(), directory.network());
        let fees = self.fees(network)?;
        let open = directory.opener(kind)?;
        let lock = directory.claim()?;
        directory.refuse_if_emptied(!directory.database_path(kind).exists())?;
        let site =
            Site { kind, path: &directory.database_path(kind), cache_bytes: budget.cache, open };
        let backend = open_database(&mut self.host, site)?;
        let columns = backend.snapshot()?.columns()?;
        directory.refuse_if_emptied(!columns.iter().any(|name| name.starts_with("dkvs.")))?;
        Store::assemble(Database::new(backend, Some(lock)), Some(directory), network, fees, self)
    }

    /// Opens the store on a backend of your own, whose cache is yours to size.
    pub fn open_backend(self, backend: Arc<dyn Backend>) -> Result<Store> {
        let network = self.network.unwrap_or_default();
        let fees = self.fees(network)?;
        Store::assemble(Database::new(backend, None), None, network, fees, self)?.start()
    }

    fn fees(&self, network: Network) -> Result<Fees> {
        let policy = self.policy.fees.clone().unwrap_or_else(|| FeePolicy::default_for(network));
        Fees::new(policy, network, self.host.contracts.clone())
    }
}

/// The database of a locked directory, about to be opened.
pub(crate) struct Site<'a> {
    #[cfg_attr(not(feature = "ledger"), allow(dead_code))]
    pub kind: BackendKind,
    pub path: &'a Path,
    /// The cache's share of the memory budget.
    pub cache_bytes: usize,
    pub open: Opener,
}

/// Opens a database at a path, with a cache of so many bytes.
pub(super) type Opener = fn(&Path, usize) -> Result<Arc<dyn Backend>>;

impl BackendKind {
    /// `None` if the backend was left out of this build.
    pub(super) fn opener(self) -> Option<Opener> {
        match self {
            #[cfg(feature = "redb")]
            Self::Redb => Some(|path, cache| Ok(Arc::new(sealkv_redb::Redb::open(path, cache)?))),
            #[cfg(feature = "sled")]
            Self::Sled => Some(|path, cache| Ok(Arc::new(sealkv_sled::Sled::open(path, cache)?))),
            #[cfg(feature = "memory")]
            Self::Memory => Some(|_, _| Ok(Arc::new(sealkv_memory::Memory::new()))),
            #[cfg(feature = "rocksdb")]
            Self::Rocksdb => {
                Some(|path, cache| Ok(Arc::new(sealkv_rocksdb::Rocksdb::open(path, cache)?)))
            }
            #[allow(unreachable_patterns)]
            _ => None,
        }
    }
}
