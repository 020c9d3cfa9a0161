//! The keys and values of each column: how they are encoded, read and written, and nothing else.
//!
//! These layouts are the stored format. `docs/storage.md` describes them.

pub(crate) mod changes;
pub(crate) mod column;
pub(super) mod count;
pub(crate) mod counters;
pub(super) mod deadline_bounds;
pub(super) mod deadlines;
pub(super) mod displaced;
pub(super) mod hashes;
pub(super) mod meta;
pub(super) mod names;
pub(super) mod paths;
pub(super) mod pending;
pub(crate) mod retired;
pub(crate) mod slot;
pub(super) mod staging;
pub(super) mod tree;
