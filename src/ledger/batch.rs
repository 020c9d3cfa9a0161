//! Writes that are committed together.

use std::ops::{Deref, DerefMut};

use sealkv_backend::Durability;

use super::{
    account::{self, Account},
    chain::Executed,
    column::{
        self, ACCOUNTS, BLOCK_HASHES, BLOCKS, CF_ACCOUNTS, CF_CONTRACTS, CHAIN_HEAD, Column,
        Decimal, Key, RECEIPTS, SLOTS, TRANSACTIONS, TX_HEIGHTS,
    },
    commit::LedgerTurn,
    error::{Error, Invalid, Result},
    layout::{Address, MAX_KEY_BYTES},
    records::Block,
    state::LedgerState,
    value::{Value, check_size},
};

/// Writes to any columns, of which [`commit`](Self::commit) applies all or none.
///
/// The last write to a key wins. A write that is not valid fails the commit. Dropping the batch
/// discards it. To write what depends on a read, use [`Ledger::update`](super::Ledger::update).
#[derive(Debug)]
#[must_use = "a batch does nothing until it is committed"]
pub struct Batch<'a> {
    ledger: &'a LedgerState,
    writes: sealkv_backend::Batch,
    count: u64,
    first_error: Option<Error>,
    durability: Durability,
}

/// A [`Batch`] that can also read. It sees its own writes, and nobody else writes meanwhile.
#[derive(Debug)]
pub struct Update<'a>(Batch<'a>);

impl<'a> Batch<'a> {
    pub(super) fn new(ledger: &'a LedgerState) -> Self {
        let durability = ledger.durability;
        Self { ledger, writes: Default::default(), count: 0, first_error: None, durability }
    }

    /// Sets a typed entry. An empty account or a slot of zeros is deleted instead.
    pub fn put<K: Key + ?Sized, V: Value>(&mut self, column: Column<K, V>, key: &K, value: &V) {
        match encode_valid(value) {
            Ok(value) => self.record(column.name(), column.key(key), Some(value)),
            Err(cause) => {
                self.first_error.get_or_insert(cause.into());
            }
        }
    }

    /// Removes a typed entry, if it exists.
    pub fn delete<K: Key + ?Sized, V: Value>(&mut self, column: Column<K, V>, key: &K) {
        self.record(column.name(), column.key(key), None);
    }

    /// Sets an entry to the bytes given. An empty account or a slot of zeros is deleted instead, as
    /// with [`put`](Self::put).
    pub fn put_cf(&mut self, column: &str, key: &[u8], value: &[u8]) {
        self.record(column, key.to_vec(), Some(value.to_vec()));
    }

    /// Removes an entry, if it exists.
    pub fn delete_cf(&mut self, column: &str, key: &[u8]) {
        self.record(column, key.to_vec(), None);
    }

    /// Writes a block with its transactions, receipts and indexes, and makes it the head even if
    /// it is not above the old one, as after a reorganisation.
    pub fn put_block(&mut self, block: &Block, transactions: &[Executed]) {
        for Executed { hash, transaction, receipt } in transactions {
            self.put(TRANSACTIONS, hash, transaction);
            self.put(RECEIPTS, hash, receipt);
            self.put(TX_HEIGHTS, hash, &block.height);
        }
        self.put(BLOCKS, &block.height, block);
        self.put(BLOCK_HASHES, &Decimal(block.height), &block.hash);
        self.put(CHAIN_HEAD, &(), block);
    }

    /// Makes the commit durable before it returns, whatever the profile.
    pub fn sync(&mut self) {
        self.durability = Durability::Synced;
    }

    /// Applies every write or none, for concurrent readers and across a crash.
    pub fn commit(self) -> Result<()> {
        if let Some(error) = self.first_error {
            return Err(error);
        }
        LedgerTurn::take(self.ledger)?.commit(self.writes, self.count, self.durability)
    }

    /// Adds a write, or with `None` a delete. The first error is kept for the commit to return.
    fn record(&mut self, column: &str, key: Vec<u8>, value: Option<Vec<u8>>) {
        if self.first_error.is_none() {
            self.first_error = self.try_record(column, key, value).err();
        }
    }

    fn try_record(&mut self, column: &str, key: Vec<u8>, value: Option<Vec<u8>>) -> Result<()> {
        let stored_name = column::stored_name(column)?;
        if key.len() > MAX_KEY_BYTES {
            return Err(Invalid::KeyTooLarge(key.len()).into());
        }
        match value {
            Some(value) if is_kept(column, &key, &value)? => {
                self.writes.put(stored_name, key, value);
            }
            _ => self.writes.delete(stored_name, key),
        }
        self.count += 1;
        let limit = self.ledger.max_batch_bytes;
        if self.writes.size_bytes() > limit {
            return Err(Error::BatchTooLarge(limit));
        }
        Ok(())
    }
}

fn encode_valid(value: &impl Value) -> Result<Vec<u8>, Invalid> {
    value.validate()?;
    value.encode()
}

/// Checks a value, and tells whether it is stored or stands for a delete.
fn is_kept(column: &str, key: &[u8], value: &[u8]) -> Result<bool, Invalid> {
    match column {
        CF_ACCOUNTS => Ok(!account::parse(key, value)?.is_empty()),
        CF_CONTRACTS if column::parse_slot(key).is_some() => {
            Ok(<[u8; 32]>::decode(value)? != [0; 32])
        }
        _ => {
            check_size(value.len() as u64)?;
            Ok(true)
        }
    }
}

impl Update<'_> {
    /// Runs `work` as the only writer, and commits what it wrote unless it fails.
    pub(super) fn run<T, E: From<Error>>(
        ledger: &LedgerState,
        work: impl FnOnce(&mut Update<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let turn = LedgerTurn::take(ledger)?;
        let mut update = Update(Batch::new(ledger));
        let value = work(&mut update)?;
        let Batch { writes, count, first_error, durability, .. } = update.0;
        if let Some(error) = first_error {
            return Err(error.into());
        }
        turn.commit(writes, count, durability)?;
        Ok(value)
    }

    /// Reads a typed entry.
    pub fn get<K: Key + ?Sized, V: Value>(&self, column: Column<K, V>, key: &K) -> Result<V::Read> {
        self.written_or(column, key, || self.ledger.get(column, key))
    }

    /// Reads an account, through the cache.
    pub fn account(&self, address: &Address) -> Result<Account> {
        self.written_or(ACCOUNTS, address, || self.ledger.account(address))
    }

    /// Reads a contract's storage slot, through the cache.
    pub fn slot(&self, address: &Address, slot: u64) -> Result<[u8; 32]> {
        self.written_or(SLOTS, &(*address, slot), || self.ledger.slot(address, slot))
    }

    /// Reads an entry's bytes.
    pub fn get_cf(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.written(column, key)? {
            Some(value) => Ok(value.map(<[u8]>::to_vec)),
            None => self.ledger.get_cf(column, key),
        }
    }

    /// Reads what this update wrote under `key`, or calls `stored` if it wrote nothing there.
    fn written_or<K: Key + ?Sized, V: Value>(
        &self,
        column: Column<K, V>,
        key: &K,
        stored: impl FnOnce() -> Result<V::Read>,
    ) -> Result<V::Read> {
        let key = column.key(key);
        match self.written(column.name(), &key)? {
            Some(value) => column.found(&key, value),
            None => stored(),
        }
    }

    /// What this update wrote under `key`: `Some(None)` for a delete, and `None` for nothing.
    ///
    /// It fails after a refused write, because later writes are not recorded and would be missed.
    fn written(&self, column: &str, key: &[u8]) -> Result<Option<Option<&[u8]>>> {
        if let Some(error) = &self.first_error {
            return Err(error.clone());
        }
        Ok(self.writes.get(column::stored_name(column)?, key))
    }
}

impl<'a> Deref for Update<'a> {
    type Target = Batch<'a>;

    fn deref(&self) -> &Batch<'a> {
        &self.0
    }
}

impl DerefMut for Update<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
