//! A Station that knows the people of the scenarios, and a plain version of canonical JSON.

use std::sync::{Arc, LazyLock};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sealkv::{
    host::ManualClock,
    private::{
        Digest, Directory, Event, EventId, Fact, Station, Time,
        client::{Author, SigningSecret},
        proof,
    },
    record::Timestamp,
};
use sealkv_memory::Memory;
use serde_json::{Value, json};

use crate::{Row, backend_of, cases, from_hex, rows_of, vectors};

pub static SCENARIOS: LazyLock<Value> = LazyLock::new(|| vectors("private-events/scenarios.json"));

/// Every device and then every agent. The first is an active device of Alice.
pub static AUTHORS: LazyLock<Vec<Author>> = LazyLock::new(|| {
    let host = &SCENARIOS["host"];
    let author = |it: &Value| Author {
        account_id: typed(it.get("account_id").unwrap_or_else(|| account(&it["account"]))),
        verification_method: typed(&it["verification_method"]),
        secret: SigningSecret::from_bytes(from_hex(&it["private_key_hex"]).try_into().unwrap()),
    };
    [cases(&host["devices"]), cases(&host["agents"])].concat().into_iter().map(author).collect()
});

/// The rows of a database that has only the directory.
pub static DIRECTORY: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let (backend, id) = (backend_of(&[]), typed(&SCENARIOS["host"]["station_id"]));
    let directory = Directory::create(backend.clone(), crate::clock(), id).unwrap();
    for fact in facts() {
        // The scenarios also have an account at another Station.
        if !fact.to_string().contains("far-station") {
            directory.record(typed::<Fact>(&fact)).unwrap();
        }
    }
    rows_of(&*backend)
});

pub struct Rig {
    pub backend: Arc<Memory>,
    pub clock: Arc<ManualClock>,
    pub station: Station,
}

impl Rig {
    /// A Station on these rows, at the time when the scenarios begin.
    pub fn on(rows: &[Row]) -> Self {
        let start: Time = typed(&SCENARIOS["scenarios"][0]["steps"][0]["now"]);
        let clock = Arc::new(ManualClock::new(Timestamp(start.unix_ms().cast_unsigned())));
        let backend = backend_of(rows);
        let directory = Directory::open(backend.clone(), clock.clone()).unwrap().unwrap();
        Self { station: Station::new(backend.clone(), Arc::new(directory)), backend, clock }
    }
}

pub fn b64u(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

/// RFC 8785 for values whose numbers are integers, with no regard for speed.
pub fn canonical(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(canonical)).join(","))
        }
        Value::Object(members) => {
            let mut members = Vec::from_iter(members);
            members.sort_by_key(|(name, _)| Vec::from_iter(name.encode_utf16()));
            let write = |(name, value)| format!("{}:{}", json!(name), canonical(value));
            format!("{{{}}}", Vec::from_iter(members.into_iter().map(write)).join(","))
        }
        plain => plain.to_string(),
    }
}

/// The event with the id and the digest that its content has, if it has a proof to put that in.
pub fn identified(event: &Value) -> Option<Value> {
    let mut event = event.clone();
    event.as_object_mut()?.remove("event_id");
    let mut proof = event.as_object_mut()?.remove("producer_proof").filter(Value::is_object)?;
    let preimage = canonical(&event);
    proof["event_digest"] = json!(Digest::of(&preimage));
    (event["event_id"], event["producer_proof"]) = (json!(EventId::of(preimage.as_bytes())), proof);
    Some(event)
}

/// The event as the author that it names would sign it, if it has the shape of one.
pub fn signed(event: &Value) -> Option<(&'static Author, Event)> {
    let mut event = identified(event)?;
    let method = &event["producer_proof"]["verification_method"];
    let author = AUTHORS.iter().find(|author| method == author.verification_method.as_str())?;
    let binding = proof::binding(&event["actor_id"], &event["producer_proof"]);
    event["producer_proof"]["jws"] = json!(author.secret.detached_jws(&binding));
    Some((author, Event::parse(event.to_string().as_bytes()).ok()?))
}

fn typed<T: serde::de::DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn account(name: &Value) -> &'static Value {
    &SCENARIOS["host"]["accounts"][name.as_str().unwrap()]["account_id"]
}

/// The scenarios' host, as the directory spells it.
fn facts() -> Vec<Value> {
    let (host, mut facts) = (&SCENARIOS["host"], Vec::new());
    for it in cases(&host["accounts"]) {
        facts.push(json!({ "fact": "account", "account_id": it["account_id"],
            "control_realm_id": it["control_realm_id"] }));
    }
    let events = cases(&SCENARIOS["scenarios"]).into_iter().flat_map(|it| it["events"].as_object());
    let payloads = Vec::from_iter(events.flatten().map(|(_, event)| &event["payload"]));
    for it in cases(&host["devices"]) {
        let (account_id, device_id) = (account(&it["account"]), &it["device_id"]);
        facts.push(json!({ "fact": "device", "account_id": account_id, "device_id": device_id,
            "device": { "active": it["status"] == "active", "key": it["public_key_did"],
                "hpke_key": it["hpke_key"] } }));
        let routes = payloads.iter().filter(|payload| payload["device_id"] == *device_id);
        for target in routes.filter_map(|route| route["push_target_id"].as_str()) {
            facts.push(json!({ "fact": "push_target", "account_id": account_id,
                "device_id": device_id, "target_digest": Digest::of(target) }));
        }
    }
    for it in cases(&host["agents"]) {
        facts.push(json!({ "fact": "agent", "actions": ["ak.message.create"],
            "agent": { "account_id": it["account_id"], "active": true,
                "controller": account(&it["controller"]), "key": it["public_key_did"],
                "verification_method": it["verification_method"] } }));
    }
    for (id, realm) in host["realms"].as_object().unwrap() {
        facts.extend(cases(&realm["members"]).into_iter().map(|name| {
            json!({ "fact": "member", "realm_id": id, "account_id": account(name), "joined": true })
        }));
    }
    for (id, it) in host["positions"].as_object().unwrap() {
        facts.push(json!({ "fact": "position", "event_id": id, "unreadable_for": [],
            "place": { "stream_ref": it["stream_ref"], "stream_position": it["stream_position"] } }));
    }
    for it in cases(&host["account_data_keys"]) {
        let prefix = it.get("prefix").unwrap_or(&it["key"]).as_str().unwrap();
        if !prefix.starts_with("ak.") {
            facts.push(json!({ "fact": "keys", "prefix": prefix, "rule": { "deletable": true,
                "holder_writable": it["holder_writable"], "encrypted": it["encrypted"] } }));
        }
    }
    facts
}
