//! A record that is not signed yet.

use std::time::Duration;

use super::{
    BlobLimits, BlobPart, Cause, FeeProof, Fields, Height, Key, Manifest, Record, Refusal, Shape,
    Signer, Timestamp,
    fields::{DELETE_FLAG, VERSION},
    time::millis,
};

/// The content of a record before it has a seq, an issue time and a signature.
///
/// [`Store::write`](crate::Store::write) fills those in; [`sign`](Self::sign) takes them from you.
#[derive(Clone, Debug)]
#[must_use]
pub struct Draft {
    key: Key,
    value: Vec<u8>,
    ttl_ms: u64,
    expiry_height: Height,
    fee_proof: Vec<u8>,
    flags: u32,
}

impl Draft {
    /// A value for `key` that never expires and carries no fee proof.
    pub fn new(key: &Key, value: impl Into<Vec<u8>>) -> Self {
        Self {
            key: key.clone(),
            value: value.into(),
            ttl_ms: 0,
            expiry_height: Height(0),
            fee_proof: Vec::new(),
            flags: 0,
        }
    }

    /// A command to delete `key`.
    pub fn delete(key: &Key) -> Self {
        Self { flags: DELETE_FLAG, ..Self::new(key, []) }
    }

    /// The key, value, lifetime and fee proof of `record`, to be signed again.
    pub fn revise(record: &Record) -> Result<Self, Refusal> {
        let fields = record.fields();
        Ok(Self {
            ttl_ms: fields.ttl,
            expiry_height: Height(fields.expiry_height),
            fee_proof: fields.fee_proof.to_vec(),
            flags: fields.flags,
            ..Self::new(&Key::new(record.key())?, fields.value)
        })
    }

    /// Makes the record expire this long after it is issued. Zero means never.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        // Less than a millisecond must not round down to 0, which means that it never expires.
        self.ttl_ms = if ttl.is_zero() { 0 } else { millis(ttl).max(1) };
        self
    }

    /// Makes the record expire when the chain reaches `height`. Height 0 means never.
    pub fn expiry_height(mut self, height: Height) -> Self {
        self.expiry_height = height;
        self
    }

    /// Attaches a proof that storage is paid for.
    pub fn fee_proof(mut self, proof: &FeeProof) -> Self {
        self.fee_proof = proof.encode();
        self
    }

    /// The key that the record will have.
    pub fn key(&self) -> &Key {
        &self.key
    }

    pub(crate) fn with_value(self, value: Vec<u8>) -> Self {
        Self { value, ..self }
    }

    pub(crate) fn is_delete(&self) -> bool {
        self.flags & DELETE_FLAG != 0
    }

    /// Signs the draft as revision `seq` of its key.
    pub fn sign(&self, signer: &Signer, seq: u64, issued: Timestamp) -> Result<Record, Refusal> {
        self.sign_part(self.key.as_str(), &self.value, signer, seq, issued)
    }

    /// Cuts the value into a blob and signs every part: the manifest first, then the chunks.
    ///
    /// The draft's key is the manifest's, from [`Key::blob`].
    pub fn sign_blob(
        &self,
        signer: &Signer,
        seq: u64,
        issued: Timestamp,
        limits: &BlobLimits,
    ) -> Result<Vec<Record>, Refusal> {
        let Shape::Blob { path, part: BlobPart::Manifest, .. } = self.key.shape() else {
            return Err(Cause::InvalidKey.because("a blob is written under its manifest's key"));
        };
        let ttl = self.ttl_from(issued);
        let manifest = Manifest::describe(&self.value, ttl, self.expiry_height, limits)?;
        let mut parts =
            vec![self.sign_part(self.key.as_str(), &manifest.encode(), signer, seq, issued)?];
        for (index, chunk) in (0..).zip(self.value.chunks(manifest.chunk_size())) {
            let key = BlobPart::Chunk(index).key(path);
            parts.push(self.sign_part(&key, chunk, signer, seq, issued)?);
        }
        Ok(parts)
    }

    /// The time to live, shortened so that adding it to `issued` does not overflow. The protocol
    /// counts a record whose sum overflows as expired.
    fn ttl_from(&self, issued: Timestamp) -> u64 {
        self.ttl_ms.min(u64::MAX - issued.0)
    }

    fn sign_part(
        &self,
        key: &str,
        value: &[u8],
        signer: &Signer,
        seq: u64,
        issued: Timestamp,
    ) -> Result<Record, Refusal> {
        let public_key = signer.public_key();
        let unsigned = Fields {
            version: VERSION,
            key: key.as_bytes(),
            value,
            pubkey: public_key.as_bytes(),
            signature: &[],
            seq,
            issue_time: issued.0,
            ttl: self.ttl_from(issued),
            expiry_height: self.expiry_height.0,
            fee_proof: &self.fee_proof,
            flags: self.flags,
        };
        let signature = signer.sign_digest(unsigned.signing_hash());
        Record::new(Fields { signature: &signature, ..unsigned })
    }
}
