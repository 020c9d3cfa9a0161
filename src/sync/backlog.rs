//! Counting what a connection keeps from one poll to the next without a reservation. That is little
//! for each peer, but a core has a thousand.

use std::time::{Duration, Instant};

use super::{
    fault::Fault,
    link::Link,
    supervisor::{Memory, Reservation},
};

/// Every peer may keep this much, which is not counted.
pub(super) const ALLOWANCE_BYTES: usize = 2 << 10;
/// How long a stranger may keep more than the allowance while the backlog pool is used up.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct Backlog {
    memory: Option<Reservation>,
    short_since: Option<Instant>,
}

impl Backlog {
    /// Notes that the connection keeps `bytes` now. It fails if the peer must be dropped to
    /// free that memory.
    pub fn count(&mut self, link: &mut Link, bytes: usize) -> Result<(), Fault> {
        if bytes <= ALLOWANCE_BYTES {
            *self = Self::default();
            return Ok(());
        }
        self.memory = None;
        let is_short = !link.is_known() && !link.supervisor.has_room(Memory::Backlog, true);
        self.memory = Some(link.supervisor.reserve(Memory::Backlog, bytes));
        self.short_since = is_short.then(|| self.short_since.unwrap_or(link.now));
        if self.short_since.is_some_and(|since| link.is_past(since + GRACE)) {
            return Err(Fault::Timeout(
                "it is slow, and the node has no memory left for slow peers",
            ));
        }
        Ok(())
    }
}
