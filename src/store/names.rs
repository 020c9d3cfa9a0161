//! Who owns each name and service, as far as this store knows.

use sealkv_backend::Durability;
use serde::{Deserialize, Serialize};

use super::{
    Scope, Shared, Store,
    changes::Notice,
    rows::{Rows, column},
    slot::Slot,
    writer::Writer,
};
use crate::{
    Result, Unavailable,
    host::{Identity, NameQuery},
    record::{Cause, Namespace, Prefix, PublicKey, Record, Timestamp, name_id},
};

/// The row of `/name/<id>` or `/svc/<id>`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct NameRow {
    /// The resolver's last answer.
    identity: Option<Identity>,
    resolved_at: Timestamp,
    /// A transfer was announced, and no write has passed a look-up since.
    is_marked: bool,
    /// Grows with every mark and every new answer, so that a look-up can tell it was overtaken.
    marks: u64,
    answers: u64,
}

/// A resolver's answer, and what the store knew before it asked.
#[derive(Clone, Debug)]
pub(super) struct Resolution {
    pub identity: Identity,
    asked_at: Timestamp,
    marks: u64,
    answers: u64,
}

impl Store {
    /// Tells the store that these names have changed hands.
    ///
    /// Each is marked durably, so that its next write is resolved whoever signs it. Then each
    /// is resolved, and the records of a signer who lost it leave the active view. Returns how
    /// many did. If the resolver is unreachable, the marks stay and the call can be repeated.
    pub fn names_transferred<S: AsRef<str>>(&self, names: &[S]) -> Result<u64> {
        let ids = names.iter().map(|name| name.as_ref().trim().to_lowercase());
        let ids = ids.filter(|name| !name.is_empty()).map(|name| name_id(&name));
        let paths: Vec<_> =
            ids.flat_map(|id| [format!("/name/{id}"), format!("/svc/{id}")]).collect();
        self.0.transact(Durability::Synced, |writer| {
            paths.iter().try_for_each(|path| {
                let row = writer.rows.name(path)?.unwrap_or_default();
                let row = NameRow { is_marked: true, marks: row.marks.wrapping_add(1), ..row };
                writer.rows.put_json(column::NAMES, path, &row);
                writer.step()
            })
        })?;
        paths.iter().map(|path| self.hide_former_owner(path)).sum()
    }

    fn hide_former_owner(&self, path: &str) -> Result<u64> {
        let view = self.view()?;
        let Some(record) = view.list(&Prefix::new(path)?, None).next().transpose()? else {
            return Ok(0);
        };
        let resolution = match self.0.resolve(&view.rows, path, &record) {
            Err(error) if error.cause() == Some(Cause::Unresolved) => return Ok(0),
            resolution => resolution?,
        };
        let learn = |writer: &mut Writer<'_>| writer.learn(path, &resolution, false);
        self.0.transact(Durability::Synced, learn)
    }
}

impl Shared {
    /// Whether `record` may be written under `path` with no look-up, because its signer wrote
    /// what the key holds and nothing says that the name has moved.
    pub(super) fn is_same_signer(&self, rows: &Rows, path: &str, record: &Record) -> Result<bool> {
        let slot = rows.slot(record.key_bytes())?;
        let Some(row) = rows.name(path)? else { return Ok(false) };
        let age = self.host.clock.now().since(row.resolved_at);
        Ok(slot.stored().is_some_and(|stored| stored.pubkey() == record.pubkey())
            && !row.is_marked
            && self.policy.resolve_again_after.is_none_or(|limit| age < limit)
            && row.identity.is_some_and(|identity| self.may_sign(&identity, path, record)))
    }

    /// Asks the resolver about `path`, on behalf of the signer of `record`. It may block.
    pub(super) fn resolve(&self, rows: &Rows, path: &str, record: &Record) -> Result<Resolution> {
        let no_resolver = || Cause::Unresolved.because("this node has no name resolver");
        let resolver = self.host.resolver.as_ref().ok_or_else(no_resolver)?;
        let NameRow { identity: known, marks, answers, .. } = rows.name(path)?.unwrap_or_default();
        let asked_at = self.host.clock.now();
        let namespace = if path.starts_with("/name/") { Namespace::Name } else { Namespace::Svc };
        let signer = PublicKey::from_sec1(record.pubkey()).map(|key| key.address(self.network));
        let signer = signer.unwrap_or_default();
        let answer = resolver.resolve(&NameQuery::new(namespace, id_of(path), &signer));
        let identity = match (answer.map_err(Unavailable::Resolver)?, known) {
            (Some(identity), _) => identity,
            // A hashed name is found through the signer's address, so when its last owner's no
            // longer leads to it, it has gone to someone unknown.
            (None, Some(known))
                if known.name != id_of(path) && self.may_sign(&known, path, record) =>
            {
                Identity::new(known.name)
            }
            (None, _) => return Err(Cause::Unresolved.because("no such name is known").into()),
        };
        Ok(Resolution { identity, asked_at, marks, answers })
    }

    pub(super) fn may_sign(&self, identity: &Identity, path: &str, record: &Record) -> bool {
        identity.allows(id_of(path), record.pubkey(), self.network)
    }
}

impl Rows {
    pub fn knows_name(&self, path: &str) -> Result<bool> {
        self.has(column::NAMES, path.as_bytes())
    }

    fn name(&self, path: &str) -> Result<Option<NameRow>> {
        self.get_json(column::NAMES, path)
    }
}

impl Writer<'_> {
    /// Repeats the ownership check of admission against what is stored now.
    pub fn recheck_owner(&mut self, record: &Record, found: Option<&Resolution>) -> Result<()> {
        let Some(path) = record.shape()?.owned_path() else { return Ok(()) };
        let Some(resolution) = found else {
            let holds = self.store.is_same_signer(&self.rows, path, record)?;
            return if holds { Ok(()) } else { Err(Unavailable::Contended.into()) };
        };
        let may_sign = self.store.may_sign(&resolution.identity, path, record);
        self.learn(path, resolution, may_sign)?;
        Ok(Cause::PermissionDenied.unless(may_sign, NOT_THE_OWNER)?)
    }

    /// Whether the signer of a stored record or command may no longer write its key.
    pub fn has_lost_key(&self, stored: &Record) -> Result<bool> {
        let shape = stored.shape()?;
        let Some(path) = shape.owned_path() else {
            let is_system = shape.namespace() == Namespace::Sys;
            return Ok(is_system && !self.store.policy.is_system_key(stored.pubkey()));
        };
        let identity = self.rows.name(path)?.and_then(|row| row.identity);
        Ok(identity.is_some_and(|identity| !self.store.may_sign(&identity, path, stored)))
    }

    /// Records an answer, and hides the records of those whom it rules out. Returns their number.
    fn learn(&mut self, path: &str, resolution: &Resolution, clears_mark: bool) -> Result<u64> {
        let Resolution { identity, asked_at, marks, answers } = resolution;
        let mut row = self.rows.name(path)?.unwrap_or_default();
        let is_news = row.identity.as_ref() != Some(identity);
        if row.marks != *marks || (is_news && row.answers != *answers) {
            return Err(Unavailable::Contended.into());
        }
        let mut hidden = 0;
        if is_news {
            // Deriving an address is slow, and a service's records have few signers.
            let mut last: (Vec<u8>, bool) = Default::default();
            for range in Scope::from(&Prefix::new(path)?).ranges() {
                self.each_row(column::RECORDS, range, |writer, key, _| {
                    let old = writer.rows.slot(key)?;
                    let Some(record) = old.active() else { return Ok(()) };
                    if last.0 != record.pubkey() {
                        last =
                            (record.pubkey().into(), writer.store.may_sign(identity, path, record));
                    }
                    if !last.1 {
                        writer.set(&old, &Slot::Lapsed(record.clone()), Notice::default())?;
                        hidden += 1;
                    }
                    writer.step()
                })?;
            }
            row.identity = Some(identity.clone());
            row.answers = row.answers.wrapping_add(1);
        }
        row.resolved_at = *asked_at;
        row.is_marked &= !clears_mark;
        self.rows.put_json(column::NAMES, path, &row);
        Ok(hidden)
    }
}

pub(super) const NOT_THE_OWNER: &str = "the signer does not own this name";

fn id_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
