//! The envelope of a message: magic, command, length and checksum.

use sha2::Sha256;

use super::{Command, Message};
use crate::record::{
    DecodeError, Hash,
    codec::{Put, Reader},
};

/// A full node also sends chain messages, which may be this large.
const MAX_UNKNOWN_PAYLOAD: usize = 32 << 20;

/// Why a frame cannot be read. Each of these ends the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// The frame is for another network, or is no frame.
    #[error("the magic is {found:#010x}, and this network's is {expected:#010x}")]
    WrongMagic {
        /// The frame's magic.
        found: u32,
        /// Ours.
        expected: u32,
    },
    /// The header declares more than its command may carry.
    #[error("a payload of {length} bytes is over its command's limit of {limit}")]
    TooLong {
        /// The declared length.
        length: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// The bytes end inside the header.
    #[error("the frame ends inside its header")]
    ShortHeader,
    /// The payload is not as long as the header declares.
    #[error("the payload has {found} bytes, and its header declares {declared}")]
    WrongLength {
        /// The payload's length.
        found: usize,
        /// The header's.
        declared: usize,
    },
    /// The payload was damaged.
    #[error("the payload does not match its checksum")]
    WrongChecksum,
    /// The payload is not the message that its command names.
    #[error("a {command} payload is malformed: {error}")]
    Malformed {
        /// The frame's command.
        command: Command,
        /// What is wrong.
        error: DecodeError,
    },
}

/// What a frame says about its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// `None` for a command that we do not know, whose payload is to be skipped.
    pub command: Option<Command>,
    /// The payload's length.
    pub length: usize,
    /// The start of the payload's double SHA-256.
    pub checksum: [u8; 4],
}

impl Header {
    /// The encoded length.
    pub const BYTES: usize = 24;

    /// Reads a header, so that a frame that is too long is refused before its payload arrives.
    pub fn parse(bytes: &[u8; Self::BYTES], magic: u32) -> Result<Self, FrameError> {
        let (found, header) = Self::read(&mut Reader(bytes)).or(Err(FrameError::ShortHeader))?;
        if found != magic {
            return Err(FrameError::WrongMagic { found, expected: magic });
        }
        let limit = header.command.map_or(MAX_UNKNOWN_PAYLOAD, Command::max_payload);
        if header.length > limit {
            return Err(FrameError::TooLong { length: header.length, limit });
        }
        Ok(header)
    }

    /// Checks and reads this header's payload. An unknown command gives `None`.
    pub fn decode(&self, payload: &[u8]) -> Result<Option<Message>, FrameError> {
        if payload.len() != self.length {
            return Err(FrameError::WrongLength { found: payload.len(), declared: self.length });
        }
        self.check_digest(Hash::of(payload))?;
        let Some(command) = self.command else { return Ok(None) };
        match Message::decode(command, payload) {
            Ok(message) => Ok(Some(message)),
            Err(error) => Err(FrameError::Malformed { command, error }),
        }
    }

    /// Reads the frame's magic and the rest of its header.
    fn read(reader: &mut Reader<'_>) -> Result<(u32, Self), DecodeError> {
        let magic = reader.u32()?;
        let command = Command::from_field(reader.array()?);
        Ok((magic, Self { command, length: reader.u32()? as usize, checksum: reader.array()? }))
    }

    fn check_digest(&self, payload_digest: Hash) -> Result<(), FrameError> {
        if checksum(payload_digest) != self.checksum {
            return Err(FrameError::WrongChecksum);
        }
        Ok(())
    }
}

/// Discards a payload as it streams by, keeping only what its checksum needs.
#[derive(Clone, Debug)]
pub struct Skip {
    header: Header,
    remaining: usize,
    hasher: Sha256,
}

impl Skip {
    /// Starts on the payload that follows `header`.
    pub fn new(header: &Header) -> Self {
        Self { header: *header, remaining: header.length, hasher: Sha256::default() }
    }

    /// Takes the start of `bytes` that belongs to the payload, and returns its length.
    pub fn feed(&mut self, bytes: &[u8]) -> usize {
        let taken = bytes.len().min(self.remaining);
        self.hasher.put(&bytes[..taken]);
        self.remaining -= taken;
        taken
    }

    /// The verdict on the checksum, once the whole payload has been fed.
    pub fn finish(&self) -> Option<Result<(), FrameError>> {
        (self.remaining == 0).then(|| self.header.check_digest(Hash::finish(self.hasher.clone())))
    }
}

impl Message {
    /// Reads a frame that fills `frame`. An unknown command gives `None`.
    pub fn from_frame(frame: &[u8], magic: u32) -> Result<Option<Self>, FrameError> {
        let (header, payload) = frame.split_first_chunk().ok_or(FrameError::ShortHeader)?;
        Header::parse(header, magic)?.decode(payload)
    }

    /// Appends the message's frame to `out`. Keeping within the protocol's limits is up to you.
    pub fn write_frame(&self, magic: u32, out: &mut Vec<u8>) {
        // The length and checksum are filled in once the payload is there.
        const BLANK: [u8; 8] = [0; 8];
        let blank_at = out.put_u32(magic).put(self.command().to_field()).len();
        self.write_payload(out.put(BLANK));
        let (blank, payload) = out[blank_at..].split_at_mut(BLANK.len());
        blank[..4].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        blank[4..].copy_from_slice(&checksum(Hash::of(payload)));
    }
}

fn checksum(payload_digest: Hash) -> [u8; 4] {
    let [a, b, c, d, ..] = *Hash::of(payload_digest).as_bytes();
    [a, b, c, d]
}
