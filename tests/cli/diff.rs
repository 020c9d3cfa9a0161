//! `diff`.

use std::{collections::BTreeMap, net::TcpListener};

use sealkv::{Draft, Record};
use sealkv_testkit::{
    records::{json_lines, key, sign},
    sandbox::Sandbox,
    signers::ALICE,
};
use serde_json::{Value, json};

fn holding(records: &[Record]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.pipe(json_lines(records), "import -").says(0, "");
    sandbox
}

fn revision(path: &str, seq: u64) -> Record {
    sign(&ALICE, &Draft::new(&key(&ALICE, path), "v"), seq)
}

/// What `diff --json` must print, worked out without a tree.
fn expected(ours: &[Record], theirs: &[Record], prefix: &str) -> Vec<Value> {
    let mut sides = BTreeMap::<String, [Value; 2]>::new();
    for (side, records) in [ours, theirs].into_iter().enumerate() {
        for record in records.iter().filter(|record| record.key().starts_with(prefix)) {
            let revision = json!({"seq": record.seq(), "hash": record.hash()});
            sides.entry(record.key().into()).or_default()[side] = revision;
        }
    }
    let differing = sides.into_iter().filter(|(_, [ours, theirs])| ours != theirs);
    differing
        .map(|(key, [ours, theirs])| json!({"key": key, "ours": ours, "theirs": theirs}))
        .collect()
}

#[test]
fn it_lists_every_difference_in_key_order_with_or_without_a_node_and_changes_nothing() {
    let (mut ours, mut theirs, mut rng) = (Vec::new(), Vec::new(), fastrand::Rng::with_seed(1));
    for n in 0..2400 {
        let (folder, fate) = match n {
            ..400 => ("only-ours", 0),
            400..800 => ("only-theirs", 1),
            _ => ("mixed", rng.u8(..8)),
        };
        let path = format!("{folder}/{n}");
        let first = revision(&path, 1);
        ours.extend((fate != 1).then(|| first.clone()));
        theirs.extend((fate != 0).then(|| if fate == 2 { revision(&path, 2) } else { first }));
    }
    let (here, there) = (holding(&ours), holding(&theirs));
    let peer = there.serve("");
    let roots = || [&here, &there].map(|sandbox| sandbox.json("checkpoint"));
    let before = roots();
    let mixed = key(&ALICE, "mixed").to_string();
    assert!(expected(&ours, &theirs, "").len() > 1000, "a node needs several replies for them");
    for is_running in [false, true] {
        let _node = is_running.then(|| here.serve(""));
        for prefix in ["", &mixed] {
            let listed = here.run(&format!("--json diff --peer {} {prefix}", peer.p2p()));
            listed.says(1, "keys that differ");
            assert_eq!(listed.json_lines(), expected(&ours, &theirs, prefix));
        }
    }
    assert_eq!(roots(), before);
}

#[test]
fn a_subscriber_compares_its_subscriptions_and_equal_nodes_exit_with_0() {
    let (core, edge) = (holding(&[revision("in/a", 1), revision("out/a", 1)]), Sandbox::new());
    let node = core.serve("");
    edge.ok(&format!("sync {} --subscribe prefix:{}", node.as_source(), key(&ALICE, "in")));
    let diff = format!("diff --peer {}", node.p2p());
    assert_eq!(edge.run(&diff).says(0, "no key differs").text(), "");

    core.pipe(json_lines(&[revision("in/a", 2), revision("in/b", 1)]), "import -").says(0, "");
    let [a, b] = ["in/a", "in/b"].map(|path| key(&ALICE, path));
    let text = format!("differs     {a}  (seq 1 here, 2 there)\nonly there  {b}\n");
    assert_eq!(edge.run(&diff).says(1, "keys that differ: 2").text(), text);

    edge.ok(&format!("unsubscribe prefix:{}", key(&ALICE, "in")));
    edge.run(&diff).says(2, "give a prefix");
}

#[test]
fn a_peer_that_cannot_be_compared_with_is_named_as_such() {
    let (sandbox, subscriber, old) =
        (Sandbox::new(), Sandbox::new(), Sandbox::configured("node.reconcile = false"));
    let (subscriber, old) = (subscriber.serve("--role ordinary"), old.serve(""));
    let rude = TcpListener::bind("127.0.0.1:0").unwrap();
    for is_running in [false, true] {
        let _node = is_running.then(|| sandbox.serve(""));
        sandbox.run(&format!("diff --peer {}", subscriber.p2p())).says(3, "it is a subscriber");
        sandbox.run(&format!("diff --peer {}", old.p2p())).says(3, "does not reconcile");
        let diff = sandbox.spawn(&format!("diff --peer {}", rude.local_addr().unwrap()));
        drop(rude.accept().unwrap());
        diff.finish().says(3, "cannot be reached");
    }
}
