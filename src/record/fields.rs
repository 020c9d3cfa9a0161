//! A record's raw fields, their limits and the hashes over them.

use sha2::Sha256;

use super::{
    Hash,
    codec::{DecodeError, Put, Reader, varbytes_len},
};

/// The only valid value of [`Fields::version`].
pub(super) const VERSION: u32 = 1;
/// The bit of [`Fields::flags`] that marks a delete command.
pub(super) const DELETE_FLAG: u32 = 1;

pub(super) const MAX_RECORD_BYTES: usize = 16_384;
pub(crate) const MAX_KEY_BYTES: usize = 256;
pub(crate) const MAX_SIGNATURE_BYTES: usize = 256;
pub(super) const MAX_PUBKEY_BYTES: usize = 128;
pub(super) const MAX_FEE_PROOF_BYTES: usize = 2048;

const SIGNING_DOMAIN: &[u8] = b"satoshinet-dkvs-record-v1";

/// A record's fields exactly as they are on the wire, in wire order and unchecked.
///
/// To write a record, a [`Draft`](super::Draft) is easier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields<'a> {
    /// 1 in every valid record.
    pub version: u32,
    /// At most 256 bytes.
    pub key: &'a [u8],
    /// The data.
    pub value: &'a [u8],
    /// The signer's SEC1 public key.
    pub pubkey: &'a [u8],
    /// DER-encoded ECDSA over the [`signing_hash`](Self::signing_hash).
    pub signature: &'a [u8],
    /// The key's revision.
    pub seq: u64,
    /// Unix milliseconds.
    pub issue_time: u64,
    /// Milliseconds, or 0 for no limit.
    pub ttl: u64,
    /// The first height at which the record is expired, or 0 for none.
    pub expiry_height: u64,
    /// An encoded [`FeeProof`](super::FeeProof), or nothing.
    pub fee_proof: &'a [u8],
    /// Bit 0 marks a delete command.
    pub flags: u32,
}

impl<'a> Fields<'a> {
    /// The digest that the signature covers.
    pub fn signing_hash(&self) -> Hash {
        Hash::finish(self.hash_preimage())
    }

    /// The signing hash and the record hash. Their inputs start with the same bytes, which are
    /// hashed only once.
    pub(super) fn both_hashes(&self) -> (Hash, Hash) {
        let mut hasher = self.hash_preimage();
        let signing_hash = Hash::finish(hasher.clone());
        hasher.put_u64(self.signature.len() as u64).put(self.signature);
        (signing_hash, Hash::of(Hash::finish(hasher)))
    }

    fn hash_preimage(&self) -> Sha256 {
        let mut hasher = Sha256::default();
        hasher.put_u64(SIGNING_DOMAIN.len() as u64).put(SIGNING_DOMAIN).put_u32(self.version);
        hasher.put_u64(self.key.len() as u64).put(self.key).put(Hash::of(self.value));
        hasher.put_u64(self.pubkey.len() as u64).put(self.pubkey);
        hasher.put_u64(self.seq).put_u64(self.issue_time);
        hasher.put_u64(self.ttl).put_u64(self.expiry_height);
        hasher.put(Hash::of(self.fee_proof)).put_u32(self.flags);
        hasher
    }

    pub(super) fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let version = reader.u32()?;
        let key = reader.varbytes(MAX_KEY_BYTES)?;
        Ok(Self { version, ..Self::read_after_key(key, reader)? })
    }

    /// Reads the fields that follow the key. A store keeps only these, since the key is the row's
    /// key and the version is always 1.
    pub(crate) fn read_after_key(
        key: &'a [u8],
        reader: &mut Reader<'a>,
    ) -> Result<Self, DecodeError> {
        Ok(Self {
            version: VERSION,
            key,
            value: reader.varbytes(MAX_RECORD_BYTES)?,
            pubkey: reader.varbytes(MAX_PUBKEY_BYTES)?,
            signature: reader.varbytes(MAX_SIGNATURE_BYTES)?,
            seq: reader.u64()?,
            issue_time: reader.u64()?,
            ttl: reader.u64()?,
            expiry_height: reader.u64()?,
            fee_proof: reader.varbytes(MAX_FEE_PROOF_BYTES)?,
            flags: reader.u32()?,
        })
    }

    pub(crate) fn encoded_len(&self) -> usize {
        const INTEGER_BYTES: usize = 2 * 4 + 4 * 8;
        let variable = [self.key, self.value, self.pubkey, self.signature, self.fee_proof];
        INTEGER_BYTES + variable.into_iter().map(varbytes_len).sum::<usize>()
    }
}
