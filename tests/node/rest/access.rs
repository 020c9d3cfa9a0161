//! Who may call what, and how a node is found.

use sealkv_testkit::sandbox::Sandbox;
use serde_json::{Value, json};

use super::client::{Api, LOOPBACK_ONLY};

const MARK: &str = "POST /admin/names/transferred";

#[test]
fn loopback_routes_refuse_web_pages_and_proxies() {
    let api = Api::start("cors_origins = ['*']\nloopback_needs_token = false");
    let signs = [
        ("origin", "https://example.org"),
        ("origin", "null"),
        ("host", "localhost.example.org"),
        ("sec-fetch-site", "cross-site"),
        ("x-forwarded-for", "192.0.2.1"),
    ];
    for line in ["POST /v3/dkvs/prune", "GET /v3/dkvs/snapshot", "GET /v3/dkvs/subscriptions"] {
        for sign in signs {
            let reply = api.call(line, &[sign], "");
            assert_eq!(reply.fails(403, "forbidden"), "dkvs local administration only");
            assert!(!reply.headers.contains_key("access-control-allow-origin"));
        }
        api.call(line, &[("host", "LocalHost:1")], "").ok();
        api.call(line, &[("host", "[::1]:1")], "").ok();
    }
}

#[test]
fn admin_routes_need_the_token_and_by_default_loopback_routes_do_too() {
    let (api, names) = (Api::start(""), r#"{"names": ["alice"]}"#);
    let bearer = api.bearer();
    for (line, body) in LOOPBACK_ONLY.map(|line| (line, "")).into_iter().chain([(MARK, names)]) {
        api.call(line, &[], body).fails(401, "unauthorized");
        for wrong in ["Bearer ", &bearer[..bearer.len() - 1], &format!("{bearer}0")] {
            api.call(line, &[("authorization", wrong)], body).fails(401, "unauthorized");
        }
    }
    api.call("GET /status", &[("authorization", &bearer)], "").ok();
    let marked = api.call(MARK, &[("authorization", &bearer)], names).ok();
    assert_eq!(marked, json!({"code": 0, "msg": "ok", "marked": 1, "hidden": 0}));
}

#[test]
fn only_the_configured_origins_get_cors() {
    let api = Api::start("cors_origins = ['https://Wallet.example/']");
    let (ours, theirs) =
        (("origin", "https://wallet.example"), ("origin", "https://other.example"));
    for line in ["OPTIONS /v3/dkvs/records", "GET /v3/dkvs/records", "POST /v3/dkvs/records"] {
        assert_eq!(api.call(line, &[ours], "").headers["access-control-allow-origin"], ours.1);
        assert!(!api.call(line, &[theirs], "").headers.contains_key("access-control-allow-origin"));
    }
    api.call("POST /v3/dkvs/records", &[theirs], "{}").fails(403, "forbidden");
}

#[test]
fn the_private_routes_follow_the_configured_origins() {
    let api = Api::start("cors_origins = ['https://wallet.example']");
    let preflight =
        |origin| api.open("OPTIONS /_arkret/self/account_data/a", &[("origin", origin)], "");
    let allowed = preflight("https://wallet.example");
    let header = |name| allowed.headers()[name].to_str().unwrap();
    assert_eq!(allowed.status(), 200);
    assert_eq!(header("access-control-allow-origin"), "https://wallet.example");
    assert!(header("access-control-allow-methods").contains("PUT"));
    assert!(header("access-control-allow-headers").contains("dpop"));
    assert!(
        !preflight("https://other.example").headers().contains_key("access-control-allow-origin")
    );
}

#[cfg(unix)]
#[test]
fn the_directory_tells_where_a_running_node_is_and_keeps_its_token_private() {
    use std::{fs, os::unix::fs::PermissionsExt};

    let api = Api::start("http_prefix = 'testnet/'");
    let (notice, url) =
        (api.sandbox.data().join("node.json"), format!("http://{}/testnet", api.node.http()));
    let contact: Value = serde_json::from_slice(&fs::read(&notice).unwrap()).unwrap();
    assert_eq!(contact, json!({"url": url, "node_id": api.node.node_id()}));
    assert_eq!(api.get("/openapi.json").json["servers"][0]["url"], "/testnet/");
    assert!(
        api.raw("GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n").starts_with("HTTP/1.1 404")
    );
    let token = fs::metadata(api.sandbox.data().join("admin.token")).unwrap();
    assert_eq!(token.permissions().mode() & 0o777, 0o600);

    let upload =
        "POST /testnet/v3/dkvs/snapshot HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99\r\n\r\n{";
    let _stalled = api.socket(upload);
    api.get("/healthz").ok();
    api.node.stop();
    assert!(!notice.exists());
}

#[test]
fn open_writes_and_bad_settings_are_usage_errors() {
    Sandbox::new()
        .run("serve --listen 127.0.0.1:0 --http 0.0.0.0:0")
        .says(2, "--allow-open-writes");
    for (setting, words) in [
        ("http_prefix = 'a b'", "prefix"),
        ("cors_origins = ['example.org']", "CORS"),
        ("max_connections = 0", "max_connections"),
    ] {
        let sandbox = Sandbox::configured(&format!("[node]\n{setting}"));
        sandbox.run("serve --listen 127.0.0.1:0 --http 127.0.0.1:0").says(2, words);
    }
}
