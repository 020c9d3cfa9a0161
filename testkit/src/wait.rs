//! Waiting in real time for another thread or process.

use std::{
    thread,
    time::{Duration, Instant},
};

/// How long a test waits for one step, such as the end of a process. Only a hang takes this long.
pub const DEADLINE: Duration = Duration::from_secs(60);
/// How long a test waits for a running node, which may have much to do before it answers.
pub const NODE_DEADLINE: Duration = Duration::from_secs(90);

/// Waits until `holds` returns true. `what` names the condition in the message of a failure.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < NODE_DEADLINE, "it never came true that {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
