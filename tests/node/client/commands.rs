//! The everyday commands through a running node.

use rustix::process::Signal;
use sealkv_testkit::{
    process::Running,
    records::{json_lines, records},
    sandbox::Sandbox,
    signers::signer,
};
use serde_json::{Value, json};

/// Runs every everyday command with `flags`, on a store that is empty.
fn go_through_the_day(sandbox: &Sandbox, flags: &str) {
    let run = |line: &str| sandbox.run(&format!("{flags} {line}"));
    let json = |line: &str| run(&format!("--json {line}")).ok().json();
    assert_eq!(json("put notes/a one --ttl 1h")["seq"], 1);
    assert_eq!(run("get notes/a").ok().text(), "one");
    let renewed = json("renew notes/a");
    assert_eq!(json(&format!("get --hash {}", renewed["hash"].as_str().unwrap()))["Seq"], 2);
    assert_eq!(json("delete notes/a")["changed"], true);
    run("get notes/a").says(1, "was not found");
    assert_eq!(json("put notes/a two")["seq"], 4);
    run("put /sys/params x").says(1, "dkvs permission denied: it is not a system key");

    let content = Vec::from_iter((0..400_000).map(|n| (n % 251) as u8));
    sandbox.write("photo", &content);
    assert_eq!(json("blob put photo photo --ttl 1h")["outcome"], "stored");
    assert_eq!(json("renew --blob photo")["outcome"], "stored");
    assert!(run("blob get photo").ok().stdout == content);
    json(&format!("mail send {} hello", sandbox.id("account_id")));
    assert!(run("mail list").ok().text().contains("\thello\t"));

    let other = signer("other");
    sandbox.write("in", json_lines(&records(&other, "n", 300, 10)) + "\r\n{}\nnonsense\n");
    let imported = run("--json import in");
    imported.says(1, "line 303: invalid dkvs record");
    assert_eq!(
        (&imported.json()["stored"], &imported.json()["rejected"]),
        (&json!(300), &json!(2))
    );
    let listed = run(&format!("list /personal/{}", other.account_id())).ok();
    assert_eq!(listed.text().lines().count(), 300);
    assert_eq!(json("usage notes")["active_records"], 1);
    assert_eq!(json("prune")["pruned"], 0);

    let checkpoint = json("checkpoint");
    assert_eq!(json("usage")["active_records"], checkpoint["active_record_count"]);
    assert_eq!(json("export all")["exported"], checkpoint["active_record_count"]);
    assert_eq!(json("snapshot export snapshot"), checkpoint);
    assert_eq!(json("snapshot import snapshot")["applied"], 0);
    sandbox.ok("--data copy snapshot import snapshot");

    // In key order a blob's chunks come before its manifest.
    let elsewhere = Sandbox::new();
    let second = elsewhere.serve("");
    let again = sandbox.json(&format!("--node {} import all --checkpoint", second.url()));
    assert_eq!((&again["checkpoint"], &again["stored"]), (&checkpoint, &again["read"]));
}

#[test]
fn commands_work_unchanged_on_the_directory_of_a_running_node() {
    let sandbox = Sandbox::configured("[node]\nhttp_prefix = '/p'");
    let _node = sandbox.serve("");
    go_through_the_day(&sandbox, "");
    assert_eq!(sandbox.json("name transferred shop")["marked"], 1);
}

#[test]
fn commands_work_against_a_url_which_gets_no_token() {
    let (sandbox, elsewhere) =
        (Sandbox::new(), Sandbox::configured("node.loopback_needs_token = false"));
    let node = elsewhere.serve("");
    let flags = format!("--node {}", node.url());
    go_through_the_day(&sandbox, &flags);
    assert!(!sandbox.data().join("data.redb").exists());
    sandbox.write("sealkv-data/admin.token", elsewhere.read("sealkv-data/admin.token"));
    let private = cfg!(feature = "private").then_some("private facts");
    for command in ["name transferred shop", "backup saved"].into_iter().chain(private) {
        let refused = sandbox.run(&format!("{flags} {command}"));
        refused.says(3, "needs the admin token").says(3, "own directory as --data");
    }
    elsewhere.ok(&format!("{flags} name transferred shop"));
    sandbox.run(&format!("{flags} compact")).says(2, "not --node");
    assert_eq!(sandbox.json(&format!("{flags} status"))["node_id"], node.node_id());
    sandbox.run("--node ftp://nonsense get a").says(2, "the node's URL");
}

#[test]
fn a_directory_that_something_else_has_locked_is_in_use_whatever_node_it_names() {
    let (sandbox, elsewhere) = (Sandbox::new(), Sandbox::new());
    let node = elsewhere.serve("");
    let _store = sealkv::Store::open(sandbox.data()).unwrap();
    let contact = json!({"url": node.url(), "node_id": sandbox.id("node_id")});
    sandbox.write("sealkv-data/node.json", contact.to_string());
    sandbox.run("get a").says(3, "is in use by another process");
}

#[test]
fn watch_needs_a_node_and_resumes_after_its_crash_and_from_a_cursor() {
    let next = |watch: &Running| serde_json::from_str::<Value>(&watch.output_line()).unwrap();
    let sandbox = Sandbox::new();
    sandbox.run("watch notes").says(3, "needs a running node");
    assert!(!sandbox.data().exists());
    let node = sandbox.serve("");
    let watch = sandbox.spawn("--json watch notes");
    assert!(watch.error_line().starts_with("watching from cursor"));
    sandbox.ok("put other x");
    let put = sandbox.json("put notes/a one");
    let first = next(&watch);
    assert_eq!((&first["kind"], &first["hash"]), (&json!("put"), &put["hash"]));

    drop(node);
    sandbox.ok("delete notes/a");
    let _node = sandbox.serve("");
    assert_eq!(next(&watch)["kind"], "delete");
    watch.signal(Signal::INT);
    watch.wait().says(0, "to resume, give --cursor");

    let resumed = sandbox.spawn(&format!("watch / --cursor {}", first["cursor"].as_str().unwrap()));
    assert_eq!(resumed.output_line(), format!("delete\t{}\n", put["key"].as_str().unwrap()));
}
