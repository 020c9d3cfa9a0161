//! What a node says of itself after its database has failed.

use std::{io, sync::Arc};

use sealkv::{
    Options,
    backend::Error,
    client::Client,
    ledger::Ledger,
    node::{HttpOptions, Node, NodeOptions},
};
use sealkv_testkit::{
    hooked::Hooked,
    records::{key, record},
    signers::{ALICE, signer},
};
use serde_json::Value;

/// A node on a backend that the test can make fail, with one record in it.
struct Rig {
    backend: Arc<Hooked>,
    client: Client,
    _node: Node,
}

impl Rig {
    fn start() -> Self {
        let backend = Arc::new(Hooked::default());
        let store = Options::default().open_backend(backend.clone()).unwrap();
        store.put(record(&ALICE, "before", "v")).unwrap();
        let any_port = "127.0.0.1:0".parse().unwrap();
        let mut http = HttpOptions::default();
        http.listen = any_port;
        http.loopback_needs_token = false;
        let mut options = NodeOptions::default();
        options.listen = any_port;
        options.http = Some(http);
        let node = Node::start(store, signer("node"), options).unwrap();
        Self { backend, client: Client::new(&node.http_url().unwrap()).unwrap(), _node: node }
    }

    fn get(&self, route: &str) -> (u16, String) {
        let request = ureq::get(format!("{}{route}", self.client.url())).config();
        let mut reply = request.proxy(None).http_status_as_error(false).build().call().unwrap();
        (reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
    }

    #[track_caller]
    fn assert_failed(&self, cause: &str, healthz: u16) {
        let (status, body) = self.get("/readyz");
        assert_eq!((status, &json(&body)["cause"]), (503, &Value::from(cause)));
        assert!(!body.contains("secret path"), "strangers may read {body}");
        assert_eq!(self.get("/healthz").0, healthz, "{cause}");
        assert!(self.get("/metrics").1.contains("sealkv_writable 0\n"));
        assert!(json(&self.get("/status").1)["data"]["storage_failure"].is_string());
        assert!(self.client.get(&key(&ALICE, "before")).unwrap().is_some());
    }
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn readyz_fails_after_any_storage_failure_and_healthz_only_where_a_restart_helps() {
    let cases = [
        (Error::from(io::Error::other("secret path")), "storage_failed", 503),
        (Error::OutOfSpace("secret path".into()), "out_of_space", 200),
        (Error::Corrupt("secret path".into()), "storage_damaged", 200),
    ];
    for (error, cause, healthz) in cases {
        let rig = Rig::start();
        assert_eq!([rig.get("/readyz").0, rig.get("/healthz").0], [200, 200]);
        assert!(rig.get("/metrics").1.contains("sealkv_writable 1\n"));
        assert!(json(&rig.get("/status").1)["data"].get("storage_failure").is_none());

        rig.backend.before_commit(move |_| Err(error.clone()));
        rig.client.put(&record(&ALICE, "after", "v")).unwrap_err();
        rig.assert_failed(cause, healthz);
    }
}

#[test]
fn a_failed_commit_of_the_ledger_shows_in_the_nodes_health() {
    let rig = Rig::start();
    let ledger = Ledger::open(rig.backend.clone()).unwrap();
    rig.backend.before_commit(|_| Err(io::Error::other("secret path").into()));
    ledger.credit(&[1; 32], 1).unwrap_err();
    rig.assert_failed("storage_failed", 503);
}

#[test]
fn writes_are_still_answered_after_a_commit_has_panicked() {
    let rig = Rig::start();
    rig.backend.before_commit(|_| panic!("planted panic"));
    for name in ["first", "second"] {
        let error = rig.client.put(&record(&ALICE, name, "v")).unwrap_err();
        assert!(matches!(error, sealkv::client::Error::Declined { .. }), "{error}");
    }
    rig.assert_failed("storage_failed", 503);
}
