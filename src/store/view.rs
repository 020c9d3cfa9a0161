//! Reading.

use std::{fmt, sync::Arc};

use super::{
    Scope, Shared, Store,
    rows::{Rows, column},
    slot::{Slot, Tombstone, read_fields},
};
use crate::{
    Result,
    record::{BlobPart, Cause, Fields, Hash, Key, Manifest, Moment, Prefix, Record, Shape},
};

const USUAL_PAGE: usize = 128;

/// The store as it was at one moment. Later writes and expiries do not change it.
///
/// A view keeps replaced data on disk, so hold one only as long as needed.
#[derive(Clone)]
pub struct View {
    pub(super) rows: Rows,
    pub(super) now: Moment,
    pub(super) store: Arc<Shared>,
}

impl Store {
    /// The store as it is now, for several reads that must agree, or for a long one.
    pub fn view(&self) -> Result<View> {
        Ok(View { rows: self.0.database.read()?, now: self.now(), store: self.0.clone() })
    }

    /// The active record under `key`.
    pub fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.view()?.get(key)
    }

    /// The active record with this record hash.
    pub fn get_by_hash(&self, hash: Hash) -> Result<Option<Record>> {
        self.view()?.get_by_hash(hash)
    }

    /// Up to `limit` active records under `prefix`, in key order.
    ///
    /// For the next page, pass the last record's key as `after`.
    pub fn list(&self, prefix: &Prefix, after: Option<&str>, limit: usize) -> Result<Vec<Record>> {
        let mut page = Vec::with_capacity(limit.min(USUAL_PAGE));
        for record in self.view()?.list(prefix, after).take(limit) {
            page.push(record?);
        }
        Ok(page)
    }

    /// The content of the blob whose manifest is under `key`.
    pub fn get_blob(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        self.view()?.get_blob(key)
    }
}

impl View {
    /// The time and height by which this view judges expiry.
    pub fn now(&self) -> Moment {
        self.now
    }

    /// The active record under `key`.
    pub fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.active(key.as_ref())
    }

    /// The record under `key`, even if it has expired or its signer has lost the name.
    ///
    /// Paid records stay for renewal and audit; free ones only until they are pruned.
    pub fn get_retained(&self, key: &Key) -> Result<Option<Record>> {
        Ok(self.rows.slot(key.as_ref())?.stored().cloned())
    }

    /// The lowest seq that is sure to replace what `key` holds, a delete's floor included.
    pub fn next_seq(&self, key: &Key) -> Result<u64> {
        self.rows.next_seq(key)
    }

    /// Streams the active records under `prefix` in key order, from the key after `after`.
    pub fn list<'a>(
        &'a self,
        prefix: &Prefix,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        self.records_in(&Scope::from(prefix).after(after.unwrap_or_default().as_bytes()))
    }

    /// Streams every active record in key order, from the key after `after`.
    pub fn records<'a>(
        &'a self,
        after: Option<&str>,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        self.records_in(&Scope::all().after(after.unwrap_or_default().as_bytes()))
    }

    /// The content of the blob whose manifest is under `key`.
    pub fn get_blob(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        let is_manifest = matches!(key.shape(), Shape::Blob { part: BlobPart::Manifest, .. });
        Cause::InvalidKey.unless(is_manifest, "a blob is read by its manifest's key")?;
        let join = |head| Manifest::join(&head, |chunk| self.active(chunk.as_bytes()));
        self.get(key)?.map(join).transpose()
    }

    pub(crate) fn active(&self, key: &[u8]) -> Result<Option<Record>> {
        let record = self.rows.get(column::RECORDS, key, |row| {
            let (hash, fields) = read_fields(key, &mut { *row })?;
            Ok(self.shows(&fields).then(|| Record::assemble(&fields, hash)))
        });
        Ok(record?.flatten())
    }

    /// What a peer gets for `key`: the active record, or a delete command in its window.
    pub(crate) fn offer(&self, key: &[u8]) -> Result<Option<Record>> {
        Ok(match self.rows.slot(key)? {
            Slot::Active(record) => Some(record).filter(|record| self.shows(&record.fields())),
            Slot::Deleted(tombstone) => self.relayed(tombstone),
            Slot::Lapsed(_) | Slot::Empty => None,
        })
    }

    pub(crate) fn records_in<'a>(
        &'a self,
        scope: &Scope,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        self.pick(scope, |hash, fields| Record::assemble(fields, hash))
    }

    /// The delete commands that are still passed on.
    pub(crate) fn deletes_in<'a>(
        &'a self,
        scope: &Scope,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        self.rows.scan(column::DELETES, scope.ranges(), |key, row| {
            Ok(self.relayed(Tombstone::read(key, row)?))
        })
    }

    /// Streams what `make` takes from each active record, without copying the rest.
    pub(super) fn pick<'a, T, F: FnMut(Hash, &Fields<'_>) -> T>(
        &'a self,
        scope: &Scope,
        mut make: F,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T, F> {
        self.rows.scan(column::RECORDS, scope.ranges(), move |key, row| {
            let (hash, fields) = read_fields(key, &mut { *row })?;
            Ok(self.shows(&fields).then(|| make(hash, &fields)))
        })
    }

    pub(super) fn shows(&self, fields: &Fields<'_>) -> bool {
        self.store.shows(fields, self.now)
    }

    fn relayed(&self, tombstone: Tombstone) -> Option<Record> {
        (tombstone.is_relayed && self.now.time < tombstone.until).then_some(tombstone.command)
    }
}

impl Rows {
    pub fn next_seq(&self, key: &Key) -> Result<u64> {
        let held = self.slot(key.as_ref())?.record().map(Record::seq);
        Ok(held.max(self.pending_seq(key.shape())?).unwrap_or(0).saturating_add(1))
    }
}

impl Shared {
    /// Whether a record that was active at the last commit still is.
    ///
    /// A system record is only hidden when its key leaves the policy, so that a run with the
    /// wrong settings destroys nothing.
    pub(super) fn shows(&self, fields: &Fields<'_>, now: Moment) -> bool {
        !fields.is_expired(now)
            && (!fields.key.starts_with(b"/sys/") || self.policy.is_system_key(fields.pubkey))
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("now", &self.now).finish_non_exhaustive()
    }
}
