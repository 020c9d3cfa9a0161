//! Commands on a directory that was written while the clock was ahead.

use sealkv_testkit::sandbox::Sandbox;

use super::status_line;
use crate::histories::written_ahead;

/// Runs `test` on one such directory alone, and on another through its node.
fn with_and_without_a_node(test: impl Fn(&Sandbox)) {
    test(&written_ahead());
    let sandbox = written_ahead();
    let _node = sandbox.serve("");
    test(&sandbox);
}

#[test]
fn a_clock_that_is_behind_is_named_and_stops_only_writes_with_a_ttl() {
    with_and_without_a_node(|sandbox| {
        assert_eq!(sandbox.json("status")["clock"], "behind");
        assert!(status_line(sandbox, "clock").contains("sealkv prune"));
        sandbox.run("put c 1 --ttl 1h").says(3, "set the clock");

        let issue_time = || sandbox.json("get a")["IssueTime"].as_u64().unwrap();
        let first = issue_time();
        sandbox.ok("put a later");
        assert!(issue_time() >= first);
        sandbox.ok("delete b");
        sandbox.run("get b").says(1, "not found");
    });
}

#[test]
fn after_prune_the_clock_is_believed_and_a_record_dated_ahead_is_like_any_other() {
    with_and_without_a_node(|sandbox| {
        sandbox.ok("prune");
        assert_eq!(sandbox.json("status")["clock"], "ok");
        assert_eq!(sandbox.ok("get a"), "early");
        assert_eq!(sandbox.ok("list").lines().count(), 2);
        assert_eq!(sandbox.json("export all")["exported"], 2);
        assert_eq!(sandbox.json("snapshot export snapshot")["active_record_count"], 2);
        sandbox.ok("put a later --ttl 1h");
        assert_eq!(sandbox.ok("get a"), "later");
        sandbox.ok("delete b");
        sandbox.run("get b").says(1, "not found");
    });
}
