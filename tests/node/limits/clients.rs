//! What the clients take from a scripted server on loopback.

use sealkv::{
    client::{Client, ClientOptions},
    host::{NameQuery, Resolver},
    record::{Namespace, name_id},
    remote::{Limits, NameService},
};
use sealkv_testkit::http_server::{Answer, Server};
use serde_json::{Value, json};

use super::{assert_limit, padded};

#[test]
fn a_nodes_reply_may_have_the_size_that_is_set() {
    assert_limit(1000, "over 1000 bytes", |bytes| {
        let server = Server::start([Answer::ok(padded(r#"{"code":0,"msg":"ok"}"#, bytes))]);
        let mut options = ClientOptions::default();
        options.max_reply_bytes = 1000;
        Client::with_options(&server.url(), options)?.get_json::<Value>("/status")
    });
}

#[test]
fn a_line_of_a_feed_must_be_under_64_kib() {
    assert_limit((64 << 10) - 1, "over 64 KiB", |bytes| {
        let line = padded("id: 0000000000000001-0-00000000", bytes - 1);
        let feed = format!("HTTP/1.1 200 OK\r\n\r\n{line}\n\n");
        Client::new(&Server::start([Answer::Bytes(feed.into())]).url())?.watch(None, None)
    });
}

#[test]
fn a_hashed_name_is_sought_in_20_pages() {
    assert_limit(20, "over 20 pages", |pages| {
        let page = json!({"data": {"total": 500 * pages, "names": [{"name": "other"}]}});
        let server = Server::start(vec![Answer::ok(page); pages]);
        let service = NameService::new(&server.url(), Limits::default()).unwrap();
        service.resolve(&NameQuery::new(Namespace::Name, &name_id("zoë"), "tb1psigner"))
    });
}
