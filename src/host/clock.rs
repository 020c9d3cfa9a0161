//! The two clocks by which records expire.

use std::{
    fmt::Debug,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::{Duration, SystemTime},
};

use crate::record::{Height, Timestamp};

/// The time of day.
pub trait Clock: Debug + Send + Sync {
    /// The time now.
    fn now(&self) -> Timestamp;
}

/// The chain's height.
pub trait Chain: Debug + Send + Sync {
    /// The last height seen, or `None` before the first. A store calls this on every read, so it
    /// must not block.
    fn height(&self) -> Option<Height>;
}

/// The operating system's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }
}

/// A time and a height that move only when told to, for tests and for hosts that push blocks.
#[derive(Debug)]
pub struct ManualClock {
    time_ms: AtomicU64,
    height: AtomicU64,
}

impl ManualClock {
    /// Starts at `time` and height 0.
    pub fn new(time: Timestamp) -> Self {
        Self { time_ms: time.0.into(), height: 0.into() }
    }

    /// Moves the time forward.
    pub fn advance(&self, span: Duration) {
        self.set_time(self.now() + span);
    }

    /// Sets the time.
    pub fn set_time(&self, time: Timestamp) {
        self.time_ms.store(time.0, SeqCst);
    }

    /// Sets the height.
    pub fn set_height(&self, height: Height) {
        self.height.store(height.0, SeqCst);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        Timestamp(self.time_ms.load(SeqCst))
    }
}

impl Chain for ManualClock {
    fn height(&self) -> Option<Height> {
        Some(Height(self.height.load(SeqCst)))
    }
}
