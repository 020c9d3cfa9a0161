//! A first sync through a proxy that keeps cutting the connection.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use crate::{
    data::{Series, warm},
    node::Node,
    report::Report,
    scratch::scratch,
};

const LIFETIME: Duration = Duration::from_secs(5);
/// The link carries 8 MB a second, so that a sync meets many cuts on any machine.
const TIME_PER_BYTE: Duration = Duration::from_nanos(125);

pub fn run(report: &mut Report) {
    let store = Series::MILLION.store();
    let source = Node::start(store.path(), &[]);
    warm(&source.database);
    let (steady, ..) = sync(&source, Duration::from_secs(3600));
    let (bytes, connections, took) = sync(&source, LIFETIME);
    report.add("connections", connections.into(), "");
    report.seconds("wall time until Ready", took);
    report.mebibytes("traffic", bytes);
    report.add("that against a link that holds", bytes as f64 / steady as f64, "×").at_most(2.0);
}

/// Returns the bytes in both directions, the connections and the time until a new node is Ready.
fn sync(source: &Node, lifetime: Duration) -> (u64, u32, Duration) {
    let (listener, copy) = (TcpListener::bind("127.0.0.1:0").unwrap(), scratch());
    let address = listener.local_addr().unwrap().to_string();
    let (bytes, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let started = Instant::now();
    let receiver = Node::start(copy.path(), &["--peer", &address, "--trust", source.id()]);
    thread::scope(|scope| {
        let proxy = scope.spawn(|| {
            let mut connections = 0;
            while !is_over.load(SeqCst) {
                let (near, _) = listener.accept().unwrap();
                connections += 1;
                relay(
                    &near,
                    &TcpStream::connect(source.p2p()).unwrap(),
                    lifetime,
                    &bytes,
                    &is_over,
                );
            }
            connections
        });
        receiver.await_ready();
        let took = started.elapsed();
        is_over.store(true, SeqCst);
        let connections = proxy.join().unwrap();
        assert_eq!(receiver.checkpoint(), source.checkpoint());
        (bytes.load(SeqCst), connections, took)
    })
}

/// Joins two connections until their time is up.
fn relay(
    near: &TcpStream,
    far: &TcpStream,
    lifetime: Duration,
    bytes: &AtomicU64,
    is_over: &AtomicBool,
) {
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let mut buffer = vec![0; 256 << 10];
        to.set_nodelay(true).unwrap();
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            bytes.fetch_add(count as u64, SeqCst);
            thread::sleep(TIME_PER_BYTE * count as u32);
            if to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
    };
    let opened = Instant::now();
    thread::scope(|scope| {
        scope.spawn(|| copy(near, far));
        scope.spawn(|| copy(far, near));
        while opened.elapsed() < lifetime && !is_over.load(SeqCst) {
            thread::sleep(Duration::from_millis(10));
        }
        for end in [near, far] {
            // The other side may have closed it first.
            let _ = end.shutdown(Shutdown::Both);
        }
    });
}
