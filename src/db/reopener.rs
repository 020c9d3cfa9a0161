//! What a database keeps in order to open its backend again. `reopen` has the procedure.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use sealkv_backend::Backend;

use super::kind::Access;
use crate::Result;

/// The pause after an attempt. It doubles while failures keep coming, up to the longest.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Reads wait during an attempt, so the pause is at least this many times as long as the attempt.
const PAUSE_PER_ATTEMPT_TIME: u32 = 4;

/// Opens a database's backend, for the first time or again.
pub(crate) type OpenBackend = Box<dyn Fn(Access) -> Result<Arc<dyn Backend>> + Send + Sync>;

/// A user of the database that has something to put right once the backend is open again.
pub(crate) trait AfterReopen: Send + Sync {
    /// Is called before any other transaction can run. It runs on the thread of any caller and has
    /// the turn, so it must not wait for a lock that is held during a read or a write.
    fn after_reopen(&self) -> Result<()>;
}

/// How to open the backend again, and when that may next be tried.
pub(super) struct Reopener {
    pub open: OpenBackend,
    not_before: Instant,
    pause: Duration,
}

impl Reopener {
    pub fn new(open: OpenBackend) -> Self {
        Self { open, not_before: Instant::now(), pause: SHORTEST_PAUSE }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.not_before
    }

    /// Sets the time of the next attempt. `begun` is when the one that has just ended began.
    pub fn pause_after(&mut self, begun: Instant) {
        let has_been_calm = begun > self.not_before + LONGEST_PAUSE;
        let pause = if has_been_calm { SHORTEST_PAUSE } else { self.pause };
        self.not_before = Instant::now() + pause.max(begun.elapsed() * PAUSE_PER_ATTEMPT_TIME);
        self.pause = (2 * pause).min(LONGEST_PAUSE);
    }
}
