//! Our extension: comparing two stores range by range, down their Merkle trees.

use sha2::Sha256;

use super::{RawFilter, list};
use crate::{
    merkle::Stem,
    record::{
        DecodeError, Filter, Hash, MAX_SIGNATURE_BYTES, PublicKey, Record,
        codec::{Put, Reader},
    },
    verify::Claim,
};

/// The most ranges in one request.
pub const MAX_RANGES: usize = 256;
/// The most parts that one range is cut into.
pub const MAX_PARTS: usize = 32;
/// The most records in one answer.
pub const MAX_RANGE_RECORDS: usize = 4;
/// The most answers in one reply. The first reply has up to two stems for each filter, in each of
/// the two trees.
const MAX_ANSWERS: usize = 4 * Filter::MAX_COUNT;
const SIGNING_DOMAIN: &[u8] = b"sealkv:ranges:v1\0";

/// A step of a reconciliation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RangeRequest {
    /// Chosen by the requester, and the same on every step.
    pub session: u64,
    /// What is wanted.
    pub ask: Ask,
}

/// What a [`RangeRequest`] wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ask {
    /// A session on these filters, and a summary of each of their ranges.
    Open(Vec<RawFilter>),
    /// A closer look at these ranges.
    Ranges(Vec<Range>),
    /// Nothing more. It gets no reply.
    Close,
}

/// A subtree of one of the two trees.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    /// The tree of delete commands, or else that of the active records.
    pub is_deletes: bool,
    /// What its keys begin with.
    pub stem: Stem,
}

/// Answers a [`RangeRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RangeReply {
    /// The request's session.
    pub session: u64,
    /// One for each range, in order. They may stop early, but not before the first.
    pub answers: Vec<RangeAnswer>,
    /// DER-encoded ECDSA over the [`signing_digest`](Self::signing_digest).
    pub signature: Vec<u8>,
}

/// What a source has in one range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RangeAnswer {
    /// The subtree's hash and its number of leaves.
    Summary(Hash, u64),
    /// The subtrees that make it up, in key order.
    Parts(Vec<(Stem, Hash)>),
    /// Its records or commands, in key order.
    Records(Vec<Record>),
}

impl RangeRequest {
    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let session = reader.u64()?;
        let mut stems = Stems::default();
        let ask = match reader.u8()? {
            0 => Ask::Open(list::read(reader, Filter::MAX_COUNT, RawFilter::read)?),
            1 => Ask::Ranges(list::read(reader, MAX_RANGES, |reader| match reader.u8()? {
                tree @ (0 | 1) => Ok(Range { is_deletes: tree == 1, stem: stems.read(reader)? }),
                _ => Err(DecodeError::Invalid("there is no such tree")),
            })?),
            2 => Ask::Close,
            _ => return Err(DecodeError::Invalid("there is no such step")),
        };
        Ok(Self { session, ask })
    }

    pub(super) fn write(&self, out: &mut impl Put) {
        let mut stems = Stems::default();
        out.put_u64(self.session);
        match &self.ask {
            Ask::Open(filters) => RawFilter::write_list(out.put([0]), filters),
            Ask::Ranges(ranges) => list::write(out.put([1]), ranges, |out, range| {
                stems.write(out.put([u8::from(range.is_deletes)]), &range.stem)
            }),
            Ask::Close => {
                out.put([2]);
            }
        }
    }
}

impl RangeReply {
    /// What the source signs. It ties the reply to a network and to the request that it answers.
    pub fn signing_digest(&self, magic: u32, request: &RangeRequest) -> Hash {
        let mut hasher = Sha256::default();
        request.write(hasher.put(SIGNING_DOMAIN).put_u32(magic));
        self.write_unsigned(&mut hasher);
        Hash::finish(hasher)
    }

    /// Whether `key` signed this as its reply to `request`.
    pub fn is_signed_by(&self, key: &PublicKey, magic: u32, request: &RangeRequest) -> bool {
        let digest = self.signing_digest(magic, request);
        Claim { pubkey: key.as_bytes(), signature: &self.signature, digest }.holds()
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let session = reader.u64()?;
        let mut stems = Stems::default();
        let answers = list::read(reader, MAX_ANSWERS, |reader| match reader.u8()? {
            0 => Ok(RangeAnswer::Summary(reader.hash()?, reader.varint()?)),
            1 => list::read(reader, MAX_PARTS, |reader| Ok((stems.read(reader)?, reader.hash()?)))
                .map(RangeAnswer::Parts),
            2 => list::read(reader, MAX_RANGE_RECORDS, Record::read).map(RangeAnswer::Records),
            _ => Err(DecodeError::Invalid("there is no such answer")),
        })?;
        Ok(Self { session, answers, signature: reader.varbytes(MAX_SIGNATURE_BYTES)?.to_vec() })
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        self.write_unsigned(out);
        out.put_varbytes(&self.signature);
    }

    fn write_unsigned(&self, out: &mut impl Put) {
        let mut stems = Stems::default();
        list::write(out.put_u64(self.session), &self.answers, |out, answer| {
            match answer {
                RangeAnswer::Summary(hash, count) => {
                    out.put([0]).put(hash).put_varint(*count);
                }
                RangeAnswer::Parts(parts) => {
                    list::write(out.put([1]), parts, |out, (stem, hash)| {
                        stems.write(out, stem).put(hash)
                    });
                }
                RangeAnswer::Records(records) => list::write_records(out.put([2]), records),
            }
            out
        });
    }
}

/// Neighbouring stems share most of their bytes, so each is written as its difference from the
/// one before it in the message.
#[derive(Default)]
struct Stems(Stem);

impl Stems {
    fn read(&mut self, reader: &mut Reader<'_>) -> Result<Stem, DecodeError> {
        let bits = u16::from_le_bytes(reader.array()?);
        if bits > Stem::MAX_BITS {
            return Err(DecodeError::OverLimit {
                found: bits.into(),
                limit: Stem::MAX_BITS.into(),
            });
        }
        let length = usize::from(bits.div_ceil(8));
        let before = self.0.as_bytes();
        let shared = reader.count(length.min(before.len()))?;
        let bytes = [&before[..shared], reader.take(length - shared)?].concat();
        let stem = Stem::new(&bytes, bits);
        // A signature is checked by encoding the message again, so a stem may have only one form.
        if stem.as_bytes() != bytes || shared != self.shared_bytes(&stem) {
            return Err(DecodeError::Invalid("a stem is not in its shortest form"));
        }
        self.0.clone_from(&stem);
        Ok(stem)
    }

    fn write<'a, Out: Put>(&mut self, out: &'a mut Out, stem: &Stem) -> &'a mut Out {
        let shared = self.shared_bytes(stem);
        self.0.clone_from(stem);
        out.put(stem.bits().to_le_bytes()).put_varint(shared as u64).put(&stem.as_bytes()[shared..])
    }

    fn shared_bytes(&self, stem: &Stem) -> usize {
        self.0.as_bytes().iter().zip(stem.as_bytes()).take_while(|(a, b)| a == b).count()
    }
}
