//! `sync`, and what `status` says before and after it.

use std::net::TcpListener;

use sealkv_testkit::{sandbox::Sandbox, signers::signer, wait::eventually};
use serde_json::{Value, json};

use super::status_line;
use crate::histories::{old_records, stale_miner, trust_absent_node};

/// The members of `status` that scripts rely on. The fourth is whether there has been a sync.
fn members(sandbox: &Sandbox) -> Value {
    let status = sandbox.json("status");
    let has_synced = status.get("last_sync").unwrap().is_u64();
    json!([
        status["unconfirmed"],
        status["displaced"],
        status["stale"],
        has_synced,
        status["clock"]
    ])
}

fn key_of(receipt: &Value) -> &str {
    receipt["key"].as_str().unwrap()
}

#[test]
fn sync_brings_offline_writes_to_the_core_and_the_cores_records_here() {
    let (edge, core) = (Sandbox::new(), Sandbox::new());
    let (theirs, source) = (core.json("put theirs 1"), core.serve(""));
    assert_eq!(status_line(&edge, "writes"), "none yet");
    let ours = edge.json("put ours 2");
    let _ = edge.pipe([7; 40_000], "blob put photo -").ok();
    assert_eq!(members(&edge), json!([2, 0, false, false, "ok"]));
    assert!(
        status_line(&edge, "writes").starts_with("2 writes have not reached a source: no node")
    );

    let sync = format!("sync {}", source.as_source());
    assert_eq!(edge.ok(&sync), "synced: every write has reached a source\n");
    assert_eq!(edge.ok(&format!("get {}", key_of(&theirs))), "1");
    assert_eq!(edge.json("checkpoint"), core.json("checkpoint"));
    assert_eq!(members(&edge), json!([0, 0, false, true, "ok"]));
    assert_eq!(status_line(&edge, "writes"), "all have reached a source");
    assert!(!edge.path("sealkv-data/node.json").exists());

    edge.ok("delete ours");
    let writes = status_line(&edge, "writes");
    assert!(writes.starts_with("1 write has not reached a source since 20"), "{writes}");
    assert!(writes.contains("no node is running"), "{writes}");
    assert_eq!(edge.json(&sync)["unconfirmed"], 0);
    core.run(&format!("get {}", key_of(&ours))).says(1, "not found");
}

#[test]
fn sync_through_a_running_node_uses_that_nodes_peers() {
    let (edge, core) = (Sandbox::new(), Sandbox::new());
    let source = core.serve("");
    let _node = edge.serve(&source.as_source());
    let ours = edge.json("put ours 1");
    assert_eq!(edge.run("sync").ok().stderr, "");
    assert_eq!(core.ok(&format!("get {}", key_of(&ours))), "1");
    assert_eq!(members(&edge), json!([0, 0, false, true, "ok"]));
    edge.run(&format!("sync {}", trust_absent_node())).says(0, "its own peers");
}

#[test]
fn sync_with_no_peer_is_a_usage_error() {
    let sandbox = Sandbox::new();
    sandbox.run("sync").says(2, "give --peer");
    let _node = sandbox.serve("");
    sandbox.run("sync").says(2, "the running node has none");
    sandbox.ok("put a 1");
    assert_eq!(members(&sandbox), json!([0, 0, false, false, "ok"]));
    assert!(status_line(&sandbox, "writes").starts_with("they stay here"));
}

#[test]
fn past_its_timeout_sync_exits_with_3_and_says_what_is_left() {
    let (edge, silent) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let peer = format!("--peer {}", silent.local_addr().unwrap());
    let sync = format!("sync --timeout 100ms {peer} {}", trust_absent_node());
    edge.run(&sync).says(3, "not synced after 100ms: no peer is connected");
    edge.ok("put ours 1");
    edge.run(&sync).says(3, "1 write has not reached a source since").says(3, "no peer is");
    edge.run(&format!("sync --timeout 100ms {peer}")).says(3, "miner needs a trusted source");
    assert_eq!(edge.ok("get ours"), "1");
}

#[test]
fn status_says_when_the_source_is_not_trusted_or_does_not_take_a_write() {
    let (edge, core) = (Sandbox::new(), Sandbox::configured("[policy]\nallowed_signers = []"));
    let source = core.serve("");
    edge.ok("put ours 1");
    let says = |words: &str| eventually(words, || status_line(&edge, "writes").contains(words));
    let node = edge.serve(&format!("--peer {} {}", source.p2p(), trust_absent_node()));
    says("no connected peer is a trusted source");
    node.stop();

    let _node = edge.serve(&source.as_source());
    says("the source did not take 1");
    edge.run("sync --timeout 100ms").says(3, "1 write has not reached");
    assert_eq!(edge.ok("get ours"), "1");
}

#[test]
fn a_stale_source_serves_no_peer_and_status_suggests_that() {
    let source_box = stale_miner("redb", &old_records(&signer("other"), "old", 1, 1));
    let (edge, source) = (Sandbox::new(), source_box.serve(&trust_absent_node()));
    edge.ok("put ours 1");
    let _node = edge.serve(&source.as_source());
    eventually("it says why", || status_line(&edge, "writes").contains("may not be Ready"));
    edge.run("sync --timeout 500ms").says(3, "may not be Ready");
    assert_eq!(edge.json("usage")["active_records"], 1);
}

#[test]
fn a_subscriber_with_no_subscription_delivers_its_writes_and_copies_nothing() {
    let (edge, core) = (Sandbox::new(), Sandbox::new());
    core.ok("put theirs 1");
    let (ours, source) = (edge.json("put ours 2"), core.serve(""));
    let sync = format!("sync --role ordinary {}", source.as_source());
    edge.ok(&sync);
    assert_eq!(core.ok(&format!("get {}", key_of(&ours))), "2");
    assert_eq!(edge.json(&sync)["unconfirmed"], 0);
    assert_eq!(edge.json("usage")["active_records"], 1);
}

#[test]
fn a_stale_directory_says_so_and_works_with_and_without_its_node() {
    let old = old_records(&signer("other"), "old", 2, 1);
    let edge = stale_miner("redb", &old);
    let works = |unconfirmed: u64| {
        edge.ok(&format!("put ours{unconfirmed} 1"));
        assert_eq!(members(&edge), json!([unconfirmed, 0, true, true, "ok"]));
        assert!(status_line(&edge, "last sync").contains("stale"));
        assert_eq!(edge.json(&format!("get {}", old[0].key())), json!(old[0]));
        edge.run("get absent").says(1, "not found");
        assert_eq!(edge.ok("list").lines().count() as u64, unconfirmed);
        assert_eq!(edge.json("export all")["exported"], 2 + unconfirmed);
        assert_eq!(edge.json("snapshot export snapshot"), edge.json("checkpoint"));
    };
    works(1);
    let _node = edge.serve(&trust_absent_node());
    works(2);
    assert_eq!(edge.json("snapshot import snapshot")["applied"], 0);
    assert_eq!(edge.json("import all")["unchanged"], 4);
}

/// These are the steps that docs/operations.md gives.
#[test]
fn an_edge_gives_back_what_a_restored_core_has_lost() {
    let (edge, core, restored) = (Sandbox::new(), Sandbox::new(), Sandbox::new());
    let source = core.serve("");
    core.ok("put deleted 1");
    core.ok("backup night");
    core.ok("delete deleted");
    core.ok("put theirs 2");
    edge.ok("put ours 3");
    edge.ok(&format!("sync {}", source.as_source()));
    let (node_id, records) = (source.node_id().to_owned(), core.ok("export"));
    source.stop();

    restored.write("night", core.read("night"));
    restored.ok("restore night");
    restored.write("sealkv-data/node.key", core.read("sealkv-data/node.key"));
    let source = restored.serve("");
    let status = edge.json(&format!("sync --peer {} --trust {node_id}", source.p2p()));
    assert_eq!(status["displaced"], 0);
    assert_eq!([restored.ok("export"), edge.ok("export")], [records.clone(), records]);
}

#[test]
fn stale_cores_that_trust_each_other_become_ready_with_all_that_either_had() {
    let old = old_records(&signer("other"), "old", 2, 1);
    let [first, second] = [stale_miner("redb", &old[..1]), stale_miner("redb", &old[1..])];
    let listener = first.serve(&format!("--role core --trust {}", second.id("node_id")));
    let _dialler = second.serve(&format!("--role core {}", listener.as_source()));
    for core in [&first, &second] {
        eventually("it is Ready, with both records", || {
            let status = core.json("status --no-roots");
            status["ready"] == true && status["active_records"] == 2
        });
    }
}
