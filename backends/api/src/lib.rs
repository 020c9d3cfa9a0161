//! The storage interface of sealkv: named columns of ordered bytes.
//!
//! A [`Backend`] takes atomic [`Batch`]es and hands out [`Snapshot`]s. Columns need no creating:
//! one that was never written reads as empty. Column names are 1 to 64 bytes of `[a-z0-9_.]`.
//! Keys and values are any bytes, the empty string included, and keys sort as unsigned bytes.

mod batch;
#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod files;
mod range;
mod watermark;

use std::fmt::Debug;

pub use batch::{Batch, Write};
pub use error::{Error, Result};
pub use files::{allocated_bytes, owner_only, sync_parent};
pub use range::{Direction, KeyRange};
pub use watermark::Watermark;

/// A database that sealkv can keep its state in.
///
/// After [`close`](Self::close), every other fallible method returns [`Error::Closed`].
pub trait Backend: Debug + Send + Sync {
    /// Returns a view of every commit that has returned, unaffected by later ones.
    fn snapshot(&self) -> Result<Box<dyn Snapshot>>;

    /// Reads one key as a fresh snapshot would. Override it if the database has a cheaper way.
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.snapshot()?.get(column, key)
    }

    /// Applies all of the batch or none of it. Concurrent commits take turns.
    ///
    /// After an error the outcome is unknown until the backend is reopened.
    fn commit(&self, batch: Batch, durability: Durability) -> Result<()>;

    /// Makes every earlier commit as durable as [`Durability::Synced`].
    fn flush(&self) -> Result<()>;

    /// Gives unused space back, as far as the database can.
    ///
    /// It may refuse with [`Error::Busy`] while a snapshot is alive.
    fn compact(&self) -> Result<()>;

    /// Flushes and releases the files, so that they can be opened again at once.
    ///
    /// Snapshots that are still alive may fail from then on. A second call does nothing.
    fn close(&self) -> Result<()>;

    /// The bytes that the database's files take on disk, temporary ones included and holes left
    /// out, or the size of its data if it has no files.
    fn size_bytes(&self) -> Result<u64>;

    /// Whether commits outlive the process.
    fn is_persistent(&self) -> bool;
}

/// The state of all columns at one instant.
///
/// A live snapshot keeps old data on disk, so hold one only as long as needed.
pub trait Snapshot: Send + Sync {
    /// Returns the value under `key`.
    fn get(&self, column: &str, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Streams the entries in `range`, in memory that does not depend on their number.
    fn scan(
        &self,
        column: &str,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Box<dyn Cursor + '_>>;

    /// The names of the columns that hold at least one entry, sorted.
    fn columns(&self) -> Result<Vec<String>>;
}

/// A scan in progress.
pub trait Cursor {
    /// Lends the next key and value, or returns `None` from the end on.
    fn next(&mut self) -> Result<Option<(&[u8], &[u8])>>;
}

/// What a commit survives once it has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// This commit and all earlier ones are on disk.
    Synced,
    /// A crash may lose this commit, and then loses all later ones too.
    Deferred,
}
