//! The Station's side: checking, storing and reading events. It takes no private key.

mod admit;
mod apply;
mod channel;
mod commit;
mod intents;
mod reads;
mod retry_log;
pub(super) mod rows;
pub(super) mod timers;
mod upkeep;

use std::{fmt, sync::Arc};

use sealkv_backend::{Backend, Snapshot};
use serde_json::Value;
use strum::VariantArray;

use super::{
    AccountId, Caller, Code, Effect, Event, Host, Kind, Operation, Outcome, RealmId, Result, Time,
    contracts::Contract, host::active_device,
};
use crate::db::Health;
use channel::ChannelCursor;
pub use channel::Frame;
use commit::QueuePlace;
pub use reads::{Entry, Page};
use rows::{RowKey, StationRow};
use timers::Timer;

/// The private state of the accounts at one Station.
///
/// Share one between threads; a database must have only one open. It starts no thread.
pub struct Station {
    pub(super) writer: commit::StationWriter,
    pub(super) host: Arc<dyn Host>,
}

impl Station {
    /// A Station on a database that it may share with a record store.
    pub fn new(backend: Arc<dyn Backend>, host: Arc<dyn Host>) -> Self {
        Self { writer: commit::StationWriter::new(backend), host }
    }

    /// Whether the database takes writes. A record store and a ledger in it share the answer.
    pub fn health(&self) -> Health {
        self.writer.database.check_health()
    }

    /// Checks and stores the event in a request's `body`, and returns once it is durable.
    /// Concurrent calls share commits, and wait up to 10 ms for each other to do so.
    pub fn handle(&self, caller: &Caller, operation: &Operation, body: &[u8]) -> Result<Outcome> {
        self.accept(self.writer.reserve(), caller, Event::from_request(operation, body)?)
    }

    /// [`handle`](Self::handle) for an event that is already parsed.
    pub fn submit(&self, caller: &Caller, event: Event) -> Result<Outcome> {
        self.accept(self.writer.reserve(), caller, event)
    }

    fn accept(
        &self,
        queue_place: QueuePlace<'_>,
        caller: &Caller,
        event: Event,
    ) -> Result<Outcome> {
        let admitted = Arc::new(admit::admit(&*self.host, caller, event)?);
        let write = apply::EventWrite::new(admitted.clone());
        let host = self.host.clone();
        let outcome = queue_place.transact(move |rows| write.apply(rows, &*host))?;
        if outcome.changed {
            let admit::Admitted { owner, event, .. } = &*admitted;
            self.host.committed(Effect { owner, event, outcome: &outcome });
        }
        Ok(outcome)
    }

    /// A value of the caller's account. [`Code::NotFound`] tells the key's `current_revision`.
    pub fn get(&self, caller: &Caller, key: &str) -> Result<Entry> {
        let column = Contract::of(Kind::AccountData).column();
        let row_key = self.owner_key(caller)?.part(key);
        let row: StationRow = rows::read(&*self.snapshot()?, column, row_key)?.unwrap_or_default();
        if !reads::is_live(&row.value) {
            let problem = Code::NotFound.because("the key has no value");
            return Err(reads::with_current_value(problem, key, row));
        }
        rows::typed(&row.value)
    }

    /// The live values of the caller's account.
    pub fn list(&self, caller: &Caller, after: Option<&str>) -> Result<Page<Entry>> {
        self.page(Kind::AccountData, &self.owner_key(caller)?, after, |value| {
            if !reads::is_live(&value) {
                return Ok(None);
            }
            rows::typed(&value).map(Some)
        })
    }

    /// The markers of the caller's current read cursors, in one Realm or in all.
    pub fn read_cursors(
        &self,
        caller: &Caller,
        realm: Option<&RealmId>,
        after: Option<&str>,
    ) -> Result<Page<Value>> {
        let mut prefix = self.owner_key(caller)?;
        if let Some(realm) = realm {
            prefix = prefix.part(realm.as_str());
        }
        self.page(Kind::ReadCursor, &prefix, after, |value| Ok(Some(reads::marker(value))))
    }

    /// An account's stored values of one kind, as the contract builds them, tombstones included. It
    /// checks no caller: it is for the host, to find push routes and requests.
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

    /// The next frame of the caller's pending intents, with at most `limit` items: without a
    /// cursor the first page of a new baseline, then its other pages, then deltas.
    ///
    /// Whoever is not an active device gets `None`, whatever the cursor.
    pub fn intents(
        &self,
        caller: &Caller,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Option<Frame>> {
        let Some(device) = &caller.device_id else { return Ok(None) };
        if !self.host.device(&caller.account_id, device)?.is_some_and(|device| device.active) {
            return Ok(None);
        }
        let after = after.map(|cursor| ChannelCursor::decode(cursor, caller)).transpose()?;
        // A frame must not show an expired intent as available, even if upkeep is late.
        self.fire_due(Timer::ExpireIntent, self.host.now())?;
        channel::read_frame(&*self.snapshot()?, caller, after, limit).map(Some)
    }

    /// Expires intents, erases secrets and drops what is past its [`Retention`](super::Retention),
    /// in small transactions. Call it every minute or so. Returns how many things were due.
    pub fn upkeep(&self) -> Result<usize> {
        let now = self.host.now();
        let mut fired = 0;
        for &timer in Timer::VARIANTS {
            fired += self.fire_due(timer, now)?;
        }
        Ok(fired)
    }

    fn fire_due(&self, timer: Timer, now: Time) -> Result<usize> {
        upkeep::fire_due(&self.writer, &self.host.retention(), timer, now)
    }

    /// The prefix of the caller's rows. Refuses a caller that is not an active device.
    fn owner_key(&self, caller: &Caller) -> Result<RowKey> {
        let Some(device) = &caller.device_id else {
            return Err(Code::CapabilityDenied.because("only an account's devices read its state"));
        };
        active_device(&*self.host, &caller.account_id, device)?;
        Ok(RowKey::of(&caller.account_id))
    }

    fn page<T>(
        &self,
        kind: Kind,
        prefix: &RowKey,
        after: Option<&str>,
        view: impl Fn(Value) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let view = |row: &[u8]| view(rows::decode::<StationRow>(row)?.value);
        Page::read(&*self.snapshot()?, Contract::of(kind).column(), &prefix.0, after, view)
    }

    pub(super) fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        self.writer.snapshot()
    }
}

impl fmt::Debug for Station {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Station").field("id", self.host.station_id()).finish_non_exhaustive()
    }
}
