//! Operations on a directory whose node is running.

use std::fs;

use sealkv_testkit::{sandbox::Sandbox, wait::eventually};
use serde_json::json;

#[test]
fn status_comes_from_the_node_while_it_runs_and_from_the_directory_after_a_kill() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.json("status")["active_records"], 0);
    assert!(sandbox.files().is_empty());
    sandbox.ok("put note milk");
    let (checkpoint, source) = (sandbox.json("checkpoint"), sandbox.serve(""));
    let follower =
        sandbox.serve(&format!("--data b --peer {} --trust {}", source.p2p(), source.node_id()));
    let status = || sandbox.json("--data b status");
    eventually("the follower is Ready", || status()["ready"] == true);

    let running = status();
    assert_eq!([&running["running"], &running["role"]], [&json!(true), &json!("miner")]);
    assert_eq!(running["checkpoint"], checkpoint);
    let text = sandbox.ok("--data b status --no-roots");
    assert!(text.contains(&format!("{} (trusted), ", source.p2p())), "{text}");
    assert!(text.contains("ready      yes") && !text.contains("root"), "{text}");

    drop(follower);
    let stopped = status();
    assert_eq!([&stopped["running"], &stopped["checkpoint"]], [&json!(false), &checkpoint]);
    assert!(sandbox.ok("--data b status").contains("not running"));
}

#[test]
fn a_running_node_is_backed_up_with_its_token_and_refuses_the_other_operations() {
    let sandbox = Sandbox::new();
    sandbox.write("large", vec![7; 300_000]);
    sandbox.ok("blob put large large");
    let (checkpoint, _node) = (sandbox.json("checkpoint"), sandbox.serve(""));
    let saved = sandbox.json("backup saved");
    assert_eq!(sandbox.json("--data copy restore saved"), saved);
    assert_eq!(sandbox.json("--data copy checkpoint"), checkpoint);
    sandbox.ok("--data copy check");
    for line in ["check", "compact", "migrate --to sled"] {
        sandbox.run(line).says(3, "in use");
    }

    let whole = sandbox.read("saved");
    sandbox.write("sealkv-data/admin.token", "not the token of this node");
    sandbox.run("backup saved").says(3, "the admin token is wrong");
    assert!(sandbox.read("saved") == whole);
}

#[test]
fn the_sample_configuration_runs_a_node() {
    let sample = include_str!("../../../deploy/sealkv.toml");
    let sandbox = Sandbox::new();
    sandbox.write("sample.toml", sample);
    let node = sandbox.serve("--config sample.toml --data here");
    assert_eq!(sandbox.json("--config sample.toml --data here status")["node_id"], node.node_id());
    assert!(fs::exists(sandbox.path("here/data.redb")).unwrap());
    // The unit may write nowhere else.
    assert!(sample.contains("data = \"/var/lib/sealkv\""));
    assert!(include_str!("../../../deploy/sealkv.service").contains("\nStateDirectory=sealkv\n"));
}
