//! The path from a root to the leaf at which the search for a key ends.

use serde::{Deserialize, Serialize};

use super::{Stem, Summary, bit};
use crate::record::{
    DecodeError, Hash, Key, MAX_KEY_BYTES, Record,
    codec::{Put, Reader},
};

const VERSION: u8 = 1;
const CHECKSUM_BYTES: usize = 4;

/// Shows that under some root a key has this record, or has none.
///
/// In JSON it is `{"key", "present", "root", "record", "proof"}`, the last being its binary form
/// in hex. Reading that checks that the members agree, but only [`verify`](Self::verify) says
/// that the proof is for a root that you trust.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "ProofJson", into = "ProofJson")]
pub struct Proof {
    key: Key,
    /// The branches on the way to the leaf, from the root down.
    steps: Vec<Step>,
    /// The key and the record hash of the leaf at which the search ends, or `None` in an empty
    /// tree. It is another key's leaf if `key` has no record.
    leaf: Option<(Vec<u8>, Hash)>,
    record: Option<Record>,
}

/// A branch on the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub position: u16,
    /// The hash of the subtree on the side that the key does not take.
    pub sibling: Hash,
}

/// Why a proof or a signed root is not valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProofError {
    /// The bytes are not a proof.
    #[error("the proof is malformed: {0}")]
    Malformed(#[from] DecodeError),
    /// It is about another key.
    #[error("the proof is for another key")]
    WrongKey,
    /// The record is not the one that the path leads to.
    #[error("the record is not the one that the proof is for")]
    WrongRecord,
    /// The path leads to another root.
    #[error("the proof does not lead to this root")]
    WrongRoot,
    /// The root was not signed by that node for that network.
    #[error("the root is not signed by this node for this network")]
    WrongSigner,
}

#[derive(Serialize, Deserialize)]
struct ProofJson {
    key: String,
    present: bool,
    root: Hash,
    record: Option<Record>,
    #[serde(with = "hex")]
    proof: Vec<u8>,
}

impl Proof {
    /// Returns the key's record under `root`, or `None` if it is proven to have none.
    ///
    /// The root vouches for the record as of the moment at which it was taken.
    pub fn verify(&self, key: &Key, root: Hash) -> Result<Option<&Record>, ProofError> {
        if *key != self.key {
            return Err(ProofError::WrongKey);
        }
        if root != self.root() {
            return Err(ProofError::WrongRoot);
        }
        Ok(self.record.as_ref())
    }

    /// The key that it is about.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The root that it leads to. This proves nothing until it is compared with a trusted root.
    pub fn root(&self) -> Hash {
        let mut subtree = match &self.leaf {
            Some((key, hash)) => Summary::leaf(key, *hash),
            None => Summary::empty(),
        };
        for &Step { position, sibling } in self.steps.iter().rev() {
            let sibling = Summary { hash: sibling, count: 0 };
            subtree = if bit(self.key.as_ref(), position) {
                Summary::branch(position, sibling, subtree)
            } else {
                Summary::branch(position, subtree, sibling)
            };
        }
        subtree.hash
    }

    /// The binary form, which leaves the record out.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![VERSION];
        bytes.put_varbytes(&self.key);
        match &self.leaf {
            Some((key, hash)) => bytes.put_varbytes(key).put(hash),
            None => bytes.put_varbytes([]),
        };
        bytes.put_varint(self.steps.len() as u64);
        for step in &self.steps {
            bytes.put(step.position.to_le_bytes()).put(step.sibling);
        }
        let checksum = checksum(&bytes);
        bytes.put(checksum);
        bytes
    }

    /// Reads the binary form, and joins it with the record that it is for, if it shows one.
    pub fn from_bytes(bytes: &[u8], record: Option<Record>) -> Result<Self, ProofError> {
        let invalid = DecodeError::Invalid;
        let (body, found) = bytes.split_last_chunk().ok_or(DecodeError::Truncated)?;
        let mut reader = Reader(body);
        if *found != checksum(body) {
            return Err(invalid("its checksum is wrong").into());
        }
        if reader.u8()? != VERSION {
            return Err(invalid("its version is not 1").into());
        }
        let key = String::from_utf8_lossy(reader.varbytes(MAX_KEY_BYTES)?);
        let key = Key::new(key).map_err(|_| invalid("its key is not valid"))?;
        let leaf = match reader.varbytes(MAX_KEY_BYTES)? {
            [] => None,
            key => Some((key.to_vec(), reader.hash()?)),
        };
        let mut steps = Vec::new();
        for _ in 0..reader.count(Stem::MAX_BITS.into())? {
            let position = u16::from_le_bytes(reader.array()?);
            steps.push(Step { position, sibling: reader.hash()? });
        }
        reader.finish()?;
        Self::new(key, steps, leaf, record)
    }

    /// Fails unless `record` is the one that the leaf shows for `key`, or is `None` if it shows
    /// none.
    pub(crate) fn new(
        key: Key,
        steps: Vec<Step>,
        leaf: Option<(Vec<u8>, Hash)>,
        record: Option<Record>,
    ) -> Result<Self, ProofError> {
        let shown = leaf.as_ref().filter(|(found, _)| found == key.as_ref());
        let given = record.as_ref().map(|record| (record.key_bytes(), record.hash()));
        if shown.map(|(key, hash)| (&key[..], *hash)) != given {
            return Err(ProofError::WrongRecord);
        }
        Ok(Self { key, steps, leaf, record })
    }
}

/// One path proves the absence of many keys. Without a checksum, a proof whose key was damaged
/// could still verify, as a proof about another key.
fn checksum(body: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let [a, b, c, d, ..] = *Hash::of(body).as_bytes();
    [a, b, c, d]
}

impl From<Proof> for ProofJson {
    fn from(proof: Proof) -> Self {
        Self {
            key: proof.key.to_string(),
            present: proof.record.is_some(),
            root: proof.root(),
            proof: proof.to_bytes(),
            record: proof.record,
        }
    }
}

impl TryFrom<ProofJson> for Proof {
    type Error = ProofError;

    fn try_from(members: ProofJson) -> Result<Self, ProofError> {
        let proof = Self::from_bytes(&members.proof, members.record)?;
        let key = Key::new(members.key).map_err(|_| ProofError::WrongKey)?;
        let is_present = proof.verify(&key, members.root)?.is_some();
        if is_present != members.present {
            return Err(ProofError::WrongRecord);
        }
        Ok(proof)
    }
}
