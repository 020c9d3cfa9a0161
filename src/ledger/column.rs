//! The 19 columns: by name (`CF_ACCOUNTS`) for raw bytes, and typed (`ACCOUNTS`).
//!
//! Integer keys are little-endian, so they do not sort by number.

use std::{fmt, marker::PhantomData};

use super::{Account, Address, Error, Result, Value, VestingSchedule, records::*};

/// The entries of a column that have keys of type `K` and values of type `V`.
pub struct Column<K: ?Sized, V> {
    name: &'static str,
    prefix: &'static str,
    types: PhantomData<fn(&K) -> V>,
}

/// A type that can be the key of an entry.
pub trait Key {
    /// Appends the stored form to `bytes`.
    fn write(&self, bytes: &mut Vec<u8>);
}

/// A height that is stored as decimal text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal(pub u64);

macro_rules! columns {
    ($(#[$doc:meta] $raw:ident = $name:literal, $typed:ident: $key:ty => $value:ty;)+) => {
        $(
            #[$doc]
            pub const $raw: &str = $name;
            #[$doc]
            pub const $typed: Column<$key, $value> = Column::new($name, "");
        )+

        /// The names of all columns, in the order in which the database root takes them.
        pub const ALL: [&str; 19] = [$($name),+];

        /// The name that a column has in the backend.
        #[inline]
        pub(super) fn stored_name(name: &str) -> Result<&'static str> {
            match name {
                $($name => Ok(concat!("ledger.", $name)),)+
                _ => Err(Error::UnknownColumn(name.chars().take(64).collect())),
            }
        }
    };
}

columns! {
    /// Blocks by height.
    CF_BLOCKS = "blocks", BLOCKS: u64 => Block;
    /// Transactions by hash.
    CF_TRANSACTIONS = "transactions", TRANSACTIONS: [u8; 32] => Transaction;
    /// Balances and nonces by address.
    CF_ACCOUNTS = "accounts", ACCOUNTS: Address => Account;
    /// The chain's head, indexes and settings.
    CF_METADATA = "metadata", METADATA: str => Vec<u8>;
    /// Receipts by transaction hash.
    CF_RECEIPTS = "receipts", RECEIPTS: [u8; 32] => Receipt;
    /// Contracts by address, and their storage slots.
    CF_CONTRACTS = "contracts", CONTRACTS: Address => ContractInfo;
    /// Proposals by id.
    CF_GOVERNANCE = "governance", GOVERNANCE: u64 => Proposal;
    /// The latest value of each feed.
    CF_ORACLE = "oracle", ORACLE: [u8] => OracleData;
    /// Validators' bonds by address.
    CF_BONDS = "bonds", BONDS: Address => u128;
    /// Voting tokens by address.
    CF_VOTE_TOKENS = "vote_tokens", VOTE_TOKENS: Address => u128;
    /// The network treasury.
    CF_TREASURY = "treasury", TREASURY: str => TreasuryState;
    /// Vesting schedules by id.
    CF_VESTING = "vesting", VESTING: u64 => VestingSchedule;
    /// Nodes' rewards by address.
    CF_REWARD_COINS = "reward_balances", REWARD_COINS: Address => RewardBalance;
    /// Fees by Unix second.
    CF_FEE_METRICS = "fee_metrics", FEE_METRICS: u64 => FeeMetrics;
    /// The token supply.
    CF_SUPPLY_METRICS = "supply_metrics", SUPPLY_METRICS: str => u128;
    /// Nodes' activity by id.
    CF_ACTIVE_NODES = "active_nodes", ACTIVE_NODES: [u8; 32] => NodeActivity;
    /// Compressed ranges of blocks by id.
    CF_MONOLITHS = "monoliths", MONOLITHS: [u8; 64] => Monolith;
    /// Federated learning's opaque bytes.
    CF_FL = "fl", FL: [u8] => Vec<u8>;
    /// Consensus scores by node id.
    CF_POU = "pou_scores", POU: [u8; 32] => PouScore;
}

/// The newest block.
pub const CHAIN_HEAD: Column<(), Block> = Column::new(CF_METADATA, "chain_head");
/// Blocks' hashes by height.
pub const BLOCK_HASHES: Column<Decimal, [u8; 64]> = Column::new(CF_METADATA, "block_hash:");
/// A place for state roots by height, since a block's own field is too short for one.
pub const STATE_ROOTS: Column<Decimal, [u8; 64]> = Column::new(CF_METADATA, "state_root:");
/// The height of each transaction's block.
pub const TX_HEIGHTS: Column<[u8; 32], u64> = Column::new(CF_METADATA, "tx_height:");
/// The version of the ledger's layout.
pub const SCHEMA: Column<(), u32> = Column::new(CF_METADATA, "schema_version");
/// Contracts' storage by address and slot. Writing zeros deletes a slot.
pub const SLOTS: Column<(Address, u64), [u8; 32]> = Column::new(CF_CONTRACTS, "storage:");
/// The treasury's current state.
pub const TREASURY_BALANCE: Column<(), TreasuryState> =
    Column::new(CF_TREASURY, "treasury:balance");
/// All that was ever minted.
pub const TOTAL_MINTED: Column<(), u128> = Column::new(CF_SUPPLY_METRICS, "total_minted");
/// All that was ever burned.
pub const TOTAL_BURNED: Column<(), u128> = Column::new(CF_SUPPLY_METRICS, "total_burned");
/// What was minted and not burned.
pub const CIRCULATING_SUPPLY: Column<(), u128> =
    Column::new(CF_SUPPLY_METRICS, "circulating_supply");

impl<K: Key + ?Sized, V: Value> Column<K, V> {
    const fn new(name: &'static str, prefix: &'static str) -> Self {
        Self { name, prefix, types: PhantomData }
    }

    /// The column's name, for the raw calls.
    pub const fn name(self) -> &'static str {
        self.name
    }

    /// The stored form of `key`.
    pub fn key(self, key: &K) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.prefix.len() + size_of_val(key));
        bytes.extend_from_slice(self.prefix.as_bytes());
        key.write(&mut bytes);
        bytes
    }

    /// Decodes a value that a raw call found under `key`.
    pub fn decode(self, key: &[u8], value: &[u8]) -> Result<V> {
        V::decode(value).map_err(|cause| Error::Corrupt {
            column: self.name,
            key: key.to_vec(),
            cause,
        })
    }

    /// What every key begins with.
    pub const fn prefix(self) -> &'static str {
        self.prefix
    }

    /// Decodes what a read found under `key`, if anything, into the result of a typed read.
    pub(super) fn found(self, key: &[u8], value: Option<&[u8]>) -> Result<V::Read> {
        value.map(|value| self.decode(key, value)).transpose().map(V::found)
    }
}

/// The address and slot that a key of the contracts column names, or `None` if it is not a slot's
/// key.
pub(super) fn parse_slot(key: &[u8]) -> Option<(Address, u64)> {
    let (address, slot) = key.strip_prefix(SLOTS.prefix.as_bytes())?.split_first_chunk()?;
    Some((*address, u64::from_le_bytes(slot.try_into().ok()?)))
}

impl<K: ?Sized, V> Clone for Column<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K: ?Sized, V> Copy for Column<K, V> {}

impl<K: ?Sized, V> fmt::Debug for Column<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Column").field(&self.name).field(&self.prefix).finish()
    }
}

impl Key for () {
    fn write(&self, _: &mut Vec<u8>) {}
}

impl Key for u64 {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.to_le_bytes());
    }
}

impl Key for Decimal {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.0.to_string().write(bytes);
    }
}

impl Key for str {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.as_bytes().write(bytes);
    }
}

impl Key for [u8] {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(self);
    }
}

impl<const N: usize> Key for [u8; N] {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(self);
    }
}

impl Key for (Address, u64) {
    fn write(&self, bytes: &mut Vec<u8>) {
        self.0.write(bytes);
        self.1.write(bytes);
    }
}
