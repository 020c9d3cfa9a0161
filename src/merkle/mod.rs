//! A Merkle tree over the active records: proofs for light clients, with no store needed.
//!
//! The tree is a binary trie on the bits of the keys with its one-way branches left out, so its
//! shape depends only on the set of keys, and no path is longer than a key has bits.
//! `docs/protocol.md` specifies it.
//!
//! ```
//! use sealkv::{Draft, Key, Signer, Store};
//!
//! # let dir = tempfile::tempdir()?;
//! let (store, signer) = (Store::open(dir.path())?, Signer::generate()?);
//! let key = Key::personal(signer.account_id(), "greeting")?;
//! store.write(&signer, &Draft::new(&key, "hello"))?;
//!
//! let tree = store.tree()?;
//! let (root, proof) = (tree.root()?, tree.prove(&key)?);
//! assert_eq!(proof.verify(&key, root)?.unwrap().value(), b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod proof;
mod signed_root;
mod stem;

pub use proof::{Proof, ProofError};
pub use signed_root::SignedRoot;
#[doc(hidden)]
pub use stem::Stem;

pub(crate) use {
    builder::{Builder, Summary},
    proof::Step,
    stem::{bit, first_difference},
};
