//! Nodes of the real binary.
#![cfg(unix)]

use std::{thread, time::Duration};

use sealkv::{Draft, Record, wire::Message};
use sealkv_testkit::{
    node::TcpPeer,
    records::{json_lines, key, record, records, sign},
    sandbox::Sandbox,
    signers::signer,
};
use serde_json::Value;

use crate::histories;

fn filled(backend: &str, records: &[Record]) -> Sandbox {
    let sandbox = Sandbox::new();
    let _ = sandbox.pipe(json_lines(records), &format!("--backend {backend} import -")).ok();
    sandbox
}

fn root(sandbox: &Sandbox) -> Value {
    sandbox.json("checkpoint")["active_record_root"].clone()
}

#[test]
fn a_bootstrap_node_two_miners_and_a_subscriber_converge() {
    let (alice, bob) = (signer("alice"), signer("bob"));
    let (hers, his) = (records(&alice, "a", 300, 50), records(&bob, "b", 300, 50));
    let boxes = [filled("redb", &[&hers[..], &his].concat()), Sandbox::new(), Sandbox::new()];
    let bootstrap = boxes[0].serve("");
    let miner = boxes[1].serve(&bootstrap.as_source());
    let other_miner =
        boxes[2].serve(&format!("--backend sled --peer {} {}", miner.p2p(), bootstrap.as_source()));
    let subscriber_box = Sandbox::new();
    let range = format!("prefix:/personal/{}", alice.account_id());
    let subscriber =
        subscriber_box.serve(&format!("--subscribe {range} {}", bootstrap.as_source()));
    let roles = [&bootstrap, &miner, &subscriber].map(|node| node.greeting["role"].clone());
    assert_eq!(roles, ["bootstrap", "miner", "ordinary"]);

    let nodes = [bootstrap, miner, other_miner, subscriber];
    let mut wires = nodes.each_ref().map(|node| TcpPeer::connect(node.p2p()));
    wires.iter_mut().for_each(|wire| wire.await_record(&hers[299]));
    let outside = record(&bob, "late", "not subscribed");
    let inside =
        [record(&alice, "late", "new"), sign(&alice, &Draft::delete(&key(&alice, "a00000")), 2)];
    wires[1].notify(&outside);
    wires[..3].iter_mut().for_each(|wire| wire.await_record(&outside));
    for record in &inside {
        wires[2].notify(record);
        wires.iter_mut().for_each(|wire| wire.await_record(record));
    }
    nodes.into_iter().for_each(|node| drop(node.stop()));

    assert_eq!(boxes[0].json("checkpoint")["active_record_count"], 601);
    assert_eq!([root(&boxes[1]), root(&boxes[2])], [root(&boxes[0]), root(&boxes[0])]);
    assert_eq!(subscriber_box.ok("export"), json_lines(&[&hers[1..], &inside[..1]].concat()));
}

#[test]
fn a_write_that_was_announced_survives_kill_9() {
    for backend in ["redb", "sled"] {
        let (sandbox, written) = (Sandbox::new(), records(&signer("writer"), "r", 300, 100));
        let node = sandbox.serve(&format!("--backend {backend}"));
        let (mut sender, mut listener) =
            (TcpPeer::connect(node.p2p()), TcpPeer::connect(node.p2p()));
        written.iter().for_each(|record| sender.notify(record));
        let mut next_announced = || {
            listener.expect(|message| match message {
                Message::Notify { data, .. } => Some(Record::decode(&data).unwrap()),
                _ => None,
            })
        };
        let announced: Vec<_> = (0..150).map(|_| next_announced()).collect();
        drop(node);

        let kept = sandbox.ok("export");
        assert!(json_lines(&announced).lines().all(|line| kept.contains(line)), "{backend}");
    }
}

#[test]
fn kill_9_during_a_mirror_leaves_the_whole_old_range_or_the_whole_new_one() {
    let writer = signer("writer");
    let old = histories::old_records(&writer, "old", 400, 2000);
    let new = records(&writer, "new", 400, 2000);
    let source_box = filled("redb", &new);
    let (old_root, new_root) = (root(&filled("redb", &old)), root(&source_box));
    let source = source_box.serve("");
    for backend in ["redb", "sled"] {
        // Only a stale node lets a Mirror take records away, and only those that are not its own.
        let receiver = histories::stale_miner(backend, &old);
        // Each life is longer than the last, so the kills fall all along the Mirror.
        let mut life = Duration::from_millis(10);
        while root(&receiver) != new_root {
            assert_eq!(root(&receiver), old_root, "{backend} after {life:?}");
            assert!(life < Duration::from_secs(60), "the Mirror never ends");
            life = life * 5 / 4;
            let _node = receiver.serve(&format!("--memory 16MiB {}", source.as_source()));
            thread::sleep(life);
        }
        assert_eq!(receiver.json("status")["displaced"], 400, "{backend}");
    }
}

#[test]
fn a_write_made_while_the_node_was_down_outlives_its_mirror_and_reaches_the_source() {
    let theirs = record(&signer("writer"), "theirs", "");
    let (source_box, sandbox) = (filled("redb", std::slice::from_ref(&theirs)), Sandbox::new());
    let source = source_box.serve("");
    let line =
        format!("{} --subscribe prefix:/personal/{}", source.as_source(), sandbox.id("account_id"));
    sandbox.serve(&line).stop();

    sandbox.ok("put offline value");
    let ours: Record = serde_json::from_value(sandbox.json("get offline")).unwrap();
    let node = sandbox.serve(&line);
    TcpPeer::connect(source.p2p()).await_record(&ours);
    node.stop();
    assert_eq!(sandbox.ok("export"), json_lines(&[ours]));
}

#[test]
fn serve_refuses_open_writes_and_bad_settings_with_a_usage_error() {
    let sandbox = Sandbox::new();
    sandbox.run("serve --listen 0.0.0.0:0").says(2, "--allow-open-writes");
    sandbox.run("serve --trust 02ab").says(2, "public key");
    sandbox.run("serve --subscribe mailbox").says(2, "TYPE:TARGET");
    sandbox.configure("[node]\nrole = \"king\"\n");
    sandbox.run("serve").says(2, "line 2");
}

#[test]
fn a_database_that_was_emptied_or_removed_is_not_taken_for_a_new_one() {
    // sled itself notices that its log is shorter than its index says.
    for (backend, file, words) in [
        ("redb", "sealkv-data/data.redb", "is missing or empty"),
        ("sled", "sealkv-data/data.sled/db", "is damaged"),
    ] {
        let sandbox = filled(backend, &[record(&signer("writer"), "a", "")]);
        sandbox.write(file, "");
        for line in ["export", "check", "serve --listen 127.0.0.1:0 --http 127.0.0.1:0"] {
            sandbox.run(line).says(3, words);
        }
        std::fs::remove_file(sandbox.path(file)).unwrap();
        sandbox.run("put b 1").says(3, words);
    }
}
