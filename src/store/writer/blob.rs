//! Blobs as whole generations: parts wait unseen, and the last to arrive swaps them all in.

use sealkv_backend::KeyRange;

use super::{Candidate, Writer};
use crate::{
    Result, Unavailable,
    record::{BlobLimits, BlobPart, Cause, Manifest, Record, Shape},
    store::{
        Outcome, Source,
        changes::Notice,
        pending::{self, Pending},
        rows::column,
        slot::Slot,
    },
};

/// A manifest record and its parsed value.
struct Head {
    record: Record,
    manifest: Manifest,
}

impl Head {
    fn new(record: Record) -> Result<Self> {
        Ok(Self { manifest: Manifest::of(&record, &BlobLimits::NONE)?, record })
    }

    fn takes(&self, index: u32, chunk: &Record) -> bool {
        self.manifest.takes(&self.record, index, chunk)
    }
}

impl Writer<'_> {
    pub(super) fn put_blob_part(
        &mut self,
        candidate: Candidate<'_>,
        path: &str,
        part: BlobPart,
    ) -> Result<Outcome> {
        let record = candidate.record;
        let current = self.rows.slot(BlobPart::Manifest.key(path).as_bytes())?;
        if matches!(&current, Slot::Deleted(floor) if record.seq() <= floor.command.seq()) {
            return Ok(Outcome::Unchanged);
        }
        let waiting = self.rows.pending(&pending::manifest_row(path, record.generation()))?;
        let waiting = waiting.map(|waiting| waiting.record);

        let BlobPart::Chunk(index) = part else {
            let is_beaten = current.active().is_some_and(|head| head.rank() >= record.rank())
                || waiting.is_some_and(|rival| rival.rank() > record.rank());
            if is_beaten {
                return Ok(Outcome::Unchanged);
            }
            return self.complete_or_hold(candidate, path, Some(Head::new(record.clone())?));
        };

        let current = current.active().cloned().map(Head::new).transpose()?;
        if current.as_ref().is_some_and(|head| head.takes(index, record)) {
            // The same bytes under another signature: the usual selection decides.
            let old = self.rows.slot(record.key_bytes())?;
            let is_beaten = old.active().is_some_and(|held| held.rank() >= record.rank());
            return if is_beaten {
                Ok(Outcome::Unchanged)
            } else {
                self.overwrite(candidate, &old)
            };
        }
        let has_manifest = current.is_some() || waiting.is_some();
        let head = waiting.map(Head::new).transpose()?.filter(|head| head.takes(index, record));
        if head.is_none() && candidate.source == Source::Local {
            Cause::InvalidManifest.unless(has_manifest, "a blob's manifest must come first")?;
            return Err(Cause::InvalidChunk.because("it does not fit the manifest").into());
        }
        // Its manifest may have been overtaken while it waited.
        let outranks = |current: Head| match &head {
            Some(head) => current.record.rank() > head.record.rank(),
            None => standing(&current.record) > standing(record),
        };
        if current.is_some_and(outranks) {
            return Ok(Outcome::Unchanged);
        }
        self.complete_or_hold(candidate, path, head)
    }

    /// Replaces the blob at `path` with `parts`: a manifest, and then all of its chunks.
    pub(super) fn swap_in(
        &mut self,
        candidate: Candidate<'_>,
        path: &str,
        parts: &[Record],
    ) -> Result<Outcome> {
        let (head, chunks) = parts.split_first().expect("a generation has a manifest");
        let mut unread = chunks.iter().cloned();
        Manifest::join::<crate::Error>(head, |_| Ok(unread.next()))?;
        let old = parts.iter().map(|part| self.rows.slot(part.key_bytes()));
        let old = old.collect::<Result<Vec<_>>>()?;
        self.check_room(candidate, &Vec::from_iter(parts), &Vec::from_iter(&old))?;

        let mut outcome = Outcome::Unchanged;
        for (part, old) in parts.iter().zip(&old).filter(|(part, old)| !old.holds(part)) {
            self.set(old, &Slot::Active(part.clone()), candidate.notice(part, old))?;
            outcome = Outcome::Stored;
        }
        self.drop_chunks(path, chunks.len() as u32)?;
        self.drop_pending(path, &standing(head), false)?;
        self.stop_waiting(parts)?;
        Ok(outcome)
    }

    /// Removes the blob's chunks from number `first` on.
    pub(super) fn drop_chunks(&mut self, path: &str, first: u32) -> Result<()> {
        let chunks = KeyRange::prefix(format!("{path}/chunk/").as_bytes());
        for column in [column::RECORDS, column::LAPSED] {
            self.each_row(column, chunks.clone(), |writer, key, _| match Shape::parse(key) {
                Ok(Shape::Blob { part: BlobPart::Chunk(index), .. }) if index >= first => {
                    writer.set(&writer.rows.slot(key)?, &Slot::Empty, Notice::default())
                }
                _ => Ok(()),
            })?;
        }
        Ok(())
    }

    /// Removes the waiting generations that sort below `numbers`, or begin with them too.
    pub(super) fn drop_pending(&mut self, path: &str, numbers: &[u64], too: bool) -> Result<()> {
        let bound = pending::generations(path, numbers);
        self.drop_rows(KeyRange::prefix(&pending::generations(path, &[])).before(&bound))?;
        if too { self.drop_rows(KeyRange::prefix(&bound)) } else { Ok(()) }
    }

    /// Removes the rows of just these parts: a rival's chunks can have the same numbers.
    fn stop_waiting(&mut self, parts: &[Record]) -> Result<()> {
        let mut rows = parts.iter().filter_map(pending::row_of);
        rows.try_for_each(|row| self.rows.set_pending(&row, None))
    }

    fn drop_rows(&mut self, range: KeyRange) -> Result<()> {
        self.each_row(column::PENDING, range, |writer, row, _| {
            writer.rows.set_pending(row, None)?;
            writer.step()
        })
    }

    fn complete_or_hold(
        &mut self,
        candidate: Candidate<'_>,
        path: &str,
        head: Option<Head>,
    ) -> Result<Outcome> {
        let parts = head.map(|head| self.gather(head, path, candidate.record)).transpose()?;
        let Some(parts) = parts.flatten() else { return self.hold(candidate) };
        let outcome = self.swap_in(candidate, path, &parts);
        if outcome.as_ref().is_err_and(|error| error.cause() == Some(Cause::InvalidManifest)) {
            self.stop_waiting(&parts)?;
        }
        outcome
    }

    /// The manifest and all its chunks, if `newcomer` makes them complete.
    fn gather(&self, head: Head, path: &str, newcomer: &Record) -> Result<Option<Vec<Record>>> {
        let generation = head.record.generation();
        let rows = head.manifest.indexes().zip(head.manifest.chunk_hashes());
        let mut parts = Vec::new();
        // Chunks mostly come in order, so a search from the end stops at once.
        for (index, &hash) in rows.rev() {
            let key = BlobPart::Chunk(index).key(path);
            let waiting = self.rows.pending(&pending::chunk_row(path, generation, index, hash))?;
            let found = [
                Some(newcomer).filter(|record| record.key() == key).cloned(),
                waiting.map(|waiting| waiting.record),
                self.rows.slot(key.as_bytes())?.active().cloned(),
            ];
            let fitting = found.into_iter().flatten().filter(|chunk| head.takes(index, chunk));
            let Some(chunk) = fitting.max_by_key(Record::rank) else { return Ok(None) };
            parts.push(chunk);
        }
        parts.push(head.record);
        parts.reverse();
        Ok(Some(parts))
    }

    fn hold(&mut self, candidate: Candidate<'_>) -> Result<Outcome> {
        let (record, policy) = (candidate.record, &self.store.policy);
        let row = pending::row_of(record).expect("only a part of a blob gets here");
        if self.rows.pending(&row)?.is_some_and(|held| held.record.rank() >= record.rank()) {
            return Ok(Outcome::Pending);
        }
        let new = Pending {
            record: record.clone(),
            until: self.now.time + policy.pending_ttl,
            is_from_peer: candidate.source.is_replica(),
        };
        let limits =
            [policy.pending_bytes_per_signer, policy.pending_bytes, policy.pending_bytes / 4 * 3];
        for (counter, limit) in new.counters().zip(limits) {
            if self.rows.tally(&counter)?.bytes + record.size() > limit {
                return Err(Unavailable::PendingFull.into());
            }
        }
        self.check_disk(record.size())?;
        self.rows.set_pending(&row, Some(&new))?;
        Ok(Outcome::Pending)
    }
}

/// The part of a manifest's rank that its chunks share: seq, then expiry height.
fn standing(part: &Record) -> [u64; 2] {
    let [seq, expiry_height, ..] = part.generation();
    [seq, expiry_height]
}
