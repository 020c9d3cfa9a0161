//! The bytes that wait for a peer to read them.

use std::time::Instant;

use super::supervisor::Reservation;
use crate::wire::Message;

/// The most record bytes in a page or data message of ours.
pub(super) const MESSAGE_BYTES: usize = 256 << 10;
/// Once this much is unsent, messages that can wait are not built, so a slow reader costs little.
const LOW_WATER_BYTES: usize = 32 << 10;
/// With this much unsent, the peer is more than one large message behind.
const FAR_BEHIND_BYTES: usize = 384 << 10;
/// Only a peer that keeps sending requests without reading the replies gets past this.
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Output {
    bytes: Vec<u8>,
    sent: usize,
    /// The memory reserved for a page or a data message, kept until all output is sent.
    pub memory: Option<Reservation>,
    /// Set for a stranger while the node is short of memory for slow peers. A message that can wait
    /// is then built only when all earlier output has been sent.
    pub must_save_memory: bool,
    waiting_since: Option<Instant>,
}

impl Output {
    pub fn push(&mut self, message: &Message, magic: u32) {
        self.bytes.drain(..std::mem::take(&mut self.sent));
        message.write_frame(magic, &mut self.bytes);
    }

    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }

    pub fn has_room(&self) -> bool {
        self.unsent().len() < if self.must_save_memory { 1 } else { LOW_WATER_BYTES }
    }

    pub fn unreserved_bytes(&self) -> usize {
        if self.memory.is_some() { 0 } else { self.bytes.capacity() }
    }

    pub fn is_far_behind(&self) -> bool {
        self.unsent().len() >= FAR_BEHIND_BYTES
    }

    pub fn is_overflowing(&self) -> bool {
        self.unsent().len() > MAX_BYTES
    }

    pub fn advance(&mut self, count: usize) {
        self.sent += count;
        self.waiting_since = None;
        if self.unsent().is_empty() {
            *self = Self::default();
        }
    }

    /// Since when the peer has read nothing of what waits.
    pub fn waiting_since(&mut self, now: Instant) -> Option<Instant> {
        if self.unsent().is_empty() {
            return None;
        }
        Some(*self.waiting_since.get_or_insert(now))
    }
}
