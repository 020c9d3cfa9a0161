//! A server on loopback that answers whatever it likes.

use std::{
    fmt::Debug,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
    time::Duration,
};

use sealkv::{
    Draft, Prefix, Record,
    client::{Client, ClientOptions, Error, Result},
    host::{Clock, SystemClock},
    record::{Fields, Timestamp},
};
use sealkv_testkit::{
    clock::DAY,
    http_server::{Answer, Server},
    records::{key, record, sign},
    signers::signer,
};
use serde_json::{Value, json};

const CURSOR: &str = "0000000000000001-0-00000000";

/// Answers one request with `body`, whose end is that of the connection.
fn liar(body: impl ToString) -> Client {
    liar_with(ClientOptions::default(), body)
}

fn liar_with(mut options: ClientOptions, body: impl ToString) -> Client {
    let (listener, body) = (TcpListener::bind("127.0.0.1:0").unwrap(), body.to_string());
    options.max_reply_bytes = 10_000;
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket).lines().map(|line| line.unwrap()).find(String::is_empty);
        // The client may hang up on a reply that is too long.
        let _ = write!(socket, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}");
    });
    Client::with_options(&url, options).unwrap()
}

fn ok(data: Value) -> Value {
    json!({"code": 0, "msg": "ok", "data": data})
}

#[track_caller]
fn assert_untrusted<T: Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert!(matches!(&error, Error::Untrusted(why) if why.contains(words)), "{error}");
    assert!(!error.is_retryable());
}

#[test]
fn a_record_that_is_forged_misplaced_or_not_the_signers_to_write_is_caught_on_every_road() {
    let (owner, thief) = (signer("owner"), signer("thief"));
    let (key, honest) = (key(&owner, "a"), record(&owner, "a", "true"));
    let prefix = Prefix::from(key.clone());
    assert_eq!(liar(ok(json!(honest))).get(&key).unwrap().as_ref(), Some(&honest));
    for (lie, words) in [
        (Record::new(Fields { value: b"false", ..honest.fields() }).unwrap(), "signature"),
        (record(&owner, "b", "true"), "not what was asked for"),
        (sign(&owner, &Draft::delete(&key), 2), "not what was asked for"),
        (sign(&thief, &Draft::new(&key, "false"), 2), "another account"),
    ] {
        assert_untrusted(liar(ok(json!(lie))).get(&key), words);
        assert_untrusted(liar(ok(json!([lie]))).list(&prefix, None).next().unwrap(), words);
        let state = json!({"key": key, "record": lie, "next_seq": 1});
        assert_untrusted(liar(ok(state)).get_retained(&key), words);
        assert_untrusted(liar(ok(json!(lie))).get_by_hash(honest.hash()), "not what was asked");

        let put =
            json!({"kind": "put", "key": key, "hash": lie.hash(), "cursor": CURSOR, "record": lie});
        let feed = liar(format!("event: ready\nid: {CURSOR}\n\ndata: {put}\n\n"));
        assert_untrusted(feed.watch(Some(&prefix), None).unwrap().next().unwrap(), words);
    }
    let twice = format!("{0}\n{0}\n", json!(honest));
    assert_untrusted(liar(twice).export(Vec::new()), "not what was asked for");
    let listed = liar(ok(json!([honest]))).list(&prefix, Some(key.as_str())).next();
    assert_untrusted(listed.unwrap(), "not what was asked for");
}

#[test]
fn a_record_dated_ahead_is_taken_only_from_a_local_node() {
    let owner = signer("owner");
    let draft = Draft::new(&key(&owner, "a"), "early");
    let ahead = draft.sign(&owner, 1, SystemClock.now() + DAY).unwrap();
    let reply = ok(json!(ahead));
    assert_eq!(liar(&reply).get(draft.key()).unwrap(), Some(ahead));

    let mut options = ClientOptions::default();
    options.is_local = Some(false);
    assert_untrusted(liar_with(options, &reply).get(draft.key()), "ten minutes ahead");
}

/// Making a client sends nothing.
#[test]
fn a_node_is_local_if_it_is_on_loopback_or_we_have_its_token() {
    for (host, is_local) in [
        ("127.0.0.1", true),
        ("[::1]", true),
        ("LocalHost", true),
        ("localhost.invalid", false),
        ("127.0.0.1.invalid", false),
    ] {
        assert_eq!(Client::new(&format!("http://{host}")).unwrap().is_local(), is_local, "{host}");
    }
    let mut options = ClientOptions::default();
    options.admin_token = Some("token".into());
    assert!(Client::with_options("http://node.invalid", options).unwrap().is_local());
}

#[test]
fn the_loser_of_a_conflict_is_checked_like_any_record() {
    let owner = signer("owner");
    let (lost, other) = (record(&owner, "a", "lost"), record(&owner, "a", "other"));
    for (lie, hash, words) in [
        (Record::new(Fields { value: b"false", ..lost.fields() }).unwrap(), None, "signature"),
        (other, Some(lost.hash()), "not what was asked for"),
    ] {
        let hash = hash.unwrap_or(lie.hash());
        let change = json!({
            "kind": "conflict", "key": lost.key(), "hash": hash, "cursor": CURSOR, "record": lie
        });
        let feed = liar(format!("event: ready\nid: {CURSOR}\n\ndata: {change}\n\n"));
        assert_untrusted(feed.watch(None, None).unwrap().next().unwrap(), words);
    }
}

#[test]
fn an_expired_record_is_absent() {
    let (owner, minute) = (signer("owner"), Duration::from_secs(60));
    let draft = Draft::new(&key(&owner, "a"), "old").ttl(minute);
    let expired = draft.sign(&owner, 1, Timestamp(1)).unwrap();
    assert_eq!(liar(ok(json!(expired))).get(draft.key()).unwrap(), None);
}

#[test]
fn a_reply_that_is_long_garbled_or_late_is_an_error_and_a_nodes_words_stay_text() {
    let key = key(&signer("owner"), "a");
    assert_untrusted(liar(" ".repeat(20_000)).get(&key), "over 10000 bytes");
    assert_untrusted(liar("<html>").get(&key), "bad JSON");
    assert_untrusted(liar("x".repeat(70_000)).watch(None, None), "over 64 KiB");

    let busy = json!({"code": -1, "msg": "wait\u{1b}[2J", "cause": "busy", "retryable": true});
    let error = liar(busy).get(&key).unwrap_err();
    assert_eq!((error.to_string().as_str(), error.is_retryable()), (r"wait\u{1b}[2J", true));

    let (silent, mut options) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), ClientOptions::default());
    options.deadline = Duration::from_millis(50);
    let client = Client::with_options(&format!("http://{}", silent.local_addr().unwrap()), options);
    assert!(matches!(client.unwrap().get(&key), Err(Error::Unreachable(_))));
}

#[test]
fn a_proxy_that_gives_up_in_its_own_words_makes_the_node_unreachable() {
    for (status, body) in [(502, "<html>"), (502, r#"{"message":"no"}"#), (429, "slow down")] {
        let proxy = Server::start([Answer::status(status, body)]);
        let found = Client::new(&proxy.url()).unwrap().get(&key(&signer("owner"), "a"));
        assert!(matches!(found, Err(Error::Unreachable(_))), "{found:?}");
    }
}
