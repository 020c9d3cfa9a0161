//! Collecting a Mirror or a snapshot in the database, out of sight, until it is whole.

use std::{io, mem, sync::Arc};

use sealkv_backend::{Durability, KeyRange};

use super::{
    admit::{Admitted, Clearance},
    context::Context,
    install::{self, Installed},
    intake::{Intake, Stage},
    owners, room,
    staging_area::{Bookmark, StagedSoFar, StagingArea},
    transaction::transact,
    writer::Writer,
};
use crate::{
    Error, Result,
    db::{RowWalk, copy::ROWS_PER_SYNC},
    record::{Cause, Filter, Record},
    store::{
        derived::checkpoint::{Checkpoint, CheckpointBuilder},
        schema::{
            column,
            staging::{self, Install, Staged},
        },
    },
};

/// Staged rows are removed in transactions of this size, so that other writers get their turns
/// and the backend can reuse the pages.
const REMOVED_BYTES_PER_TURN: usize = 8 << 20;

/// The store's one staging area. Dropping it frees the area for the next user, but only
/// [`discard`](Self::discard) or that user removes its rows.
pub(crate) struct Staging {
    context: Arc<Context>,
    /// `None` once the checkpoint has been taken, and in a Mirror that was resumed.
    checkpoint: Option<CheckpointBuilder>,
    so_far: StagedSoFar,
    /// Whether rows may lie beyond the bookmark from which it was resumed. Their keys come again.
    is_resumed: bool,
    /// What the area is once this is dropped.
    afterwards: StagingArea,
}

impl Staging {
    /// Takes the staging area, unless it is in use. What is parked there is given up. It does not
    /// block.
    pub fn begin(context: &Arc<Context>) -> Option<Self> {
        let before = mem::replace(&mut *context.staging_area.lock(), StagingArea::InUse);
        if matches!(before, StagingArea::InUse) {
            return None;
        }
        Some(Self {
            context: context.clone(),
            checkpoint: Some(CheckpointBuilder::new(context.sorter())),
            so_far: StagedSoFar::default(),
            is_resumed: false,
            afterwards: StagingArea::Free,
        })
    }

    /// Frees the area, but keeps the rows for [`resume`](Self::resume). It does not block.
    pub fn park(mut self, bookmark: Bookmark) {
        self.afterwards = StagingArea::Parked(bookmark, self.so_far);
    }

    /// Where the parked Mirror can go on, if there is one.
    pub fn bookmark(context: &Context) -> Option<Bookmark> {
        match &*context.staging_area.lock() {
            StagingArea::Parked(bookmark, so_far) if is_usable(context, bookmark, so_far) => {
                Some(bookmark.clone())
            }
            _ => None,
        }
    }

    /// Takes the staging area with its rows, if they are still parked at `bookmark`.
    pub fn resume(context: &Arc<Context>, bookmark: &Bookmark) -> Option<Self> {
        Self::take_parked(context, |parked, _| parked == bookmark)
    }

    /// Removes parked rows that no Mirror can use any more, or whose room is needed.
    pub fn discard_if_outdated(context: &Arc<Context>) -> Result<()> {
        if !matches!(*context.staging_area.lock(), StagingArea::Parked(..)) {
            return Ok(());
        }
        let is_disk_full = context.is_disk_full()?;
        let is_outdated =
            |bookmark: &_, so_far: &_| is_disk_full || !is_usable(context, bookmark, so_far);
        Self::take_parked(context, is_outdated).map_or(Ok(()), Self::discard)
    }

    fn take_parked(
        context: &Arc<Context>,
        is_wanted: impl FnOnce(&Bookmark, &StagedSoFar) -> bool,
    ) -> Option<Self> {
        let mut area = context.staging_area.lock();
        let so_far = match &*area {
            StagingArea::Parked(bookmark, so_far) if is_wanted(bookmark, so_far) => *so_far,
            _ => return None,
        };
        *area = StagingArea::InUse;
        Some(Self {
            context: context.clone(),
            checkpoint: None,
            so_far,
            is_resumed: true,
            afterwards: StagingArea::Free,
        })
    }

    /// Stages checked records. Each one that failed goes to `on_refused`. If that returns an error,
    /// the call ends. If not, the record counts towards the checkpoint, but is not installed.
    pub fn add(
        &mut self,
        mut intake: Intake,
        mut on_refused: impl FnMut(&Record, Error) -> Result<()>,
    ) -> Result<()> {
        intake.look_up(&self.context)?;
        let rows_after = self.so_far.rows + intake.len() as u64;
        let is_sync_due = rows_after / ROWS_PER_SYNC > self.so_far.rows / ROWS_PER_SYNC;
        let durability = if is_sync_due { Durability::Synced } else { Durability::Deferred };
        self.transact(durability, |staging, writer| {
            for stage in intake.into_stages() {
                let (record, verdict) = final_verdict(writer, stage);
                let staged = match verdict {
                    Ok(clearance) => {
                        Staged { record, is_admitted: true, capacity: clearance.capacity }
                    }
                    Err(error) if error.is_verdict() => {
                        on_refused(&record, error)?;
                        Staged { record, is_admitted: false, capacity: None }
                    }
                    Err(error) => return Err(error),
                };
                staging.put(writer, &staged)?;
                writer.step()?;
            }
            Ok(())
        })
    }

    /// Stages ranges that [`install_patch`](Self::install_patch) is to replace.
    pub fn stage_ranges(&mut self, ranges: &[KeyRange]) -> Result<()> {
        self.transact(Durability::Deferred, |staging, writer| {
            for range in ranges {
                if staging::put_range(writer.rows_mut(), range) {
                    staging.so_far.rows += 1;
                }
            }
            Ok(())
        })
    }

    /// The roots and counts of the staged records, without the delete commands. Nothing can be
    /// added afterwards. A Mirror that was resumed has none.
    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        let builder = self.checkpoint.take().expect("the checkpoint is taken once");
        builder.finish(self.context.now().height)
    }

    pub fn has_deletes(&self) -> bool {
        self.so_far.has_deletes
    }

    /// Makes the keys that match `filters`, or with no filters all keys, what is staged.
    pub fn install_mirror(self, filters: &[Filter]) -> Result<Installed> {
        self.install(&Install::Mirror(filters.iter().map(Filter::to_string).collect()))
    }

    /// Like [`install_mirror`](Self::install_mirror), for the staged ranges alone. The rest of
    /// `filters` is known to agree.
    pub fn install_patch(self, filters: &[Filter]) -> Result<Installed> {
        self.install(&Install::Patch(filters.iter().map(Filter::to_string).collect()))
    }

    /// Lets every staged record compete for its key. One refusal fails them all.
    pub fn install_snapshot(self) -> Result<Installed> {
        self.install(&Install::Snapshot)
    }

    /// Removes the staged rows.
    pub fn discard(self) -> Result<()> {
        clear(&self.context)
    }

    fn install(mut self, plan: &Install) -> Result<Installed> {
        let installed =
            self.transact(Durability::Synced, |_, writer| install::install(writer, plan));
        let discarded = self.discard();
        let installed = installed?;
        discarded?;
        Ok(installed)
    }

    /// Runs a transaction. The first one also removes the rows that an earlier user abandoned.
    fn transact<T>(
        &mut self,
        durability: Durability,
        work: impl FnOnce(&mut Self, &mut Writer<'_>) -> Result<T>,
    ) -> Result<T> {
        let context = self.context.clone();
        if self.so_far.rows == 0 {
            clear(&context)?;
        }
        transact(&context, durability, |writer| {
            let reopenings = context.database.reopenings();
            if self.so_far.rows > 0 && self.so_far.reopenings != reopenings {
                return Err(io::Error::other("a storage failure has lost what was staged").into());
            }
            self.so_far.reopenings = reopenings;
            work(self, writer)
        })
    }

    fn put(&mut self, writer: &mut Writer<'_>, staged: &Staged) -> Result<()> {
        let record = &staged.record;
        if !writer.rows().has(column::STAGING, &staged.row_key())? {
            self.count(writer, record)?;
        } else if !self.is_resumed {
            let detail = format!("the key {} comes twice", record.key_bytes().escape_ascii());
            return Err(Cause::InvalidSnapshot.because(detail).into());
        }
        staged.put(writer.rows_mut());
        if let Some(builder) = self.checkpoint.as_mut().filter(|_| !record.is_delete()) {
            builder.add(record.hash(), &record.fields())?;
        }
        Ok(())
    }

    /// Counts one more record, and checks the limits of the area and of the disk.
    fn count(&mut self, writer: &Writer<'_>, record: &Record) -> Result<()> {
        let (policy, so_far) = (&self.context.policy, &mut self.so_far);
        so_far.rows += 1;
        so_far.record_bytes += record.size();
        so_far.has_deletes |= record.is_delete();
        Cause::TooLarge.unless(
            so_far.rows <= policy.max_staged_records
                && so_far.record_bytes <= policy.max_staged_bytes,
            "there are more records or bytes than this node stages at once: \
             see max_staged_records and max_staged_bytes",
        )?;
        room::check_disk(writer, so_far.record_bytes)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        *self.context.staging_area.lock() = mem::take(&mut self.afterwards);
    }
}

impl std::fmt::Debug for Staging {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Staging").field("rows", &self.so_far.rows).finish_non_exhaustive()
    }
}

fn is_usable(context: &Context, bookmark: &Bookmark, so_far: &StagedSoFar) -> bool {
    bookmark.is_recent(context.now().time, &context.policy)
        && so_far.reopenings == context.database.reopenings()
}

/// Removes all staged rows.
pub fn clear(context: &Context) -> Result<()> {
    let is_empty = RowWalk::new(column::STAGING, KeyRange::all()).next(&context.rows()?)?.is_none();
    let mut rest = (!is_empty).then(KeyRange::all);
    while let Some(range) = rest {
        rest = transact(context, Durability::Synced, |writer| remove_some_rows(writer, range))?;
    }
    Ok(())
}

/// Removes one turn's staged rows. Returns the range that is left, if any.
fn remove_some_rows(writer: &mut Writer<'_>, range: KeyRange) -> Result<Option<KeyRange>> {
    let mut rows = RowWalk::new(column::STAGING, range.clone());
    let mut removed_bytes = 0;
    while let Some((row_key, row)) = rows.next(writer.rows())? {
        writer.rows_mut().writes.delete(column::STAGING, &row_key[..]);
        writer.step()?;
        removed_bytes += row_key.len() + row.len();
        if removed_bytes >= REMOVED_BYTES_PER_TURN {
            return Ok(Some(range.after(&row_key)));
        }
    }
    Ok(None)
}

/// A checked record, and whether it is admitted now that its owner has been checked again.
fn final_verdict(writer: &mut Writer<'_>, stage: Stage) -> (Record, Result<Clearance>) {
    match stage {
        Stage::Admitted(Admitted { record, clearance, .. }) => {
            match owners::recheck(writer, &record, clearance.resolution.as_deref()) {
                Ok(()) => (record.into_record(), Ok(clearance)),
                Err(error) => (record.into_record(), Err(error)),
            }
        }
        Stage::Done(record, Err(error)) => (record, Err(error)),
        _ => unreachable!("a staged record is either admitted or refused"),
    }
}

#[cfg(all(test, feature = "memory"))]
mod tests {
    use std::sync::Arc;

    use sealkv_backend::{Backend, Batch, Durability};

    use super::{Intake, Staging, column};
    use crate::{
        Draft, Key, Options, Signer,
        store::{Announce, Source},
        sync::{Replica, Replication, Role},
    };

    #[test]
    fn any_error_in_mid_install_stops_writing_and_the_next_open_finishes_the_install() {
        let (backend, me) = (Arc::new(sealkv_memory::Memory::new()), Signer::generate().unwrap());
        let [ours, theirs] = ["a", "b"].map(|path| Key::personal(me.account_id(), path).unwrap());
        let store = Options::default().open_backend(backend.clone()).unwrap();
        store.write(&me, &Draft::new(&ours, "v")).unwrap();
        let record = Draft::new(&theirs, "v").sign(&me, 1, store.now().time).unwrap();
        let mut intake = Intake::of(Source::Mirror, Announce::Nothing, [record]);
        intake.check(store.context()).unwrap();
        let mut staging = Staging::begin(store.context()).unwrap();
        staging.add(intake, |_, error| Err(error)).unwrap();

        // A stale miner displaces what its source lacks. A row under a key of no namespace makes
        // that fail with a refusal.
        let settings = Replication { role: Role::Miner, ..Replication::default() };
        Replica::new(store.clone(), me.clone(), settings, [0; 32]).unwrap();
        let row = backend.get(column::RECORDS, ours.as_ref()).unwrap().unwrap();
        let mut batch = Batch::new();
        batch.delete("dkvs.outbox", ours.as_str());
        batch.put(column::RECORDS, "/z", row);
        backend.commit(batch, Durability::Synced).unwrap();
        staging.install_mirror(&[]).unwrap_err();
        assert!(!store.health().is_working());
        assert_eq!([&ours, &theirs].map(|key| store.get(key).unwrap().is_some()), [true, false]);

        let mut batch = Batch::new();
        batch.delete(column::RECORDS, "/z");
        backend.commit(batch, Durability::Synced).unwrap();
        let store = Options::default().open_backend(backend).unwrap();
        assert_eq!([&ours, &theirs].map(|key| store.get(key).unwrap().is_some()), [false, true]);
    }
}
