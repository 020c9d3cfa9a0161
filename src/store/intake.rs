//! The one road into the store: decoded, verified, admitted, committed.

use std::mem;

use sealkv_backend::Durability;
use serde::Serialize;

use super::{
    Store,
    admit::{Admitted, Gate},
    batch::Terms,
    held::Held,
    writer::{Candidate, Writer},
};
use crate::{
    Error, Result, Unavailable,
    record::{Cause, Event, Record},
    verify::Verified,
};

/// How often a write is admitted before it gives up on a name that keeps changing.
const MAX_ATTEMPTS: u8 = 3;
/// How many signatures share one inversion.
const VERIFY_RUN: usize = 128;

/// What became of a record that broke no rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// It changed the store.
    Stored,
    /// The store already had it, or something that outranks it.
    Unchanged,
    /// It is a part of an incomplete blob, and waits unseen for the others for a limited time.
    Pending,
}

/// Where records come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// A library call or REST.
    Local,
    /// A file, in which a blob's chunks may come before its manifest.
    Import,
    /// `confirms` says that the peer is a trusted source, so what it shows is safe there.
    Peer { connection: u64, confirms: bool },
    /// A Mirror, or else a snapshot.
    Staged { is_mirror: bool },
}

/// What peers are told if a record changes the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Announce {
    Nothing,
    /// The event that fits what it replaced.
    Write,
    As(Event),
}

/// Records of one source on their way in. Each stage can run on another thread.
#[derive(Debug)]
pub(crate) struct Intake {
    source: Source,
    items: Vec<Item>,
    size_bytes: usize,
    attempts: u8,
    /// Set if the records are stored all or none.
    pub(super) terms: Option<Terms>,
}

#[derive(Debug)]
struct Item {
    /// `None` only while it moves from one stage to the next.
    stage: Option<Stage>,
    announce: Announce,
}

#[derive(Debug)]
pub(super) enum Stage {
    Decoded(Record),
    Verified(Verified),
    Admitted(Admitted),
    Done(Record, Result<Outcome>),
}

impl Source {
    /// Whether another node has accepted the records before.
    pub fn is_replica(self) -> bool {
        matches!(self, Self::Peer { .. } | Self::Staged { is_mirror: true })
    }
}

impl Intake {
    /// What a record takes in memory here, besides its bytes.
    pub const ITEM_BYTES: usize = size_of::<Item>() + 32;

    pub fn new(source: Source) -> Self {
        Self { source, items: Vec::new(), size_bytes: 0, attempts: 0, terms: None }
    }

    pub fn of(
        source: Source,
        announce: Announce,
        records: impl IntoIterator<Item = Record>,
    ) -> Self {
        let (mut intake, records) = (Self::new(source), records.into_iter());
        intake.items.reserve_exact(records.size_hint().0);
        records.for_each(|record| intake.push(record, announce));
        intake
    }

    pub fn push(&mut self, record: Record, announce: Announce) {
        self.size_bytes += Self::ITEM_BYTES + record.as_bytes().len();
        self.items.push(Item { stage: Some(Stage::Decoded(record)), announce });
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The memory that the records take.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Verifies the records, and admits those that need no other service. It does not block.
    pub fn check(&mut self, store: &Store) -> Result<()> {
        let Source::Peer { confirms, .. } = self.source else { return self.judge(store) };
        let held = Held::new(store, confirms)?;
        if held.is_in_sample(self)? {
            held.settle(self)?;
            self.judge(store)
        } else {
            self.judge(store)?;
            held.settle(self)
        }
    }

    fn judge(&mut self, store: &Store) -> Result<()> {
        let (now, from_peer) = (store.now(), self.source.is_replica());
        for run in self.items.chunks_mut(VERIFY_RUN) {
            let mut decoded = Vec::with_capacity(run.len());
            for item in run.iter_mut() {
                match item.stage.take() {
                    Some(Stage::Decoded(record)) => decoded.push(record),
                    other => item.stage = other,
                }
            }
            let verdicts = store.0.verifier.check(decoded, now, from_peer);
            for (item, verdict) in run.iter_mut().filter(|item| item.stage.is_none()).zip(verdicts)
            {
                item.stage = Some(match verdict {
                    Ok(record) => Stage::Verified(record),
                    Err((record, refusal)) => Stage::Done(record, Err(refusal.into())),
                });
            }
        }
        self.admit(store, false)
    }

    /// Whether [`look_up`](Self::look_up) must run before the next commit.
    pub fn needs_look_up(&self) -> bool {
        self.items.iter().any(|item| matches!(item.stage, Some(Stage::Verified(_))))
    }

    /// Admits the rest, which may wait for the resolver or the chain.
    pub fn look_up(&mut self, store: &Store) -> Result<()> {
        self.admit(store, true)
    }

    pub fn is_done(&self) -> bool {
        self.items.iter().all(|item| matches!(item.stage, Some(Stage::Done(..))))
    }

    #[cfg(feature = "node")]
    pub fn source(&self) -> Source {
        self.source
    }

    /// The verdicts that are in.
    #[cfg(feature = "node")]
    pub fn verdicts(&self) -> impl Iterator<Item = &Result<Outcome>> {
        self.items.iter().filter_map(|item| match &item.stage {
            Some(Stage::Done(_, verdict)) => Some(verdict),
            _ => None,
        })
    }

    /// Each record with its verdict, in the order in which they came.
    pub fn into_verdicts(self) -> impl Iterator<Item = (Record, Result<Outcome>)> {
        self.into_stages().map(|stage| match stage {
            Stage::Done(record, verdict) => (record, verdict),
            _ => unreachable!("verdicts are read only when all are in"),
        })
    }

    pub(super) fn into_stages(self) -> impl Iterator<Item = Stage> {
        self.items.into_iter().filter_map(|item| item.stage)
    }

    pub(super) fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.items.iter().filter_map(|item| item.stage.as_ref())
    }

    pub(super) fn clear(&mut self) {
        self.items.clear();
    }

    pub(super) fn may_retry(&self) -> bool {
        self.attempts < MAX_ATTEMPTS
    }

    /// Takes out the admitted records that `is_wanted` picks, with `None` for each that stays.
    pub(super) fn withdraw(&mut self, is_wanted: impl Fn(&Record) -> bool) -> Vec<Option<Record>> {
        let take = |item: &mut Item| {
            item.admitted().filter(|record| is_wanted(record))?;
            let Stage::Admitted(admitted) = item.stage.take()? else { return None };
            Some(admitted.record.into_record())
        };
        let taken = self.items.iter_mut().map(take).collect();
        self.items.retain(|item| item.stage.is_some());
        taken
    }

    fn admit(&mut self, store: &Store, may_block: bool) -> Result<()> {
        let mut gate = Gate::new(&store.0);
        self.advance(|stage| match stage {
            Stage::Verified(record) if may_block || !gate.may_block(&record) => {
                match gate.admit(&record) {
                    Ok(grant) => Ok(Stage::Admitted(Admitted { record, grant })),
                    Err(error) => refuse(record, error),
                }
            }
            other => Ok(other),
        })
    }

    pub(super) fn advance(&mut self, mut next: impl FnMut(Stage) -> Result<Stage>) -> Result<()> {
        self.items.iter_mut().try_for_each(|item| {
            item.stage = item.stage.take().map(&mut next).transpose()?;
            Ok(())
        })
    }
}

impl Store {
    /// Writes the admitted records of `group` in one durable commit.
    ///
    /// A record whose name changed hands meanwhile needs a look-up again. After an error that
    /// is returned, the intakes are of no further use.
    pub(crate) fn commit<'a>(&self, group: impl IntoIterator<Item = &'a mut Intake>) -> Result<()> {
        let (mut queue, mut batches) = (Vec::new(), Vec::new());
        for intake in group {
            intake.attempts += 1;
            if intake.terms.is_some() {
                batches.extend(intake.settle_refused().then_some(intake));
                continue;
            }
            let (source, may_retry) = (intake.source, intake.may_retry());
            let admitted = intake.items.iter_mut().filter(|item| item.admitted().is_some());
            queue.extend(admitted.map(|item| Queued { item, source, may_retry }));
        }
        if queue.is_empty() && batches.is_empty() {
            return Ok(());
        }
        // In key order the backend visits each page once.
        queue.sort_by(|a, b| a.item.place().cmp(b.item.place()));
        self.0.transact(Durability::Synced, |writer| {
            // Sorting may have put a record before the delete that makes room for it.
            for is_last_chance in [false, true] {
                for queued in mem::take(&mut queue) {
                    queue.extend(queued.write(writer, is_last_chance)?);
                    writer.step()?;
                }
            }
            batches.into_iter().try_for_each(|batch| batch.write_batch(writer))
        })
    }
}

struct Queued<'a> {
    item: &'a mut Item,
    source: Source,
    may_retry: bool,
}

impl Queued<'_> {
    /// Returns itself if it should be tried again at the end of the group.
    fn write(self, writer: &mut Writer<'_>, is_last_chance: bool) -> Result<Option<Self>> {
        let Some(Stage::Admitted(Admitted { record, grant })) = self.item.stage.take() else {
            return Ok(None);
        };
        let (source, announce) = (self.source, self.item.announce);
        let verdict = writer.recheck_owner(&record, grant.resolution.as_deref()).and_then(|()| {
            writer.apply(Candidate { record: &record, capacity: grant.capacity, source, announce })
        });
        let stage = match verdict {
            Ok(outcome) => Stage::Done(record.into_record(), Ok(outcome)),
            Err(error) if lacks_room(&error) && !is_last_chance => {
                Stage::Admitted(Admitted { record, grant })
            }
            Err(Error::Unavailable(Unavailable::Contended)) if self.may_retry => {
                Stage::Verified(record)
            }
            Err(error) => refuse(record, error)?,
        };
        let is_waiting = matches!(stage, Stage::Admitted(_));
        self.item.stage = Some(stage);
        Ok(is_waiting.then_some(self))
    }
}

impl Item {
    fn admitted(&self) -> Option<&Record> {
        if let Some(Stage::Admitted(admitted)) = &self.stage {
            Some(&admitted.record)
        } else {
            None
        }
    }

    /// What it sorts by: its key, except that a blob's parts and a mailbox's mail keep their order.
    fn place(&self) -> &[u8] {
        let key = self.admitted().map_or(&[][..], Record::key_bytes);
        if !key.starts_with(b"/blob/") && !key.starts_with(b"/mail/") {
            return key;
        }
        let mut slashes = key.iter().enumerate().filter(|(_, byte)| **byte == b'/');
        slashes.nth(3).map_or(key, |(end, _)| &key[..end])
    }
}

/// Whether a record was refused for want of room that another of its group may yet free.
pub(super) fn lacks_room(error: &Error) -> bool {
    matches!(error.cause(), Some(Cause::MailboxFull | Cause::FeeCapacityExceeded))
}

/// Ends one record's road, unless the error ends everyone's.
fn refuse(record: Verified, error: Error) -> Result<Stage> {
    if error.is_verdict() { Ok(Stage::Done(record.into_record(), Err(error))) } else { Err(error) }
}
