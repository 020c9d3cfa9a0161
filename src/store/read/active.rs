//! The active records: those that a reader is shown.
//!
//! A record stays in the column `records` until the first commit after it expires, so every read
//! judges it again.

use super::scope::Scope;
use crate::{
    Result,
    db::Rows,
    record::{BlobPart, Cause, Fields, Hash, Key, Manifest, Moment, Record, Shape},
    store::{
        rules::policy::Policy,
        schema::{
            column, pending,
            slot::{Slot, StoredDelete, read_fields},
        },
    },
};

/// The active records among some rows, at one moment. Reads verify no signature again.
#[derive(Clone, Copy)]
pub(crate) struct Active<'a> {
    pub rows: &'a Rows,
    pub now: Moment,
    pub policy: &'a Policy,
}

impl<'a> Active<'a> {
    /// Whether a record that was active at the last commit still is.
    ///
    /// A system record whose key has left the policy is hidden and not removed, so that a run
    /// with the wrong settings destroys nothing.
    pub fn shows(self, fields: &Fields<'_>) -> bool {
        !fields.is_expired(self.now)
            && (!fields.key.starts_with(b"/sys/") || self.policy.is_system_key(fields.pubkey))
    }

    pub fn get(self, key: &[u8]) -> Result<Option<Record>> {
        let record = self.rows.get(column::RECORDS, key, |row| {
            let (hash, fields) = read_fields(key, row)?;
            Ok(self.shows(&fields).then(|| Record::assemble(&fields, hash)))
        })?;
        Ok(record.flatten())
    }

    /// The content of the blob whose manifest is under `key`.
    pub fn get_blob(self, key: &Key) -> Result<Option<Vec<u8>>> {
        let is_manifest = matches!(key.shape(), Shape::Blob { part: BlobPart::Manifest, .. });
        Cause::InvalidKey.unless(is_manifest, "a blob is read by its manifest's key")?;
        let Some(manifest) = self.get(key.as_ref())? else { return Ok(None) };
        Manifest::join(&manifest, |chunk| self.get(chunk.as_bytes())).map(Some)
    }

    /// What a peer is given for `key`: the active record, or a delete command that is relayed.
    pub fn for_peer(self, key: &[u8]) -> Result<Option<Record>> {
        Ok(match Slot::get(self.rows, key)? {
            Slot::Active(record) if self.shows(&record.fields()) => Some(record),
            Slot::Deleted(delete) => self.relayed(delete),
            _ => None,
        })
    }

    /// The lowest seq that is sure to replace what `key` holds, or waits to hold.
    pub fn next_seq(self, key: &Key) -> Result<u64> {
        let stored = Slot::get(self.rows, key.as_ref())?.signed().map(Record::seq);
        let pending = match key.shape() {
            Shape::Blob { path, .. } => pending::greatest_seq(self.rows, path)?,
            _ => None,
        };
        Ok(stored.max(pending).unwrap_or(0).saturating_add(1))
    }

    /// Streams the active records in `scope`, in key order.
    pub fn records(self, scope: &Scope) -> impl Iterator<Item = Result<Record>> + use<'a> {
        self.map_records(scope, |hash, fields| Record::assemble(fields, hash))
    }

    /// Streams what `make` takes from each active record, without copying the rest of it.
    pub fn map_records<T, F: FnMut(Hash, &Fields<'_>) -> T>(
        self,
        scope: &Scope,
        mut make: F,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T, F> {
        self.rows.scan(column::RECORDS, scope.ranges(), move |key, row| {
            let (hash, fields) = read_fields(key, row)?;
            Ok(self.shows(&fields).then(|| make(hash, &fields)))
        })
    }

    /// Streams the delete commands in `scope` that are still relayed to peers.
    pub fn deletes(self, scope: &Scope) -> impl Iterator<Item = Result<Record>> + use<'a> {
        self.rows.scan(column::DELETES, scope.ranges(), move |key, row| {
            Ok(self.relayed(StoredDelete::read(key, row)?))
        })
    }

    fn relayed(self, delete: StoredDelete) -> Option<Record> {
        (delete.is_relayed && self.now.time < delete.until).then_some(delete.command)
    }
}
