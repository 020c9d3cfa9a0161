//! A signed record, kept in its wire encoding.

use std::{borrow::Cow, fmt, ops::Range, sync::OnceLock, time::Duration};

use super::{
    AccountId, Cause, DecodeError, FeeProof, Fields, Hash, Height, Refusal, Shape, Timestamp,
    codec::{Put, Reader},
    fields::{self, DELETE_FLAG, MAX_SIGNATURE_BYTES},
    key::{self, KeyLayout},
    sealed,
};

/// A signed value or delete command under a key.
///
/// A `Record` is well encoded, but its signature and the rest may still be wrong. A store checks
/// them before it keeps one.
#[derive(Clone)]
pub struct Record {
    encoded: Box<[u8]>,
    hash: Hash,
    /// The digest that the signature covers. It comes almost free with `hash`, and is kept so that
    /// verifying need not hash the record again. A record read from a store has none.
    signing_hash: Option<Hash>,
    spans: Spans,
    /// Many steps of a write ask for the key's shape, so the key is read only once.
    layout: OnceLock<Option<KeyLayout>>,
}

/// Where the fields of variable length lie in a record's encoding.
#[derive(Clone)]
struct Spans {
    key: Range<u16>,
    value: Range<u16>,
    pubkey: Range<u16>,
    signature: Range<u16>,
    fee_proof: Range<u16>,
}

/// Orders the records under one key. The record with the greater rank wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    seq: u64,
    expiry_height: u64,
    hash: Hash,
}

impl Record {
    /// The most bytes that an encoded record may have, all fields included: 16,384.
    pub const MAX_BYTES: usize = fields::MAX_RECORD_BYTES;

    /// The most bytes that the value can have if it is sealed: 14,336.
    pub const MAX_SEALED_VALUE_BYTES: usize = 14_336;

    /// Encodes `fields`, checking only their lengths.
    pub fn new(fields: Fields<'_>) -> Result<Self, Refusal> {
        let size = fields.encoded_len();
        if size > Self::MAX_BYTES {
            let limit = Self::MAX_BYTES;
            return Err(Cause::TooLarge.because(format!("{size} bytes, and the limit is {limit}")));
        }
        key::check_length(fields.key)?;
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
        let put_field = |encoded: &mut Vec<u8>, bytes: &[u8]| {
            let end = encoded.put_varbytes(bytes).len();
            (end - bytes.len()) as u16..end as u16
        };
        encoded.put_u32(fields.version);
        let key = put_field(&mut encoded, fields.key);
        let value = put_field(&mut encoded, fields.value);
        let pubkey = put_field(&mut encoded, fields.pubkey);
        let signature = put_field(&mut encoded, fields.signature);
        encoded.put_u64(fields.seq).put_u64(fields.issue_time);
        encoded.put_u64(fields.ttl).put_u64(fields.expiry_height);
        let fee_proof = put_field(&mut encoded, fields.fee_proof);
        encoded.put_u32(fields.flags);
        let spans = Spans { key, value, pubkey, signature, fee_proof };
        Self { encoded: encoded.into(), hash, signing_hash: None, spans, layout: OnceLock::new() }
    }

    /// The wire encoding. Its length is the record's size.
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// The raw fields.
    #[inline]
    pub fn fields(&self) -> Fields<'_> {
        let Spans { signature, fee_proof, .. } = &self.spans;
        // Four integers of eight bytes follow the signature.
        let integer = |index: usize| u64::from_le_bytes(self.array(signature.end, 8 * index));
        Fields {
            version: u32::from_le_bytes(self.array(0, 0)),
            key: self.span(&self.spans.key),
            value: self.span(&self.spans.value),
            pubkey: self.span(&self.spans.pubkey),
            signature: self.span(&self.spans.signature),
            seq: integer(0),
            issue_time: integer(1),
            ttl: integer(2),
            expiry_height: integer(3),
            fee_proof: self.span(&self.spans.fee_proof),
            flags: u32::from_le_bytes(self.array(fee_proof.end, 0)),
        }
    }

    /// The key. Bytes that are not UTF-8, which no valid record has, show as U+FFFD.
    pub fn key(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.key_bytes())
    }

    /// The data.
    pub fn value(&self) -> &[u8] {
        self.span(&self.spans.value)
    }

    /// Whether the value needs [`open`](Self::open). For a blob, ask [`Blob`](super::Blob).
    pub fn is_sealed(&self) -> bool {
        sealed::is_sealed(self.value())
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
        self.fields().flags & DELETE_FLAG != 0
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
        let new = self.fields();
        let old = earlier.fields();
        (new.key, new.seq, new.flags, new.pubkey) == (old.key, old.seq, old.flags, old.pubkey)
            && new.value == old.value
            && new.expiry_height > old.expiry_height
            && new.ttl >= old.ttl
    }

    /// The record's fee proof, if it has one that parses.
    pub fn fee_proof(&self) -> Option<FeeProof> {
        FeeProof::parse(self.fields().fee_proof)
    }

    /// Whether the record claims to be paid for. Such a record stays on disk after it expires.
    pub(crate) fn is_paid(&self) -> bool {
        self.fee_proof().is_some_and(|proof| proof != FeeProof::FreeLocal)
    }

    /// What all records of one blob generation share: seq, expiry height, issue time and ttl.
    pub(crate) fn generation(&self) -> [u64; 4] {
        let fields = self.fields();
        [fields.seq, fields.expiry_height, fields.issue_time, fields.ttl]
    }

    pub(crate) fn signing_hash(&self) -> Hash {
        self.signing_hash.unwrap_or_else(|| self.fields().signing_hash())
    }

    pub(crate) fn key_bytes(&self) -> &[u8] {
        self.span(&self.spans.key)
    }

    pub(crate) fn pubkey(&self) -> &[u8] {
        self.span(&self.spans.pubkey)
    }

    /// The x coordinate of the signer's key, which is the same in every form of that key.
    pub(crate) fn signer_x(&self) -> Option<&[u8; 32]> {
        self.pubkey().get(1..)?.first_chunk()
    }

    pub(crate) fn size(&self) -> u64 {
        self.encoded.len() as u64
    }

    /// The encoding after the key, as [`Fields::read_after_key`] reads it.
    pub(crate) fn bytes_after_key(&self) -> &[u8] {
        &self.encoded[self.spans.key.end.into()..]
    }

    pub(crate) fn shape(&self) -> Result<Shape<'_>, Refusal> {
        let key = self.key_bytes();
        match self.layout.get_or_init(|| KeyLayout::of(key).ok()) {
            Some(layout) => Shape::of(key, *layout),
            None => Shape::parse(key),
        }
    }

    /// Whether the key lies under a name or a service, whose owner a resolver decides.
    pub(crate) fn is_under_name(&self) -> bool {
        self.shape().is_ok_and(|shape| shape.owned_path().is_some())
    }

    fn span(&self, span: &Range<u16>) -> &[u8] {
        &self.encoded[span.start.into()..span.end.into()]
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
