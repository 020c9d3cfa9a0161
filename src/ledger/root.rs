//! Digests of the ledger, streamed from one snapshot in constant memory.

use sha2::{Digest, Sha512};

use super::{
    account::{self, Account},
    column::{self, CF_ACCOUNTS, CF_CONTRACTS},
    error::{Error, Invalid, Result},
    view::View,
};

const SEED: &str = "STATEv1-LE";
const LEAF_TAG: &str = "STATE";

impl View<'_> {
    /// The digest of all accounts, contracts and storage slots. It reads every one of them.
    pub fn state_root(&self) -> Result<[u8; 64]> {
        self.root(&[CF_ACCOUNTS, CF_CONTRACTS], usize::MAX)
    }

    /// The digest of all 19 columns, for comparing copies. Different contents can be crafted to
    /// have the same digest, so it detects accidents and not forgery.
    pub fn database_root(&self) -> Result<[u8; 64]> {
        self.root(&column::ALL, usize::MAX)
    }

    /// The digest of the accounts' balances, without their nonces.
    pub fn balance_root(&self) -> Result<[u8; 64]> {
        self.root(&[CF_ACCOUNTS], Account::BALANCE_BYTES)
    }

    /// Hashes the entries of `columns`, taking at most `max_value_bytes` of each value.
    fn root(&self, columns: &[&str], max_value_bytes: usize) -> Result<[u8; 64]> {
        let mut root = Sha512::new_with_prefix(Sha512::digest(SEED));
        for &column in columns {
            self.visit(column, |key, value| {
                if column == CF_ACCOUNTS {
                    let damaged =
                        |cause| Error::Corrupt { column: CF_ACCOUNTS, key: key.into(), cause };
                    check_account(key, value).map_err(damaged)?;
                }
                let value = &value[..value.len().min(max_value_bytes)];
                let leaf = Sha512::new_with_prefix(LEAF_TAG).chain_update(key).chain_update(value);
                root.update(leaf.finalize());
                Ok(())
            })?;
        }
        Ok(root.finalize().into())
    }
}

fn check_account(key: &[u8], value: &[u8]) -> Result<(), Invalid> {
    if account::parse(key, value)?.is_empty() {
        return Err(Invalid::Rule("an empty account is never stored"));
    }
    Ok(())
}
