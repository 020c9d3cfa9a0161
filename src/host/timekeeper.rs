//! How far the host's clock is believed.
//!
//! The wall clock may hide records, but only *confirmed time* destroys them. Confirmed time follows
//! the wall clock for as long as that moves like running time. After a jump or a long stop it
//! moves with running time alone, until a peer or the operator vouches for the wall clock.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use crate::record::{MAX_CLOCK_SKEW, Timestamp, millis};

/// The start of 2025. A clock that shows an earlier time has never been set.
pub(crate) const EARLIEST_TIME: Timestamp = Timestamp(1_735_689_600_000);
const TOLERANCE_MS: i64 = MAX_CLOCK_SKEW.as_millis() as i64;

/// Whether the host's clock is believed, and if not, in which direction it seems to be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClockState {
    /// Nothing speaks against it.
    Ok,
    /// It is in doubt, and seems to be behind.
    Behind,
    /// It is in doubt, and seems to be ahead.
    Ahead,
}

/// Why the host's clock is in doubt, and what to do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClockDoubt {
    /// It shows a time before 2025.
    #[error("the clock shows a time before 2025; set the clock")]
    NeverSet,
    /// It is more than ten minutes behind confirmed time.
    #[error(
        "the clock is {} behind a time that this store has seen; \
         set the clock, or if it is right, run `sealkv prune`", roughly(.0)
    )]
    WentBack(Duration),
    /// It is more than ten minutes behind the clock of every peer that counts.
    #[error("the clock is {} behind the peers'; set it or theirs", roughly(.0))]
    BehindPeers(Duration),
    /// It is more than ten minutes from the clock of every such peer, and ahead of the nearest.
    #[error("the clock is {} ahead of the peers'; set it or theirs", roughly(.0))]
    AheadOfPeers(Duration),
}

/// The time, and how far it is believed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeReading {
    /// The wall clock, or confirmed time if the wall clock is far behind that.
    pub now: Timestamp,
    /// Never later than `now`.
    pub confirmed: Timestamp,
    pub doubt: Option<ClockDoubt>,
    /// How far the wall clock is ahead of the nearest peer's. With no peer, it is how far the
    /// wall clock is behind confirmed time, as a negative number, or else 0.
    pub skew_ms: i64,
}

/// Keeps confirmed time. Each time here is held as its offset from running time, so that it
/// advances by itself.
#[derive(Debug)]
pub(crate) struct Timekeeper {
    clock: Arc<dyn Clock>,
    /// It changes only under the lock of `witnesses`.
    confirmed_offset: AtomicI64,
    witnesses: Mutex<Vec<Witness>>,
}

/// What some clock showed once, such as a peer's in its handshake, advanced by running time since.
#[derive(Clone, Debug)]
pub(crate) struct ClockSample(Arc<i64>);

/// A peer's time, against which the wall clock is judged.
#[derive(Debug)]
struct Witness {
    offset: i64,
    /// The sample that it was made from, which lives as long as the peer's connection.
    connection: Weak<i64>,
    /// The running time until which it counts even without its connection.
    kept_until: i64,
}

impl ClockState {
    pub(crate) fn of(doubt: Option<ClockDoubt>) -> Self {
        match doubt {
            None => Self::Ok,
            Some(ClockDoubt::AheadOfPeers(_)) => Self::Ahead,
            Some(_) => Self::Behind,
        }
    }
}

impl Timekeeper {
    /// Starts with the wall clock as confirmed time, as suits a new store.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        let keeper = Self { clock, confirmed_offset: 0.into(), witnesses: Mutex::default() };
        keeper.resume_from(keeper.clock.now());
        keeper
    }

    /// Goes on from the confirmed time that a store had when it was last open.
    pub fn resume_from(&self, confirmed: Timestamp) {
        let _witnesses = self.witnesses.lock();
        self.confirmed_offset.store(signed(confirmed) - self.running_ms(), SeqCst);
    }

    /// [`TimeReading::now`] alone, which takes no lock.
    pub fn now(&self) -> Timestamp {
        let (running, wall) = self.both_clocks();
        present(wall, self.confirmed_offset.load(SeqCst) + running)
    }

    /// Judges the wall clock, and lets confirmed time follow it if it is close to confirmed time or
    /// to a peer's.
    pub fn read(&self) -> TimeReading {
        let mut witnesses = self.witnesses.lock();
        let (running, wall) = self.both_clocks();
        witnesses.retain(|it| it.connection.strong_count() > 0 || running < it.kept_until);
        let skews = witnesses.iter().map(|witness| wall - (witness.offset + running));
        let peer_skew = skews.min_by_key(|skew| skew.abs());

        let mut confirmed = self.confirmed_offset.load(SeqCst) + running;
        if is_small(wall - confirmed) || peer_skew.is_some_and(is_small) {
            confirmed = wall;
            self.confirmed_offset.store(wall - running, SeqCst);
        }
        let span = |ms: i64| Duration::from_millis(ms.unsigned_abs());
        let doubt = match peer_skew {
            _ if wall < signed(EARLIEST_TIME) => Some(ClockDoubt::NeverSet),
            Some(skew) if skew > TOLERANCE_MS => Some(ClockDoubt::AheadOfPeers(span(skew))),
            Some(skew) if skew < -TOLERANCE_MS => Some(ClockDoubt::BehindPeers(span(skew))),
            _ if wall < confirmed => Some(ClockDoubt::WentBack(span(confirmed - wall))),
            _ => None,
        };
        TimeReading {
            now: present(wall, confirmed),
            confirmed: unsigned(confirmed),
            doubt,
            skew_ms: peer_skew.unwrap_or((wall - confirmed).min(0)),
        }
    }

    /// Takes the operator's word that the wall clock is right, unless it has never been set.
    pub fn believe_wall_clock(&self) {
        let wall = self.clock.now();
        if wall >= EARLIEST_TIME {
            self.resume_from(wall);
        }
    }

    /// Notes the time that a peer has just given. `None` if its clock has never been set.
    pub fn sample(&self, time: Timestamp) -> Option<ClockSample> {
        (time >= EARLIEST_TIME).then(|| ClockSample(Arc::new(signed(time) - self.running_ms())))
    }

    /// Judges the wall clock by a peer's time from now on. That lasts for as long as the sample
    /// `time` exists, and at least for `kept_for`.
    pub fn add_witness(&self, time: &ClockSample, kept_for: Duration) {
        let kept_until = self.running_ms() + signed(Timestamp(millis(kept_for)));
        let witness = Witness { offset: *time.0, connection: Arc::downgrade(&time.0), kept_until };
        self.witnesses.lock().push(witness);
    }

    pub fn agrees_with(&self, time: &ClockSample) -> bool {
        is_small(self.wall_offset() - *time.0)
    }

    /// What the clock that gave `sample` says now.
    pub fn time_by(&self, sample: &ClockSample) -> Timestamp {
        unsigned(self.running_ms() + *sample.0)
    }

    /// A sample of the wall clock, which stops agreeing with it if it jumps.
    pub fn own_sample(&self) -> ClockSample {
        ClockSample(Arc::new(self.wall_offset()))
    }

    fn wall_offset(&self) -> i64 {
        let (running, wall) = self.both_clocks();
        wall - running
    }

    /// Running time is read first, so that a pause between the two cannot make the wall clock
    /// seem to be behind.
    fn both_clocks(&self) -> (i64, i64) {
        (self.running_ms(), signed(self.clock.now()))
    }

    fn running_ms(&self) -> i64 {
        signed(Timestamp(millis(self.clock.running_time())))
    }
}

/// A span of over ten minutes, in the largest unit of which it has at least two.
fn roughly(span: &Duration) -> String {
    match span.as_secs().saturating_add(30) / 60 {
        minutes @ ..120 => format!("{minutes} minutes"),
        minutes @ ..2880 => format!("{} hours", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }
}

/// The time that is shown as now: the wall clock, unless that is far behind confirmed time.
fn present(wall: i64, confirmed: i64) -> Timestamp {
    unsigned(if confirmed - wall > TOLERANCE_MS { confirmed } else { wall })
}

fn is_small(difference_ms: i64) -> bool {
    difference_ms.abs() <= TOLERANCE_MS
}

/// The limit is tens of millions of years, and keeps every sum here from overflowing.
fn signed(time: Timestamp) -> i64 {
    time.0.min(1 << 60).cast_signed()
}

fn unsigned(ms: i64) -> Timestamp {
    Timestamp(ms.max(0).cast_unsigned())
}
