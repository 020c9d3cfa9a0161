//! Records and what they are made of. Nothing here reads a clock or a disk.

mod check;
pub(crate) mod codec;
mod draft;
mod event;
mod fee_proof;
mod fields;
mod filter;
mod hash;
mod json;
mod key;
mod manifest;
mod refusal;
mod signer;
mod time;

use std::{borrow::Cow, fmt, ops::Range, time::Duration};

pub use codec::DecodeError;
pub use draft::Draft;
pub use event::Event;
pub use fee_proof::FeeProof;
pub use fields::Fields;
pub use filter::{Filter, FilterKind};
pub use hash::{Hash, ParseError};
pub use key::{Key, Namespace, Prefix, name_id};
pub use manifest::{BlobLimits, Manifest};
pub use refusal::{Cause, Refusal};
pub use signer::{AccountId, PublicKey, Signer};
pub use time::{Height, Moment, Timestamp};

pub(crate) use {
    fields::{MAX_KEY_BYTES, MAX_SIGNATURE_BYTES},
    key::{BlobPart, Shape},
    signer::parse_point,
};

use codec::{Put, Reader};

/// A signed value or delete command under a key.
///
/// Holding one says only that it is well encoded. A store checks the rest before it keeps one.
#[derive(Clone)]
pub struct Record {
    encoded: Box<[u8]>,
    hash: Hash,
    /// A by-product of computing `hash`, which halves a check's hashing. Stores do not keep it.
    signing_hash: Option<Hash>,
    /// Where the key, value, public key, signature and fee proof lie in `encoded`.
    spans: [Range<u16>; 5],
}

/// A record's standing against others under the same key: the greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    seq: u64,
    expiry_height: u64,
    hash: Hash,
}

impl Record {
    /// The most bytes that an encoded record may have, all fields included.
    pub const MAX_BYTES: usize = 16_384;
    const VERSION: u32 = 1;
    const DELETE_FLAG: u32 = 1;

    /// Encodes `fields`, checking only their lengths.
    pub fn new(fields: Fields<'_>) -> Result<Self, Refusal> {
        let size = fields.encoded_len();
        if size > Self::MAX_BYTES {
            let limit = Self::MAX_BYTES;
            return Err(Cause::TooLarge.because(format!("{size} bytes, and the limit is {limit}")));
        }
        Cause::InvalidKey.unless(fields.key.len() <= MAX_KEY_BYTES, "it is over 256 bytes")?;
        let fits = fields.pubkey.len() <= fields::MAX_PUBKEY_BYTES
            && fields.signature.len() <= MAX_SIGNATURE_BYTES
            && fields.fee_proof.len() <= fields::MAX_FEE_PROOF_BYTES;
        Cause::InvalidRecord.unless(fits, "the public key, signature or fee proof is too long")?;
        Ok(Self::hash_and_assemble(&fields))
    }

    /// Reads a record that fills `bytes`.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader(bytes);
        let record = Self::read(&mut reader)?;
        reader.finish()?;
        Ok(record)
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let fields = Fields::read(reader)?;
        match fields.encoded_len() {
            ..=Self::MAX_BYTES => Ok(Self::hash_and_assemble(&fields)),
            size => Err(DecodeError::OverLimit { found: size as u64, limit: Self::MAX_BYTES }),
        }
    }

    fn hash_and_assemble(fields: &Fields<'_>) -> Self {
        let (signing_hash, hash) = fields.both_hashes();
        Self { signing_hash: Some(signing_hash), ..Self::assemble(fields, hash) }
    }

    /// Builds a record from fields within their limits, whose hash is known.
    pub(crate) fn assemble(fields: &Fields<'_>, hash: Hash) -> Self {
        let mut encoded = Vec::with_capacity(fields.encoded_len());
        let span = |encoded: &mut Vec<u8>, bytes: &[u8]| {
            let end = encoded.put_varbytes(bytes).len();
            (end - bytes.len()) as u16..end as u16
        };
        encoded.put_u32(fields.version);
        let [key, value, pubkey, signature] =
            [fields.key, fields.value, fields.pubkey, fields.signature]
                .map(|bytes| span(&mut encoded, bytes));
        encoded.put_u64(fields.seq).put_u64(fields.issue_time);
        encoded.put_u64(fields.ttl).put_u64(fields.expiry_height);
        let fee_proof = span(&mut encoded, fields.fee_proof);
        encoded.put_u32(fields.flags);
        let spans = [key, value, pubkey, signature, fee_proof];
        Self { encoded: encoded.into(), hash, signing_hash: None, spans }
    }

    /// The wire encoding. Its length is the record's size.
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// The raw fields.
    #[inline]
    pub fn fields(&self) -> Fields<'_> {
        let [.., signature, fee_proof] = &self.spans;
        let integer = |index: usize| u64::from_le_bytes(self.array(signature.end, 8 * index));
        Fields {
            version: u32::from_le_bytes(self.array(0, 0)),
            key: self.span(0),
            value: self.span(1),
            pubkey: self.span(2),
            signature: self.span(3),
            seq: integer(0),
            issue_time: integer(1),
            ttl: integer(2),
            expiry_height: integer(3),
            fee_proof: self.span(4),
            flags: u32::from_le_bytes(self.array(fee_proof.end, 0)),
        }
    }

    /// The key. Bytes that are not UTF-8, which no valid record has, show as U+FFFD.
    pub fn key(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.key_bytes())
    }

    /// The data.
    pub fn value(&self) -> &[u8] {
        self.span(1)
    }

    /// The account of the key that signed the record.
    pub fn account_id(&self) -> AccountId {
        AccountId::of(self.pubkey())
    }

    /// The key's revision.
    pub fn seq(&self) -> u64 {
        self.fields().seq
    }

    /// When the signer says that it made the record.
    pub fn issue_time(&self) -> Timestamp {
        Timestamp(self.fields().issue_time)
    }

    /// How long the record lives after its issue time.
    pub fn ttl(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.fields().ttl)).filter(|ttl| !ttl.is_zero())
    }

    /// The first height at which the record is expired.
    pub fn expiry_height(&self) -> Option<Height> {
        Some(Height(self.fields().expiry_height)).filter(|height| height.0 != 0)
    }

    /// Whether this is a delete command.
    pub fn is_delete(&self) -> bool {
        self.fields().flags & Self::DELETE_FLAG != 0
    }

    /// The record hash, which covers every field.
    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// The order in which records under one key replace each other: seq, expiry height, hash.
    pub fn rank(&self) -> Rank {
        let Fields { seq, expiry_height, .. } = self.fields();
        Rank { seq, expiry_height, hash: self.hash }
    }

    /// Whether this record only extends the life of `earlier`.
    pub fn renews(&self, earlier: &Self) -> bool {
        let (new, old) = (self.fields(), earlier.fields());
        (new.key, new.seq, new.flags, new.pubkey) == (old.key, old.seq, old.flags, old.pubkey)
            && new.value == old.value
            && new.expiry_height > old.expiry_height
            && new.ttl >= old.ttl
    }

    pub(crate) fn signing_hash(&self) -> Hash {
        self.signing_hash.unwrap_or_else(|| self.fields().signing_hash())
    }

    pub(crate) fn key_bytes(&self) -> &[u8] {
        self.span(0)
    }

    pub(crate) fn pubkey(&self) -> &[u8] {
        self.span(2)
    }

    pub(crate) fn size(&self) -> u64 {
        self.encoded.len() as u64
    }

    /// The encoding after the key, as [`Fields::read_tail`] reads it.
    pub(crate) fn tail(&self) -> &[u8] {
        &self.encoded[self.spans[0].end.into()..]
    }

    pub(crate) fn shape(&self) -> Result<Shape<'_>, Refusal> {
        Shape::parse(self.key_bytes())
    }

    fn span(&self, index: usize) -> &[u8] {
        &self.encoded[self.spans[index].start.into()..self.spans[index].end.into()]
    }

    fn array<const N: usize>(&self, start: u16, offset: usize) -> [u8; N] {
        let bytes = self.encoded[usize::from(start) + offset..].first_chunk();
        *bytes.expect("`assemble` wrote every integer")
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.encoded == other.encoded
    }
}

impl Eq for Record {}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("key", &self.key())
            .field("seq", &self.seq())
            .field("is_delete", &self.is_delete())
            .field("hash", &self.hash)
            .finish_non_exhaustive()
    }
}
