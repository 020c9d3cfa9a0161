//! The bytes that wait for a peer to read them.

use std::time::Instant;

use super::pool::Lease;
use crate::wire::Message;

/// Nothing that can wait is added past this, so a slow reader costs a cursor, not a buffer.
const LOW_WATER_BYTES: usize = 32 << 10;
/// More than a page on top of that, so the peer is behind with more than one large message.
const BACKLOG_BYTES: usize = 384 << 10;
/// Only a peer that answers what it has not read gets this far.
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Output {
    bytes: Vec<u8>,
    sent: usize,
    /// Covers a page or a data message, until all is sent.
    pub lease: Option<Lease>,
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
        self.unsent().len() < LOW_WATER_BYTES
    }

    pub fn is_backlogged(&self) -> bool {
        self.unsent().len() >= BACKLOG_BYTES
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
        (!self.unsent().is_empty()).then(|| *self.waiting_since.get_or_insert(now))
    }
}
