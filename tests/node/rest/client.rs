//! A node with a client that checks every reply against the OpenAPI description.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use sealkv::Record;
use sealkv_testkit::{node::Served, records::json_lines, sandbox::Sandbox, wait::NODE_DEADLINE};
use serde_json::Value;
use ureq::{Agent, Body, http};

use super::description;

pub const LOOPBACK_ONLY: [&str; 8] = [
    "GET /status",
    "GET /v3/dkvs/export",
    "GET /v3/dkvs/snapshot",
    "POST /v3/dkvs/snapshot",
    "POST /v3/dkvs/prune",
    "GET /v3/dkvs/subscriptions",
    "POST /v3/dkvs/subscriptions",
    "DELETE /v3/dkvs/subscriptions",
];

pub struct Api {
    pub node: Served,
    pub sandbox: Sandbox,
    agent: Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub json: Value,
}

impl Api {
    /// `settings` are lines of the table `[node]`.
    pub fn start(settings: &str) -> Self {
        Self::holding(&[], settings)
    }

    pub fn holding(records: &[Record], settings: &str) -> Self {
        let sandbox = Sandbox::configured(&format!("[node]\n{settings}\n"));
        if !records.is_empty() {
            let imported = sandbox.pipe(json_lines(records), "--json import -").ok().json();
            assert_eq!(imported["stored"], records.len());
        }
        Self::on(sandbox, "")
    }

    /// Serves the sandbox's directory, with these flags.
    pub fn on(sandbox: Sandbox, flags: &str) -> Self {
        let config = Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(NODE_DEADLINE)).build().into();
        Self { node: sandbox.serve(flags), sandbox, agent }
    }

    /// `line` is a method and a path, with its query.
    pub fn open(&self, line: &str, headers: &[(&str, &str)], body: &str) -> http::Response<Body> {
        let (method, path) = line.split_once(' ').unwrap();
        let request =
            http::Request::builder().method(method).uri(self.node.url().to_owned() + path);
        let request = headers.iter().fold(request, |request, (k, v)| request.header(*k, *v));
        match body {
            "" => self.agent.run(request.body(()).unwrap()).unwrap(),
            body => self.agent.run(request.body(body).unwrap()).unwrap(),
        }
    }

    pub fn call(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let (head, body) = self.open(line, headers, body).into_parts();
        let json = serde_json::from_reader(std::io::BufReader::new(body.into_reader())).unwrap();
        let reply = Reply { status: head.status.as_u16(), headers: head.headers, json };
        description::check(line, &reply);
        reply
    }

    /// Sends the admin token only to a loopback-only route, as `post` does.
    pub fn get(&self, path: &str) -> Reply {
        self.as_local_program(&format!("GET {path}"), "")
    }

    pub fn post(&self, path: &str, body: &impl serde::Serialize) -> Reply {
        self.as_local_program(&format!("POST {path}"), &serde_json::to_string(body).unwrap())
    }

    pub fn as_local_program(&self, line: &str, body: &str) -> Reply {
        let route = line.split('?').next().unwrap();
        if LOOPBACK_ONLY.contains(&route) {
            return self.call(line, &[("authorization", &self.bearer())], body);
        }
        self.call(line, &[], body)
    }

    /// Posts with the admin token.
    pub fn admin(&self, path: &str, body: &Value) -> Reply {
        self.call(&format!("POST {path}"), &[("authorization", &self.bearer())], &body.to_string())
    }

    pub fn bearer(&self) -> String {
        self.sandbox.bearer()
    }

    /// The value of a series such as `peers{state="trusted"}`, or 0 if there is none.
    pub fn metric(&self, series: &str) -> f64 {
        let text = self.open("GET /metrics", &[], "").into_body().read_to_string().unwrap();
        assert!(text.ends_with("# EOF\n"), "{text}");
        let value = text.lines().find_map(|line| line.strip_prefix(&format!("sealkv_{series} ")));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    /// A connection on which `bytes` have been sent.
    pub fn socket(&self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let mut socket = TcpStream::connect(self.node.http()).unwrap();
        socket.set_read_timeout(Some(NODE_DEADLINE)).unwrap();
        socket.write_all(bytes.as_ref()).unwrap();
        socket
    }

    /// All that the node says to `bytes`, after which the client closes its side.
    pub fn raw(&self, bytes: impl AsRef<[u8]>) -> String {
        let socket = self.socket(bytes);
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        drain(socket)
    }
}

pub fn drain(mut socket: TcpStream) -> String {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    text
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!((self.status, self.json["code"].as_i64()), (200, Some(0)), "{self:?}");
        self.json
    }

    /// Returns the message.
    #[track_caller]
    pub fn fails(&self, status: u16, cause: &str) -> &str {
        assert_eq!((self.status, self.json["cause"].as_str()), (status, Some(cause)), "{self:?}");
        self.json["msg"].as_str().unwrap()
    }
}
