//! What both clients do with a broken service or bad settings.

use std::time::Duration;

use sealkv::{
    Error,
    host::{Contracts, NameQuery, Resolver, Unreachable},
    record::Namespace,
    remote::{ChainRpc, Limits, NameService},
};
use sealkv_testkit::{
    http_server::{Answer, Server},
    process::test_command,
};
use serde_json::json;

type Call = Box<dyn Fn() -> Result<(), Unreachable>>;
type Client = fn(&str, Limits) -> Result<Call, Error>;

const CLIENTS: [Client; 2] = [
    |url, limits| {
        let service = NameService::new(url, limits)?;
        let query = NameQuery::new(Namespace::Name, "alice", "tb1psigner");
        Ok(Box::new(move || service.resolve(&query).map(drop)))
    },
    |url, limits| {
        let chain = ChainRpc::new(url, limits)?;
        Ok(Box::new(move || chain.state("tc1pool").map(drop)))
    },
];

/// A body that both clients take.
const GOOD: &str = r#"{"result": {}, "data": {}}"#;

fn impatient(pause: Duration) -> Limits {
    let mut limits = Limits::default();
    limits.deadline = Duration::from_millis(500);
    limits.pause_after_timeout = pause;
    limits
}

/// Checks that `answer` fails a call with `expected`, and that the next call works.
fn assert_fails(answer: &Answer, limits: Limits, expected: &str) {
    for client in CLIENTS {
        let server = Server::start([answer.clone(), Answer::ok(GOOD)]);
        let call = client(&server.url(), limits).unwrap();
        let error = call().unwrap_err().to_string();
        assert!(error.contains(expected), "{error} lacks {expected}");
        assert!(error.len() < 300 && !error.contains(char::is_control), "{error}");
        assert_eq!(call(), Ok(()));
    }
}

#[test]
fn a_server_error_is_no_answer() {
    assert_fails(&Answer::status(500, GOOD), Limits::default(), "500");
}

#[test]
fn a_non_zero_code_is_quoted_escaped_and_shortened() {
    let msg = format!("busy\n\u{1b}[2J{}", "é".repeat(5000));
    let body = json!({"code": -1, "msg": msg, "result": {"code": -1, "msg": msg}});
    assert_fails(&Answer::ok(body), Limits::default(), r"-1 busy\n\u{1b}[2Jé");
}

#[test]
fn garbage_is_no_answer() {
    for body in ["", "<html>", "[]", "{\"data\":", &"[".repeat(100_000)] {
        assert_fails(&Answer::ok(body), Limits::default(), "not a JSON object");
    }
    let cut_short = b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{}";
    for bytes in [&b""[..], b"\xff\x00\x1b not HTTP\r\n\r\n", cut_short] {
        assert_fails(&Answer::Bytes(bytes.into()), Limits::default(), "the request failed");
    }
}

#[test]
fn a_reply_is_read_up_to_the_cap_and_no_further() {
    let mut exact = Limits::default();
    exact.max_reply_bytes = GOOD.len() as u64;
    assert_fails(&Answer::ok(format!("{GOOD} ")), exact, "is over 26 bytes");
    let no_length = format!("HTTP/1.1 200 OK\r\n\r\n{GOOD}{}", " ".repeat(5 << 20));
    assert_fails(&Answer::Bytes(no_length.into()), Limits::default(), "is over 4194304 bytes");
}

#[test]
fn silence_ends_at_the_deadline() {
    for start in ["", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{"] {
        assert_fails(&Answer::Stall(start), impatient(Duration::ZERO), "within 500ms");
    }
}

#[test]
fn a_trickle_does_not_extend_the_deadline() {
    assert_fails(&Answer::Drip, impatient(Duration::ZERO), "within 500ms");
}

#[test]
fn calls_fail_without_a_request_after_a_time_out() {
    for client in CLIENTS {
        let server = Server::start([Answer::Stall(""), Answer::ok(GOOD)]);
        let call = client(&server.url(), impatient(Duration::MAX)).unwrap();
        assert!(call().unwrap_err().to_string().contains("within"));
        assert!(call().unwrap_err().to_string().contains("paused"));
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Server::start([]);
    let headers =
        format!("location: {}\r\nconnection: close\r\ncontent-length: 0", elsewhere.url());
    let redirect = Answer::Bytes(format!("HTTP/1.1 302 Found\r\n{headers}\r\n\r\n").into());
    assert_fails(&redirect, Limits::default(), "302");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_proxy_in_the_environment_is_ignored() {
    let proxy = Server::start([]);
    // A process cannot safely change its own environment, so another test runs in a child.
    let child = test_command(module_path!(), "a_server_error_is_no_answer")
        .envs([("ALL_PROXY", proxy.url()), ("HTTP_PROXY", proxy.url())])
        .env_remove("NO_PROXY")
        .env_remove("no_proxy")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&child.stdout).contains("ok. 1 passed"), "{child:?}");
    assert!(proxy.requests().is_empty());
}

fn assert_bad_settings(url: &str, limits: Limits, expected: &str) {
    for client in CLIENTS {
        let Err(Error::Settings(message)) = client(url, limits) else { panic!("took {url}") };
        assert!(message.contains(expected), "{message} lacks {expected}");
    }
}

#[test]
fn bad_urls_and_deadlines_are_named() {
    for (url, expected) in [
        ("", "form"),
        ("127.0.0.1:80", "form"),
        ("ftp://127.0.0.1", "form"),
        ("http://127.0.0.1/a b", "form"),
        ("http://127.0.0.1:99999", "65535"),
        ("http://127.0.0.1/?a=b", "query"),
        ("http://a:b@127.0.0.1", "password"),
    ] {
        assert_bad_settings(url, Limits::default(), expected);
    }
    for deadline in [Duration::ZERO, Duration::MAX] {
        let mut limits = Limits::default();
        limits.deadline = deadline;
        assert_bad_settings("http://127.0.0.1", limits, "deadline");
    }
}

#[cfg(not(feature = "https"))]
#[test]
fn https_names_the_feature_that_it_needs() {
    assert_bad_settings("https://127.0.0.1", Limits::default(), "feature `https`");
}

#[cfg(feature = "https")]
#[test]
fn https_opens_with_a_tls_handshake() {
    use std::{io::Read, net::TcpListener, thread};

    for client in CLIENTS {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let server = thread::spawn(move || {
            let mut start = [0; 2];
            listener.accept().unwrap().0.read_exact(&mut start).map(|()| start)
        });
        assert!(client(&url, Limits::default()).unwrap()().is_err());
        assert_eq!(server.join().unwrap().unwrap(), [0x16, 3]);
    }
}
