//! Reading the store as it was at one moment.

use std::{collections::BTreeMap, fmt, io::Write, ops::ControlFlow, sync::Arc};

use super::shared::Shared;
use crate::{
    Error, Result,
    db::Rows,
    record::{Blob, Filter, Hash, Key, Moment, Prefix, Record},
    store::{
        bulk::{lines, snapshot::SnapshotWriter},
        derived::{
            checkpoint::{Checkpoint, Sorting},
            hashes,
            usage::{self, PathMeta, Usage},
        },
        feed::{cursor::Cursor, log, watch::Watch},
        read::{Active, Scope},
        schema::{
            changes::{LogEntry, LogState},
            displaced::Displaced,
            slot::Slot,
        },
        write::batch::KeyState,
    },
};

/// The store as it was at one moment. Later writes and expiries do not change it.
///
/// A view keeps replaced data on disk, so hold one only as long as needed.
#[derive(Clone)]
pub struct View {
    pub(super) rows: Rows,
    pub(super) now: Moment,
    pub(super) store: Arc<Shared>,
}

impl View {
    /// The time and height by which this view judges expiry.
    pub fn now(&self) -> Moment {
        self.now
    }

    /// The active record under `key`.
    pub fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.active().get(key.as_ref())
    }

    /// The active record with this record hash.
    pub fn get_by_hash(&self, hash: Hash) -> Result<Option<Record>> {
        match self.keys_by_hash(&[hash])?.get(&hash) {
            Some(key) => self.active().get(key),
            None => Ok(None),
        }
    }

    /// The record under `key`, even if it has expired or its signer has lost the name.
    ///
    /// Paid records stay for renewal and audit; free ones only until they are pruned.
    pub fn get_retained(&self, key: &Key) -> Result<Option<Record>> {
        Ok(Slot::get(&self.rows, key.as_ref())?.retained().cloned())
    }

    /// The content of the blob whose manifest is under `key`.
    pub fn get_blob(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        Ok(self.read_blob(key)?.map(Blob::into_content))
    }

    /// The same with its manifest, which opening a sealed blob needs.
    pub fn read_blob(&self, key: &Key) -> Result<Option<Blob>> {
        self.active().read_blob(key)
    }

    /// The lowest seq that is sure to replace what `key` holds, even if that is a delete.
    pub fn next_seq(&self, key: &Key) -> Result<u64> {
        self.active().next_seq(key)
    }

    /// What `key` holds, and the seq with which to replace it.
    pub fn key_state(&self, key: &Key) -> Result<KeyState> {
        KeyState::read(self.active(), key)
    }

    /// Streams the active records under `prefix` in key order, from the key after `after`.
    pub fn list<'a>(
        &'a self,
        prefix: &Prefix,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        self.active().records(&Scope::from(prefix).after(after.unwrap_or_default().as_bytes()))
    }

    /// Streams every active record in key order, from the key after `after`.
    pub fn records<'a>(
        &'a self,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        self.active().records(&Scope::all().after(after.unwrap_or_default().as_bytes()))
    }

    /// Streams the records that were displaced from `key`, or from any key, in key order.
    pub fn displaced<'a>(
        &'a self,
        key: Option<&Key>,
    ) -> impl Iterator<Item = Result<Displaced>> + use<'a> {
        self.active().displaced(key)
    }

    /// Summarises the collection at `path`.
    pub fn path_meta(&self, path: &Prefix) -> Result<PathMeta> {
        usage::path_meta(self.active(), path)
    }

    /// Counts the active records under `prefix`: at once for a collection, else by a scan.
    pub fn usage(&self, prefix: &Prefix) -> Result<Usage> {
        usage::of_prefix(self.active(), prefix)
    }

    /// Counts all active records, without a scan.
    pub fn total_usage(&self) -> Result<Usage> {
        usage::total(self.active())
    }

    /// The roots and counts of the active records that match any of `filters`, or with no
    /// filters, of all.
    pub fn checkpoint(&self, filters: &[Filter]) -> Result<Checkpoint> {
        let context = self.store.context();
        let compute = |sorting| self.store.checkpoints.get(self.active(), filters, sorting);
        if context.database.health().is_working() {
            match compute(Sorting::WithFiles(context.sorter())) {
                // The disk can be too full for the sort's files before any write has failed.
                Err(Error::Io(_)) => {}
                result => return result,
            }
        }
        // No write can be stored now, so the sort borrows from the memory for queued writes.
        compute(Sorting::InPasses { memory_bytes: context.budget.queue / 4 })
    }

    /// The place in the store's history at which this view lies.
    pub fn cursor(&self) -> Result<Cursor> {
        Cursor::at_head(&self.rows)
    }

    /// Follows the keys under `prefix`, or all keys, from this view on. After a listing of the
    /// same view, nothing is missed.
    pub fn watch(&self, prefix: Option<&Prefix>) -> Result<Watch> {
        Ok(Watch::new(self.store.clone(), prefix, self.cursor()?))
    }

    /// Writes the active records as JSON Lines in key order, and returns their number.
    pub fn export(&self, output: impl Write) -> Result<u64> {
        lines::write(self.records(None), output)
    }

    /// Streams a snapshot: the checkpoint, then every active record in key order.
    pub fn export_snapshot(&self, output: impl Write) -> Result<Checkpoint> {
        let checkpoint = self.checkpoint(&[])?;
        let mut snapshot = SnapshotWriter::begin(output, &checkpoint)?;
        for record in self.records(None) {
            snapshot.push(&record?)?;
        }
        snapshot.finish(self.now.time)?;
        Ok(checkpoint)
    }

    /// The reads by raw key and by range, which peers and routes need.
    pub(crate) fn active(&self) -> Active<'_> {
        Active { rows: &self.rows, now: self.now, policy: &self.store.context().policy }
    }

    /// The keys of the active records that have any of these hashes.
    pub(crate) fn keys_by_hash(&self, wanted: &[Hash]) -> Result<BTreeMap<Hash, Vec<u8>>> {
        hashes::find_keys(self.active(), &self.store.context().database, &self.store.tail, wanted)
    }

    /// The number of the last change.
    pub(crate) fn head(&self) -> Result<u64> {
        Ok(LogState::get(&self.rows)?.head)
    }

    /// Visits the changes after number `after`. Returns false, having visited none, if the log
    /// no longer reaches back that far.
    pub(crate) fn each_change(
        &self,
        after: u64,
        visit: impl FnMut(u64, LogEntry<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<bool> {
        if !LogState::get(&self.rows)?.reaches_back_to(after) {
            return Ok(false);
        }
        log::each_change(&self.rows, after, visit)?;
        Ok(true)
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("now", &self.now).finish_non_exhaustive()
    }
}
