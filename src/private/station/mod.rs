//! The Station's side: checking, storing and reading events. It takes no private key.

mod admit;
mod apply;
mod channel;
mod commit;
mod intents;
mod ledger;
mod reads;
pub(super) mod rows;
pub(super) mod timers;

use std::{fmt, sync::Arc};

use sealkv_backend::{Backend, Snapshot};
use serde_json::Value;

use super::{Caller, Effect, Event, Host, Operation, Result};
pub use channel::Frame;
use commit::Attendance;
pub use reads::{Entry, Page};

/// The private state of the accounts at one Station.
///
/// Share one between threads; a database must not have two. It starts no thread.
pub struct Station {
    pub(super) committer: commit::Committer,
    pub(super) host: Arc<dyn Host>,
}

/// The answer to an accepted event.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The operation's response. A retry gets the first one again.
    pub body: Value,
    /// Whether the event gave a value to an account-data key that had none.
    pub created: bool,
    /// Whether these bytes had been accepted before.
    pub replayed: bool,
    /// Whether this call changed the account's state: not for a retry, nor for a losing cursor.
    pub changed: bool,
}

impl Station {
    /// A Station on a database that it may share with a record store.
    pub fn new(backend: Arc<dyn Backend>, host: Arc<dyn Host>) -> Self {
        Self { committer: commit::Committer::new(backend), host }
    }

    /// Checks and stores the event in a request's `body`, and returns once it is durable.
    /// Concurrent calls share commits, and wait up to 10 ms for each other to do so.
    pub fn handle(&self, caller: &Caller, operation: &Operation, body: &[u8]) -> Result<Outcome> {
        self.accept(self.committer.attend(), caller, Event::from_request(operation, body)?)
    }

    /// [`handle`](Self::handle) for an event that is already parsed.
    pub fn submit(&self, caller: &Caller, event: Event) -> Result<Outcome> {
        self.accept(self.committer.attend(), caller, event)
    }

    fn accept(&self, attendance: Attendance<'_>, caller: &Caller, event: Event) -> Result<Outcome> {
        let admitted = Arc::new(admit::admit(&*self.host, caller, event)?);
        let (write, host) = (apply::Write::new(admitted.clone()), self.host.clone());
        let outcome = attendance.transact(move |rows| write.apply(rows, &*host))?;
        if outcome.changed {
            let (owner, event) = (&admitted.owner, &admitted.event);
            self.host.committed(Effect { owner, event, outcome: &outcome });
        }
        Ok(outcome)
    }

    pub(super) fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        Ok(self.committer.backend.snapshot()?)
    }
}

impl fmt::Debug for Station {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Station").field("id", self.host.station_id()).finish_non_exhaustive()
    }
}
