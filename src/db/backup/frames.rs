//! The envelope of a backup: a preamble, then frames that are each checked before they are used.
//!
//! A frame is a length, that many bytes, and a SHA-256 of the previous frame's digest and those
//! bytes. The chain shows frames that are missing or out of order. An empty frame is the last.

use std::io::{self, Read, Write};

use sha2::Sha256;

use crate::{
    BackupProblem, Error, Result,
    record::{Hash, codec::Put},
};

const MAGIC: &[u8; 14] = b"sealkv backup\n";
const VERSION: u32 = 1;
const FRAME_BYTES: usize = 64 << 10;

pub(super) struct FrameWriter<W> {
    to: W,
    frame: Vec<u8>,
    digest: Hash,
}

pub(super) struct FrameReader<R> {
    from: R,
    frame: Vec<u8>,
    /// How much of `frame` has been handed out.
    used: usize,
    digest: Hash,
    frame_offset: u64,
    offset: u64,
}

impl<W: Write> FrameWriter<W> {
    pub fn begin(mut to: W) -> Result<Self> {
        to.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self { to, frame: Vec::with_capacity(FRAME_BYTES), digest: Hash::of(MAGIC) })
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.frame.len() == FRAME_BYTES {
                self.close_frame()?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(FRAME_BYTES - self.frame.len()));
            self.frame.extend(now);
            bytes = later;
        }
        Ok(())
    }

    /// Writes the open frame and then the empty one. The open frame must not be empty itself.
    pub fn finish(mut self) -> Result<()> {
        self.close_frame()?;
        self.close_frame()?;
        Ok(self.to.flush()?)
    }

    fn close_frame(&mut self) -> Result<()> {
        self.digest = chain(self.digest, &self.frame);
        let length = (self.frame.len() as u32).to_le_bytes();
        self.to.write_all(&[&length, &self.frame[..], self.digest.as_bytes()].concat())?;
        self.frame.clear();
        Ok(())
    }
}

impl<R: Read> FrameReader<R> {
    pub fn begin(from: R) -> Result<Self> {
        let digest = Hash::of(MAGIC);
        let mut reader = Self { from, frame: vec![], used: 0, digest, frame_offset: 0, offset: 0 };
        if !MAGIC.starts_with(&reader.read_up_to(MAGIC.len())?) {
            return Err(BackupProblem::Foreign.into());
        }
        match reader.read_u32()? {
            VERSION => Ok(reader),
            found => {
                Err(BackupProblem::Format { part: "stream", found, supported: VERSION }.into())
            }
        }
    }

    /// Replaces `bytes` with the next `count` bytes. Memory is taken only as they arrive, since
    /// a damaged backup can claim any length.
    pub fn read(&mut self, count: usize, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.clear();
        while bytes.len() < count {
            if self.used == self.frame.len() && !self.next_frame()? {
                return Err(self.damaged("it ends within a row"));
            }
            let end = self.frame.len().min(self.used + count - bytes.len());
            bytes.extend(&self.frame[self.used..end]);
            self.used = end;
        }
        Ok(())
    }

    /// Checks that the last frame comes now, and nothing after it.
    pub fn finish(mut self) -> Result<()> {
        if self.used < self.frame.len() || self.next_frame()? || !self.read_up_to(1)?.is_empty() {
            return Err(self.damaged("it goes on after its end"));
        }
        Ok(())
    }

    pub fn damaged(&self, fault: &'static str) -> Error {
        BackupProblem::Damaged { offset: self.frame_offset, fault }.into()
    }

    /// Returns false at the last frame.
    fn next_frame(&mut self) -> Result<bool> {
        self.frame_offset = self.offset;
        let length = self.read_u32()? as usize;
        if length > FRAME_BYTES {
            return Err(self.damaged("a frame is too long"));
        }
        self.frame = self.read_exactly(length)?;
        self.used = 0;
        self.digest = chain(self.digest, &self.frame);
        if self.read_exactly(size_of::<Hash>())? != self.digest.as_bytes() {
            return Err(self.damaged("the checksum does not match"));
        }
        Ok(length > 0)
    }

    fn read_u32(&mut self) -> Result<u32> {
        let bytes = self.read_exactly(size_of::<u32>())?;
        Ok(u32::from_le_bytes(bytes.try_into().expect("four bytes were read")))
    }

    fn read_exactly(&mut self, count: usize) -> Result<Vec<u8>> {
        let bytes = self.read_up_to(count)?;
        if bytes.len() < count {
            return Err(BackupProblem::Truncated(self.offset).into());
        }
        Ok(bytes)
    }

    fn read_up_to(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(count);
        self.offset += self.from.by_ref().take(count as u64).read_to_end(&mut bytes)? as u64;
        Ok(bytes)
    }
}

fn chain(previous: Hash, frame: &[u8]) -> Hash {
    let mut hasher = Sha256::default();
    hasher.put(previous).put(frame);
    Hash::finish(hasher)
}
