//! Which fault comes when. The seed and the length of the run decide that alone.

use std::{ops::Range, time::Duration};

use fastrand::Rng;

use crate::{
    fleet::{CORE, NODES},
    relay::Link,
};

const DAY_SECONDS: i64 = 86_400;
const LONGEST_DOWNTIME: Duration = Duration::from_secs(10);
/// The longest time between two faults of one kind on one node.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub struct Event {
    /// The time since the start of the run.
    pub at: Duration,
    pub node: usize,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Kill,
    Restart,
    SetLink(Link),
    SetClock { offset_seconds: i64 },
}

/// The events of a run, in order. Faults overlap freely, and each has healed by the end.
pub fn plan(length: Duration, rng: &mut Rng) -> Vec<Event> {
    // In an hour, some faults outlast the delete window.
    let longest = (length / 20).clamp(Duration::from_secs(10), Duration::from_secs(180));
    let mut events = Vec::new();
    for node in 0..NODES {
        let mut add = |period: Range<Duration>, fault, repair| {
            events.push(Event { at: period.start, node, action: fault });
            events.push(Event { at: period.end, node, action: repair });
        };
        for period in periods(end_of_kills(node, length), LONGEST_DOWNTIME, rng) {
            add(period, Action::Kill, Action::Restart);
        }
        for period in periods(length, longest, rng) {
            let wrong = Action::SetClock { offset_seconds: wrong_offset(node, rng) };
            add(period, wrong, Action::SetClock { offset_seconds: 0 });
        }
        if node != CORE {
            for period in periods(length, longest, rng) {
                let down = if rng.bool() { Link::Cut } else { Link::Silent };
                add(period, Action::SetLink(down), Action::SetLink(Link::Up));
            }
        }
    }
    events.sort_by_key(|event| event.at);
    events
}

/// Whether the node is killed all through the run. A restart hides a leak of memory or
/// descriptors, so this is true of only half of the edges.
pub fn is_killed_throughout(node: usize) -> bool {
    node != CORE && node.is_multiple_of(2)
}

/// The other nodes are killed only in the first quarter, and then show what a long life does.
fn end_of_kills(node: usize, length: Duration) -> Duration {
    if is_killed_throughout(node) { length } else { length / 4 }
}

/// Random periods before `end` that do not overlap. There is at least one.
fn periods(end: Duration, longest: Duration, rng: &mut Rng) -> Vec<Range<Duration>> {
    let longest_pause = LONGEST_PAUSE.min(end);
    let (mut periods, mut start) = (Vec::new(), longest_pause.mul_f64(rng.f64()));
    while start < end {
        let stop = end.min(start + longest.mul_f64(rng.f64()));
        periods.push(start..stop);
        start = stop + longest_pause.mul_f64(rng.f64());
    }
    periods
}

/// Weeks or months ahead or behind, or half a century behind like a clock that was never set.
///
/// Each node has its own amount, since two wrong clocks that agree would confirm each other.
fn wrong_offset(node: usize, rng: &mut Rng) -> i64 {
    let amount = (30 + 10 * node as i64) * DAY_SECONDS;
    match rng.u8(..4) {
        0 | 1 => amount,
        2 => -amount,
        _ => -50 * 365 * DAY_SECONDS - amount,
    }
}
