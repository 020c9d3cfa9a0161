//! The Merkle tree and its proofs.

mod tree;
mod vectors;
