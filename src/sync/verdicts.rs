//! Counting what the store did with a peer's records.

use crate::{
    Error, Outcome,
    record::{Cause, Record},
    store::Intake,
    verify::Claim,
};

/// A summary of what became of some records.
#[derive(Debug, Default)]
pub(super) struct Verdicts {
    pub changed: u64,
    pub refused: u64,
    /// How many of those have a signature that no node would take.
    pub forged: u32,
    /// The key of the first refused record and why it was refused, for the log.
    pub first_reason: Option<String>,
    /// Whether a record that was not stored now may be stored if it is offered again.
    pub is_unsettled: bool,
    /// Whether it takes another session to tell if the source has lost writes of ours.
    pub needs_another_session: bool,
    /// The keys of the records that a delete or an expired revision kept out.
    pub covered_keys: Vec<Vec<u8>>,
}

impl Verdicts {
    pub fn of(intake: Intake) -> Self {
        let mut verdicts =
            Self { covered_keys: intake.covered_keys().collect(), ..Self::default() };
        for (record, verdict) in intake.into_verdicts() {
            match verdict {
                Ok(Outcome::Stored) => verdicts.changed += 1,
                Ok(Outcome::Pending) => verdicts.is_unsettled = true,
                Ok(Outcome::Unchanged) => {}
                Err(error) => verdicts.refuse(&record, &error),
            }
        }
        verdicts
    }

    pub fn refuse(&mut self, record: &Record, error: &Error) {
        self.refused += 1;
        // Anyone can turn a valid signature into one with a high S, and an honest peer that runs
        // other software passes that on. So it does not count as forged.
        let is_forged =
            error.cause() == Some(Cause::InvalidSignature) && !Claim::of(record).has_high_s();
        self.forged += u32::from(is_forged);
        self.is_unsettled |= error.is_retryable() || error.cause() == Some(Cause::IssuedInFuture);
        let key = record.key_bytes().escape_ascii();
        self.first_reason.get_or_insert_with(|| format!("{key}: {error}"));
    }

    pub fn add(&mut self, more: Self) {
        self.changed += more.changed;
        self.refused += more.refused;
        self.is_unsettled |= more.is_unsettled;
        self.needs_another_session |= more.needs_another_session;
        self.first_reason = self.first_reason.take().or(more.first_reason);
    }
}
