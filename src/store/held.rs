//! Peers send much that is here already, which needs no second signature check.

use super::{Intake, Outcome, Store, intake::Stage, rows::Rows};
use crate::{Record, Result};

/// Looking for a record costs a quarter of checking it, which a stream of news would waste.
const SAMPLE_RECORDS: usize = 8;

pub(super) struct Held {
    rows: Rows,
    /// The peer is a trusted source, so its copy of a record in the outbox is news.
    confirms: bool,
}

impl Held {
    pub fn new(store: &Store, confirms: bool) -> Result<Self> {
        Ok(Self { rows: store.0.database.read()?, confirms })
    }

    /// Whether the store has any of a few evenly spaced records of `intake`.
    pub fn is_in_sample(&self, intake: &Intake) -> Result<bool> {
        for stage in intake.stages().step_by(intake.len().div_ceil(SAMPLE_RECORDS).max(1)) {
            if matches!(stage, Stage::Decoded(record) if self.has(record)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Calls each record unchanged that the store has, even if it could not be admitted today.
    /// For the admitted ones the commit does that.
    pub fn settle(&self, intake: &mut Intake) -> Result<()> {
        let unchanged = |record| Stage::Done(record, Ok(Outcome::Unchanged));
        intake.advance(|stage| {
            Ok(match stage {
                Stage::Decoded(record) | Stage::Done(record, Err(_)) if self.has(&record)? => {
                    unchanged(record)
                }
                Stage::Verified(record) if self.has(&record)? => unchanged(record.into_record()),
                other => other,
            })
        })
    }

    fn has(&self, record: &Record) -> Result<bool> {
        Ok(self.rows.slot(record.key_bytes())?.holds(record)
            && !(self.confirms && self.rows.is_in_outbox(record)?))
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
            let source = Source::Peer { connection: 1, confirms: false };
            let mut intake = Intake::of(source, Announce::Nothing, records);
            intake.check(&closed).unwrap();
            for (record, verdict) in intake.into_verdicts() {
                assert_eq!(verdict.ok(), (record == held).then_some(Outcome::Unchanged));
            }
        }
    }
}
