//! What follows from the records, and can be made from them again.
//!
//! The counters, deadlines and collection summaries change in the same batch as a record. The
//! hash index and the Merkle trees catch up later, from the change log. A checkpoint is computed
//! when it is asked for.

pub(super) mod checkpoint;
pub(super) mod hashes;
pub(super) mod indexes;
pub(super) mod paths;
pub(super) mod tail;
pub(super) mod tree;
pub(super) mod usage;
