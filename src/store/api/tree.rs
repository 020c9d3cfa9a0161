//! The Merkle tree of one moment: its root, and proofs under it.

use std::fmt;

use super::view::View;
use crate::{
    Result,
    merkle::{Proof, SignedRoot, Stem},
    record::{Hash, Key, Signer},
    store::{
        derived::tree::{self, Branches, Subtree, Trees},
        schema::tree::TreeKind,
    },
};

/// The Merkle tree of a store at one moment. Later writes and expiries do not change it.
#[derive(Clone)]
pub struct Tree {
    pub(super) view: View,
    pub(super) branches: Branches,
}

impl Tree {
    /// The root, which depends only on the set of active records.
    pub fn root(&self) -> Result<Hash> {
        Ok(self.subtree(TreeKind::Records, &Stem::default())?.summary().hash)
    }

    /// The root with the network and this tree's moment, signed by `key`.
    pub fn sign_root(&self, key: &Signer) -> Result<SignedRoot> {
        Ok(SignedRoot::new(key, self.view.store.context().network, self.root()?, self.view.now))
    }

    /// Proves which record `key` has, or that it has none.
    pub fn prove(&self, key: &Key) -> Result<Proof> {
        tree::prove(self.trees(), key)
    }

    /// The store at the same moment.
    pub fn view(&self) -> &View {
        &self.view
    }

    pub(crate) fn subtree(&self, kind: TreeKind, stem: &Stem) -> Result<Subtree> {
        Subtree::read(self.trees(), kind, stem)
    }

    pub(crate) fn trees(&self) -> Trees<'_> {
        Trees { active: self.view.active(), branches: &self.branches }
    }
}

impl fmt::Debug for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tree").field(&self.view).finish()
    }
}
