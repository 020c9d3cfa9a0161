//! Any bytes, sent on one connection to a node that the target starts on a free loopback port.

#![no_main]

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream},
    sync::Mutex,
    time::Duration,
};

use httparse::Status::Complete;
use sealkv::{
    Store,
    node::{HttpOptions, Node, NodeOptions},
};
use sealkv_fuzz::{ADMIN_TOKEN, BOB, assert_sound, forbid_logged_errors, numbered, store_of};
use serde_json::Value;

/// A node is then checked and replaced, so that what inputs leave in it stays small.
const INPUTS_PER_NODE: usize = 1000;

static SERVED: Mutex<Option<(Node, Store, usize)>> = Mutex::new(None);

libfuzzer_sys::fuzz_target!(init: forbid_logged_errors(), |request: &[u8]| {
    let mut socket = TcpStream::connect(address()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    let mut reply = Vec::new();
    let ended = (socket.write_all(request))
        .and_then(|()| socket.shutdown(Shutdown::Write))
        .and_then(|()| socket.read_to_end(&mut reply));

    // A feed has no end, and is dropped when its client has nothing more to say.
    let mentions = |word: &str| request.windows(word.len()).any(|it| it == word.as_bytes());
    if mentions("/watch") && ended.is_err() {
        return;
    }
    ended.expect("the node answers and hangs up");
    assert_eq!(reply.is_empty(), request.is_empty());

    let mut rest = &reply[..];
    while !rest.is_empty() {
        let head = Head::read(&mut rest);
        assert_ne!(head.status, 500);
        let is_backup = head.content_type == "application/octet-stream";
        assert!(!is_backup || mentions(ADMIN_TOKEN), "a backup was given without the token");
        let has_no_body = rest.is_empty() || rest.starts_with(b"HTTP/1.");
        if head.status == 100 || (mentions("HEAD") && has_no_body) {
            continue;
        } else if head.content_type == "text/event-stream" {
            return;
        }
        let body = head.read_body(&mut rest).expect("a whole body");
        if head.content_type.ends_with("json") {
            let body: Value = serde_json::from_slice(&body).unwrap();
            assert!(body.is_object() && body["cause"] != "internal", "{body}");
        }
    }
});

fn address() -> SocketAddr {
    let mut served = SERVED.lock().unwrap();
    if let Some((node, store, _)) = served.take_if(|(_, _, inputs)| *inputs == INPUTS_PER_NODE) {
        drop(node);
        assert_sound(&store);
    }
    let (node, _, inputs) = served.get_or_insert_with(|| {
        let (mut options, mut http) = (NodeOptions::default(), HttpOptions::default());
        options.listen = (Ipv4Addr::LOCALHOST, 0).into();
        (http.listen, http.admin_token) = (options.listen, Some(ADMIN_TOKEN.into()));
        // Without a token to guess, more inputs reach the loopback-only routes.
        http.loopback_needs_token = false;
        http.cors_origins.push("https://wallet.example".into());
        options.http = Some(http);
        let store = store_of((0..8).map(|number| numbered(number, 1, false)));
        (Node::start(store.clone(), BOB.clone(), options).unwrap(), store, 0)
    });
    *inputs += 1;
    node.http_address().unwrap()
}

struct Head {
    status: u16,
    content_type: String,
    /// `None` if the body comes in chunks, or for HTTP/1.0, ends with the connection.
    length: Option<usize>,
    is_old: bool,
}

impl Head {
    fn read(rest: &mut &[u8]) -> Self {
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut head = httparse::Response::new(&mut headers);
        let Ok(Complete(used)) = head.parse(rest) else { panic!("{}", rest.escape_ascii()) };
        *rest = &rest[used..];
        let header = |name: &str| {
            let found = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            found.map(|header| str::from_utf8(header.value).unwrap())
        };
        Self {
            status: head.code.unwrap(),
            content_type: header("content-type").unwrap_or_default().into(),
            length: header("content-length").map(|length| length.parse().unwrap()),
            is_old: head.version == Some(0),
        }
    }

    fn read_body(&self, rest: &mut &[u8]) -> Option<Vec<u8>> {
        if let Some(length) = self.length.or(self.is_old.then_some(rest.len())) {
            return rest.split_off(..length).map(Vec::from);
        }
        let mut body = Vec::new();
        loop {
            let Ok(Complete((used, size))) = httparse::parse_chunk_size(rest) else { return None };
            body.extend(rest.split_off(..used + size as usize + 2)?[used..].strip_suffix(b"\r\n")?);
            if size == 0 {
                return Some(body);
            }
        }
    }
}
