//! A peer's ban score and its rate of messages.

use std::time::{Duration, Instant};

use crate::sync::Penalty;

const SCORE_HALF_LIFE: Duration = Duration::from_secs(60);
/// A peer may send this much time's worth of items at once.
const BURST: Duration = Duration::from_secs(1);

/// The sum of a peer's penalties. Most of them fade, so that rare mistakes never lead to a ban.
#[derive(Debug)]
pub(super) struct BanScore {
    fading: f64,
    lasting: u32,
    updated: Instant,
}

#[derive(Debug)]
pub(super) struct RateLimit {
    per_item: Duration,
    /// When the items so far would have been due at the full rate.
    paid_until: Instant,
}

impl BanScore {
    pub fn new(now: Instant) -> Self {
        Self { fading: 0.0, lasting: 0, updated: now }
    }

    /// Returns the new total.
    pub fn add(&mut self, penalty: Penalty, now: Instant) -> u32 {
        self.fading *= 0.5_f64.powf((now - self.updated).div_duration_f64(SCORE_HALF_LIFE));
        self.updated = now;
        if penalty.is_lasting {
            self.lasting = self.lasting.saturating_add(penalty.points);
        } else {
            self.fading += f64::from(penalty.points);
        }
        self.lasting.saturating_add(self.fading.round() as u32)
    }
}

impl RateLimit {
    pub fn new(per_second: u32, now: Instant) -> Self {
        Self { per_item: Duration::from_secs(1) / per_second, paid_until: now }
    }

    pub fn charge(&mut self, items: usize, now: Instant) {
        self.paid_until = self.paid_until.max(now) + self.per_item * items as u32;
    }

    pub fn has_room(&self, now: Instant) -> bool {
        self.paid_until <= now + BURST
    }
}
