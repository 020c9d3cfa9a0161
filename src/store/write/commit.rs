//! Committing admitted records. Concurrent writers share one transaction, and so one sync.
//!
//! A commit does not wait for a long sweep. It sweeps the keys that it writes. Only a record that
//! then finds no room goes back to wait for the rest, on its own thread or on one for look-ups.

use std::{cell::Cell, mem, sync::Arc, time::Duration};

use sealkv_backend::Durability;

use super::{
    apply::apply,
    candidate::Candidate,
    conditional,
    context::Context,
    expiry::{self, Allowance},
    intake::{BatchState, Intake, IntakeItem, Stage},
    owners,
    transaction::{transact, transact_unswept},
    upkeep,
    writer::Writer,
};
use crate::{
    Error, Result, Unavailable,
    db::GroupCommit,
    record::Record,
    store::rules::{fate::is_chunk, quota::lacks_room, source::Source},
};

/// How often a record is admitted before it gives up on a name that keeps changing hands.
const MAX_ATTEMPTS: u8 = 3;
/// A commit acts on this many deadlines, and on two more for each of its records. So sweeping and
/// pruning keep up with writing even if nobody calls upkeep.
const COMMIT_DEADLINES: u64 = 64;

/// Takes the intakes of library calls, imports and a node through their commits.
pub(crate) struct Committer {
    pub context: Arc<Context>,
    group: GroupCommit<Vec<Intake>, Result<Vec<Intake>>>,
}

/// An admitted record in a commit.
struct Queued<'a> {
    item: &'a mut IntakeItem,
    source: Source,
    may_retry: bool,
    awaits_sweep: &'a Cell<bool>,
}

impl Committer {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, group: GroupCommit::new(Duration::ZERO) }
    }

    /// Writes the admitted records of `intakes` durably, together with those of other callers.
    ///
    /// A record whose name has changed hands meanwhile comes back needing a look-up. After an
    /// error the intakes are empty.
    pub fn commit<'a>(&self, intakes: impl IntoIterator<Item = &'a mut Intake>) -> Result<()> {
        let mut places = Vec::from_iter(intakes);
        // The commit may run on another caller's thread, so the intakes are moved and not lent.
        let take = |place: &mut &mut Intake| mem::replace(*place, Intake::new(place.source));
        let job = places.iter_mut().map(take).collect();
        let committed = self.group.submit(job, |jobs| {
            let mut jobs = Vec::from_iter(jobs);
            match write_intakes(&self.context, jobs.iter_mut().flatten()) {
                Ok(()) => jobs.into_iter().map(Ok).collect(),
                Err(error) => jobs.iter().map(|_| Err(error.clone())).collect(),
            }
        })??;
        for (place, intake) in places.into_iter().zip(committed) {
            *place = intake;
        }
        Ok(())
    }

    /// Takes checked intakes to their verdicts, with all the look-ups and commits that they need.
    pub fn finish(&self, intakes: &mut [Intake]) -> Result<()> {
        while !intakes.iter().all(Intake::is_done) {
            for intake in intakes.iter_mut().filter(|intake| intake.needs_look_up()) {
                intake.look_up(&self.context)?;
            }
            self.commit(&mut *intakes)?;
        }
        Ok(())
    }
}

/// Judges and stores the admitted records of several intakes, in one transaction.
fn write_intakes<'a>(context: &Context, group: impl Iterator<Item = &'a mut Intake>) -> Result<()> {
    let mut records = Vec::new();
    let mut batches = Vec::new();
    let mut has_last_attempt = false;
    for intake in group {
        intake.attempts += 1;
        let may_retry = intake.attempts < MAX_ATTEMPTS;
        has_last_attempt |= !may_retry && !intake.is_done();
        if intake.batch.is_some() {
            intake.finish_batch_if_refused();
            if !intake.is_done() && !intake.needs_look_up() {
                batches.push(intake);
            }
            continue;
        }
        let awaits_sweep = Cell::from_mut(&mut intake.awaits_sweep);
        for item in &mut intake.items {
            if matches!(item.stage, Some(Stage::Admitted(_))) {
                records.push(Queued { item, source: intake.source, may_retry, awaits_sweep });
            }
        }
    }
    if records.is_empty() && batches.is_empty() {
        return Ok(());
    }
    // In key order, the backend visits each page once.
    records.sort_by(|a, b| a.sort_key().cmp(b.sort_key()));
    let count = records.len() + batches.iter().map(|batch| batch.len()).sum::<usize>();

    let write_all = |writer: &mut Writer<'_>| {
        upkeep::do_slice(writer, Allowance(COMMIT_DEADLINES + 2 * count as u64))?;
        // Sorting may have put a record before the delete that makes room for it. So one that
        // finds no room is tried again after all the others.
        for is_last_round in [false, true] {
            for mut queued in mem::take(&mut records) {
                queued.write(writer, is_last_round)?;
                if queued.record().is_some() {
                    records.push(queued);
                }
                writer.step()?;
            }
        }
        for batch in batches {
            write_batch(writer, batch)?;
            writer.step()?;
        }
        Ok(())
    };
    // A record on its last attempt cannot go back to wait.
    if has_last_attempt {
        transact(context, Durability::Synced, write_all)
    } else {
        transact_unswept(context, Durability::Synced, write_all)
    }
}

/// The record's key, cut short for a blob or a mailbox. In a stable sort their records then keep
/// the order in which they came, on which a blob's completion and a mailbox's quota depend.
pub fn sort_key(record: &Record) -> &[u8] {
    let key = record.key_bytes();
    if !key.starts_with(b"/blob/") && !key.starts_with(b"/mail/") {
        return key;
    }
    let mut slashes = key.iter().enumerate().filter(|(_, byte)| **byte == b'/');
    slashes.nth(3).map_or(key, |(end, _)| &key[..end])
}

/// Whether the rest of a sweep could end the cause of `error`.
fn may_yield_to_sweep(writer: &Writer<'_>, error: &Error) -> bool {
    use Unavailable::{DeletesFull, DiskFull, PendingFull};
    let is_full = matches!(error, Error::Unavailable(DeletesFull | DiskFull | PendingFull));
    !writer.is_swept && (is_full || lacks_room(error))
}

/// Writes a batch whose records are all admitted, or sends them back to be admitted again.
fn write_batch(writer: &mut Writer<'_>, intake: &mut Intake) -> Result<()> {
    let Some(BatchState::Open(expected)) = &intake.batch else { return Ok(()) };
    let records = Vec::from_iter(intake.stages().filter_map(Stage::admitted));
    for admitted in &records {
        expiry::sweep_key(writer, &admitted.record)?;
    }
    let verdict = conditional::write(writer, &records, expected);
    intake.awaits_sweep = verdict.as_ref().is_err_and(|error| may_yield_to_sweep(writer, error));
    let is_contended = matches!(verdict, Err(Error::Unavailable(Unavailable::Contended)));
    if intake.awaits_sweep || (is_contended && intake.attempts < MAX_ATTEMPTS) {
        return intake.advance(|stage| match stage {
            Stage::Admitted(admitted) => Ok(Stage::Verified(admitted.record)),
            other => Ok(other),
        });
    }
    match verdict {
        Err(error) if !error.is_verdict() => Err(error),
        verdict => {
            intake.finish_batch(verdict);
            Ok(())
        }
    }
}

impl Queued<'_> {
    /// The record, while it is admitted and has no verdict.
    fn record(&self) -> Option<&Record> {
        Some(&self.item.stage.as_ref()?.admitted()?.record)
    }

    fn sort_key(&self) -> &[u8] {
        self.record().map_or(&[], sort_key)
    }

    /// Moves the record on to its verdict. It stays admitted if it is to be tried again in the
    /// last round.
    fn write(&mut self, writer: &mut Writer<'_>, is_last_round: bool) -> Result<()> {
        let Some(Stage::Admitted(admitted)) = self.item.stage.take() else {
            unreachable!("only admitted records are queued");
        };
        let (record, clearance) = (&admitted.record, &admitted.clearance);
        let candidate = Candidate {
            record,
            capacity: clearance.capacity,
            source: self.source,
            announce: self.item.announce,
        };
        expiry::sweep_key(writer, record)?;
        let verdict = owners::recheck(writer, record, clearance.resolution.as_deref())
            .and_then(|()| apply(writer, candidate));
        self.item.stage = Some(match verdict {
            Ok(applied) => {
                self.item.is_covered = applied.is_covered;
                Stage::Done(admitted.record.into_record(), Ok(applied.outcome))
            }
            // A chunk may be refused only because its manifest has gone back to wait.
            Err(error)
                if may_yield_to_sweep(writer, &error)
                    || (error.is_verdict() && self.awaits_sweep.get() && is_chunk(record)) =>
            {
                self.awaits_sweep.set(true);
                Stage::Verified(admitted.record)
            }
            Err(error) if lacks_room(&error) && !is_last_round => Stage::Admitted(admitted),
            Err(Error::Unavailable(Unavailable::Contended)) if self.may_retry => {
                Stage::Verified(admitted.record)
            }
            Err(error) => Stage::failed(admitted.record, error)?,
        });
        Ok(())
    }
}
