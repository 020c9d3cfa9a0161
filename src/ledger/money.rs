//! The checked changes to balances, nonces, the supply and vesting.

use super::{
    account::Account,
    batch::Update,
    column::{ACCOUNTS, CIRCULATING_SUPPLY, TOTAL_BURNED, TOTAL_MINTED, VESTING},
    error::{Error, Result},
    layout::Address,
    vesting::VestingSchedule,
};

impl Update<'_> {
    /// Adds to a balance.
    pub fn credit(&mut self, address: &Address, amount: u128) -> Result<()> {
        let account = self.credited(address, amount)?;
        self.put(ACCOUNTS, address, &account);
        Ok(())
    }

    /// Takes from a balance. An account with a nonce above zero is kept even if its balance is 0.
    pub fn debit(&mut self, address: &Address, amount: u128) -> Result<()> {
        let account = self.debited(address, amount)?;
        self.put(ACCOUNTS, address, &account);
        Ok(())
    }

    /// Moves `amount` between two balances, or changes neither. It leaves the nonces alone.
    pub fn transfer(&mut self, from: &Address, to: &Address, amount: u128) -> Result<()> {
        let sender = self.debited(from, amount)?;
        if from != to {
            self.credit(to, amount)?;
            self.put(ACCOUNTS, from, &sender);
        }
        Ok(())
    }

    /// Adds one to a nonce, and returns the new one.
    pub fn increment_nonce(&mut self, address: &Address) -> Result<u64> {
        let account = self.account(address)?;
        let nonce = account.nonce.checked_add(1).ok_or(Error::OutOfRange("nonce"))?;
        self.put(ACCOUNTS, address, &Account { nonce, ..account });
        Ok(nonce)
    }

    /// Adds to the totals minted and burned, and returns the circulating supply, which it stores.
    pub fn change_supply(&mut self, minted: u128, burned: u128) -> Result<u128> {
        let checked = |amount: Option<u128>| amount.ok_or(Error::OutOfRange("supply"));
        let minted = checked(self.get(TOTAL_MINTED, &())?.checked_add(minted))?;
        let burned = checked(self.get(TOTAL_BURNED, &())?.checked_add(burned))?;
        let circulating = checked(minted.checked_sub(burned))?;
        self.put(TOTAL_MINTED, &(), &minted);
        self.put(TOTAL_BURNED, &(), &burned);
        self.put(CIRCULATING_SUPPLY, &(), &circulating);
        Ok(circulating)
    }

    /// Stores a valid schedule with a 32-byte address and an id that is not in use.
    pub fn create_vesting(&mut self, schedule: &VestingSchedule) -> Result<()> {
        schedule.payee()?;
        let id = schedule.schedule_id;
        if self.get(VESTING, &id)?.is_some() {
            return Err(Error::ScheduleExists(id));
        }
        self.put(VESTING, &id, schedule);
        Ok(())
    }

    /// Credits what a schedule can release at `now` to its account, and returns that amount.
    pub fn claim(&mut self, id: u64, now: u64) -> Result<u128> {
        let mut schedule = self.get(VESTING, &id)?.ok_or(Error::UnknownSchedule(id))?;
        let damaged =
            |cause| Error::Corrupt { column: VESTING.name(), key: VESTING.key(&id), cause };
        let payee = schedule.payee().map_err(damaged)?;
        let paid = schedule.releasable(now);
        if paid > 0 {
            self.credit(&payee, paid)?;
            schedule.released_amount += paid;
            schedule.vested_amount = schedule.vested(now);
            self.put(VESTING, &id, &schedule);
        }
        Ok(paid)
    }

    fn credited(&self, address: &Address, amount: u128) -> Result<Account> {
        let account = self.account(address)?;
        let balance = account.balance.checked_add(amount).ok_or(Error::OutOfRange("balance"))?;
        Ok(Account { balance, ..account })
    }

    fn debited(&self, address: &Address, amount: u128) -> Result<Account> {
        let Account { balance, nonce } = self.account(address)?;
        let short = || Error::InsufficientFunds { address: *address, balance, amount };
        Ok(Account { balance: balance.checked_sub(amount).ok_or_else(short)?, nonce })
    }
}
