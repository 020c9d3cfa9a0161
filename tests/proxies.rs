//! A node behind the real nginx and HAProxy, which must be on the `PATH` or in `/usr/sbin`.
#![cfg(unix)]

use std::{
    env,
    io::{BufRead, BufReader},
    net::{TcpListener, TcpStream},
    process::Command,
    time::Duration,
};

use sealkv_testkit::{node::Served, process::Running, sandbox::Sandbox, wait::eventually};
use ureq::{Agent, Body, http::Response};

const WATCH: &str = "/v3/dkvs/watch";
const DEFAULT_NGINX: &str =
    "server { listen 8080; location / { proxy_pass http://127.0.0.1:7421; } }";

struct Proxy {
    address: String,
    _process: Running,
}

impl Proxy {
    /// nginx with `site` as its only one, on the addresses of this test.
    fn nginx(sandbox: &Sandbox, node: &Served, site: &str) -> Self {
        Self::start(sandbox, "nginx -e stderr -p . -c proxy.conf", |address| {
            let site = site.replace("127.0.0.1:7421", node.http());
            let site = site.replace("listen 8080", &format!("listen {address}"));
            let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
                .map(|kind| format!("{kind}_temp_path temporary;"))
                .concat();
            format!(
                "daemon off; master_process off; pid nginx.pid; events {{}}
                 http {{ access_log off; {folders} {site} }}"
            )
        })
    }

    fn haproxy(sandbox: &Sandbox, node: &Served) -> Self {
        Self::start(sandbox, "haproxy -db -f proxy.conf", |address| {
            let node = node.http();
            format!(
                "global\n maxconn 64\nlisten sealkv\n mode http\n bind {address}\n server a {node}\n"
            )
        })
    }

    fn start(sandbox: &Sandbox, line: &str, configuration: impl Fn(&str) -> String) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        sandbox.write("proxy.conf", configuration(&address));
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(sandbox.path(""));
        command.env("PATH", env::var("PATH").unwrap() + ":/usr/sbin");
        let _process = Running::start(&mut command);
        eventually("the proxy listens", || TcpStream::connect(&address).is_ok());
        Self { address, _process }
    }

    fn get(&self, path: &str, accept: &str) -> Response<Body> {
        let config = Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent: Agent = config.timeout_global(Some(Duration::from_secs(30))).build().into();
        agent.get(format!("http://{}{path}", self.address)).header("accept", accept).call().unwrap()
    }

    /// Asserts that an `EventSource` gets a stream that ends, after which it would try again.
    #[track_caller]
    fn assert_event_source_retries(&self) {
        let reply = self.get(WATCH, "text/event-stream");
        assert_eq!(reply.status(), 200);
        assert_eq!(reply.headers()["content-type"], "text/event-stream");
        assert!(reply.into_body().read_to_string().unwrap().ends_with("retry: 1000\n\n"));
    }
}

fn deployed_nginx(sandbox: &Sandbox, node: &Served) -> Proxy {
    Proxy::nginx(sandbox, node, include_str!("../deploy/nginx.conf"))
}

const PROXIES: [fn(&Sandbox, &Served) -> Proxy; 3] =
    [|sandbox, node| Proxy::nginx(sandbox, node, DEFAULT_NGINX), deployed_nginx, Proxy::haproxy];

#[test]
fn a_watch_delivers_each_event_before_the_next_is_written() {
    for start in PROXIES {
        let sandbox = Sandbox::new();
        let node = sandbox.serve("");
        let proxy = start(&sandbox, &node);
        let feed = proxy.get(WATCH, "text/event-stream").into_body().into_reader();
        let mut lines = BufReader::new(feed).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "event: ready");
        for name in ["first-note", "second-note"] {
            sandbox.ok(&format!("put {name} v"));
            assert!(lines.any(|line| line.contains(name)));
        }
    }
}

#[test]
fn an_event_source_tries_again_after_an_overload() {
    for start in PROXIES {
        let sandbox = Sandbox::configured("node.max_connections = 1");
        let node = sandbox.serve("");
        let _only_connection = TcpStream::connect(node.http()).unwrap();
        let proxy = start(&sandbox, &node);
        assert_eq!(proxy.get(WATCH, "*/*").status(), 503);
        proxy.assert_event_source_retries();
    }
}

#[test]
fn the_deployed_configuration_closes_local_routes_and_outlasts_a_restart() {
    let sandbox = Sandbox::new();
    let node = sandbox.serve("");
    let proxy = deployed_nginx(&sandbox, &node);
    assert_eq!(proxy.get("/healthz", "*/*").status(), 200);
    assert_eq!(proxy.get("/status", "*/*").status(), 403);
    node.stop();
    proxy.assert_event_source_retries();
    assert_eq!(proxy.get(WATCH, "*/*").status(), 503);
}
