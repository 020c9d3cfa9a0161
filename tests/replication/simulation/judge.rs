//! The checks of what replication promises about the acknowledged writes.
//!
//! The rules here are written from the promise, and share no code with the store.

use std::time::Duration;

use sealkv::{Key, Record};
use sealkv_testkit::{
    clock::{DAY, MINUTE},
    disk::OUTBOX,
};

use super::{
    ledger::{Custody, Write},
    node::{Node, SYNC_INTERVAL},
    trace::brief,
    world::World,
};

/// How long a healed network gets to agree. A session that found nothing new is followed by a pause
/// of up to 16 sync intervals, and news may have to cross a few of those.
const PATIENCE: Duration = Duration::from_secs(2000);
const CHECK_PERIOD: Duration = Duration::from_secs(10);
/// How far ahead of its clock a node takes records.
const LEEWAY: Duration = MINUTE.saturating_mul(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broken {
    /// A reader saw a blob's parts without the rest.
    PartialBlob,
    /// A crash has left rows or indexes that do not fit one another.
    Damaged,
    /// A record left a node with nothing in its place.
    Vanished,
    /// An acknowledged write is not active, beaten, expired or displaced on its node.
    LostWrite,
    /// A write lost to another of the same seq, and its node has no copy.
    UnreportedConflict,
    /// A record is active that a delete, or a revision that has expired, should keep out.
    Revived,
    /// A record is there whose write was never acknowledged.
    Unwritten,
    Disagreement,
    /// An ordinary node holds a key that it neither subscribes to nor wrote.
    OutOfRange,
    NotReady,
    /// An outbox still has an entry, so the node goes on sending it.
    Unsettled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub broken: Broken,
    pub detail: String,
}

impl Broken {
    pub fn unless(self, holds: bool, detail: impl FnOnce() -> String) -> Result<(), Violation> {
        if holds { Ok(()) } else { Err(Violation { broken: self, detail: detail() }) }
    }
}

impl World {
    /// Runs until the promises hold, and still do a round of syncs later.
    ///
    /// No node takes a record that is dated ahead of its clock. If there is one, its key is judged
    /// in a second round, once its time has come.
    pub fn settle_for_good(&mut self) -> Result<(), Violation> {
        self.settle()?;
        let issue_times = self.ledger.writes.values().flatten().map(|it| it.record.issue_time());
        let wait = issue_times.max().unwrap_or_default().since(self.moment().time);
        if wait.is_zero() {
            return Ok(());
        }
        self.skip(wait);
        self.settle()
    }

    /// The first round of that.
    pub fn settle(&mut self) -> Result<(), Violation> {
        let (deadline, mut kept_since) = (self.now + PATIENCE, None);
        loop {
            self.run_for(CHECK_PERIOD);
            (0..self.nodes.len()).for_each(|node| self.maintain(node));
            self.inspect_records();
            self.ledger.note_displaced(&self.nodes);
            self.ledger.violation.clone().map_or(Ok(()), Err)?;
            match self.check() {
                Ok(()) if self.now >= *kept_since.get_or_insert(self.now) + SYNC_INTERVAL => {
                    return Ok(());
                }
                Ok(()) => {}
                Err(violation) if self.now >= deadline => return Err(violation),
                Err(_) => kept_since = None,
            }
        }
    }

    /// Looks for records that have left a node for no reason.
    pub fn inspect_records(&mut self) {
        // A clock that counts as right may be a little ahead.
        let mut soon = self.moment();
        (soon.time, soon.height.0) = (soon.time + MINUTE, soon.height.0 + 6);
        for (index, node) in self.nodes.iter().enumerate().filter(|(_, it)| it.process.is_some()) {
            self.ledger.inspect_records(index, node, soon);
        }
    }

    /// Checks the nodes that are up and on the side of node 0, which stores everything.
    pub fn check(&self) -> Result<(), Violation> {
        self.ledger.violation.clone().map_or(Ok(()), Err)?;
        let agreed = self.due_records(&self.nodes[0]);
        for record in &agreed {
            let is_its = |write: &Write| write.record == *record || write.chunks.contains(record);
            let is_written = self.ledger.writes_of(&record.key()).iter().any(is_its);
            Broken::Unwritten.unless(is_written, || brief(record))?;
        }
        for (key, writes) in self.ledger.writes.iter().filter(|(key, _)| self.is_due(key)) {
            self.check_key(self.nodes[0].get(&Key::new(key).unwrap()).as_ref(), writes)?;
        }
        let is_present = |&node: &usize| self.is_up(node) && self.nodes[node].side == 0;
        (0..self.nodes.len()).filter(is_present).try_for_each(|node| self.check_node(node, &agreed))
    }

    /// Whether no write of `key` is still dated in the future.
    fn is_due(&self, key: &str) -> bool {
        let latest = self.moment().time + MINUTE;
        self.ledger.writes_of(key).iter().all(|write| write.record.issue_time() <= latest)
    }

    fn due_records(&self, node: &Node) -> Vec<Record> {
        node.records().into_iter().filter(|record| self.is_due(&record.key())).collect()
    }

    /// `active` is what the nodes agree that the key holds.
    fn check_key(&self, active: Option<&Record>, writes: &[Write]) -> Result<(), Violation> {
        for (place, write) in writes.iter().enumerate() {
            let Write { record, node, custody, .. } = write;
            let detail = || format!("{}, of node {node}, in custody of {custody:?}", brief(record));
            if *custody == Custody::Nobody || active == Some(record) {
                continue;
            }
            if let Some(active) = active {
                let is_revived = keeps_out(write, active, self);
                Broken::Revived
                    .unless(!is_revived, || format!("{} despite {}", brief(active), detail()))?;
            }
            if record.is_delete() || write.is_expired(self.moment()) || self.is_displaced(write) {
                continue;
            }
            let is_overwritten = writes[place + 1..].iter().any(|later| later.node == *node);
            let is_beaten = writes.iter().any(|other| self.beats(other, write));
            Broken::LostWrite.unless(is_overwritten || is_beaten, detail)?;

            let is_last_seq =
                writes.iter().all(|it| !it.record.is_delete() && it.record.seq() <= record.seq());
            let is_unreported = is_last_seq
                && !is_overwritten
                && *custody == Custody::Author
                && self.nodes[*node].spec.covers(&record.key())
                && writes.iter().filter(|it| it.record.value() == record.value()).count() == 1
                && active.is_some_and(|active| active.seq() == record.seq());
            Broken::UnreportedConflict.unless(!is_unreported, detail)?;
        }
        Ok(())
    }

    fn is_displaced(&self, write: &Write) -> bool {
        match write.custody {
            Custody::Author => {
                self.nodes[write.node].displaced().iter().any(|it| it.record == write.record)
            }
            _ => self.ledger.ever_displaced.contains(&write.record.hash()),
        }
    }

    /// Whether `winner` is a later write or delete, which may take the key from `loser` for good.
    fn beats(&self, winner: &Write, loser: &Write) -> bool {
        let (new, old, author) = (&winner.record, &loser.record, &self.nodes[loser.node]);
        // A revision that arrives expired never holds its key, but is retired at once.
        let has_met = |node: &Node| {
            node.disk.state().ever_stored.contains(&new.hash())
                || node.disk.has_trace_of(new.fields().signature)
        };
        // A write that was lost with its disk still counts if it had arrived somewhere else.
        if winner.custody == Custody::Nobody && !self.nodes.iter().any(has_met) {
            return false;
        }
        if new.is_delete() {
            return deletes(new, old);
        }
        // An earlier write with a higher seq wins too, but then a copy of the loser must remain:
        // displaced, or active outside its node's subscriptions.
        let is_later = new.issue_time() + LEEWAY >= old.issue_time();
        let remains = || {
            new.value() == old.value()
                || author.get(&Key::new(old.key()).unwrap()).as_ref() == Some(old)
        };
        new.rank() > old.rank() && (is_later || loser.custody == Custody::Others || remains())
    }

    fn check_node(&self, index: usize, agreed: &[Record]) -> Result<(), Violation> {
        let node @ Node { spec, .. } = &self.nodes[index];
        Broken::NotReady.unless(node.replica().is_ready(), || format!("node {index}"))?;
        let (held, others): (Vec<_>, Vec<_>) =
            self.due_records(node).into_iter().partition(|record| spec.covers(&record.key()));
        for record in others {
            // The source's answer about an own write can be the record that has beaten it.
            let is_own = self.ledger.writes_of(&record.key()).iter().any(|it| it.node == index);
            Broken::OutOfRange.unless(is_own, || format!("node {index}: {}", brief(&record)))?;
        }
        let wanted = Vec::from_iter(agreed.iter().filter(|it| spec.covers(&it.key())).cloned());
        Broken::Disagreement.unless(held == wanted, || {
            let only = |these: &[Record], those: &[Record]| {
                Vec::from_iter(these.iter().filter(|it| !those.contains(it)).map(brief))
            };
            let (extra, missing) = (only(&held, &wanted), only(&wanted, &held));
            format!("node {index} has {extra:?} and lacks {missing:?}")
        })?;
        let keys = node.disk.rows(OUTBOX).into_iter().map(|key| String::from_utf8(key).unwrap());
        let waiting = Vec::from_iter(keys.filter(|key| self.is_due(key)));
        Broken::Unsettled.unless(waiting.is_empty(), || {
            let view = node.store().view().unwrap();
            let held = view.get_retained(&Key::new(&waiting[0]).unwrap()).unwrap();
            format!(
                "node {index}: {waiting:?}, of which the first holds {:?}",
                held.as_ref().map(brief)
            )
        })
    }
}

fn deletes(command: &Record, record: &Record) -> bool {
    record.seq() <= command.seq() && record.issue_time() < command.issue_time() + 7 * DAY
}

/// Whether `write` is a delete of `active`, or a revision that replaced it and has expired.
fn keeps_out(write: &Write, active: &Record, world: &World) -> bool {
    let record = &write.record;
    let is_older = active.issue_time() <= record.issue_time();
    if record.key().starts_with("/tmp/") {
        // Such a key remembers a delete only for its window, which no older record outlives, and
        // not beside a record that has taken the key from it.
        let is_successor = |other: &Write| {
            other.node == write.node
                && other.at >= write.at
                && !other.record.is_delete()
                && other.record.seq() > record.seq()
        };
        let is_forgotten = world.ledger.writes_of(&record.key()).iter().any(is_successor);
        return record.is_delete() && is_older && deletes(record, active) && !is_forgotten;
    }
    if record.is_delete() {
        return deletes(record, active);
    }
    // A revision that was beaten in its lifetime leaves it to the winner to keep `active` out. The
    // winner fails at that if it is dated before `active`, is lost with a disk, or is displaced by a
    // Mirror, which takes the key back to what its source has.
    let is_failed_winner = |other: &Write| {
        other.record.rank() > record.rank()
            && world.nodes[write.node].disk.state().ever_stored.contains(&other.record.hash())
            && other.node != write.node
            && (other.custody == Custody::Nobody || other.record.issue_time() < active.issue_time())
    };
    write.custody == Custody::Author
        && !world.ledger.writes_of(&record.key()).iter().any(is_failed_winner)
        && !world.ledger.was_rolled_back(write)
        && write.replaced.as_ref() == Some(active)
        && is_older
        && record.is_expired(world.moment())
}
