//! A record that is not signed yet.

use std::{borrow::Cow, fmt, time::Duration};

use serde::Serialize;

use super::{
    AccountId, BlobLimits, BlobPart, Cause, FeeProof, Fields, Height, Key, Manifest, PublicKey,
    Record, Refusal, Shape, Signer, Timestamp,
    cipher::ConversationKey,
    fields::{DELETE_FLAG, VERSION},
    sealed::{self, largest_sealed_value},
    time::millis,
};

/// The content of a record before it has a seq, an issue time and a signature.
///
/// [`Store::write`](crate::Store::write) fills those in; [`sign`](Self::sign) takes them from you.
#[derive(Clone)]
#[must_use]
pub struct Draft {
    key: Key,
    value: Vec<u8>,
    ttl_ms: u64,
    expiry_height: Height,
    fee_proof: Vec<u8>,
    flags: u32,
    sealing: Sealing,
}

/// Who can read the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sealing {
    /// Everyone, though nobody has said so.
    Unstated,
    Plain,
    ForSigner,
    For(PublicKey),
}

impl Draft {
    /// How long a [`message`](Self::message) lives, unless it is given a [`ttl`](Self::ttl): 7 days.
    pub const MESSAGE_TTL: Duration = Duration::from_secs(7 * 86_400);

    /// A value for `key` that never expires and carries no fee proof.
    pub fn new(key: &Key, value: impl Into<Vec<u8>>) -> Self {
        Self {
            key: key.clone(),
            value: value.into(),
            ttl_ms: 0,
            expiry_height: Height(0),
            fee_proof: Vec::new(),
            flags: 0,
            sealing: Sealing::Unstated,
        }
    }

    /// Like [`new`](Self::new), with the JSON of `value`.
    pub fn json(key: &Key, value: &(impl Serialize + ?Sized)) -> Result<Self, Refusal> {
        let json = serde_json::to_vec(value)
            .map_err(|error| Cause::InvalidValue.because(error.to_string()).about(key.as_ref()))?;
        Ok(Self::new(key, json))
    }

    /// A message from `sender` to the mailbox of `reader`, sealed, under a new key.
    pub fn message(
        reader: PublicKey,
        sender: AccountId,
        text: impl Into<Vec<u8>>,
    ) -> Result<Self, Refusal> {
        Ok(Self::plain_message(reader.account_id(), sender, text)?.sealed_for(reader))
    }

    /// Like [`message`](Self::message), but every node can read it.
    pub fn plain_message(
        mailbox: AccountId,
        sender: AccountId,
        text: impl Into<Vec<u8>>,
    ) -> Result<Self, Refusal> {
        let key = Key::message(mailbox, sender, &hex::encode(sealed::random::<12>()?))?;
        Ok(Self::new(&key, text).ttl(Self::MESSAGE_TTL).plain())
    }

    /// A command to delete `key`.
    pub fn delete(key: &Key) -> Self {
        Self { flags: DELETE_FLAG, ..Self::new(key, []) }
    }

    /// The key, value, lifetime and fee proof of `record`, to be signed again. A sealed value
    /// stays as it is, so its signer must be the one to sign.
    pub fn revise(record: &Record) -> Result<Self, Refusal> {
        let fields = record.fields();
        Ok(Self {
            ttl_ms: fields.ttl,
            expiry_height: Height(fields.expiry_height),
            fee_proof: fields.fee_proof.to_vec(),
            flags: fields.flags,
            sealing: Sealing::Plain,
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

    /// Seals the value as it is signed, so that only the signer can open it.
    ///
    /// Its key, its size class, its time and its signer stay public.
    pub fn sealed(self) -> Self {
        Self { sealing: Sealing::ForSigner, ..self }
    }

    /// Seals the value so that only `reader` and the signer can open it.
    pub fn sealed_for(self, reader: PublicKey) -> Self {
        Self { sealing: Sealing::For(reader), ..self }
    }

    /// Says that everyone may read the value. Without this, a write does not replace a sealed
    /// value with a plain one.
    pub fn plain(self) -> Self {
        Self { sealing: Sealing::Plain, ..self }
    }

    /// The key that the record will have.
    pub fn key(&self) -> &Key {
        &self.key
    }

    pub(crate) fn with_value(self, value: Vec<u8>) -> Self {
        Self { value, ..self }
    }

    /// The draft with the lifetime and the fee proof of `record`, and sealed if that is.
    pub(crate) fn on_terms_of(self, record: &Record) -> Result<Self, Refusal> {
        let sealing = if record.is_sealed() { Sealing::ForSigner } else { Sealing::Unstated };
        Ok(Self { value: self.value, sealing, ..Self::revise(record)? })
    }

    /// Whether everyone could read the value, although nobody has said that they may.
    pub(crate) fn is_plain_by_default(&self) -> bool {
        self.sealing == Sealing::Unstated && !self.is_delete() && !sealed::is_sealed(&self.value)
    }

    pub(crate) fn is_delete(&self) -> bool {
        self.flags & DELETE_FLAG != 0
    }

    /// Signs the draft as revision `seq` of its key.
    pub fn sign(&self, signer: &Signer, seq: u64, issued: Timestamp) -> Result<Record, Refusal> {
        let value = self.stored_value(signer, || Record::MAX_SEALED_VALUE_BYTES)?;
        self.sign_part(self.key.as_str(), &value, signer, seq, issued)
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
        let content = self.stored_value(signer, || largest_sealed_value(limits.total_bytes))?;
        let manifest = Manifest::describe(&content, ttl, self.expiry_height, limits)?;
        let mut parts =
            vec![self.sign_part(self.key.as_str(), &manifest.encode(), signer, seq, issued)?];
        for (index, chunk) in (0..).zip(content.chunks(manifest.chunk_size())) {
            let key = BlobPart::Chunk(index).key(path);
            parts.push(self.sign_part(&key, chunk, signer, seq, issued)?);
        }
        Ok(parts)
    }

    /// The value, sealed if it is to be. `limit` gives the most bytes that can be sealed.
    fn stored_value(
        &self,
        signer: &Signer,
        limit: impl FnOnce() -> usize,
    ) -> Result<Cow<'_, [u8]>, Refusal> {
        let reader = match self.sealing {
            Sealing::ForSigner if !self.is_delete() => signer.public_key(),
            Sealing::For(reader) if !self.is_delete() => reader,
            _ => return Ok(Cow::Borrowed(&self.value)),
        };
        let (size, limit) = (self.value.len(), limit());
        if size > limit {
            let detail = format!("{size} bytes, and the limit for a sealed value is {limit}");
            return Err(Cause::TooLarge.because(detail));
        }
        sealed::seal(&ConversationKey::new(signer, reader), &self.value).map(Cow::Owned)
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

impl fmt::Debug for Draft {
    /// Leaves the value out, since it may be a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draft")
            .field("key", &self.key)
            .field("is_delete", &self.is_delete())
            .field("sealing", &self.sealing)
            .finish_non_exhaustive()
    }
}
