//! Lines that act on a Station in memory, by their first byte:
//!
//! - `{`: an event, which is sent as it is and then as its author would sign it;
//! - `D`: a DPoP header and its claims, apart by a tab, which a device signs;
//! - `+`: so many minutes pass;
//! - anything else: a method and a URL, sent with a true proof.

#![no_main]

use std::{sync::LazyLock, time::Duration};

use ed25519_dalek::{Signer, SigningKey};
use sealkv::{
    host::Clock,
    private::{
        Caller, Code, Event, Frame, Problem,
        http::{Request, Response},
        payload::Payload,
    },
    record::Hash,
};
use sealkv_fuzz::{
    Row, forbid_logged_errors,
    private::{AUTHORS, DIRECTORY, Rig, b64u, signed},
    rows_of,
};
use serde_json::Value;

const URL: &str = "https://station.example/_arkret/self/account_data";

/// A grant of the first device, and the database that knows it.
static GRANTED: LazyLock<(String, Vec<Row>)> = LazyLock::new(|| {
    let rig = Rig::on(&DIRECTORY);
    let grant = rig.station.issue_grant(&AUTHORS[0].caller(), Duration::from_secs(90 * 86_400));
    (grant.unwrap().grant, rows_of(&*rig.backend))
});

libfuzzer_sys::fuzz_target!(init: forbid_logged_errors(), |bytes: &[u8]| {
    let rig = Rig::on(&GRANTED.1);
    for line in String::from_utf8_lossy(bytes).lines().take(12) {
        if line.starts_with('{') {
            submit(&rig, line);
        } else if let Some((header, claims)) = line.strip_prefix('D').and_then(|it| it.split_once('\t')) {
            prove(&rig, header, &claims.replace("$ath", &b64u(Hash::of(&GRANTED.0))));
        } else if let Some(Ok(minutes)) = line.strip_prefix('+').map(str::parse::<u32>) {
            rig.clock.advance(minutes * Duration::from_secs(60));
            rig.station.upkeep().unwrap();
        } else if let Some((method, url)) = line.split_once(' ') {
            assert_eq!(respond(&rig, method, url, line).status, 401);
            let proof = AUTHORS[0].secret.dpop(&GRANTED.0, method, url, rig.clock.now().into());
            let response = respond(&rig, method, url, &proof.unwrap());
            assert!(response.status >= 400 || method == "GET", "a write with no event was taken");
        }
    }

    let device = AUTHORS[0].caller();
    rig.station.intents(&device, None, Frame::MAX_ITEMS).unwrap();
    rig.station.list(&device, None).unwrap();
    rig.station.read_cursors(&device, None, None).unwrap();
});

fn submit(rig: &Rig, line: &str) {
    let Ok(given) = serde_json::from_str::<Value>(line) else { return };
    let Some((author, event)) = signed(&given) else { return };
    let caller = &author.caller();
    let send = |body: &[u8]| rig.station.handle(caller, &event.operation(), body);
    let (before, revision) = (rows_of(&*rig.backend), revision(rig, caller, &event));

    if given != *event.json() {
        send(&event.operation().wrap(given)).expect_err("a forged event was taken");
    }
    let outcome = match send(&event.request_body()) {
        Ok(outcome) if !outcome.replayed => outcome,
        other => {
            assert_ne!(other.err().map(|problem| problem.code()), Some(Code::InternalError));
            return assert!(rows_of(&*rig.backend) == before, "a refusal or a retry wrote");
        }
    };

    let retry = send(&event.request_body()).unwrap();
    assert!(retry.replayed && !retry.changed && retry.body == outcome.body);
    if let Payload::AccountData(data) = event.payload() {
        assert_eq!(revision, Some(data.expected_server_revision));
        assert_eq!(self::revision(rig, caller, &event), revision.map(|revision| revision + 1));
        let entry = rig.station.get(caller, data.key.as_str()).ok();
        assert_eq!(entry.as_ref().map(|entry| &entry.content), data.content());
    }
}

/// That of the key which the event writes, if it writes one.
fn revision(rig: &Rig, caller: &Caller, event: &Event) -> Option<u64> {
    let Payload::AccountData(data) = event.payload() else { return None };
    match rig.station.get(caller, data.key.as_str()) {
        Ok(entry) => Some(entry.revision),
        Err(problem) => problem.extension("current_revision")?.as_u64(),
    }
}

fn prove(rig: &Rig, header: &str, claims: &str) {
    let key = SigningKey::from_bytes(&AUTHORS[0].secret.to_bytes());
    let input = format!("{}.{}", b64u(header), b64u(claims));
    let proof = format!("{input}.{}", b64u(key.sign(input.as_bytes()).to_bytes()));
    let before = rows_of(&*rig.backend);
    match respond(rig, "GET", URL, &proof).status {
        200 => assert_eq!(respond(rig, "GET", URL, &proof).status, 401, "a proof worked twice"),
        401 => return assert!(rows_of(&*rig.backend) == before, "a refused caller wrote"),
        other => panic!("status {other}"),
    }

    let [Ok(header), Ok(claims)] = [header, claims].map(serde_json::from_str::<Value>) else {
        return;
    };
    assert!(header["typ"] == "dpop+jwt" && header["jwk"]["x"] == b64u(key.verifying_key()));
    assert!(claims["htm"] == "GET" && claims["ath"] == b64u(Hash::of(&GRANTED.0)));
    let age = rig.clock.now().0 as f64 / 1000.0 - claims["iat"].as_f64().unwrap();
    assert!(age.abs() < 60.01, "a proof of {age} s ago was taken");
}

fn respond(rig: &Rig, method: &str, url: &str, proof: &str) -> Response {
    let headers = &[("Authorization", &*format!("DPoP {}", GRANTED.0)), ("DPoP", proof)];
    let response = rig.station.respond(&Request { method, url, headers, body: &[] });
    if response.status >= 400 {
        let problem = Problem::from_json(&serde_json::from_slice(&response.body).unwrap());
        assert_eq!(problem.unwrap().code().status(), response.status);
    }
    response
}
