//! The one owner of the backend, which records, the ledger and private events share.
//!
//! | To see | Read |
//! |---|---|
//! | where every write is made durable | `database`, `Database::commit` |
//! | how concurrent writers share one commit | `group_commit` |
//! | what happens after a storage error or a panic | `failure` |
//! | how writes come back after a full disk | `reopen` |
//! | how a slow reader is kept from filling the disk | `readers` |
//! | how a long write stays out of sight until it ends | `transaction` |
//!
//! Nothing here knows what a row means.

pub(crate) mod backup;
mod budget;
#[cfg(feature = "redb")]
pub(crate) mod buffer;
pub(crate) mod copy;
mod database;
mod directory;
mod disk;
mod failure;
mod group_commit;
mod kind;
pub(crate) mod migrate;
mod open;
mod readers;
mod reopen;
mod reopener;
mod rows;
mod snapshot;
mod sort;
#[cfg(feature = "ledger")]
mod sync_timer;
mod transaction;

pub use backup::verify_backup;
pub use copy::Contents;
pub use directory::DataDir;
pub use failure::Health;
pub use kind::BackendKind;
pub use migrate::{Compacted, Migrated};

#[cfg(feature = "private")]
pub(crate) use group_commit::Ticket;
pub(crate) use {
    budget::Budget,
    database::{Database, STORE_PREFIX},
    directory::{DirectoryLock, FORMAT, OLDEST_FORMAT},
    failure::is_shortage,
    group_commit::GroupCommit,
    kind::{Access, BackendLimits},
    reopener::AfterReopen,
    rows::{Decoded, Row, RowWalk, Rows, damaged},
    sort::{Combine, SortedRows, Sorter},
    transaction::{Transaction, Turn},
};
#[cfg(feature = "ledger")]
pub(crate) use {database::ColumnClaim, sync_timer::SyncTimer};
