//! The Merkle tree of one moment: its root, and proofs under it.

use super::view::View;
use crate::{
    Result,
    merkle::{Proof, SignedRoot, Stem},
    record::{Hash, Key, Signer},
    store::{
        derived::tree::{self, Subtree},
        schema::tree::TreeKind,
    },
};

/// The Merkle tree of a store at one moment. Later writes and expiries do not change it.
#[derive(Clone, Debug)]
pub struct Tree(pub(super) View);

impl Tree {
    /// The root, which depends only on the set of active records.
    pub fn root(&self) -> Result<Hash> {
        Ok(self.subtree(TreeKind::Records, &Stem::default())?.summary().hash)
    }

    /// The root with the network and this tree's moment, signed by `key`.
    pub fn sign_root(&self, key: &Signer) -> Result<SignedRoot> {
        Ok(SignedRoot::new(key, self.0.store.context().network, self.root()?, self.0.now))
    }

    /// Proves which record `key` has, or that it has none.
    pub fn prove(&self, key: &Key) -> Result<Proof> {
        tree::prove(self.0.active(), key)
    }

    /// The store at the same moment.
    pub fn view(&self) -> &View {
        &self.0
    }

    pub(crate) fn subtree(&self, kind: TreeKind, stem: &Stem) -> Result<Subtree> {
        Subtree::read(self.0.active(), kind, stem)
    }
}
