//! Cutting a peer's bytes into messages, with memory reserved before a large one is read.

use std::time::{Duration, Instant};

use super::pool::Lease;
use crate::wire::{FrameError, Header, Message, Skip};

/// The most that is read ahead of the frame in hand.
const READ_BYTES: usize = 32 << 10;
/// A frame has this long, and a second more for each 32 KiB.
const FRAME_TIME: Duration = Duration::from_secs(30);
const BYTES_PER_SECOND: usize = 32 << 10;

/// What to do with the payload that follows a header.
pub(super) enum Admission {
    Read(Option<Lease>),
    Skip,
}

#[derive(Debug, Default)]
pub(super) struct Input {
    bytes: Vec<u8>,
    /// How many of them are used up.
    start: usize,
    frame: Option<(Payload, Instant)>,
}

#[derive(Debug)]
enum Payload {
    Reading { header: Header, _lease: Option<Lease> },
    Skipping(Skip),
}

impl Input {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    pub fn wants_bytes(&self) -> usize {
        match &self.frame {
            // A header that is here and not admitted is waiting for room.
            None if self.unread().len() >= Header::BYTES => 0,
            Some((Payload::Reading { header, .. }, _)) if header.length > READ_BYTES => {
                header.length.saturating_sub(self.unread().len())
            }
            _ => READ_BYTES,
        }
    }

    /// The next header, while no payload is in hand.
    pub fn header(&self, magic: u32) -> Result<Option<Header>, FrameError> {
        let bytes = self.unread().first_chunk().filter(|_| self.frame.is_none());
        bytes.map(|bytes| Header::parse(bytes, magic)).transpose()
    }

    pub fn admit(&mut self, header: Header, admission: Admission, now: Instant) {
        self.start += Header::BYTES;
        let payload = match admission {
            Admission::Read(lease) => Payload::Reading { header, _lease: lease },
            Admission::Skip => Payload::Skipping(Skip::new(&header)),
        };
        let time = FRAME_TIME + Duration::from_secs((header.length / BYTES_PER_SECOND) as u64);
        self.frame = Some((payload, now + time));
    }

    /// Ends the frame in hand if all of it is here. One that was skipped gives `Some(None)`.
    pub fn finish(&mut self) -> Result<Option<Option<Message>>, FrameError> {
        let unread = &self.bytes[self.start..];
        let message = match &mut self.frame {
            None => None,
            Some((Payload::Reading { header, .. }, _)) => {
                let payload = unread.get(..header.length);
                self.start += payload.map_or(0, <[u8]>::len);
                payload.map(|payload| header.decode(payload)).transpose()?
            }
            Some((Payload::Skipping(skip), _)) => {
                self.start += skip.feed(unread);
                skip.finish().transpose()?.map(|()| None)
            }
        };
        self.frame.take_if(|_| message.is_some());
        Ok(message)
    }

    /// When the frame in hand must be complete.
    pub fn deadline(&self) -> Option<Instant> {
        self.frame.as_ref().map(|(_, deadline)| *deadline)
    }

    /// Keeps room for the frame in hand and no more, so that an idle peer costs nothing.
    pub fn tidy(&mut self) {
        self.bytes.drain(..std::mem::take(&mut self.start));
        let needed = match &self.frame {
            Some((Payload::Reading { header, .. }, _)) => header.length,
            _ => 0,
        };
        self.bytes.shrink_to(needed);
        self.bytes.reserve_exact(needed.saturating_sub(self.bytes.len()));
    }

    fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}
