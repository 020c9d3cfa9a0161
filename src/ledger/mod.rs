//! Chain state: blocks, accounts, contracts and vesting, on any backend.
//!
//! ```
//! # #[cfg(feature = "memory")] {
//! use std::sync::Arc;
//! use sealkv::ledger::{Block, Ledger, column::BONDS};
//!
//! let ledger = Ledger::open(Arc::new(sealkv_memory::Memory::new()))?;
//! let (alice, bob) = ([1; 32], [2; 32]);
//! ledger.credit(&alice, 100)?;
//! ledger.commit_block(&Block::at(1), &[], |update| {
//!     update.put(BONDS, &bob, &5);
//!     update.transfer(&alice, &bob, 30)
//! })?;
//! assert_eq!(ledger.account(&bob)?.balance, 30);
//! # }
//! # Ok::<(), sealkv::ledger::Error>(())
//! ```
//!
//! To keep it beside a record store, see [`open_with_ledger`](crate::Options::open_with_ledger).

mod account;
mod batch;
mod cache;
mod chain;
pub mod column;
mod commit;
mod disk;
mod error;
#[cfg(feature = "prometheus")]
mod metrics;
mod options;
pub mod records;
mod root;
mod stats;
mod value;
mod vesting;
mod view;

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::ReentrantMutex;
use sealkv_backend::{Backend, Durability};

pub use account::{Account, Address};
pub use batch::{Batch, MAX_KEY_BYTES, Update};
pub use cache::{CacheStats, TransactionClass};
pub use chain::Executed;
pub use error::{Error, Invalid, Result};
pub use options::{Options, Profile};
#[doc(no_inline)]
pub use records::{Block, Receipt, Transaction};
pub use stats::Stats;
pub use value::{MAX_VALUE_BYTES, Value};
pub use vesting::{VestingSchedule, VestingType};
pub use view::{Entry, View};

use crate::host::Clock;
use {cache::Cache, stats::Timed};

/// The version of the layout that this release reads and writes.
pub const SCHEMA_VERSION: u32 = 1;

/// A chain's state. Clones share it, and it can be used from any thread.
///
/// Dropping the last clone syncs it.
#[derive(Clone)]
pub struct Ledger(Arc<Shared>);

struct Shared {
    disk: disk::Disk,
    /// Of a commit that asks for nothing more.
    durability: Durability,
    max_batch_bytes: usize,
    /// Reentrant only so that a nested write can be refused, where it would hang.
    turn: ReentrantMutex<()>,
    accounts: Cache<Address, Account>,
    slots: Cache<(Address, u64), [u8; 32]>,
    scores: cache::Scores,
    score_ttl: Duration,
    clock: Arc<dyn Clock>,
    head: Arc<chain::Head>,
    listeners: chain::Listeners,
    meters: stats::Meters,
    /// Declared last, so that it is deleted after the backend's file is closed.
    #[cfg(feature = "tempfile")]
    directory: Option<tempfile::TempDir>,
}

impl Ledger {
    /// Opens the ledger in `backend` with the default [`Options`], creating it if needed.
    pub fn open(backend: Arc<dyn Backend>) -> Result<Self> {
        Options::default().open(backend)
    }

    /// The database. The columns whose names begin with `ledger.` are the ledger's own.
    pub fn backend(&self) -> &Arc<dyn Backend> {
        self.0.disk.backend()
    }

    /// The directory of a ledger from [`Options::open_temporary`].
    #[cfg(feature = "tempfile")]
    pub fn temporary_directory(&self) -> Option<&std::path::Path> {
        self.0.directory.as_ref().map(tempfile::TempDir::path)
    }

    /// Makes every commit that has returned durable, whatever the profile.
    pub fn flush(&self) -> Result<()> {
        self.0.disk.settle()
    }

    /// Gives the whole database's unused space back. It may refuse while a view is alive.
    pub fn compact(&self) -> Result<()> {
        Ok(self.0.meters.time(Timed::Compaction, || self.backend().compact())?)
    }

    /// Syncs and closes the whole database, for a store that shares it too, and reports any
    /// failure. Later calls on any clone fail.
    pub fn close(&self) -> Result<()> {
        let turn = self.0.turn.lock();
        self.0.shut_caches();
        let closed = self.backend().close();
        drop(turn);
        self.0.listeners.clear();
        Ok(closed?)
    }
}

impl Shared {
    fn shut_caches(&self) {
        self.accounts.shut();
        self.slots.shut();
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").field("backend", self.backend()).finish_non_exhaustive()
    }
}
