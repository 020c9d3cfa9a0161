//! The two clocks by which records expire.

use std::{
    fmt::Debug,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant, SystemTime},
};

use super::ChainProblem;
use crate::record::{Height, Timestamp, millis};

/// The time of day.
pub trait Clock: Debug + Send + Sync {
    /// The time now.
    fn now(&self) -> Timestamp;

    /// The time since some fixed point, by a clock that nobody sets. A store compares the two to
    /// tell passing time from a jump. By default it is the operating system's monotonic clock.
    fn running_time(&self) -> Duration {
        static FIRST_CALL: LazyLock<Instant> = LazyLock::new(Instant::now);
        FIRST_CALL.elapsed()
    }
}

/// The chain's height.
pub trait Chain: Debug + Send + Sync {
    /// The last height seen, or `None` before the first. A store calls this on every read, so it
    /// must not block.
    fn height(&self) -> Option<Height>;

    /// Why the height is missing or old, if that is known. It must not block.
    fn problem(&self) -> Option<ChainProblem> {
        None
    }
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
    running_ms: AtomicU64,
    height: AtomicU64,
}

impl ManualClock {
    /// Starts at `time` and height 0.
    pub fn new(time: Timestamp) -> Self {
        Self { time_ms: time.0.into(), running_ms: 0.into(), height: 0.into() }
    }

    /// Lets time pass.
    pub fn advance(&self, span: Duration) {
        self.set_time(self.now() + span);
        self.running_ms.fetch_add(millis(span), SeqCst);
    }

    /// Makes the clock jump, as when someone sets it. No running time passes.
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

    fn running_time(&self) -> Duration {
        Duration::from_millis(self.running_ms.load(SeqCst))
    }
}

impl Chain for ManualClock {
    fn height(&self) -> Option<Height> {
        Some(Height(self.height.load(SeqCst)))
    }
}
