//! A node's HTTP interface, on loopback.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    sync::Arc,
};

use sealkv::{
    Options, Store,
    node::{HttpOptions, Node, NodeOptions},
    store::BackendKind,
};
use sealkv_testkit::{
    faulty::Faulty,
    signers::ALICE,
    store::{StoreRig, draft},
    wait::{DEADLINE, eventually},
};
use serde_json::json;

use super::{assert_limit, padded};

const TOKEN: &str = "the-token-of-a-test";

pub fn start(store: &Store, adjust: impl FnOnce(&mut HttpOptions)) -> sealkv::Result<Node> {
    let (mut options, mut http) = (NodeOptions::default(), HttpOptions::default());
    options.listen.set_port(0);
    http.listen.set_port(0);
    http.admin_token = Some(TOKEN.into());
    adjust(&mut http);
    options.http = Some(http);
    Node::start(store.clone(), ALICE.clone(), options)
}

/// Sends a POST that claims `length` bytes, and leaves the reply unread.
fn send(node: &Node, path: &str, length: usize, body: &str) -> TcpStream {
    let mut socket = TcpStream::connect(node.http_address().unwrap()).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    let headers = format!("authorization: Bearer {TOKEN}\r\ncontent-length: {length}");
    let request = format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\nconnection: close\r\n\r\n{body}"
    );
    socket.write_all(request.as_bytes()).unwrap();
    socket
}

fn reply(mut socket: TcpStream) -> String {
    socket.set_nonblocking(false).unwrap();
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    text
}

fn post(node: &Node, path: &str, body: &str) -> Result<(), String> {
    let reply = reply(send(node, path, body.len(), body));
    if reply.starts_with("HTTP/1.1 200") { Ok(()) } else { Err(reply) }
}

#[test]
fn a_body_may_have_its_routes_size_even_under_the_smallest_budget() {
    let rig = StoreRig::new(BackendKind::Memory, |_| ());
    let node = start(&rig, |_| ()).unwrap();
    let record = rig.sign(&ALICE, &draft("/personal/@/a", "x"), 1);
    let init = json!({"order": "init", "station_id": "ak:did_core:web:station.example"});
    let batch = json!({"writes": [{"record": record, "expect": "any"}]});
    for (path, body, limit, status) in [
        ("/v3/dkvs/batch", batch, 2 << 20, 200),
        ("/v3/dkvs/import", json!({"records": [record]}), 2 << 20, 200),
        ("/admin/names/transferred", json!({"names": ["shop"]}), 32 << 10, 200),
        ("/admin/private", init, 8 << 10, 200),
        // The Station has got it, and misses the grant.
        ("/_arkret/self/actor-private-events", json!({}), (1 << 20) + 64, 401),
    ] {
        let taken = reply(send(&node, path, limit, &padded(&body.to_string(), limit)));
        assert!(taken.starts_with(&format!("HTTP/1.1 {status}")), "{path}: {taken}");
        let refused = reply(send(&node, path, limit + 1, ""));
        assert!(refused.contains(&format!("limit of {limit} bytes")), "{path}: {refused}");
    }
}

#[test]
fn an_import_request_may_have_512_records() {
    let rig = StoreRig::new(BackendKind::Memory, |_| ());
    let node = start(&rig, |_| ()).unwrap();
    let record = rig.sign(&ALICE, &draft("/personal/@/a", "x"), 1);
    assert_limit(512, "too_large", |count| {
        post(&node, "/v3/dkvs/import", &json!({"records": vec![&record; count]}).to_string())
    });
}

#[test]
fn four_transfers_may_be_under_way() {
    let rig = StoreRig::new(BackendKind::Memory, |_| ());
    let node = start(&rig, |_| ()).unwrap();
    let held = ["a", "b", "c", "d"].map(|name| {
        rig.give(name, &ALICE);
        rig.keep(&ALICE, &draft(&format!("/name/{name}"), "x"));
        let (hold, body) = (rig.services.hold_next(), json!({"names": [name]}).to_string());
        let socket = send(&node, "/admin/names/transferred", body.len(), &body);
        hold.wait();
        (hold, socket)
    });
    assert!(post(&node, "/v3/dkvs/prune", "").unwrap_err().contains("4 transfers are under way"));
    for (hold, socket) in held {
        drop(hold);
        assert!(reply(socket).starts_with("HTTP/1.1 200"));
    }
}

#[test]
fn private_requests_wait_in_a_queue_of_256_for_8_threads() {
    let backend = Faulty::new(Arc::new(sealkv_memory::Memory::new()));
    let node = start(&Options::default().open_backend(backend.clone()).unwrap(), |_| ()).unwrap();
    let init = r#"{"order": "init", "station_id": "ak:did_core:web:station.example"}"#;
    let slow_disk = backend.gate.lock().unwrap();
    let sockets = Vec::from_iter((0..256 + 8 + 1).map(|_| {
        let socket = send(&node, "/admin/private", init.len(), init);
        socket.set_nonblocking(true).map(|()| socket).unwrap()
    }));
    let waits = |socket: &TcpStream| {
        socket.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    };
    eventually("one is refused", || !sockets.iter().all(waits));
    drop(slow_disk);
    let (served, refused): (Vec<_>, Vec<_>) =
        sockets.into_iter().map(reply).partition(|reply| reply.starts_with("HTTP/1.1 200"));
    // A thread that was slow to take its first request has left that one in the queue.
    assert!((256..=256 + 8).contains(&served.len()), "{}", served.len());
    assert!(refused.iter().all(|reply| reply.contains("too many requests are waiting")));
}
