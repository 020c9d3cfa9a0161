//! Accounts, and the checked changes to them and to the supply.

use super::{
    Error, Invalid, Ledger, Result, Update, Value,
    column::{ACCOUNTS, CIRCULATING_SUPPLY, TOTAL_BURNED, TOTAL_MINTED},
    value::exactly,
};

/// The address of an account or a contract.
pub type Address = [u8; 32];

/// A balance and a nonce. An account with both at zero is never stored, and a missing account reads
/// as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// What the account holds.
    pub balance: u128,
    /// How many transactions it has sent.
    pub nonce: u64,
}

impl Account {
    /// The size of the stored balance. The nonce follows it, except in the legacy form.
    pub(super) const BALANCE_BYTES: usize = 16;

    /// Whether the balance and the nonce are both zero.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Value for Account {
    type Read = Self;

    fn encode(&self) -> Result<Vec<u8>, Invalid> {
        Ok([&self.balance.to_le_bytes()[..], &self.nonce.to_le_bytes()].concat())
    }

    fn decode(bytes: &[u8]) -> Result<Self, Invalid> {
        let wrong = || Invalid::Length { what: "an account", found: bytes.len() };
        let (balance, rest) = bytes.split_first_chunk().ok_or_else(wrong)?;
        let nonce = if rest.is_empty() { [0; 8] } else { rest.try_into().map_err(|_| wrong())? };
        Ok(Self { balance: u128::from_le_bytes(*balance), nonce: u64::from_le_bytes(nonce) })
    }

    fn found(value: Option<Self>) -> Self {
        value.unwrap_or_default()
    }
}

/// Reads an entry of the accounts column.
pub(super) fn parse(key: &[u8], value: &[u8]) -> Result<Account, Invalid> {
    exactly::<32>("an address", key)?;
    Account::decode(value)
}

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

impl Ledger {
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
}
