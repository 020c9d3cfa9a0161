//! Checking an intake: verifying its records, except those that the store has already.
//!
//! The records go to the verifier a few at a time, in runs. So a long intake can pause, and several
//! short ones can share the verifier's lanes. Nothing here blocks.

use std::ops::Range;

use super::{
    context::Context,
    intake::{Intake, Services, Stage},
    timing::Timing,
};
use crate::{
    Result,
    db::Rows,
    record::Record,
    store::{
        rules::source::{Outcome, Source},
        schema::slot::Slot,
    },
    verify::{CheckResult, Unchecked, VERIFY_RUN},
};

/// One in this many of a peer's records is looked up, to guess whether the store has the rest.
const SAMPLE_STEP: usize = 50;

/// Some consecutive items of an intake, while their records are with the verifier.
struct Run<'a> {
    intake: &'a mut Intake,
    timing: Timing<'a>,
    items: Range<usize>,
    /// How many records the verifier has. Their items have no stage meanwhile.
    lent: usize,
}

impl Intake {
    /// Verifies the records, and admits those that need no other service.
    pub fn check(&mut self, context: &Context) -> Result<()> {
        while self.needs_check() {
            Self::check_together([&mut *self], context, VERIFY_RUN).remove(0)?;
        }
        Ok(())
    }

    /// Takes the [check](Self::check) of each intake further by at most `max_records`, with one
    /// call to the verifier. Returns a result for each.
    pub fn check_together<'a>(
        intakes: impl IntoIterator<Item = &'a mut Self>,
        context: &'a Context,
        max_records: usize,
    ) -> Vec<Result<()>> {
        let mut records = Vec::new();
        let begin = |intake| Run::begin(intake, context, max_records, &mut records);
        let runs = Vec::from_iter(intakes.into_iter().map(begin));
        let mut verdicts = context.verifier.check_each(records).into_iter();
        let end = |run: Result<Run<'_>>| {
            let run = run?;
            let own = Vec::from_iter(verdicts.by_ref().take(run.lent));
            run.end(context, own)
        };
        runs.into_iter().map(end).collect()
    }

    /// Whether the store has any of a few evenly spaced records.
    fn has_known_sample(&self, known: &KnownRecords<'_>) -> Result<bool> {
        for stage in self.stages().step_by(SAMPLE_STEP) {
            if matches!(stage, Stage::Decoded(record) if known.contains(record)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives the outcome `Unchanged` to each record that the store has, even to one that it would
    /// refuse today. Admitted records are left alone, since the commit gives them that outcome.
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

impl<'a> Run<'a> {
    /// Moves the next records of `intake` to `records`. After an error it has moved none.
    fn begin(
        intake: &'a mut Intake,
        context: &'a Context,
        max_records: usize,
        records: &mut Vec<Unchecked>,
    ) -> Result<Self> {
        // Peers resend many records that the store holds, and those need no signature check. But
        // looking for one costs nearly as much as checking it, so they are looked for first only
        // if the store has one from a sample.
        if intake.checked == 0
            && let Some(known) = KnownRecords::of(intake.source, context)?
            && intake.has_known_sample(&known)?
        {
            intake.finish_known(&known)?;
            intake.has_skipped_known = true;
        }

        let timing = Timing::new(context, intake.source);
        let from_peer = intake.source.is_replica();
        let mut items = intake.checked..intake.checked;
        let mut lent = 0;
        while lent < max_records
            && let Some(item) = intake.items.get_mut(items.end)
        {
            items.end += 1;
            match item.stage.take() {
                Some(Stage::Decoded(record)) => match timing.check_ttl(&record) {
                    Ok(()) => {
                        records.push(Unchecked { record, now: timing.now, from_peer });
                        lent += 1;
                    }
                    Err(doubt) => item.stage = Some(Stage::Done(record, Err(doubt.into()))),
                },
                other => item.stage = other,
            }
        }
        Ok(Self { intake, timing, items, lent })
    }

    /// Takes the verifier's verdicts. After the last run of an intake, it admits the records.
    fn end(self, context: &Context, verdicts: Vec<CheckResult>) -> Result<()> {
        let Self { intake, timing, items, .. } = self;
        intake.checked = items.end;
        let emptied = intake.items[items].iter_mut().filter(|item| item.stage.is_none());
        for (item, verdict) in emptied.zip(verdicts) {
            item.stage = Some(match timing.reconsider(verdict)? {
                Ok(record) => Stage::Verified(record),
                Err((record, refusal)) => Stage::Done(record, Err(refusal.into())),
            });
        }
        if intake.needs_check() {
            return Ok(());
        }
        intake.admit(context, Services::NotAsked)?;
        if !intake.has_skipped_known
            && let Some(known) = KnownRecords::of(intake.source, context)?
        {
            intake.finish_known(&known)?;
        }
        Ok(())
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

impl<'a> KnownRecords<'a> {
    /// `None` unless the source is a peer.
    fn of(source: Source, context: &'a Context) -> Result<Option<Self>> {
        let Source::Peer { is_source, .. } = source else { return Ok(None) };
        Ok(Some(Self { context, rows: context.rows()?, is_source }))
    }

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
