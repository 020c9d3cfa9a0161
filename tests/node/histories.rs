//! Directories with a past that a test cannot wait for, or that takes many steps to make.

use std::sync::Arc;

use sealkv::{
    Draft, Key, Options, Record, Signer,
    host::{Clock, ManualClock, SystemClock},
    node::{Node, NodeOptions, Role},
    record::Timestamp,
};
use sealkv_memory::Memory;
use sealkv_testkit::{
    clock::DAY,
    node::Served,
    records::{json_lines, key, sign},
    sandbox::Sandbox,
    signers::signer,
    wait::NODE_DEADLINE,
};

/// A core, and an edge that has written the same keys and has never synced. The core's revisions
/// have the higher seqs.
pub struct Rivals {
    pub edge: Sandbox,
    pub core: Sandbox,
    pub core_node: Served,
    /// The key of a record that the edge has imported, and cannot sign.
    pub foreign: Key,
}

/// Records that are old enough for [`stale_miner`].
pub fn old_records(writer: &Signer, stem: &str, count: usize, bytes: usize) -> Vec<Record> {
    let draft = |n| Draft::new(&key(writer, &format!("{stem}{n:05}")), vec![7; bytes]);
    (0..count).map(|n| draft(n).sign(writer, 1, SystemClock.now() - 9 * DAY).unwrap()).collect()
}

/// A miner's directory that copied `records` from a trusted source eight days ago.
pub fn stale_miner(backend: &str, records: &[Record]) -> Sandbox {
    let (sandbox, then) = (Sandbox::new(), SystemClock.now() - 8 * DAY);
    let mut node_options = NodeOptions::default();
    node_options.listen.set_port(0);
    let source_store = options_at(then).open_backend(Arc::new(Memory::new())).unwrap();
    source_store.put_many(records.to_vec()).unwrap();
    let source = Node::start(source_store, signer("source"), node_options.clone()).unwrap();

    let mut options = options_at(then);
    options.backend = Some(backend.parse().unwrap());
    let store = options.open(sandbox.data()).unwrap();
    node_options.peers.push(source.p2p_address().to_string());
    node_options.replication.role = Role::Miner;
    node_options.replication.trusted.push(source.node_id());
    let miner = Node::start(store.clone(), signer("miner"), node_options).unwrap();
    assert!(miner.sync(NODE_DEADLINE).unwrap());
    drop(miner);
    assert_eq!(store.checkpoint().unwrap().active_record_count, records.len() as u64);
    store.close().unwrap();
    sandbox
}

/// A directory that was made, with the records `a` and `b`, while the clock was a day ahead. To that
/// directory, the true clock is behind.
pub fn written_ahead() -> Sandbox {
    let sandbox = Sandbox::new();
    let store = options_at(SystemClock.now() + DAY).open(sandbox.data()).unwrap();
    let writer = store.directory().unwrap().writer_key().unwrap();
    for path in ["a", "b"] {
        store.write(&writer, &Draft::new(&key(&writer, path), "early")).unwrap();
    }
    store.close().unwrap();
    sandbox
}

/// The flag that trusts a node which never runs.
pub fn trust_absent_node() -> String {
    format!("--trust {}", signer("absent").public_key())
}

impl Rivals {
    /// The edge has put `note` and the blob `photo`, deleted `gone`, and imported `foreign`.
    pub fn new() -> Self {
        let (edge, core, stranger) = (Sandbox::new(), Sandbox::new(), signer("stranger"));
        let foreign = key(&stranger, "foreign");
        let import = |sandbox: &Sandbox, seq| {
            let record = sign(&stranger, &Draft::new(&foreign, format!("revision {seq}")), seq);
            let _ = sandbox.pipe(json_lines([&record]), "import -").ok();
        };
        edge.ok("put note edge");
        edge.ok("delete gone --force");
        let _ = edge.pipe([b'e'; 40_000], "blob put photo -").ok();
        import(&edge, 1);

        core.write("sealkv-data/writer.key", edge.read("sealkv-data/writer.key"));
        for _ in 0..2 {
            core.ok("put note core");
            core.ok("put gone core");
            let _ = core.pipe([b'c'; 20_000], "blob put photo -").ok();
        }
        import(&core, 2);
        Self { core_node: core.serve(""), edge, core, foreign }
    }

    /// Syncs the edge once, which displaces its four writes.
    #[cfg(unix)]
    pub fn after_sync() -> Self {
        let rivals = Self::new();
        let status = rivals.edge.json(&format!("sync {}", rivals.core_node.as_source()));
        assert_eq!(status["displaced"], 4);
        rivals
    }
}

fn options_at(time: Timestamp) -> Options {
    let mut options = Options::default();
    options.host.clock = Arc::new(ManualClock::new(time));
    options
}
