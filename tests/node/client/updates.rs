//! Read-modify-write through a node, and on an edge.

use std::thread;

use sealkv::{
    Draft, Key, Prefix, Store, Unavailable,
    client::{Client, Error},
    node::{Node, NodeOptions},
};
use sealkv_testkit::{
    http_server::{Answer, Server},
    records::key,
    sandbox::Sandbox,
    signers::{ALICE, BOB},
    wait::NODE_DEADLINE,
};
use serde_json::json;

fn increment(client: &Client, key: &Key) -> sealkv::client::Result<u32> {
    client.update(&ALICE, key, |count: &mut u32| *count += 1)
}

#[test]
fn racing_clients_lose_no_increment() {
    let sandbox = Sandbox::new();
    let node = sandbox.serve("");
    let (client, key) = (Client::new(node.http()).unwrap(), key(&ALICE, "count"));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..15).for_each(|_| _ = increment(&client, &key).unwrap()));
        }
    });
    assert_eq!(client.get_as::<u32>(&key).unwrap(), Some(60));
}

#[test]
fn a_write_whose_reply_is_lost_is_sent_again_and_never_made_twice() {
    let key = key(&ALICE, "count");
    let state = json!({"key": key, "record": null, "next_seq": 1});
    let run = |second_reply: serde_json::Value| {
        let server = Server::start([
            Answer::ok(json!({"code": 0, "msg": "ok", "data": state})),
            Answer::ok(json!({"code": -1, "msg": "", "cause": "not_found"})),
            Answer::Bytes(Vec::new()),
            Answer::ok(second_reply),
        ]);
        let result = increment(&Client::new(&server.url()).unwrap(), &key);
        let requests = server.requests();
        assert_eq!((requests.len(), &requests[2].body), (4, &requests[3].body));
        result
    };
    assert_eq!(run(json!({"code": 0, "msg": "ok", "changed": false})).unwrap(), 1);
    let conflict = json!({"code": -1, "msg": "", "cause": "conflict", "conflicts": [state]});
    assert!(matches!(run(conflict), Err(Error::Unreachable(_))));
}

#[test]
fn an_edge_does_not_start_from_the_default_before_its_first_sync() {
    let (core, edge, key) = (Sandbox::new(), Sandbox::new(), key(&ALICE, "count"));
    let source = core.serve("");
    Client::new(source.url()).unwrap().write(&ALICE, &Draft::json(&key, &41).unwrap()).unwrap();
    let store = Store::open(edge.data()).unwrap();
    let update = || store.update(&ALICE, &key, |count: &mut u32| *count += 1);

    let filters = [Prefix::from(key.clone()).into()];
    let options = NodeOptions::subscriber(source.p2p(), source.node_id().parse().unwrap(), filters);
    let mut alone = options.clone();
    alone.peers.clear();
    let node = Node::start(store.clone(), BOB.clone(), alone).unwrap();
    assert!(matches!(update(), Err(sealkv::Error::Unavailable(Unavailable::NotReady))));
    node.reconfigure(&options.peering()).unwrap();
    assert!(node.wait_until_ready(NODE_DEADLINE));
    assert_eq!(update().unwrap(), 42);
}
