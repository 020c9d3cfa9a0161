//! A node as its REST clients see it.

use std::{
    io::{BufRead, BufReader, Write},
    iter,
    net::TcpStream,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use sealkv_testkit::bench::Author;

use crate::{
    data::{Series, bare_verification, warm},
    node::{Node, eventually},
    report::Report,
};

const SAMPLE: Duration = Duration::from_secs(3);

pub fn throughput(report: &mut Report) {
    let series = Series::of(100_000);
    let lines = Mutex::new(Series::EXTRA.lines());
    let store = series.store();
    let node = Node::start(store.path(), &[]);
    let mut count = series.count;
    let [one, many] = [("1 writer", 1), ("64 writers", 64)].map(|(name, writers)| {
        let started = Instant::now();
        let times = in_threads(writers, || {
            let client = node.client();
            let mut times = Vec::new();
            while started.elapsed() < SAMPLE {
                let Some(line) = lines.lock().unwrap().next() else { break };
                times.push(timed(|| client.write(&line)));
            }
            times
        });
        count += times.len();
        let period = started.elapsed() / times.len() as u32;
        report.add(format!("{name}: durable writes"), period.as_secs_f64().recip(), "/s");
        report.latencies(name, times);
        period
    });
    report.ratio("64 writers against one", one, many).at_least(4.0);
    assert_eq!(node.checkpoint()["active_record_count"], count);

    warm(&node.database);
    let bare = bare_verification();
    report.micros("one bare verification", bare);
    for (name, readers) in [("1 reader", 1), ("64 readers", 64)] {
        let before = node.cpu();
        let times = in_threads(readers, || read_for(&node, series, SAMPLE));
        let read_cpu = (node.cpu() - before) / times.len() as u32;
        report.latencies(name, times);
        report.micros(format!("{name}: the node's CPU per read"), read_cpu);
        report.ratio(format!("{name}: that against a verification"), read_cpu, bare).at_most(1.0);
    }
    report.mebibytes("peak memory", node.stop().peak_bytes).at_most(64.0);
}

pub fn idle(report: &mut Report) {
    let store = Series::MILLION.store();
    let node = Node::start(store.path(), &[]);
    assert_eq!(node.status()["active_records"], Series::MILLION.count);
    thread::sleep(Duration::from_secs(1));
    let cpu = node.cpu();
    let sleeps = node.sleeps();
    thread::sleep(SAMPLE);
    let per_second = |amount| amount / SAMPLE.as_secs_f64();
    report.add("wake-ups, of all threads", per_second((node.sleeps() - sleeps) as f64), "/s");
    report.add("CPU", per_second((node.cpu() - cpu).as_secs_f64() * 100.0), "%");
    report.mebibytes("peak memory", node.stop().peak_bytes).at_most(12.0);
}

pub fn crowd(report: &mut Report) {
    const WRITES: usize = 10_000;
    let series = Series::MILLION;
    let store = series.store();
    let node = Node::start(store.path(), &[]);
    let lines = Series::EXTRA.lines().take(WRITES);
    let open = |request: &str| {
        let mut stream = TcpStream::connect(node.http()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        BufReader::new(stream)
    };
    let watch = |_| {
        let mut watcher = open("GET /v3/dkvs/watch HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n");
        assert!((&mut watcher).lines().any(|line| line.unwrap() == "event: ready"));
        watcher
    };
    let mut watchers: Vec<_> = (0..50).map(watch).collect();
    let _never_read = watchers.pop();
    // Half of these connections send nothing, and half stop in the middle of a request.
    let _idle: Vec<_> = (0..500).map(|n| open(["", "GET /healthz HTTP/1.1\r\n"][n % 2])).collect();
    eventually("all connections are accepted", || {
        node.status()["http_connections"].as_u64() > Some(550)
    });

    let times = thread::scope(|scope| {
        for watcher in &mut watchers {
            let events =
                watcher.lines().map(Result::unwrap).filter(|line| line.starts_with("data: {"));
            scope.spawn(|| assert_eq!(events.take(WRITES).count(), WRITES));
        }
        write_all(&node, 16, lines)
    });
    report.latencies("10,000 writes from 16 writers, each watched", times);
    warm(&node.database);
    report.latencies("reads afterwards", read_for(&node, series, SAMPLE / 3));
    let status = node.status();
    assert_eq!(status["active_records"], series.count + WRITES);
    report.add("connections still open", status["http_connections"].as_f64().unwrap(), "");
    report.mebibytes("peak memory", node.stop().peak_bytes).at_most(64.0);
}

/// Reads random keys of `series`, one at a time, and returns the time of each.
pub fn read_for(node: &Node, series: Series, span: Duration) -> Vec<Duration> {
    // Each reader has its own seed, or one would fill the cache for the others.
    static SEEDS: AtomicU64 = AtomicU64::new(1);
    let authors: Vec<_> = (0..series.signers).map(Author::new).collect();
    let mut rng = fastrand::Rng::with_seed(SEEDS.fetch_add(1, Relaxed));
    let client = node.client();
    let mut times = Vec::new();
    let started = Instant::now();
    while started.elapsed() < span {
        let number = rng.usize(..series.count);
        let key = authors[number % series.signers].key(number);
        times.push(timed(|| client.read(key.as_str())));
    }
    times
}

/// Shares `lines` among so many writers, each with one write in flight. Returns the time of each.
pub fn write_all(
    node: &Node,
    writers: usize,
    lines: impl Iterator<Item = String> + Send,
) -> Vec<Duration> {
    let lines = Mutex::new(lines);
    in_threads(writers, || {
        let client = node.client();
        let next = || lines.lock().unwrap().next();
        iter::from_fn(next).map(|line| timed(|| client.write(&line))).collect()
    })
}

pub fn in_threads<T: Send>(count: usize, work: impl Fn() -> Vec<T> + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(&work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}
