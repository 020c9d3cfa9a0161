//! Nodes that share this process, so that their stores can be written and read directly.

use std::{io::Write, net::TcpListener, time::Duration};

use sealkv::{
    Absence, Draft, Error, Key, Options, Signer, Store,
    node::{Node, NodeOptions, Role},
    wire::Message,
};
use sealkv_testkit::{
    node::TcpPeer,
    records::{key, record, records},
    signers::signer,
    wait::{NODE_DEADLINE, eventually},
};
use tempfile::TempDir;

struct Member {
    node: Node,
    store: Store,
    _dir: TempDir,
}

impl Member {
    fn start(configure: impl FnOnce(&mut NodeOptions)) -> Self {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path()).unwrap();
        Self { node: start(&store, configure).unwrap(), store, _dir: dir }
    }

    fn follow(source: &Self) -> Self {
        Self::start(|options| options.peers.push(source.address()))
    }

    fn address(&self) -> String {
        self.node.p2p_address().to_string()
    }

    #[track_caller]
    fn await_equal(&self, other: &Self) {
        let root = |member: &Self| member.store.checkpoint().unwrap();
        eventually("the checkpoints are equal", || root(self) == root(other));
    }

    fn await_first_sync(&self) {
        eventually("a sync has ended", || self.node.peers().iter().any(|peer| peer.syncs > 0));
    }
}

fn start(store: &Store, configure: impl FnOnce(&mut NodeOptions)) -> sealkv::Result<Node> {
    let mut options = NodeOptions::default();
    options.listen.set_port(0);
    // Whatever arrives within a test has then not come by a later sync.
    options.replication.sync_interval = Duration::from_secs(3600);
    configure(&mut options);
    Node::start(store.clone(), Signer::generate().unwrap(), options)
}

#[test]
fn a_second_node_catches_up_and_then_follows_writes_deletes_and_blobs() {
    let (writer, first) = (signer("writer"), Member::start(|_| {}));
    first.store.put_many(records(&writer, "old", 700, 600)).unwrap();
    let second = Member::follow(&first);
    second.await_equal(&first);
    second.await_first_sync();
    assert_eq!(second.store.checkpoint().unwrap().active_record_count, 700);

    let (blob, content) = (Key::blob(writer.account_id(), "photo").unwrap(), vec![9; 100_000]);
    first.store.write(&writer, &Draft::new(&key(&writer, "new"), "value")).unwrap();
    first.store.delete(&writer, &key(&writer, "old00003")).unwrap();
    second.store.write_blob(&writer, &Draft::new(&blob, content.clone())).unwrap();
    second.await_equal(&first);
    assert_eq!(second.store.get(&key(&writer, "new")).unwrap().unwrap().value(), b"value");
    assert_eq!(second.store.get(&key(&writer, "old00003")).unwrap(), None);
    assert_eq!(first.store.get_blob(&blob).unwrap(), Some(content));
}

#[test]
fn what_one_node_learns_by_merge_reaches_its_other_peers_at_once() {
    let (far, writer) = (Member::start(|_| {}), signer("writer"));
    let dir = TempDir::new().unwrap();
    let late_store = Store::open(dir.path()).unwrap();
    late_store.put_many(records(&writer, "r", 50, 10)).unwrap();
    let middle = Member::follow(&far);
    far.await_first_sync();

    let _late = start(&late_store, |options| options.peers.push(middle.address())).unwrap();
    eventually("all is passed on", || far.store.checkpoint().unwrap().active_record_count == 50);
}

#[test]
fn a_node_dials_again_until_its_peer_is_back() {
    let writer = signer("writer");
    let Member { node, store, _dir } = Member::start(|_| {});
    let address = node.p2p_address();
    let follower = Member::start(|options| options.peers.push(address.to_string()));
    follower.await_first_sync();

    drop(node);
    let missed = record(&writer, "missed", "while down");
    store.put(missed.clone()).unwrap();
    let _node = start(&store, |options| options.listen = address).unwrap();
    eventually("it caught up", || follower.store.get_by_hash(missed.hash()).unwrap().is_some());
}

#[test]
fn a_bad_frame_closes_that_connection_alone() {
    let member = Member::start(|_| {});
    let (mut good, mut bad) =
        (TcpPeer::connect(&member.address()), TcpPeer::connect(&member.address()));
    bad.0.write_all(&[0xff; 64]).unwrap();
    while bad.receive().is_some() {}

    let written = record(&signer("writer"), "after", "still served");
    good.notify(&written);
    good.await_record(&written);
    TcpPeer::connect(&member.address()).await_record(&written);
}

#[test]
fn a_peer_that_stops_reading_is_dropped_and_delays_nobody() {
    let source =
        Member::start(|options| options.replication.stall_timeout = Duration::from_secs(3));
    let deaf = TcpPeer::connect(&source.address());
    let follower = Member::follow(&source);
    follower.await_first_sync();

    // More than the sockets of both ends can buffer.
    source.store.put_many(records(&signer("writer"), "big", 900, 16_000)).unwrap();
    follower.await_equal(&source);
    let is_deaf = |peer: &sealkv::node::PeerStatus| peer.address == deaf.0.local_addr().unwrap();
    eventually("it is dropped", || !source.node.peers().iter().any(is_deaf));
}

#[test]
fn a_stream_larger_than_the_queue_is_taken_whole() {
    let (dir, mut options) = (TempDir::new().unwrap(), Options::default());
    options.memory_bytes = 16 << 20;
    let store = options.open(dir.path()).unwrap();
    let node = start(&store, |_| {}).unwrap();
    let mut wire = TcpPeer::connect(&node.p2p_address().to_string());
    records(&signer("writer"), "big", 600, 16_000).iter().for_each(|record| wire.notify(record));
    eventually("all is stored", || store.checkpoint().unwrap().active_record_count == 600);
}

#[test]
fn a_subscription_added_while_running_is_mirrored_at_once() {
    let (writer, source) = (signer("writer"), Member::start(|_| {}));
    source.store.put_many(["a/1", "b/1"].map(|path| record(&writer, path, ""))).unwrap();
    let subscriber = Member::start(|options| {
        options.peers.push(source.address());
        options.replication.role = Role::Ordinary;
        options.replication.trusted.push(source.node.node_id());
    });
    assert!(!subscriber.node.is_ready());

    let filter = format!("prefix:{}", key(&writer, "a")).parse().unwrap();
    assert!(subscriber.node.subscribe(filter).unwrap());
    eventually("it is Ready", || subscriber.node.is_ready());
    assert!(subscriber.store.get(&key(&writer, "a/1")).unwrap().is_some());
    assert_eq!(subscriber.store.checkpoint().unwrap().active_record_count, 1);
}

#[test]
fn a_write_is_confirmed_once_a_node_has_brought_it_to_the_source() {
    let (writer, source) = (signer("writer"), Member::start(|_| {}));
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let early = record(&writer, "early", "");
    store.put(early.clone()).unwrap();
    let trust = |options: &mut NodeOptions| {
        options.replication.role = Role::Miner;
        options.replication.trusted.push(source.node.node_id());
    };

    let alone = start(&store, trust).unwrap();
    assert!(!alone.wait_until_ready(Duration::ZERO));
    assert!(!alone.sync(Duration::from_millis(20)).unwrap());
    assert!(!store.wait_until_confirmed(&early, Duration::from_millis(20)).unwrap());
    assert_eq!(store.absence(Some(&key(&writer, "other"))).unwrap(), Absence::NotReady);
    let status = alone.sync_status().unwrap();
    assert_eq!((status.unconfirmed, status.stale, status.last_sync), (1, true, None));
    drop(alone);

    let node = start(&store, |options| {
        trust(options);
        options.peers.push(source.address());
    });
    let node = node.unwrap();
    assert!(node.wait_until_ready(NODE_DEADLINE));
    assert!(store.wait_until_confirmed(&early, NODE_DEADLINE).unwrap());
    assert_eq!(source.store.get(&key(&writer, "early")).unwrap(), Some(early));
    assert_eq!(store.absence(Some(&key(&writer, "other"))).unwrap(), Absence::NotFound);

    store.put_many(records(&writer, "late", 50, 10)).unwrap();
    assert!(node.sync(NODE_DEADLINE).unwrap());
    assert_eq!(source.store.checkpoint().unwrap().active_record_count, 51);
    let status = node.sync_status().unwrap();
    assert_eq!((status.unconfirmed, status.stale, status.last_sync.is_some()), (0, false, true));
}

#[test]
fn a_node_keeps_its_role_until_it_is_given_another_or_told_to_forget_it() {
    let dir = TempDir::new().unwrap();
    let role_with = |configure: fn(&mut NodeOptions)| {
        start(&Store::open(dir.path()).unwrap(), configure).unwrap().role()
    };
    assert_eq!(role_with(|_| {}), Role::Bootstrap);
    assert_eq!(role_with(|options| options.replication.role = Role::Ordinary), Role::Ordinary);
    assert_eq!(role_with(|_| {}), Role::Ordinary);
    assert_eq!(role_with(|options| options.replication.role = Role::Core), Role::Core);
    assert_eq!(role_with(|options| options.forgets_role = true), Role::Bootstrap);
    assert_eq!(role_with(|_| {}), Role::Bootstrap);
}

#[test]
fn peers_past_the_limit_are_turned_away_until_one_leaves() {
    let member = Member::start(|options| options.replication.max_peers = 1);
    let first = TcpPeer::connect(&member.address());
    let mut second = TcpPeer(std::net::TcpStream::connect(member.address()).unwrap());
    assert_eq!(second.receive(), None::<Message>);

    drop(first);
    eventually("its place is free", || member.node.peers().is_empty());
    TcpPeer::connect(&member.address()).ping();
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let refusal = |configure: &dyn Fn(&mut NodeOptions)| start(&store, configure).unwrap_err();

    let open = refusal(&|options| options.listen = "0.0.0.0:0".parse().unwrap());
    assert!(
        matches!(&open, Error::Settings(text) if text.contains("--allow-open-writes")),
        "{open}"
    );
    let portless = refusal(&|options| options.peers.push("localhost".into()));
    assert!(portless.to_string().contains("host:port"), "{portless}");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let in_use = refusal(&|options| options.listen = taken.local_addr().unwrap());
    assert!(in_use.to_string().contains(&taken.local_addr().unwrap().to_string()), "{in_use}");
}

#[test]
fn a_node_that_cannot_listen_leaves_nothing_that_holds_its_directory() {
    let (directory, taken) = (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut options = NodeOptions::default();
    options.listen.set_port(0);
    options.http.insert(Default::default()).listen = taken.local_addr().unwrap();
    for _ in 0..10 {
        let store = Store::open(directory.path()).unwrap();
        let refused = Node::start(store, signer("node"), options.clone()).unwrap_err();
        assert!(refused.to_string().contains("in use"), "{refused}");
    }
}
