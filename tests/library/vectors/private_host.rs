//! The host that a file of scenarios describes.

use std::{
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use sealkv::private::{
    AccountId, Agent, Caller, CoreId, Device, DeviceId, Effect, EventId, Host, KeyRule, Place,
    RealmId, Result, Retention, Time,
    payload::{PushRoute, Target},
};
use serde_json::{Value, json};

use super::support::Vector;

/// Keeps everything for ever, but for what `shorten` changes.
pub fn retention(shorten: fn(&mut Retention)) -> Retention {
    let mut kept = Retention::default();
    [kept.ledger, kept.tombstones, kept.terminal_intents, kept.secrets] = [Duration::MAX; 4];
    shorten(&mut kept);
    kept
}

#[derive(Debug)]
pub struct ScriptedHost {
    station_id: CoreId,
    pub facts: RwLock<Value>,
    pub now: Mutex<Time>,
    pub retention: Mutex<Retention>,
    pub effects: AtomicU64,
}

impl ScriptedHost {
    pub fn new(facts: &Value) -> Self {
        Self {
            station_id: facts["station_id"].to(),
            facts: RwLock::new(facts.clone()),
            now: Mutex::new(Time::from_unix_ms(0)),
            retention: Mutex::new(retention(|_| {})),
            effects: 0.into(),
        }
    }

    pub fn fact(&self, group: &str, name: &str) -> Value {
        self.facts.read_recursive()[group][name].clone()
    }

    pub fn all(&self, group: &str) -> Vec<Value> {
        self.facts.read_recursive()[group].as_object().unwrap().values().cloned().collect()
    }

    pub fn account(&self, name: &Value) -> AccountId {
        self.fact("accounts", name.text())["account_id"].to()
    }

    pub fn caller(&self, name: &Value) -> Caller {
        match self.fact("devices", name.text()) {
            Value::Null => Caller::agent(self.fact("agents", name.text())["account_id"].to()),
            device => Caller::device(self.account(&device["account"]), device["device_id"].to()),
        }
    }

    fn agent_fact(&self, id: &CoreId) -> Option<Value> {
        self.all("agents").into_iter().find(|it| it["account_id"]["principal_id"] == id.as_str())
    }

    fn lists(&self, names: &Value, account: &AccountId) -> bool {
        names.as_array().into_iter().flatten().any(|name| self.account(name) == *account)
    }
}

impl Host for ScriptedHost {
    fn station_id(&self) -> &CoreId {
        &self.station_id
    }

    fn now(&self) -> Time {
        *self.now.lock()
    }

    fn control_realm(&self, account: &AccountId) -> Result<Option<RealmId>> {
        let found = self.all("accounts").into_iter().find(|it| it["account_id"] == json!(account));
        Ok(found.map(|account| account["control_realm_id"].to()))
    }

    fn device(&self, account: &AccountId, id: &DeviceId) -> Result<Option<Device>> {
        let is_it =
            |it: &Value| it["device_id"] == id.as_str() && self.account(&it["account"]) == *account;
        Ok(self.all("devices").into_iter().find(is_it).map(|device| Device {
            active: device["status"] == "active",
            key: device["public_key_did"].to(),
            hpke_key: device["hpke_key"].to(),
        }))
    }

    fn agent(&self, id: &CoreId) -> Result<Option<Agent>> {
        Ok(self.agent_fact(id).map(|agent| Agent {
            account_id: agent["account_id"].to(),
            active: agent["status"] == "active",
            controller: self.account(&agent["controller"]),
            verification_method: agent["verification_method"].to(),
            key: agent["public_key_did"].to(),
        }))
    }

    fn allows(&self, agent: &CoreId, action: &str, _: &Target) -> Result<bool> {
        Ok(!self.agent_fact(agent).unwrap()["denied_actions"].items().contains(&json!(action)))
    }

    fn key_rule(&self, key: &str) -> Result<Option<KeyRule>> {
        let facts = self.facts.read_recursive();
        let fits = |rule: &&Value| {
            rule["key"] == key || rule["prefix"].as_str().is_some_and(|it| key.starts_with(it))
        };
        Ok(facts["account_data_keys"].cases().iter().find(fits).map(|rule| KeyRule {
            holder_writable: rule["holder_writable"].to(),
            encrypted: rule["encrypted"].to(),
            deletable: rule["deletion_mode"] == "physical_delete",
        }))
    }

    fn is_member(&self, realm: &RealmId, account: &AccountId) -> Result<bool> {
        Ok(self.lists(&self.fact("realms", realm.as_str())["members"], account))
    }

    fn place(&self, event: &EventId) -> Result<Option<Place>> {
        Ok(self.fact("positions", event.as_str()).to())
    }

    fn may_read(&self, account: &AccountId, event: &EventId) -> Result<bool> {
        Ok(!self.lists(&self.fact("positions", event.as_str())["unreadable_for"], account))
    }

    fn admit_push_route(&self, _: &PushRoute, _: Time) -> Result<()> {
        Ok(())
    }

    fn retention(&self) -> Retention {
        *self.retention.lock()
    }

    fn committed(&self, _: Effect<'_>) {
        self.effects.fetch_add(1, SeqCst);
    }
}
