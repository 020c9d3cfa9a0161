//! What each route does.

use std::{thread, time::Duration};

use sealkv::{
    Draft, Key,
    host::{Clock, SystemClock},
};
use sealkv_testkit::{
    records::{key, record, records, sign},
    signers::signer,
    wait::eventually,
};
use serde_json::{Value, json};

use super::client::Api;

const RECORDS: &str = "/v3/dkvs/records";
const SNAPSHOT: &str = "/v3/dkvs/snapshot";
const SUBSCRIPTIONS: &str = "/v3/dkvs/subscriptions";

fn home() -> String {
    format!("/personal/{}", signer("alice").account_id())
}

#[test]
fn a_record_is_written_read_and_deleted() {
    let (api, alice) = (Api::start(""), signer("alice"));
    let (note, by_key) = (record(&alice, "note", "hi"), format!("{RECORDS}?key={}%2Fnote", home()));
    let written = json!({"code": 0, "msg": "ok", "data": note, "changed": true, "pending": false});
    assert_eq!(api.post(RECORDS, &note).ok(), written);
    assert_eq!(api.post(RECORDS, &note).ok()["changed"], false);
    assert_eq!(api.get(&by_key).ok(), json!({"code": 0, "msg": "ok", "data": note}));
    let by_hash = format!("{RECORDS}?hash={}", note.hash().reversed());
    assert_eq!(api.get(&by_hash).ok()["data"], json!(note));

    let refused = api.post("/v3/dkvs/tombstone", &note);
    assert_eq!(refused.fails(200, "invalid_record"), "invalid dkvs tombstone record");
    let delete = sign(&alice, &Draft::delete(&key(&alice, "note")), 2);
    assert_eq!(api.post("/v3/dkvs/tombstone", &delete).ok()["changed"], true);
    assert_eq!(api.get(&by_key).fails(200, "not_found"), "dkvs record not found");
    assert_eq!(api.post(RECORDS, &note).ok()["data"], json!(note));
}

#[test]
fn a_bad_request_is_told_what_is_wrong_and_a_byte_order_mark_is_fine() {
    let (api, note) = (Api::start(""), json!(record(&signer("alice"), "note", "hi")));
    let post = |body: &str| api.call(&format!("POST {RECORDS}"), &[], body);
    assert!(post("{\n \"Key\": ?").fails(200, "invalid_record").contains("line 2 column 9"));
    let mut forged = note.clone();
    forged["Seq"] = 2.into();
    let refused = api.post(RECORDS, &forged);
    assert!(refused.fails(200, "invalid_signature").starts_with("invalid dkvs signature"));
    assert_eq!(refused.json["retryable"], false);
    let series = r#"writes_total{source="http",outcome="refused",cause="invalid_signature"}"#;
    assert_eq!(api.metric(series), 1.0);
    post(&format!("\u{feff}{note}\r\n")).ok();

    api.get(RECORDS).fails(200, "bad_request");
    api.get(&format!("{RECORDS}?hash=zz")).fails(200, "bad_request");
    api.get(&format!("{RECORDS}?key=%FF")).fails(200, "invalid_key");
    assert!(!api.get("/v3/dkvs/nothing").fails(404, "no_route").contains("not found"));
    assert_eq!(api.call(&format!("PUT {RECORDS}"), &[], "{}").headers["allow"], "GET, HEAD, POST");
}

#[test]
fn a_blob_is_pending_until_its_last_chunk() {
    let (api, alice) = (Api::start(""), signer("alice"));
    let draft = Draft::new(&Key::blob(alice.account_id(), "photo").unwrap(), vec![7; 20_000]);
    let parts = draft.sign_blob(&alice, 1, SystemClock.now(), &Default::default()).unwrap();
    for (index, part) in parts.iter().enumerate() {
        let (reply, is_last) = (api.post(RECORDS, part).ok(), index + 1 == parts.len());
        assert_eq!((&reply["changed"], &reply["pending"]), (&json!(is_last), &json!(!is_last)));
    }
}

#[test]
fn pages_follow_an_offset_or_a_cursor() {
    let all = records(&signer("alice"), "n", 1001, 100);
    let api = Api::holding(&all, "");
    let page = |query: &str| api.get(&format!("{RECORDS}/prefix?prefix={}&{query}", home())).ok();
    for query in ["", "start=-1&limit=0", "start=x&limit=-5"] {
        assert_eq!(page(query)["data"], json!(all[..100]), "{query}");
    }
    assert_eq!(page("start=5&limit=2")["data"], json!(all[5..7]));
    assert_eq!(page("start=1001"), json!({"code": 0, "msg": "ok", "total": 1001}));
    let first = page("limit=5000");
    assert_eq!(first["data"], json!(all[..1000]));
    let last = page(&format!("total=false&limit=1&after={}", first["next"].as_str().unwrap()));
    assert_eq!(last, json!({"code": 0, "msg": "ok", "data": all[1000..]}));

    let size: usize = all.iter().map(|record| record.as_bytes().len()).sum();
    let usage = json!({"prefix": home(), "active_records": 1001, "active_total_size": size});
    assert_eq!(api.get(&format!("/v3/dkvs/usage?prefix={}", home())).ok()["data"], usage);
    let meta = |path: String| api.get(&format!("/v3/dkvs/path-meta?path={path}"));
    assert_eq!(meta(home()).ok()["data"]["active_total_size"], size);
    meta(home() + "/n00001").fails(400, "invalid_key");
}

#[test]
fn a_snapshot_streams_out_of_one_node_and_into_another() {
    let (source, copy) =
        (Api::holding(&records(&signer("alice"), "n", 150, 9000), ""), Api::start(""));
    let snapshot = source.get(SNAPSHOT).ok()["data"].take();
    let mut short = snapshot.clone();
    short["records"].as_array_mut().unwrap().pop();
    copy.post(SNAPSHOT, &short).fails(200, "invalid_snapshot");
    let cut = format!(
        "POST {SNAPSHOT} HTTP/1.1\r\nhost: localhost\r\nauthorization: {}\r\ncontent-length: 9999999\r\n\r\n{snapshot}",
        copy.bearer()
    );
    assert!(copy.raw(cut).contains("cut short"));

    let mut reply = Value::Null;
    eventually("the failed import has let go", || {
        reply = copy.post(SNAPSHOT, &snapshot).json;
        reply["cause"] != "busy"
    });
    assert_eq!(reply["applied"], 150);
    assert_eq!(copy.get("/v3/dkvs/checkpoint").ok()["data"], snapshot["checkpoint"]);
}

#[test]
fn pruning_removes_what_has_expired() {
    let (api, alice) = (Api::start(""), signer("alice"));
    let draft = Draft::new(&key(&alice, "brief"), "x").ttl(Duration::from_secs(4));
    api.post(RECORDS, &sign(&alice, &draft, 1)).ok();
    eventually("it is pruned", || api.post("/v3/dkvs/prune", &()).ok()["pruned"] == 1);
}

#[test]
fn subscriptions_are_added_listed_and_removed() {
    let all = records(&signer("alice"), "n", 201, 1);
    let (api, nothing) = (Api::holding(&all, ""), json!({"code": 0, "msg": "ok"}));
    assert_eq!(api.get(SUBSCRIPTIONS).ok(), nothing);
    let filter = json!({"type": "prefix", "target": home()});
    let added = api.post(SUBSCRIPTIONS, &filter).ok();
    assert_eq!((&added["total"], &added["data"]), (&json!(201), &json!(all[..200])));
    let listed = json!({"code": 0, "msg": "ok", "subscriptions": [filter], "total": 1});
    assert_eq!(api.get(SUBSCRIPTIONS).ok(), listed);
    let removed = api.as_local_program(&format!("DELETE {SUBSCRIPTIONS}"), &filter.to_string());
    assert_eq!(removed.ok(), nothing);
    api.post(SUBSCRIPTIONS, &json!({"type": "all", "target": "x"})).fails(200, "invalid_record");
}

#[test]
fn concurrent_writes_reach_a_peer_and_show_in_status_and_metrics() {
    let source = Api::start("");
    let (p2p, id) = (source.node.p2p(), source.node.node_id());
    let miner = Api::start(&format!("peers = ['{p2p}']\ntrust = ['{id}']"));
    eventually("the miner is Ready", || miner.get("/readyz").status == 200);
    let (url, all) =
        (source.node.url().to_owned() + RECORDS, records(&signer("alice"), "n", 64, 9));
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    thread::scope(|scope| {
        for record in &all {
            scope.spawn(|| agent.post(&url).send(json!(*record).to_string()).unwrap());
        }
    });
    assert_eq!(source.metric(r#"writes_total{source="http",outcome="stored",cause=""}"#), 64.0);
    eventually("the commits are counted", || source.metric("commit_records_sum") == 64.0);
    let from_peers = r#"writes_total{source="peer",outcome="stored",cause=""}"#;
    eventually("the miner has them", || miner.metric(from_peers) == 64.0);

    let status = miner.get("/status?roots=true").ok()["data"].take();
    assert_eq!(status["checkpoint"], source.get("/v3/dkvs/checkpoint").ok()["data"]);
    assert_eq!((&status["role"], &status["peers"][0]["node_id"]), (&json!("miner"), &json!(id)));
    assert_eq!(miner.metric(r#"peers{state="trusted"}"#), 1.0);
}

#[test]
fn a_blob_is_served_as_a_download_that_no_browser_runs() {
    let api = Api::start("");
    let page = "<script>alert(1)</script>".repeat(4000);
    let key = api.sandbox.pipe(&page, "--json blob put page.html -").ok().json()["key"].take();
    let route = format!("/v3/dkvs/blob?key={}", key.as_str().unwrap());
    let mut reply = api.open(&format!("GET {route}"), &[("accept", "text/html")], "");
    assert_eq!(reply.body_mut().read_to_string().unwrap(), page);
    for (name, value) in [
        ("content-type", "application/octet-stream"),
        ("content-disposition", "attachment; filename=\"page.html\""),
        ("x-content-type-options", "nosniff"),
        ("content-security-policy", "sandbox; default-src 'none'"),
    ] {
        assert_eq!(reply.headers()[name], value);
    }
    api.get(&route.replace("page.html", "other")).fails(404, "not_found");
    api.get(&route.replace("manifest", "chunk/0")).fails(400, "invalid_key");
}
