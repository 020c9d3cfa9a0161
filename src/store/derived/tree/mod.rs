//! The stored Merkle trees: one over the active records, and one over the delete commands that
//! are relayed to peers.

mod leaves;
mod outline;
mod subtree;
mod update;

pub(crate) use {
    outline::OutlineCache,
    subtree::{Branches, Subtree, Trees},
};
pub use {
    subtree::{audit, prove},
    update::{TreeUpdate, is_current, needs_changes_after},
};
