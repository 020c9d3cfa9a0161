//! JSON, times, limits, encryption and the table of contracts.

use sealkv::private::{
    Code, Event, Operation, Time,
    client::AccountSecret,
    contracts::{TABLE, lint},
    json::{canonical, parse},
};
use sealkv_testkit::station::{StationRig, code, set};
use serde_json::{Value, json};

#[test]
fn members_sort_by_utf_16_and_only_what_must_be_is_escaped() {
    let value = parse(r#" {"\ue000": 1, "😀": [-1, null], "a": "\u001f\n\/\u007fé"} "#.as_bytes());
    let expected = "{\"a\":\"\\u001f\\n/\u{7f}é\",\"😀\":[-1,null],\"\u{e000}\":1}";
    assert_eq!(canonical(&value.unwrap()), expected.as_bytes());
}

#[test]
fn json_without_one_canonical_form_is_refused_with_its_cause() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    parse(nested(64).as_bytes()).unwrap();
    parse(b"[9007199254740991,-9007199254740991]").unwrap();
    let (deep, abyss) = (nested(65), nested(100_000));
    let numbers = ["7.0", "1e2", "1e400", "9007199254740992", "-9007199254740992"];
    let texts = [r#""e\u0301""#, r#"{"\ufeff":1}"#, r#"[{"a":1,"\u0061":1}]"#, &deep, &abyss];
    for text in numbers.into_iter().chain(texts) {
        assert_eq!(code(parse(text.as_bytes())), Code::SchemaViolation, "{text:.40}");
    }
    for bytes in [&b""[..], b"{} {}", b"[7.0,", b"\"\xff\"", "\u{feff}{}".as_bytes()] {
        assert_eq!(code(parse(bytes)), Code::JsonInvalid);
    }
}

#[test]
fn a_time_is_a_real_instant_in_one_spelling() {
    for text in ["0000-01-01T00:00:00.000Z", "2024-02-29T23:59:59.010Z", "9999-12-31T23:59:59.999Z"]
    {
        assert_eq!(text.parse::<Time>().unwrap().to_string(), text);
    }
    assert_eq!("1970-01-01T00:00:01.001Z".parse(), Ok(Time::from_unix_ms(1001)));
    let ends =
        ["02-29T00:00:00.000Z", "06-30T23:59:60.000Z", "01-01T24:00:00.000Z", "01-01T00:00:00Z"];
    for end in ends.into_iter().chain(["01-01t00:00:00.000z", "01-01T00:00:00.000+00:00"]) {
        assert!(format!("2026-{end}").parse::<Time>().is_err(), "{end}");
    }
}

#[test]
fn no_member_of_an_event_can_be_dropped_or_change_its_type() {
    fn pointers(value: &Value, at: &str) -> Vec<String> {
        let members = value.as_object().into_iter().flatten();
        let below = |(name, value)| pointers(value, &format!("{at}/{name}"));
        members.flat_map(below).chain([at.to_owned()]).collect()
    }
    let rig = StationRig::new();
    let person = rig.person("a");
    let event = rig.propose(&rig.agent(&person), &person, "d");
    for pointer in pointers(event.json(), "") {
        let original = event.json().pointer(&pointer).unwrap();
        let values = original.as_object().into_iter().flat_map(|members| members.values().cloned());
        for other in [Value::Null, json!(1), json!({}), json!(""), values.collect()] {
            let mut changed = event.json().clone();
            *changed.pointer_mut(&pointer).unwrap() = other;
            let problem = Event::parse(&canonical(&changed)).unwrap_err();
            let found = (problem.code(), problem.extension("reason_code"));
            assert_eq!(found, (Code::SchemaViolation, None), "{pointer}");
        }
    }
}

#[test]
fn values_and_requests_have_limits_and_long_lists_have_pages() {
    let rig = StationRig::new();
    let author = rig.person("a").author;
    let largest = "x".repeat((64 << 10) - 2);
    assert_eq!(
        code(rig.submit(&author, set("app.k", 0, largest.clone() + "x"))),
        Code::PayloadTooLarge
    );
    let huge = vec![b' '; Event::MAX_REQUEST_BYTES + 1];
    assert_eq!(code(Event::from_request(&Operation::Submit, &huge)), Code::PayloadTooLarge);
    for number in 0..18 {
        rig.submit(&author, set(&format!("app.{number:02}"), 0, &*largest)).unwrap();
    }
    let first = rig.station.list(&author.caller(), None).unwrap();
    let rest = rig.station.list(&author.caller(), first.next.as_deref()).unwrap();
    assert_eq!((first.items.len(), rest.items.len(), rest.next), (16, 2, None));
    assert_eq!(rest.items[0].account_data_key, "app.16");
}

#[test]
fn an_encrypted_value_opens_only_with_its_secret_account_and_key() {
    let rig = StationRig::new();
    let [own, other] = ["a", "b"].map(|name| rig.person(name).author.account_id);
    let (secret, value) = (AccountSecret::generate().unwrap(), json!({ "entries": [] }));
    let mut sealed = secret.encrypt(&own, "k", &value).unwrap();
    assert_eq!(secret.decrypt(&own, "k", &sealed), Ok(value));
    assert!(secret.decrypt(&other, "k", &sealed).is_err());
    assert!(secret.decrypt(&own, "l", &sealed).is_err());
    assert!(AccountSecret::generate().unwrap().decrypt(&own, "k", &sealed).is_err());
    sealed["nonce"] = json!("A".repeat(32));
    assert!(secret.decrypt(&own, "k", &sealed).is_err());
}

#[test]
fn the_lint_passes_the_table_and_refuses_each_kind_of_mistake() {
    lint(TABLE).unwrap();
    let table: Vec<Value> = serde_json::from_str(TABLE).unwrap();
    let is_refused = |table: &[Value]| lint(&json!(table).to_string()).is_err();
    assert!(is_refused(&table[1..]) && is_refused(&[&table[..], &table[..1]].concat()));
    for branch in 0..table.len() {
        let changed = |pointer: &str, change: &dyn Fn(&mut Value)| {
            let mut table = table.clone();
            change(table[branch].pointer_mut(pointer).unwrap());
            is_refused(&table)
        };
        for (pointer, wrong) in [
            ("/event_kind", "ak.message.create"),
            ("/status", "retired"),
            ("/result_effect_ownership/kind", "shared_reducer"),
            ("/result_effect_ownership/service_contract_id", "ak.other.v1"),
            ("/storage_owner/account_id_source", "envelope.realm_id"),
            ("/storage_owner/station_id_source", "receiving_station"),
            ("/wire_scope", "shared_event"),
            ("/shared_realm_effect", "commit"),
            ("/value_projection/schema_ref", "unknown"),
            ("/concurrency/kind", "last_writer_wins"),
        ] {
            assert!(changed(pointer, &|value| *value = json!(wrong)), "{pointer}");
        }
        let fields = ["/storage_owner", "/unique_key", "/value_projection", "/concurrency"];
        for field in fields.into_iter().chain(["", "/exact_retry", "/rejection"]) {
            assert!(changed(field, &|value| value["extra"] = json!(1)), "{field}");
            for name in table[branch].pointer(field).unwrap().as_object().unwrap().keys() {
                let remove = |value: &mut Value| drop(value.as_object_mut().unwrap().remove(name));
                assert!(changed(field, &remove), "{field}/{name}");
            }
        }
    }
}
