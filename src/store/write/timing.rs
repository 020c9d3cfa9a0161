//! The exceptions to "a record is judged by the present time", as it is verified.

use super::{context::Context, displace};
use crate::{
    Result, Unavailable,
    db::Rows,
    host::{ClockState, TimeReading},
    record::{Cause, Moment, Record},
    store::{
        rules::{fate, source::Source},
        schema::slot::Slot,
    },
    verify::CheckResult,
};

/// The time at which some records from one source are verified.
pub(super) struct Timing<'a> {
    pub now: Moment,
    context: &'a Context,
    time: TimeReading,
    source: Source,
}

impl<'a> Timing<'a> {
    pub fn new(context: &'a Context, source: Source) -> Self {
        let time = context.timekeeper.read();
        let now = context.moment_at(time.now);
        Self { now, context, time, source }
    }

    /// Refuses an own write with a time to live while the clock is in doubt. It could expire the
    /// moment that the clock is set.
    pub fn check_ttl(&self, record: &Record) -> Result<(), Unavailable> {
        match self.time.doubt {
            Some(doubt) if !self.source.is_replica() && record.ttl().is_some() => {
                Err(Unavailable::Clock(doubt))
            }
            _ => Ok(()),
        }
    }

    /// Gives some records that were refused for their dates a second chance, by verifying them as
    /// of their own issue time. Any other verdict is handed back as it is.
    ///
    /// An expired revision gets that chance if it ends an older one. A caller's record from the
    /// future gets it if the key holds it already, or if it is a delete dated by its target.
    pub fn reconsider(&self, checked: CheckResult) -> Result<CheckResult> {
        let Err((record, refusal)) = checked else { return Ok(checked) };
        let slot = || Slot::get(&self.context.rows()?, record.key_bytes());
        let deserves_it = match refusal.cause() {
            Cause::Expired if self.may_end_older(&record) => {
                fate::ends_older(&record, &slot()?)
                    || ends_inactive(&self.context.rows()?, &record, self.source, self.time)?
            }
            Cause::IssuedInFuture if !self.source.is_replica() => {
                let slot = slot()?;
                slot.holds(&record) || self.is_dated_by_target(&record, &slot)
            }
            _ => false,
        };
        if !deserves_it {
            return Ok(Err((record, refusal)));
        }
        let issued = record.issue_moment();
        Ok(self.context.verifier.check(vec![record], issued, false).remove(0))
    }

    /// Whether an expired revision from this source may remove an older one.
    fn may_end_older(&self, record: &Record) -> bool {
        let confirmed = Moment { time: self.time.confirmed, ..self.now };
        match self.source {
            _ if record.is_delete() => false,
            Source::Peer { .. } => true,
            // A revision that only seems expired is kept hidden, which a blob cannot be without
            // its chunks.
            Source::Import => {
                record.is_expired(confirmed) || !record.key_bytes().starts_with(b"/blob/")
            }
            Source::Local | Source::Snapshot | Source::Mirror => false,
        }
    }

    /// Whether the record is a delete that takes its date from its target, as ours do while the
    /// clock is in doubt.
    fn is_dated_by_target(&self, record: &Record, slot: &Slot) -> bool {
        record.is_delete()
            && self.time.doubt.is_some()
            && slot.retained().is_some_and(|target| {
                record.issue_time().0 <= target.issue_time().0.saturating_add(1)
            })
    }
}

/// Whether an `expired` revision is worth keeping for the sake of a record that is not active here:
/// one that is displaced, or one that another peer may bring later.
pub(super) fn ends_inactive(
    rows: &Rows,
    expired: &Record,
    source: Source,
    time: TimeReading,
) -> Result<bool> {
    // To a clock that is far ahead, every revision with a time to live would seem worth keeping.
    if ClockState::of(time.doubt) != ClockState::Ahead && fate::may_end_unseen(expired, source) {
        return Ok(true);
    }
    displace::has_copy_ended_by(rows, expired)
}
