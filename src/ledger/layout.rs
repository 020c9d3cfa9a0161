//! The fixed sizes and names of what the ledger stores.

/// The address of an account or a contract.
pub type Address = [u8; 32];

/// The version of the layout that this release reads and writes.
pub const SCHEMA_VERSION: u32 = 1;
/// What the names of the ledger's columns begin with in the database.
pub(super) const COLUMN_PREFIX: &str = "ledger.";

/// The most bytes that a key may have.
pub const MAX_KEY_BYTES: usize = 4096;

/// The most bytes that a value may have, stored or decoded: 16 MiB.
pub const MAX_VALUE_BYTES: usize = 16 << 20;
