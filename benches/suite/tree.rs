//! The Merkle tree's costs, and the traffic of two nodes that compare theirs.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use sealkv::{
    Network, Store,
    backend::{Batch, Durability},
    wire::{Command, Header},
};
use sealkv_testkit::bench::Author;

use crate::{
    data::{SIGNERS, Series},
    node::{Node, eventually},
    process::thread_cpu,
    report::Report,
};

const WRITES: usize = 100;
const PROOFS: usize = 2000;
const DIFFERENCES: usize = 100;

/// What one node sent, the handshake and pings left out.
#[derive(Default)]
struct Sent {
    bytes: usize,
    replies: usize,
}

/// The CPU time of building the whole tree, as a large import does at its end. The store is made
/// to do it again by deleting the row that says that it has a tree.
pub fn build_cpu(directory: &Path) -> Duration {
    let store = Store::open(directory).unwrap();
    let root = store.tree().unwrap().root().unwrap();
    assert!(store.backend().snapshot().unwrap().get("dkvs.meta", b"tree").unwrap().is_some());
    let mut forget = Batch::new();
    forget.delete("dkvs.meta", "tree");
    store.backend().commit(forget, Durability::Synced).unwrap();
    let cpu = thread_cpu(|| {
        assert_eq!(store.tree().unwrap().root().unwrap(), root);
        store.backend().flush().unwrap();
    });
    store.close().unwrap();
    cpu
}

pub fn roots_and_proofs(report: &mut Report) {
    let series = Series::MILLION;
    let directory = series.store();
    let store = Store::open(directory.path()).unwrap();
    let mut root = None;
    let mut update = Duration::ZERO;
    for record in Series::EXTRA.records().take(WRITES) {
        store.put(record).unwrap();
        update += thread_cpu(|| root = Some(store.tree().unwrap().root().unwrap()));
    }
    let pass = thread_cpu(|| assert_eq!(store.checkpoint().unwrap().merkle_root, root));
    let update = update / WRITES as u32;
    report.micros("the root after one write", update);
    report.seconds("a checkpoint's pass", pass);
    report.ratio("the pass against the root", pass, update).at_least(100.0);

    // Every second key is not in the store, so half of the proofs are proofs of absence.
    let authors: Vec<_> = (0..SIGNERS).map(Author::new).collect();
    let numbers = (0..PROOFS).map(|number| number + number % 2 * series.count);
    let keys: Vec<_> = numbers.map(|number| authors[number % SIGNERS].key(number)).collect();
    let tree = store.tree().unwrap();
    let mut proofs = Vec::new();
    let proving = thread_cpu(|| proofs.extend(keys.iter().map(|key| tree.prove(key).unwrap())));
    let verifying = thread_cpu(|| {
        let records = proofs.iter().zip(&keys).map(|(proof, key)| proof.verify(key, root.unwrap()));
        assert_eq!(records.filter_map(Result::unwrap).count(), PROOFS / 2);
    });
    report.micros("making a proof", proving / PROOFS as u32);
    report.micros("checking it", verifying / PROOFS as u32);
    let largest = proofs.iter().map(|proof| proof.to_bytes().len()).max().unwrap();
    report.add("the largest of 2000, without its record", largest as f64, "B").at_most(4096.0);
}

pub fn reconciliation(report: &mut Report) {
    let sizes = [("100,000", Series::of(100_000)), ("1,000,000", Series::MILLION)];
    let [small, large] = sizes.map(|(size, series)| {
        let ahead = series.store();
        let behind = series.store();
        let source = Node::start(ahead.path(), &[]);
        // A node's records are all unconfirmed until it first meets a source. That is measured apart,
        // because the source starts more syncs while it lasts.
        let started = Instant::now();
        sync_through_proxy(&source, behind.path());
        report
            .seconds(format!("{size}, a first start with a source: wall time"), started.elapsed());

        let mut compare = |case: &str, limit_kib| {
            let (asker, answerer, peak_bytes) = sync_through_proxy(&source, behind.path());
            let kib = (asker.bytes + answerer.bytes) as f64 / 1024.0;
            report.add(format!("{size}, {case}: traffic"), kib, "KiB").at_most(limit_kib);
            let round_trips = asker.replies.max(answerer.replies) as f64;
            report.add(format!("{size}, {case}: round trips"), round_trips, "").at_most(8.0);
            (kib, peak_bytes)
        };
        compare("equal", 1.0);
        let client = source.client();
        for line in Series::EXTRA.lines().take(DIFFERENCES) {
            client.write(&line);
        }
        let (kib, peak_bytes) = compare("100 differences", 500.0);
        let peak_bytes = peak_bytes.max(source.stop().peak_bytes);
        report.mebibytes(format!("{size}: peak memory of either"), peak_bytes).at_most(64.0);
        kib
    });
    report.add("traffic at 1,000,000 against 100,000", large / small, "×").at_most(2.0);
}

/// Starts a node that dials `other` through a counting proxy, and stops it when each has synced
/// with the other. Returns what it sent, what it was sent, and its peak memory.
fn sync_through_proxy(other: &Node, directory: &Path) -> (Sent, Sent, u64) {
    eventually("the last peer is gone", || other.status()["peers"][0].is_null());
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let node = Node::start(directory, &["--peer", &proxy.local_addr().unwrap().to_string()]);
    let (to_node, _) = proxy.accept().unwrap();
    let to_other = TcpStream::connect(other.p2p()).unwrap();
    thread::scope(|scope| {
        let out = scope.spawn(|| relay(&to_node, &to_other));
        let back = scope.spawn(|| relay(&to_other, &to_node));
        for node in [&node, other] {
            eventually("a sync ends", || node.status()["peers"][0]["syncs"].as_u64() >= Some(1));
        }
        let peak_bytes = node.peak_bytes();
        for stream in [&to_node, &to_other] {
            stream.shutdown(Shutdown::Both).unwrap();
        }
        assert_eq!(node.checkpoint(), other.checkpoint());
        node.stop();
        (out.join().unwrap(), back.join().unwrap(), peak_bytes)
    })
}

/// Passes frames on until either side closes, and counts them.
fn relay(mut from: &TcpStream, mut to: &TcpStream) -> Sent {
    let mut sent = Sent::default();
    let mut head = [0; Header::BYTES];
    while from.read_exact(&mut head).is_ok() {
        let header = Header::parse(&head, Network::Local.magic()).unwrap();
        let mut frame = head.to_vec();
        frame.resize(Header::BYTES + header.length, 0);
        if from.read_exact(&mut frame[Header::BYTES..]).is_err() || to.write_all(&frame).is_err() {
            break;
        }
        match header.command.unwrap() {
            Command::Version | Command::Verack | Command::Ping | Command::Pong => continue,
            Command::RangeReply | Command::SyncResponse | Command::Data => sent.replies += 1,
            _ => {}
        }
        sent.bytes += frame.len();
    }
    sent
}
