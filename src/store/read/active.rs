//! The active records: those that a reader is shown.
//!
//! A record stays in the column `records` until it is swept, some time after it expires, so every
//! read judges it again. A hidden record stays there until confirmed time has passed its end too.

use super::scope::Scope;
use crate::{
    Result,
    db::Rows,
    record::{Blob, Fields, Hash, Key, Moment, Record, Shape},
    store::{
        rules::policy::Policy,
        schema::{
            column, deadline_bounds,
            deadlines::{self, Deadline},
            displaced::{self, Displaced},
            pending,
            retired::Retired,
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

    /// The blob whose manifest is under `key`.
    pub fn read_blob(self, key: &Key) -> Result<Option<Blob>> {
        key.blob_path()?;
        let Some(manifest) = self.get(key.as_ref())? else { return Ok(None) };
        Blob::join(manifest, |chunk| self.get(chunk.as_bytes())).map(Some)
    }

    /// What a peer is given for `key`: the active record, or a delete command that is relayed.
    pub fn for_peer(self, key: &[u8]) -> Result<Option<Record>> {
        Ok(match Slot::get(self.rows, key)? {
            Slot::Deleted(delete) => relayed(delete),
            slot => self.shown(&slot).cloned(),
        })
    }

    /// The answer to a peer that asks for `key`: the active record, or else the best of what
    /// keeps records out of it. A delete goes before an expired revision, since the peer may be
    /// waiting to see that its own was taken. Both nodes have `reached` that moment.
    pub fn answer_for(self, key: &[u8], reached: Moment) -> Result<Option<Record>> {
        if let Some(record) = self.get(key)? {
            return Ok(Some(record));
        }
        // A retired revision may only have seemed expired, to a wrong clock. Showing it would
        // confirm a write that this node has not stored.
        let has_ended = |it: &Retired| !it.found_nothing && it.record.is_expired(reached);
        let covers = self.covers_with(key, |it| it.record.is_delete() || has_ended(it))?;
        Ok(covers.into_iter().max_by_key(|it| (it.is_delete(), it.seq(), it.issue_time())))
    }

    /// The deletes and expired revisions that are held for `key`, retired or not.
    pub fn covers(self, key: &[u8]) -> Result<Vec<Record>> {
        self.covers_with(key, |_| true)
    }

    /// The same, with only the retired entries that `is_wanted` picks.
    fn covers_with(self, key: &[u8], is_wanted: impl Fn(&Retired) -> bool) -> Result<Vec<Record>> {
        let retired = Retired::of_key(self.rows, key)?;
        let mut covers = Vec::from_iter(retired.into_iter().filter(is_wanted).map(|it| it.record));
        match Slot::get(self.rows, key)? {
            Slot::Deleted(delete) => covers.push(delete.command),
            Slot::Hidden(record, notes) if notes.ends_early => covers.push(record),
            _ => {}
        }
        Ok(covers)
    }

    /// The lowest seq that is sure to replace what `key` holds, or waits to hold.
    pub fn next_seq(self, key: &Key) -> Result<u64> {
        let slot = Slot::get(self.rows, key.as_ref())?;
        let mut stored = slot.signed().map(Record::seq);
        // No retired entry covers an active record, and none will cover its next revision unless
        // that is dated earlier. So the entries need not be read for most writes.
        if slot.active().is_none_or(|record| record.issue_time() > self.now.time) {
            let retired = Retired::of_key(self.rows, key.as_ref())?;
            stored = stored.max(retired.iter().map(|it| it.record.seq()).max());
        }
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

    /// Streams the delete commands in `scope` that are relayed to peers.
    pub fn deletes(self, scope: &Scope) -> impl Iterator<Item = Result<Record>> + use<'a> {
        self.rows.scan(column::DELETES, scope.ranges(), move |key, row| {
            Ok(relayed(StoredDelete::read(key, row)?))
        })
    }

    /// Streams the records that were hidden at the last commit and are active again, because the
    /// clock has gone back. No counter or index has them until they are swept.
    pub fn returned(self) -> Result<impl Iterator<Item = Result<Record>> + use<'a>> {
        let kind = Deadline::Hidden;
        let row_keys = deadline_bounds::row_keys(self.rows, kind, kind.not_due(self.now))?;
        Ok(row_keys.filter_map(move |row_key| {
            row_key.and_then(|row_key| self.get(deadlines::subject(&row_key))).transpose()
        }))
    }

    /// Streams the records that were displaced from `key`, or from any key, in key order.
    pub fn displaced(self, key: Option<&Key>) -> impl Iterator<Item = Result<Displaced>> + use<'a> {
        let range = displaced::rows_under(key);
        self.rows.scan(column::DISPLACED, vec![range], |_, row| Displaced::read(row).map(Some))
    }

    fn shown(self, slot: &Slot) -> Option<&Record> {
        slot.unlapsed().filter(|record| self.shows(&record.fields()))
    }
}

fn relayed(delete: StoredDelete) -> Option<Record> {
    delete.is_relayed.then_some(delete.command)
}
