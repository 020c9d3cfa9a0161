//! Whether a record or a delete command replaces what its key holds.

use super::Writer;
use crate::{
    Result, Unavailable,
    record::{BlobPart, Cause, Event, Record, Shape},
    store::{
        Announce, Outcome, Source,
        changes::Notice,
        counters::Counter,
        slot::{Slot, Tombstone},
    },
};

/// An admitted record, and how it came.
#[derive(Clone, Copy, Debug)]
pub(in crate::store) struct Candidate<'a> {
    pub record: &'a Record,
    /// How many records its payer may have, if it is paid for.
    pub capacity: Option<u64>,
    pub source: Source,
    pub announce: Announce,
}

impl Candidate<'_> {
    /// What peers are told when `record`, which is this one or a part of its blob, replaces `old`.
    pub(super) fn notice(&self, record: &Record, old: &Slot) -> Notice {
        let event = match self.announce {
            Announce::Nothing => None,
            Announce::As(event) if record.hash() == self.record.hash() => Some(event),
            Announce::As(_) | Announce::Write => Some(Event::of_write(record, old.stored())),
        };
        let origin = if let Source::Peer { connection, .. } = self.source { connection } else { 0 };
        Notice { event, origin }
    }
}

impl Writer<'_> {
    /// Stores the candidate if it wins. An error that is a verdict leaves the active view as it was.
    pub fn apply(&mut self, candidate: Candidate<'_>) -> Result<Outcome> {
        let record = candidate.record;
        let shape = record.shape()?;
        let outcome = if record.is_delete() {
            self.delete(candidate, shape)?
        } else if record.is_expired(self.now) {
            return Err(Cause::Expired.because("it ran out before it could be stored").into());
        } else if let Shape::Blob { path, part, .. } = shape {
            self.put_blob_part(candidate, path, part)?
        } else {
            self.put(candidate, shape)?
        };
        self.update_outbox(candidate, shape, outcome).map(|()| outcome)
    }

    fn put(&mut self, candidate: Candidate<'_>, shape: Shape<'_>) -> Result<Outcome> {
        let record = candidate.record;
        let old = self.rows.slot(record.key_bytes())?;
        if let (Shape::Message { .. }, Some(stored)) = (shape, old.stored()) {
            let is_first_signer = stored.pubkey() == record.pubkey();
            Cause::PermissionDenied
                .unless(is_first_signer, "another sender has this message id")?;
        }
        let is_blocked = match &old {
            Slot::Active(stored) => {
                self.store.shows(&stored.fields(), self.now) && stored.rank() >= record.rank()
            }
            Slot::Deleted(Tombstone { command, .. }) => self.is_under_floor(record, command)?,
            Slot::Lapsed(_) | Slot::Empty => false,
        };
        if is_blocked { Ok(Outcome::Unchanged) } else { self.overwrite(candidate, &old) }
    }

    /// Stores the candidate whatever its rank, if there is room.
    pub(super) fn overwrite(&mut self, candidate: Candidate<'_>, old: &Slot) -> Result<Outcome> {
        let record = candidate.record;
        self.check_room(candidate, &[record], &[old])?;
        self.set(old, &Slot::Active(record.clone()), candidate.notice(record, old))?;
        Ok(Outcome::Stored)
    }

    fn is_under_floor(&self, record: &Record, command: &Record) -> Result<bool> {
        if record.seq() > command.seq() {
            return Ok(false);
        }
        // Under a name another key may start again, but a replay of what a co-signer has
        // deleted is no new start.
        let starts_again = record.shape()?.owned_path().is_some()
            && record.pubkey() != command.pubkey()
            && record.issue_time() >= command.issue_time();
        Ok(!starts_again && !self.has_lost_key(command)?)
    }

    fn delete(&mut self, candidate: Candidate<'_>, shape: Shape<'_>) -> Result<Outcome> {
        let command = candidate.record;
        let old = self.rows.slot(command.key_bytes())?;
        let (is_blocked, found_nothing) = match &old {
            Slot::Active(stored) | Slot::Lapsed(stored) => (stored.seq() > command.seq(), false),
            Slot::Deleted(held) => (held.command.rank() >= command.rank(), held.found_nothing),
            Slot::Empty => (false, true),
        };
        if is_blocked && !old.record().map_or(Ok(false), |held| self.has_lost_key(held))? {
            return Ok(Outcome::Unchanged);
        }
        if matches!(old, Slot::Empty) {
            self.check_absent_deletes(command)?;
        }

        let window = self.store.policy.delete_window;
        let is_relayed = old.stored().is_some() || command.issue_time() + window > self.now.time;
        let mut notice = candidate.notice(command, &old);
        notice.event = notice.event.filter(|_| is_relayed);
        let (command, until) = (command.clone(), self.now.time + window);
        let new = Slot::Deleted(Tombstone { command, until, is_relayed, found_nothing });
        self.set(&old, &new, notice)?;
        if let Shape::Blob { path, part: BlobPart::Manifest, .. } = shape {
            self.drop_chunks(path, 0)?;
            self.drop_pending(path, &[candidate.record.seq()], true)?;
        }
        Ok(Outcome::Stored)
    }

    fn check_absent_deletes(&self, command: &Record) -> Result<()> {
        let policy = &self.store.policy;
        let count = |pubkey| self.rows.tally(&Counter::absent_deletes(pubkey)).map(|t| t.count);
        let has_room = count(command.pubkey())? < policy.absent_deletes_per_signer
            && count(&[])? < policy.absent_deletes;
        if has_room { Ok(()) } else { Err(Unavailable::DeletesFull.into()) }
    }
}
