//! Records on their way in. Every source takes this one road: decoded, verified, admitted, and
//! then committed.

use std::mem;

use super::{
    admit::{Admission, Admitted},
    batch::{Batch, BatchOutcome, Expected, naming_key},
    candidate::Announce,
    context::Context,
    timing::Timing,
    upkeep,
};
use crate::{
    Error, Result,
    db::Rows,
    record::Record,
    store::{
        rules::{
            fate,
            source::{Outcome, Source},
        },
        schema::slot::Slot,
    },
    verify::{VERIFY_RUN, Verified},
};

/// How many of a peer's records are looked up to guess whether the store has the rest.
const SAMPLE_RECORDS: usize = 8;

/// Some records from one source. Each stage of their way can run on another thread.
#[derive(Debug)]
pub(crate) struct Intake {
    pub source: Source,
    pub(super) items: Vec<IntakeItem>,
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
enum Services {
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
        self.items.push(IntakeItem {
            stage: Some(Stage::Decoded(record)),
            announce,
            is_covered: false,
        });
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The memory that the records take.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Verifies the records, and admits those that need no other service. It does not block.
    pub fn check(&mut self, context: &Context) -> Result<()> {
        let Source::Peer { is_source, .. } = self.source else {
            self.verify(context)?;
            return self.admit(context, Services::NotAsked);
        };
        // Peers resend many records that the store holds, and those need no signature check. But
        // looking for one costs a quarter of checking it, so a sample decides which goes first.
        let known = KnownRecords { context, rows: context.rows()?, is_source };
        let is_mostly_known = self.has_known_sample(&known)?;
        if is_mostly_known {
            self.finish_known(&known)?;
        }
        self.verify(context)?;
        self.admit(context, Services::NotAsked)?;
        if !is_mostly_known {
            self.finish_known(&known)?;
        }
        Ok(())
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

    /// Takes out the admitted records that `is_wanted` picks. The result has an element for each
    /// record, which is `None` if that record stays.
    pub fn withdraw(&mut self, is_wanted: impl Fn(&Record) -> bool) -> Vec<Option<Record>> {
        let mut withdrawn = Vec::with_capacity(self.items.len());
        for item in &mut self.items {
            match item.stage.take() {
                Some(Stage::Admitted(Admitted { record, .. })) if is_wanted(&record) => {
                    withdrawn.push(Some(record.into_record()));
                }
                stage => {
                    item.stage = stage;
                    withdrawn.push(None);
                }
            }
        }
        self.items.retain(|item| item.stage.is_some());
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

    fn verify(&mut self, context: &Context) -> Result<()> {
        let timing = Timing::new(context, self.source);
        for run in self.items.chunks_mut(VERIFY_RUN) {
            let mut decoded = Vec::with_capacity(run.len());
            for item in run.iter_mut() {
                match item.stage.take() {
                    Some(Stage::Decoded(record)) => match timing.check_ttl(&record) {
                        Ok(()) => decoded.push(record),
                        Err(doubt) => item.stage = Some(Stage::Done(record, Err(doubt.into()))),
                    },
                    other => item.stage = other,
                }
            }
            let verdicts = context.verifier.check(decoded, timing.now, self.source.is_replica());
            let emptied = run.iter_mut().filter(|item| item.stage.is_none());
            for (item, verdict) in emptied.zip(verdicts) {
                item.stage = Some(match timing.reconsider(verdict)? {
                    Ok(record) => Stage::Verified(record),
                    Err((record, refusal)) => Stage::Done(record, Err(refusal.into())),
                });
            }
        }
        Ok(())
    }

    fn admit(&mut self, context: &Context, services: Services) -> Result<()> {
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

    /// Whether the store has any of a few evenly spaced records.
    fn has_known_sample(&self, known: &KnownRecords<'_>) -> Result<bool> {
        for stage in self.stages().step_by(self.len().div_ceil(SAMPLE_RECORDS).max(1)) {
            if matches!(stage, Stage::Decoded(record) if known.contains(record)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Calls each record unchanged that the store has, even one that it would refuse today.
    /// Admitted records are left alone, since the commit finds the same.
    fn finish_known(&mut self, known: &KnownRecords<'_>) -> Result<()> {
        self.advance(|stage| {
            let record = match stage {
                Stage::Decoded(record) | Stage::Done(record, Err(_))
                    if known.contains(&record)? =>
                {
                    record
                }
                Stage::Verified(record) if known.contains(&record)? => record.into_record(),
                other => return Ok(other),
            };
            Ok(Stage::Done(record, Ok(Outcome::Unchanged)))
        })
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

/// Tells which of a peer's records would change nothing.
struct KnownRecords<'a> {
    context: &'a Context,
    rows: Rows,
    /// Whether the peer is a source. If so, its copy of a record settles that key's errand, and
    /// must not be skipped.
    is_source: bool,
}

impl KnownRecords<'_> {
    fn contains(&self, record: &Record) -> Result<bool> {
        if !Slot::get(&self.rows, record.key_bytes())?.holds(record) {
            return Ok(false);
        }
        let replication = &self.context.replication;
        Ok(!self.is_source || replication.errand(&self.rows, record.key_bytes())?.is_none())
    }
}

#[cfg(all(test, feature = "memory"))]
mod tests {
    use std::sync::Arc;

    use crate::{
        Draft, Key, Options, Signer,
        record::Timestamp,
        store::{Announce, FeePolicy, Intake, Outcome, Source},
    };

    #[test]
    fn a_held_record_is_unchanged_wherever_it_lies_among_refused_ones() {
        let (backend, me) = (Arc::new(sealkv_memory::Memory::new()), Signer::generate().unwrap());
        let sign = |number: usize| {
            let key = Key::personal(me.account_id(), &number.to_string()).unwrap();
            Draft::new(&key, "value").sign(&me, 1, Timestamp(1)).unwrap()
        };
        let (held, others) = (sign(0), Vec::from_iter((1..20).map(sign)));
        let open = Options::default().open_backend(backend.clone()).unwrap();
        open.put(held.clone()).unwrap();
        let mut options = Options::default();
        options.policy.fees = Some(FeePolicy::Closed);
        let closed = options.open_backend(backend).unwrap();

        for place in 0..=others.len() {
            let mut records = others.clone();
            records.insert(place, held.clone());
            let source = Source::Peer { connection: 1, is_source: false };
            let mut intake = Intake::of(source, Announce::Nothing, records);
            intake.check(closed.context()).unwrap();
            for (record, verdict) in intake.into_verdicts() {
                assert_eq!(verdict.ok(), (record == held).then_some(Outcome::Unchanged));
            }
        }
    }
}
