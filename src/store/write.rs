//! Writing, as the library offers it.

use std::{mem, thread};

use crossbeam_channel::{Receiver, Sender, bounded, select};
use parking_lot::Mutex;

use super::{Announce, Intake, Outcome, Source, Store};
use crate::{
    Result,
    record::{Draft, Key, Record, Signer},
};

/// Fewer records than this are checked faster than a thread starts.
const MIN_RECORDS_PER_THREAD: usize = 32;
/// How often a write signs again after losing its seq to a concurrent one.
const MAX_SIGNINGS: usize = 8;

/// A record that the store signed, and what became of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The record; for a blob, its manifest.
    pub record: Record,
    /// [`Outcome::Unchanged`] only if the key's seq can go no higher, or others kept winning.
    pub outcome: Outcome,
    /// It may expire before the record that it replaced, which a peer could then bring back.
    pub ends_earlier: bool,
}

/// Lets concurrent callers share a commit: whoever has the turn commits all that is waiting.
pub(super) struct Combiner {
    waiting: Mutex<Vec<(Intake, Sender<Result<Intake>>)>>,
    /// A lock that can be waited for together with an answer.
    turn: (Sender<()>, Receiver<()>),
}

impl Store {
    /// Checks `record` and stores it durably if it wins its key. Delete commands work too.
    pub fn put(&self, record: Record) -> Result<Outcome> {
        self.put_many([record])?.pop().expect("each record has a verdict")
    }

    /// Checks `records` on all cores and stores the winners in one durable commit.
    ///
    /// Each gets its own verdict, in order. The outer error is a failure of the store itself.
    pub fn put_many(
        &self,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<Vec<Result<Outcome>>> {
        let records = Vec::from_iter(records);
        let share = records.len().div_ceil(self.0.threads.get()).max(MIN_RECORDS_PER_THREAD);
        let (mut records, mut group) = (records.into_iter(), Vec::new());
        while records.len() > 0 {
            group.push(Intake::of(Source::Local, Announce::Write, records.by_ref().take(share)));
        }
        let prepare = |intake: &mut Intake| intake.check(self).and_then(|()| intake.look_up(self));
        if let [only] = &mut group[..] {
            prepare(only)?;
            *only = self.0.combiner.commit(self, mem::replace(only, Intake::new(Source::Local)))?;
        } else {
            thread::scope(|scope| {
                let workers = group.iter_mut().map(|intake| scope.spawn(|| prepare(intake)));
                let workers = Vec::from_iter(workers);
                workers
                    .into_iter()
                    .try_for_each(|worker| worker.join().expect("checks do not panic"))
            })?;
        }
        self.finish(&mut group)?;

        let verdicts = group.into_iter().flat_map(Intake::into_verdicts);
        let settle = |(record, verdict): (Record, _)| match verdict {
            Ok(Outcome::Pending) => self.0.database.read()?.fate_of_part(&record).map(Ok),
            verdict => Ok(verdict),
        };
        verdicts.map(settle).collect()
    }

    /// Signs `draft` with its key's next seq and stores it.
    pub fn write(&self, signer: &Signer, draft: &Draft) -> Result<Written> {
        self.sign_and_put(signer, draft.key(), |seq| {
            Ok(vec![draft.sign(signer, seq, self.now().time)?])
        })
    }

    /// Cuts the draft's value into a blob, signs its parts and stores them all or none.
    ///
    /// The draft's key is the manifest's, from [`Key::blob`].
    pub fn write_blob(&self, signer: &Signer, draft: &Draft) -> Result<Written> {
        let limits = &self.0.policy.blobs;
        self.sign_and_put(signer, draft.key(), |seq| {
            Ok(draft.sign_blob(signer, seq, self.now().time, limits)?)
        })
    }

    /// Signs and stores a command to delete `key`, or the blob whose manifest it is.
    pub fn delete(&self, signer: &Signer, key: &Key) -> Result<Written> {
        self.write(signer, &Draft::delete(key))
    }

    /// Takes checked intakes to their verdicts, on the calling thread.
    pub(crate) fn finish(&self, group: &mut [Intake]) -> Result<()> {
        while !group.iter().all(Intake::is_done) {
            let mut waiting = group.iter_mut().filter(|intake| intake.needs_look_up());
            waiting.try_for_each(|intake| intake.look_up(self))?;
            self.commit(&mut *group)?;
        }
        Ok(())
    }

    fn sign_and_put(
        &self,
        signer: &Signer,
        key: &Key,
        sign: impl Fn(u64) -> Result<Vec<Record>>,
    ) -> Result<Written> {
        let mut signings = 1..MAX_SIGNINGS;
        let mut may_start_again = key.shape().owned_path().is_some();
        loop {
            let view = self.view()?;
            let (mut seq, replaced) = (view.next_seq(key)?, view.get(key)?);
            // A name's new owner wins with any seq, and must not inherit one with no room above.
            if mem::take(&mut may_start_again) && seq > u64::MAX / 2 {
                let held = view.rows.slot(key.as_ref())?;
                if held.record().is_some_and(|held| held.account_id() != signer.account_id()) {
                    seq = 1;
                }
            }
            drop(view);
            let records = sign(seq)?;
            let record = records[0].clone();
            let mut verdicts = self.put_many(records)?.into_iter();
            let outcome = verdicts.next().expect("each record has a verdict")?;
            if outcome != Outcome::Unchanged {
                verdicts.try_for_each(|verdict| verdict.map(drop))?;
            }
            if outcome != Outcome::Unchanged || seq == u64::MAX || signings.next().is_none() {
                let ends_earlier = replaced.is_some_and(|replaced| record.ends_before(&replaced));
                return Ok(Written { record, outcome, ends_earlier });
            }
        }
    }
}

impl Combiner {
    pub fn commit(&self, store: &Store, intake: Intake) -> Result<Intake> {
        let (reply, answer) = bounded(1);
        self.waiting.lock().push((intake, reply));
        loop {
            select! {
                recv(answer) -> intake => return intake.expect("a commit does not panic"),
                send(self.turn.0, ()) -> _ => self.take_turn(store),
            }
        }
    }

    fn take_turn(&self, store: &Store) {
        let waiting = mem::take(&mut *self.waiting.lock());
        let (mut group, replies): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
        let committed = store.commit(&mut group);
        for (intake, reply) in group.into_iter().zip(replies) {
            // Each channel has room for its one answer, and its caller is waiting.
            let _ = reply.send(committed.clone().map(|()| intake));
        }
        let _ = self.turn.1.recv();
    }
}

impl Default for Combiner {
    fn default() -> Self {
        Self { waiting: Mutex::default(), turn: bounded(1) }
    }
}
