//! What a node answers before its first Mirror, while it is stale, and once it is fresh.

use sealkv::{
    Draft,
    host::{Clock, SystemClock},
};
use sealkv_testkit::{
    clock::{DAY, HOUR},
    records::{key, record},
    sandbox::Sandbox,
    signers::signer,
    wait::eventually,
};
use serde_json::json;

use super::client::Api;
use crate::histories::{old_records, stale_miner, trust_absent_node, written_ahead};

const RECORDS: &str = "/v3/dkvs/records";

#[test]
fn before_its_first_mirror_a_node_takes_writes_and_calls_a_miss_not_ready() {
    let api = Api::start("role = 'miner'");
    api.get("/healthz").ok();
    api.get("/readyz").fails(503, "not_ready");
    let note = record(&signer("alice"), "note", "hi");
    let reads = [
        format!("{RECORDS}?key={}", note.key()),
        format!("{RECORDS}?hash={}", note.hash().reversed()),
        format!("{RECORDS}/prefix?prefix={}", note.key()),
    ];
    for read in &reads {
        let reply = api.get(read);
        reply.fails(200, "not_ready");
        assert_eq!(reply.json["retryable"], true);
    }
    assert_eq!(api.post(RECORDS, &note).ok()["changed"], true);
    for read in &reads {
        assert!(api.get(read).ok()["data"].to_string().contains(&*note.key()));
    }
    api.get("/v3/dkvs/root").fails(200, "not_ready");
    assert_eq!(api.get("/status").ok()["data"]["ready"], false);
    assert_eq!(api.metric("unconfirmed"), 1.0);
}

#[test]
fn a_stale_node_answers_all_and_marks_whole_and_streamed_replies() {
    let writer = signer("writer");
    let old = old_records(&writer, "old/", 40, 4000);
    let api = Api::on(stale_miner("redb", &old), &trust_absent_node());
    api.get("/readyz").fails(503, "not_ready");
    let (held, folder) = (old[0].key(), key(&writer, "old"));
    for route in [
        format!("records?key={held}"),
        format!("records/prefix?prefix={folder}"),
        format!("records/prefix?prefix={folder}/none&total=false"),
        format!("usage?prefix={folder}"),
        format!("path-meta?path=/personal/{}", writer.account_id()),
        format!("key?key={held}"),
        format!("proof?key={held}"),
        "usage/total".into(),
        "checkpoint".into(),
        "root".into(),
        "snapshot".into(),
    ] {
        assert_eq!(api.get(&format!("/v3/dkvs/{route}")).ok()["stale"], true, "{route}");
    }
    let miss = api.get(&format!("{RECORDS}?key={folder}"));
    miss.fails(200, "not_found");
    assert_eq!(miss.json["stale"], true);

    let [a, b, c] = ["a", "b", "c"].map(|path| record(&writer, path, ""));
    for reply in [
        api.post(RECORDS, &a),
        api.post("/v3/dkvs/import", &json!({"records": [b]})),
        api.post("/v3/dkvs/batch", &json!({"writes": [{"record": c, "expect": "absent"}]})),
    ] {
        assert_eq!(reply.ok()["stale"], true);
    }
    assert_eq!(["ready", "stale", "unconfirmed"].map(|name| api.metric(name)), [0.0, 1.0, 3.0]);
    assert!(api.metric("last_sync_age_seconds") >= (8 * DAY).as_secs_f64());
}

#[test]
fn a_fresh_subscriber_is_ready_and_tells_not_found_from_not_subscribed() {
    let (source, writer) = (Api::start(""), signer("writer"));
    let flags = format!("--subscribe prefix:{} {}", key(&writer, "in"), source.node.as_source());
    let api = Api::on(Sandbox::new(), &flags);
    eventually("it is Ready", || api.get("/readyz").status == 200);
    for (path, cause) in [("in/a", "not_found"), ("out/a", "not_subscribed")] {
        let reply = api.get(&format!("{RECORDS}?key={}", key(&writer, path)));
        reply.fails(200, cause);
        assert_eq!((reply.json.get("stale"), &reply.json["retryable"]), (None, &json!(false)));
    }
}

#[test]
fn a_clock_in_doubt_is_named_by_readyz_the_metrics_and_a_write_with_a_ttl() {
    let (api, writer) = (Api::on(written_ahead(), &trust_absent_node()), signer("writer"));
    assert!(api.get("/readyz").fails(503, "not_ready").contains("set the clock"));
    assert!(api.metric("clock_skew_seconds") < -HOUR.as_secs_f64());
    let draft = Draft::new(&key(&writer, "a"), "").ttl(2 * DAY);
    let reply = api.post(RECORDS, &draft.sign(&writer, 1, SystemClock.now()).unwrap());
    reply.fails(200, "clock");
    assert_eq!(reply.json["retryable"], true);
    assert_eq!(api.get(&format!("/v3/dkvs/key?key={}", draft.key())).ok()["clock"], "behind");
}
