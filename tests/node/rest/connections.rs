//! HTTP itself, its limits, and clients that are slow.

use std::{
    io::{Read, Write},
    thread,
    time::Duration,
};

use sealkv_testkit::{
    records::{record, records},
    signers::signer,
    wait::eventually,
};
use serde_json::json;

use super::client::{Api, drain};

const HEALTH: &str = "GET /healthz HTTP/1.1\r\nhost: localhost\r\n";
const PUT: &str = "POST /v3/dkvs/records HTTP/1.1\r\nhost: localhost\r\n";

#[track_caller]
fn assert_status(reply: &str, status: u16) {
    assert!(reply.starts_with(&format!("HTTP/1.1 {status} ")), "{reply}");
}

#[test]
fn pipelined_requests_are_answered_in_order_after_the_client_has_closed_its_side() {
    let (api, note) =
        (Api::start("loopback_needs_token = false"), record(&signer("alice"), "note", "hi"));
    let (body, key) = (json!(note).to_string(), note.key());
    let (first, second) = body.split_at(16);
    let replies = api.raw(format!(
        "{PUT}transfer-encoding: chunked\r\n\r\n10\r\n{first}\r\n{:x}\r\n{second}\r\n0\r\n\r\n\
         HEAD /v3/dkvs/snapshot HTTP/1.1\r\nhost: localhost\r\n\r\n\
         {HEALTH}content-length: 3\r\n\r\nabc\
         GET /v3/dkvs/records?key={key} HTTP/1.1\r\nhost: localhost\r\n\r\n",
        second.len()
    ));
    let bodies = replies.split("HTTP/1.1 200 OK").skip(1);
    let bodies = Vec::from_iter(bodies.map(|reply| reply.split_once("\r\n\r\n").unwrap().1));
    assert_eq!(bodies.len(), 4, "{replies}");
    assert!(bodies[0].contains(r#""changed":true"#) && bodies[3].contains(&*key), "{replies}");
    assert_eq!(bodies[1..3], ["", "{\"code\":0,\"msg\":\"ok\"}\n"]);
}

#[test]
fn a_client_is_told_to_continue_and_gets_its_reply_before_the_close() {
    let (api, body) = (Api::start(""), json!(record(&signer("alice"), "note", "hi")).to_string());
    let head = |length| {
        format!(
            "{PUT}expect: 100-continue\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
        )
    };
    let (mut socket, mut line) = (api.socket(head(body.len())), [0; 25]);
    socket.read_exact(&mut line).unwrap();
    assert_eq!(&line, b"HTTP/1.1 100 Continue\r\n\r\n");
    socket.write_all(body.as_bytes()).unwrap();
    assert!(drain(socket).contains(r#""changed":true"#));
    assert!(drain(api.socket(head(1 << 20))).contains("too_large"));
    let old = drain(api.socket("GET /v3/dkvs/snapshot HTTP/1.0\r\n\r\n"));
    assert!(old.ends_with("}\n") && !old.contains("chunked"), "{old}");
}

#[test]
fn heads_and_bodies_are_taken_up_to_their_limits() {
    let api = Api::start("");
    let padded =
        |bytes: usize| format!("{HEALTH}x: {}\r\n\r\n", "y".repeat(bytes - HEALTH.len() - 7));
    assert_status(&api.raw(padded(16 << 10)), 200);
    assert_status(&api.raw(padded((16 << 10) + 1)), 431);
    let headers = |count| format!("{HEALTH}{}\r\n", "x: y\r\n".repeat(count));
    // `Host` is one more.
    assert_status(&api.raw(headers(127)), 200);
    assert_status(&api.raw(headers(128)), 431);

    let note = json!(record(&signer("alice"), "note", "hi")).to_string();
    let filter = json!({"type": "service", "target": "relay"}).to_string();
    let snapshot = api.get("/v3/dkvs/snapshot").ok()["data"].to_string();
    for (route, json, limit) in [
        ("records", note, 32 << 10),
        ("subscriptions", filter, 4 << 10),
        ("snapshot", snapshot, 64 << 20),
    ] {
        let (line, body) =
            (format!("POST /v3/dkvs/{route}"), " ".repeat(limit - json.len()) + &json);
        api.as_local_program(&line, &body).ok();
        let over = api.raw(format!(
            "{line} HTTP/1.1\r\nhost: localhost\r\nauthorization: {}\r\ncontent-length: {}\r\n\r\n",
            api.bearer(),
            limit + 1
        ));
        assert!(over.contains(&format!("limit of {limit} bytes")), "{over}");
    }
    let chunked = format!("{PUT}transfer-encoding: chunked\r\n\r\n8001\r\n{}", " ".repeat(0x8001));
    assert!(api.raw(chunked).contains("too_large"));
}

#[test]
fn what_is_not_http_is_refused() {
    let api = Api::start("");
    let chunked = format!("{PUT}transfer-encoding: chunked\r\n");
    for bad in [
        "\u{16}\u{3}\u{1}hello".to_owned(),
        "GET /healthz HTTP/1.1\r\nhost".to_owned(),
        "GET /healthz HTTP/1.1\r\n\r\n".to_owned(),
        format!("{HEALTH}host: other\r\n\r\n"),
        format!("{PUT}content-length: -1\r\n\r\n"),
        format!("{chunked}content-length: 1\r\n\r\n0\r\n\r\n"),
        format!("{chunked}\r\nzz\r\n"),
        format!("{chunked}\r\n0\r\nx: {}", "y".repeat(20_000)),
    ] {
        assert_status(&api.raw(&bad), 400);
    }
    api.get("/healthz").ok();
}

#[test]
fn replies_and_refusals_have_a_date() {
    let api = Api::start("");
    for request in [&format!("{HEALTH}\r\n"), "nonsense\r\n\r\n"] {
        let reply = api.raw(request);
        let date = reply.lines().find_map(|line| line.strip_prefix("date: ")).unwrap();
        assert!(httpdate::parse_http_date(date).unwrap().elapsed().unwrap().as_secs() < 600);
    }
}

#[test]
fn a_connection_past_the_limit_is_told_so() {
    let api = Api::start("max_connections = 3\ncors_origins = ['*']");
    let held = [(); 3].map(|()| api.socket(""));
    assert_status(&api.raw(format!("{HEALTH}\r\n")), 503);
    assert_status(&drain(api.socket("")), 503);
    let watch = "GET /v3/dkvs/watch HTTP/1.1\r\nhost: localhost\r\naccept: text/event-stream";
    let retry = api.raw(format!("{watch}\r\norigin: https://wallet.example\r\n\r\n"));
    assert_status(&retry, 200);
    assert!(retry.contains("allow-origin") && retry.ends_with(": overloaded\nretry: 1000\n\n"));
    for mut socket in held {
        socket.write_all(format!("{HEALTH}connection: close\r\n\r\n").as_bytes()).unwrap();
        assert_status(&drain(socket), 200);
    }
    eventually("there is room", || api.get("/healthz").status == 200);
}

#[test]
fn clients_that_trickle_or_idle_are_dropped() {
    let api = Api::start("request_timeout = '1s'\nidle_timeout = '2s'");
    let idle = api.socket("");
    let slow = [format!("{HEALTH}x: "), format!("{PUT}content-length: 30000\r\n\r\n")];
    for socket in slow.map(|start| api.socket(start)) {
        let mut writer = socket.try_clone().unwrap();
        thread::spawn(move || {
            for _ in (0..2000).take_while(|_| writer.write_all(b"y").is_ok()) {
                thread::sleep(Duration::from_millis(50));
            }
        });
        assert_status(&drain(socket), 408);
    }
    assert_eq!(drain(idle), "");
}

#[test]
fn a_client_that_stops_reading_costs_one_piece_and_is_dropped() {
    let (alice, used) = (signer("alice"), r#"pool_used_bytes{pool="buffers"}"#);
    let api = Api::holding(&records(&alice, "n", 200, 15_000), "request_timeout = '3s'");
    let target =
        format!("/v3/dkvs/records/prefix?limit=1000&prefix=/personal/{}", alice.account_id());
    // Far more than the kernel takes off the node's hands.
    let _deaf = [&target, "/v3/dkvs/snapshot"].map(|target| {
        api.socket(format!("GET {target} HTTP/1.1\r\nhost: localhost\r\n\r\n").repeat(20))
    });
    eventually("they hold something", || api.metric(used) > 0.0);
    eventually("they are dropped", || {
        assert!(api.metric(used) < 256.0 * 1024.0);
        api.metric("http_connections") == 1.0
    });
    eventually("their memory is back", || api.metric(used) == 0.0);
}

#[test]
fn five_hundred_idle_or_stalled_connections_leave_the_node_answering() {
    let (api, alice) =
        (Api::start("request_timeout = '10m'\nidle_timeout = '10m'"), signer("alice"));
    let idle = Vec::from_iter((0..200).map(|_| api.socket("")));
    eventually("they are open", || api.metric("http_connections") == 201.0);
    assert_eq!(api.metric(r#"pool_used_bytes{pool="buffers"}"#), 0.0);

    // Together these are more than the pool holds.
    let stalled = format!("{PUT}content-length: 32000\r\n\r\n{}", " ".repeat(31_000));
    let _stalled = Vec::from_iter((0..300).map(|_| api.socket(&stalled)));
    for small in records(&alice, "n", 20, 100) {
        api.post("/v3/dkvs/records", &small).ok();
        assert_eq!(
            api.get(&format!("/v3/dkvs/records?key={}", small.key())).ok()["data"],
            json!(small)
        );
    }
    let large = record(&alice, "large", vec![1; 15_000]);
    eventually("a large write is taken", || api.post("/v3/dkvs/records", &large).status == 200);
    let limit = api.metric(r#"pool_limit_bytes{pool="buffers"}"#);
    assert!(api.metric(r#"pool_used_bytes{pool="buffers"}"#) < limit);
    for mut socket in idle {
        socket.write_all(format!("{HEALTH}connection: close\r\n\r\n").as_bytes()).unwrap();
        assert_status(&drain(socket), 200);
    }
}
