//! Any bytes, read as strict JSON, as identifiers, as payloads and as an event, each beside a
//! plain way to do the same.

#![no_main]

use std::{fmt::Display, str::FromStr};

use sealkv::private::{
    self, Code, DidUrl, DraftKey, Event, EventId, HpkeKey, Kind, PublicKey, Time, json as strict,
    payload::{self, Payload},
};
use sealkv_fuzz::private::{canonical, identified};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_text(&String::from_utf8_lossy(bytes));

    let found = strict::parse(bytes).ok();
    let plain = serde_json::from_slice::<Value>(bytes).ok();
    let plain = plain.filter(|value| is_allowed(value, 0) && !repeats_a_member(bytes, value));
    assert_eq!(found, plain);
    let Some(value) = found else { return };

    let written = strict::canonical(&value);
    assert_eq!(str::from_utf8(&written), Ok(&*canonical(&value)));
    assert_eq!(strict::parse(&written).as_ref(), Ok(&value));

    let parts = parts(&value);
    parts.iter().filter_map(|part| part.as_str()).for_each(check_text);
    for (a, b) in parts.iter().take(8).flat_map(|a| parts.iter().take(8).map(move |b| (a, b))) {
        assert_eq!(strict::writes_as(a, b), a == b, "{a} and {b}");
    }
    check_payload(&value["payload"]);
    check_event(&value);
});

/// The value and all that it holds, the outer ones first.
fn parts(value: &Value) -> Vec<&Value> {
    let (mut parts, mut next) = (vec![value], 0);
    while let Some(&part) = parts.get(next) {
        parts.extend(part.as_array().into_iter().flatten());
        parts.extend(part.as_object().into_iter().flat_map(|members| members.values()));
        next += 1;
    }
    parts
}

fn is_allowed(value: &Value, depth: usize) -> bool {
    let is_normal = |text: &str| unicode_normalization::is_nfc(text) && !text.contains('\u{feff}');
    match value {
        Value::Null | Value::Bool(_) => true,
        Value::Number(number) => number.as_i64().is_some_and(|it| it.unsigned_abs() < 1 << 53),
        Value::String(text) => is_normal(text),
        Value::Array(items) => depth < 64 && items.iter().all(|item| is_allowed(item, depth + 1)),
        Value::Object(members) => {
            depth < 64
                && members.iter().all(|(name, it)| is_normal(name) && is_allowed(it, depth + 1))
        }
    }
}

/// Each member has one colon outside strings.
fn repeats_a_member(json: &[u8], value: &Value) -> bool {
    let (mut bytes, mut in_string, mut colons) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b':' if !in_string => colons += 1,
            _ => {}
        }
    }
    colons != parts(value).iter().filter_map(|it| Some(it.as_object()?.len())).sum::<usize>()
}

fn check_text(text: &str) {
    fn has_one_spelling<T: FromStr + Display>(text: &str) {
        assert!(text.parse::<T>().ok().is_none_or(|parsed| parsed.to_string() == text), "{text}");
    }
    has_one_spelling::<Time>(text);
    has_one_spelling::<DraftKey>(text);
    has_one_spelling::<PublicKey>(text);
    has_one_spelling::<HpkeKey>(text);
    has_one_spelling::<private::ObjectRef>(text);
    has_one_spelling::<private::PushTargetId>(text);

    if let Ok(url) = text.parse::<DidUrl>()
        && let (Some(device), Some((did, _))) = (url.device(), text.split_once('#'))
        && let Ok(did) = did.parse::<private::Did>()
    {
        assert_eq!((did.method_of(&device), did.core_id()), (url.clone(), url.principal()));
    }
    if let (Ok(agent), Ok(draft)) = ("ak:did_core:web:agent.example".parse(), text.parse()) {
        let key = DraftKey::new(&agent, &draft);
        assert_eq!(key.to_string().parse(), Ok(key));
    }
}

fn check_payload(value: &Value) {
    fn check<T: Serialize + DeserializeOwned>(kind: Kind, value: &Value) {
        let typed = T::deserialize(value).ok();
        let is_exact = typed.as_ref().is_some_and(|typed| json!(typed) == *value);
        assert_eq!(typed.is_some_and(|typed| strict::writes_as(&typed, value)), is_exact);
        match Payload::parse(kind, value) {
            Ok(payload) => assert!(is_exact && json!(payload) == *value),
            Err(problem) => assert_eq!(problem.code(), Code::SchemaViolation),
        }
    }
    check::<payload::AccountData>(Kind::AccountData, value);
    check::<payload::Proposal>(Kind::Proposal, value);
    check::<payload::ActionRequest>(Kind::ActionRequest, value);
    check::<payload::Rejection>(Kind::Rejection, value);
    check::<payload::PushRoute>(Kind::PushRoute, value);
    check::<payload::ReadCursor>(Kind::ReadCursor, value);
}

fn check_event(given: &Value) {
    // A fuzzer never finds the id, which is a hash.
    let Some(value) = identified(given) else { return };
    let parse = |value: &Value| Event::parse(value.to_string().as_bytes());
    assert!(given["event_id"] == value["event_id"] || parse(given).is_err());
    let Ok(event) = parse(&value) else { return };

    assert_eq!((event.json(), event.as_bytes()), (&value, canonical(&value).as_bytes()));
    assert_eq!(json!(event.payload()), value["payload"]);
    assert_eq!(value["event_id"].as_str().unwrap().parse::<EventId>().as_ref(), Ok(event.id()));
    // The wrapper's own levels count too.
    if is_allowed(&value, 2) {
        let again = Event::from_request(&event.operation(), &event.request_body()).unwrap();
        assert_eq!(again.as_bytes(), event.as_bytes());
    }
}
