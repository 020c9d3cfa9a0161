//! Changing peers, trusted ids and subscriptions by command and by SIGHUP, and what is shown of them.

use std::net::TcpListener;

use rustix::process::Signal;
use sealkv_testkit::{node::Served, sandbox::Sandbox, wait::eventually};
use serde_json::{Value, json};

/// A core with one record in each of two folders.
struct Core {
    node: Served,
    sandbox: Sandbox,
}

impl Core {
    fn start() -> Self {
        let sandbox = Sandbox::new();
        sandbox.ok("put a/1 v");
        sandbox.ok("put b/1 v");
        Self { node: sandbox.serve(""), sandbox }
    }

    fn key(&self, path: &str) -> String {
        format!("/personal/{}/{path}", self.sandbox.id("account_id"))
    }

    fn as_peer(&self) -> String {
        format!("{} --trust {}", self.node.p2p(), self.node.node_id())
    }

    #[track_caller]
    fn await_on(&self, edge: &Sandbox, path: &str) {
        let get = format!("get {}", self.key(path));
        eventually(&get, || edge.run(&get).stdout == b"v");
    }

    #[track_caller]
    fn await_peers(&self, count: usize) {
        eventually("the core has that many peers", || {
            status(&self.sandbox)["peers"].as_array().unwrap().len() == count
        });
    }
}

fn status(sandbox: &Sandbox) -> Value {
    sandbox.json("status --no-roots")
}

fn dialled(sandbox: &Sandbox) -> Vec<Value> {
    let peers = sandbox.json("peer list")["peers"].take();
    peers.as_array().unwrap().iter().map(|peer| peer["peer"].clone()).collect()
}

/// Sends SIGHUP, and returns the line that says what came of it.
fn reload(node: &Served) -> String {
    node.process.signal(Signal::HUP);
    await_log(node, "reloaded")
}

fn await_log(node: &Served, words: &str) -> String {
    std::iter::repeat_with(|| node.process.error_line()).find(|line| line.contains(words)).unwrap()
}

#[test]
fn a_running_node_follows_each_command_and_keeps_it_and_its_role() {
    let (core, edge) = (Core::start(), Sandbox::new());
    let node = edge.serve("--role ordinary");
    edge.ok(&format!("subscribe prefix:{}", core.key("a")));
    assert_eq!(edge.json(&format!("peer add {}", core.as_peer())), json!({"changed": true}));
    assert_eq!(edge.json(&format!("peer add {}", core.as_peer())), json!({"changed": false}));
    core.await_on(&edge, "a/1");
    edge.ok(&format!("subscribe prefix:{}", core.key("b")));
    core.await_on(&edge, "b/1");
    edge.ok(&format!("unsubscribe prefix:{}", core.key("b")));
    edge.run(&format!("unsubscribe prefix:{}", core.key("b"))).says(1, "not among");
    assert!(edge.ok("peer list").contains(&format!("{}, connected", core.node.p2p())));
    node.stop();

    core.sandbox.ok("put a/2 v");
    let node = edge.serve("");
    assert_eq!(node.greeting["role"], "ordinary");
    core.await_on(&edge, "a/2");
    assert_eq!(status(&edge)["subscriptions"].as_array().unwrap().len(), 1);
    edge.ok(&format!("peer remove {}", core.node.p2p()));
    core.await_peers(0);
    edge.run(&format!("peer remove {}", core.node.p2p())).says(1, "not among");
    let mistyped = format!("peer remove 127.0.0.1:1 --trust {}", core.node.node_id());
    edge.run(&mistyped).says(1, "shows: 127.0.0.1:1\n");
    edge.run("peer add nowhere").says(2, "host:port");
    edge.run("peer add").says(2, "ADDR");
}

#[test]
fn a_source_that_is_no_longer_trusted_is_no_longer_listened_to() {
    let (core, edge) = (Core::start(), Sandbox::new());
    let _node =
        edge.serve(&format!("{} --subscribe prefix:{}", core.node.as_source(), core.key("a")));
    core.await_on(&edge, "a/1");
    edge.ok(&format!("peer remove --trust {}", core.node.node_id()));
    eventually("it is connected again, untrusted", || {
        let peer = &status(&edge)["peers"][0];
        peer["is_established"] == true && peer["is_trusted"] == false
    });
    core.sandbox.ok("put a/2 v");
    edge.run(&format!("get {}", core.key("a/2"))).says(1, "not found");
    edge.ok(&format!("peer add --trust {}", core.node.node_id()));
    core.await_on(&edge, "a/2");
}

#[test]
fn commands_work_with_no_node_and_never_change_the_role() {
    let (core, edge) = (Core::start(), Sandbox::new());
    assert_eq!(edge.ok("peer list"), "no peers\n");
    edge.ok(&format!("peer add {}", core.as_peer()));
    edge.run(&format!("subscribe prefix:{}", core.key("a"))).says(0, "--role ordinary");
    assert_eq!(dialled(&edge), [core.node.p2p()]);
    edge.ok("sync");
    assert_eq!(status(&edge)["role"], "bootstrap");
    core.await_on(&edge, "b/1");
}

#[test]
fn what_a_command_removes_stays_removed_under_the_file_and_the_flags() {
    let (core, edge) = (Core::start(), Sandbox::new());
    let filter = format!("prefix:{}", core.key("a"));
    edge.configure(&format!("node.subscribe = ['{filter}']"));
    edge.serve(&core.node.as_source()).stop();
    edge.ok(&format!("peer remove {}", core.as_peer()));
    edge.ok(&format!("unsubscribe {filter}"));

    let node = edge.serve(&core.node.as_source());
    let nothing = json!({"peers": [], "trusted": [], "subscriptions": []});
    assert_eq!(edge.json("peer list"), nothing);
    assert!(node.stop().contains(&format!("`sealkv peer add {}` undoes", core.node.p2p())));
}

#[test]
fn a_hangup_applies_the_file_beneath_the_commands_and_a_bad_file_changes_nothing() {
    let (core, other, edge) = (Core::start(), Core::start(), Sandbox::new());
    let node = edge.serve("--role ordinary");
    edge.ok(&format!("peer add {}", other.node.p2p()));
    let file = |folder| {
        let (peer, id, filter) = (core.node.p2p(), core.node.node_id(), core.key(folder));
        format!("[node]\npeers = ['{peer}']\ntrust = ['{id}']\nsubscribe = ['prefix:{filter}']\n")
    };
    edge.configure(&file("a"));
    assert!(reload(&node).contains("is reloaded"));
    core.await_on(&edge, "a/1");
    eventually("both peers are back after the change of trust", || {
        edge.json("peer list")["peers"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["down_since"].is_null())
    });
    let (before, connection) =
        (edge.json("peer list"), status(&core.sandbox)["peers"][0]["address"].take());
    assert_eq!(dialled(&edge).len(), 2);

    for bad in ["[node", "node.peers = ['no port']", "chain.user = 'me'"] {
        edge.configure(bad);
        assert!(reload(&node).contains("is not reloaded"), "{bad}");
    }
    edge.configure("");
    assert_eq!(edge.json("peer list"), before);

    edge.configure(&(file("b") + "max_peers = 3"));
    reload(&node);
    await_log(&node, "node.max_peers has changed, which takes a restart");
    core.await_on(&edge, "b/1");
    assert_eq!(
        status(&edge)["subscriptions"],
        json!([{"type": "prefix", "target": core.key("b")}])
    );
    assert_eq!(status(&core.sandbox)["peers"][0]["address"], connection);

    edge.configure("");
    reload(&node);
    core.await_peers(0);
    assert_eq!(dialled(&edge), [other.node.p2p()]);
}

#[test]
fn status_and_metrics_say_which_peer_is_down_since_when_and_why() {
    let (core, edge) = (Core::start(), Sandbox::new());
    // It accepts connections, and hangs up on each.
    let rude = TcpListener::bind("127.0.0.1:0").unwrap();
    let down = rude.local_addr().unwrap();
    let node = edge.serve(&format!("{} --peer {down}", core.node.as_source()));
    drop(rude.accept().unwrap());
    let of_down = || {
        let peers = status(&edge)["configured_peers"].take();
        peers.as_array().unwrap().iter().find(|it| it["peer"] == down.to_string()).unwrap().clone()
    };
    eventually("it has a cause", || of_down()["down_because"] != "it has not answered yet");
    assert!(of_down()["down_since"].is_u64());
    assert!(edge.ok("status").contains(&format!("{down}, down since 20")));
    eventually("the core is level", || edge.ok("status").contains("(trusted), level"));

    let metrics = |is_admin: bool| {
        let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
        let request = agent.get(format!("{}/metrics", node.url()));
        let request =
            if is_admin { request.header("authorization", edge.bearer()) } else { request };
        request.call().unwrap().into_body().read_to_string().unwrap()
    };
    let (own, strangers) = (metrics(true), metrics(false));
    for line in [
        "sealkv_peers_down 1".to_owned(),
        format!("sealkv_peer_up{{peer=\"{down}\"}} 0"),
        format!("sealkv_peer_up{{peer=\"{}\"}} 1", core.node.p2p()),
        format!("sealkv_peer_down_seconds{{peer=\"{down}\",cause=\""),
        format!("sealkv_peer_behind{{peer=\"{}\"}} 0", core.node.p2p()),
    ] {
        assert!(own.contains(&line), "no {line} in {own}");
    }
    assert!(strangers.contains("sealkv_peers_down 1") && !strangers.contains("127.0.0.1"));
    assert_eq!(strangers.matches("sealkv_peer_up{").count(), 2);
}

#[test]
fn a_node_with_a_ledger_shows_its_metrics() {
    let sandbox = Sandbox::configured("ledger.height_source = true");
    let node = sandbox.serve("");
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let reply = agent.get(format!("{}/metrics", node.url())).call().unwrap();
    let text = reply.into_body().read_to_string().unwrap();
    assert!(text.contains("\nstorage_reads_total ") && text.contains("\nsealkv_ready "), "{text}");
}
