//! Records arriving as `dkvsnotify` frames over TCP.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    net::{Shutdown, TcpStream},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use sealkv::{
    Network,
    record::Event,
    wire::{Header, Message, Version, services},
};

use crate::{
    data::Series,
    imports::{Import, USUAL},
    node::Node,
    process::Cost,
    report::Report,
    scratch::{lock, scratch},
};

const PEERS: usize = 8;

pub fn run(report: &mut Report) {
    let files = frames(USUAL);
    let import = Import::of(USUAL).cost;
    let plain = deliver(&files, 0);
    let relayed = deliver(&files, services::MINER);
    for (name, cost) in [("import", import), ("notifies", plain), ("relayed to 7 miners", relayed)]
    {
        report.micros(format!("{name}: CPU per record"), cost.cpu / USUAL.count as u32);
        report.seconds(format!("{name}: wall time"), cost.wall);
        report.mebibytes(format!("{name}: peak memory"), cost.peak_bytes).at_most(64.0);
    }
    report.ratio("notifies per CPU second against import", import.cpu, plain.cpu).at_least(0.75);
}

/// Delivers the usual records to an empty store.
fn deliver(files: &[PathBuf], services: u64) -> Cost {
    let store = scratch();
    let cost = send(store.path(), files, services, USUAL.count);
    USUAL.assert_is(&Node::start(store.path(), &[]).checkpoint());
    cost
}

/// The records of `series` as frames, in a file for each peer. They are made ahead, so that
/// sending them takes little CPU from the node.
pub fn frames(series: Series) -> Vec<PathBuf> {
    let folder = series.path("frames");
    let _lock = lock(&folder);
    if !folder.exists() {
        let partial = scratch();
        let create = |peer: usize| File::create(partial.path().join(peer.to_string())).unwrap();
        let mut outputs: Vec<_> = (0..PEERS).map(create).map(BufWriter::new).collect();
        for (number, record) in series.records().enumerate() {
            let data = record.as_bytes().into();
            let notify = Message::Notify { event: Event::Put as u8, data };
            outputs[number % PEERS].write_all(&frame(&notify)).unwrap();
        }
        for output in outputs {
            output.into_inner().unwrap().sync_all().unwrap();
        }
        fs::rename(partial.keep(), &folder).unwrap();
    }
    (0..PEERS).map(|peer| folder.join(peer.to_string())).collect()
}

/// Runs a node on `store` for as long as [`send_to`] takes.
pub fn send(store: &Path, files: &[PathBuf], services: u64, count: usize) -> Cost {
    let node = Node::start(store, &[]);
    let wall = send_to(&node, files, services, count);
    Cost { wall, ..node.stop() }
}

/// Sends each file from a peer that offers `services`, until the node has `count` records. Returns
/// how long that took.
pub fn send_to(node: &Node, files: &[PathBuf], services: u64, count: usize) -> Duration {
    let peers: Vec<_> = files.iter().map(|_| connect(node.p2p(), services)).collect();
    let started = Instant::now();
    thread::scope(|scope| {
        for (mut peer, file) in peers.iter().zip(files) {
            scope.spawn(move || io::copy(&mut File::open(file).unwrap(), &mut peer).unwrap());
            scope.spawn(move || io::copy(&mut peer, &mut io::sink()));
        }
        node.await_count(count);
        let wall = started.elapsed();
        for peer in &peers {
            peer.shutdown(Shutdown::Both).unwrap();
        }
        wall
    })
}

fn connect(address: &str, services: u64) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    let version = Version {
        protocol: Version::PROTOCOL,
        services,
        nonce: stream.local_addr().unwrap().port().into(),
        validator_id: b"a benchmark".into(),
        ..Version::default()
    };
    stream.write_all(&frame(&Message::Version(Box::new(version)))).unwrap();
    while receive(&mut stream) != Some(Message::Verack) {}
    stream.write_all(&frame(&Message::Verack)).unwrap();
    stream
}

fn receive(stream: &mut TcpStream) -> Option<Message> {
    let mut header = [0; Header::BYTES];
    stream.read_exact(&mut header).unwrap();
    let header = Header::parse(&header, Network::Local.magic()).unwrap();
    let mut payload = vec![0; header.length];
    stream.read_exact(&mut payload).unwrap();
    header.decode(&payload).unwrap()
}

fn frame(message: &Message) -> Vec<u8> {
    let mut frame = Vec::new();
    message.write_frame(Network::Local.magic(), &mut frame);
    frame
}
