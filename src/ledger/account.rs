//! Accounts, and how they are stored.

use super::{
    error::{Invalid, Result},
    value::{Value, exactly},
};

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
    /// The size of the stored balance. The nonce follows it, and reads as zero if it is missing.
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
