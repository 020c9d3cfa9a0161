//! The request and the page of a sync session, and what a page's signature covers.

use sha2::Sha256;

use super::list;
use crate::{
    record::{
        DecodeError, Filter, Hash, MAX_KEY_BYTES, MAX_SIGNATURE_BYTES, PublicKey, Record, Refusal,
        codec::{Put, Reader},
    },
    verify::Claim,
};

/// The longest sync cursor.
pub const MAX_CURSOR_BYTES: usize = 512;
const MAX_FILTER_KIND_BYTES: usize = 16;
const SIGNING_DOMAIN: &[u8] = b"satsnet:dkvs:mirror:v1\0";

/// A filter exactly as a request spells it, which is what a page's signature covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawFilter {
    /// The type; at most 16 bytes.
    pub kind: Vec<u8>,
    /// The target; at most 256 bytes.
    pub target: Vec<u8>,
}

/// Asks for the next page of a session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyncRequest {
    /// Chosen by the requester, and the same on every page.
    pub session: u64,
    /// The last page's `next_cursor`, or nothing to open the session.
    pub cursor: Vec<u8>,
    /// The most records wanted.
    pub limit: u32,
    /// The part of the key space wanted. No filters mean all of it.
    pub filters: Vec<RawFilter>,
}

/// Answers a [`SyncRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyncPage {
    /// The request's session.
    pub session: u64,
    /// Active records and delete commands.
    pub records: Vec<Record>,
    /// Where the next page starts, in a form that only the source reads.
    pub next_cursor: Vec<u8>,
    /// Whether this is the last page.
    pub done: bool,
    /// The root of all active records within the filters.
    pub root: Hash,
    /// DER-encoded ECDSA over the [`signing_digest`](Self::signing_digest).
    pub signature: Vec<u8>,
}

impl RawFilter {
    /// Checks the filter and brings it into its normal form.
    pub fn parse(&self) -> Result<Filter, Refusal> {
        // Bad UTF-8 becomes U+FFFD, which no type or target may contain, so it is refused.
        Filter::new(&String::from_utf8_lossy(&self.kind), &String::from_utf8_lossy(&self.target))
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            kind: reader.varbytes(MAX_FILTER_KIND_BYTES)?.to_vec(),
            target: reader.varbytes(MAX_KEY_BYTES)?.to_vec(),
        })
    }

    pub(super) fn write_list(out: &mut impl Put, filters: &[Self]) {
        list::write(out, filters, |out, filter| {
            out.put_varbytes(&filter.kind).put_varbytes(&filter.target)
        });
    }
}

impl From<&Filter> for RawFilter {
    fn from(filter: &Filter) -> Self {
        Self { kind: filter.kind().to_string().into(), target: filter.target().as_str().into() }
    }
}

impl SyncRequest {
    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            session: reader.u64()?,
            cursor: reader.varbytes(MAX_CURSOR_BYTES)?.to_vec(),
            limit: reader.u32()?,
            filters: if reader.is_empty() {
                Vec::new()
            } else {
                list::read(reader, Filter::MAX_COUNT, RawFilter::read)?
            },
        })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.put_u64(self.session).put_varbytes(&self.cursor).put_u32(self.limit);
        // The protocol leaves an empty list out, count and all.
        if !self.filters.is_empty() {
            RawFilter::write_list(out, &self.filters);
        }
    }
}

impl SyncPage {
    /// What the source signs. It ties the page to a network and to the request that it answers.
    pub fn signing_digest(&self, magic: u32, request: &SyncRequest) -> Hash {
        fn put_sized(hasher: &mut Sha256, bytes: &[u8]) {
            hasher.put_u32(bytes.len() as u32).put(bytes);
        }
        let mut hasher = Sha256::default();
        hasher.put(SIGNING_DOMAIN).put_u32(magic).put_u64(self.session);
        put_sized(&mut hasher, &request.cursor);
        for filter in &request.filters {
            put_sized(&mut hasher, &filter.kind);
            put_sized(&mut hasher, &filter.target);
        }
        put_sized(&mut hasher, &self.next_cursor);
        hasher.put([u8::from(self.done)]).put(self.root);
        for record in &self.records {
            hasher.put(record.hash());
        }
        Hash::finish(hasher)
    }

    /// Whether `key` signed this page as its answer to `request`.
    pub fn is_signed_by(&self, key: &PublicKey, magic: u32, request: &SyncRequest) -> bool {
        let digest = self.signing_digest(magic, request);
        let claim = Claim { pubkey: key.as_bytes(), signature: &self.signature, digest };
        // The digest covers the page's session, not the request's. Without this comparison, a
        // page recorded in an earlier session could be replayed.
        self.session == request.session && claim.holds_with_any_s()
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            session: reader.u64()?,
            records: list::read_records(reader)?,
            next_cursor: reader.varbytes(MAX_CURSOR_BYTES)?.to_vec(),
            done: reader.u8()? != 0,
            root: reader.hash()?,
            signature: reader.varbytes(MAX_SIGNATURE_BYTES)?.to_vec(),
        })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        list::write_records(out.put_u64(self.session), &self.records);
        out.put_varbytes(&self.next_cursor).put([u8::from(self.done)]);
        out.put(self.root).put_varbytes(&self.signature);
    }
}
