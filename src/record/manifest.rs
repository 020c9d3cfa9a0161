//! A blob's manifest, and the rules that tie chunks to it.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{IgnoredAny, MapAccess, Visitor},
};

use super::{
    BlobPart, Cause, Hash, Height, Record, Refusal,
    json::{Text, lenient_object},
};

/// The chunk size that the protocol's wallet uses too. It leaves room for the longest key and fee
/// proof.
const CHUNK_BYTES: usize = 13_632;

/// The largest blobs that a node takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlobLimits {
    /// The whole content; 1 MiB by default.
    pub total_bytes: usize,
    /// One chunk; 16 KiB by default.
    pub chunk_bytes: usize,
    /// Chunks in a blob; 1024 by default, though only about 238 hashes fit in a manifest.
    pub chunks: usize,
}

impl Default for BlobLimits {
    fn default() -> Self {
        Self { total_bytes: 1 << 20, chunk_bytes: Record::MAX_BYTES, chunks: 1024 }
    }
}

impl BlobLimits {
    /// No limits, for reading a blob that was admitted already, perhaps under other limits.
    pub(crate) const NONE: Self =
        Self { total_bytes: usize::MAX, chunk_bytes: usize::MAX, chunks: usize::MAX };
}

/// The checked value of a manifest record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest(ManifestJson);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
struct ManifestJson {
    content_hash: Option<Hash>,
    total_size: usize,
    chunk_size: usize,
    chunk_count: usize,
    chunk_hashes: Vec<Hash>,
    #[serde(skip_serializing_if = "is_zero")]
    ttl: u64,
    #[serde(skip_serializing_if = "is_zero")]
    expiry_height: u64,
}

lenient_object!(ManifestJson, "a manifest object", {
    "content_hash" => content_hash,
    "total_size" => total_size,
    "chunk_size" => chunk_size,
    "chunk_count" => chunk_count,
    "chunk_hashes" => chunk_hashes,
    "ttl" => ttl,
    "expiry_height" => expiry_height,
});

fn is_zero(value: &u64) -> bool {
    *value == 0
}

impl Manifest {
    /// Reads a manifest's value and checks that it is consistent and within `limits`.
    pub fn parse(value: &[u8], limits: &BlobLimits) -> Result<Self, Refusal> {
        let members = serde_json::from_slice(value)
            .map_err(|error| Cause::InvalidManifest.because(format!("bad JSON: {error}")))?;
        Self::checked(members, limits)
    }

    /// The size of the whole content.
    pub fn total_size(&self) -> usize {
        self.0.total_size
    }

    /// The size of the blob whose manifest record is `head`, whatever limits it was stored under.
    pub fn size_of(head: &Record) -> Result<usize, Refusal> {
        Ok(Self::of(head, &BlobLimits::NONE)?.total_size())
    }

    /// The size of every chunk but the last.
    pub fn chunk_size(&self) -> usize {
        self.0.chunk_size
    }

    /// The SHA-256 of each chunk's value.
    pub fn chunk_hashes(&self) -> &[Hash] {
        &self.0.chunk_hashes
    }

    /// Checks the chunks of the blob whose manifest record is `head`, and joins their content.
    /// `chunk` looks a record up by its key.
    ///
    /// Signatures are not checked here.
    pub fn join<E: From<Refusal>>(
        head: &Record,
        mut chunk: impl FnMut(&str) -> Result<Option<Record>, E>,
    ) -> Result<Vec<u8>, E> {
        let manifest = Self::of(head, &BlobLimits::NONE)?;
        let path = head.shape()?.collection().unwrap_or_default();
        let mut content = Vec::new();
        for index in manifest.indexes() {
            let found = chunk(&BlobPart::Chunk(index).key(path))?;
            content.extend(manifest.require_chunk(head, index, found)?.value());
        }
        let is_intact = manifest.0.content_hash == Some(Hash::of(&content));
        Cause::InvalidManifest.unless(is_intact, "the content does not match its hash")?;
        Ok(content)
    }

    /// Reads the manifest in `head`, and checks that it has the same ttl and expiry height as that
    /// record.
    pub(crate) fn of(head: &Record, limits: &BlobLimits) -> Result<Self, Refusal> {
        let manifest = Self::parse(head.value(), limits)?;
        let fields = head.fields();
        Cause::InvalidManifest.unless(
            (manifest.0.ttl, manifest.0.expiry_height) == (fields.ttl, fields.expiry_height),
            "its ttl or expiry_height differs from its record's",
        )?;
        Ok(manifest)
    }

    pub(crate) fn indexes(&self) -> std::ops::Range<u32> {
        0..self.0.chunk_count as u32
    }

    /// Whether `chunk` is this manifest's chunk number `index`. `head` is the manifest's record,
    /// whose signer and generation the chunk must share.
    pub(crate) fn takes(&self, head: &Record, index: u32, chunk: &Record) -> bool {
        let index = index as usize;
        let Some(hash) = self.0.chunk_hashes.get(index) else { return false };
        let length = self.0.chunk_size.min(self.0.total_size - index * self.0.chunk_size);
        chunk.generation() == head.generation()
            && chunk.pubkey() == head.pubkey()
            && chunk.value().len() == length
            && Hash::of(chunk.value()) == *hash
    }

    /// Returns `found`, unless it is missing or is not this manifest's chunk number `index`.
    pub(crate) fn require_chunk(
        &self,
        head: &Record,
        index: u32,
        found: Option<Record>,
    ) -> Result<Record, Refusal> {
        let chunk = found.filter(|found| self.takes(head, index, found));
        chunk.ok_or_else(|| Self::missing_chunk(index))
    }

    /// The refusal of a blob that lacks chunk number `index`.
    pub(crate) fn missing_chunk(index: u32) -> Refusal {
        Cause::InvalidChunk.because(format!("chunk {index} is not there"))
    }

    /// The manifest of a new blob with this content.
    pub(super) fn describe(
        content: &[u8],
        ttl: u64,
        expiry_height: Height,
        limits: &BlobLimits,
    ) -> Result<Self, Refusal> {
        let chunk_size = CHUNK_BYTES.min(limits.chunk_bytes).max(1);
        let chunk_hashes: Vec<_> = content.chunks(chunk_size).map(Hash::of).collect();
        let members = ManifestJson {
            content_hash: Some(Hash::of(content)),
            total_size: content.len(),
            chunk_size,
            chunk_count: chunk_hashes.len(),
            chunk_hashes,
            ttl,
            expiry_height: expiry_height.0,
        };
        Self::checked(members, limits)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&self.0).expect("numbers and hex strings always serialise")
    }

    fn checked(members: ManifestJson, limits: &BlobLimits) -> Result<Self, Refusal> {
        let invalid = Cause::InvalidManifest;
        for (name, found, limit, setting) in [
            ("total_size", members.total_size, limits.total_bytes, "total_bytes"),
            ("chunk_size", members.chunk_size, limits.chunk_bytes, "chunk_bytes"),
            ("chunk_count", members.chunk_count, limits.chunks, "chunks"),
        ] {
            if !(1..=limit).contains(&found) {
                let detail =
                    format!("{name} is {found}, not from 1 to {limit} (policy.blobs.{setting})");
                return Err(invalid.because(detail));
            }
        }
        invalid.unless(members.content_hash.is_some(), "it has no content_hash")?;
        invalid.unless(
            members.total_size.div_ceil(members.chunk_size) == members.chunk_count
                && members.chunk_hashes.len() == members.chunk_count,
            "its sizes, chunk_count and chunk_hashes disagree",
        )?;
        Ok(Self(members))
    }
}
