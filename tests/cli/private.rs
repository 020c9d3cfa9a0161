//! `sealkv private`, and what a running node keeps to itself.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use sealkv::{
    host::{Clock, SystemClock},
    private::client::SigningSecret,
};
use sealkv_testkit::{node::Served, sandbox::Sandbox, wait::eventually};
use serde_json::{Value, json};

const SECRET: &str = "kept-from-everyone";
const VALUE_PATH: &str = "/_arkret/self/account_data/app.note";

/// A Station with one account, which holds a value that not even encryption hides.
fn set_up(sandbox: &Sandbox) {
    sandbox.ok("private init did:web:station.example");
    sandbox.ok("private add-account did:web:owner.example");
    sandbox.ok("private allow-keys app. --plain");
    sandbox.ok(&format!("private set app.note \"{SECRET}\" --plain"));
}

fn request(node: &Served, line: &str, headers: &str) -> (u16, String) {
    let (host, mut reply) = (node.http(), String::new());
    let mut stream = TcpStream::connect(host).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let head = format!("{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\r\n");
    stream.write_all(head.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply)
}

fn token_of(sandbox: &Sandbox) -> String {
    format!("Authorization: {}\r\n", sandbox.bearer())
}

struct Client {
    secret: SigningSecret,
    grant: String,
}

impl Client {
    fn of_device(sandbox: &Sandbox, file: &str) -> (Self, String) {
        let identity: Value = serde_json::from_slice(&sandbox.read(file)).unwrap();
        let text = |name: &str| identity[name].as_str().unwrap();
        let seed = hex::decode(text("signing_secret")).unwrap().try_into().unwrap();
        let name = format!("{} {}", text("did"), text("device_id"));
        (Self::new(sandbox, &name, SigningSecret::from_bytes(seed)), name)
    }

    fn new(sandbox: &Sandbox, name: &str, secret: SigningSecret) -> Self {
        Self { secret, grant: sandbox.ok(&format!("private grant {name}")).trim().into() }
    }

    fn headers(&self, node: &Served, path: &str) -> String {
        let url = format!("{}{path}", node.url());
        let proof = self.secret.dpop(&self.grant, "GET", &url, SystemClock.now().into()).unwrap();
        format!("Authorization: DPoP {}\r\nDPoP: {proof}\r\n", self.grant)
    }

    /// The statuses of a get and a list, and whether either showed the secret.
    fn reads(&self, node: &Served) -> ([u16; 2], bool) {
        let replies = [VALUE_PATH, "/_arkret/self/account_data"]
            .map(|path| request(node, &format!("GET {path}"), &self.headers(node, path)));
        (replies.each_ref().map(|reply| reply.0), replies.iter().any(|it| it.1.contains(SECRET)))
    }
}

#[test]
fn account_data_is_set_read_listed_and_deleted_with_and_without_a_node() {
    for is_serving in [false, true] {
        let sandbox = Sandbox::new();
        let _node = is_serving.then(|| sandbox.serve(""));
        sandbox.run("private facts").says(1, "no Station is configured");
        set_up(&sandbox);
        sandbox.run("private init did:web:other.example").says(1, "belongs to the Station");
        sandbox
            .run("private add-account did:web:owner.example --identity again.json")
            .says(1, "exists");
        assert!(!sandbox.path("again.json").exists());

        assert_eq!(sandbox.json(r#"private set ak.push_rules {"quiet":true}"#)["revision"], 1);
        sandbox.run("private set ak.push_rules 1 --revision 0").says(1, "cas_conflict");
        sandbox.run("private set ak.push_rules 1 --plain").says(1, "only an encrypted value");
        sandbox.run("private set ak.push_rules dark").says(2, "double quotes");
        sandbox.ok("private add-device second.json");
        let entry = sandbox.json("private get ak.push_rules --identity second.json");
        assert_eq!(entry["content"], json!({ "quiet": true }));
        assert_eq!(sandbox.ok("private list").lines().count(), 2);
        let revision = sandbox.json("private get ak.push_rules")["revision"].as_u64().unwrap();
        sandbox
            .run(&format!("private delete ak.push_rules --revision {}", revision + 1))
            .says(1, "revision");
        sandbox.ok(&format!("private delete ak.push_rules --revision {revision}"));
        sandbox.run("private get ak.push_rules").says(1, "not_found");
        assert_eq!(sandbox.json("private set ak.push_rules []")["revision"], 3);

        let [realm, event] = ["realm", "event"].map(|kind| format!("ak:{kind}:{}", "A".repeat(44)));
        sandbox.ok(&format!("private join {realm} did:web:owner.example"));
        sandbox.ok(&format!("private position {event} {realm} 7"));
        let facts = sandbox.run("private facts --json").json_lines();
        let kinds = Vec::from_iter(facts.iter().map(|fact| fact["fact"].as_str().unwrap()));
        assert_eq!(kinds, ["account", "device", "device", "keys", "member", "position"]);
        sandbox.pipe(facts[5].to_string(), "private record -").says(0, "");
    }
}

#[test]
fn another_account_a_revoked_device_an_agent_and_a_replayed_proof_read_nothing() {
    let sandbox = Sandbox::new();
    let node = sandbox.serve("");
    let get = &format!("GET {VALUE_PATH}");
    assert_eq!(request(&node, get, "").0, 404);
    set_up(&sandbox);
    assert_eq!(request(&node, get, "").0, 401);
    assert_eq!(request(&node, "POST /admin/private", "Content-Length: 0\r\n").0, 401);

    sandbox.ok("private add-device second.json");
    let (device, name) = Client::of_device(&sandbox, "second.json");
    assert_eq!(device.reads(&node), ([200, 200], true));
    let headers = device.headers(&node, VALUE_PATH);
    assert_eq!(request(&node, get, &headers).0, 200);
    let (status, replayed) = request(&node, get, &headers);
    assert!(status == 401 && replayed.contains("problem+json") && !replayed.contains(SECRET));
    sandbox.ok(&format!("private revoke-device {name}"));
    assert_eq!(device.reads(&node), ([401, 401], false));
    sandbox.run("private add-device third.json --identity second.json").says(1, "device_revoked");
    assert!(!sandbox.path("third.json").exists());

    sandbox.ok("private add-account did:web:other.example --identity other.json");
    assert_eq!(Client::of_device(&sandbox, "other.json").0.reads(&node), ([404, 200], false));

    let secret = SigningSecret::generate().unwrap();
    let agent = format!("did:web:agent.example#key {}", secret.public_key());
    sandbox.ok(&format!("private add-agent {agent} --controller did:web:owner.example"));
    let agent = Client::new(&sandbox, "did:web:agent.example", secret);
    assert_eq!(agent.reads(&node), ([403, 403], false));
    sandbox.ok("private pause-agent did:web:agent.example");
    assert_eq!(agent.reads(&node), ([401, 401], false));
}

#[test]
fn private_state_is_in_no_export_snapshot_or_root() {
    let sandbox = Sandbox::new();
    sandbox.ok("put note public");
    let shown = || {
        let mut snapshot: Value = serde_json::from_str(&sandbox.ok("snapshot export")).unwrap();
        snapshot.as_object_mut().unwrap().remove("created_at").unwrap();
        (sandbox.ok("export"), snapshot, sandbox.json("checkpoint"))
    };
    let before = shown();
    set_up(&sandbox);
    assert_eq!(shown(), before);
    let node = sandbox.serve("");
    let (status, snapshot) = request(&node, "GET /v3/dkvs/snapshot", &token_of(&sandbox));
    assert!(status == 200 && snapshot.contains("/note") && !snapshot.contains(SECRET));
}

#[cfg(unix)]
#[test]
fn a_peer_that_mirrors_the_whole_store_is_sent_no_private_state() {
    use std::{
        net::{Shutdown, TcpListener},
        thread,
    };

    let (station, peer) = (Sandbox::new(), Sandbox::new());
    station.ok("put note a-public-value");
    set_up(&station);
    let source = station.serve("");

    // The peer's connection passes through here, so every byte that it is sent is seen.
    let tap = TcpListener::bind("127.0.0.1:0").unwrap();
    let mirror =
        peer.serve(&format!("--peer {} --trust {}", tap.local_addr().unwrap(), source.node_id()));
    let (mut to_peer, mut to_source) =
        (tap.accept().unwrap().0, TcpStream::connect(source.p2p()).unwrap());
    let (mut from_peer, mut from_source) =
        (to_peer.try_clone().unwrap(), to_source.try_clone().unwrap());
    thread::spawn(move || {
        let _ = std::io::copy(&mut from_peer, &mut to_source);
        to_source.shutdown(Shutdown::Both)
    });
    let sent = thread::spawn(move || {
        let (mut sent, mut buffer) = (Vec::new(), [0; 4096]);
        while let Ok(count @ 1..) = from_source.read(&mut buffer) {
            sent.extend(&buffer[..count]);
            let _ = to_peer.write_all(&buffer[..count]);
        }
        String::from_utf8_lossy(&sent).into_owned()
    });
    eventually("the Mirror", || {
        request(&mirror, "GET /v3/dkvs/snapshot", &token_of(&peer)).1.contains("/note")
    });
    station.ok(&format!("private set app.later \"{SECRET}\" --plain"));
    source.stop();
    mirror.stop();

    let sent = sent.join().unwrap();
    assert!(sent.contains("a-public-value"));
    let kept = Vec::from_iter(peer.files().into_values()).concat();
    for bytes in [&*sent, &String::from_utf8_lossy(&kept)] {
        assert!([SECRET, "owner.example", "ak:", "private."].iter().all(|it| !bytes.contains(it)));
    }
}
