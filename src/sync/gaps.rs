//! Telling a peer that it has missed changes, so that it syncs at once and not when it is next due.

use std::time::Duration;

use super::{fault::Fault, link::Link};
use crate::wire::{Message, services};

/// How often to look whether the node is Ready again.
const READY_POLL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Gaps {
    has_unreported_gap: bool,
}

impl Gaps {
    /// Learns that changes were not announced. A peer that was not caught up need not be told,
    /// because it is going to sync anyway.
    pub fn note(&mut self, was_caught_up: bool) {
        self.has_unreported_gap |= was_caught_up;
    }

    /// `is_serving` says that the peer has a session open, whose snapshot has those changes.
    pub fn poll(&mut self, link: &mut Link, is_serving: bool) -> Result<(), Fault> {
        // The open session makes up for the gap, except for a peer with the `GAPS` service. That
        // peer relies on being told, and may be leaving the deletes out of its session.
        self.has_unreported_gap &= !is_serving || link.has_service(services::GAPS);
        if !self.has_unreported_gap || is_serving {
            return Ok(());
        }
        if !link.is_ready {
            link.wake_in(READY_POLL);
        } else if link.has_service(services::GAPS) {
            self.has_unreported_gap = false;
            link.send(&Message::Gap);
        } else if link.is_miner() {
            // Closing would end our own sessions with it too, and it has other miners to hear from.
            self.has_unreported_gap = false;
        } else if link.output.unsent().is_empty() {
            // The protocol has no message for this, but every subscriber syncs when it connects.
            return Err(Fault::Gap);
        }
        Ok(())
    }
}
