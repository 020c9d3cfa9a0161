//! A Station with a stored directory, as a server runs it: off until it is given an id.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use sealkv_backend::Backend;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::message::{Request, Response};
use crate::{
    db::Database,
    host::Clock,
    private::{
        AccountId, Caller, Code, CoreId, DeviceId, Directory, Fact, Host, Result, Station,
        directory::check_same_station,
    },
};

/// What an administrator can ask of a [`Service`]. Whoever can send one controls every account.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants explain their members")]
pub enum Order {
    /// Turns the service on. The id cannot be changed afterwards.
    Init { station_id: CoreId },
    /// Answers with the `station_id`.
    Identify,
    /// Stores a fact. An account's control Realm cannot be changed.
    Record { fact: Box<Fact> },
    /// Answers with a page of `facts`, and `next` if there are more.
    Facts { after: Option<String> },
    /// Revokes a device for good.
    RevokeDevice { account_id: AccountId, device_id: DeviceId },
    /// Pauses or resumes an agent.
    SetAgentActive { agent_id: CoreId, active: bool },
    /// Answers with a [`Grant`](super::Grant).
    Grant { caller: Caller, seconds: u64 },
    /// Runs [`Station::upkeep`], and answers with how much was `due`.
    Upkeep,
}

/// The [`Station`] and the [`Directory`] of one database.
#[derive(Debug)]
pub struct Service {
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Clock>,
    opened: Mutex<Option<Arc<OpenStation>>>,
}

#[derive(Debug)]
struct OpenStation {
    station: Station,
    directory: Arc<Directory>,
}

impl Service {
    /// A service on `backend`. The database is first read when a request or an order comes.
    pub fn new(backend: Arc<dyn Backend>, clock: Arc<dyn Clock>) -> Self {
        Self { backend: Database::of(backend), clock, opened: Mutex::default() }
    }

    /// [`Station::respond`], or `not_found` while there is no Station.
    pub fn respond(&self, request: &Request<'_>) -> Response {
        match self.open(None) {
            Ok(opened) => opened.station.respond(request),
            Err(problem) => problem.into(),
        }
    }

    /// Carries out an order. The caller must have checked who gave it.
    pub fn administer(&self, order: Order) -> Result<Value> {
        let new_id = if let Order::Init { station_id } = &order { Some(station_id) } else { None };
        let OpenStation { station, directory } = &*self.open(new_id)?;
        if let Some(new_id) = new_id {
            check_same_station(directory.station_id(), new_id)?;
        }
        match order {
            Order::Init { .. } | Order::Identify => {
                Ok(json!({ "station_id": directory.station_id() }))
            }
            Order::Record { fact } => {
                directory.record(*fact)?;
                Ok(json!({}))
            }
            Order::Facts { after } => {
                let page = directory.facts(after.as_deref())?;
                Ok(json!({ "facts": page.items, "next": page.next }))
            }
            Order::RevokeDevice { account_id, device_id } => {
                directory.revoke_device(account_id, device_id)?;
                Ok(json!({}))
            }
            Order::SetAgentActive { agent_id, active } => {
                directory.set_agent_active(&agent_id, active)?;
                Ok(json!({}))
            }
            Order::Grant { caller, seconds } => {
                Ok(json!(station.issue_grant(&caller, Duration::from_secs(seconds))?))
            }
            Order::Upkeep => Ok(json!({ "due": station.upkeep()? })),
        }
    }

    /// Opens the Station on first use. If the database has none, one is created only with `new_id`.
    fn open(&self, new_id: Option<&CoreId>) -> Result<Arc<OpenStation>> {
        let mut opened = self.opened.lock();
        if let Some(opened) = &*opened {
            return Ok(opened.clone());
        }
        let backend = self.backend.clone();
        let clock = self.clock.clone();
        let directory = Arc::new(match new_id {
            Some(id) => Directory::create(backend, clock, id.clone())?,
            None => Directory::open(backend, clock)?.ok_or_else(|| {
                Code::NotFound.because("no Station is configured; `sealkv private init` makes one")
            })?,
        });
        let station = Station::new(self.backend.clone(), directory.clone());
        Ok(opened.insert(Arc::new(OpenStation { station, directory })).clone())
    }
}
