//! The admin routes for syncs and for displaced records.

use sealkv_testkit::{signers::signer, wait::eventually};
use serde_json::{Value, json};

use super::{client::Api, description};
use crate::histories::{Rivals, old_records, stale_miner};

const RESTORE: &str = "/admin/displaced/restore";
const DROP: &str = "/admin/displaced/drop";

fn sync(api: &Api) {
    let round = api.admin("/admin/sync", &json!({})).ok()["round"].take();
    let route = format!("/admin/sync?round={round}");
    eventually("the round is done", || api.admin(&route, &json!({})).ok()["done"] == true);
}

fn listed(api: &Api, query: &str) -> Vec<Value> {
    let line = format!("GET /admin/displaced{query}");
    let mut body = api.open(&line, &[("authorization", &api.bearer())], "").into_body();
    let text = body.read_to_string().unwrap();
    let lines = text.lines().map(|line| serde_json::from_str(line).unwrap());
    lines.inspect(|line| description::check_schema("Displaced", line)).collect()
}

#[test]
fn they_need_the_token_and_a_clear_choice() {
    let api = Api::start("");
    for route in ["/admin/sync", RESTORE, DROP] {
        api.post(route, &json!({"all": true})).fails(401, "unauthorized");
    }
    api.get("/admin/displaced").fails(401, "unauthorized");
    api.admin("/admin/sync?round=first", &json!({})).fails(400, "bad_request");
    for body in [json!({}), json!({"key": "/tmp/a", "all": true}), json!({"keys": ["/tmp/a"]})] {
        api.admin(RESTORE, &body).fails(400, "bad_request");
        api.admin(DROP, &body).fails(400, "bad_request");
    }
    api.admin(RESTORE, &json!({"key": "/tmp/a"})).fails(404, "not_found");
}

#[test]
fn the_loser_of_a_conflict_is_listed_and_dropped_but_a_node_cannot_sign_it_again() {
    let Rivals { edge, core: _core, core_node, foreign } = Rivals::new();
    let api = Api::on(edge, &core_node.as_source());
    sync(&api);
    assert_eq!((listed(&api, "").len(), api.metric("displaced")), (4, 4.0));
    assert_eq!(listed(&api, &format!("?key={foreign}"))[0]["record"]["Key"], foreign.as_str());

    assert_eq!(api.admin(RESTORE, &json!({"key": foreign})).ok()["restored"], "would_lose");
    assert_eq!(
        api.admin(DROP, &json!({"key": foreign, "hash": "0".repeat(64)})).ok()["dropped"],
        0
    );
    assert_eq!(api.admin(DROP, &json!({"key": foreign})).ok()["dropped"], 1);
    assert_eq!(api.admin(DROP, &json!({"all": true})).ok()["dropped"], 3);
    assert_eq!(api.metric("displaced"), 0.0);
}

#[test]
fn a_record_that_wins_its_key_is_restored_and_reaches_the_source() {
    let (old, source) = (old_records(&signer("other"), "old", 1, 1), Api::start(""));
    let api = Api::on(stale_miner("redb", &old), &source.node.as_source());
    sync(&api);
    assert_eq!(api.admin(RESTORE, &json!({"key": old[0].key()})).ok()["restored"], "as_it_was");
    sync(&api);
    assert_eq!(
        source.get(&format!("/v3/dkvs/records?key={}", old[0].key())).ok()["data"],
        json!(old[0])
    );
}
