//! Records arriving as `dkvsnotify` frames over TCP.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Write},
    net::TcpStream,
    path::PathBuf,
    thread,
    time::Instant,
};

use sealkv::{
    Network,
    record::Event,
    wire::{Header, Message, Version, services},
};

use crate::{
    imports::{Import, USUAL},
    node::Node,
    process::Cost,
    report::Report,
    scratch::scratch,
};

const PEERS: usize = 8;

pub fn run(report: &mut Report) {
    // The frames are written to files first, so that sending them takes little CPU from the node.
    let folder = scratch();
    let files: Vec<_> = (0..PEERS).map(|peer| folder.path().join(peer.to_string())).collect();
    let mut outputs: Vec<_> =
        files.iter().map(|path| BufWriter::new(File::create(path).unwrap())).collect();
    for (number, record) in USUAL.records().enumerate() {
        let notify = Message::Notify { event: Event::Put as u8, data: record.as_bytes().into() };
        outputs[number % PEERS].write_all(&frame(&notify)).unwrap();
    }
    for output in outputs {
        output.into_inner().unwrap().sync_all().unwrap();
    }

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

/// Sends each file from a peer that offers `services`, until the node has every record.
fn deliver(files: &[PathBuf], services: u64) -> Cost {
    let store = scratch();
    let node = Node::start(store.path(), &[]);
    let peers: Vec<_> = files.iter().map(|_| connect(node.p2p(), services)).collect();
    let started = Instant::now();
    let cost = thread::scope(|scope| {
        for (mut peer, file) in peers.iter().zip(files) {
            scope.spawn(move || io::copy(&mut File::open(file).unwrap(), &mut peer).unwrap());
            scope.spawn(move || io::copy(&mut peer, &mut io::sink()));
        }
        node.await_count(USUAL.count);
        let wall = started.elapsed();
        Cost { wall, ..node.stop() }
    });
    USUAL.assert_is(&Node::start(store.path(), &[]).checkpoint());
    cost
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
