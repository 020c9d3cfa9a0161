//! A peer's ban score and its rate of messages.

use std::time::{Duration, Instant};

use super::fault::Offence;

const SCORE_HALF_LIFE: Duration = Duration::from_secs(60);
/// How far ahead of its rate a peer may get.
const BURST: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Score {
    fading: f64,
    lasting: u32,
    updated: Instant,
}

#[derive(Debug)]
pub(super) struct Rate {
    per_item: Duration,
    /// When the items so far would have been due at the full rate.
    paid_until: Instant,
}

impl Score {
    pub fn new(now: Instant) -> Self {
        Self { fading: 0.0, lasting: 0, updated: now }
    }

    /// Returns the new total.
    pub fn add(&mut self, offence: Offence, now: Instant) -> u32 {
        self.fading *= 0.5_f64.powf((now - self.updated).div_duration_f64(SCORE_HALF_LIFE));
        self.updated = now;
        if offence.is_forgotten() {
            self.fading += f64::from(offence.score());
        } else {
            self.lasting = self.lasting.saturating_add(offence.score());
        }
        self.lasting.saturating_add(self.fading.round() as u32)
    }
}

impl Rate {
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
