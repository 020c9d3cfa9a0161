//! Applying what is staged, atomically and in bounded memory.
//!
//! A durable intent comes first. The work then goes to the backend in steps while readers stay
//! on the earlier snapshot, and after a crash it is simply done again before the store opens.

use sealkv_backend::{Batch, Durability, KeyRange};
use serde::{Deserialize, Serialize};

use super::{Candidate, Pace, Writer};
use crate::{
    Error, Result,
    record::{BlobLimits, BlobPart, Cause, Filter, Manifest, Record, Shape, codec::Reader},
    store::{
        Announce, Outcome, Scope, Source,
        changes::{Log, Notice},
        rows::{column, damaged},
        slot::Slot,
        staging::{self, RECORDS_PER_SYNC, Staged},
    },
};

const INTENT_KEY: &str = "install";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::store) enum Install {
    /// The keys that match these filters become what is staged, with no selection.
    Mirror(Vec<String>),
    /// The same for the staged ranges, the only ones within these filters that differ.
    Patch(Vec<String>),
    /// Every staged record goes through selection, and one refusal fails them all.
    Snapshot,
}

/// What an install did.
#[derive(Clone, Debug, Default)]
pub(crate) struct Installed {
    /// Records and commands that changed the store.
    pub applied: u64,
    /// Local records that the source did not have.
    pub removed: u64,
    /// Staged records that found no room or no complete blob, and the first reason.
    pub left_out: u64,
    pub first_reason: Option<String>,
}

impl Writer<'_> {
    pub fn install(&mut self, install: &Install) -> Result<Installed> {
        self.tidy_outbox()?;
        if matches!(install, Install::Snapshot) {
            self.rehearse(install)?;
        }
        self.rows.put_json(column::META, INTENT_KEY, install);
        self.commit(Durability::Synced)?;
        self.carry_out(install)
    }

    /// Finishes an install that a crash cut short.
    pub fn resume_install(&mut self) -> Result<()> {
        let Some(install) = self.rows.get_json(column::META, INTENT_KEY)? else { return Ok(()) };
        log::warn!("finishing an install that was interrupted");
        self.carry_out(&install).map(drop)
    }

    /// Fails with the first refusal that the install would meet.
    fn rehearse(&mut self, install: &Install) -> Result<()> {
        self.flush()?;
        self.pace = Pace::Rehearsal;
        let verdict = self.apply_staged(staging::RECORDS, install, &mut Installed::default());
        self.pace = Pace::Stepwise;
        self.rows.overlay = Batch::new();
        self.log = Log::open(&self.rows)?;
        verdict
    }

    fn carry_out(&mut self, install: &Install) -> Result<Installed> {
        let mut installed = Installed::default();
        if let Install::Mirror(filters) | Install::Patch(filters) = install {
            let filters = filters.iter().map(|filter| filter.parse());
            let filters =
                filters.collect::<Result<Vec<Filter>, _>>().map_err(damaged(column::META))?;
            // Removing comes first, so that the room it frees counts.
            if matches!(install, Install::Mirror(_)) {
                self.remove_absent(Scope::of(&filters).ranges(), &mut installed)?;
            }
            self.each_row(
                column::STAGING,
                KeyRange::prefix(&[staging::RANGES]),
                |writer, key, end| {
                    let range = KeyRange::all().from(&key[1..]);
                    let range = if end.is_empty() { range } else { range.before(end) };
                    writer.remove_absent(vec![range], &mut installed)
                },
            )?;
            self.set_baseline(&filters);
        }
        self.apply_staged(staging::RECORDS, install, &mut installed)?;
        self.apply_staged(staging::DELETES, install, &mut installed)?;
        self.rows.overlay.delete(column::META, INTENT_KEY);
        Ok(installed)
    }

    fn remove_absent(&mut self, ranges: Vec<KeyRange>, installed: &mut Installed) -> Result<()> {
        for range in ranges {
            self.each_row(column::RECORDS, range, |writer, key, _| {
                let old = writer.rows.slot(key)?;
                let Some(record) = old.active() else { return Ok(()) };
                // One that is left out here but already held stays, as it does at the source.
                let is_staged = (writer.rows.staged(staging::RECORDS, key)?)
                    .is_some_and(|staged| staged.is_admitted || old.holds(&staged.record));
                let stays = is_staged
                    || matches!(record.shape()?, Shape::Blob { part: BlobPart::Chunk(_), .. })
                    || writer.rows.is_in_outbox(record)?
                    || (writer.rows.staged(staging::DELETES, key)?).is_some_and(|delete| {
                        delete.is_admitted && delete.record.seq() >= record.seq()
                    });
                if !stays {
                    installed.removed += writer.remove(&old)?;
                    writer.pause(installed.removed)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn apply_staged(
        &mut self,
        kind: u8,
        install: &Install,
        installed: &mut Installed,
    ) -> Result<()> {
        let is_mirror = !matches!(install, Install::Snapshot);
        let mut visited = 0;
        self.each_row(column::STAGING, KeyRange::prefix(&[kind]), |writer, key, row| {
            let staged =
                Staged::read(&key[1..], &mut Reader(row)).map_err(damaged(column::STAGING))?;
            if !staged.is_admitted
                || staged.record.is_expired(writer.now) && kind == staging::RECORDS
            {
                return Ok(());
            }
            let candidate = Candidate {
                record: &staged.record,
                capacity: staged.capacity,
                source: Source::Staged { is_mirror },
                announce: if is_mirror { Announce::Nothing } else { Announce::Write },
            };
            let key = staged.record.key_bytes().escape_ascii();
            match writer.install_one(candidate, is_mirror) {
                Ok(applied) => installed.applied += applied,
                Err(Error::Refused(refusal)) if writer.pace == Pace::Rehearsal => {
                    return Err(refusal.about(staged.record.key_bytes()).into());
                }
                Err(error) if error.is_verdict() => {
                    installed.left_out += 1;
                    installed.first_reason.get_or_insert_with(|| format!("{key}: {error}"));
                }
                Err(error) => return Err(error),
            }
            visited += 1;
            writer.forget_rehearsed(&staged.record);
            writer.pause(visited)
        })
    }

    /// Returns how many records changed.
    fn install_one(&mut self, candidate: Candidate<'_>, is_mirror: bool) -> Result<u64> {
        let (record, shape) = (candidate.record, candidate.record.shape()?);
        Cause::PermissionDenied
            .unless(!self.has_lost_key(record)?, "the name has changed hands")?;
        let overrides = is_mirror && !record.is_delete() && !self.rows.is_in_outbox(record)?;
        let blob = match shape {
            Shape::Blob { path, part: BlobPart::Chunk(index), .. } => {
                let head = BlobPart::Manifest.key(path);
                // A patch brings a chunk alone if only its signature differs.
                let is_alone = is_mirror
                    && self.rows.staged(staging::RECORDS, head.as_bytes())?.is_none()
                    && self.rows.slot(head.as_bytes())?.active().is_some();
                if is_alone {
                    return Ok(u64::from(self.apply(candidate)? == Outcome::Stored));
                }
                return self.check_belongs(record, path, index).map(|()| 0);
            }
            Shape::Blob { path, .. } if !record.is_delete() => Some(path),
            _ if !overrides => return Ok(u64::from(self.apply(candidate)? == Outcome::Stored)),
            _ => None,
        };

        let old = self.rows.slot(record.key_bytes())?;
        let is_beaten = match &old {
            Slot::Active(held) => held.rank() > record.rank(),
            Slot::Deleted(floor) => floor.command.seq() >= record.seq(),
            Slot::Lapsed(_) | Slot::Empty => false,
        };
        if is_beaten && !overrides {
            return Ok(0);
        }
        let head = self.log.state.head;
        let outcome = match blob {
            Some(path) => (self.staged_generation(record, path, is_mirror))
                .and_then(|parts| self.swap_in(candidate, path, &parts)),
            None if old.holds(record) => Ok(Outcome::Unchanged),
            None => self.overwrite(candidate, &old),
        };
        if overrides && outcome.as_ref().is_err_and(Error::is_verdict) && !old.holds(record) {
            self.remove(&old)?;
        }
        self.update_outbox(candidate, shape, outcome?)?;
        Ok(self.log.state.head - head)
    }

    /// A staged manifest and its chunks. A patch leaves out those that are here already.
    fn staged_generation(&self, head: &Record, path: &str, is_mirror: bool) -> Result<Vec<Record>> {
        let mut parts = vec![head.clone()];
        for index in Manifest::of(head, &BlobLimits::NONE)?.indexes() {
            let key = BlobPart::Chunk(index).key(path);
            let chunk = self.rows.staged(staging::RECORDS, key.as_bytes())?;
            let missing = || Cause::InvalidChunk.because(format!("chunk {index} is not there"));
            let chunk = match chunk {
                None if is_mirror => self.rows.slot(key.as_bytes())?.active().cloned(),
                chunk => chunk.filter(|chunk| chunk.is_admitted).map(|chunk| chunk.record),
            };
            parts.push(chunk.ok_or_else(missing)?);
        }
        Ok(parts)
    }

    /// A chunk is installed with its manifest, so one that has none would vanish unreported.
    fn check_belongs(&self, chunk: &Record, path: &str, index: u32) -> Result<()> {
        let head = self.rows.staged(staging::RECORDS, BlobPart::Manifest.key(path).as_bytes())?;
        let no_manifest = || Cause::InvalidManifest.because("a chunk came without its manifest");
        let head = head.ok_or_else(no_manifest)?.record;
        let fits = Manifest::of(&head, &BlobLimits::NONE)?.takes(&head, index, chunk);
        Ok(Cause::InvalidChunk.unless(fits, "it does not fit the manifest")?)
    }

    /// Removes an active record, or the blob that it heads, with no command and no floor.
    fn remove(&mut self, old: &Slot) -> Result<u64> {
        let (Some(record), head) = (old.active(), self.log.state.head) else { return Ok(0) };
        self.set(old, &Slot::Empty, Notice::default())?;
        if let Shape::Blob { path, .. } = record.shape()? {
            self.drop_chunks(path, 0)?;
        }
        Ok(self.log.state.head - head)
    }

    /// Keys come in order and once each, so a rehearsal need only remember the counters and the
    /// summary of the collection that it is in.
    fn forget_rehearsed(&mut self, last: &Record) {
        if self.pace != Pace::Rehearsal || self.rows.overlay.size_bytes() < self.store.budget.sort {
            return;
        }
        let path = last.shape().ok().and_then(Shape::collection).unwrap_or_default().as_bytes();
        let mut kept = Batch::new();
        let collection = KeyRange::all().from(path).through(path);
        for (column, range) in [(column::COUNTERS, KeyRange::all()), (column::PATHS, collection)] {
            for (key, row) in self.rows.overlay.range(column, &range) {
                match row {
                    Some(row) => kept.put(column, key, row),
                    None => kept.delete(column, key),
                }
            }
        }
        self.rows.overlay = kept;
    }

    fn pause(&mut self, done: u64) -> Result<()> {
        if self.pace == Pace::Stepwise && done.is_multiple_of(RECORDS_PER_SYNC) {
            self.fold_if_due(RECORDS_PER_SYNC)?;
            self.log.trim(&mut self.rows, self.store.policy.change_log_bytes)?;
            return self.commit(Durability::Synced);
        }
        self.step()
    }
}
