//! A node's signed statement of its tree's root at one time.

use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::ProofError;
use crate::{
    Network,
    record::{Hash, Height, Moment, PublicKey, Signer, Timestamp, codec::Put},
    verify::Claim,
};

const DOMAIN: &[u8] = b"sealkv:root:v1\0";

/// A Merkle root signed by a node. A client that trusts the node can check proofs from any other
/// node against it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SignedRoot {
    /// The root.
    pub merkle_root: Hash,
    /// The network of the store.
    pub network: Network,
    /// When the store had that root. How old a root may be is the client's choice.
    pub time: Timestamp,
    /// The chain's height then.
    pub height: Height,
    /// Who signed.
    pub node_id: PublicKey,
    /// DER-encoded ECDSA.
    #[serde(with = "hex")]
    pub signature: Vec<u8>,
}

impl SignedRoot {
    /// Signs `merkle_root` as that of a store of `network` at the moment `at`.
    pub fn new(key: &Signer, network: Network, merkle_root: Hash, at: Moment) -> Self {
        let Moment { time, height } = at;
        let node_id = key.public_key();
        let unsigned = Self { merkle_root, network, time, height, node_id, signature: Vec::new() };
        Self { signature: key.sign_digest(unsigned.digest()), ..unsigned }
    }

    /// Returns the root if the node `trusted` signed it for `network`.
    pub fn verify(&self, trusted: &PublicKey, network: Network) -> Result<Hash, ProofError> {
        let claim =
            Claim { pubkey: trusted.as_bytes(), signature: &self.signature, digest: self.digest() };
        if self.node_id != *trusted || self.network != network || !claim.holds() {
            return Err(ProofError::WrongSigner);
        }
        Ok(self.merkle_root)
    }

    fn digest(&self) -> Hash {
        let mut hasher = Sha256::default();
        hasher.put(DOMAIN).put_u32(self.network.magic()).put(self.merkle_root);
        hasher.put_u64(self.time.0).put_u64(self.height.0);
        Hash::finish(hasher)
    }
}
