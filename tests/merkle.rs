//! The Merkle tree, its proofs, and reconciliation over it.
#![cfg(all(feature = "cli", feature = "redb", feature = "sled"))]

#[path = "merkle/commands.rs"]
mod commands;
#[path = "support/plain_root.rs"]
mod plain_root;
#[path = "merkle/reconcile.rs"]
mod reconcile;
#[path = "merkle/rig.rs"]
mod rig;
mod support;
#[path = "merkle/tree.rs"]
mod tree;
#[path = "merkle/vectors.rs"]
mod vectors;
