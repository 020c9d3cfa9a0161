//! The calls that write to the ledger. Each is one commit.

use super::{
    batch::{Batch, Update},
    chain::Executed,
    column::{Column, Key},
    error::{Error, Result},
    handle::Ledger,
    layout::Address,
    records::Block,
    value::Value,
    vesting::VestingSchedule,
};

impl Ledger {
    /// Starts an empty batch.
    pub fn batch(&self) -> Batch<'_> {
        Batch::new(&self.0)
    }

    /// Runs `work` as the only writer, and commits what it wrote unless it fails.
    pub fn update<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Update<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        Update::run(&self.0, work)
    }

    /// Commits a block, its transactions and receipts, the changes that `apply` makes, and the
    /// block as the new head: all of them or none.
    ///
    /// The block must be above the head, so that no block is applied twice.
    pub fn commit_block<T, E: From<Error>>(
        &self,
        block: &Block,
        transactions: &[Executed],
        apply: impl FnOnce(&mut Update<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.update(|update| {
            if let Some(head) = self.head()?.filter(|head| head.height >= block.height) {
                return Err(Error::StaleBlock { height: block.height, head: head.height }.into());
            }
            let value = apply(update)?;
            update.put_block(block, transactions);
            Ok(value)
        })
    }

    /// Commits one [`Batch::put`].
    pub fn put<K: Key + ?Sized, V: Value>(
        &self,
        column: Column<K, V>,
        key: &K,
        value: &V,
    ) -> Result<()> {
        self.commit_one(|batch| batch.put(column, key, value))
    }

    /// Commits one [`Batch::delete`].
    pub fn delete<K: Key + ?Sized, V: Value>(&self, column: Column<K, V>, key: &K) -> Result<()> {
        self.delete_cf(column.name(), &column.key(key))
    }

    /// Commits one [`Batch::put_cf`].
    pub fn put_cf(&self, column: &str, key: &[u8], value: &[u8]) -> Result<()> {
        self.commit_one(|batch| batch.put_cf(column, key, value))
    }

    /// Commits one [`Batch::delete_cf`].
    pub fn delete_cf(&self, column: &str, key: &[u8]) -> Result<()> {
        self.commit_one(|batch| batch.delete_cf(column, key))
    }

    /// Commits one [`Update::credit`].
    pub fn credit(&self, address: &Address, amount: u128) -> Result<()> {
        self.update(|update| update.credit(address, amount))
    }

    /// Commits one [`Update::debit`].
    pub fn debit(&self, address: &Address, amount: u128) -> Result<()> {
        self.update(|update| update.debit(address, amount))
    }

    /// Commits one [`Update::transfer`].
    pub fn transfer(&self, from: &Address, to: &Address, amount: u128) -> Result<()> {
        self.update(|update| update.transfer(from, to, amount))
    }

    /// Commits one [`Update::create_vesting`].
    pub fn create_vesting(&self, schedule: &VestingSchedule) -> Result<()> {
        self.update(|update| update.create_vesting(schedule))
    }

    /// Commits one [`Update::claim`].
    pub fn claim(&self, id: u64, now: u64) -> Result<u128> {
        self.update(|update| update.claim(id, now))
    }

    fn commit_one(&self, write: impl FnOnce(&mut Batch<'_>)) -> Result<()> {
        let mut batch = self.batch();
        write(&mut batch);
        batch.commit()
    }
}
