//! The stored Merkle trees: one over the active records, and one over the delete commands that
//! are relayed to peers.

mod subtree;
mod update;

pub(crate) use subtree::Subtree;
pub use {
    subtree::{audit, prove},
    update::{TreeUpdate, forget, is_current, lag},
};
