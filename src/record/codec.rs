//! The protocol's primitives: little-endian integers and CompactSize lengths.

use bitcoin_consensus_encoding::{
    CompactSizeEncoder, CompactSizeU64Decoder, Encoder, decode_from_slice_unbounded_with_decoder,
};

use super::{Cause, Hash, Refusal};

/// Why bytes could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The bytes end inside a field.
    #[error("the bytes end too early")]
    Truncated,
    /// A length is cut short, or is written longer than needed.
    #[error("a length is cut short or not in its shortest form")]
    BadLength,
    /// A field, list or record is over its limit.
    #[error("{found} is over the limit of {limit}")]
    OverLimit {
        /// The length or count that was declared.
        found: u64,
        /// The most that is allowed.
        limit: usize,
    },
    /// Bytes follow the last field.
    #[error("bytes follow the last field")]
    Trailing,
    /// A field has a value that is not allowed.
    #[error("{0}")]
    Invalid(&'static str),
}

impl From<DecodeError> for Refusal {
    fn from(error: DecodeError) -> Self {
        Cause::InvalidRecord.because(error.to_string())
    }
}

type Result<T> = std::result::Result<T, DecodeError>;

/// A bounds-checked cursor, through which all decoding goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or(DecodeError::Truncated)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(*head)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn hash(&mut self) -> Result<Hash> {
        self.array().map(Hash::from)
    }

    pub fn varint(&mut self) -> Result<u64> {
        // Every length in a record takes one or three bytes. Those two forms are read here, because
        // the library's general decoder is much slower.
        let (value, rest) = match *self.0 {
            [small @ ..0xfd, ref rest @ ..] => (small.into(), rest),
            [0xfd, low, high @ 1..=0xff, ref rest @ ..] => (u16::from_le_bytes([low, high]), rest),
            _ => {
                let decode = decode_from_slice_unbounded_with_decoder::<CompactSizeU64Decoder>;
                return decode(&mut self.0).map_err(|_| DecodeError::BadLength);
            }
        };
        self.0 = rest;
        Ok(value.into())
    }

    /// Reads a length or a count, refusing one over `limit` before anything is allocated.
    pub fn count(&mut self, limit: usize) -> Result<usize> {
        let found = self.varint()?;
        let count = usize::try_from(found).ok().filter(|&count| count <= limit);
        count.ok_or(DecodeError::OverLimit { found, limit })
    }

    pub fn varbytes(&mut self, limit: usize) -> Result<&'a [u8]> {
        let length = self.count(limit)?;
        self.take(length)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails if any bytes are left.
    pub fn finish(self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(DecodeError::Trailing) }
    }
}

/// The writing side of [`Reader`].
pub(crate) trait Put {
    fn put(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self;

    fn put_u32(&mut self, value: u32) -> &mut Self {
        self.put(value.to_le_bytes())
    }

    fn put_u64(&mut self, value: u64) -> &mut Self {
        self.put(value.to_le_bytes())
    }

    fn put_varint(&mut self, value: u64) -> &mut Self {
        match u8::try_from(value) {
            Ok(small @ ..0xfd) => self.put([small]),
            _ => self.put(CompactSizeEncoder::new_u64(value).current_chunk()),
        }
    }

    fn put_varbytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.put_varint(bytes.as_ref().len() as u64).put(bytes)
    }
}

impl Put for Vec<u8> {
    fn put(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.extend_from_slice(bytes.as_ref());
        self
    }
}

impl Put for sha2::Sha256 {
    fn put(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        sha2::Digest::update(self, bytes);
        self
    }
}

/// The encoded length of `bytes` with its length prefix.
pub(crate) fn varbytes_len(bytes: &[u8]) -> usize {
    CompactSizeEncoder::new(bytes.len()).current_chunk().len() + bytes.len()
}
