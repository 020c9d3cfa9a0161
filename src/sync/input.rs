//! Cutting a peer's bytes into messages, with memory reserved before a large one is read.

use std::time::{Duration, Instant};

use super::{backlog::ALLOWANCE_BYTES, supervisor::Reservation};
use crate::wire::{FrameError, Header, Message, Skip};

/// The most bytes that are read beyond the current frame.
const READ_BYTES: usize = 32 << 10;
/// A frame must arrive within this time, plus a second for each `BYTES_PER_SECOND` of its length.
const FRAME_TIME: Duration = Duration::from_secs(30);
const BYTES_PER_SECOND: usize = 32 << 10;

/// What to do with the payload that follows a header.
pub(super) enum Handling {
    Read(Option<Reservation>),
    Skip,
}

/// A frame that has arrived whole.
pub(super) enum WholeFrame {
    Message(Message),
    /// Its command is unknown, or its payload was unwanted.
    Skipped,
}

#[derive(Debug, Default)]
pub(super) struct Input {
    bytes: Vec<u8>,
    /// How many of `bytes` have been consumed.
    start: usize,
    /// The payload that is arriving, and its deadline.
    frame: Option<(ArrivingPayload, Instant)>,
}

#[derive(Debug)]
enum ArrivingPayload {
    Reading { header: Header, memory: Option<Reservation> },
    Skipping(Skip),
}

impl Input {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    /// Whether a whole header has not been admitted, and waits for memory or the rate limit.
    pub fn is_paused(&self) -> bool {
        self.frame.is_none() && self.unread().len() >= Header::BYTES
    }

    /// How many bytes to read next. With `must_save_memory`, it reads no more than the backlog's
    /// allowance at a time, so that little is left in the buffer if reading pauses.
    pub fn wants_bytes(&self, must_save_memory: bool) -> usize {
        match &self.frame {
            _ if self.is_paused() => 0,
            Some((ArrivingPayload::Reading { header, .. }, _)) if header.length > READ_BYTES => {
                header.length.saturating_sub(self.unread().len())
            }
            _ if must_save_memory => ALLOWANCE_BYTES,
            _ => READ_BYTES,
        }
    }

    pub fn unreserved_bytes(&self) -> usize {
        match &self.frame {
            Some((ArrivingPayload::Reading { memory: Some(_), .. }, _)) => 0,
            _ => self.bytes.capacity(),
        }
    }

    /// The next header, if it has arrived and the previous frame is finished.
    pub fn header(&self, magic: u32) -> Result<Option<Header>, FrameError> {
        if self.frame.is_some() {
            return Ok(None);
        }
        self.unread().first_chunk().map(|bytes| Header::parse(bytes, magic)).transpose()
    }

    pub fn admit(&mut self, header: Header, handling: Handling, now: Instant) {
        self.start += Header::BYTES;
        let payload = match handling {
            Handling::Read(memory) => ArrivingPayload::Reading { header, memory },
            Handling::Skip => ArrivingPayload::Skipping(Skip::new(&header)),
        };
        let time = FRAME_TIME + Duration::from_secs((header.length / BYTES_PER_SECOND) as u64);
        self.frame = Some((payload, now + time));
    }

    /// Returns the current frame if all of it has arrived.
    pub fn finish(&mut self) -> Result<Option<WholeFrame>, FrameError> {
        let unread = &self.bytes[self.start..];
        let frame = match &mut self.frame {
            None => return Ok(None),
            Some((ArrivingPayload::Reading { header, .. }, _)) => {
                let Some(payload) = unread.get(..header.length) else { return Ok(None) };
                self.start += payload.len();
                header.decode(payload)?.map_or(WholeFrame::Skipped, WholeFrame::Message)
            }
            Some((ArrivingPayload::Skipping(skip), _)) => {
                self.start += skip.feed(unread);
                let Some(checksum) = skip.finish() else { return Ok(None) };
                checksum?;
                WholeFrame::Skipped
            }
        };
        self.frame = None;
        Ok(Some(frame))
    }

    /// When the current frame must be complete.
    pub fn deadline(&self) -> Option<Instant> {
        self.frame.as_ref().map(|(_, deadline)| *deadline)
    }

    /// Shrinks the buffer to what the current frame needs, so that an idle peer holds no memory.
    pub fn shrink(&mut self) {
        self.bytes.drain(..std::mem::take(&mut self.start));
        let needed = match &self.frame {
            Some((ArrivingPayload::Reading { header, .. }, _)) => header.length,
            _ => 0,
        };
        self.bytes.shrink_to(needed);
        self.bytes.reserve_exact(needed.saturating_sub(self.bytes.len()));
    }

    fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}
