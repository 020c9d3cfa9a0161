//! `displaced`, and the conflicts that lead to it.

use sealkv::client::Client;
use sealkv_testkit::{sandbox::Sandbox, signers::signer};
use serde_json::{Value, json};

use super::status_line;
use crate::histories::{Rivals, old_records, stale_miner};

/// Runs `test` on one edge alone, and on another through its node. The second argument is the
/// command that syncs the edge.
fn with_and_without_a_node(test: impl Fn(&Rivals, &str)) {
    let rivals = Rivals::after_sync();
    test(&rivals, &format!("sync {}", rivals.core_node.as_source()));
    let rivals = Rivals::after_sync();
    let _node = rivals.edge.serve(&rivals.core_node.as_source());
    test(&rivals, "sync");
}

fn listed(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.run("displaced --json").ok().json_lines()
}

#[test]
fn the_losers_of_conflicts_are_listed_and_can_be_dropped() {
    with_and_without_a_node(|Rivals { edge, .. }, _| {
        assert_eq!(edge.ok("get note"), "core");
        assert!(status_line(edge, "displaced").starts_with("4, "));
        let text = edge.ok("displaced");
        for end in ["\tedge\n", "\t(a delete)\n", "\t(a blob of 40000 bytes)\n", "\trevision 1\n"] {
            assert!(text.contains(end), "{text}");
        }
        for line in listed(edge) {
            assert_eq!([&line["reason"], &line["record"]["Seq"]], [&json!("conflict"), &json!(1)]);
            assert!(line["displaced_at"].is_u64());
        }

        edge.run("displaced drop").says(2, "--all");
        edge.run("displaced drop note absent").says(1, "nothing is displaced under");
        assert_eq!(edge.json("displaced drop note gone"), json!({"dropped": 2}));
        assert_eq!(listed(edge).len(), 2);
        assert_eq!(edge.json("displaced drop --all"), json!({"dropped": 2}));
        assert_eq!(edge.ok("displaced"), "");
        assert_eq!(edge.ok("get note"), "core");
    });
}

#[test]
fn a_restore_signs_our_own_losers_again_and_reports_somebody_elses() {
    with_and_without_a_node(|Rivals { edge, core, foreign, .. }, sync| {
        assert_eq!(edge.json("displaced restore note")["restored"], "signed_again");
        let restored = edge.run("displaced restore --all");
        restored.says(1, "records that stay displaced: 1");
        assert!(restored.text().contains(&format!("not restored: {foreign}")));
        assert_eq!(listed(edge).len(), 1);

        edge.ok(sync);
        for sandbox in [edge, core] {
            assert_eq!(sandbox.ok("get note"), "edge");
            assert!(sandbox.run("blob get photo").ok().stdout == [b'e'; 40_000]);
            sandbox.run("get gone").says(1, "not found");
            assert_eq!(sandbox.ok(&format!("get {foreign}")), "revision 2");
        }
    });
}

#[test]
fn what_a_stale_node_finds_missing_is_restored_as_it_was_and_reaches_the_source() {
    let old = old_records(&signer("other"), "old", 300, 100);
    for (backend, has_node) in [("redb", false), ("sled", false), ("redb", true)] {
        let (edge, core) = (stale_miner(backend, &old), Sandbox::new());
        let source = core.serve("");
        let sync = format!("sync {}", source.as_source());
        assert_eq!(edge.json(&sync)["displaced"], 300);
        assert_eq!(listed(&edge)[0]["reason"], "missing");
        assert!(edge.ok("displaced").ends_with("…\n"));

        let _node = has_node.then(|| edge.serve(&source.as_source()));
        let lines = edge.run("displaced restore --all --json").ok().json_lines();
        assert_eq!(lines.iter().filter(|line| line["restored"] == "as_it_was").count(), 300);
        assert_eq!(edge.json(&sync)["displaced"], 0);
        assert_eq!(core.json("usage")["active_records"], 300);
    }
}

#[test]
fn watch_shows_a_conflict_with_the_value_that_lost() {
    let Rivals { edge, core: _core, core_node, .. } = Rivals::new();
    let node = edge.serve("");
    let cursor = Client::new(node.url()).unwrap().watch(None, None).unwrap().cursor();
    node.stop();
    let _node = edge.serve(&core_node.as_source());
    edge.ok("sync");

    let account = edge.id("account_id");
    let watch = edge.spawn(&format!("watch --cursor {cursor}"));
    let mut lines = [(); 4].map(|()| watch.output_line().replace(&account, "ME"));
    lines.sort();
    let expected = [
        "conflict\t/personal/ME/gone\n",
        "conflict\t/personal/ME/note\tedge\n",
        "put\t/personal/ME/gone\tcore\n",
        "put\t/personal/ME/note\tcore\n",
    ];
    assert_eq!(lines, expected);
}
