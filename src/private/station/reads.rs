//! Reading account data and cursors as a device, and any kind as the host.

use std::ops::ControlFlow;

use sealkv_backend::{KeyRange, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Station,
    rows::{self, Row, RowKey},
};
use crate::private::{
    AccountId, Caller, Code, Kind, Problem, RealmId, Result, Time,
    contracts::Contract,
    format::{b64u, from_b64u},
    host::active_device,
};

/// A page takes no more rows past this size.
const PAGE_BYTES: usize = 1 << 20;

/// A live value of an account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its key.
    pub account_data_key: String,
    /// What the next write must expect.
    pub revision: u64,
    /// The value, encrypted if its writer encrypted it.
    pub content: Value,
    /// When its writer says it was written.
    pub updated_at: Time,
}

/// About 1 MiB of a list.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Page<T> {
    /// The items, in key order.
    pub items: Vec<T>,
    /// What to pass as `after` for the rest, if there is any.
    pub next: Option<String>,
}

impl<T> Page<T> {
    pub(in crate::private) fn read(
        snapshot: &dyn Snapshot,
        column: &str,
        prefix: &[u8],
        after: Option<&str>,
        view: impl Fn(&[u8]) -> Result<Option<T>>,
    ) -> Result<Self> {
        let damaged = || Code::CursorIntegrityInvalid.because("`after` is damaged");
        let start = from_b64u(after.unwrap_or_default()).ok_or_else(damaged)?;
        let range = KeyRange::prefix(prefix).from(&[prefix, &start].concat());
        let (mut page, mut bytes) = (Self { items: Vec::new(), next: None }, 0);
        rows::scan(snapshot, column, &range, |key, row| {
            if bytes >= PAGE_BYTES {
                page.next = Some(b64u(&key[prefix.len()..]));
                return Ok(ControlFlow::Break(()));
            }
            bytes += row.len();
            page.items.extend(view(row)?);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(page)
    }
}

impl Station {
    /// A value of the caller's account. [`Code::NotFound`] tells the key's `current_revision`.
    pub fn get(&self, caller: &Caller, key: &str) -> Result<Entry> {
        let (column, owner) = (Contract::of(Kind::AccountData).column(), self.holder(caller)?);
        let row: Row = rows::read(&*self.snapshot()?, column, owner.part(key))?.unwrap_or_default();
        if row.value.get("content").is_none() {
            return Err(with_current_value(
                Code::NotFound.because("the key has no value"),
                key,
                row,
            ));
        }
        rows::typed(&row.value)
    }

    /// The live values of the caller's account.
    pub fn list(&self, caller: &Caller, after: Option<&str>) -> Result<Page<Entry>> {
        self.page(Kind::AccountData, &self.holder(caller)?, after, |value| {
            value.get("content").map(|_| rows::typed(&value)).transpose()
        })
    }

    /// The markers of the caller's winning read cursors, in one Realm or in all.
    pub fn read_cursors(
        &self,
        caller: &Caller,
        realm: Option<&RealmId>,
        after: Option<&str>,
    ) -> Result<Page<Value>> {
        let prefix =
            realm.map(RealmId::as_str).into_iter().fold(self.holder(caller)?, RowKey::part);
        self.page(Kind::ReadCursor, &prefix, after, |value| Ok(Some(marker(value))))
    }

    /// For the host, which no caller check binds: an account's stored values of one kind, as the
    /// contract projects them, tombstones included. This is how it finds push routes and requests.
    ///
    /// Intents are refused, because [`intents`](Self::intents) is the only way to them.
    pub fn stored(
        &self,
        owner: &AccountId,
        kind: Kind,
        after: Option<&str>,
    ) -> Result<Page<Value>> {
        Code::CapabilityDenied.unless(kind != Kind::Proposal, "only devices read intents")?;
        self.page(kind, &RowKey::of(owner), after, |value| Ok(Some(value)))
    }

    fn holder(&self, caller: &Caller) -> Result<RowKey> {
        let agent = || Code::CapabilityDenied.because("only an account's devices read its state");
        active_device(
            &*self.host,
            &caller.account_id,
            caller.device_id.as_ref().ok_or_else(agent)?,
        )?;
        Ok(RowKey::of(&caller.account_id))
    }

    fn page<T>(
        &self,
        kind: Kind,
        prefix: &RowKey,
        after: Option<&str>,
        view: impl Fn(Value) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let view = |row: &[u8]| view(rows::decode::<Row>(row)?.value);
        Page::read(&*self.snapshot()?, Contract::of(kind).column(), &prefix.0, after, view)
    }
}

/// Tells a client what it needs to merge and write again.
pub fn with_current_value(problem: Problem, key: &str, row: Row) -> Problem {
    let problem = problem.with("account_data_key", key).with("current_revision", row.revision());
    match row.value.get("content") {
        Some(_) => problem.with("current_entry", row.value),
        None => problem,
    }
}

/// What devices see of a stored cursor.
pub fn marker(stored: Value) -> Value {
    let cursor = stored["cursor"].as_object().into_iter().flatten();
    let members = cursor.map(|(name, value)| (name.as_str(), value.clone()));
    let updated_at = ("updated_at", stored["updated_at"].clone());
    members.filter(|(name, _)| *name != "schema").chain([updated_at]).collect()
}
