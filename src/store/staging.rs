//! Collecting a Mirror or a snapshot in the backend, out of sight, until it is whole.

use std::{ops::Bound, sync::atomic::Ordering::SeqCst};

use sealkv_backend::{Durability, KeyRange};

use super::{
    Checkpoint, Intake, Store,
    admit::{Admitted, Grant},
    intake::Stage,
    roots::RootBuilder,
    rows::{Decoded, Rows, column},
    slot::{put_record, read_record},
    writer::{Install, Installed, Writer},
};
use crate::{
    Error, Result,
    record::{
        Cause, Record,
        codec::{Put, Reader},
    },
};

/// Staged rows lie under one of these bytes and then the record's key.
pub(super) const RECORDS: u8 = b'r';
pub(super) const DELETES: u8 = b'd';
/// The ranges that a patch replaces lie under this byte and their start, and hold their end.
pub(super) const RANGES: u8 = b'g';
/// A backend keeps a note in memory of every page written since the last sync.
pub(super) const RECORDS_PER_SYNC: u64 = 16_384;

/// The store's one staging area. Dropping it frees the area, but only
/// [`discard`](Self::discard) or the next use removes its rows.
#[derive(Debug)]
pub(crate) struct Staging {
    store: Store,
    /// `None` once the checkpoint has been taken.
    roots: Option<RootBuilder>,
    count: u64,
    bytes: u64,
    has_deletes: bool,
}

/// A staged record or delete command.
pub(super) struct Staged {
    pub record: Record,
    /// False for one that counts towards the root but is left out.
    pub is_admitted: bool,
    pub capacity: Option<u64>,
}

impl Store {
    /// Takes the staging area, unless it is in use. It does not block.
    pub(crate) fn begin_staging(&self) -> Option<Staging> {
        let was_taken = self.0.is_staging.swap(true, SeqCst);
        let roots = Some(RootBuilder::new(&self.0));
        (!was_taken).then(|| Staging {
            store: self.clone(),
            roots,
            count: 0,
            bytes: 0,
            has_deletes: false,
        })
    }
}

impl Staging {
    /// Stages checked records. `refused` says for each that failed whether to go on without it.
    pub fn add(
        &mut self,
        mut intake: Intake,
        mut refused: impl FnMut(&Record, Error) -> Result<()>,
    ) -> Result<()> {
        intake.look_up(&self.store)?;
        let store = self.store.clone();
        let syncs_before = self.count / RECORDS_PER_SYNC;
        let is_sync_due = (self.count + intake.len() as u64) / RECORDS_PER_SYNC > syncs_before;
        let durability = if is_sync_due { Durability::Synced } else { Durability::Deferred };
        store.0.transact(durability, |writer| {
            if self.count == 0 {
                writer.clear_staging()?;
            }
            for stage in intake.into_stages() {
                let (record, verdict) = match stage {
                    Stage::Admitted(Admitted { record, grant }) => {
                        let owner = writer.recheck_owner(&record, grant.resolution.as_deref());
                        (record.into_record(), owner.map(|()| grant))
                    }
                    Stage::Done(record, verdict) => (record, verdict.map(|_| Grant::default())),
                    _ => unreachable!("only checked records are staged"),
                };
                let (is_admitted, capacity) = match verdict {
                    Ok(grant) => (true, grant.capacity),
                    Err(error) if error.is_verdict() => {
                        refused(&record, error).map(|()| (false, None))?
                    }
                    Err(error) => return Err(error),
                };
                self.put(writer, &Staged { record, is_admitted, capacity })?;
                writer.step()?;
            }
            Ok(())
        })
    }

    /// Notes ranges that a patch replaces.
    pub fn cover(&mut self, ranges: &[KeyRange]) -> Result<()> {
        self.store.0.transact(Durability::Deferred, |writer| {
            if self.count == 0 {
                writer.clear_staging()?;
            }
            for range in ranges {
                let [start, end] = <[_; 2]>::from(range.bounds()).map(|bound| match bound {
                    Bound::Included(key) | Bound::Excluded(key) => key,
                    Bound::Unbounded => &[],
                });
                // An empty range may start where another does, and must not take its row.
                if start != end || range.bounds().1 == Bound::Unbounded {
                    self.count += 1;
                    writer.rows.overlay.put(column::STAGING, row_key(RANGES, start), end);
                }
            }
            Ok(())
        })
    }

    /// The roots and counts of the staged records, delete commands left out. Nothing can be
    /// added afterwards.
    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        let roots = self.roots.take().expect("the checkpoint is taken once");
        roots.finish(self.store.now().height)
    }

    pub fn has_deletes(&self) -> bool {
        self.has_deletes
    }

    /// Applies all that is staged, so that no reader and no crash sees a part of it.
    pub(super) fn install(self, install: Install) -> Result<Installed> {
        let installed = self.store.0.transact(Durability::Synced, |writer| {
            if self.count == 0 {
                writer.clear_staging()?;
            }
            writer.install(&install)
        });
        let discarded = self.discard();
        installed.and_then(|installed| discarded.map(|()| installed))
    }

    /// Removes the staged rows.
    pub fn discard(self) -> Result<()> {
        self.store.clear_staging()
    }

    fn put(&mut self, writer: &mut Writer<'_>, staged: &Staged) -> Result<()> {
        let (record, policy) = (&staged.record, &self.store.0.policy);
        self.count += 1;
        self.has_deletes |= record.is_delete();
        self.bytes += record.size();
        Cause::TooLarge.unless(
            self.count <= policy.max_staged_records && self.bytes <= policy.max_staged_bytes,
            "there are more records or bytes than this node stages at once",
        )?;
        writer.check_disk(self.bytes)?;
        let key = row_key(if record.is_delete() { DELETES } else { RECORDS }, record.key_bytes());
        if writer.rows.has(column::STAGING, &key)? {
            let detail = format!("the key {} comes twice", record.key_bytes().escape_ascii());
            return Err(Cause::InvalidSnapshot.because(detail).into());
        }
        writer.rows.overlay.put(column::STAGING, key, staged.encode());
        let roots = self.roots.as_mut().expect("nothing is added after the checkpoint");
        if record.is_delete() { Ok(()) } else { roots.add(record.hash(), &record.fields()) }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.store.0.is_staging.store(false, SeqCst);
    }
}

impl Store {
    /// Works in short transactions, so that writers get their turns and old pages are reused.
    pub(super) fn clear_staging(&self) -> Result<()> {
        const PAGES_PER_TURN: usize = 64;
        let mut rest = Some(KeyRange::all());
        while let Some(mut range) = rest.take() {
            self.0.transact(Durability::Synced, |writer| {
                for _ in 0..PAGES_PER_TURN {
                    let page = writer.rows.page(column::STAGING, &range)?;
                    let Some((last, _)) = page.last() else { return Ok(()) };
                    range = range.after(last);
                    page.into_iter()
                        .for_each(|(key, _)| writer.rows.overlay.delete(column::STAGING, key));
                    writer.step()?;
                }
                rest = Some(range);
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl Writer<'_> {
    /// Removes what an abandoned staging left.
    fn clear_staging(&mut self) -> Result<()> {
        self.each_row(column::STAGING, KeyRange::all(), |writer, key, _| {
            writer.rows.overlay.delete(column::STAGING, key);
            writer.step()
        })
    }
}

impl Rows {
    pub fn staged(&self, kind: u8, key: &[u8]) -> Result<Option<Staged>> {
        self.get(column::STAGING, &row_key(kind, key), |row| Staged::read(key, row))
    }
}

impl Staged {
    pub fn read(key: &[u8], row: &mut Reader<'_>) -> Decoded<Self> {
        let [is_admitted, is_paid] = row.array()?.map(|flag: u8| flag != 0);
        let capacity = is_paid.then(|| row.u64()).transpose()?;
        Ok(Self { record: read_record(key, row)?, is_admitted, capacity })
    }

    fn encode(&self) -> Vec<u8> {
        let mut row = vec![u8::from(self.is_admitted), u8::from(self.capacity.is_some())];
        if let Some(capacity) = self.capacity {
            row.put_u64(capacity);
        }
        put_record(&mut row, &self.record);
        row
    }
}

fn row_key(kind: u8, key: &[u8]) -> Vec<u8> {
    [&[kind], key].concat()
}
