//! Why a ledger call failed.

use super::layout::{Address, MAX_KEY_BYTES, MAX_VALUE_BYTES, SCHEMA_VERSION};

/// The result of a ledger call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a ledger call failed. Except after [`Storage`](Self::Storage), it changed nothing.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The backend failed. If it was committing, the ledger takes no more writes until reopened.
    #[error(transparent)]
    Storage(#[from] sealkv_backend::Error),
    /// A stored value is not what its column holds.
    #[error("the ledger is damaged: {column} {}: {cause}", hex::encode(key))]
    Corrupt {
        /// The column's name.
        column: &'static str,
        /// The value's key.
        key: Vec<u8>,
        /// What is wrong with the value.
        cause: Invalid,
    },
    /// A key or a value that was given cannot be stored.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The name is not that of one of the ledger's 19 columns.
    #[error("the ledger has no column {0:?}")]
    UnknownColumn(String),
    /// The batch holds more than [`Options::max_batch_bytes`](super::Options::max_batch_bytes).
    #[error("the batch is over its limit of {0} bytes")]
    BatchTooLarge(usize),
    /// A debit is greater than the balance.
    #[error("account {} holds {balance}, less than {amount}", hex::encode(address))]
    InsufficientFunds {
        /// The account.
        address: Address,
        /// What it holds.
        balance: u128,
        /// What was asked of it.
        amount: u128,
    },
    /// A balance, a nonce or a supply counter would leave the range of its type.
    #[error("the {0} would be out of range")]
    OutOfRange(&'static str),
    /// The block is not above the chain's head.
    #[error("block {height} is not above the head, block {head}")]
    StaleBlock {
        /// The block's height.
        height: u64,
        /// The head's height.
        head: u64,
    },
    /// No vesting schedule has this id.
    #[error("there is no vesting schedule {0}")]
    UnknownSchedule(u64),
    /// A vesting schedule has this id already.
    #[error("vesting schedule {0} exists already")]
    ScheduleExists(u64),
    /// The ledger was written in a layout that this release does not know.
    #[error("the ledger has schema version {0}, and this release reads {SCHEMA_VERSION}")]
    Schema(u32),
    /// The backend has a ledger already, whose caches and checks a second one would bypass.
    #[error("a ledger is open on this backend already; clone it instead")]
    AlreadyOpen,
    /// The ledger was written to from inside an update, rather than through that update.
    #[error("the ledger cannot be written to from inside an update")]
    NestedWrite,
}

/// What is wrong with a key or a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Invalid {
    /// The key has this many bytes, more than [`MAX_KEY_BYTES`].
    #[error("a key of {0} bytes is over the limit of {MAX_KEY_BYTES}")]
    KeyTooLarge(usize),
    /// The value has this many bytes, more than [`MAX_VALUE_BYTES`].
    #[error("a value of {0} bytes is over the limit of {MAX_VALUE_BYTES}")]
    ValueTooLarge(u64),
    /// A key or a value of a fixed size has the wrong length.
    #[error("{what} cannot have {found} bytes")]
    Length {
        /// What it should have been.
        what: &'static str,
        /// Its size.
        found: usize,
    },
    /// The bytes are not a record of the type that was asked for.
    #[error("malformed record: {0}")]
    Record(String),
    /// The value is well formed, but breaks this rule.
    #[error("{0}")]
    Rule(&'static str),
}
