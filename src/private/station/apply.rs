//! One event's transaction: it answers a retry, or checks the conditions of the event's kind
//! against the stored state and makes its writes.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    admit::Admitted,
    intents,
    reads::{is_live, marker, with_current_value},
    retry_log,
    rows::{self, EventKey, RowKey, StationRow, StationWrites},
    timers::Timer,
};
use crate::private::{
    Code::{self, FailedPrecondition},
    Host, Kind, Outcome, Place, Result, Time,
    contracts::{ConcurrencyKind, Contract},
    payload::{AccountData, Payload, PushRoute, ReadCursor, Rejection},
};

/// Maps an account and a device to the number of that device's active routes.
const ROUTE_COUNTS: &str = "private.push_route_counts";
const MAX_ACTIVE_ROUTES: u32 = 16;

/// An admitted event with the key and the value that its contract gives it.
pub struct EventWrite {
    admitted: Arc<Admitted>,
    key: RowKey,
    row: StationRow,
}

impl EventWrite {
    pub fn new(admitted: Arc<Admitted>) -> Self {
        let Admitted { contract, event, owner, .. } = &*admitted;
        let key = contract.key_parts(event).iter().fold(RowKey::of(owner), RowKey::part);
        let row = StationRow { value: contract.project(event), ..StationRow::default() };
        Self { admitted, key, row }
    }

    pub fn apply(self, rows: &mut StationWrites<'_>, host: &dyn Host) -> Result<Outcome> {
        let admitted = self.admitted.clone();
        let Admitted { contract, event, now, .. } = &*admitted;
        admitted.recheck_signer(host)?;
        if let Some(first) = retry_log::replay(rows, contract, event)? {
            return Ok(first);
        }
        let outcome = match event.payload() {
            Payload::AccountData(data) => self.account_data(rows, data)?,
            Payload::Proposal(proposal) => {
                self.claim(rows)?;
                self.check_unexpired(proposal.expires_at)?;
                intents::create(rows, &self.key, event, rows::typed(&self.row.value)?)?;
                self.receipt()
            }
            Payload::ActionRequest(request) => {
                self.claim(rows)?;
                self.check_unexpired(request.expires_at)?;
                self.store(rows);
                self.receipt()
            }
            Payload::Rejection(rejection) => self.rejection(rows, rejection)?,
            Payload::PushRoute(route) => self.push_route(rows, route)?,
            Payload::ReadCursor(cursor) => self.read_cursor(rows, host, cursor)?,
        };
        retry_log::record(rows, event, &outcome, *now);
        Ok(outcome)
    }

    /// Refuses the event if it conflicts with the row under its key, by the rule of its contract.
    /// Returns that row, or an empty one if there is none.
    fn claim(&self, rows: &StationWrites<'_>) -> Result<StationRow> {
        let contract = self.admitted.contract;
        let Some(conflict) = contract.concurrency.conflict else {
            return Ok(rows.get(contract.column(), &self.key)?.unwrap_or_default());
        };
        if let ConcurrencyKind::ServerRevisionCas = contract.concurrency.kind {
            let current: StationRow = rows.get(contract.column(), &self.key)?.unwrap_or_default();
            if self.row.revision() == current.revision() + 1 {
                return Ok(current);
            }
            let problem = conflict.because(format_args!("the revision is {}", current.revision()));
            return Err(match self.admitted.event.payload() {
                Payload::AccountData(data) => {
                    with_current_value(problem, data.key.as_str(), current)
                }
                _ => problem,
            });
        }
        conflict.unless(rows.bytes(contract.column(), &self.key)?.is_none(), "that id is taken")?;
        Ok(StationRow::default())
    }

    fn check_unexpired(&self, expires_at: Time) -> Result<()> {
        FailedPrecondition.unless(self.admitted.now < expires_at, "it has expired")
    }

    fn store(&self, rows: &mut StationWrites<'_>) {
        rows.put(self.admitted.contract.column(), &self.key, &self.row);
    }

    /// Starts the timer that shrinks the tombstone which this event writes.
    fn collect_later(&self, rows: &mut StationWrites<'_>, timer: Timer) {
        timer.start(rows, self.admitted.now, self.key.clone().number(self.row.revision()));
    }

    fn receipt(&self) -> Outcome {
        let event = &self.admitted.event;
        accepted(json!({ "event_kind": event.payload().kind(), "accepted_event_id": event.id() }))
    }

    fn account_data(self, rows: &mut StationWrites<'_>, data: &AccountData) -> Result<Outcome> {
        if let Some(source) = &data.source_pending_event_id {
            let Admitted { event, now, .. } = &*self.admitted;
            intents::consume(rows, self.key.owner(), source, event, data.key.as_str(), *now)?;
        }
        let was_live = is_live(&self.claim(rows)?.value);
        self.store(rows);
        if data.tombstone {
            self.collect_later(rows, Timer::CollectValue);
            let revision = self.row.revision();
            return Ok(accepted(json!({ "account_data_key": data.key, "revision": revision })));
        }
        Ok(Outcome { created: !was_live, ..accepted(self.row.value) })
    }

    fn rejection(self, rows: &mut StationWrites<'_>, rejection: &Rejection) -> Result<Outcome> {
        self.claim(rows)?;
        let requests = Contract::of(Kind::ActionRequest).column();
        let key = self.key.owner().part(rejection.agent_id.as_str());
        let key = key.part(rejection.request_id.as_str());
        let mut request: StationRow = rows.get(requests, &key)?.unwrap_or_default();
        let is_open = request.value["workflow_state"] == "requested";
        FailedPrecondition.unless(is_open, "the agent has no such open request")?;
        self.check_unexpired(rows::typed(&request.value["request"]["expires_at"])?)?;
        request.value["workflow_state"] = json!("rejected");
        rows.put(requests, key, &request);
        self.store(rows);
        Ok(self.receipt())
    }

    fn push_route(mut self, rows: &mut StationWrites<'_>, route: &PushRoute) -> Result<Outcome> {
        // Only the row of an active route names its event, so this is `Some` if one is replaced.
        let replaced = self.claim(rows)?.event;
        let device = self.key.owner().part(route.device_id.as_str());
        let active = rows.get::<u32>(ROUTE_COUNTS, &device)?.unwrap_or(0);
        let active = active.saturating_sub(replaced.is_some().into()) + u32::from(!route.revoked);
        if active > MAX_ACTIVE_ROUTES {
            let problem = Code::LimitExceeded.because("a device has at most 16 active routes");
            return Err(problem.with("reason_code", "push_route_limit_exceeded"));
        }
        rows.put(ROUTE_COUNTS, device, &active);
        if let Some(replaced) = replaced {
            Timer::EraseEventSecrets.start(rows, self.admitted.now, replaced.to_bytes());
        }
        if route.revoked {
            self.collect_later(rows, Timer::CollectRoute);
        } else {
            self.row.event = Some(EventKey::of(&self.admitted.event));
        }
        self.store(rows);
        let mut outcome = self.receipt();
        outcome.body["revision"] = json!(self.row.revision());
        Ok(outcome)
    }

    fn read_cursor(
        mut self,
        rows: &mut StationWrites<'_>,
        host: &dyn Host,
        cursor: &ReadCursor,
    ) -> Result<Outcome> {
        let owner = &self.admitted.owner;
        let position = &cursor.position.event_id;
        Code::CapabilityDenied
            .unless(host.is_member(&cursor.realm_id, owner)?, "the account is not in that Realm")?;
        let unknown = || Code::TemporarilyUnavailable.because("that position is not known yet");
        let place = host.place(position)?.ok_or_else(unknown)?;
        Code::ParamInvalid.unless(
            *place.stream_ref.realm_id() == cursor.realm_id && host.may_read(owner, position)?,
            "the position is outside what the account may read in that Realm",
        )?;
        let stored = self.claim(rows)?;
        if let Some(stored_place) = &stored.place {
            let stored_cursor = rows::typed(&stored.value["cursor"])?;
            if !replaces(cursor, &place, &stored_cursor, stored_place) {
                return Ok(Outcome { changed: false, ..accepted(marker(stored.value)) });
            }
        }
        self.row.place = Some(place);
        self.store(rows);
        Ok(accepted(marker(self.row.value)))
    }
}

fn accepted(body: Value) -> Outcome {
    Outcome { body, created: false, replayed: false, changed: true }
}

/// Whether a new read cursor wins over the stored one. Within one stream the later position wins.
/// Otherwise the later clock does, and then the greater device id.
///
/// The comparison is not transitive across streams, so it cannot be used for sorting.
fn replaces(new: &ReadCursor, new_place: &Place, old: &ReadCursor, old_place: &Place) -> bool {
    let same_stream = new_place.stream_ref == old_place.stream_ref;
    if same_stream && new_place.stream_position != old_place.stream_position {
        return new_place.stream_position > old_place.stream_position;
    }
    (&new.position.hlc, &new.device_id) > (&old.position.hlc, &old.device_id)
}
