//! Records on their way in. Wherever they come from, they pass the same stages: decoded, verified,
//! admitted, and then committed.

use std::mem;

use super::{
    admit::{Admission, Admitted},
    batch::{Batch, BatchOutcome, Expected, naming_key},
    candidate::Announce,
    context::Context,
    upkeep,
};
use crate::{
    Error, Result,
    record::Record,
    store::rules::{
        fate,
        source::{Outcome, Source},
    },
    verify::Verified,
};

/// Some records from one source. Each stage of their way can run on another thread.
#[derive(Debug)]
pub(crate) struct Intake {
    pub source: Source,
    pub(super) items: Vec<IntakeItem>,
    /// How many of the items have been through the verifier, or were found not to need it.
    pub(super) checked: usize,
    /// Whether the records that the store has were finished before any was verified.
    pub(super) has_skipped_known: bool,
    /// Set if the records are a conditional batch, and so are stored all or none.
    pub(super) batch: Option<BatchState>,
    /// How many commits the records have been through. A name that changes hands between
    /// admission and the commit sends them round again.
    pub(super) attempts: u8,
    /// Whether some records found no room while a sweep was unfinished, and wait for its end.
    pub(super) awaits_sweep: bool,
    size_bytes: usize,
}

#[derive(Debug)]
pub(super) struct IntakeItem {
    /// `None` only while it moves from one stage to the next.
    pub stage: Option<Stage>,
    pub announce: Announce,
    /// Whether the commit found that a delete or an expired revision keeps the record out.
    pub is_covered: bool,
}

/// How far a record has come. Only the check of each stage can make that stage's type.
#[derive(Debug)]
pub(super) enum Stage {
    Decoded(Record),
    Verified(Verified),
    Admitted(Admitted),
    Done(Record, Result<Outcome>),
}

#[derive(Debug)]
pub(super) enum BatchState {
    /// The condition of each record, in order.
    Open(Vec<Expected>),
    Done(Result<BatchOutcome>),
}

/// Whether admission asks the resolver and the chain, which may take long.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Services {
    Asked,
    /// A record that needs them is left for later.
    NotAsked,
}

impl Intake {
    /// What a record takes in memory here, besides its bytes.
    pub const ITEM_BYTES: usize = size_of::<IntakeItem>() + 32;

    pub fn new(source: Source) -> Self {
        Self {
            source,
            items: Vec::new(),
            checked: 0,
            has_skipped_known: false,
            batch: None,
            attempts: 0,
            awaits_sweep: false,
            size_bytes: 0,
        }
    }

    pub fn of(
        source: Source,
        announce: Announce,
        records: impl IntoIterator<Item = Record>,
    ) -> Self {
        let records = records.into_iter();
        let mut intake = Self::new(source);
        intake.items.reserve_exact(records.size_hint().0);
        for record in records {
            intake.push(record, announce);
        }
        intake
    }

    /// An intake whose result is read with [`into_batch_outcome`](Self::into_batch_outcome).
    pub fn of_batch(batch: Batch) -> Result<Self> {
        batch.check()?;
        let (records, expected) = batch.into_parts();
        let mut intake = Self::of(Source::Local, Announce::Write, records);
        intake.batch = Some(BatchState::Open(expected));
        Ok(intake)
    }

    pub fn push(&mut self, record: Record, announce: Announce) {
        self.size_bytes += Self::ITEM_BYTES + record.as_bytes().len();
        self.items.push(IntakeItem::new(Stage::Decoded(record), announce));
    }

    /// Adds a record that was [withdrawn](Self::withdraw_admitted) from another intake. It must not
    /// follow one that is unchecked.
    pub(in crate::store) fn push_admitted(&mut self, admitted: Admitted, announce: Announce) {
        self.size_bytes += Self::ITEM_BYTES + admitted.record.as_bytes().len();
        self.items.push(IntakeItem::new(Stage::Admitted(admitted), announce));
        self.checked += 1;
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The memory that the records take.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Whether some records have yet to be [checked](Self::check).
    pub fn needs_check(&self) -> bool {
        self.checked < self.len()
    }

    /// Whether [`look_up`](Self::look_up) must run before the next commit.
    pub fn needs_look_up(&self) -> bool {
        self.stages().any(|stage| matches!(stage, Stage::Verified(_)))
    }

    /// Admits the rest of the records, which may wait for the resolver, the chain or a sweep.
    pub fn look_up(&mut self, context: &Context) -> Result<()> {
        if mem::take(&mut self.awaits_sweep) {
            upkeep::finish_sweep(context)?;
        }
        self.admit(context, Services::Asked)
    }

    pub fn is_done(&self) -> bool {
        self.stages().all(|stage| matches!(stage, Stage::Done(..)))
    }

    /// The verdicts that have been reached so far.
    #[cfg(feature = "node")]
    pub fn verdicts(&self) -> impl Iterator<Item = &Result<Outcome>> {
        self.stages().filter_map(|stage| match stage {
            Stage::Done(_, verdict) => Some(verdict),
            _ => None,
        })
    }

    /// The keys of the records that a delete or an expired revision has kept out.
    pub fn covered_keys(&self) -> impl Iterator<Item = Vec<u8>> {
        self.items.iter().filter_map(|item| match &item.stage {
            Some(Stage::Done(record, _)) if item.is_covered => {
                Some(fate::object_key(record).into_owned())
            }
            _ => None,
        })
    }

    /// Each record of an intake that is done, with its verdict, in the order in which they came.
    pub fn into_verdicts(self) -> impl Iterator<Item = (Record, Result<Outcome>)> {
        self.into_stages().map(|stage| match stage {
            Stage::Done(record, verdict) => (record, verdict),
            _ => unreachable!("verdicts are read only when all are in"),
        })
    }

    /// What became of a batch that is done.
    pub fn into_batch_outcome(mut self) -> Result<BatchOutcome> {
        self.finish_batch_if_refused();
        match self.batch {
            Some(BatchState::Done(verdict)) => verdict,
            _ => unreachable!("an outcome is read only of a batch that is done"),
        }
    }

    /// Takes the admitted records out of a checked intake. The result has an element for each
    /// record, which is `None` if that record stays.
    pub(in crate::store) fn withdraw_admitted(&mut self) -> Vec<Option<Admitted>> {
        let mut withdrawn = Vec::with_capacity(self.items.len());
        for item in &mut self.items {
            withdrawn.push(match item.stage.take_if(|stage| stage.admitted().is_some()) {
                Some(Stage::Admitted(admitted)) => Some(admitted),
                _ => None,
            });
        }
        self.items.retain(|item| item.stage.is_some());
        self.checked = self.len();
        withdrawn
    }

    pub(super) fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.items.iter().filter_map(|item| item.stage.as_ref())
    }

    pub(super) fn into_stages(self) -> impl Iterator<Item = Stage> {
        self.items.into_iter().filter_map(|item| item.stage)
    }

    /// Replaces each record's stage with what `next` makes of it.
    pub(super) fn advance(&mut self, mut next: impl FnMut(Stage) -> Result<Stage>) -> Result<()> {
        for item in &mut self.items {
            item.stage = item.stage.take().map(&mut next).transpose()?;
        }
        Ok(())
    }

    /// Ends a batch if one of its records has failed.
    pub(super) fn finish_batch_if_refused(&mut self) {
        let failures = self.stages().filter_map(|stage| match stage {
            Stage::Done(record, Err(error)) => Some(naming_key(record, error.clone())),
            _ => None,
        });
        // A lasting refusal is reported before a passing one, as a retry could not help.
        if let Some(error) = failures.min_by_key(Error::is_retryable) {
            self.finish_batch(Err(error));
        }
    }

    pub(super) fn finish_batch(&mut self, verdict: Result<BatchOutcome>) {
        self.batch = Some(BatchState::Done(verdict));
        self.items.clear();
    }

    pub(super) fn admit(&mut self, context: &Context, services: Services) -> Result<()> {
        let may_block = services == Services::Asked;
        let mut admission = Admission::new(context);
        self.advance(|stage| match stage {
            Stage::Verified(record) if may_block || !admission.may_block(&record) => {
                match admission.admit(record) {
                    Ok(admitted) => Ok(Stage::Admitted(admitted)),
                    Err((record, error)) => Stage::failed(record, error),
                }
            }
            other => Ok(other),
        })
    }
}

impl IntakeItem {
    fn new(stage: Stage, announce: Announce) -> Self {
        Self { stage: Some(stage), announce, is_covered: false }
    }
}

impl Stage {
    /// Ends one record's way with `error`. An error of the store itself is passed on instead.
    pub fn failed(record: Verified, error: Error) -> Result<Self> {
        if error.is_verdict() {
            Ok(Self::Done(record.into_record(), Err(error)))
        } else {
            Err(error)
        }
    }

    pub fn admitted(&self) -> Option<&Admitted> {
        if let Self::Admitted(admitted) = self { Some(admitted) } else { None }
    }
}
