//! The ledger's database and caches, and the reads that go through them.

use std::{sync::Arc, time::Duration};

use parking_lot::ReentrantMutex;
use sealkv_backend::{Backend, Durability};

use super::{
    account::Account,
    cache::{Cache, Scores},
    chain::{Head, HeadListeners},
    column::{self, ACCOUNTS, CHAIN_HEAD, Column, Key, SLOTS},
    error::Result,
    layout::Address,
    stats::{Meters, Timed},
    value::Value,
};
use crate::{
    db::{AfterReopen, ColumnClaim, Database, SyncTimer},
    host::Clock,
};

/// What all clones of a ledger share.
pub(super) struct LedgerState {
    pub database: Arc<Database>,
    /// The same database, in the form that `Ledger::backend` lends.
    pub backend: Arc<dyn Backend>,
    /// Commits go through this, so that the profile's interval holds for them.
    pub sync_timer: SyncTimer,
    /// Keeps out a second ledger, whose writes these caches would miss.
    pub _claim: ColumnClaim,
    /// The durability of a commit that does not ask to be synced.
    pub durability: Durability,
    pub max_batch_bytes: usize,
    /// Held by the one writer. It is reentrant only so that a write from inside an update can be
    /// detected and refused, instead of hanging.
    pub turn: ReentrantMutex<()>,
    pub accounts: Cache<Address, Account>,
    pub slots: Cache<(Address, u64), [u8; 32]>,
    pub scores: Scores,
    pub score_ttl: Duration,
    pub clock: Arc<dyn Clock>,
    pub head: Arc<Head>,
    pub listeners: HeadListeners,
    pub meters: Meters,
    /// Declared last, so that it is deleted after the backend's file is closed.
    #[cfg(feature = "tempfile")]
    pub directory: Option<tempfile::TempDir>,
}

impl LedgerState {
    pub fn get<K: Key + ?Sized, V: Value>(&self, column: Column<K, V>, key: &K) -> Result<V::Read> {
        let key = column.key(key);
        column.found(&key, self.get_cf(column.name(), &key)?.as_deref())
    }

    pub fn get_cf(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let column = column::stored_name(column)?;
        Ok(self.meters.time(Timed::Read, || self.database.get(column, key))?)
    }

    pub fn account(&self, address: &Address) -> Result<Account> {
        let load = || ACCOUNTS.found(address, self.get_cf(ACCOUNTS.name(), address)?.as_deref());
        self.accounts.get_or_load(*address, |_| true, load)
    }

    pub fn slot(&self, address: &Address, slot: u64) -> Result<[u8; 32]> {
        let key = (*address, slot);
        self.slots.get_or_load(key, |_| true, || self.get(SLOTS, &key))
    }

    /// Empties the caches of stored values. Each stays out of use until a commit writes to it.
    pub fn shut_caches(&self) {
        self.accounts.shut();
        self.slots.shut();
    }
}

impl AfterReopen for LedgerState {
    /// A block whose commit failed may have been stored. That commit has emptied the caches.
    fn after_reopen(&self) -> crate::Result<()> {
        self.head.reload(|| self.get(CHAIN_HEAD, &()));
        Ok(())
    }
}

impl std::fmt::Debug for LedgerState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Ledger").field("backend", &self.database).finish_non_exhaustive()
    }
}
