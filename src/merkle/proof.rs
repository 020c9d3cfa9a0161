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
#[serde(try_from = "Members", into = "Members")]
pub struct Proof {
    key: Key,
    /// From the root down.
    steps: Vec<Step>,
    /// A key and its record hash; `None` in an empty tree.
    leaf: Option<(Vec<u8>, Hash)>,
    record: Option<Record>,
}

/// A branch on the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub position: u16,
    /// The side that the key does not take.
    pub sibling: Hash,
}

/// Why a proof or a signed root shows nothing.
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
struct Members {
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
            Err(ProofError::WrongKey)
        } else if root != self.root() {
            Err(ProofError::WrongRoot)
        } else {
            Ok(self.record.as_ref())
        }
    }

    /// The key that it is about.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The root that it leads to. Anyone can make a proof for some root.
    pub fn root(&self) -> Hash {
        let leaf =
            self.leaf.as_ref().map_or_else(Summary::empty, |(key, hash)| Summary::leaf(key, *hash));
        let climb = |own, &Step { position, sibling }| {
            let sibling = Summary { hash: sibling, count: 0 };
            let (low, high) =
                if bit(self.key.as_ref(), position) { (sibling, own) } else { (own, sibling) };
            Summary::branch(position, low, high)
        };
        self.steps.iter().rev().fold(leaf, climb).hash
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
        } else if reader.u8()? != VERSION {
            return Err(invalid("its version is not 1").into());
        }
        let key = String::from_utf8_lossy(reader.varbytes(MAX_KEY_BYTES)?);
        let key = Key::new(key).or(Err(invalid("its key is not valid")))?;
        let leaf = match reader.varbytes(MAX_KEY_BYTES)? {
            [] => None,
            key => Some((key.to_vec(), reader.hash()?)),
        };
        let steps = (0..reader.count(Stem::MAX_BITS.into())?).map(|_| {
            Ok(Step { position: u16::from_le_bytes(reader.array()?), sibling: reader.hash()? })
        });
        let steps = steps.collect::<Result<_, DecodeError>>()?;
        reader.finish()?;
        Self::new(key, steps, leaf, record)
    }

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

/// One path also shows the absence of other keys, so without this a proof that was altered
/// could still be a true one.
fn checksum(body: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let [a, b, c, d, ..] = *Hash::of(body).as_bytes();
    [a, b, c, d]
}

impl From<Proof> for Members {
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

impl TryFrom<Members> for Proof {
    type Error = ProofError;

    fn try_from(members: Members) -> Result<Self, ProofError> {
        let proof = Self::from_bytes(&members.proof, members.record)?;
        let key = Key::new(members.key).or(Err(ProofError::WrongKey))?;
        let is_present = proof.verify(&key, members.root)?.is_some();
        if is_present == members.present { Ok(proof) } else { Err(ProofError::WrongRecord) }
    }
}
