//! A clock that moves only when the test moves it, and spans to move it by.

use std::{sync::Arc, time::Duration};

use sealkv::{host::ManualClock, record::Timestamp};

/// The time at which a manual clock starts.
pub const START: Timestamp = Timestamp(1_800_000_000_000);

pub const MS: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// A clock that stands at [`START`].
pub fn manual_clock() -> Arc<ManualClock> {
    Arc::new(ManualClock::new(START))
}
