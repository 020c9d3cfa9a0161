//! How long 64 writers wait while the store does its largest jobs.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use sealkv_testkit::bench::Author;

use crate::{
    buffer::{self, with_buffer},
    data::{DIVISOR, SIGNERS, Series},
    live::LOAD,
    node::{Node, eventually},
    process::sealkv,
    report::Report,
    rest::write_all,
};

const WRITERS: usize = 64;
/// The records expire at this height. It is past the 144th block, which makes pruning due too.
const EXPIRY_HEIGHT: u64 = 200;

/// The height that the stand-in for a chain node reports.
static HEIGHT: AtomicU64 = AtomicU64::new(1);

pub fn during_a_merge(report: &mut Report) {
    /// Only a closed store shows whether it is merging, so the node stops after so many writes.
    const ROUND_WRITES: usize = 20_000 / DIVISOR;
    let store = buffer::store_with_fullest_runs();
    let mut lines = LOAD.lines();
    let mut times = Vec::new();
    loop {
        let node = Node::start(store.path(), &[]);
        let round = write_all(&node, WRITERS, lines.by_ref().take(ROUND_WRITES));
        node.stop();
        assert!(!round.is_empty(), "the merge outlasts the load");
        let is_merging = with_buffer(store.path(), |buffer| buffer.is_merging());
        // The round in which the merge ends has quiet writes too, so it counts only if alone.
        if is_merging || times.is_empty() {
            times.extend(round);
        }
        if !is_merging {
            break;
        }
    }
    describe(report, times);
}

pub fn during_expiry(report: &mut Report) {
    let expiring = Series { first: 1 << 28, expiry_height: EXPIRY_HEIGHT, ..Series::of(500_000) };
    let store = Series::MILLION.store();
    expiring.import(sealkv(store.path()));
    buffer::merge(store.path());
    fs::write(store.path().join("sealkv.toml"), format!("[chain]\nurl = \"{}\"\n", start_chain()))
        .unwrap();
    // Records that expire together are removed in the order of their keys.
    let authors: Vec<_> = (0..SIGNERS).map(Author::new).collect();
    let numbers = (expiring.first..).take(expiring.count);
    let last_key = numbers.map(|number| authors[number % SIGNERS].key(number)).max().unwrap();
    let lines = LOAD.lines().chain(Series::EXTRA.lines());

    let node = Node::start(store.path(), &[]);
    let client = node.client();
    let state = || client.reply(&format!("/v3/dkvs/key?key={last_key}"));
    eventually("the node knows the height", || node.status()["height"] == 1);
    HEIGHT.store(EXPIRY_HEIGHT, SeqCst);
    eventually("the records have expired", || state()["data"]["record"].is_null());
    let started = Instant::now();
    let is_pruned = AtomicBool::new(false);
    let times = thread::scope(|scope| {
        scope.spawn(|| {
            eventually("the last record is pruned", || state()["lapsed"].is_null());
            is_pruned.store(true, SeqCst);
        });
        // Each writer writes at least once, even if the work is over by then.
        let is_wanted =
            |(number, _): &(usize, String)| *number < WRITERS || !is_pruned.load(SeqCst);
        write_all(&node, WRITERS, lines.enumerate().take_while(is_wanted).map(|(_, line)| line))
    });
    report.seconds("until all are pruned", started.elapsed());
    assert_eq!(node.status()["active_records"], Series::MILLION.count + times.len());
    node.stop();
    describe(report, times);
}

/// A stall holds up only one write of each writer, so the longest wait is reported too.
fn describe(report: &mut Report, mut times: Vec<Duration>) {
    times.sort_unstable();
    let median = times[times.len() / 2];
    let longest = times[times.len() - 1];
    report.add("writes meanwhile", times.len() as f64, "");
    let high = report.latencies("wait", times);
    report.ratio("that against the median", high, median).at_most(5.0);
    report.micros("the longest wait", longest);
}

/// Starts a thread that answers every call with `HEIGHT`, and returns its URL.
fn start_chain() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            // The call's only closing brace is its last byte.
            BufReader::new(&stream).skip_until(b'}').unwrap();
            let body = format!(r#"{{"result":{},"error":null}}"#, HEIGHT.load(SeqCst));
            let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length";
            write!(stream, "{head}: {}\r\n\r\n{body}", body.len()).unwrap();
        }
    });
    url
}
