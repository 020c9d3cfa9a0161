//! The ledger's handle: its reads, and the calls on its database.

use std::{
    convert::Infallible,
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use sealkv_backend::{Backend, Direction, KeyRange};

use super::{
    account::Account,
    cache::TransactionClass,
    column::{CHAIN_HEAD, Column, Key},
    error::Result,
    layout::Address,
    records::Block,
    state::LedgerState,
    stats::{Stats, Timed},
    value::Value,
    view::{Entry, View},
};
use crate::{
    db::Health,
    host::Chain,
    record::{Height, Timestamp},
};

/// A chain's state. Clones share it, and it can be used from any thread.
///
/// Dropping the last clone syncs it.
#[derive(Clone)]
pub struct Ledger(pub(super) Arc<LedgerState>);

impl Ledger {
    /// Reads an account, through the cache.
    pub fn account(&self, address: &Address) -> Result<Account> {
        self.0.account(address)
    }

    /// Reads a contract's storage slot, through the cache. A missing one reads as zeros.
    pub fn slot(&self, address: &Address, slot: u64) -> Result<[u8; 32]> {
        self.0.slot(address, slot)
    }

    /// Reads a typed entry without the caches. A missing account, amount or slot reads as zero.
    pub fn get<K: Key + ?Sized, V: Value>(&self, column: Column<K, V>, key: &K) -> Result<V::Read> {
        self.0.get(column, key)
    }

    /// Reads an entry's bytes.
    pub fn get_cf(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.0.get_cf(column, key)
    }

    /// Collects the entries whose keys begin with `prefix`, in ascending order.
    ///
    /// [`View::scan`] streams them instead.
    pub fn get_cf_prefix(&self, column: &str, prefix: &[u8]) -> Result<Vec<Entry>> {
        self.scan_cf_prefix(column, prefix, usize::MAX, Direction::Forward)
    }

    /// Collects at most `limit` of the entries whose keys begin with `prefix`, from either end.
    pub fn scan_cf_prefix(
        &self,
        column: &str,
        prefix: &[u8],
        limit: usize,
        direction: Direction,
    ) -> Result<Vec<Entry>> {
        self.view()?.scan(column, &KeyRange::prefix(prefix), direction)?.take(limit).collect()
    }

    /// Takes a view of every commit that has returned.
    pub fn view(&self) -> Result<View<'_>> {
        View::new(&self.0)
    }

    /// The [`View::state_root`] of this instant.
    pub fn state_root(&self) -> Result<[u8; 64]> {
        self.view()?.state_root()
    }

    /// The [`View::database_root`] of this instant.
    pub fn database_root(&self) -> Result<[u8; 64]> {
        self.view()?.database_root()
    }

    /// The newest block, unless there is none yet.
    pub fn head(&self) -> Result<Option<Block>> {
        self.get(CHAIN_HEAD, &())
    }

    /// The head's height, for [`Host::chain`](crate::host::Host::chain).
    ///
    /// It is 0 before the first block, and unknown while the head is not a [`Block`].
    pub fn chain(&self) -> Arc<dyn Chain> {
        self.0.head.clone()
    }

    /// Calls `listener` after each commit that writes the head, on the thread that committed.
    ///
    /// The listener may read and write the ledger. It is never removed, so a clone of the ledger
    /// inside it keeps the ledger open until [`close`](Self::close).
    pub fn on_new_head(&self, listener: impl Fn(Height) + Send + Sync + 'static) {
        self.0.listeners.add(Arc::new(listener));
    }

    /// The score of a fee and a class, from the cache or else from `compute`. It is never stored.
    pub fn score(&self, fee: u64, class: TransactionClass, compute: impl FnOnce() -> f64) -> f64 {
        let now = self.0.clock.now();
        let ttl = self.0.score_ttl;
        let is_fresh = |&(_, made): &(f64, Timestamp)| (made..made + ttl).contains(&now);
        let load = || Ok::<_, Infallible>((compute(), now));
        let Ok((score, _)) = self.0.scores.get_or_load((fee, class), is_fresh, load);
        score
    }

    /// The ledger's counts. Taking them reads nothing from the backend.
    pub fn stats(&self) -> Stats {
        let state = &self.0;
        let meters = &state.meters;
        Stats {
            reads: meters.reads.load(Relaxed),
            writes: meters.writes.load(Relaxed),
            batches: meters.batches.load(Relaxed),
            accounts: state.accounts.stats(),
            slots: state.slots.stats(),
            scores: state.scores.stats(),
        }
    }

    /// The database. The columns whose names begin with `ledger.` are the ledger's own.
    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.0.backend
    }

    /// Whether the database takes writes. A record store and private events in it share the answer.
    pub fn health(&self) -> Health {
        self.0.database.check_health()
    }

    /// The directory of a ledger from [`Options::open_temporary`](super::Options::open_temporary).
    #[cfg(feature = "tempfile")]
    pub fn temporary_directory(&self) -> Option<&std::path::Path> {
        self.0.directory.as_ref().map(tempfile::TempDir::path)
    }

    /// Makes every commit that has returned durable, whatever the profile.
    pub fn flush(&self) -> Result<()> {
        Ok(self.0.sync_timer.sync_now()?)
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

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
