//! Telling a peer that it has missed changes, so that it syncs at once and not when it is next due.

use std::time::Duration;

use super::{fault::Fault, link::Link};
use crate::wire::{Message, services};

/// How often to look whether the node is Ready again.
const READY_POLL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Gaps {
    is_untold: bool,
}

impl Gaps {
    /// Learns that changes were passed over. A peer that was not level has a session to come anyway.
    pub fn note(&mut self, was_level: bool) {
        self.is_untold |= was_level;
    }

    /// `is_serving` says that the peer has a session open, whose snapshot has those changes.
    pub fn poll(&mut self, link: &mut Link, is_serving: bool) -> Result<(), Fault> {
        // A peer that counts on being told may be leaving the deletes out of that session.
        self.is_untold &= !is_serving || link.offers(services::GAPS);
        if !self.is_untold || is_serving {
            return Ok(());
        }
        if !link.is_ready {
            link.wake_in(READY_POLL);
        } else if link.offers(services::GAPS) {
            self.is_untold = false;
            link.send(&Message::Gap);
        } else if link.is_miner() {
            // Closing would end our own sessions with it too, and it has other miners to hear from.
            self.is_untold = false;
        } else if link.output.unsent().is_empty() {
            // The protocol has no message for this, but every subscriber syncs when it connects.
            return Err(Fault::Gap);
        }
        Ok(())
    }
}
