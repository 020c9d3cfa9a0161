//! Expiry, `renew` and `prune`.

use std::{sync::Arc, time::Duration};

use sealkv::{
    Draft, Key, Options,
    host::{Clock, ManualClock, SystemClock},
};
use sealkv_testkit::{sandbox::Sandbox, wait::eventually};
use serde_json::json;

/// A store with the record `old` and the blob `old`, both of which expired an hour ago.
fn with_expired() -> Sandbox {
    let (sandbox, hour) = (Sandbox::new(), Duration::from_secs(3600));
    let mut options = Options::default();
    options.host.clock = Arc::new(ManualClock::new(SystemClock.now() - 2 * hour));
    let store = options.open(sandbox.data()).unwrap();
    let signer = store.directory().unwrap().writer_key().unwrap();
    let key = Key::personal(signer.account_id(), "old").unwrap();
    store.write(&signer, &Draft::new(&key, "value").ttl(hour)).unwrap();
    let key = Key::blob(signer.account_id(), "old").unwrap();
    store.write_blob(&signer, &Draft::new(&key, [7; 20_000]).ttl(hour)).unwrap();
    store.close().unwrap();
    sandbox
}

#[test]
fn a_revision_that_ends_earlier_needs_no_warning_and_keeps_the_old_one_out() {
    let sandbox = Sandbox::new();
    sandbox.ok("put a old");
    sandbox.ok("export old.jsonl");
    assert_eq!(sandbox.run("put a brief --ttl 1s").ok().stderr, "");
    eventually("it has expired", || sandbox.run("get a").status == Some(1));
    assert_eq!(sandbox.json("prune")["pruned"], 1);
    assert_eq!(sandbox.json("import old.jsonl")["unchanged"], 1);
    sandbox.run("get a").says(1, "not found");
}

#[test]
fn only_a_greater_height_with_no_smaller_ttl_keeps_the_seq() {
    let sandbox = Sandbox::new();
    sandbox.ok("put a value --ttl 1h --expiry-height 10 --free-local");
    for (options, seq, ttl_minutes, height) in [
        ("--expiry-height 20", 1, 60, 20),
        ("--expiry-height 30 --ttl 2h", 1, 120, 30),
        ("--ttl 3h", 2, 180, 30),
        ("", 3, 180, 30),
        ("--expiry-height 40 --ttl 1m", 4, 1, 40),
        ("--expiry-height 0", 5, 1, 0),
    ] {
        assert_eq!(sandbox.json(&format!("renew a {options}"))["changed"], true, "{options}");
        let record = sandbox.json("get a");
        let found = ["Seq", "TTL", "ExpiryHeight", "Value", "FeeProof"].map(|name| &record[name]);
        assert_eq!(json!(found), json!([seq, ttl_minutes * 60_000, height, "dmFsdWU=", "AQQ="]));
    }
}

#[test]
fn a_blob_is_renewed_whole() {
    let sandbox = Sandbox::new();
    let _ = sandbox.pipe([1; 20_000], "blob put b - --expiry-height 10").ok();
    let blob = format!("/blob/{}/b", sandbox.id("account_id"));
    assert_eq!(sandbox.json(&format!("renew {blob}/manifest --expiry-height 20"))["seq"], 1);
    let parts = sandbox.run(&format!("list {blob} --json")).ok().json_lines();
    assert_eq!(Vec::from_iter(parts.iter().map(|part| &part["ExpiryHeight"])), [20; 3]);
    assert_eq!(sandbox.run("blob get b").ok().stdout, [1; 20_000]);
    sandbox.run(&format!("renew {blob}/chunk/0 --ttl 1h")).says(1, "renewed whole");
}

#[test]
fn renew_needs_a_record_of_ones_own_with_something_to_extend() {
    let sandbox = Sandbox::new();
    sandbox.run("renew a --ttl 1h").says(1, "not found");
    sandbox.ok("put a v");
    sandbox.run("renew a").says(2, "no ttl");
    sandbox.ok("put /tmp/a v --ttl 1h");
    sandbox.ok("key new other");
    sandbox.run("renew /tmp/a --key other").says(1, "another account");
}

#[test]
fn what_has_expired_is_retained_and_can_be_renewed() {
    let sandbox = with_expired();
    sandbox.run("get old").says(1, "not found");
    sandbox.run("blob get old").says(1, "not found");
    assert_eq!(sandbox.ok("get old --retained"), "value");
    sandbox.ok("renew old");
    sandbox.ok("renew --blob old --ttl 1d");
    assert_eq!(sandbox.ok("get old"), "value");
    assert_eq!(sandbox.run("blob get old").ok().stdout, [7; 20_000]);
}

#[test]
fn prune_removes_expired_free_records() {
    let sandbox = with_expired();
    sandbox.ok("put new v --ttl 1h");
    assert_eq!(sandbox.json("prune"), json!({"pruned": 4}));
    sandbox.run("get old --retained").says(1, "not found");
    assert_eq!(sandbox.ok("prune"), "records pruned: 0\n");
    assert_eq!(sandbox.ok("get new"), "v");
}
