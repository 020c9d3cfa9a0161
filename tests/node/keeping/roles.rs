//! The role that a directory remembers, and what a miss means under it.

use sealkv_testkit::sandbox::Sandbox;

use super::status_line;
use crate::histories::trust_absent_node;

#[test]
fn a_directory_keeps_its_role_until_a_flag_gives_another() {
    let (sandbox, trust) = (Sandbox::new(), trust_absent_node());
    for (flags, role) in [
        ("", "bootstrap"),
        (&trust, "miner"),
        ("", "miner"),
        (&format!("{trust} --subscribe key:/tmp/a"), "ordinary"),
        (&trust, "ordinary"),
        (&format!("{trust} --role bootstrap"), "bootstrap"),
        (&trust, "bootstrap"),
    ] {
        let node = sandbox.serve(flags);
        assert_eq!(node.greeting["role"], role, "{flags}");
        node.stop();
        assert_eq!(sandbox.json("status")["role"], role);
        assert_eq!(status_line(&sandbox, "role"), role);
    }
}

#[test]
fn before_the_first_mirror_a_miss_is_not_ready_with_and_without_the_node() {
    let sandbox = Sandbox::new();
    let works = |value: &str| {
        sandbox.ok(&format!("put notes/a {value}"));
        assert_eq!(sandbox.ok("get notes/a"), value);
        assert_eq!(sandbox.ok("list notes").lines().count(), 1);
        let by_hash = format!("get --hash {}", "0".repeat(64));
        for line in
            ["get b", "get b --retained", &by_hash, "blob get b", "list b", "delete b", "renew b"]
        {
            sandbox.run(line).says(3, "not ready: it has no copy from a trusted peer yet");
        }
    };
    let node = sandbox.serve(&trust_absent_node());
    works("one");
    node.stop();
    works("two");
}

#[test]
fn a_subscriber_says_not_found_only_of_what_it_covers() {
    let (edge, core) = (Sandbox::new(), Sandbox::new());
    let source = core.serve("");
    let notes = format!("prefix:/personal/{}/notes", edge.id("account_id"));
    edge.ok(&format!("sync --subscribe {notes} {}", source.as_source()));
    edge.ok("put outside mine");
    let works = || {
        edge.run("get notes/a").says(1, "was not found");
        assert_eq!(edge.ok("get outside"), "mine");
        for line in ["get b", "get b --retained", "blob get b", "delete b"] {
            edge.run(line).says(1, "outside this node's subscriptions");
        }
    };
    works();
    let _node = edge.serve(&source.as_source());
    works();
}
