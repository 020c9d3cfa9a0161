//! Private events.

use std::time::Duration;

use sealkv::private::{
    Agent, CoreId, Did, Event, EventId, Fact, Host, KeyRule, Operation, ShortText, TrackName,
    http::Request, json::canonical,
};
use sealkv_testkit::{
    clock::HOUR,
    station::{StationRig, set},
};
use serde_json::{Value, json};

use super::{assert_limit, padded};

const URL: &str = "https://station.example/_arkret/self/account_data";

fn millis(count: usize) -> Duration {
    Duration::from_millis(count as u64)
}

/// Parses `event` after a change, with the id that its content has then.
fn parse_changed(event: &Event, change: impl FnOnce(&mut Value)) -> sealkv::private::Result<Event> {
    let mut json = event.json().clone();
    change(&mut json);
    let mut content = json.as_object().unwrap().clone();
    content.retain(|name, _| name != "event_id" && name != "producer_proof");
    json["event_id"] = json!(EventId::of(&canonical(&content.into())));
    Event::parse(&canonical(&json))
}

#[test]
fn an_event_and_its_request_may_have_a_mebibyte() {
    let rig = StationRig::new();
    let event = rig.sign(&rig.person("a").author, set("app.k", 0, ""));
    assert_limit(1 << 20, "PayloadTooLarge", |bytes| {
        let filling = "x".repeat(bytes - event.as_bytes().len());
        parse_changed(&event, |json| json["payload"]["body"] = filling.into())
    });
    let body = String::from_utf8(event.request_body()).unwrap();
    assert_limit((1 << 20) + 64, "PayloadTooLarge", |bytes| {
        Event::from_request(&Operation::Replace("app.k".into()), padded(&body, bytes).as_bytes())
    });
}

#[test]
fn a_key_may_have_256_bytes() {
    let rig = StationRig::new();
    let author = rig.person("a").author;
    assert_limit(256, "at most 256 bytes", |bytes| {
        rig.submit(&author, set(&format!("{:k<bytes$}", "app."), 0, 1))
    });
}

#[test]
fn ids_and_texts_may_have_their_lengths() {
    let refused = "SchemaViolation";
    assert_limit(512, refused, |n| format!("{:x<n$}", "ak:did_core:web:").parse::<CoreId>());
    assert_limit(2048, refused, |n| format!("{:x<n$}", "did:web:").parse::<Did>());
    assert_limit(2048, refused, |n| "é".repeat(n).parse::<ShortText>());
    assert_limit(64, refused, |n| "t".repeat(n).parse::<TrackName>());
}

#[test]
fn an_event_may_have_32_recipients_and_128_references() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let event = rig.propose(&rig.agent(&person), &person, "d");
    assert_limit(32, "1 to 32 recipients", |count| {
        parse_changed(&event, |json| {
            let recipients = &mut json["payload"]["content_handoff"]["recipients"];
            *recipients = vec![recipients[0].clone(); count].into();
        })
    });
    let reference = |n: usize| json!({"id": EventId::of(&n.to_le_bytes()), "role": "follows", "critical": false});
    assert_limit(128, "1 to 128 distinct ids", |count| {
        parse_changed(&event, |json| json["semantic_refs"] = (0..count).map(reference).collect())
    });
}

#[test]
fn a_grant_may_last_90_days() {
    let rig = StationRig::new();
    let caller = rig.person("a").author.caller();
    assert_limit(90 * 86_400, "at most 90 days", |seconds| {
        rig.station.issue_grant(&caller, Duration::from_secs(seconds as u64))
    });
}

#[test]
fn a_proof_may_be_a_minute_off_and_its_headers_may_have_8_kib() {
    let rig = StationRig::new();
    let author = rig.person("a").author;
    let grant = rig.station.issue_grant(&author.caller(), HOUR).unwrap().grant;
    let call = |made, header_bytes| {
        let proof = author.secret.dpop(&grant, "GET", URL, made).unwrap();
        let authorization = padded("DPoP", header_bytes - grant.len()) + &grant;
        let headers = &[("authorization", &*authorization), ("dpop", &proof)];
        let reply = rig.station.respond(&Request { method: "GET", url: URL, headers, body: &[] });
        if reply.status == 200 { Ok(()) } else { Err(String::from_utf8(reply.body)) }
    };
    // A proof's time is in whole seconds.
    assert_limit(60, "more than a minute", |off| call(rig.now() + millis(1000 * off), 100));
    assert_limit(60, "more than a minute", |off| call(rig.now() - millis(1000 * off), 100));
    assert_limit(8 << 10, "at most 8 KiB", |bytes| call(rig.now(), bytes));
}

#[test]
fn a_directory_takes_facts_of_4_kib_and_256_rules_for_keys() {
    let rig = StationRig::new();
    let id = rig.agent(&rig.person("a")).account_id.principal_id;
    let agent: Agent = rig.host.agent(&id).unwrap().unwrap();
    let fact = |length| Fact::Agent {
        agent: agent.clone(),
        actions: vec!["a".repeat(length).parse().unwrap()],
    };
    let rest = json!(fact(1)).to_string().len() - 1;
    assert_limit(4 << 10, "at most 4 KiB", |bytes| rig.host.record(fact(bytes - rest)));

    let rule = KeyRule { holder_writable: true, encrypted: false, deletable: true };
    let add = |n| rig.host.record(Fact::Keys { prefix: format!("p{n}.").parse().unwrap(), rule });
    // The rig has made the first.
    (2..256).for_each(|n| add(n).unwrap());
    assert_limit(256, "at most 256 rules", add);
}

#[test]
fn a_frame_takes_no_intent_past_4_mib() {
    let rig = StationRig::new();
    let person = rig.person("a");
    let agent = rig.agent(&person);
    for id in 0..7 {
        // Sealed and in base64, five of these are just under 4 MiB.
        let mut draft = rig.draft(&agent, &person, &id.to_string());
        draft.content = json!({"body": "x".repeat(620_000)});
        rig.submit(&agent, draft.seal(&person.recipients()).unwrap()).unwrap();
    }
    let frame = rig.frame(&person, None, 100).unwrap();
    assert_eq!((frame.update.items().len(), frame.has_more), (6, true));
}
